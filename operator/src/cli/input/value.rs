//! Builds `Value`s within the limits, and hands on the items of a list while it is being parsed.
//!
//! `Value`'s own `Deserialize` would hold a whole list, which may be a whole cluster, in memory.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{
    limits::{LimitExceeded, MAX_DEPTH, MAX_OBJECT_BYTES},
    list::ListSplitter,
};

/// What is left of a document once it has been parsed: nothing, for deserializing it sends its objects on.
pub(super) struct SentDocument;

impl<'de> Deserialize<'de> for SentDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut splitter = ListSplitter::default();
        let root = ValueBuilder { depth: 0, object_bytes: &Cell::new(0), position: Position::Root(&mut splitter) };
        let document = root.deserialize(deserializer)?;
        splitter.finish(document).map_err(D::Error::custom)?;
        Ok(Self)
    }
}

/// Where a value is in its document.
enum Position<'a> {
    Root(&'a mut ListSplitter),
    /// The `items` of the root.
    Items(&'a mut ListSplitter),
    Nested,
}

/// Builds one value.
struct ValueBuilder<'a> {
    depth: usize,
    /// The size so far of the object that the value is part of. Aliases can make that far larger than its text.
    object_bytes: &'a Cell<usize>,
    position: Position<'a>,
}

impl<'a> ValueBuilder<'a> {
    fn nested(depth: usize, object_bytes: &'a Cell<usize>) -> Self {
        Self { depth, object_bytes, position: Position::Nested }
    }

    /// Counts a finished value towards the size of its object.
    fn counted<E: Error>(&self, value: impl Into<Value>) -> Result<Value, E> {
        let value = value.into();
        self.object_bytes.update(|bytes| bytes + size_of::<Value>() + value.as_str().map_or(0, str::len));
        if self.object_bytes.get() > MAX_OBJECT_BYTES {
            return Err(E::custom(LimitExceeded::ObjectBytes));
        }
        Ok(value)
    }
}

impl<'de> DeserializeSeed<'de> for ValueBuilder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom(LimitExceeded::Depth));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueBuilder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.counted(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        self.visit_unit()
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.counted(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.counted(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.counted(value)
    }

    /// kubectl takes `3.0` for a whole number.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        let whole = value as i64;
        if whole as f64 == value { self.counted(whole) } else { self.counted(value) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        self.counted(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let depth = self.depth + 1;
        let mut values = Vec::new();
        if let Position::Root(splitter) | Position::Items(splitter) = &mut self.position {
            // Each item is an object of its own, which is measured from zero and not kept here.
            while let Some(item) = items.next_element_seed(ValueBuilder::nested(depth, &Cell::new(0)))? {
                splitter.add_item(item).map_err(A::Error::custom)?;
            }
        } else {
            while let Some(item) = items.next_element_seed(ValueBuilder::nested(depth, self.object_bytes))? {
                values.push(item);
            }
        }
        self.counted(values)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            self.object_bytes.update(|bytes| bytes + key.len());
            let mut builder = ValueBuilder::nested(self.depth + 1, self.object_bytes);
            if let Position::Root(splitter) = &mut self.position
                && key == "items"
                && splitter.may_be_list()
            {
                builder.position = Position::Items(splitter);
            }
            let value = entries.next_value_seed(builder)?;
            if let Position::Root(splitter) = &mut self.position {
                splitter.note_field(&key, &value);
            }
            fields.insert(key, value);
        }
        self.counted(fields)
    }
}
