//! Builds [`FlatValue`]s within the limits, and hands on the items of a list while it is being parsed.
//!
//! A list may be a whole cluster, so it is never held in memory.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

use super::{
    flat::{FlatValue, Token},
    limits::{LimitExceeded, MAX_DEPTH, MAX_OBJECT_BYTES},
    list::ListSplitter,
};

/// What is left of a document once it has been parsed: nothing, for deserializing it sends its objects on.
pub(super) struct SentDocument;

impl<'de> Deserialize<'de> for SentDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut splitter = ListSplitter::default();
        let mut document = Object::new();
        ValueBuilder { depth: 0, object: &mut document, position: Position::Root(&mut splitter) }
            .deserialize(deserializer)?;
        splitter.finish(document.value).map_err(D::Error::custom)?;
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

/// A document, or an item of its list, while it is being built.
struct Object {
    value: FlatValue,
    /// Its size so far as a `Value`, which it may become. Aliases can make that far larger than its text.
    bytes: usize,
}

impl Object {
    fn new() -> Self {
        Self { value: FlatValue::with_room(), bytes: 0 }
    }

    fn push<E: Error>(&mut self, token: Token) -> Result<(), E> {
        self.value.push(token);
        self.count_value()
    }

    /// Counts a finished value towards the size.
    fn count_value<E: Error>(&mut self) -> Result<(), E> {
        self.bytes += size_of::<Value>();
        if self.bytes > MAX_OBJECT_BYTES {
            return Err(E::custom(LimitExceeded::ObjectBytes));
        }
        Ok(())
    }

    fn push_text(&mut self, text: &str) {
        self.value.push_text(text);
        self.bytes += text.len();
    }
}

/// Adds one value to an object.
struct ValueBuilder<'a> {
    depth: usize,
    object: &'a mut Object,
    position: Position<'a>,
}

impl<'a> ValueBuilder<'a> {
    fn nested(depth: usize, object: &'a mut Object) -> Self {
        Self { depth, object, position: Position::Nested }
    }
}

impl<'de> DeserializeSeed<'de> for ValueBuilder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom(LimitExceeded::Depth));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueBuilder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.object.push(Token::Null)
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.object.push(Token::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.object.push(Token::Number(value.into()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.object.push(Token::Number(value.into()))
    }

    /// kubectl takes `3.0` for a whole number.
    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        let whole = value as i64;
        if whole as f64 == value {
            return self.visit_i64(whole);
        }
        self.object.push(Number::from_f64(value).map_or(Token::Null, Token::Number))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.object.push_text(value);
        self.object.count_value()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { depth, object, position } = self;
        let list = object.value.end();
        object.value.push(Token::List(0));
        if let Position::Root(splitter) | Position::Items(splitter) = position {
            // Each item is an object of its own, which is measured from zero and not kept here.
            let mut item = Object::new();
            while items.next_element_seed(ValueBuilder::nested(depth + 1, &mut item))?.is_some() {
                splitter.add_item(item.value).map_err(A::Error::custom)?;
                item = Object::new();
            }
        } else {
            while items.next_element_seed(ValueBuilder::nested(depth + 1, object))?.is_some() {}
        }
        object.value.close(list);
        object.count_value()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Self { depth, object, position } = self;
        let map = object.value.end();
        object.value.push(Token::Map(0));
        if let Position::Root(splitter) = position {
            while let Some(key) = entries.next_key::<String>()? {
                object.push_text(&key);
                let value = object.value.end();
                let is_items = key == "items" && splitter.may_be_list();
                let position = if is_items { Position::Items(splitter) } else { Position::Nested };
                entries.next_value_seed(ValueBuilder { depth: depth + 1, object, position })?;
                splitter.note_field(&key, object.value.part_at(value).as_str());
            }
        } else {
            while entries.next_key_seed(KeyBuilder(object))?.is_some() {
                entries.next_value_seed(ValueBuilder::nested(depth + 1, object))?;
            }
        }
        object.value.close(map);
        object.count_value()
    }
}

/// Adds one key to an object, with no `String` in between.
struct KeyBuilder<'a>(&'a mut Object);

impl<'de> DeserializeSeed<'de> for KeyBuilder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_string(self)
    }
}

impl Visitor<'_> for KeyBuilder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<(), E> {
        self.0.push_text(key);
        Ok(())
    }
}
