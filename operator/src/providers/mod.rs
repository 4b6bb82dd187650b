//! The clouds that nodetide knows. To add one, give it a file here and list it in [`CLOUDS`].

mod aws;
mod azure;
mod dispatch;

use std::collections::BTreeMap;

pub(crate) use dispatch::Providers;
use futures::future::LocalBoxFuture;
use nodetide_crds::NodeGroupPolicySpec;
use nodetide_provider::Provider;

/// Every cloud that a policy can name, whether or not its provider is in this build.
pub(crate) const CLOUDS: &[Cloud] = &[aws::CLOUD, azure::CLOUD];

/// What the operator needs to know of one cloud.
pub(crate) struct Cloud {
    /// The name of its field in a policy, of its Cargo feature, and of the first part of its groups' ids.
    pub name: &'static str,
    /// Reads that field, if the policy sets it.
    pub selector: fn(&NodeGroupPolicySpec) -> Option<SelectorSpec<'_>>,
    /// `None` in a build without its feature.
    set_up: Option<SetUp>,
}

/// Makes a provider from the environment. It calls nothing and cannot fail, so an unused cloud needs no credentials.
type SetUp = fn() -> LocalBoxFuture<'static, Box<dyn Provider>>;

impl Cloud {
    pub(crate) fn is_built_in(&self) -> bool {
        self.set_up.is_some()
    }
}

/// Which groups a policy selects, in the terms that all clouds share. Nothing in it has been validated.
pub(crate) struct SelectorSpec<'a> {
    /// Where in the cloud the groups are, such as a region. Several parts are joined with `/`.
    pub place: String,
    pub names: &'a [String],
    pub tags: &'a BTreeMap<String, String>,
    pub name_pattern: Option<&'a str>,
    /// Whether the cloud ignores case in the names of groups and tags.
    pub ignore_case: bool,
}

/// Sets up the provider of each cloud that is in this build.
pub(crate) async fn from_env() -> Providers {
    let mut providers = Providers::default();
    for cloud in CLOUDS {
        if let Some(set_up) = cloud.set_up {
            providers.insert(cloud.name, set_up().await);
        }
    }
    providers
}
