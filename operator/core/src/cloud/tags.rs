//! The Cluster Autoscaler's node-template tags, once a provider has taken off its prefix and decoded the keys.

use super::description::Description;
use crate::model::{Taint, units::Quantity};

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
                template.set_taint(Taint::with_key(name, value).map_err(|_| "its value is not VALUE:EFFECT")?);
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
