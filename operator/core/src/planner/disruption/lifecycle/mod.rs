//! Nodes that are *due*: they must go even if they are needed, so room is made for their pods first.
//!
//! `due` finds them, and `surge` chooses the nodes to buy in their place. `repair` and `roll` stop the replacing when
//! it would not help, and `history` is what they remember. The pass that uses all this is in `pass/lifecycle`.

mod due;
mod history;
mod repair;
mod roll;
mod surge;

pub(super) use self::{
    due::{AboveMaximum, Due, DueNodes},
    history::LifecycleHistory,
    repair::RepairBreaker,
    roll::NewNodeHealth,
    surge::Purchases,
};
