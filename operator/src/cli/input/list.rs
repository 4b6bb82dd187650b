//! Takes a `List`, a typed list such as a `NodeList`, or an array apart into its items.

use anyhow::{Result, bail};
use serde_json::Value;

use super::stream;

const NOT_AN_OBJECT: &str =
    "expected an object with fields, but found plain text; look for a `//` comment, or a colon with no space after it";

/// Sends the objects of one document while it is being parsed.
///
/// Whether a document is a list may not be known until its end, because kubectl writes `items` before `kind`.
#[derive(Default)]
pub(super) struct ListSplitter {
    /// The `kind` and `apiVersion` of the items, if the document is a typed list.
    item_kind: Option<String>,
    api_version: Option<Value>,
    /// Whether the document has a kind that is not a list's.
    is_single_object: bool,
    has_sent_items: bool,
    /// Items without a kind, which wait for the document's. They are held as JSON, which is far smaller than a `Value`.
    waiting: Vec<String>,
}

impl ListSplitter {
    /// Takes note of one of the document's own fields.
    pub(super) fn note_field(&mut self, key: &str, value: &Value) {
        match (key, value.as_str()) {
            ("kind", Some(kind)) => {
                self.item_kind = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(Into::into);
                self.is_single_object = !kind.ends_with("List");
            }
            ("apiVersion", Some(_)) => self.api_version = Some(value.clone()),
            _ => {}
        }
    }

    /// Whether the document may be a list, by the fields so far.
    pub(super) fn may_be_list(&self) -> bool {
        !self.is_single_object
    }

    /// Sends an item, or holds it until its kind is known.
    pub(super) fn add_item(&mut self, item: Value) -> Result<()> {
        stream::count_object()?;
        if item["kind"].is_string() || self.item_kind.is_some() {
            self.has_sent_items = true;
            self.send_item(item)
        } else {
            self.waiting.push(item.to_string());
            Ok(())
        }
    }

    /// Sends what is left once the document has ended. `document` lacks the items that were added.
    pub(super) fn finish(self, mut document: Value) -> Result<()> {
        stream::count_object()?;
        let mut waiting = self.waiting.iter().map(|json| serde_json::from_str(json).unwrap_or(Value::Null));
        let has_kind_and_items = document["kind"].is_string() && document.get("items").is_some();
        let is_list = document.is_array() || (self.may_be_list() && (has_kind_and_items || self.has_sent_items));
        if is_list {
            return waiting.try_for_each(|item| self.send_item(item));
        }
        // The document only has a field named `items`, as Helm values may, so it gets them back.
        if !self.waiting.is_empty()
            && let Some(items) = document.get_mut("items")
        {
            *items = waiting.collect();
        }
        Self::default().send_item(document)
    }

    fn send_item(&self, item: Value) -> Result<()> {
        let mut fields = match item {
            Value::Null => return Ok(()),
            Value::Object(fields) => fields,
            _ => bail!(NOT_AN_OBJECT),
        };
        if let Some(kind) = &self.item_kind
            && !fields.contains_key("kind")
        {
            fields.insert("kind".into(), kind.as_str().into());
            if let Some(api_version) = &self.api_version {
                fields.insert("apiVersion".into(), api_version.clone());
            }
        }
        // An item may be a list in its turn.
        let has_list_kind = fields.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
        if has_list_kind && let Some(Value::Array(items)) = fields.get_mut("items") {
            let items = std::mem::take(items);
            let mut inner = Self::default();
            for (key, value) in &fields {
                inner.note_field(key, value);
            }
            return items.into_iter().try_for_each(|item| inner.send_item(item));
        }
        stream::send(Value::Object(fields))
    }
}
