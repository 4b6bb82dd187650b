//! The price list and the spot market.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Extras,
    ec2::machines,
    wire::{Refusal, Request},
};
use crate::cloud::{Provider, REGION};

/// The spot price in each zone, as a share of the price on demand.
const SPOT_SHARES: [f64; 3] = [0.3, 0.4, 0.5];

/// Each product is JSON within a JSON string. A dearer one comes first unless the filters rule it out.
pub(super) fn products(request: &Request) -> Value {
    let allows = |field, value| request.get(field).is_none_or(|wanted| wanted == value);
    let variants =
        [("RunInstances:0002", "Shared", 2.0), ("RunInstances", "Dedicated", 1.1), ("RunInstances", "Shared", 1.0)];
    let mut products = Vec::new();
    for machine in machines().filter(|machine| allows("instanceType", machine.name) && allows("regionCode", REGION)) {
        for (operation, tenancy, factor) in variants {
            if allows("operation", operation) && allows("tenancy", tenancy) {
                let price = format!("{:.10}", machine.hourly_price * factor);
                let term =
                    json!({"priceDimensions": {"SKU.TERM.RATE": {"unit": "Hrs", "pricePerUnit": {"USD": price}}}});
                products.push(json!({"terms": {"OnDemand": {"SKU.TERM": term}}}).to_string());
            }
        }
    }
    json!({"FormatVersion": "aws_v1", "PriceList": products})
}

pub(super) fn spot_history(request: &Request, extras: &Extras) -> Result<Value, Refusal> {
    let names = request.list("InstanceType");
    let prices = machines().filter(|machine| names.contains(&machine.name)).flat_map(|machine| {
        (0..).zip(SPOT_SHARES).map(|(zone, share)| {
            json!({
                "instanceType": machine.name,
                "productDescription": "Linux/UNIX",
                "availabilityZone": Provider::Aws.zone(zone),
                "spotPrice": format!("{:.6}", machine.hourly_price * share),
                "timestamp": Timestamp::now(),
            })
        })
    });
    request.page("spotPriceHistorySet", prices.collect(), (1000, 1000), extras)
}
