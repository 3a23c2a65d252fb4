//! Prints an encoded message as the contract's JSON, straight from its bytes and its [`Shape`].

use heck::ToSnakeCase;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::table::{Field, Kind, Presence, Shape, Shaped};
use crate::wire::{self, Value};

/// A message that serializes as its JSON.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    shape: &'static Shape,
    bytes: &'a [u8],
    /// The keys to print of this object. `None` is all of them.
    keys: Option<&'a [String]>,
    /// A list field, and the keys to print of its rows.
    rows: Option<(&'a str, &'a [String])>,
}

/// How a call has ended, under the key that it prints with.
#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome<T> {
    Result(T),
    Error(T),
}

impl<T: Serialize> Outcome<T> {
    pub fn is_ok(&self) -> bool {
        matches!(self, Self::Result(_))
    }

    pub fn enveloped(self) -> impl Serialize {
        #[derive(serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<T> {
            api_version: u32,
            ok: bool,
            #[serde(flatten)]
            outcome: Outcome<T>,
        }
        Envelope { api_version: crate::API_VERSION, ok: self.is_ok(), outcome: self }
    }
}

/// A message's JSON, to be put into something larger.
pub fn value<M: Shaped>(message: &M) -> serde_json::Value {
    serde_json::json!(Json::new(M::shape(), &message.encode_to_vec()))
}

/// With the keys that the delegation tools have over MCP.
pub fn snake_case(value: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    match value {
        Value::Array(items) => items.into_iter().map(snake_case).collect(),
        Value::Object(members) => members.into_iter().map(|(key, it)| (key.to_snake_case(), snake_case(it))).collect(),
        other => other,
    }
}

impl<'a> Json<'a> {
    pub fn new(shape: &'static Shape, bytes: &'a [u8]) -> Self {
        Self { shape, bytes, keys: None, rows: None }
    }

    /// Keeps only `keys` in the rows of the field `list`.
    pub fn projecting(self, list: &'a str, keys: &'a [String]) -> Self {
        Self { rows: Some((list, keys)), ..self }
    }

    /// Whether the reply tells of a partial failure.
    pub fn is_partial(&self) -> bool {
        wire::fields(self.bytes).any(|(tag, value)| match (self.shape.fields.iter().find(|f| f.tag == tag), value) {
            (Some(Field { kind: Kind::Flattened(shape), .. }), Value::Bytes(bytes)) => {
                Json::new(shape, bytes).is_partial()
            }
            (field, _) => field.is_some_and(|field| field.partial),
        })
    }

    fn write_entries<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        let mut found = Vec::with_capacity(self.shape.fields.len());
        found.extend(wire::fields(self.bytes));
        // The sort is stable, so that a list keeps its order. Encoders write in this order already.
        found.sort_by_key(|(tag, _)| *tag);
        for field in self.shape.fields {
            if self.keys.is_some_and(|keys| !keys.iter().any(|key| key == field.key)) {
                continue;
            }
            let keys = self.rows.filter(|(list, _)| *list == field.key).map(|(_, keys)| keys);
            let from = &found[found.partition_point(|(tag, _)| *tag < field.tag)..];
            let member =
                JsonEntry { field, found: &from[..from.iter().take_while(|(tag, _)| *tag == field.tag).count()], keys };
            match (field.kind, member.values().next_back()) {
                (Kind::Flattened(shape), Some(Value::Bytes(bytes))) => Json::new(shape, bytes).write_entries(map)?,
                (Kind::Flattened(_), _) => {}
                (_, None) if matches!(field.presence, Presence::Optional | Presence::NonEmptyList) => {}
                _ => map.serialize_entry(field.key, &member)?,
            }
        }
        Ok(())
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let (true, [field]) = (self.shape.unwrap, self.shape.fields) {
            let found: Vec<_> = wire::fields(self.bytes).filter(|(tag, _)| *tag == field.tag).collect();
            return JsonEntry { field, found: &found, keys: None }.serialize(serializer);
        }
        let mut map = serializer.serialize_map(None)?;
        self.write_entries(&mut map)?;
        map.end()
    }
}

