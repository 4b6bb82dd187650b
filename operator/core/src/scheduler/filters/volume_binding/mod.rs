//! `VolumeBinding`: the node must reach the volume of each bound claim, and each unbound claim must get a volume there.

mod storage_index;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::storage_index::{StorageIndex, can_reach};
use super::claims::{BoundClaim, UnboundClaim};
use crate::{
    model::{Key, Name, Storage},
    scheduler::{
        failure::{ClaimFault, FilterError, FilterFailure, reject},
        node_info::{AssumedBinding, BindingTarget},
        node_view::NodeView,
    },
};

/// Checks the node affinity of a bound claim's volume.
pub(super) fn check_bound<E: FilterError>(claim: &BoundClaim, node: NodeView) -> Result<(), E> {
    if can_reach(node, claim.volume) {
        return Ok(());
    }
    reject(|| {
        let wanted = claim.volume.node_affinity.iter().flatten().find_map(|term| node.unmet_requirement(term));
        FilterFailure::Claim(claim.name.clone(), ClaimFault::OutOfReach(wanted.cloned()))
    })
}

/// Where an unbound claim gets its volume.
#[derive(Debug, Clone, Copy)]
enum VolumeSource<'a> {
    Existing(&'a Name),
    Provisioned,
}

/// The existing volumes that a pod's earlier claims have got.
type ChosenVolumes<'a> = SmallVec<[&'a Name; 4]>;

/// A claim that is bound only in the simulation.
#[derive(Debug)]
struct AssumedClaim {
    target: BindingTarget,
    /// How many assumed pods use it. It is unbound again when the last one goes.
    pods: i32,
}

#[derive(Debug)]
pub struct VolumeBinding<'a> {
    storage: &'a Storage,
    /// Made when the first unbound claim is met.
    index: OnceLock<StorageIndex<'a>>,
    assumed_claims: FxHashMap<Key, AssumedClaim>,
    /// The existing volumes that those claims are bound to.
    assumed_volumes: FxHashSet<Name>,
}

impl<'a> VolumeBinding<'a> {
    pub(super) fn new(storage: &'a Storage) -> Self {
        Self {
            storage,
            index: OnceLock::new(),
            assumed_claims: FxHashMap::default(),
            assumed_volumes: FxHashSet::default(),
        }
    }

    pub(super) fn check_unbound<E: FilterError>(&self, claims: &[UnboundClaim], node: NodeView) -> Result<(), E> {
        let mut chosen = ChosenVolumes::new();
        for claim in claims {
            if let Err(fault) = self.choose_volume(claim, node, &mut chosen) {
                return reject(|| FilterFailure::Claim(claim.key.name.clone(), fault));
            }
        }
        Ok(())
    }

    /// How the claims would be bound on this node. A pod may be placed unchecked, so the list ends at the first claim
    /// that cannot be bound.
    pub(super) fn bindings(&self, claims: &[UnboundClaim], node: NodeView) -> Vec<AssumedBinding> {
        let mut bindings = Vec::new();
        let mut chosen = ChosenVolumes::new();
        for claim in claims {
            let target = match self.choose_volume(claim, node, &mut chosen) {
                Ok(VolumeSource::Existing(volume)) => BindingTarget::Volume(volume.clone()),
                Ok(VolumeSource::Provisioned) => BindingTarget::ProvisionFor(node.name.clone()),
                Err(_) => break,
            };
            bindings.push(AssumedBinding { claim: claim.key.clone(), target });
        }
        bindings
    }

    /// Notes that a pod with these bindings has come (`1`) or gone (`-1`).
    pub fn count_bindings(&mut self, bindings: &[AssumedBinding], change: i32) {
        for AssumedBinding { claim, target } in bindings {
            let entry = self.assumed_claims.entry(claim.clone());
            let assumed = entry.or_insert_with(|| AssumedClaim { target: target.clone(), pods: 0 });
            assumed.pods += change;
            let is_used = assumed.pods > 0;
            if let BindingTarget::Volume(volume) = &assumed.target {
                if is_used {
                    self.assumed_volumes.insert(volume.clone());
                } else {
                    self.assumed_volumes.remove(volume);
                }
            }
            if !is_used {
                self.assumed_claims.remove(claim);
            }
        }
    }

    /// Finds a claim an existing volume and adds it to `chosen`, or else makes sure that one can be provisioned.
    fn choose_volume(
        &self,
        claim: &UnboundClaim,
        node: NodeView,
        chosen: &mut ChosenVolumes<'a>,
    ) -> Result<VolumeSource<'a>, ClaimFault> {
        let index = self.index.get_or_init(|| StorageIndex::new(self.storage));
        let assumed_target = self.assumed_claims.get(claim.key).map(|assumed| &assumed.target);
        let source = match (assumed_target, &claim.claim.selected_node) {
            (Some(BindingTarget::ProvisionFor(selected_node)), _) | (None, Some(selected_node)) => {
                if selected_node != node.name {
                    return Err(ClaimFault::Pinned);
                }
                VolumeSource::Provisioned
            }
            (Some(BindingTarget::Volume(name)), _) => match self.storage.volumes.get_key_value(name) {
                Some((name, volume)) if can_reach(node, volume) => VolumeSource::Existing(name),
                _ => return Err(ClaimFault::Pinned),
            },
            (None, None) => {
                let is_taken = |name: &Name| chosen.contains(&name) || self.assumed_volumes.contains(name);
                index.find_volume(claim, node, is_taken).map_or(VolumeSource::Provisioned, VolumeSource::Existing)
            }
        };
        match source {
            VolumeSource::Existing(volume) => chosen.push(volume),
            VolumeSource::Provisioned => index.check_provisioning(claim, node)?,
        }
        Ok(source)
    }
}
