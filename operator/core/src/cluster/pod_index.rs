//! Indexes that pair selectors with pods without looking at all of either.
//!
//! They yield candidates in no fixed order, and the caller still has to match each one.

use std::{hash::Hash, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Class, Labels, Name, PodTerm, Selector, Test};

/// A number of pods. Terminating ones count for affinity but not for spread.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct PodCount {
    pub all: i32,
    /// Those that are not terminating.
    pub live: i32,
}

impl PodCount {
    pub fn of(pods: i32, terminating: bool) -> Self {
        Self { all: pods, live: if terminating { 0 } else { pods } }
    }
}

/// How many pods of each class are on each node. Numbers may be negative, so one index can hold the changes to another.
#[derive(Debug, Clone)]
pub(crate) struct PodIndex<N> {
    classes: FxHashMap<Class, FxHashMap<N, PodCount>>,
    /// The classes that have each label.
    by_label: ByLabel<FxHashSet<Class>>,
    /// The classes that carry each anti-affinity term.
    carriers: FxHashMap<Arc<PodTerm>, FxHashSet<Class>>,
    /// Those terms, by the labels that they select.
    terms: SelectorIndex<Arc<PodTerm>>,
}

impl<N> Default for PodIndex<N> {
    fn default() -> Self {
        Self {
            classes: FxHashMap::default(),
            by_label: ByLabel::default(),
            carriers: FxHashMap::default(),
            terms: SelectorIndex::default(),
        }
    }
}

impl<N: Clone + Eq + Hash> PodIndex<N> {
    pub fn add(&mut self, class: &Class, node: &N, change: PodCount) {
        let Some(nodes) = self.classes.get_mut(class) else {
            self.index(class);
            self.classes.entry(class.clone()).or_default().insert(node.clone(), change);
            return;
        };
        let count = nodes.entry(node.clone()).or_default();
        count.all += change.all;
        count.live += change.live;
        if *count == PodCount::default() {
            nodes.remove(node);
        }
    }

    fn index(&mut self, class: &Class) {
        for (key, value) in class.labels.iter() {
            self.by_label.entry(key, value).insert(class.clone());
        }
        for term in &class.constraints.anti_affinity {
            let Some(selector) = &term.selector else { continue };
            let term = Arc::new(term.clone());
            if !self.carriers.contains_key(&term) {
                self.terms.insert(selector, term.clone());
            }
            self.carriers.entry(term).or_default().insert(class.clone());
        }
    }

    /// Drops a class that has no pods left. A short-lived index need not call this.
    pub fn forget_if_gone(&mut self, class: &Class) {
        if !self.classes.get(class).is_some_and(FxHashMap::is_empty) {
            return;
        }
        self.classes.remove(class);
        for (key, value) in class.labels.iter() {
            self.by_label.keep_if(key, value, |classes| {
                classes.remove(class);
                !classes.is_empty()
            });
        }
        for term in &class.constraints.anti_affinity {
            let (Some(selector), Some(classes)) = (&term.selector, self.carriers.get_mut(term)) else { continue };
            classes.remove(class);
            if classes.is_empty()
                && let Some((term, _)) = self.carriers.remove_entry(term)
            {
                self.terms.remove(selector, &term);
            }
        }
    }

