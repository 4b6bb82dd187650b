//! Azure virtual machine scale sets.

use nodetide_crds::NodeGroupPolicySpec;

use super::{Cloud, SelectorSpec};

pub(super) const CLOUD: Cloud = Cloud {
    name: "azure",
    selector,
    #[cfg(feature = "azure")]
    set_up: Some(|| Box::pin(async { Box::new(nodetide_azure::Azure::from_env()) as _ })),
    #[cfg(not(feature = "azure"))]
    set_up: None,
};

fn selector(spec: &NodeGroupPolicySpec) -> Option<SelectorSpec<'_>> {
    let azure = spec.azure.as_ref()?;
    Some(SelectorSpec {
        place: format!("{}/{}", azure.subscription_id, azure.resource_group),
        names: &azure.scale_sets,
        tags: &azure.tags,
        name_pattern: azure.name_pattern.as_deref(),
        ignore_case: true,
    })
}
