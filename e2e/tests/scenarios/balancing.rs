//! Similar groups grow evenly. Those that should catch up cost more here, so only their similarity can make them grow.

use anyhow::Result;
use nodetide_e2e::{
    cloud::{Group, Provider},
    workloads::merge,
    world::World,
};
use serde_json::{Value, json};

use crate::{group, growth_only, run_web};

on_both_clouds!(empty_zones_catch_up_with_one_that_has_a_node);

async fn empty_zones_catch_up_with_one_that_has_a_node(provider: Provider) -> Result<()> {
    let undeclared_labels = [("example.com/image".to_owned(), "v42".to_owned())];
    let groups =
        zonal(provider, [1, 0, 0]).map(|group| Group { undeclared_labels: undeclared_labels.clone().into(), ..group });
    grow(groups, json!({}), 9, [3, 3, 3]).await
}

#[tokio::test]
async fn an_empty_zone_gets_all_the_new_nodes() -> Result<()> {
    grow(zonal(Provider::Aws, [2, 2, 0]), json!({}), 6, [2, 2, 2]).await
}

#[tokio::test]
async fn groups_whose_real_memory_differs_a_little_are_similar() -> Result<()> {
    let mut groups = zonal(Provider::Aws, [1, 1, 1]).map(|group| Group { spot: true, ..group });
    let three_percent = groups[0].machine.capacity_mib() * 3 / 100;
    groups[1].missing_memory_mib = three_percent / 2;
    groups[2].missing_memory_mib = three_percent;
    grow(groups, json!({}), 9, [3, 3, 3]).await
}

#[tokio::test]
async fn azure_pools_that_differ_only_in_agentpool_are_similar() -> Result<()> {
    grow(["blue", "green"].map(|name| group(Provider::Azure, name, 1)), json!({}), 6, [3, 3]).await
}

#[tokio::test]
async fn a_label_keeps_groups_apart_unless_it_is_ignored() -> Result<()> {
    let labelled = |name: &str, key: &str| Group {
        labels: [(key.to_owned(), name.to_owned())].into(),
        ..group(Provider::Aws, name, 1)
    };
    let groups = [labelled("blue", "colour"), labelled("green", "colour"), labelled("other", "team")];
    grow(groups, json!({"balancing": {"ignoreLabels": ["colour"]}}), 7, [3, 3, 1]).await
}

fn zonal(provider: Provider, sizes: [u32; 3]) -> [Group; 3] {
    [0, 1, 2].map(|zone| Group {
        zones: vec![provider.zone(zone)],
        ..group(provider, &format!("zone{zone}"), sizes[usize::from(zone)])
    })
}

/// Runs one pod a node, with the first group the cheapest, and expects these sizes.
async fn grow<const N: usize>(groups: [Group; N], config: Value, pods: usize, sizes: [u32; N]) -> Result<()> {
    let world = World::start_reusing().await?;
    for (index, group) in groups.into_iter().enumerate() {
        world.manage(group, json!({"hourlyPrice": if index == 0 { "0.19" } else { "0.2" }})).await?;
    }
    let mut spec = growth_only();
    merge(&mut spec, config);
    world.operate(spec).await?;
    run_web(&world, pods).await?;
    assert_eq!(world.cloud.sizes(), sizes);
    world.finish()
}
