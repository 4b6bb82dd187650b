//! The Cluster Autoscaler's node-template tags, once a provider has taken off its prefix and decoded the keys.

use jiff::SignedDuration;

use super::Description;
use crate::model::{
    Taint,
    units::{Quantity, parse_duration},
};

/// Scale-down options set by a group's tags.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TagOptions {
    /// `scaledownutilizationthreshold`.
    pub utilization_threshold: Option<f64>,
    /// `scaledowngpuutilizationthreshold`.
    pub gpu_utilization_threshold: Option<f64>,
    /// `scaledownunneededtime`.
    pub unneeded_time: Option<SignedDuration>,
    /// `scaledownunreadytime`.
    pub unready_time: Option<SignedDuration>,
    /// `ignoredaemonsetsutilization`.
    pub ignore_daemon_sets_utilization: Option<bool>,
}

impl Description {
    /// Applies a tag such as `label/team=a`, `taint/gpu=:NoSchedule`, `resources/cpu=4` or
    /// `autoscaling-options/scaledownunneededtime=5m`. One that makes no sense becomes a warning.
    pub fn apply_template_tag(&mut self, key: &str, value: &str) {
        if let Err(problem) = self.try_template_tag(key, value) {
            self.warnings.push(format!("the node-template tag {key:?} is ignored: {problem}"));
        }
    }

    fn try_template_tag(&mut self, key: &str, value: &str) -> Result<(), String> {
        let template = &mut self.template;
        match key.split_once('/') {
            Some(("label", name)) => template.labels = template.labels.with([(name, value)]),
            Some(("taint", name)) => {
                let taint = Taint::with_key(name, value).map_err(|_| "its value is not VALUE:EFFECT")?;
                template.taints.retain(|other| other.key != taint.key || other.effect != taint.effect);
                template.taints.push(taint);
                template.taints.sort();
            }
            Some(("resources", name)) => {
                let amount = value.parse::<Quantity>().map_err(|error| error.to_string())?.amount_of(name);
                // A tag gives the machine's size, so what the node reserves of it still comes off.
                let (capacity, allocatable) = (template.capacity.get(name), template.allocatable.get(name));
                let share = if capacity > 0 { allocatable as f64 / capacity as f64 } else { 1.0 };
                template.capacity.set(name, amount);
                template.allocatable.set(name, (amount as f64 * share) as i64);
            }
            Some(("autoscaling-options", name)) => self.options.set(name, value)?,
            _ => return Err("it is no label, taint, resource or option".to_owned()),
        }
        Ok(())
    }
}

impl TagOptions {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let share = || {
            let number = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
            number.ok_or_else(|| format!("{value:?} is not a number from 0 to 1"))
        };
        let duration = || parse_duration(value).map_err(|error| error.to_string());
        match name.to_lowercase().as_str() {
            "scaledownutilizationthreshold" => self.utilization_threshold = Some(share()?),
            "scaledowngpuutilizationthreshold" => self.gpu_utilization_threshold = Some(share()?),
            "scaledownunneededtime" => self.unneeded_time = Some(duration()?),
            "scaledownunreadytime" => self.unready_time = Some(duration()?),
            "ignoredaemonsetsutilization" => {
                let switch = value.to_lowercase().parse().map_err(|_| format!("{value:?} is not true or false"))?;
                self.ignore_daemon_sets_utilization = Some(switch);
            }
            _ => return Err("there is no such option".to_owned()),
        }
        Ok(())
    }
}
