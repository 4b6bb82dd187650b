//! Reads one VM size from Azure's public price list. The list takes no credential, so this has no way to send one.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use reqwest::StatusCode;
use url::Url;

use crate::{
    http::exchange,
    wire::{Item, PricePage, PriceRow},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// A size has about ten rows, and a page holds a thousand. This only ends a circle of links.
const MAX_PAGES: usize = 20;
/// What the list is reported to ask for, in a header of its own.
const PAUSE_WHEN_THROTTLED: Duration = Duration::from_mins(1);

/// What a VM's price depends on, besides its size and location.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Offer {
    pub spot: bool,
    pub windows: bool,
}

/// Why the list could not be read.
pub struct Failure {
    pub message: String,
    /// For how long the list wants no requests at all.
    pub pause: Option<Duration>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, pause: None }
    }
}

/// The hourly price in dollars of each offer that is listed. The size must be spelled as Azure spells it.
pub async fn fetch(
    client: &reqwest::Client,
    endpoint: &Url,
    location: &str,
    size: &str,
) -> Result<HashMap<Offer, f64>, Failure> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let filter = format!(
        "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq {} and armSkuName eq {}",
        quoted(location),
        quoted(size),
    );
    let mut url = endpoint.clone();
    url.set_path("/api/retail/prices");
    url.query_pairs_mut().append_pair("api-version", "2023-01-01-preview").append_pair("$filter", &filter);

    let mut rows = Vec::new();
    for _ in 0..MAX_PAGES {
        let page = fetch_page(client, url).await?;
        for item in page.items {
            if let Item::Decoded(row) = item
                && row.arm_sku_name == size
            {
                rows.push(row);
            }
        }
        let Some(link) = page.next_page_link.filter(|link| !link.is_empty()) else {
            return Ok(prices_in_effect(rows, Timestamp::now()));
        };
        let next = Url::parse(&link).ok().filter(|next| next.origin() == endpoint.origin());
        url = next.ok_or_else(|| "its next page is at another address".to_owned())?;
    }
    Err(format!("it has more than {MAX_PAGES} pages for one size").into())
}

async fn fetch_page(client: &reqwest::Client, url: Url) -> Result<PricePage, Failure> {
    let reply = exchange(client.get(url).timeout(REQUEST_TIMEOUT)).await.map_err(|error| error.message)?;
    if !reply.status.is_success() {
        let is_throttled = reply.status == StatusCode::TOO_MANY_REQUESTS;
        let pause = is_throttled.then(|| reply.retry_after().unwrap_or(PAUSE_WHEN_THROTTLED));
        return Err(Failure { message: format!("HTTP {}", reply.status), pause });
    }
    serde_json::from_slice(&reply.body).map_err(|_| "its reply is not a list of prices".to_owned().into())
}

/// Of several rows for one offer, the one that took effect last counts.
fn prices_in_effect(mut rows: Vec<PriceRow>, now: Timestamp) -> HashMap<Offer, f64> {
    rows.retain(|row| {
        row.effective_start_date.is_none_or(|start| start <= now) && row.effective_end_date.is_none_or(|end| now < end)
    });
    rows.sort_by_key(|row| row.effective_start_date);
    rows.iter().filter_map(|row| Some((offer(row)?, row.retail_price))).collect()
}

/// What a row is the price of, unless that is something that no scale set buys.
fn offer(row: &PriceRow) -> Option<Offer> {
    let is_hourly = row.kind == "Consumption" && row.unit_of_measure == "1 Hour" && row.retail_price > 0.0;
    let is_other_service =
        row.meter_name.contains("Low Priority") || row.product_name.replace(' ', "").contains("CloudServices");
    let offer = Offer { spot: row.sku_name.ends_with(" Spot"), windows: row.product_name.ends_with(" Windows") };
    (is_hourly && !is_other_service).then_some(offer)
}
