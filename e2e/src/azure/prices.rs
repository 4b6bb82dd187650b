//! The Retail Prices API. Each size has rows that a client must pass over, and they come in two pages.

use std::collections::HashMap;

use axum::{
    Json,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::Face;
use crate::cloud::{Call, CallKind, Fault, LOCATION, MACHINES, Machine, Provider};

/// The action under which a request for prices is recorded. It needs no permission.
pub const PRICE_LOOKUP: &str = "retail/prices";
const FIRST_PAGE: usize = 4;

pub(super) async fn serve(
    State(face): State<Face>,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let fault = face.cloud.lock().admit(Call::new(Provider::Azure, CallKind::Lookup, PRICE_LOOKUP));
    match fault {
        None => {}
        Some(Fault::Slow(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::Throttled(_)) => return StatusCode::TOO_MANY_REQUESTS.into_response(),
        Some(Fault::Denied) => return StatusCode::FORBIDDEN.into_response(),
        Some(_) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
    // The real list would answer. Refusing shows up a client that gives its token away.
    if headers.contains_key("authorization") {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let filter = query.get("$filter").map_or("", String::as_str);
    let is_wanted = |machine: &&Machine| {
        machine.provider == Provider::Azure
            && filter.contains(&format!("armRegionName eq '{LOCATION}'"))
            && filter.contains(&format!("armSkuName eq '{}'", machine.name))
    };
    let mut rows: Vec<Value> = MACHINES.iter().filter(is_wanted).flat_map(rows).collect();
    let tenant = face.tenant();
    if let Some(edit) = &tenant.edit {
        rows.iter_mut().for_each(edit);
    }
    let rest = rows.split_off(FIRST_PAGE.min(rows.len()));
    if query.contains_key("$skip") {
        return Json(json!({"Items": rest, "NextPageLink": null})).into_response();
    }
    let link = (!rest.is_empty()).then(|| format!("{}{uri}&$skip={FIRST_PAGE}", tenant.link_origin));
    Json(json!({"Items": rows, "NextPageLink": link})).into_response()
}

/// Spot costs a quarter of the regular price, and Windows twice that of Linux.
fn rows(machine: &Machine) -> Vec<Value> {
    let row = |sku: &str, product: &str, factor: f64, year: u32| {
        let sku = format!("{}{sku}", machine.name);
        json!({
            "armSkuName": machine.name, "skuName": sku, "meterName": sku, "type": "Consumption",
            "productName": format!("Virtual Machines D Series{product}"),
            "retailPrice": machine.hourly_price * factor, "unitOfMeasure": "1 Hour",
            "effectiveStartDate": format!("{year}-01-01T00:00:00Z"),
        })
    };
    let mut ended = row("", "", 7.0, 2023);
    ended["effectiveEndDate"] = json!("2023-06-30T23:59:00Z");
    vec![
        row("", "", 1.0, 2022),
        row("", " Windows", 2.0, 2022),
        row("", "", 3.0, 2020),
        row("", "", 4.0, 2999),
        row(" Spot", "", 0.25, 2022),
        row(" Spot", " Windows", 0.5, 2022),
        row(" Low Priority", "", 0.2, 2023),
        row("", " Cloud Services", 5.0, 2023),
        row("", " CloudServices", 6.0, 2023),
        row("", "", 0.0, 2023),
        ended,
    ]
}
