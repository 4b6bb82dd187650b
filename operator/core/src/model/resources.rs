//! Amounts of CPU, memory and everything else that pods request.

use std::ops::{AddAssign, SubAssign};

use super::Name;

/// Amounts by resource. One that is not named is zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Bytes of `ephemeral-storage`.
    pub storage: i64,
    /// Pod slots. Every pod requests one.
    pub pods: i64,
    /// Extended resources and huge pages, sorted by name and never zero. Change them through [`Self::set`].
    pub extended: Vec<(Name, i64)>,
}

impl Resources {
    /// The amount of one resource, by its Kubernetes name.
    pub fn get(&self, resource: &str) -> i64 {
        match resource {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "ephemeral-storage" => self.storage,
            "pods" => self.pods,
            _ => self.extended.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| *amount),
        }
    }

    /// Replaces the amount of one resource.
    pub fn set(&mut self, resource: &str, amount: i64) {
        match resource {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "ephemeral-storage" => self.storage = amount,
            "pods" => self.pods = amount,
            _ => self.set_extended(resource, amount),
        }
    }

    fn set_extended(&mut self, resource: &str, amount: i64) {
        match self.extended.binary_search_by(|(name, _)| (**name).cmp(resource)) {
            Ok(index) if amount == 0 => {
                self.extended.remove(index);
            }
            Ok(index) => self.extended[index].1 = amount,
            Err(_) if amount == 0 => {}
            Err(index) => self.extended.insert(index, (resource.into(), amount)),
        }
    }

    /// Every amount that is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [("cpu", self.cpu), ("memory", self.memory), ("ephemeral-storage", self.storage), ("pods", self.pods)]
            .into_iter()
            .filter(|(_, amount)| *amount != 0)
            .chain(self.extended.iter().map(|(name, amount)| (&**name, *amount)))
    }

    /// Whether this request fits. Only what it asks for counts, so `free` may be negative in the rest.
    #[inline]
    pub fn fits_in(&self, free: &Self) -> bool {
        let fits = |wanted: i64, left: i64| wanted <= left || wanted <= 0;
        fits(self.cpu, free.cpu)
            && fits(self.memory, free.memory)
            && fits(self.pods, free.pods)
            && fits(self.storage, free.storage)
            && self.extended.iter().all(|(name, wanted)| fits(*wanted, free.get(name)))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.storage = operation(self.storage, other.storage);
        self.pods = operation(self.pods, other.pods);
        for (name, amount) in &other.extended {
            self.set(name, operation(self.get(name), *amount));
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl<S: AsRef<str>> FromIterator<(S, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (S, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name.as_ref(), amount);
        }
        resources
    }
}
