//! When to look at the cluster and when to plan: at once for a pod that needs a node, seldom for all else.

use jiff::{SignedDuration, Timestamp};

use super::StepInput;
use crate::{cloud::retry::keep_earliest, cluster::Cluster};

/// How long a change that needs no new node may wait, so that a busy cluster is looked at once for many changes.
const CALM: SignedDuration = SignedDuration::from_secs(1);
/// How long scale-down may keep giving way to scale-up before it goes on in slices. A drain waits a minute for its
/// second look, and a burst of pods can put off every plan for twenty seconds more than this.
const STARVED: SignedDuration = SignedDuration::from_secs(15);

/// How scale-down is planned in one step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// For all nodes, unless a scale-up interrupts it.
    Whole,
    /// For a few nodes, come what may.
    Slice,
}

/// What has changed since the last look and the last plans.
#[derive(Debug, Default)]
pub(super) struct PlanTimer {
    /// When the next step must look, whatever else happens.
    pub look_at: Option<Timestamp>,
    last_look: Option<Timestamp>,
    /// [`Cluster::arrivals`] at the last look.
    arrivals: u64,
    /// How many pending pods a plan passes over.
    misfits: usize,
    was_stale: bool,
    had_rival: bool,
    up_is_outdated: bool,
    down_is_outdated: bool,
    /// Since when a whole scale-down pass has been due.
    down_waiting: Option<Timestamp>,
    /// Whether the last pass was interrupted.
    down_gave_way: bool,
}

impl PlanTimer {
    /// Has the next step look, whenever it comes.
    pub fn look_now(&mut self) {
        self.look_at = Some(Timestamp::MIN);
    }

    /// Has a step look at this time or earlier.
    pub fn look_by(&mut self, time: Timestamp) {
        keep_earliest(&mut self.look_at, time);
    }

    /// Has a step look as soon as the cluster's size allows.
    pub fn look_soon(&mut self, cluster: &Cluster) {
        self.look_by(self.last_look.map_or(Timestamp::MIN, |last| last + self.breather(cluster)));
    }

    /// Has a step look before long.
    pub fn look_calmly(&mut self, cluster: &Cluster) {
        self.look_by(self.last_look.map_or(Timestamp::MIN, |last| last + CALM.max(self.breather(cluster) * 4)));
    }

    /// Notes that the plans no longer hold.
    pub fn replan(&mut self) {
        (self.up_is_outdated, self.down_is_outdated) = (true, true);
    }

    /// Takes note of what has changed, and says whether it is time to look. `following` is true while a drain or a
    /// burst of pods makes every change matter.
    pub fn should_look(&mut self, moment: &StepInput, following: bool) -> bool {
        if moment.changed || self.was_stale != moment.stale.is_some() || self.had_rival != moment.rival.is_some() {
            (self.was_stale, self.had_rival) = (moment.stale.is_some(), moment.rival.is_some());
            self.replan();
            if following || self.arrivals != moment.cluster.arrivals() {
                self.look_soon(moment.cluster);
            }
            self.look_calmly(moment.cluster);
        }
        let due = self.last_look.is_none() || self.look_at.is_some_and(|time| time <= moment.now);
        if due {
            (self.look_at, self.last_look, self.arrivals) = (None, Some(moment.now), moment.cluster.arrivals());
        }
        due
    }

    /// When scale-up is next to be planned.
    pub fn up_due(&self, last: Option<Timestamp>, scan_interval: SignedDuration) -> Timestamp {
        last.filter(|_| !self.up_is_outdated).map_or(Timestamp::MIN, |last| last + scan_interval)
    }

    /// When scale-down is next to be planned. `asked` is when its own timers and drains want that.
    pub fn down_due(
        &self,
        last: Option<Timestamp>,
        asked: Option<Timestamp>,
        scan_interval: SignedDuration,
        cluster: &Cluster,
    ) -> Timestamp {
        let Some(last) = last else { return Timestamp::MIN };
        // A pass can take a tenth of a millisecond for each node, and should not take over a tenth of the time.
        let rest = SignedDuration::from_millis(cluster.nodes().len() as i64);
        let routine = if self.down_is_outdated { scan_interval.min(CALM.max(rest)) } else { scan_interval };
        asked.map_or(Timestamp::MAX, |asked| asked.max(last + self.breather(cluster).max(rest / 4))).min(last + routine)
    }

    /// Notes that a scale-down pass is due, and says whether it has given way for too long.
    pub fn down_is_starved(&mut self, now: Timestamp) -> bool {
        now >= *self.down_waiting.get_or_insert(now) + STARVED
    }

    /// How to make a pass that is due. A whole one takes time, in which the cloud would not hear of what we are
    /// `buying`. Slices and whole passes take turns, so that the first quiet moment ends the slicing.
    pub fn down_turn(&self, starved: bool, buying: bool) -> Option<Turn> {
        if starved && (buying || self.down_gave_way) { Some(Turn::Slice) } else { (!buying).then_some(Turn::Whole) }
    }

    pub fn planned_up(&mut self, misfits: usize) {
        (self.up_is_outdated, self.misfits) = (false, misfits);
    }

    pub fn gave_way(&mut self) {
        self.down_gave_way = true;
    }

    pub fn planned_down(&mut self, turn: Turn) {
        (self.down_is_outdated, self.down_gave_way) = (turn == Turn::Slice, false);
        if turn == Turn::Whole {
            self.down_waiting = None;
        }
    }

    /// The least time between looks. It grows as their cost does, so that they never take up a whole core.
    fn breather(&self, cluster: &Cluster) -> SignedDuration {
        let pending = cluster.pending().len();
        let planned_for = pending.saturating_sub(self.misfits);
        SignedDuration::from_micros(20_000 + (10 * cluster.nodes().len() + 9 * planned_for + pending) as i64)
    }
}
