//! Reads a list a page at a time. A list is a consistent read: it holds every write that ended before it began.

use std::time::Duration;

use kube::api::ListParams;
use serde_json::value::RawValue;

use crate::client::{ApiError, ApiServer, with_timeout};

/// How many objects a page holds. A page is the most JSON that one kind holds in memory at once.
const PAGE_SIZE: u32 = 500;
/// How long a page may take. The API server itself gives up after a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);

/// A list in progress.
pub(super) struct Pager {
    path: String,
    /// The request for the next page, until the last page has been read.
    next: Option<ListParams>,
    /// The JSON of the current page.
    buffer: Vec<u8>,
    /// The resource version of the list, from which to watch.
    pub(super) version: String,
}

impl Pager {
    /// Lists the objects under a URL path.
    pub(super) fn new(path: &str, field_selector: Option<&str>) -> Self {
        let field_selector = field_selector.map(Into::into);
        let first = ListParams { field_selector, limit: Some(PAGE_SIZE), ..ListParams::default() };
        Self { path: path.into(), next: Some(first), buffer: Vec::new(), version: String::new() }
    }

    /// The objects of the next page, or `None` after the last.
    pub(super) async fn next_page(&mut self, api: &ApiServer) -> Result<Option<Vec<&RawValue>>, ApiError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let page = with_timeout(PAGE_TIMEOUT, api.list(&self.path, &params, &mut self.buffer)).await?;
        self.version = page.metadata.resource_version.unwrap_or_default();
        if let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) {
            self.next = Some(params.continue_token(&token));
        }
        Ok(Some(page.items))
    }
}
