//! Jobs: how many pods each wants, and how many of them can be evicted before it fails.

use k8s_openapi::api::batch::v1 as batch;
use nodetide_core::model::{Controller, JobRetries, OnEviction};

use super::{
    fields::{Condition, find_condition, kind, non_empty, slim, unsigned},
    pod_spec::{PodSpec, PodTemplate},
    requests::template_requests,
};

/// The API's default for `backoffLimit`. With `backoffLimitPerIndex` the default is no limit.
const DEFAULT_BACKOFF_LIMIT: i32 = 6;
/// The conditions of a Job that starts no more pods.
const END_CONDITIONS: [&str; 4] = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
/// A container's exit code when SIGTERM stops it, and when it is killed after its grace period.
const EVICTION_EXIT_CODES: [i32; 2] = [143, 137];
/// The conditions that an evicted pod usually ends with, besides `DisruptionTarget`.
const USUAL_CONDITIONS: [(&str, &str); 5] = [
    ("PodScheduled", "True"),
    ("Initialized", "True"),
    ("PodReadyToStartContainers", "False"),
    ("ContainersReady", "False"),
    ("Ready", "False"),
];

kind! {
    /// A Job.
    pub struct Job: batch::Job {
        pub(super) spec: JobSpec,
        status: JobStatus,
    }
}

slim! {
    pub(super) struct JobSpec {
        parallelism: Option<i32>,
        completions: Option<i32>,
        backoff_limit: Option<i32>,
        backoff_limit_per_index: Option<i32>,
        pod_failure_policy: Option<FailurePolicy>,
        pod_replacement_policy: String,
        pub suspend: bool,
        pub template: PodTemplate,
    }

    struct FailurePolicy {
        rules: Vec<FailureRule>,
    }

    struct FailureRule {
        action: String,
        on_exit_codes: Option<ExitCodes>,
        on_pod_conditions: Vec<Condition>,
    }

    struct ExitCodes {
        container_name: String,
        operator: String,
        values: Vec<i32>,
    }

    struct JobStatus {
        active: i32,
        succeeded: i32,
        failed: i32,
        terminating: i32,
        uncounted_terminated_pods: UncountedPods,
        conditions: Vec<Condition>,
    }

    struct UncountedPods {
        failed: Vec<String>,
    }
}

impl Job {
    pub(super) fn controller(&self) -> Controller {
        let Self { spec, status, .. } = self;
        let has_ended = END_CONDITIONS.iter().any(|end| find_condition(&status.conditions, end, "True").is_some());
        let wanted = match spec.completions {
            _ if has_ended => 0,
            Some(completions) => completions.saturating_sub(status.succeeded),
            // A work queue starts no more pods once one has succeeded.
            None if status.succeeded > 0 => status.active,
            None => i32::MAX,
        };
        Controller {
            rollout: None,
            replicas: unsigned(wanted.min(spec.parallelism.unwrap_or(1))),
            created: unsigned(status.active),
            stalled: spec.suspend,
            retries: (!has_ended).then(|| retries(spec, status)),
            template: Some(template_requests(&spec.template.spec, "")),
        }
    }
}

/// How many more pods may fail, and whether an evicted one counts.
///
/// Under `restartPolicy: OnFailure`, container restarts are held against `backoffLimit` too. That is a separate count,
/// which an eviction does not raise, so it plays no part here.
fn retries(spec: &JobSpec, status: &JobStatus) -> JobRetries {
    let default_limit = if spec.backoff_limit_per_index.is_some() { i32::MAX } else { DEFAULT_BACKOFF_LIMIT };
    let mut failed = unsigned(status.failed).saturating_add(status.uncounted_terminated_pods.failed.len() as u32);
    // These Jobs count a terminating pod only once it has stopped. The others have counted it already.
    if spec.pod_failure_policy.is_some() || spec.pod_replacement_policy == "Failed" {
        failed = failed.saturating_add(unsigned(status.terminating));
    }
    let [terminated, killed] = EVICTION_EXIT_CODES.map(|code| on_eviction(spec, code));
    JobRetries {
        left: unsigned(spec.backoff_limit.unwrap_or(default_limit)).saturating_sub(failed),
        per_index: spec.backoff_limit_per_index.map(unsigned),
        on_eviction: terminated.max(killed),
    }
}

/// The worst action that the Job's failure policy may take on an evicted pod with this exit code.
/// The first rule that matches decides.
fn on_eviction(spec: &JobSpec, exit_code: i32) -> OnEviction {
    let mut worst = OnEviction::Ignore;
    for rule in spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules) {
        let action = match rule.action.as_str() {
            "Ignore" => OnEviction::Ignore,
            "Count" => OnEviction::Count,
            "FailJob" | "FailIndex" => OnEviction::Fail,
            // The Job controller skips an action that it does not know.
            _ => continue,
        };
        match rule.matches(exit_code, &spec.template.spec) {
            Match::Yes => return worst.max(action),
            Match::Maybe => worst = worst.max(action),
            Match::No => {}
        }
    }
    worst.max(OnEviction::Count)
}

/// Whether a rule matches an evicted pod.
enum Match {
    Yes,
    Maybe,
    No,
}

