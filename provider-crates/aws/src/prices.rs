//! What a node costs an hour: the list price on demand, or the current price on the spot market. The next node has a
//! blend of what it may turn out to be, and one that runs has its own.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, InstancesDistribution};
use aws_sdk_ec2::types::InstanceLifecycleType;
use aws_sdk_pricing::types::{Filter, FilterType};
use futures::future::join;
use nodetide_provider::{CloudError, CloudErrorKind, Name};
use serde_json::Value;

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    identities,
    machine::Machines,
};

/// Prices only rank groups, so they are barely waited for, and many accounts deny them for good.
const ON_DEMAND: CachePolicy = CachePolicy {
    ttl: Duration::from_hours(24),
    first_wait: Duration::from_secs(2),
    after_failure: Duration::from_mins(15),
    after_denial: Duration::from_hours(6),
    denied_by_key: false,
};
const SPOT: CachePolicy = CachePolicy { ttl: Duration::from_hours(1), ..ON_DEMAND };
/// An instance never changes between spot and on demand.
const PURCHASE_OPTION: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(100 * 365 * 24));
/// Requirements can match hundreds of types. The first few are the smallest, and the likeliest to be launched.
const SPOT_TYPES: usize = 10;

/// What a group buys.
pub(crate) struct PriceQuery<'a> {
    /// Instance types, the preferred one first.
    pub types: Vec<String>,
    pub zones: &'a [Name],
    pub windows: bool,
    /// The share of new instances that are spot, from 0 to 1.
    pub spot_share: f64,
}

/// An instance type, and whether it runs Windows.
type Product = (String, bool);
type ByZone = Arc<HashMap<String, f64>>;

/// The prices of a region.
pub(crate) struct Prices {
    region: String,
    ec2: aws_sdk_ec2::Client,
    pricing: Option<aws_sdk_pricing::Client>,
    on_demand: Cache<Product, f64>,
    spot: Cache<Product, ByZone>,
    /// By instance id.
    is_spot: Cache<Name, bool>,
}

/// Where a region's price list is served, if its partition serves one. Credentials are good in one partition only.
pub(crate) fn price_list_region(region: &str) -> Option<&'static str> {
    match region {
        _ if region.starts_with("cn-") => Some("cn-northwest-1"),
        _ if ["-gov-", "-iso", "eusc-"].iter().any(|mark| region.contains(mark)) => None,
        _ => Some("us-east-1"),
    }
}

fn distribution(group: &AutoScalingGroup) -> Option<&InstancesDistribution> {
    group.mixed_instances_policy()?.instances_distribution()
}

/// How many of the group's instances are on demand whatever the share of spot is.
fn on_demand_base(group: &AutoScalingGroup) -> i32 {
    distribution(group).and_then(InstancesDistribution::on_demand_base_capacity).unwrap_or(0)
}

/// How likely the group's next instance is to be spot, from 0 to 1.
pub(crate) fn next_spot_share(group: &AutoScalingGroup, machines: &Machines) -> f64 {
    if group.desired_capacity.unwrap_or(0) < on_demand_base(group) { 0.0 } else { spot_share(group, machines) }
}

/// The share of the group's instances above its base that are spot, from 0 to 1.
pub(crate) fn spot_share(group: &AutoScalingGroup, machines: &Machines) -> f64 {
    match distribution(group).and_then(InstancesDistribution::on_demand_percentage_above_base_capacity) {
        Some(on_demand) => f64::from(100 - on_demand.clamp(0, 100)) / 100.0,
        None => f64::from(machines.kinds.iter().all(|machine| machine.launch.spot)),
    }
}

impl Prices {
    pub fn new(region: &str, ec2: aws_sdk_ec2::Client, pricing: Option<aws_sdk_pricing::Client>) -> Self {
        Self {
            region: region.to_owned(),
            ec2,
            pricing,
            on_demand: Cache::new(ON_DEMAND),
            spot: Cache::new(SPOT),
            is_spot: Cache::new(PURCHASE_OPTION),
        }
    }

