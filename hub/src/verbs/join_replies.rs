//! Merges several machines' replies into one, by the rules that the reply's message declares.

use prost::encoding::{self, WireType};
use rove_proto::table::{Field, Kind, Presence, Shape};
use rove_proto::wire::{self, Value};

/// One machine's reply.
pub(crate) struct MachineReply<'a> {
    /// `None` for this machine.
    pub machine: Option<&'a str>,
    pub bytes: &'a [u8],
}

/// Lists are joined and totals are added up. Any other field comes from the first reply.
pub(crate) fn join(shape: &Shape, parts: &[MachineReply<'_>]) -> Vec<u8> {
    let mut joined = Vec::new();
    for field in shape.fields {
        match field.kind {
            Kind::Object(row) if field.is_list() => put_rows(&mut joined, field, row, parts),
            Kind::Object(inner) if list_in(field).is_some() => {
                let lists: Vec<_> = parts.iter().filter_map(|part| part.inner(field)).collect();
                if !lists.is_empty() {
                    wire::put_parts(&mut joined, field.tag, &[&join(inner, &lists)]);
                }
            }
            _ if field.total => {
                if let Some(sum) = total(field, parts) {
                    wire::put_number(&mut joined, field.tag, sum);
                }
            }
            _ => {
                let taken = if field.is_list() { parts.len() } else { 1 };
                for value in parts.iter().take(taken).flat_map(|part| values(part.bytes, field)) {
                    put(&mut joined, field, value);
                }
            }
        }
    }
    joined
}

/// The field itself if it is a list, or the list that it wraps in order to be nullable.
pub(crate) fn list_in(field: &Field) -> Option<&Field> {
    match field.kind {
        _ if field.is_list() => Some(field),
        Kind::Object(Shape { unwrap: true, fields: [only], .. }) if only.is_list() => Some(only),
        _ => None,
    }
}

impl MachineReply<'_> {
    fn inner(&self, field: &Field) -> Option<Self> {
        match values(self.bytes, field).last()? {
            Value::Bytes(bytes) => Some(Self { bytes, ..*self }),
            Value::Number(_) => None,
        }
    }

    /// The key of a list that is null in this reply but not in another, so that joining them would hide the
    /// null.
    pub(crate) fn hidden_null(&self, shape: &Shape, all: &[Self]) -> Option<&'static str> {
        let is_hidden = |field: &&Field| {
            field.presence == Presence::Nullable
                && list_in(field).is_some()
                && self.inner(field).is_none()
                && all.iter().any(|other| other.inner(field).is_some())
        };
        shape.fields.iter().find(is_hidden).map(|field| field.key)
    }
}

fn values<'a>(message: &'a [u8], field: &Field) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let wanted = field.tag;
    wire::fields(message).filter(move |(tag, _)| *tag == wanted).map(|(_, value)| value)
}

fn put_rows(joined: &mut Vec<u8>, field: &Field, row: &Shape, parts: &[MachineReply<'_>]) {
    let mut rows = Vec::new();
    for part in parts {
        for value in values(part.bytes, field) {
            if let Value::Bytes(bytes) = value {
                rows.push(MachineReply { bytes, ..*part });
            }
        }
    }
    if let Some(order) = field.order
        && let Some(key) = row.field(order.trim_start_matches('-'))
    {
        rows.sort_by(|one, other| {
            let rising = sort_key(one.bytes, key).cmp(&sort_key(other.bytes, key));
            if order.starts_with('-') { rising.reverse() } else { rising }
        });
    }
    for MachineReply { machine, bytes } in rows {
        let mut label = Vec::new();
        if let Some((key, machine)) = row.field("machine").zip(machine) {
            wire::put_text(&mut label, key.tag, machine);
        }
        wire::put_parts(joined, field.tag, &[bytes, &label]);
    }
}

/// Null comes before any value.
fn sort_key<'a>(row: &'a [u8], key: &Field) -> Option<(u64, &'a [u8])> {
    values(row, key).last().map(|value| match value {
        Value::Number(number) => (number, &[][..]),
        Value::Bytes(text) => (0, text),
    })
}

fn total(field: &Field, parts: &[MachineReply<'_>]) -> Option<u64> {
    let share = |part: &MachineReply<'_>| match values(part.bytes, field).last() {
        Some(Value::Number(number)) => Some(number),
        _ => (field.presence == Presence::Always).then_some(0),
    };
    parts.iter().try_fold(0, |sum: u64, part| Some(sum.saturating_add(share(part)?)))
}

fn put(joined: &mut Vec<u8>, field: &Field, value: Value<'_>) {
    match (field.kind, value) {
        (_, Value::Number(number)) => wire::put_number(joined, field.tag, number),
        (Kind::Real, Value::Bytes(bytes)) if !field.is_list() => {
            encoding::encode_key(field.tag, WireType::SixtyFourBit, joined);
            joined.extend_from_slice(bytes);
        }
        (_, Value::Bytes(bytes)) => wire::put_parts(joined, field.tag, &[bytes]),
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use rove_proto::pb;
    use rove_proto::table::Shaped;

    use super::*;

    fn joined<M: Shaped + Default>(here: &M, far: &M) -> M {
        let (here, far) = (here.encode_to_vec(), far.encode_to_vec());
        let parts = [MachineReply { machine: None, bytes: &here }, MachineReply { machine: Some("b"), bytes: &far }];
        M::decode(&join(M::shape(), &parts)[..]).unwrap()
    }

    #[test]
    fn rows_are_sorted_and_labelled_and_a_total_is_null_if_any_share_is() {
        let usage = |sizes: &[Option<u64>]| pb::WorktreeUsageReply {
            tasks: sizes.iter().map(|&bytes| pb::TaskUsage { bytes, ..Default::default() }).collect(),
            bytes: sizes.iter().copied().sum(),
            ignored_bytes: Some(2),
            ..Default::default()
        };

        let all = joined(&usage(&[Some(5), None]), &usage(&[Some(9), Some(0)]));

        let rows: Vec<_> = all.tasks.iter().map(|row| (row.bytes, row.machine.as_deref())).collect();
        assert_eq!(rows, [(Some(9), Some("b")), (Some(5), None), (Some(0), Some("b")), (None, None)]);
        assert_eq!((all.bytes, all.ignored_bytes), (None, Some(4)));
    }

    #[test]
    fn a_list_that_is_null_everywhere_stays_null_and_one_machines_null_is_noticed() {
        let unknown = pb::PtyListReply::default();
        let sessions = Some(pb::PtySessions { sessions: vec![Default::default()] });
        let known = pb::PtyListReply { pid: Some(7), sessions, ..Default::default() };

        assert_eq!(joined(&unknown, &unknown).sessions, None);
        let all = joined(&unknown, &known);
        assert_eq!((all.pid, all.sessions.unwrap().sessions[0].machine()), (None, "b"));

        let known = known.encode_to_vec();
        let parts = [MachineReply { machine: None, bytes: &[] }, MachineReply { machine: Some("b"), bytes: &known }];
        let hidden = parts.each_ref().map(|part| part.hidden_null(pb::PtyListReply::shape(), &parts));
        assert_eq!(hidden, [Some("sessions"), None]);
    }
}
