//! AWS Auto Scaling groups.

use nodetide_crds::NodeGroupPolicySpec;

use super::{Cloud, SelectorSpec};

pub(super) const CLOUD: Cloud = Cloud {
    name: "aws",
    selector,
    #[cfg(feature = "aws")]
    set_up: Some(|| Box::pin(async { Box::new(nodetide_aws::Aws::from_env().await) as _ })),
    #[cfg(not(feature = "aws"))]
    set_up: None,
};

fn selector(spec: &NodeGroupPolicySpec) -> Option<SelectorSpec<'_>> {
    let aws = spec.aws.as_ref()?;
    Some(SelectorSpec {
        place: aws.region.clone(),
        names: &aws.auto_scaling_groups,
        tags: &aws.tags,
        name_pattern: aws.name_pattern.as_deref(),
        ignore_case: false,
    })
}
