//! Asking a group for a number of new instances. Unlike a new size, that can never cause a termination.

use super::CloudError;
use crate::model::Name;

/// A request for new instances. However often it is sent, it launches them once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Launch {
    /// What makes a repeat harmless: up to 32 letters and digits that no other request has.
    pub token: Name,
    /// How many instances to launch in each zone. What one zone cannot give may come from the group's others.
    pub zones: Vec<(Name, u32)>,
}

impl Launch {
    /// How many instances it asks for.
    pub fn count(&self) -> u32 {
        self.zones.iter().map(|(_, count)| count).sum()
    }
}

/// What came of a [`Launch`]. The group's size has risen by the instances that were launched, and by no more.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Launched {
    /// The ids of the new instances.
    pub instances: Vec<Name>,
    /// Why there are fewer than were asked for.
    pub shortfall: Option<CloudError>,
}
