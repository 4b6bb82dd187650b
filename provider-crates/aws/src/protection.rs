//! Sets and clears scale-in protection. A write waits for this, so it is quick and lets no one instance spoil it.

use aws_sdk_autoscaling::Client;
use futures::{StreamExt, stream};
use nodetide_provider::{CloudError, CloudErrorKind, Name};

use crate::call::call;

/// The most instances that `SetInstanceProtection` takes.
const BATCH: usize = 50;
/// Batches that are sent at once. More would drain a rate limit that the whole account shares.
const MAX_CONCURRENT_BATCHES: usize = 4;

/// Whether AWS refuses to change the protection of an instance in this lifecycle state.
pub(crate) fn is_refused(lifecycle: &str) -> bool {
    !matches!(lifecycle, "InService" | "EnteringStandby" | "Standby")
}

/// Sets or clears the protection of these instances, but for those that have left the group or whose state refuses it.
pub(crate) async fn protect(client: &Client, group: &str, instances: &[Name], on: bool) -> Result<(), CloudError> {
    let batches: Vec<_> = instances.chunks(BATCH).map(|batch| protect_batch(client, group, batch, on)).collect();
    let outcomes: Vec<_> = stream::iter(batches).buffer_unordered(MAX_CONCURRENT_BATCHES).collect().await;
    let Some(error) = outcomes.iter().find_map(|outcome| outcome.clone().err()) else { return Ok(()) };
    let refused = |outcome: &Result<(), CloudError>| {
        outcome.as_ref().is_err_and(|error| error.kind != CloudErrorKind::Unavailable)
    };
    Err(if outcomes.iter().all(refused) { error } else { partly_done(error) })
}

/// AWS refuses a whole batch over one instance. Only such a refusal is a reason to skip an instance: a read of the
/// group could be out of date, and show one as pending that has long been in service.
async fn protect_batch(client: &Client, group: &str, batch: &[Name], on: bool) -> Result<(), CloudError> {
    let mut unsent = vec![batch.to_vec()];
    let mut some_done = false;
    while let Some(mut ids) = unsent.pop() {
        let request = client
            .set_instance_protection()
            .auto_scaling_group_name(group)
            .set_instance_ids(Some(ids.iter().map(ToString::to_string).collect()))
            .protected_from_scale_in(on);
        let Err(error) = call("autoscaling:SetInstanceProtection", request.send()).await else {
            some_done = true;
            continue;
        };
        if !is_about_an_instance(&error) {
            return Err(if some_done { partly_done(error) } else { error });
        }
        tracing::debug!(group, %error, "an instance's protection is left as it is");
        let sent = ids.len();
        ids.retain(|id| !mentions(&error.message, id));
        if ids.len() < sent {
            unsent.push(ids);
        } else if sent > 1 {
            // The refusal does not say which instance it means, so halving the batch has to find it.
            unsent.push(ids.split_off(sent / 2));
            unsent.push(ids);
        }
        unsent.retain(|ids| !ids.is_empty());
    }
    Ok(())
}

/// Any other kind would tell the core that nothing took effect.
fn partly_done(error: CloudError) -> CloudError {
    CloudError { kind: CloudErrorKind::Unavailable, ..error }
}

/// Whether an instance has left the group or is in the wrong state, which AWS says only in prose.
fn is_about_an_instance(error: &CloudError) -> bool {
    let message = error.message.to_lowercase();
    let phrases = ["not part of", "instance id not found", "not in inservice", "warm pool"];
    matches!(error.kind, CloudErrorKind::NotFound | CloudErrorKind::Rejected)
        && phrases.iter().any(|phrase| message.contains(phrase))
}

fn mentions(message: &str, id: &str) -> bool {
    message.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').any(|word| word == id)
}