/// One field of a message, with all its occurrences.
struct JsonEntry<'a> {
    field: &'static Field,
    found: &'a [(u32, Value<'a>)],
    keys: Option<&'a [String]>,
}

impl<'a> JsonEntry<'a> {
    fn values(&self) -> impl DoubleEndedIterator<Item = Value<'a>> {
        self.found.iter().map(|(_, value)| *value)
    }

    fn items(&self) -> Vec<Value<'a>> {
        match self.field.kind {
            Kind::Bool | Kind::Signed | Kind::Unsigned | Kind::Choice(_) => {
                self.values().flat_map(Value::numbers).map(Value::Number).collect()
            }
            _ => self.values().collect(),
        }
    }
}

impl Serialize for JsonEntry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let item = |value| Item { kind: self.field.kind, value, keys: self.keys };
        match (self.field.presence, self.values().next_back()) {
            (Presence::List | Presence::NonEmptyList, _) => serializer.collect_seq(self.items().into_iter().map(item)),
            (_, Some(value)) => item(value).serialize(serializer),
            (Presence::Always, None) => item(Value::Bytes(&[])).serialize(serializer),
            (Presence::Nullable | Presence::Optional, None) => serializer.serialize_none(),
        }
    }
}

struct Item<'a> {
    kind: Kind,
    value: Value<'a>,
    keys: Option<&'a [String]>,
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (number, bytes) = match self.value {
            Value::Number(number) => (number, &[][..]),
            Value::Bytes(bytes) => (0, bytes),
        };
        match self.kind {
            Kind::Text => str::from_utf8(bytes).ok().serialize(serializer),
            Kind::RawJson => serde_json::from_slice::<serde_json::Value>(bytes).ok().serialize(serializer),
            Kind::Bool => serializer.serialize_bool(number != 0),
            Kind::Signed => serializer.serialize_i64(number.cast_signed()),
            Kind::Unsigned => serializer.serialize_u64(number),
            Kind::Real => serializer.serialize_f64(bytes.try_into().map_or(0.0, f64::from_le_bytes)),
            // A value from a newer machine has no name here, which is "could not look".
            Kind::Choice(choices) => {
                let choice = choices.iter().find(|choice| i64::from(choice.number) == number.cast_signed());
                choice.map(|choice| choice.name).serialize(serializer)
            }
            Kind::Object(shape) | Kind::Flattened(shape) => {
                Json { shape, bytes, keys: self.keys, rows: None }.serialize(serializer)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pb;

    #[test]
    fn null_is_kept_apart_from_false_and_empty() {
        let unknown = pb::PtyListReply::default();
        assert_eq!(value(&unknown)["sessions"], json!(null));
        let empty = pb::PtyListReply { sessions: Some(pb::PtySessions::default()), ..unknown };
        assert_eq!(value(&empty)["sessions"], json!([]));

        let tab = value(&pb::Tab { alive: Some(false), ..Default::default() });
        assert_eq!((&tab["alive"], tab.get("engineAlive")), (&json!(false), Some(&json!(null))));
        assert_eq!(tab.get("sessionId"), None);
    }

    #[test]
    fn enums_print_by_name_and_flattened_fields_join_their_parent() {
        let matched = pb::Transition { task_id: "t".into(), tab_id: None, state: pb::State::Dead.into(), at: -1 };
        let until = vec![pb::State::TurnComplete.into(), pb::State::Dead.into()];
        let result = pb::WatchResult { matched: Some(matched), task_ids: vec![], until };
        assert_eq!(
            value(&pb::WatchFrame { frame: Some(pb::watch_frame::Frame::Result(result)), ..Default::default() }),
            json!({"matched": {"taskId": "t", "state": "dead", "at": -1}, "taskIds": [], "until": ["turn_complete", "dead"]})
        );
    }

    #[test]
    fn a_round_with_a_failure_is_partial() {
        use prost::Message;
        let is_partial = |failures| {
            let added = Some(pb::add_reply::Added::Round(pb::Round { failures, ..Default::default() }));
            Json::new(pb::AddReply::shape(), &pb::AddReply { added, ..Default::default() }.encode_to_vec()).is_partial()
        };
        assert!(is_partial(vec![pb::FailedSibling::default()]));
        assert!(!is_partial(vec![]));
    }
}
