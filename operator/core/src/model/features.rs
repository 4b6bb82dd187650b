//! The features that a kubelet declares in its Node's status. Since Kubernetes 1.36 the scheduler keeps a pod off the
//! nodes that do not declare what it uses.

use super::{Interned, Name};

/// The features that a node declares. The default is "not known", as for a group that has never had a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Features(Option<Interned<Vec<Name>>>);

impl Features {
    /// The features in order, if they are known.
    pub fn known(&self) -> Option<&[Name]> {
        self.0.as_ref().map(|names| names.as_slice())
    }

    /// The first of the needed features that the node is known to lack.
    ///
    /// If its features are not known it lacks none: no cloud tells them, so the only way to find out is to buy a node.
    #[inline]
    pub fn lacks<'n>(&self, needed: &'n [Name]) -> Option<&'n Name> {
        needed.iter().find(|feature| self.known().is_some_and(|declared| !declared.contains(feature)))
    }
}

impl<N: Into<Name>> FromIterator<N> for Features {
    fn from_iter<I: IntoIterator<Item = N>>(names: I) -> Self {
        let mut names: Vec<Name> = names.into_iter().map(Into::into).collect();
        names.sort();
        Self(Some(Interned::new(names)))
    }
}
