//! What a pod's claims demand of a node, worked out once for each class.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{
    failure::{ClaimFault, FilterFailure, Refusal, require},
    host::Host,
};
use crate::model::{
    Claim, Key, Name, PersistentVolume, PodClass, Requirement, Storage, StorageCapacity, StorageClass, Test, Volume,
    ZONE_LABEL,
};

/// The labels by which a volume may name its place, each with the node label that stands in for it.
static PLACE_LABELS: LazyLock<[(Name, Name); 4]> = LazyLock::new(|| {
    let region = "topology.kubernetes.io/region";
    [
        (ZONE_LABEL, ZONE_LABEL),
        (region, region),
        ("failure-domain.beta.kubernetes.io/zone", ZONE_LABEL),
        ("failure-domain.beta.kubernetes.io/region", region),
    ]
    .map(|(key, fallback)| (key.into(), fallback.into()))
});

pub(super) type NamedVolume<'a> = (&'a Name, &'a PersistentVolume);

/// A pod's claims.
#[derive(Debug, Default)]
pub(super) struct Claims<'a> {
    bound: Vec<(&'a Name, &'a PersistentVolume)>,
    /// Smallest first, the order in which the scheduler finds volumes for them.
    pub unbound: Vec<Unbound<'a>>,
    /// Those that are `ReadWriteOncePod`.
    pub exclusive: Vec<&'a Key>,
}

/// A claim that waits for its first consumer.
#[derive(Debug)]
pub(super) struct Unbound<'a> {
    pub key: &'a Key,
    pub claim: &'a Claim,
    class_name: &'a Name,
    class: &'a StorageClass,
}

impl<'a> Claims<'a> {
    /// Fails if no node at all can satisfy them.
    pub fn of(pod: &PodClass, storage: &'a Storage) -> Result<Self, FilterFailure> {
        let mut claims = Self::default();
        for volume in &pod.volumes {
            let Some(name) = volume.claim() else { continue };
            let key = Key::new(pod.namespace.clone(), name.clone());
            claims.add(&key, volume, storage).map_err(|fault| FilterFailure::Claim(key.name, fault))?;
        }
        claims.unbound.sort_by_key(|unbound| unbound.claim.wants.bytes);
        Ok(claims)
    }

    fn add(&mut self, key: &Key, volume: &Volume, storage: &'a Storage) -> Result<(), ClaimFault> {
        let (key, claim) = storage.claims.get_key_value(key).ok_or(ClaimFault::Missing)?;
        if claim.lost {
            return Err(ClaimFault::Lost);
        }
        if claim.deleting {
            return Err(ClaimFault::Deleting);
        }
        if matches!(volume, Volume::Ephemeral { pod, .. } if claim.owner.as_ref() != Some(pod)) {
            return Err(ClaimFault::NotOwned);
        }
        if claim.wants.modes.one_pod_only() {
            self.exclusive.push(key);
        }
        match (&claim.volume, storage.class_of(claim)) {
            (Some(volume), _) if claim.bound => {
                self.bound.push((&key.name, storage.volumes.get(volume).ok_or(ClaimFault::Lost)?));
            }
            (None, Some((class_name, class))) if class.waits_for_consumer => {
                self.unbound.push(Unbound { key, claim, class_name, class });
            }
            _ => return Err(ClaimFault::Unbound),
        }
        Ok(())
    }

    /// Whether the node can reach the volumes that are bound already.
    pub fn in_reach<R: Refusal>(&self, host: Host) -> Result<(), R> {
        for (claim, volume) in &self.bound {
            let misfit = |wanted| FilterFailure::Claim((*claim).clone(), ClaimFault::OutOfReach(wanted));
            require(reaches(host, volume), || {
                misfit(volume.node_affinity.iter().flatten().find_map(|term| host.unmet(term)).cloned())
            })?;
            if let Some((key, places)) = wrong_place(host, volume) {
                let test = || Test::In(places.split("__").map(Name::from).collect());
                return Err(R::because(|| misfit(Some(Requirement { key: key.clone(), test: test() }))));
            }
        }
        Ok(())
    }
}

/// Whether the node meets the volume's node affinity.
pub(super) fn reaches(host: Host, volume: &PersistentVolume) -> bool {
    volume.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| host.meets(term)))
}

