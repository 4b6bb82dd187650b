//! The volumes and the storage capacity that unbound claims can draw on.

use rustc_hash::FxHashMap;

use crate::{
    model::{Claim, Key, Name, PersistentVolume, Storage, StorageCapacity},
    scheduler::{failure::ClaimFault, filters::claims::UnboundClaim, node_view::NodeView},
};

/// Whether the node meets the volume's node affinity.
pub(super) fn can_reach(node: NodeView, volume: &PersistentVolume) -> bool {
    volume.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| node.matches(term)))
}

/// Volumes with their names, smallest first.
type Volumes<'a> = Vec<(&'a Name, &'a PersistentVolume)>;

#[derive(Debug)]
pub(super) struct StorageIndex<'a> {
    storage: &'a Storage,
    available_by_class: FxHashMap<&'a Name, Volumes<'a>>,
    /// Volumes whose `claimRef` names a claim that is not bound yet.
    pre_bound_by_claim: FxHashMap<&'a Key, Volumes<'a>>,
    capacities_by_class: FxHashMap<&'a Name, Vec<&'a StorageCapacity>>,
}

impl<'a> StorageIndex<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        let mut available_by_class = FxHashMap::<_, Volumes>::default();
        let mut pre_bound_by_claim = FxHashMap::<_, Volumes>::default();
        for (name, volume) in storage.volumes.iter().filter(|(_, volume)| !volume.deleting) {
            if let Some((key, uid)) = &volume.claim {
                let is_meant = |claim: &Claim| !claim.bound && uid.as_ref().is_none_or(|uid| *uid == claim.uid);
                if storage.claims.get(key).is_some_and(is_meant) {
                    pre_bound_by_claim.entry(key).or_default().push((name, volume));
                }
            } else if volume.available {
                available_by_class.entry(&volume.offers.class).or_default().push((name, volume));
            }
        }
        for volumes in available_by_class.values_mut().chain(pre_bound_by_claim.values_mut()) {
            volumes.sort_by_key(|(name, volume)| (volume.offers.bytes, *name));
        }
        let mut capacities_by_class = FxHashMap::<_, Vec<_>>::default();
        for capacity in storage.capacities.values() {
            capacities_by_class.entry(&capacity.class).or_default().push(capacity);
        }
        Self { storage, available_by_class, pre_bound_by_claim, capacities_by_class }
    }

    /// The existing volume that the scheduler would bind to a claim on this node.
    pub fn find_volume(
        &self,
        unbound: &UnboundClaim,
        node: NodeView,
        is_taken: impl Fn(&Name) -> bool,
    ) -> Option<&'a Name> {
        // A volume that is pre-bound to the claim is the only choice, even if the node cannot reach it.
        for &(name, volume) in self.pre_bound_by_claim.get(unbound.key).into_iter().flatten() {
            if has_size_and_kind(volume, unbound) && !is_taken(name) {
                return can_reach(node, volume).then_some(name);
            }
        }
        for &(name, volume) in self.available_by_class.get(unbound.class_name)? {
            if can_reach(node, volume)
                && volume.offers.modes.include(unbound.claim.wants.modes)
                && unbound.claim.selector.matches(&volume.labels)
                && has_size_and_kind(volume, unbound)
                && !is_taken(name)
            {
                return Some(name);
            }
        }
        None
    }

    /// Checks that a new volume can be made for a claim on this node.
    pub fn check_provisioning(&self, unbound: &UnboundClaim, node: NodeView) -> Result<(), ClaimFault> {
        let driver = unbound.class.provisioner.as_ref().ok_or(ClaimFault::NoVolume)?;
        if let Some(allowed_topologies) = &unbound.class.topologies
            && !allowed_topologies.iter().any(|term| node.matches(term))
        {
            return Err(ClaimFault::Topology);
        }
        if self.storage.publishing_capacity.contains(driver) && !self.has_capacity(unbound, node) {
            return Err(ClaimFault::NoCapacity);
        }
        Ok(())
    }

    fn has_capacity(&self, unbound: &UnboundClaim, node: NodeView) -> bool {
        let Some(capacities) = self.capacities_by_class.get(unbound.class_name) else { return false };
        capacities.iter().any(|capacity| {
            capacity.largest.is_some_and(|largest| largest >= unbound.claim.wants.bytes)
                && capacity.nodes.as_ref().is_some_and(|selector| node.matches(selector))
        })
    }
}

/// Whether a volume is large enough for a claim, and has its storage class, volume mode and attributes class.
fn has_size_and_kind(volume: &PersistentVolume, unbound: &UnboundClaim) -> bool {
    let (offers, wants) = (&volume.offers, &unbound.claim.wants);
    offers.bytes >= wants.bytes
        && offers.class == *unbound.class_name
        && offers.block == wants.block
        && offers.attributes == wants.attributes
}
