//! EKS managed node groups, whose labels and taints are not in their Auto Scaling group's tags.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aws_sdk_eks::{
    Client,
    types::{NodegroupStatus, TaintEffect},
};
use nodetide_core::model::{Effect, Taint};
use nodetide_provider::{CloudError, CloudErrorKind};

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::{call, call_if_permitted},
};

pub(crate) const ACTION: &str = "eks:DescribeNodegroup";
/// Each group costs a call of its own, and IAM can allow some groups and not others.
const CACHE_POLICY: CachePolicy = CachePolicy {
    after_denial: Duration::from_hours(1),
    denied_by_key: true,
    ..CachePolicy::with_ttl(Duration::from_mins(15))
};

/// What EKS adds to a node.
#[derive(Debug, Default)]
pub(crate) struct NodeGroup {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub tags: BTreeMap<String, String>,
}

/// Names a managed node group.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeGroupId {
    pub cluster: String,
    pub name: String,
}

/// The node group that an Auto Scaling group with these tags belongs to, if EKS manages it.
pub(crate) fn owner(tags: &BTreeMap<String, String>) -> Option<NodeGroupId> {
    Some(NodeGroupId { cluster: tags.get("eks:cluster-name")?.clone(), name: tags.get("eks:nodegroup-name")?.clone() })
}

/// The managed node groups of a region.
pub(crate) struct NodeGroups {
    eks: Client,
    groups: Cache<NodeGroupId, Arc<NodeGroup>>,
}

impl NodeGroups {
    pub fn new(eks: Client) -> Self {
        Self { eks, groups: Cache::new(CACHE_POLICY) }
    }

    /// The node group that [`owner`] named.
    pub async fn get(&self, owner: &NodeGroupId, wait: Wait) -> Result<Arc<NodeGroup>, Unknown> {
        self.groups.get(owner.clone(), wait, fetch(self.eks.clone(), owner.clone())).await
    }

    /// Asks afresh whether EKS is updating this node group. It gives `None` if IAM does not permit asking.
    pub async fn is_updating(&self, NodeGroupId { cluster, name }: &NodeGroupId) -> Result<Option<bool>, CloudError> {
        let request = self.eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name);
        match call_if_permitted(ACTION, request.send()).await {
            Ok(Some(reply)) => {
                Ok(Some(reply.nodegroup().and_then(|group| group.status()) == Some(&NodegroupStatus::Updating)))
            }
            Ok(None) => Ok(None),
            // Tags can outlive their node group, or be copied to a group that never had one.
            Err(error) if error.kind == CloudErrorKind::NotFound => Ok(Some(false)),
            Err(error) => Err(error),
        }
    }
}

async fn fetch(eks: Client, NodeGroupId { cluster, name }: NodeGroupId) -> Result<Arc<NodeGroup>, CloudError> {
    let request = eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name);
    let Some(group) = call(ACTION, request.send()).await?.nodegroup else { return Ok(Arc::default()) };
    let taints = group.taints().iter().filter_map(taint).collect();
    let capacity = group
        .capacity_type()
        .map(|capacity_type| ("eks.amazonaws.com/capacityType".to_owned(), capacity_type.as_str().to_owned()));
    let labels = group.labels.into_iter().flatten().chain(capacity).collect();
    Ok(Arc::new(NodeGroup { labels, taints, tags: group.tags.into_iter().flatten().collect() }))
}

fn taint(taint: &aws_sdk_eks::types::Taint) -> Option<Taint> {
    let effect = match taint.effect()? {
        TaintEffect::NoSchedule => Effect::NoSchedule,
        TaintEffect::NoExecute => Effect::NoExecute,
        TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
        _ => return None,
    };
    Some(Taint::new(taint.key()?, taint.value().unwrap_or_default(), effect))
}
