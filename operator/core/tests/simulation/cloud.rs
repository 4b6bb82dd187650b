//! One group of a cloud, as it really is and as reads show it.

use std::{collections::VecDeque, sync::Arc};

use nodetide_core::{
    SignedDuration,
    cloud::{
        Bounds, CloudError, CloudErrorKind, Conventions, Description, GroupId, GroupReading, Instance, InstanceState,
        LaunchFailure, LaunchFault, Scope,
    },
    testing,
};

use crate::world::{Millis, SECOND, timestamp};

/// How long a surplus lasts before the cloud picks a victim.
pub const TRIM_AFTER: Millis = 20 * SECOND;
pub const LONGEST_LAG: Millis = 120 * SECOND;
pub const NODE_CPU: i64 = 4000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// The size is a goal that the cloud keeps working towards, and writes are unconditional.
    Goal,
    /// The size counts machines, failed ones too, and writes are conditional and finish later.
    Counted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Boot {
    Works,
    NeverJoins,
    NeverReady,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    Failed,
    Deallocated,
    LeavingUntil(Millis),
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub uid: String,
    pub life: Life,
    pub boot: Boot,
    pub joins_at: Option<Millis>,
    pub protected: bool,
    pub protected_by_hand: bool,
    /// Whether any read has listed it.
    pub shown: bool,
}

impl Machine {
    pub fn counts(&self) -> bool {
        !matches!(self.life, Life::LeavingUntil(_))
    }
}

pub struct Group {
    pub name: String,
    pub kind: Kind,
    pub size: u32,
    pub hard_min: u32,
    pub machines: Vec<Machine>,
    /// Launches fail beyond this many running machines.
    pub capacity: usize,
    /// Whether a failed launch goes unreported.
    pub silent: bool,
    /// Whether a failed launch succeeds just before the request for it is withdrawn.
    pub launches_late: bool,
    pub boot: Boot,
    pub boot_time: Millis,
    pub listed_for: Millis,
    /// How often a failed launch is reported anew.
    pub retries_every: Millis,
    pub pool: String,
    pub zone: String,
    /// When someone else last changed it.
    pub meddled_at: Millis,
    version: u32,
    launched: u32,
    pub surplus_since: Option<Millis>,
    pub lowered_by_hand_at: Option<Millis>,
    launch_failure: Option<LaunchFailure>,
    description: Option<Arc<Description>>,
    history: VecDeque<(Millis, GroupReading)>,
}

