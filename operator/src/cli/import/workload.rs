//! Finds the Cluster Autoscaler among workloads, and reads its container.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Document, command_line, environment::Environment, notes::Notes, setup::Setup, text::items};

/// The document that runs the Cluster Autoscaler, and its container. Two different ones are an error.
pub(super) fn find(documents: &[Document]) -> Result<Option<(&Document, &Value)>> {
    let found: Vec<_> = (documents.iter())
        .filter_map(|document| autoscaler_in(&document.value).map(|(rank, container)| (rank, document, container)))
        .collect();
    // Of equals this is the last, so a later file replaces an earlier one.
    let Some(&(rank, chosen, container)) = found.iter().max_by_key(|(rank, ..)| *rank) else { return Ok(None) };
    let same = |one: &Value, other: &Value, fields: [&str; 2]| fields.iter().all(|field| one[field] == other[field]);
    let rival = found.iter().find(|(its_rank, document, its_container)| {
        *its_rank == rank
            && !same(&document.value["metadata"], &chosen.value["metadata"], ["namespace", "name"])
            && !same(its_container, container, ["command", "args"])
    });
    if let Some((_, rival, _)) = rival {
        bail!("there are two Cluster Autoscalers, {rival} and {chosen}; import one at a time");
    }
    Ok(Some((chosen, container)))
}

/// The container of an object that is most like the Cluster Autoscaler, with a rank for choosing among objects.
pub(super) fn autoscaler_in(object: &Value) -> Option<((u8, u8), &Value)> {
    // A dump of a cluster has the Deployment, its pods and its old ReplicaSets.
    let (standing, pod) = match object["kind"].as_str()? {
        "Deployment" | "DaemonSet" | "StatefulSet" => (2, &object["spec"]["template"]["spec"]),
        "Pod" => (1, &object["spec"]),
        "ReplicaSet" | "ReplicationController" => (0, &object["spec"]["template"]["spec"]),
        _ => return None,
    };
    let ranked = items(&pod["containers"]).iter().map(|container| ((likeness(container), standing), container));
    ranked.filter(|((likeness, _), _)| *likeness > 0).max_by_key(|(rank, _)| *rank)
}

/// How surely a container is the Cluster Autoscaler. Its flags say more than its names, which a sidecar may share.
fn likeness(container: &Value) -> u8 {
    let mut words = items(&container["command"]).iter().chain(items(&container["args"])).filter_map(Value::as_str);
    let telling = ["-node-group-auto-discovery", "-scale-down-", "-skip-nodes-with-", "-expander"];
    let mentions = |word: &str| word.split_whitespace().map(|word| word.replacen("--", "-", 1)).collect::<Vec<_>>();
    let names_group = |word: &str| word.starts_with("-nodes=") && word.matches(':').count() >= 2;
    let is_telling = |word: &str| names_group(word) || telling.iter().any(|flag| word.starts_with(flag));
    let is_named = |name: &str| name.ends_with("cluster-autoscaler");
    if words.clone().flat_map(mentions).any(|word| is_telling(&word)) {
        3
    } else if image(container).0.contains("cluster-autoscaler") || words.next().is_some_and(is_named) {
        2
    } else {
        u8::from(container["name"].as_str().is_some_and(is_named))
    }
}

/// The image's last name, and its tag.
fn image(container: &Value) -> (&str, &str) {
    let reference = container["image"].as_str().unwrap_or_default();
    let last = reference.split('@').next().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
    last.split_once(':').unwrap_or((last, ""))
}

/// The set-up of a container in this namespace.
pub(super) fn read(
    origin: String,
    container: &Value,
    namespace: Option<&str>,
    documents: &[Document],
    notes: &mut Notes,
) -> Result<Setup> {
    let mut environment = Environment::of(container, namespace, documents);
    let flags = command_line::read(container, &mut environment, notes).with_context(|| origin.clone())?;
    Ok(Setup { origin, flags, environment, version: image(container).1.parse().ok(), ..Setup::default() })
}