impl FailureRule {
    fn matches(&self, exit_code: i32, pod: &PodSpec) -> Match {
        if let Some(ExitCodes { container_name, operator, values }) = &self.on_exit_codes {
            if values.contains(&exit_code) != (operator == "In") {
                return Match::No;
            }
            // One container of several may have succeeded before the eviction.
            let covers_all_containers =
                container_name.is_empty() || pod.containers.iter().all(|container| container.name == *container_name);
            return if covers_all_containers { Match::Yes } else { Match::Maybe };
        }
        if self.matches_condition("DisruptionTarget", "True") {
            Match::Yes
        } else if USUAL_CONDITIONS.iter().any(|(r#type, status)| self.matches_condition(r#type, status)) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    fn matches_condition(&self, r#type: &str, status: &str) -> bool {
        let mut patterns = self.on_pod_conditions.iter();
        patterns.any(|pattern| pattern.r#type == r#type && non_empty(&pattern.status).unwrap_or("True") == status)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::translate::{Pod, Watched};

    /// Reads an object as it comes back from a snapshot.
    fn reread<K: Watched>(object: Value) -> K {
        let slim: K = serde_json::from_value(object).unwrap();
        serde_json::from_value(serde_json::to_value(slim).unwrap()).unwrap()
    }

    fn read(spec: &Value, status: Value) -> Option<JobRetries> {
        reread::<Job>(json!({"metadata": {}, "spec": spec, "status": status})).model().retries
    }

    #[test]
    fn retries_are_what_the_failures_leave_of_the_limit() {
        let uncounted = json!({"failed": 1, "uncountedTerminatedPods": {"failed": ["a", "b"]}});
        for (spec, status, left) in [
            (json!({}), json!({}), 6),
            (json!({"backoffLimit": 0}), json!({}), 0),
            (json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "OnFailure"}}}), json!({}), 0),
            (json!({}), json!({"failed": 9}), 0),
            (json!({}), uncounted, 3),
            (json!({}), json!({"failed": 1, "terminating": 1}), 5),
            (json!({"podReplacementPolicy": "Failed"}), json!({"terminating": 2}), 4),
            (json!({"podFailurePolicy": {}}), json!({"terminating": 2}), 4),
            (json!({"backoffLimitPerIndex": 0}), json!({}), unsigned(i32::MAX)),
            (json!({"backoffLimitPerIndex": 1, "backoffLimit": 3}), json!({"failed": 1}), 2),
        ] {
            assert_eq!(read(&spec, status).unwrap().left, left, "{spec}");
        }
        assert_eq!(read(&json!({}), json!({"conditions": [{"type": "FailureTarget", "status": "True"}]})), None);
    }

    #[test]
    fn an_index_has_its_own_limit_and_its_pod_holds_the_count() {
        assert_eq!(read(&json!({"backoffLimitPerIndex": 0}), json!({})).unwrap().per_index, Some(0));
        for (text, failures) in [("2", 2), ("-1", 0), ("many", 0)] {
            let pod = json!({"metadata": {"annotations": {"batch.kubernetes.io/job-index-failure-count": text}}});
            assert_eq!(reread::<Pod>(pod).model().unwrap().class.eviction.index_failures, failures);
        }
    }

    #[test]
    fn the_first_rule_that_an_eviction_matches_decides() {
        use OnEviction::{Count, Fail, Ignore};
        let on = |action: &str, name: &str| json!({"action": action, "onPodConditions": [{"type": name}]});
        let exit = |action: &str, container: &str, operator: &str, values: &[i32]| {
            let codes = json!({"containerName": container, "operator": operator, "values": values});
            json!({"action": action, "onExitCodes": codes})
        };
        let when_false = |action: &str, name: &str| {
            let pattern = json!({"type": name, "status": "False"});
            json!({"action": action, "onPodConditions": [pattern]})
        };
        let ignore = on("Ignore", "DisruptionTarget");
        for (rules, expected) in [
            (json!([]), Count),
            (json!([ignore]), Ignore),
            (json!([when_false("Ignore", "DisruptionTarget")]), Count),
            (json!([on("FailJob", "DisruptionTarget")]), Fail),
            (json!([on("FailIndex", "DisruptionTarget")]), Fail),
            (json!([on("Count", "DisruptionTarget"), ignore]), Count),
            (json!([on("FailJob", "ConfigIssue"), ignore]), Ignore),
            (json!([when_false("FailJob", "Ready"), ignore]), Fail),
            (json!([exit("FailJob", "main", "In", &[42]), ignore]), Ignore),
            (json!([exit("FailJob", "", "In", &[137]), ignore]), Fail),
            (json!([exit("FailJob", "main", "NotIn", &[42]), ignore]), Fail),
            (json!([ignore, exit("FailJob", "", "NotIn", &[42])]), Ignore),
            (json!([exit("FailJob", "", "NotIn", &[137, 143])]), Count),
            (json!([exit("Ignore", "", "In", &[137, 143])]), Ignore),
            (json!([exit("Ignore", "", "In", &[143])]), Count),
            (json!([exit("Ignore", "main", "In", &[137, 143])]), Ignore),
            (json!([exit("Ignore", "setup", "In", &[137, 143])]), Count),
        ] {
            let template = json!({"spec": {"containers": [{"name": "main"}]}});
            let spec = json!({"podFailurePolicy": {"rules": rules}, "template": template});
            assert_eq!(read(&spec, json!({})).unwrap().on_eviction, expected, "{rules}");
        }
    }
}
