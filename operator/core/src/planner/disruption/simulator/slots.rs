//! Sets of slots, which are named by their place in the order of filling.

const WORD: usize = u64::BITS as usize;

/// A set of slots, one bit for each. It takes no memory beyond its last member.
#[derive(Debug, Clone, Default)]
pub(super) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub fn insert(&mut self, slot: usize) {
        *self.word_mut(slot / WORD) |= 1 << (slot % WORD);
    }

    pub fn remove(&mut self, slot: usize) {
        *self.word_mut(slot / WORD) &= !(1 << (slot % WORD));
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, more)| *word |= more);
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0.into_iter().zip(other.0).map(|(one, other)| one & other).collect())
    }

    /// The others among this many slots.
    pub fn complement(&self, slots: usize) -> Self {
        Self((0..slots.div_ceil(WORD)).map(|at| !self.word(at)).collect())
    }

    /// The first member from `start` on that is not in `except`.
    pub fn first(&self, start: usize, except: &Self) -> Option<usize> {
        let mut wanted = u64::MAX << (start % WORD);
        for at in start / WORD..self.0.len() {
            let found = self.0[at] & !except.word(at) & wanted;
            if found != 0 {
                return Some(at * WORD + found.trailing_zeros() as usize);
            }
            wanted = u64::MAX;
        }
        None
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let from = |start| self.first(start, &Self::default());
        std::iter::successors(from(0), move |last| from(last + 1))
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    fn word_mut(&mut self, at: usize) -> &mut u64 {
        self.0.resize(self.0.len().max(at + 1), 0);
        &mut self.0[at]
    }
}

impl FromIterator<usize> for SlotSet {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| set.insert(slot));
        set
    }
}