    /// Its classes, in no fixed order.
    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.classes.keys()
    }

    /// Where the pods of a class are.
    pub fn nodes_of(&self, class: &Class) -> impl Iterator<Item = (&N, PodCount)> {
        self.classes.get(class).into_iter().flatten().map(|(node, count)| (node, *count))
    }

    /// The classes that may match a selector.
    pub fn candidates(&self, selector: &Selector) -> Vec<&Class> {
        let classes_with = |(key, values)| distinct(values).filter_map(move |value| self.by_label.get(key, value));
        // Any required label would do, and the rarest leaves the fewest candidates.
        let rarest =
            required_labels(selector).min_by_key(|label| classes_with(*label).map(FxHashSet::len).sum::<usize>());
        match rarest {
            Some(label) => classes_with(label).flatten().collect(),
            None => self.classes.keys().collect(),
        }
    }

    /// The classes that carry an anti-affinity term.
    pub fn carriers(&self, term: &PodTerm) -> Vec<&Class> {
        self.carriers.get(term).into_iter().flatten().collect()
    }

    /// The anti-affinity terms that may be about a pod with these labels.
    pub fn terms_about<'s>(&'s self, labels: &'s Labels) -> impl Iterator<Item = &'s Arc<PodTerm>> {
        self.terms.candidates(labels)
    }

    /// The distinct anti-affinity terms that its classes carry.
    pub fn terms(&self) -> impl Iterator<Item = &Arc<PodTerm>> {
        self.carriers.keys()
    }

    /// How many distinct anti-affinity terms its classes carry.
    pub fn term_count(&self) -> usize {
        self.carriers.len()
    }
}

/// Items that each have a selector, filed under one label that the selector requires.
#[derive(Debug, Clone)]
pub(crate) struct SelectorIndex<T> {
    by_label: ByLabel<Vec<T>>,
    /// The items whose selectors require no label to have a given value.
    unindexed: Vec<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { by_label: ByLabel::default(), unindexed: Vec::new() }
    }
}

impl<T: Clone + PartialEq> SelectorIndex<T> {
    pub fn insert(&mut self, selector: &Selector, item: T) {
        // The label with the fewest items is best, because many selectors share one such as `component=web`.
        let count_items = |(key, values): &(&Name, &[Name])| -> usize {
            values.iter().filter_map(|value| self.by_label.get(key, value)).map(Vec::len).sum()
        };
        match required_labels(selector).min_by_key(count_items) {
            Some((key, values)) => {
                for value in distinct(values) {
                    self.by_label.entry(key, value).push(item.clone());
                }
            }
            None => self.unindexed.push(item),
        }
    }

    fn remove(&mut self, selector: &Selector, item: &T) {
        self.unindexed.retain(|other| other != item);
        for (key, values) in required_labels(selector) {
            for value in values {
                self.by_label.keep_if(key, value, |items| {
                    items.retain(|other| other != item);
                    !items.is_empty()
                });
            }
        }
    }

    /// The items whose selectors may match these labels, each once.
    pub fn candidates<'s>(&'s self, labels: &'s Labels) -> impl Iterator<Item = &'s T> {
        labels.iter().filter_map(|(key, value)| self.by_label.get(key, value)).flatten().chain(&self.unindexed)
    }
}

/// A map from a label's key and value. It is two maps deep, so that a look-up clones no name.
#[derive(Debug, Clone, Default)]
struct ByLabel<T>(FxHashMap<Name, FxHashMap<Name, T>>);

impl<T: Default> ByLabel<T> {
    fn get(&self, key: &Name, value: &Name) -> Option<&T> {
        self.0.get(key)?.get(value)
    }

    fn entry(&mut self, key: &Name, value: &Name) -> &mut T {
        self.0.entry(key.clone()).or_default().entry(value.clone()).or_default()
    }

    /// Lets `keep` change an entry, and drops the entry if it returns false.
    fn keep_if(&mut self, key: &Name, value: &Name, keep: impl FnOnce(&mut T) -> bool) {
        let Some(values) = self.0.get_mut(key) else { return };
        if !values.get_mut(value).is_none_or(keep) {
            values.remove(value);
        }
        if values.is_empty() {
            self.0.remove(key);
        }
    }
}

/// The keys that a selector requires to have one of a few values, each with those values.
pub(crate) fn required_labels(selector: &Selector) -> impl Iterator<Item = (&Name, &[Name])> {
    selector.0.iter().filter_map(|requirement| match &requirement.test {
        Test::In(values) => Some((&requirement.key, values.as_slice())),
        _ => None,
    })
}

/// A short list without its repeats, which the API allows and which must not be counted twice.
pub(crate) fn distinct<T: PartialEq>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().enumerate().filter(|(index, item)| !items[..*index].contains(item)).map(|(_, item)| item)
}
