//! The volume rules that other pods bear on: who has a claim or a free volume, and how much a node can attach.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{
    claims::{Claims, NamedVolume, Supply, reaches},
    failure::{ClaimFault, FilterFailure, Refusal, require},
    host::Host,
    nodes::Slot,
};
use crate::{
    cluster::{Cluster, pod_index::distinct},
    model::{Class, Key, Name, PodClass, Storage, Volume},
};

/// How a placed pod's unbound claim was settled. Like the scheduler, we hold later pods to it.
#[derive(Debug, Clone)]
pub(super) struct Binding {
    claim: Key,
    to: Target,
}

#[derive(Debug, Clone)]
enum Target {
    /// This existing volume.
    Volume(Name),
    /// A new volume for this node.
    Node(Name),
}

/// What a driver counts as one volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Identity<'s> {
    Handle(&'s Name),
    Unprovisioned(&'s Key),
}

#[derive(Debug)]
pub(super) struct Volumes<'a> {
    cluster: &'a Cluster,
    claims: FxHashMap<Class, Result<Arc<Claims<'a>>, FilterFailure>>,
    supply: OnceLock<Supply<'a>>,
    /// The driver and handle of each VolumeAttachment, by node.
    attached: OnceLock<FxHashMap<&'a Name, Vec<(&'a Name, &'a Name)>>>,
    /// How many more pods mount each claim than in the cluster.
    mounts: FxHashMap<Key, i32>,
    /// Each settled claim, and how many placed pods hold it so.
    settled: FxHashMap<Key, (Target, i32)>,
    taken: FxHashSet<Name>,
}

