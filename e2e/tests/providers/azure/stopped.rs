//! Which VMs that are off are ours to clear.

use std::time::Duration;

use nodetide_core::cloud::InstanceState::{self, Evicted, Failed, Live, Stopped};
use nodetide_e2e::cloud::{Group, State};
use serde_json::json;

use super::{connect, connect_with, skip};
use crate::conformance::{Subject, count};

async fn states(subject: &Subject, name: &str) -> Vec<InstanceState> {
    subject.read(&subject.id(name)).await.instances.into_iter().map(|instance| instance.state).collect()
}

fn stop(group: &mut Group, index: usize, state: State) {
    group.stop_by_hand(&group.instances[index].id.clone(), state);
}

#[tokio::test]
async fn only_what_an_eviction_leaves_behind_is_evicted() {
    for flexible in [false, true] {
        for (spot, deletes_evicted, deallocated) in
            [(false, false, Stopped), (true, true, Stopped), (true, false, Evicted)]
        {
            let subject = connect().await;
            subject.add("pool", 4, |it| (it.flexible, it.spot, it.deletes_evicted) = (flexible, spot, deletes_evicted));
            subject.cloud.with("pool", |group| {
                stop(group, 0, State::Deallocated);
                stop(group, 1, State::Stopped);
                stop(group, 2, State::Hibernated);
            });
            let case = format!("flexible: {flexible}, spot: {spot}, deletes: {deletes_evicted}");
            assert_eq!(states(&subject, "pool").await, [deallocated, Stopped, Stopped, Live], "{case}");
        }
    }
}

#[tokio::test]
async fn in_a_priority_mix_each_vm_is_judged_by_its_own_priority() {
    let subject = connect().await;
    subject.add("mix", 2, |group| (group.flexible, group.spot) = (true, true));
    subject.cloud.with("mix", |group| {
        group.instances[0].spot = false;
        stop(group, 0, State::Deallocated);
        stop(group, 1, State::Deallocated);
    });
    assert_eq!(states(&subject, "mix").await, [Stopped, Evicted]);
}

#[tokio::test]
async fn a_restart_that_found_no_room_is_not_a_failed_launch() {
    let (subject, endpoint) = connect_with(&[]).await;
    subject.add("pool", 2, |group| group.capacity = 0);
    // Both are deallocated after a failed allocation, but only the second has never had a host.
    subject.cloud.with("pool", |group| group.instances[0].launched += Duration::from_mins(30));
    let created = subject.cloud.with("pool", |group| group.instances[1].launched);
    endpoint.tenant().edit = Some(Box::new(move |item| {
        if let Some(statuses) = item.pointer_mut("/properties/instanceView/statuses") {
            statuses.as_array_mut().unwrap().push(json!({"code": "PowerState/deallocated"}));
            item["properties"]["timeCreated"] = json!(created);
        }
    }));
    let states = states(&subject, "pool").await;
    assert!(matches!(states[..], [Stopped, Failed(..)]), "{states:?}");
}

#[tokio::test]
async fn a_vm_that_stays_stopped_costs_listings_no_calls() {
    let subject = connect().await;
    subject.add("pool", 2, |_| {});
    subject.cloud.with("pool", |group| stop(group, 0, State::Deallocated));
    subject.list(&["pool"]).await.unwrap();
    subject.cloud.lock().calls.clear();
    skip(Duration::from_mins(1)).await;
    assert_eq!(count(&subject.list(&["pool"]).await.unwrap().groups[0], &Stopped), 1);
    assert_eq!(subject.cloud.calls(|_| true).len(), 1);
}
