//! Shrinks a disagreement to the few objects and fields that cause it.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use crate::{World, ours, scheduler::Scheduler};

/// Each attempt sets up a cluster. Past this, a case that is only partly reduced is better than none.
const TIME_LIMIT: Duration = Duration::from_secs(180);
const PAUSE: Duration = Duration::from_millis(400);

/// Describes the smallest world found in which this probe still gets different verdicts.
pub async fn report(scheduler: &Scheduler, world: World, probe: usize) -> Result<String> {
    let deadline = Instant::now() + TIME_LIMIT;
    let differs = async |world: &World| {
        // The API server may refuse what is left of an object, and then that is no reduction.
        let answer = scheduler.ask(world, PAUSE).await.ok()?;
        ours::compare(world, &answer).ok()?.pop()?.difference
    };
    let mut world = World { probes: vec![world.probes[probe].clone()], ..world };
    let mut difference = differs(&world).await.unwrap_or_else(|| "it shows only among the other probes".into());
    let mut keep_if_differs = async |world: &mut World, smaller: World| {
        let found = if Instant::now() < deadline { differs(&smaller).await } else { None };
        found.map(|found| (*world, difference) = (smaller, found)).is_some()
    };

    let fields: Vec<String> =
        world.probes[0]["spec"].as_object().into_iter().flat_map(|spec| spec.keys().cloned()).collect();
    for field in fields {
        let mut smaller = world.clone();
        smaller.probes[0]["spec"][&field] = Value::Null;
        keep_if_differs(&mut world, smaller).await;
    }
    for run in [16, 4, 1] {
        let mut at = 0;
        while at < world.objects.len() {
            let mut smaller = world.clone();
            smaller.objects.drain(at..(at + run).min(world.objects.len()));
            if !keep_if_differs(&mut world, smaller).await {
                at += run;
            }
        }
    }
    let objects: String = world.objects.iter().map(|object| format!("{object}\n")).collect();
    Ok(format!("{difference}\n\nThe pod:\n{}\n\nThe cluster:\n{objects}", world.probes[0]))
}