    /// The expected price of the next node.
    pub async fn hourly(&self, query: &PriceQuery<'_>, wait: Wait) -> Result<f64, Unknown> {
        let share = query.spot_share;
        let on_demand = async { if share < 1.0 { self.on_demand(query, wait).await } else { Ok(0.0) } };
        let spot = async { if share > 0.0 { self.spot(query, wait).await } else { Ok(0.0) } };
        let (on_demand, spot) = join(on_demand, spot).await;
        Ok(on_demand? * (1.0 - share) + spot? * share)
    }

    /// The price of each of the group's instances by its id, as far as it is known now. What is missing is looked up
    /// for a later call, so that the listing that shows a new instance is not held up.
    pub async fn of_instances<'a>(
        &self,
        group: &'a AutoScalingGroup,
        machines: &Machines,
        wait: Wait,
    ) -> HashMap<&'a str, f64> {
        let wait = wait.without_delay();
        let (spot, on_demand) = self.split_by_purchase_option(group, machines, wait).await;
        let products = |instances: &[&Instance]| -> Vec<Product> {
            let types: BTreeSet<&str> = instances.iter().filter_map(|instance| instance.instance_type()).collect();
            types.into_iter().map(|name| (name.to_owned(), machines.windows())).collect()
        };
        let mut prices = HashMap::new();
        for product in products(&on_demand) {
            let Ok(price) = self.list_price(product.clone(), wait).await else { continue };
            let of_type = on_demand.iter().filter(|instance| instance.instance_type() == Some(&product.0));
            prices.extend(of_type.filter_map(|instance| Some((instance.instance_id()?, price))));
        }
        let spot_products = products(&spot);
        let fetch = |due| fetch_spot(self.ec2.clone(), due, machines.windows());
        for ((name, _), by_zone) in spot_products.iter().zip(self.spot.get_many(&spot_products, wait, fetch).await) {
            let Ok(by_zone) = by_zone else { continue };
            for instance in spot.iter().filter(|instance| instance.instance_type() == Some(name)) {
                let price = instance.availability_zone().and_then(|zone| by_zone.get(zone).copied());
                prices.extend(instance.instance_id().zip(price));
            }
        }
        prices
    }

    /// The instances that are known to be spot, and those known to be on demand. Auto Scaling does not tell, so EC2 is
    /// asked if the group launches both.
    async fn split_by_purchase_option<'a>(
        &self,
        group: &'a AutoScalingGroup,
        machines: &Machines,
        wait: Wait,
    ) -> (Vec<&'a Instance>, Vec<&'a Instance>) {
        let instances: Vec<&Instance> = group.instances().iter().filter(|it| it.instance_id.is_some()).collect();
        let share = spot_share(group, machines);
        if share == 0.0 {
            return (Vec::new(), instances);
        }
        if share == 1.0 && on_demand_base(group) == 0 {
            return (instances, Vec::new());
        }
        let ids: Vec<Name> = instances.iter().filter_map(|instance| instance.instance_id()).map(Name::from).collect();
        let answers = self.is_spot.get_many(&ids, wait, |due| fetch_is_spot(self.ec2.clone(), due)).await;
        let (mut spot, mut on_demand) = (Vec::new(), Vec::new());
        for (instance, is_spot) in instances.into_iter().zip(answers) {
            match is_spot {
                Ok(true) => spot.push(instance),
                Ok(false) => on_demand.push(instance),
                Err(_) => {}
            }
        }
        (spot, on_demand)
    }

    /// On demand, AWS launches the first type that it has.
    async fn on_demand(&self, query: &PriceQuery<'_>, wait: Wait) -> Result<f64, Unknown> {
        let name = query.types.first().ok_or_else(|| Unknown::missing("its instance type is unknown"))?;
        self.list_price((name.clone(), query.windows), wait).await
    }

    async fn list_price(&self, product: Product, wait: Wait) -> Result<f64, Unknown> {
        let pricing = self.pricing.as_ref().ok_or_else(|| Unknown::missing("there is no price list"))?;
        self.on_demand.get(product.clone(), wait, fetch_on_demand(pricing.clone(), self.region.clone(), product)).await
    }

    /// On the spot market it may launch any, so this is the mean over types and zones.
    async fn spot(&self, query: &PriceQuery<'_>, wait: Wait) -> Result<f64, Unknown> {
        let products: Vec<_> = query.types.iter().take(SPOT_TYPES).map(|name| (name.clone(), query.windows)).collect();
        let found = self.spot.get_many(&products, wait, |due| fetch_spot(self.ec2.clone(), due, query.windows));
        let (mut prices, mut unknown) = (Vec::new(), Unknown::missing("its zones have no spot market for it"));
        for by_zone in found.await {
            match by_zone {
                Ok(by_zone) => prices.extend(query.zones.iter().filter_map(|zone| by_zone.get(&**zone).copied())),
                Err(cause) => unknown = cause,
            }
        }
        if prices.is_empty() { Err(unknown) } else { Ok(prices.iter().sum::<f64>() / prices.len() as f64) }
    }
}

