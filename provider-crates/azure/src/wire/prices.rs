//! The replies of the Retail Prices API.

use jiff::Timestamp;
use serde::Deserialize;

use super::Item;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PricePage {
    pub items: Vec<Item<PriceRow>>,
    pub next_page_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriceRow {
    pub retail_price: f64,
    pub unit_of_measure: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub arm_sku_name: String,
    pub sku_name: String,
    pub meter_name: String,
    pub product_name: String,
    pub effective_start_date: Option<Timestamp>,
    pub effective_end_date: Option<Timestamp>,
}
