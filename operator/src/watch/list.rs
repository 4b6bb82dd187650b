//! Lists, read a page at a time. Each is a consistent read: it holds every write that ended before it began.

use std::{collections::BTreeMap, time::Duration};

use kube::{Resource, ResourceExt, api::ListParams, core::Request};
use nodetide_core::model::{Node, Pod};
use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    kind::{Declared, Metadata, UNFINISHED},
    view::View,
};
use crate::{
    client::{ApiError, ApiServer, collection},
    translate::{self, Watched},
};

/// Objects in a page. A page is the most JSON that a kind holds in memory at once.
const PAGE_SIZE: u32 = 500;
/// How long a page may take. The API server itself gives up after a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);

/// A list in progress.
pub(super) struct Pages {
    objects: Request,
    /// What to ask for next, until the last page has been read.
    next: Option<ListParams>,
    body: Vec<u8>,
    /// The resource version of the list, from which to watch.
    pub(super) version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Pages {
    pub(super) fn new(objects: Request, fields: &str) -> Self {
        let field_selector = (!fields.is_empty()).then(|| fields.into());
        let first = ListParams { field_selector, limit: Some(PAGE_SIZE), ..ListParams::default() };
        Self { objects, next: Some(first), body: Vec::new(), version: String::new() }
    }

    /// The objects of the next page, not yet decoded, so that a bad one spoils only itself.
    pub(super) async fn next(&mut self, api: &ApiServer) -> Result<Option<Vec<&RawValue>>, ApiError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        api.read(self.objects.list(&params), PAGE_TIMEOUT, &mut self.body).await?;
        let Page { metadata, items } = serde_json::from_slice(&self.body).map_err(|error| ApiError::broken(&error))?;
        self.version = metadata.resource_version;
        self.next = (!metadata.next_page.is_empty()).then(|| params.continue_token(&metadata.next_page));
        Ok(Some(items.unwrap_or_default()))
    }
}

/// The unfinished pods of a node.
pub(crate) async fn pods_on(api: &ApiServer, node: &str) -> Result<Vec<Pod>, ApiError> {
    let pods = every::<translate::Pod>(api, &format!("spec.nodeName={node},{UNFINISHED}")).await?;
    Ok(pods.into_iter().flatten().collect())
}

/// The cluster's nodes.
pub(crate) async fn all_nodes(api: &ApiServer) -> Result<Vec<Node>, ApiError> {
    every::<translate::Node>(api, "").await
}

/// These lists are the last look before an instance goes, so here one unreadable object fails it all.
async fn every<K: Watched>(api: &ApiServer, fields: &str) -> Result<Vec<K::Model>, ApiError> {
    let mut pages = Pages::new(collection::<K>(None), fields);
    let mut models = Vec::new();
    while let Some(page) = pages.next(api).await? {
        for json in page {
            let unreadable = |_| ApiError::Unanswered(format!("one of the {} cannot be read", K::plural(&())));
            models.push(serde_json::from_str::<K>(json.get()).map_err(unreadable)?.model());
        }
    }
    Ok(models)
}

/// The resource version of each of our own resources that can be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Versions {
    configs: BTreeMap<String, Option<String>>,
    policies: BTreeMap<String, Option<String>>,
}

impl Versions {
    /// As the API server has them now.
    pub(crate) async fn read(api: &ApiServer) -> Result<Self, ApiError> {
        let (configs, policies) = tokio::try_join!(latest::<AutoscalerConfig>(api), latest::<NodeGroupPolicy>(api))?;
        Ok(Self { configs, policies })
    }

    /// As the view has them.
    pub(crate) fn of(view: &View) -> Self {
        Self {
            configs: view.configs.iter().map(version).collect(),
            policies: view.policies.iter().map(version).collect(),
        }
    }
}

async fn latest<K: Declared>(api: &ApiServer) -> Result<BTreeMap<String, Option<String>>, ApiError> {
    let mut pages = Pages::new(collection::<K>(None), "");
    let mut versions = BTreeMap::new();
    while let Some(page) = pages.next(api).await? {
        versions.extend(page.iter().filter_map(|json| Some(version(&serde_json::from_str::<K>(json.get()).ok()?))));
    }
    Ok(versions)
}

fn version(object: &impl Resource) -> (String, Option<String>) {
    (object.name_any(), object.resource_version())
}
