//! Every request that a leader makes. Each runs as a task inside the term's fence, and answers with a [`Reply`].

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use nodetide_core::{
    actuator::calls::{CloudCall, CloudReply, ClusterCall, ClusterError, ClusterReply},
    cloud::{CallId, CloudError},
};
use nodetide_crds::{AutoscalerConfig, AutoscalerConfigStatus, NodeGroupPolicy, NodeGroupPolicyStatus};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
use tracing::{debug, warn};

use super::{
    Shared,
    cluster_calls::ClusterCalls,
    rival::Lookout,
    statuses::{self, Write},
};
use crate::{
    client::{ApiError, election::Term},
    report::status::Rival,
};

/// Replies that may wait for the loop. Beyond it, their tasks wait.
const BACKLOG: usize = 1024;

/// The outcome of a task.
pub(super) enum Reply {
    Cloud(CallId, Result<CloudReply, CloudError>),
    Cluster(ClusterCall, Result<ClusterReply, ClusterError>),
    Policy {
        write: Box<Write<NodeGroupPolicyStatus>>,
        outcome: Result<String, ApiError>,
        /// The report that the status was rendered from.
        revision: u64,
    },
    Config(Box<Write<AutoscalerConfigStatus>>, Result<String, ApiError>),
    Rival(Rival),
}

/// One term's tasks. Dropping it ends them all.
pub(super) struct Tasks {
    shared: Arc<Shared>,
    term: Term,
    cluster: Arc<ClusterCalls>,
    running: JoinSet<()>,
    sender: mpsc::Sender<(Reply, Brief)>,
    replies: mpsc::Receiver<(Reply, Brief)>,
    /// Brief requests whose reply has not been taken.
    open: usize,
}

/// Whether a request is over soon, and so worth waiting for before a hand-over.
#[derive(Clone, Copy)]
struct Brief(bool);

impl Tasks {
    pub(super) fn new(shared: Arc<Shared>, term: Term) -> Self {
        let (sender, replies) = mpsc::channel(BACKLOG);
        let cluster = Arc::new(ClusterCalls::new(shared.api.clone()));
        Self { shared, term, cluster, running: JoinSet::new(), sender, replies, open: 0 }
    }

    /// Runs `work` until it ends, or the term does.
    pub(super) fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let term = self.term.clone();
        self.running.spawn(async move { term.fence(work).await.unwrap_or_default() });
    }

    pub(super) fn call_cloud(&mut self, id: CallId, call: CloudCall) {
        let shared = self.shared.clone();
        self.request(Brief(!matches!(call, CloudCall::List { .. } | CloudCall::Follow { .. })), async move {
            let started = Instant::now();
            let reply = shared.clouds.perform(&call).await;
            shared.metrics.cloud_call(&call, reply.as_ref().err(), started.elapsed());
            match &reply {
                Ok(_) => debug!(call = describe(&call), took = ?started.elapsed(), "a cloud has answered"),
                Err(error) => warn!(call = describe(&call), %error, "a cloud call has failed"),
            }
            Reply::Cloud(id, reply)
        });
    }

    pub(super) fn call_cluster(&mut self, call: ClusterCall) {
        let cluster = self.cluster.clone();
        self.request(Brief(true), async move {
            let reply = AssertUnwindSafe(cluster.perform(&call)).catch_unwind().await;
            let reply = reply.unwrap_or_else(|_| Err(ClusterError::Failed("it panicked; this is a bug".into())));
            match &reply {
                Err(ClusterError::Failed(error)) => warn!(?call, error, "a call to the API server has failed"),
                _ => debug!(?call, error = ?reply.as_ref().err(), "the API server has answered"),
            }
            Reply::Cluster(call, reply)
        });
    }

    pub(super) fn write_policy(&mut self, write: Write<NodeGroupPolicyStatus>, revision: u64) {
        let (api, write) = (self.shared.api.clone(), Box::new(write));
        self.request(Brief(true), async move {
            Reply::Policy { outcome: statuses::send::<NodeGroupPolicy>(&api, &write).await, write, revision }
        });
    }

    pub(super) fn write_config(&mut self, write: Write<AutoscalerConfigStatus>) {
        let (api, write) = (self.shared.api.clone(), Box::new(write));
        self.request(Brief(true), async move {
            let outcome = statuses::send::<AutoscalerConfig>(&api, &write).await;
            Reply::Config(write, outcome)
        });
    }

    /// Keeps looking for a Cluster Autoscaler, and replies whenever the answer changes.
    pub(super) fn look_for_rival(&mut self, mut lookout: Lookout) {
        let sender = self.sender.clone();
        self.spawn(async move {
            loop {
                let _ = sender.send((Reply::Rival(lookout.changed().await), Brief(false))).await;
            }
        });
    }

    /// A reply that is waiting.
    pub(super) fn next_reply(&mut self) -> Option<Reply> {
        while let Some(ended) = self.running.try_join_next() {
            // Its reply will never come. Restarting is safe, and waiting for ever is not.
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            }
        }
        self.replies.try_recv().ok().map(|reply| self.taken(reply))
    }

    /// Waits for a reply. It is safe to cancel.
    pub(super) async fn reply(&mut self) -> Reply {
        match self.replies.recv().await {
            Some(reply) => self.taken(reply),
            None => std::future::pending().await,
        }
    }

    /// Whether a write, or a read that leads to one, is under way.
    pub(super) fn is_busy(&self) -> bool {
        self.open > 0
    }

    fn request(&mut self, brief: Brief, request: impl Future<Output = Reply> + Send + 'static) {
        let (sender, urgency) = (self.sender.clone(), self.shared.urgency.clone());
        self.open += usize::from(brief.0);
        self.spawn(async move {
            let reply = request.await;
            let urgent = matches!(reply, Reply::Cloud(..) | Reply::Policy { .. });
            if sender.send((reply, brief)).await.is_ok() && urgent {
                urgency.raise();
            }
        });
    }

    fn taken(&mut self, (reply, brief): (Reply, Brief)) -> Reply {
        self.open -= usize::from(brief.0);
        reply
    }
}

/// A call in a few words. An operation's handle is left out, since it may be a signed URL.
fn describe(call: &CloudCall) -> String {
    match call {
        CloudCall::List { scope, .. } => format!("list {scope}"),
        CloudCall::Read { group } => format!("read {group}"),
        CloudCall::Inspect { group, .. } => format!("inspect {group}"),
        CloudCall::Launch { group, launch } => format!("launch {} in {group}", launch.count()),
        CloudCall::Resize { group, clearance } => format!("resize {group} to {}", clearance.size),
        CloudCall::Remove { group, clearance } => format!("remove {} of {group}", clearance.instances.len()),
        CloudCall::Protect { group, instances } => format!("protect {} of {group}", instances.len()),
        CloudCall::Unprotect { group, clearance } => format!("unprotect {} of {group}", clearance.len()),
        CloudCall::Follow { group, .. } => format!("follow a write to {group}"),
    }
}
