//! Looks up a pod's PersistentVolumeClaims for the volume filters, once for each class of pod.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    model::{Claim, Class, Key, Name, PersistentVolume, PodClass, Storage, StorageClass, Volume},
    scheduler::failure::{ClaimFault, FilterError, FilterFailure, reject},
};

/// A pod's claims.
#[derive(Debug, Default)]
pub(super) struct PodClaims<'a> {
    pub bound: Vec<BoundClaim<'a>>,
    /// Smallest first, which is the order in which the scheduler finds volumes for them.
    pub unbound: Vec<UnboundClaim<'a>>,
    /// The claims, bound or not, that only one pod may use.
    pub read_write_once_pod: Vec<&'a Key>,
}

#[derive(Debug)]
pub(super) struct BoundClaim<'a> {
    pub name: &'a Name,
    pub volume: &'a PersistentVolume,
}

/// A claim that waits for its first consumer.
#[derive(Debug)]
pub(super) struct UnboundClaim<'a> {
    pub key: &'a Key,
    pub claim: &'a Claim,
    pub class_name: &'a Name,
    pub class: &'a StorageClass,
}

#[derive(Debug)]
pub(super) struct ClaimCache<'a> {
    storage: &'a Storage,
    by_class: FxHashMap<Class, Result<Arc<PodClaims<'a>>, FilterFailure>>,
}

impl<'a> ClaimCache<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        Self { storage, by_class: FxHashMap::default() }
    }

    /// The pod's claims, unless one of them rules out every node.
    pub fn of<E: FilterError>(&mut self, pod: &Class) -> Result<Arc<PodClaims<'a>>, E> {
        let claims = match self.by_class.get(pod) {
            Some(known) => known,
            None => self.by_class.entry(pod.clone()).or_insert(PodClaims::look_up(pod, self.storage).map(Arc::new)),
        };
        match claims {
            Ok(claims) => Ok(claims.clone()),
            Err(failure) => reject(|| failure.clone()),
        }
    }
}

impl<'a> PodClaims<'a> {
    fn look_up(pod: &PodClass, storage: &'a Storage) -> Result<Self, FilterFailure> {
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
        if let Volume::Ephemeral { pod, .. } = volume
            && claim.owner.as_ref() != Some(pod)
        {
            return Err(ClaimFault::NotOwned);
        }
        if claim.wants.modes.one_pod_only() {
            self.read_write_once_pod.push(key);
        }
        match (&claim.volume, storage.class_of(claim)) {
            (Some(volume_name), _) if claim.bound => {
                let volume = storage.volumes.get(volume_name).ok_or(ClaimFault::Lost)?;
                self.bound.push(BoundClaim { name: &key.name, volume });
            }
            (None, Some((class_name, class))) if class.waits_for_consumer => {
                self.unbound.push(UnboundClaim { key, claim, class_name, class });
            }
            _ => return Err(ClaimFault::Unbound),
        }
        Ok(())
    }
}
