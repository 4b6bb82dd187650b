//! The scale-down options that a group's `autoscaling-options` tags can set.

use jiff::SignedDuration;

use crate::model::units::parse_duration;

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

impl TagOptions {
    /// Sets the option that a tag names, or says why its name or value is wrong.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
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
