//! Releases pods from their ReplicaSets, and puts back every released pod that no drain is going to evict.
//!
//! The pod itself records its release, so this goes by what the watch shows and not by what we remember. One rule thus
//! covers an undone drain, a crash, a patch that lands late, `DryRun` and a deleted policy. Once the ReplicaSet has the
//! pod back it deletes the one that it has too many, and it prefers a pod that is not ready.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    actuator::calls::{ClusterCall, ClusterError, Effects, Release},
    cluster::Cluster,
    model::{Name, Pod, Uid, after},
    plan::notice::{Notice, ReleaseStep},
};

/// When a call is made again if the watch has not shown its effect.
pub(super) const REPEAT_AFTER: SignedDuration = SignedDuration::from_secs(5);

/// The calls that release pods and put them back.
#[derive(Debug, Default)]
pub(super) struct Releases {
    /// The pods for which a call awaits its reply, each with its node.
    in_flight: FxHashMap<Uid, Name>,
    /// The pods that are being put back, each with the time of the next try.
    put_backs: FxHashMap<Uid, Timestamp>,
}

impl Releases {
    /// Whether the pod may be about to join or leave its ReplicaSet. It must not be evicted then: a ReplicaSet that
    /// gets the pod back may delete the successor.
    pub(super) fn is_changing(&self, pod: &Uid) -> bool {
        self.in_flight.contains_key(pod) || self.put_backs.contains_key(pod)
    }

    pub(super) fn release(&mut self, pod: &Pod, node: &Name, effects: &mut Effects) {
        self.send(ClusterCall::ReleasePod, pod, node, effects);
    }

    pub(super) fn put_back(&mut self, pod: &Pod, node: &Name, now: Timestamp, effects: &mut Effects) {
        let next_try = self.put_backs.entry(pod.uid.clone()).or_insert(now);
        if self.in_flight.contains_key(&pod.uid) {
            return;
        }
        if now < *next_try {
            return effects.wake_by(*next_try);
        }
        *next_try = after(now, REPEAT_AFTER);
        self.send(ClusterCall::PutPodBack, pod, node, effects);
    }

    /// Whether a pod has begun to be put back. That is seen through, even if a new drain begins meanwhile.
    pub(super) fn is_being_put_back(&self, pod: &Uid) -> bool {
        self.put_backs.contains_key(pod)
    }

    /// Forgets the pods that the watch no longer shows as released.
    pub(super) fn forget_settled(&mut self, cluster: &Cluster) {
        if !self.put_backs.is_empty() {
            let released: FxHashSet<&Uid> = cluster.released().map(|(pod, _)| &pod.uid).collect();
            self.put_backs.retain(|uid, _| released.contains(uid));
        }
    }

    /// Takes the reply to a release, and returns the pod's node.
    pub(super) fn release_replied(&mut self, release: &Release) -> Option<Name> {
        self.in_flight.remove(&release.uid)
    }

    /// Takes the reply to a call that puts a pod back, and returns what users are told of it.
    pub(super) fn put_back_replied(&mut self, release: &Release, reply: Result<(), ClusterError>) -> Option<Notice> {
        self.in_flight.remove(&release.uid);
        let step = match reply {
            Ok(()) => ReleaseStep::PutBack,
            Err(ClusterError::Gone) => return None,
            Err(error) => ReleaseStep::PutBackFailed { why: error.to_string() },
        };
        Some(Notice::Release { pod: release.pod.clone(), uid: release.uid.clone(), step })
    }

    fn send(&mut self, call: fn(Release) -> ClusterCall, pod: &Pod, node: &Name, effects: &mut Effects) {
        let Some(replica_set) = pod.class.owner.clone() else { return };
        self.in_flight.insert(pod.uid.clone(), node.clone());
        effects.cluster.push(call(Release { pod: pod.key.clone(), uid: pod.uid.clone(), replica_set }));
    }
}
