//! Tells which of a group's instances differ from what it launches now.
//!
//! A wrong answer can replace a fleet, so whatever is unknown counts as no difference. An alias such as `$Latest`, or
//! an image in a Systems Manager parameter, moves with no change to the group, and a new instance can show that before
//! our caches do. So such a look-up speaks only against instances that were there before it began.

mod sightings;
mod target;

use std::collections::{HashMap, HashSet};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance};
use futures::future::join_all;
use nodetide_provider::{CloudErrorKind, Name};
use tokio::time::Instant;

pub(crate) use self::sightings::Sightings;
use self::target::{Difference, Target, difference};
use crate::{cache::Wait, machine::overrides, region::Region};

const IMAGE_UNNOTICED: &str = "a new image in the Systems Manager parameter goes unnoticed";

/// How a group's instances compare with what it launches.
pub(crate) struct Comparison<'a> {
    /// How each differs that is known to, by its id.
    pub out_of_date: HashMap<&'a str, Name>,
    /// Stands for what the group launches, unless a look-up is still under way.
    pub launch_version: Option<Name>,
    pub warnings: Vec<String>,
}

/// A comparison, with what it had to leave out.
struct Attempt<'a> {
    comparison: Comparison<'a>,
    targets: Vec<Target<'a>>,
    /// When the newest instance was first seen that differs from a look-up which is older than that.
    needs_look_up_since: Option<Instant>,
}

impl Region {
    /// Compares the instances of a group that [`Sightings::note`] has seen.
    pub async fn compare<'a>(&self, name: &Name, group: &'a AutoScalingGroup, wait: Wait) -> Comparison<'a> {
        let attempt = self.try_compare(name, group, wait).await;
        let Some(since) = attempt.needs_look_up_since else { return attempt.comparison };
        for target in &attempt.targets {
            if let (Some(template), Some(version)) = (target.template, &target.version) {
                self.launch_templates.expire_if_older(template, version.value, since);
            }
        }
        self.try_compare(name, group, wait).await.comparison
    }

    async fn try_compare<'a>(&self, name: &Name, group: &'a AutoScalingGroup, wait: Wait) -> Attempt<'a> {
        let targets = match overrides(group) {
            [] => vec![Target::look_up(&self.launch_templates, group, None, wait).await],
            all => join_all(all.iter().map(|it| Target::look_up(&self.launch_templates, group, Some(it), wait))).await,
        };
        let mut warnings = Vec::new();
        for target in &targets {
            warnings.extend(target.image_failure.as_ref().map(|failure| failure.warning(IMAGE_UNNOTICED)));
        }
        let mut images = HashMap::new();
        if targets.iter().any(Target::follows_parameter) {
            images = self.images_in_use(group, wait, &mut warnings).await;
        }

        let mut out_of_date = HashMap::new();
        let mut in_doubt = HashSet::new();
        let mut needs_look_up_since = None;
        for instance in group.instances() {
            let Some(id) = instance.instance_id() else { continue };
            let image = instance.image_id().or_else(|| images.get(id).map(|image| &**image));
            let Some(Difference { clause, asked_at, is_ahead }) = difference(group, &targets, instance, image) else {
                continue;
            };
            if let Some(asked_at) = asked_at {
                let first_seen = self.sightings.first_seen(name, id);
                if asked_at < first_seen {
                    needs_look_up_since = needs_look_up_since.max(Some(first_seen));
                    in_doubt.insert(clause.clone());
                }
            }
            if !is_ahead {
                out_of_date.insert(id, clause);
            }
        }
        // The group may have gone back to what a new instance runs, so older ones that run the same are spared too.
        out_of_date.retain(|_, clause| !in_doubt.contains(clause));
        let comparison = Comparison { out_of_date, launch_version: launch_version(group, &targets), warnings };
        Attempt { comparison, targets, needs_look_up_since }
    }

    /// The image of each instance, as far as EC2 has told.
    async fn images_in_use(
        &self,
        group: &AutoScalingGroup,
        wait: Wait,
        warnings: &mut Vec<String>,
    ) -> HashMap<String, Name> {
        let ids: Vec<Name> = group.instances().iter().filter_map(Instance::instance_id).map(Name::from).collect();
        let answers = self.images.of_instances(&ids, wait).await;
        let mut images = HashMap::new();
        for (id, answer) in ids.into_iter().zip(answers) {
            match answer {
                Ok(image) => drop(images.insert(id.to_string(), image)),
                Err(unknown) if unknown.is(CloudErrorKind::Denied) => warnings.push(unknown.warning(IMAGE_UNNOTICED)),
                Err(_) => {}
            }
        }
        images
    }
}

fn launch_version(group: &AutoScalingGroup, targets: &[Target]) -> Option<Name> {
    if let Some(configuration) = group.launch_configuration_name() {
        return Some(configuration.into());
    }
    let mut parts = targets.iter().map(Target::summary).collect::<Option<Vec<_>>>()?;
    // The order of the overrides says only which is preferred.
    parts.sort();
    Some(parts.join(", ").into())
}