async fn fetch_is_spot(ec2: aws_sdk_ec2::Client, ids: Vec<Name>) -> Result<HashMap<Name, bool>, CloudError> {
    let instances = identities::require_instances(&ec2, &ids).await?;
    let spot = Some(InstanceLifecycleType::Spot);
    Ok(instances.iter().filter_map(|it| Some((it.instance_id()?.into(), it.instance_lifecycle == spot))).collect())
}

async fn fetch_on_demand(
    pricing: aws_sdk_pricing::Client,
    region: String,
    product: Product,
) -> Result<f64, CloudError> {
    let (name, windows) = product;
    let filters = [
        ("instanceType", name.as_str()),
        ("regionCode", &region),
        // This code stands for the operating system with its licence and no further software.
        ("operation", if windows { "RunInstances:0002" } else { "RunInstances" }),
        ("tenancy", "Shared"),
        ("capacitystatus", "Used"),
    ]
    .map(|(field, value)| Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build());
    let request = pricing.get_products().service_code("AmazonEC2");
    let request = request.set_filters(Some(filters.into_iter().flatten().collect()));
    let reply = call("pricing:GetProducts", request.send()).await?;
    let missing = || CloudError::new(CloudErrorKind::NotFound, format!("the price list has no {name}"));
    reply.price_list().iter().find_map(|product| list_price(product)).ok_or_else(missing)
}

/// Digs the hourly price out of a product's JSON. Capacity blocks are listed too, at a price of zero.
fn list_price(product: &str) -> Option<f64> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let dimensions =
        terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|dimensions| dimensions.values());
    let amounts = dimensions.flat_map(|dimension| ["USD", "CNY"].map(|currency| &dimension["pricePerUnit"][currency]));
    amounts.filter_map(Value::as_str).find_map(price)
}

fn price(text: &str) -> Option<f64> {
    text.parse().ok().filter(|price: &f64| price.is_finite() && *price > 0.0)
}

async fn fetch_spot(
    ec2: aws_sdk_ec2::Client,
    products: Vec<Product>,
    windows: bool,
) -> Result<HashMap<Product, ByZone>, CloudError> {
    let request = ec2
        .describe_spot_price_history()
        .set_instance_types(Some(products.iter().map(|(name, _)| name.as_str().into()).collect()))
        .product_descriptions(if windows { "Windows" } else { "Linux/UNIX" })
        // The history from now on is the price in force in each zone.
        .start_time(SystemTime::now().into());
    let mut history =
        call("ec2:DescribeSpotPriceHistory", request.into_paginator().items().send().try_collect()).await?;
    history.sort_by_key(|entry| entry.timestamp);
    let by_zone = |name: &str| {
        let entries = history.iter().filter(|entry| entry.instance_type().is_some_and(|found| found.as_str() == name));
        Arc::new(
            entries.filter_map(|entry| Some((entry.availability_zone.clone()?, price(entry.spot_price()?)?))).collect(),
        )
    };
    Ok(products.into_iter().map(|product| (product.clone(), by_zone(&product.0))).collect())
}