/// A zone or region label of the volume that the node disagrees with. A node with no such label passes.
fn wrong_place<'v>(host: Host, volume: &'v PersistentVolume) -> Option<(&'static Name, &'v Name)> {
    let wrong = PLACE_LABELS.iter().find_map(|(key, fallback)| {
        let places = volume.labels.get(key).filter(|places| !places.split("__").any(str::is_empty))?;
        let here = host.label(key).or_else(|| host.label(fallback));
        here.is_none_or(|here| !places.split("__").any(|place| *here == place)).then_some((key, places))
    });
    wrong.filter(|_| PLACE_LABELS.iter().any(|(key, _)| host.label(key).is_some()))
}

/// What unbound claims can draw on.
#[derive(Debug, Default)]
pub(super) struct Supply<'a> {
    /// By class, smallest first.
    free: FxHashMap<&'a Name, Vec<NamedVolume<'a>>>,
    /// Volumes whose `claimRef` names a claim that is not bound yet.
    reserved: FxHashMap<&'a Key, Vec<NamedVolume<'a>>>,
    /// By class.
    capacities: FxHashMap<&'a Name, Vec<&'a StorageCapacity>>,
}

impl<'a> Supply<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        let mut supply = Self::default();
        for (name, volume) in storage.volumes.iter().filter(|(_, volume)| !volume.deleting) {
            match &volume.claim {
                None if volume.available => supply.free.entry(&volume.offers.class).or_default().push((name, volume)),
                Some((key, uid)) => {
                    let is_meant = |claim: &Claim| !claim.bound && uid.as_ref().is_none_or(|uid| *uid == claim.uid);
                    if storage.claims.get(key).is_some_and(is_meant) {
                        supply.reserved.entry(key).or_default().push((name, volume));
                    }
                }
                None => {}
            }
        }
        for volumes in supply.free.values_mut().chain(supply.reserved.values_mut()) {
            volumes.sort_by_key(|(name, volume)| (volume.offers.bytes, *name));
        }
        for capacity in storage.capacities.values() {
            supply.capacities.entry(&capacity.class).or_default().push(capacity);
        }
        supply
    }

    /// The existing volume that the scheduler would bind to a claim on this node.
    pub fn find(&self, unbound: &Unbound, host: Host, is_taken: impl Fn(&Name) -> bool) -> Option<NamedVolume<'a>> {
        let wants = &unbound.claim.wants;
        let suits = |(name, volume): &&NamedVolume| {
            let offers = &volume.offers;
            offers.bytes >= wants.bytes
                && (&offers.class, offers.block, &offers.attributes)
                    == (unbound.class_name, wants.block, &wants.attributes)
                && !is_taken(name)
        };
        if let Some(reserved) = self.reserved.get(unbound.key).into_iter().flatten().find(suits) {
            return reaches(host, reserved.1).then_some(*reserved);
        }
        let mut free = self.free.get(unbound.class_name)?.iter().filter(|(_, volume)| {
            reaches(host, volume)
                && volume.offers.modes.include(wants.modes)
                && unbound.claim.selector.matches(&volume.labels)
        });
        free.find(suits).copied()
    }

    /// Whether a new volume can be made for a claim on this node.
    pub fn provision(&self, unbound: &Unbound, host: Host, storage: &Storage) -> Result<(), ClaimFault> {
        let driver = unbound.class.provisioner.as_ref().ok_or(ClaimFault::NoVolume)?;
        if unbound.class.topologies.as_ref().is_some_and(|terms| !terms.iter().any(|term| host.meets(term))) {
            return Err(ClaimFault::Topology);
        }
        let wants = &unbound.claim.wants;
        let has_room = |capacity: &&StorageCapacity| {
            capacity.largest.is_some_and(|largest| largest >= wants.bytes)
                && capacity.nodes.as_ref().is_some_and(|nodes| host.meets(nodes))
        };
        let mut capacities = self.capacities.get(unbound.class_name).into_iter().flatten();
        if storage.publishing_capacity.contains(driver) && !capacities.any(has_room) {
            return Err(ClaimFault::NoCapacity);
        }
        Ok(())
    }
}
