//! The watched kinds, each reduced to a few functions, so that one piece of code can follow them all.

use std::{panic::catch_unwind, sync::Arc};

use kube::{Resource, core::Request};
use nodetide_core::model::{Key, Placement};
use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy};
use serde::{Deserialize, de::DeserializeOwned};
use tracing::warn;

use super::view::{Update, View};
use crate::{
    client::collection,
    translate::{self, KindVisitor, Watched},
};

/// Finished pods hold no room, and a cluster that runs jobs may keep far more of them than live ones.
pub(super) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// How to list one kind and keep it in the view.
pub(crate) struct Kind {
    pub(super) plural: String,
    pub(super) objects: Request,
    /// A field selector, or nothing.
    pub(super) fields: &'static str,
    /// Whether it is one of our own resources.
    pub(super) ours: bool,
    decode: fn(&str) -> serde_json::Result<Object>,
    pub(super) remove: fn(&mut View, &Key),
    pub(super) keys: fn(&View) -> Vec<Key>,
}

/// An object that has been read.
pub(super) struct Object {
    pub(super) key: Key,
    /// Whether it is a pod that the scheduler found no node for.
    pub(super) unschedulable: bool,
    pub(super) update: Update,
}

/// What every object has, however odd the rest of it is.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Head {
    pub(super) metadata: Metadata,
}

/// The metadata of an object, a bookmark or a list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    pub(super) name: String,
    pub(super) resource_version: String,
    #[serde(rename = "continue")]
    pub(super) next_page: String,
}

impl Head {
    pub(super) fn key(&self) -> Key {
        Key::new(self.metadata.namespace.as_str(), self.metadata.name.as_str())
    }
}

impl Kind {
    /// Every kind that the operator watches.
    pub(super) fn all() -> Vec<Arc<Self>> {
        struct Kinds(Vec<Kind>);
        impl KindVisitor for Kinds {
            fn visit<K: Watched>(&mut self) {
                self.0.push(Kind::indexed::<K>());
            }
        }
        let mut kinds = Kinds(vec![Self::declared::<AutoscalerConfig>(), Self::declared::<NodeGroupPolicy>()]);
        translate::each_kind(&mut kinds);
        kinds.0.into_iter().map(Arc::new).collect()
    }

    fn indexed<K: Watched>() -> Self {
        let pods = K::kind(&()) == translate::Pod::kind(&());
        Self {
            plural: K::plural(&()).into(),
            objects: collection::<K>(None),
            fields: if pods { UNFINISHED } else { "" },
            ours: false,
            decode: if pods { decode_pod } else { decode_indexed::<K> },
            remove: |view, key| view.changes.cluster |= K::remove(&mut view.cluster, key),
            keys: |view| K::keys(&view.cluster),
        }
    }

    fn declared<K: Declared>() -> Self {
        Self {
            plural: K::plural(&()).into(),
            objects: collection::<K>(None),
            fields: "",
            ours: true,
            decode: decode_declared::<K>,
            remove: |view, key| view.declare::<K>(&key.name, None),
            keys: |view| K::held(view).iter().map(|object| Key::new("", name_of(object))).collect(),
        }
    }

    /// Decodes and translates one object. Nothing about it can stop the others.
    ///
    /// If it is unreadable, the cluster index keeps the last version that was not: a pod that vanished would make its
    /// node look empty. A resource of ours is dropped, so that we do not act on a spec that has been replaced.
    pub(super) fn read(self: &Arc<Self>, json: &str) -> Option<Object> {
        let decode = self.decode;
        let error = match catch_unwind(|| decode(json)) {
            Ok(Ok(object)) => return Some(object),
            // The error's own words may quote a value.
            Ok(Err(error)) => format!("unexpected data at column {}", error.column()),
            Err(_) => "its translation panicked".into(),
        };
        let head = serde_json::from_str::<Head>(json).ok();
        let Metadata { namespace, name, .. } = head.as_ref().map_or(&NAMELESS, |head| &head.metadata);
        warn!(kind = self.plural, namespace, name, error, "cannot read an object; skipping it");
        let key = head?.key();
        let update = if self.ours { Update::Remove(self.clone(), key.clone()) } else { Update::Put(Box::new(|_| ())) };
        Some(Object { key, unschedulable: false, update })
    }

    /// What to say when the kind cannot be listed.
    pub(super) fn cannot_list(&self) -> String {
        let hint = if self.ours { " (`nodetide crds` prints the CRDs, if they are not installed)" } else { "" };
        format!("cannot list {}{hint}", self.plural)
    }
}

static NAMELESS: Metadata = Metadata {
    namespace: String::new(),
    name: String::new(),
    resource_version: String::new(),
    next_page: String::new(),
};

fn decode_indexed<K: Watched>(json: &str) -> serde_json::Result<Object> {
    let object: K = serde_json::from_str(json)?;
    Ok(indexed::<K>(object.key(), object.model()))
}

fn decode_pod(json: &str) -> serde_json::Result<Object> {
    let pod: translate::Pod = serde_json::from_str(json)?;
    let model = pod.model();
    let unschedulable = model.as_ref().is_some_and(|pod| pod.placement == Placement::Unschedulable);
    Ok(Object { unschedulable, ..indexed::<translate::Pod>(pod.key(), model) })
}

fn indexed<K: Watched>(key: Key, model: K::Model) -> Object {
    let put_at = key.clone();
    let put = move |view: &mut View| view.changes.cluster |= K::put(&mut view.cluster, put_at, model);
    Object { key, unschedulable: false, update: Update::Put(Box::new(put)) }
}

fn decode_declared<K: Declared>(json: &str) -> serde_json::Result<Object> {
    let mut object: K = serde_json::from_str(json)?;
    object.meta_mut().managed_fields = None;
    let key = Key::new("", name_of(&object));
    let name = key.name.clone();
    let update = Update::Put(Box::new(move |view| view.declare(&name, Some(object))));
    Ok(Object { key, unschedulable: false, update })
}

/// One of our own resources. The view holds them whole, sorted by name.
pub(super) trait Declared: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {
    fn held(view: &View) -> &[Self];
    fn held_mut(view: &mut View) -> &mut Vec<Self>;
}

impl Declared for AutoscalerConfig {
    fn held(view: &View) -> &[Self] {
        &view.configs
    }

    fn held_mut(view: &mut View) -> &mut Vec<Self> {
        &mut view.configs
    }
}

impl Declared for NodeGroupPolicy {
    fn held(view: &View) -> &[Self] {
        &view.policies
    }

    fn held_mut(view: &mut View) -> &mut Vec<Self> {
        &mut view.policies
    }
}

pub(super) fn name_of(object: &impl Resource) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}
