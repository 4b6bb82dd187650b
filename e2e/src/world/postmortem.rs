//! What a world prints when its scenario has failed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::{cloud::Cloud, operator::Operator};

/// How much of each operator's log is shown.
const LOG_LINES: usize = 60;

/// A world's operators and its cloud. Unless dismissed, it tells of both when dropped.
pub struct Postmortem {
    operators: Mutex<Vec<Operator>>,
    cloud: Cloud,
    dismissed: bool,
}

impl Postmortem {
    pub fn new(cloud: Cloud) -> Self {
        Self { operators: Mutex::default(), cloud, dismissed: false }
    }

    /// Every operator that was started, in order.
    pub fn operators(&self) -> MutexGuard<'_, Vec<Operator>> {
        self.operators.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the operators, and tells nothing.
    pub fn dismiss(mut self) -> Result<()> {
        self.dismissed = true;
        self.operators().iter().try_for_each(Operator::discard)
    }
}

impl Drop for Postmortem {
    fn drop(&mut self) {
        if self.dismissed {
            return;
        }
        for (number, operator) in (1..).zip(self.operators().iter()) {
            eprintln!("--- the end of operator {number}'s log\n{}", operator.log_tail(LOG_LINES));
        }
        eprintln!("--- the groups");
        for group in self.cloud.lock().groups.values() {
            let resizes: Vec<_> = group.resizes.iter().map(|resize| (resize.from, resize.to)).collect();
            let stopped: Vec<_> = group.terminations.iter().map(|it| (&it.instance.node_name, it.cause)).collect();
            eprintln!("{}: size {}, resized {resizes:?}, stopped {stopped:?}", group.name, group.size);
        }
    }
}