impl<'a> Volumes<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            claims: FxHashMap::default(),
            supply: OnceLock::new(),
            attached: OnceLock::new(),
            mounts: FxHashMap::default(),
            settled: FxHashMap::default(),
            taken: FxHashSet::default(),
        }
    }

    /// The pod's claims, unless one of them rules out every node.
    pub fn claims<R: Refusal>(&mut self, pod: &Class) -> Result<Arc<Claims<'a>>, R> {
        let claims = match self.claims.get(pod) {
            Some(known) => known,
            None => self.claims.entry(pod.clone()).or_insert(Claims::of(pod, &self.cluster.storage).map(Arc::new)),
        };
        claims.as_ref().map(Arc::clone).map_err(|misfit| R::because(|| misfit.clone()))
    }

    /// Whether the node can reach a volume for each claim.
    pub fn in_reach<R: Refusal>(&mut self, pod: &Class, host: Host) -> Result<(), R> {
        let claims = self.claims(pod)?;
        claims.in_reach(host)?;
        self.settle(&claims, host, |_, _| {})
    }

    /// Whether the pod's volumes can be had next to those of other pods.
    pub fn available<R: Refusal>(&mut self, pod: &Class, slot: &Slot) -> Result<(), R> {
        for claim in &self.claims(pod)?.exclusive {
            let mounts = self.cluster.mounts.get(*claim).unwrap_or(&0) + self.mounts.get(*claim).unwrap_or(&0);
            require(mounts <= 0, || FilterFailure::Claim(claim.name.clone(), ClaimFault::InUse))?;
        }
        for volume in &pod.volumes {
            let Volume::Exclusive { disk, read_only } = volume else { continue };
            let collides = |other: &Volume| matches!(other, Volume::Exclusive { disk: same, read_only: too } if same == disk && !(*read_only && *too));
            require(!slot.pods().flat_map(|other| &other.volumes).any(collides), || {
                FilterFailure::DiskInUse(disk.clone())
            })?;
        }
        self.can_attach(pod, slot)
    }

    /// How the scheduler would settle the pod's unbound claims on this node, as far as it can.
    pub fn bindings(&mut self, pod: &Class, host: Host) -> Vec<Binding> {
        let mut bindings = Vec::new();
        if !pod.volumes.is_empty()
            && let Ok(claims) = self.claims::<()>(pod)
        {
            // Placing does not check, so a claim that cannot be settled is simply left as it is.
            let _: Result<(), ()> = self.settle(&claims, host, |claim, volume| {
                let to = volume.map_or_else(|| Target::Node(host.name.clone()), |name| Target::Volume(name.clone()));
                bindings.push(Binding { claim: claim.clone(), to });
            });
        }
        bindings
    }

    /// Finds each unbound claim an existing volume, or else (`None`) makes sure that one can be provisioned.
    fn settle<R: Refusal>(
        &self,
        claims: &Claims<'a>,
        host: Host,
        mut found: impl FnMut(&Key, Option<&Name>),
    ) -> Result<(), R> {
        let storage = &self.cluster.storage;
        let mut chosen = SmallVec::<[&Name; 4]>::new();
        for unbound in &claims.unbound {
            let supply = self.supply.get_or_init(|| Supply::new(storage));
            let misfit = |fault| FilterFailure::Claim(unbound.key.name.clone(), fault);
            let settled = self.settled.get(unbound.key).map(|(target, _)| target);
            let volume: Option<NamedVolume> = match (settled, &unbound.claim.selected_node) {
                (Some(Target::Node(node)), _) | (None, Some(node)) => {
                    require(node == host.name, || misfit(ClaimFault::Pinned))?;
                    None
                }
                (Some(Target::Volume(name)), _) => {
                    let volume = storage.volumes.get_key_value(name).filter(|(_, volume)| reaches(host, volume));
                    require(volume.is_some(), || misfit(ClaimFault::Pinned))?;
                    volume
                }
                (None, None) => supply.find(unbound, host, |name| chosen.contains(&name) || self.taken.contains(name)),
            };
            match volume {
                Some((name, _)) => chosen.push(name),
                None => supply.provision(unbound, host, storage).map_err(|fault| R::because(|| misfit(fault)))?,
            }
            found(unbound.key, volume.map(|(name, _)| name));
        }
        Ok(())
    }

    /// Notes that a pod has come (`1`) or gone (`-1`).
    pub fn mount(&mut self, pod: &PodClass, change: i32) {
        pod.claims().for_each(|claim| *self.mounts.entry(claim).or_default() += change);
    }

    /// Notes that a pod with these bindings has come (`1`) or gone (`-1`).
    pub fn hold(&mut self, bindings: &[Binding], change: i32) {
        for Binding { claim, to } in bindings {
            let (target, holders) = self.settled.entry(claim.clone()).or_insert_with(|| (to.clone(), 0));
            *holders += change;
            match target {
                Target::Volume(name) if *holders > 0 => drop(self.taken.insert(name.clone())),
                Target::Volume(name) => drop(self.taken.remove(name)),
                Target::Node(_) => {}
            }
            if *holders <= 0 {
                self.settled.remove(claim);
            }
        }
    }

    fn can_attach<R: Refusal>(&self, pod: &PodClass, slot: &Slot) -> Result<(), R> {
        let storage = &self.cluster.storage;
        for (driver, limit) in slot.attach_limits(storage) {
            let wanted: SmallVec<[Identity; 4]> = attached_by(pod, driver, storage).collect();
            if wanted.is_empty() {
                continue;
            }
            let mut present: FxHashSet<_> = slot.pods().flat_map(|pod| attached_by(pod, driver, storage)).collect();
            let added = distinct(&wanted).filter(|volume| !present.contains(volume)).count();
            // The scheduler counts a lingering attachment even if it is of the very volume that the pod brings.
            let attached = self.attached.get_or_init(|| attachments(storage)).get(slot.host().name);
            let attached = attached.into_iter().flatten().filter(|(attacher, _)| *attacher == driver);
            present.extend(attached.map(|(_, handle)| Identity::Handle(handle)));
            let volumes = (present.len() + added) as u32;
            require(added == 0 || volumes <= *limit, || FilterFailure::AttachLimit {
                driver: driver.clone(),
                volumes,
                limit: *limit,
            })?;
        }
        Ok(())
    }
}

/// The volumes that a driver must attach for a pod.
fn attached_by<'s>(pod: &'s PodClass, driver: &'s Name, storage: &'s Storage) -> impl Iterator<Item = Identity<'s>> {
    let identify = move |volume: &'s Volume| {
        let disk = if let Volume::Attached(disk) = volume {
            disk
        } else {
            let (key, claim) =
                storage.claims.get_key_value(&Key::new(pod.namespace.clone(), volume.claim()?.clone()))?;
            let Some(volume) = claim.volume.as_ref().and_then(|name| storage.volumes.get(name)) else {
                let provisioner = storage.class_of(claim)?.1.provisioner.as_ref()?;
                return (provisioner == driver).then_some(Identity::Unprovisioned(key));
            };
            volume.disk.as_ref()?
        };
        (disk.driver == *driver).then_some(Identity::Handle(&disk.handle))
    };
    pod.volumes.iter().filter_map(identify)
}

fn attachments(storage: &Storage) -> FxHashMap<&Name, Vec<(&Name, &Name)>> {
    let mut by_node: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for attachment in storage.attachments.values() {
        // The scheduler counts a migrated volume that a pod mounts, but overlooks its attachment.
        let volume =
            attachment.volume.as_ref().and_then(|name| storage.volumes.get(name)).filter(|volume| !volume.migrated);
        if let Some(disk) = volume.and_then(|volume| volume.disk.as_ref()) {
            by_node.entry(&attachment.node).or_default().push((&attachment.driver, &disk.handle));
        }
    }
    by_node
}
