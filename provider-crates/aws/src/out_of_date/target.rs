//! What a group launches, override by override, and how an instance differs from that.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LaunchTemplateOverrides, LaunchTemplateSpecification};
use nodetide_provider::Name;
use tokio::time::Instant;

use crate::{
    cache::{Unknown, Wait},
    launch_templates::{LATEST, LaunchTemplates},
    machine::template_of,
};

/// What one override launches, or a group that has none.
#[derive(Default)]
pub(super) struct Target<'a> {
    /// Without one, any type passes. The types that meet instance requirements change with AWS's prices.
    instance_type: Option<&'a str>,
    pub template: Option<&'a LaunchTemplateSpecification>,
    /// The number of the template's version.
    pub version: Option<Known<i64>>,
    /// The image's id, where the template's version does not settle it.
    image: Option<Known<String>>,
    /// Why the image's parameter cannot be resolved.
    pub image_failure: Option<Unknown>,
    /// Whether a look-up has yet to end.
    is_pending: bool,
}

/// A part of what a group launches.
pub(super) struct Known<T> {
    pub value: T,
    /// When it was looked up, unless the group itself says it.
    asked_at: Option<Instant>,
}

/// How an instance differs from what its group launches.
pub(super) struct Difference {
    pub clause: Name,
    /// When the look-up began that this rests on, if it rests on one.
    pub asked_at: Option<Instant>,
    /// Whether the instance is newer than the latest version, which shows only that the look-up is behind.
    pub is_ahead: bool,
}

impl Difference {
    fn certain(clause: &str) -> Self {
        Self { clause: clause.into(), asked_at: None, is_ahead: false }
    }
}

impl<'a> Target<'a> {
    /// Only an image parameter costs a call that the group's description does not make anyway.
    pub async fn look_up(
        templates: &LaunchTemplates,
        group: &'a AutoScalingGroup,
        override_: Option<&'a LaunchTemplateOverrides>,
        wait: Wait,
    ) -> Self {
        let Some(template) = template_of(group, override_) else { return Self::default() };
        let own_image = override_.and_then(LaunchTemplateOverrides::image_id);
        let mut target = Self {
            instance_type: override_.and_then(LaunchTemplateOverrides::instance_type),
            template: Some(template),
            version: number(template).map(|value| Known { value, asked_at: None }),
            image: own_image.filter(|id| is_image_id(id)).map(|id| Known { value: id.to_owned(), asked_at: None }),
            ..Self::default()
        };
        let launch = match templates.template(template, wait).await {
            Ok(launch) => launch,
            // The description warns of a failure.
            Err(unknown) => return Self { is_pending: unknown == Unknown::Pending, ..target },
        };
        if target.version.is_none() {
            target.version = launch.version.map(|value| Known { value, asked_at: launch.asked_at });
        }
        if let Some(version) = &target.version
            && own_image.is_none()
            && launch.has_image_parameter()
        {
            match templates.with_resolved_image(template, version.value, wait).await {
                Ok(resolved) => match resolved.image.clone().filter(|id| is_image_id(id)) {
                    Some(value) => target.image = Some(Known { value, asked_at: resolved.asked_at }),
                    None => target.image_failure = Some(Unknown::missing("AWS has not resolved the parameter")),
                },
                Err(Unknown::Pending) => target.is_pending = true,
                Err(failure) => target.image_failure = Some(failure),
            }
        }
        target
    }

    /// Whether its image is known from a parameter, in which case the group's listing lacks the instances' images.
    pub fn follows_parameter(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.asked_at.is_some())
    }

    /// A text that changes with it, unless a look-up is still under way.
    pub fn summary(&self) -> Option<String> {
        let template = self.template.filter(|_| !self.is_pending)?;
        let version = self.version.as_ref().map(|version| version.value.to_string());
        let parts = [
            template.launch_template_id().or(template.launch_template_name()),
            version.as_deref().or(template.version()),
            self.instance_type,
            self.image.as_ref().map(|image| image.value.as_str()),
        ];
        Some(Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }

    /// Whether it is known to launch from a template other than this one.
    fn has_other_template(&self, other: &LaunchTemplateSpecification) -> bool {
        let Some(own) = self.template else { return false };
        let ids = own.launch_template_id().zip(other.launch_template_id());
        let names = own.launch_template_name().zip(other.launch_template_name());
        ids.or(names).is_some_and(|(own, other)| own != other)
    }

    /// How an instance differs that comes from this target's template.
    fn difference(&self, launched_from: &LaunchTemplateSpecification, image: Option<&str>) -> Option<Difference> {
        let (runs, Known { value: launches, asked_at }) = (number(launched_from)?, self.version.as_ref()?);
        if runs != *launches {
            let is_ahead = runs > *launches && self.template?.version() == Some(LATEST);
            let clause =
                format!("it runs version {runs} of the launch template, and its group launches version {launches}");
            return Some(Difference { clause: clause.into(), asked_at: *asked_at, is_ahead });
        }
        let (runs, Known { value: launches, asked_at }) = (image?, self.image.as_ref()?);
        if runs == launches {
            return None;
        }
        let clause = format!("it runs the image {runs}, and its group launches {launches}");
        Some(Difference { clause: clause.into(), asked_at: *asked_at, is_ahead: false })
    }
}

/// How an instance that runs this image differs from all that its group may launch, if it is known to.
pub(super) fn difference(
    group: &AutoScalingGroup,
    targets: &[Target],
    instance: &Instance,
    image: Option<&str>,
) -> Option<Difference> {
    if let Some(runs) = instance.launch_configuration_name() {
        return match group.launch_configuration_name() {
            Some(launches) if launches == runs => None,
            Some(_) => Some(Difference::certain("it comes from another launch configuration than its group's")),
            None => targets.iter().any(|target| target.template.is_some()).then(|| {
                Difference::certain("it comes from a launch configuration, and its group has a launch template")
            }),
        };
    }
    // An instance that was attached by hand has neither, and nothing tells what it should be.
    let launched_from = instance.launch_template()?;
    if group.launch_configuration_name().is_some() {
        return Some(Difference::certain("it comes from a launch template, and its group has a launch configuration"));
    }
    let has_type =
        |target: &&Target| target.instance_type.zip(instance.instance_type()).is_none_or(|(own, its)| own == its);
    if !targets.iter().any(|target| has_type(&target)) {
        return Some(Difference::certain(&format!("its group no longer launches {}", instance.instance_type()?)));
    }
    let mut found = None;
    for target in targets.iter().filter(has_type).filter(|target| !target.has_other_template(launched_from)) {
        let difference = target.difference(launched_from, image)?;
        // Of several, one that rests on a look-up is the least sure.
        if found.is_none() || difference.asked_at.is_some() {
            found = Some(difference);
        }
    }
    found.or_else(|| Some(Difference::certain("it comes from another launch template than its group's")))
}

/// The template's version, unless that is an alias.
fn number(template: &LaunchTemplateSpecification) -> Option<i64> {
    template.version()?.parse().ok()
}

fn is_image_id(image: &str) -> bool {
    image.starts_with("ami-")
}
