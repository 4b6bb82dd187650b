//! The capacity reservations that a group targets by id: how much of them is unused, and which instances run in them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use aws_sdk_autoscaling::types::{AutoScalingGroup, CapacityReservationPreference};
use aws_sdk_ec2::{
    Client,
    types::{CapacityReservation, CapacityReservationState},
};
use futures::future::join_all;
use nodetide_core::cloud::{Instance, InstanceState};
use nodetide_provider::{CloudError, CloudErrorKind, Name};
use tokio::time::Instant;

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    count, identities,
    machine::Machines,
    prices::spot_share,
};

/// A reservation is also read again whenever the group has a new instance.
const RESERVATION: CachePolicy =
    CachePolicy { first_wait: Duration::from_secs(2), ..CachePolicy::with_ttl(Duration::from_mins(5)) };
/// An instance leaves its reservation only if someone changes that reservation.
const MEMBERSHIP: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(6));
const UNUSED: &str = "its capacity reservation is not filled first";
const UNKEPT: &str = "nodes in its capacity reservation may be consolidated";

/// What a group's reservations mean for it.
#[derive(Default)]
pub(crate) struct Reserved {
    /// The size up to which it would grow into them.
    pub size: u32,
    /// The ids of its instances that run in them, or may until a look-up has answered.
    pub instances: HashSet<Name>,
    pub warnings: Vec<String>,
}

/// A reservation as one look-up showed it.
struct Snapshot {
    asked_at: Instant,
    /// It is `None` if the reservation has not begun, has ended, or is no longer listed.
    active: Option<CapacityReservation>,
}

/// The reservations of a region.
pub(crate) struct Reservations {
    ec2: Client,
    by_id: Cache<String, Arc<Snapshot>>,
    /// The id of each instance's reservation, if it has one.
    by_instance: Cache<Name, Option<String>>,
}

impl Reservations {
    pub fn new(ec2: Client) -> Self {
        Self { ec2, by_id: Cache::new(RESERVATION), by_instance: Cache::new(MEMBERSHIP) }
    }

    /// Makes no call for a group that targets no reservation.
    pub async fn of_group(
        &self,
        group: &AutoScalingGroup,
        machines: &Machines,
        instances: &[Instance],
        first_seen: impl Fn(&Name) -> Instant,
        wait: Wait,
    ) -> Reserved {
        let mut reserved = Reserved::default();
        let targets = targets(group, machines);
        if targets.is_empty() {
            return reserved;
        }
        let counted = instances.iter().filter(|it| matches!(it.state, InstanceState::Live | InstanceState::Held));
        let seen: Vec<Instant> = counted.map(|instance| first_seen(&instance.id)).collect();
        let newest = seen.iter().copied().max();
        let mut active = HashSet::new();
        let mut unused = 0_u32;
        for (id, found) in targets.iter().zip(join_all(targets.iter().map(|id| self.get(id, newest, wait))).await) {
            match found.as_deref() {
                Ok(Snapshot { asked_at, active: Some(reservation) }) => {
                    active.insert(*id);
                    if takes_next_instance(reservation, group, machines) {
                        // An instance that appeared after the look-up began may have taken a place since.
                        let newer = seen.iter().filter(|time| *time > asked_at).count() as u32;
                        let available = count(reservation.available_instance_count).unwrap_or(0);
                        unused = unused.saturating_add(available.saturating_sub(newer));
                    }
                }
                Ok(_) => {}
                Err(unknown) => {
                    if unknown.may_pass() {
                        reserved.instances.extend(instances.iter().map(|instance| instance.id.clone()));
                    }
                    if matches!(unknown, Unknown::Failed(_)) {
                        reserved.warnings.push(unknown.warning(UNUSED));
                    }
                }
            }
        }
        if unused > 0 {
            reserved.size = unused.saturating_add(seen.len() as u32);
        }
        if !active.is_empty() {
            self.add_instances(&mut reserved, instances, &active, wait).await;
        }
        reserved
    }

    /// A reservation, which is looked up again if that was last done before the time `since`.
    async fn get(&self, id: &str, since: Option<Instant>, wait: Wait) -> Result<Arc<Snapshot>, Unknown> {
        let id = id.to_owned();
        if let Some(since) = since {
            self.by_id.expire_if_older(&id, since);
        }
        self.by_id.get(id.clone(), wait, fetch(self.ec2.clone(), id)).await
    }

    async fn add_instances(&self, reserved: &mut Reserved, instances: &[Instance], active: &HashSet<&str>, wait: Wait) {
        let ids: Vec<Name> = instances.iter().map(|instance| instance.id.clone()).collect();
        let answers =
            self.by_instance.get_many(&ids, wait.without_delay(), |due| fetch_by_instance(self.ec2.clone(), due));
        for (instance, answer) in ids.iter().zip(answers.await) {
            match answer {
                Ok(Some(id)) if active.contains(&*id) => drop(reserved.instances.insert(instance.clone())),
                Err(unknown) if unknown.may_pass() => drop(reserved.instances.insert(instance.clone())),
                Err(unknown) if unknown.is(CloudErrorKind::Denied) => reserved.warnings.push(unknown.warning(UNKEPT)),
                _ => {}
            }
        }
    }
}

/// The ids that the group names, or else those that its launch templates do.
fn targets<'a>(group: &'a AutoScalingGroup, machines: &'a Machines) -> BTreeSet<&'a str> {
    let spec = group.capacity_reservation_specification();
    if spec.and_then(|spec| spec.capacity_reservation_preference()) == Some(&CapacityReservationPreference::None) {
        return BTreeSet::new();
    }
    match spec.and_then(|spec| spec.capacity_reservation_target()).map(|target| target.capacity_reservation_ids()) {
        Some(ids) if !ids.is_empty() => ids.iter().map(String::as_str).collect(),
        _ => machines.kinds.iter().filter_map(|machine| machine.launch.reservation.as_deref()).collect(),
    }
}

/// Whether the group's next instance is sure to match. If AWS picks its zone, type or purchase option, it may not.
fn takes_next_instance(reservation: &CapacityReservation, group: &AutoScalingGroup, machines: &Machines) -> bool {
    let is_windows = reservation.instance_platform().is_some_and(|platform| platform.as_str().starts_with("Windows"));
    matches!(group.availability_zones(), [zone] if reservation.availability_zone() == Some(zone))
        && !machines.mixes_types()
        && machines.type_names().next() == reservation.instance_type.as_ref()
        && machines.windows() == is_windows
        && spot_share(group, machines) == 0.0
}

async fn fetch(ec2: Client, id: String) -> Result<Arc<Snapshot>, CloudError> {
    let asked_at = Instant::now();
    let request = ec2.describe_capacity_reservations().capacity_reservation_ids(id);
    let listed = match call("ec2:DescribeCapacityReservations", request.send()).await {
        Ok(reply) => reply.capacity_reservations.unwrap_or_default(),
        // As an error, this would leave the last answer standing.
        Err(error) if error.kind == CloudErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(error),
    };
    let active = listed.into_iter().find(|it| it.state == Some(CapacityReservationState::Active));
    Ok(Arc::new(Snapshot { asked_at, active }))
}

async fn fetch_by_instance(ec2: Client, ids: Vec<Name>) -> Result<HashMap<Name, Option<String>>, CloudError> {
    let instances = identities::require_instances(&ec2, &ids).await?;
    Ok(instances.into_iter().filter_map(|it| Some((it.instance_id?.into(), it.capacity_reservation_id))).collect())
}
