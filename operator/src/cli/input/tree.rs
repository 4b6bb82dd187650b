//! Builds values within the limits, and takes lists apart while they are parsed.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{
    MAX_DEPTH, MAX_OBJECT_BYTES,
    parse::{count_object, object_too_large, send},
};

const NOT_AN_OBJECT: &str =
    "expected an object with fields, but found plain text; look for a `//` comment, or a colon with no space after it";

pub(super) fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
}

/// A document that has been parsed, and whose objects have been sent.
pub(super) struct Top;

impl<'de> Deserialize<'de> for Top {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut list = List::default();
        let rest = Tree { depth: 0, bytes: &Cell::new(0), place: Place::Top(&mut list) }.deserialize(deserializer)?;
        list.finish(rest).map(|()| Self).map_err(D::Error::custom)
    }
}

/// What is known of a document that may be a list. kubectl writes `items` before `kind`.
#[derive(Default)]
struct List {
    /// The `kind` and `apiVersion` of its items, if it is a typed list such as a `NodeList`.
    item_kind: Option<String>,
    api_version: Option<Value>,
    /// Whether it has a kind that is no list's.
    is_object: bool,
    /// Whether any item has been sent.
    has_sent: bool,
    /// Items that wait to be told their kind, as JSON, which takes far less room than a value.
    held: Vec<String>,
}

impl List {
    fn learn(&mut self, key: &str, value: &Value) {
        match (key, value.as_str()) {
            ("kind", Some(kind)) => {
                self.item_kind = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(Into::into);
                self.is_object = !kind.ends_with("List");
            }
            ("apiVersion", Some(_)) => self.api_version = Some(value.clone()),
            _ => {}
        }
    }

    fn take(&mut self, item: Value) -> Result<(), String> {
        count_object()?;
        if item["kind"].is_string() || self.item_kind.is_some() {
            self.has_sent = true;
            return self.send(item);
        }
        self.held.push(item.to_string());
        Ok(())
    }

    fn send(&self, item: Value) -> Result<(), String> {
        let mut fields = match item {
            Value::Null => return Ok(()),
            Value::Object(fields) => fields,
            _ => return Err(NOT_AN_OBJECT.into()),
        };
        if let Some(kind) = self.item_kind.as_deref().filter(|_| !fields.contains_key("kind")) {
            fields.insert("kind".into(), kind.into());
            fields.extend(self.api_version.clone().map(|version| ("apiVersion".into(), version)));
        }
        let is_list = fields.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
        if !is_list || !fields.get("items").is_some_and(Value::is_array) {
            return send(Value::Object(fields));
        }
        let mut inner = Self::default();
        fields.iter().for_each(|(key, value)| inner.learn(key, value));
        let Some(Value::Array(items)) = fields.remove("items") else { return Ok(()) };
        items.into_iter().try_for_each(|item| inner.send(item))
    }

    /// Ends the document, given what was not taken as items.
    fn finish(self, mut rest: Value) -> Result<(), String> {
        count_object()?;
        let mut held = self.held.iter().map(|json| serde_json::from_str(json).unwrap_or(Value::Null));
        let has_list_kind = rest["kind"].is_string() && !self.is_object && rest.get("items").is_some();
        if rest.is_array() || has_list_kind || (self.has_sent && !self.is_object) {
            return held.try_for_each(|item| self.send(item));
        }
        if let Some(items) = rest.get_mut("items").filter(|_| !self.held.is_empty()) {
            *items = held.collect();
        }
        Self::default().send(rest)
    }
}

/// Where a value is in its document.
enum Place<'a> {
    Top(&'a mut List),
    /// The `items` of the top.
    Items(&'a mut List),
    Inside,
}

/// Builds one value. `bytes` measures the object that it is part of, which aliases can make far larger than its text.
struct Tree<'a> {
    depth: usize,
    bytes: &'a Cell<usize>,
    place: Place<'a>,
}

impl Tree<'_> {
    fn leaf<E: Error>(&self, text_bytes: usize, value: impl Into<Value>) -> Result<Value, E> {
        self.bytes.set(self.bytes.get() + text_bytes + size_of::<Value>());
        if self.bytes.get() > MAX_OBJECT_BYTES { Err(E::custom(object_too_large())) } else { Ok(value.into()) }
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH { Err(D::Error::custom(too_deep())) } else { deserializer.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.leaf(0, Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.leaf(0, value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.leaf(0, value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.leaf(0, value)
    }

    /// kubectl takes `3.0` for a whole number.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        let whole = value as i64;
        if whole as f64 == value { self.leaf(0, whole) } else { self.leaf(0, value) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        self.leaf(value.len(), value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let (mut values, depth) = (Vec::new(), self.depth + 1);
        if let Place::Top(list) | Place::Items(list) = &mut self.place {
            while let Some(item) =
                items.next_element_seed(Tree { depth, bytes: &Cell::new(0), place: Place::Inside })?
            {
                list.take(item).map_err(A::Error::custom)?;
            }
        } else {
            while let Some(item) = items.next_element_seed(Tree { depth, bytes: self.bytes, place: Place::Inside })? {
                values.push(item);
            }
        }
        self.leaf(0, values)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            self.bytes.set(self.bytes.get() + key.len());
            let place = match &mut self.place {
                Place::Top(list) if key == "items" && !list.is_object => Place::Items(list),
                _ => Place::Inside,
            };
            let value = entries.next_value_seed(Tree { depth: self.depth + 1, bytes: self.bytes, place })?;
            if let Place::Top(list) = &mut self.place {
                list.learn(&key, &value);
            }
            fields.insert(key, value);
        }
        self.leaf(0, fields)
    }
}