impl Group {
    pub fn new(name: &str, kind: Kind, size: u32) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            size,
            hard_min: 0,
            machines: Vec::new(),
            capacity: usize::MAX,
            silent: false,
            launches_late: false,
            boot: Boot::Works,
            boot_time: 30 * SECOND,
            listed_for: 15 * SECOND,
            retries_every: 10 * SECOND,
            pool: name.to_owned(),
            zone: name.to_owned(),
            meddled_at: Millis::MIN / 2,
            version: 0,
            launched: 0,
            surplus_since: None,
            lowered_by_hand_at: None,
            launch_failure: None,
            description: None,
            history: VecDeque::new(),
        }
    }

    pub fn id(&self) -> GroupId {
        let cloud = if self.kind == Kind::Goal { "goal" } else { "counted" };
        GroupId { scope: Scope::new(cloud, "here"), name: self.name.as_str().into() }
    }

    pub fn node(&self, name: &str) -> testing::NodeBuilder {
        testing::node(name, NODE_CPU, 16384).zone(&self.zone).label("pool", &self.pool)
    }

    pub fn counted(&self) -> u32 {
        self.machines.iter().filter(|machine| machine.counts()).count() as u32
    }

    pub fn machine(&mut self, uid: &str) -> Option<&mut Machine> {
        self.machines.iter_mut().find(|machine| machine.uid == uid)
    }

    /// Launches what is missing, and returns the victims of a surplus.
    pub fn work(&mut self, now: Millis) -> Vec<Machine> {
        self.machines.retain(|machine| !matches!(machine.life, Life::LeavingUntil(end) if end <= now));
        while self.counted() < self.size && self.launch(now) {}
        let surplus = self.counted().saturating_sub(self.size) as usize;
        self.surplus_since = (surplus > 0).then(|| self.surplus_since.unwrap_or(now));
        if self.surplus_since.is_none_or(|since| self.kind == Kind::Goal && now < since + TRIM_AFTER) {
            return Vec::new();
        }
        let exposed = self.machines.iter().filter(|machine| machine.counts() && !machine.protected);
        let victims: Vec<_> = exposed.take(surplus).cloned().collect();
        victims.iter().for_each(|victim| self.terminate(&victim.uid, now));
        victims
    }

    fn launch(&mut self, now: Millis) -> bool {
        let room = self.machines.iter().filter(|machine| machine.life == Life::Running).count() < self.capacity;
        if !room && self.kind == Kind::Goal {
            let (at, message) = (timestamp(now - now.rem_euclid(self.retries_every)), "no capacity".to_owned());
            self.launch_failure =
                (!self.silent).then_some(LaunchFailure { at, fault: LaunchFault::NoCapacity, message });
            return false;
        }
        self.launched += 1;
        self.machines.push(Machine {
            uid: format!("{}-{}", self.name, self.launched),
            life: if room { Life::Running } else { Life::Failed },
            boot: self.boot,
            joins_at: (room && self.boot != Boot::NeverJoins).then_some(now + self.boot_time),
            protected: false,
            protected_by_hand: false,
            shown: false,
        });
        true
    }

    pub fn terminate(&mut self, uid: &str, now: Millis) {
        let end = now + self.listed_for;
        if let Some(machine) = self.machine(uid).filter(|machine| machine.counts()) {
            (machine.life, machine.joins_at) = (Life::LeavingUntil(end), None);
        }
    }

    pub fn set_size(&mut self, size: u32) {
        self.size = size;
        self.version += 1;
    }

    /// Notes a change by someone else. Without conditional writes nobody can be safe from a change that reads hide,
    /// so there reads do not reach back past it.
    pub fn meddle(&mut self, now: Millis) {
        self.meddled_at = now;
        if self.kind == Kind::Goal {
            self.history.clear();
        }
    }

    pub fn check_resize(&self, size: u32, version: Option<&str>) -> Result<(), CloudError> {
        if self.kind == Kind::Counted && version != Some(&self.version.to_string()) {
            return Err(CloudError::new(CloudErrorKind::Conflict, "the version has changed"));
        }
        if size < self.hard_min { Err(CloudError::new(CloudErrorKind::Rejected, "below the minimum")) } else { Ok(()) }
    }

    /// Keeps what a read would show now, for the reads that lag.
    pub fn record(&mut self, now: Millis) {
        let reading = self.reading();
        if self.history.back().is_none_or(|(_, last)| *last != reading) {
            self.history.push_back((now, reading));
        }
        while self.history.get(1).is_some_and(|(at, _)| *at < now - LONGEST_LAG) {
            self.history.pop_front();
        }
    }

    pub fn read(&mut self, now: Millis, lag: Millis, torn: bool) -> GroupReading {
        self.record(now);
        let (_, reading) = self.history.iter().rfind(|(at, _)| *at <= now - lag).unwrap_or(&self.history[0]);
        for machine in self.machines.iter_mut().filter(|machine| !machine.shown) {
            machine.shown = reading.instances.iter().any(|instance| instance.uid == machine.uid.as_str());
        }
        let (_, current) = self.history.back().unwrap();
        let sized = if torn && self.kind == Kind::Counted { current } else { reading };
        GroupReading { size: sized.size, version: sized.version.clone(), ..reading.clone() }
    }

    fn reading(&mut self) -> GroupReading {
        let instance = |machine: &Machine| {
            let uid = nodetide_core::model::Name::from(machine.uid.as_str());
            let state = match machine.life {
                Life::Running => InstanceState::Live,
                Life::Failed => InstanceState::Failed(LaunchFault::NoCapacity, "no capacity".to_owned()),
                Life::Deallocated => InstanceState::Evicted,
                Life::LeavingUntil(_) => InstanceState::Leaving,
            };
            Instance {
                id: uid.clone(),
                node_key: uid.clone(),
                uid,
                state,
                protected: machine.protected,
                ..Instance::default()
            }
        };
        let description = self.description.take().unwrap_or_else(|| Arc::new(self.describe()));
        GroupReading {
            id: self.id(),
            size: self.size,
            version: (self.kind == Kind::Counted).then(|| self.version.to_string().into()),
            instances: self.machines.iter().map(instance).collect(),
            launch_failure: self.launch_failure.clone().filter(|_| self.counted() < self.size),
            description: self.description.insert(description).clone(),
        }
    }

    fn describe(&self) -> Description {
        let goal = self.kind == Kind::Goal;
        Description {
            tags: [("group".to_owned(), self.name.clone())].into(),
            hard_bounds: Bounds { min: self.hard_min, max: 1000 },
            zones: vec![self.zone.as_str().into()],
            template: self.node("template").template(),
            conventions: Arc::new(Conventions {
                size_is_goal: goal,
                removal_batch: if goal { 1 } else { 100 },
                write_interval: SignedDuration::from_secs(if goal { 0 } else { 15 }),
                write_burst: 6,
                ..Conventions::default()
            }),
            ..Description::default()
        }
    }
}
