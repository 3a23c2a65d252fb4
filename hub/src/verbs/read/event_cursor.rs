//! The cursor of `events`: how far each node's log has been read.

use std::fmt::{self, Display};
use std::str::FromStr;

use rove_runtime::prelude::*;

const START: &str = "ev1";
/// Marks the end, so that a cursor that was cut short is refused and not taken for an earlier one.
const END: &str = ".z";

/// The keys are node ids. Unlike an alias, a node id is the same on every hub, and changes with a new store.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct EventCursor(BTreeMap<String, u64>);

impl EventCursor {
    pub(crate) fn get(&self, node: &str) -> Option<u64> {
        self.0.get(node).copied()
    }

    pub(crate) fn set(&mut self, node: &str, seq: u64) {
        self.0.insert(node.to_owned(), seq);
    }
}

impl Display for EventCursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(START)?;
        self.0.iter().try_for_each(|(node, seq)| write!(out, ".{node}-{seq:x}"))?;
        out.write_str(END)
    }
}

impl FromStr for EventCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let place = |part: &str| {
            let (node, seq) = part.rsplit_once('-')?;
            Some((node.to_owned(), u64::from_str_radix(seq, 16).ok()?))
        };
        let mut parts = text.strip_suffix(END).unwrap_or_default().split('.');
        let places = (parts.next() == Some(START)).then(|| parts.map(place).collect::<Option<_>>()).flatten();
        places.map(Self).ok_or_else(|| {
            Error::new(Code::CursorInvalid, "--since takes a cursor that `events` printed")
                .hint("Leave it out to start from the oldest events that are kept.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_event_cursors() {
        let samples = ["ev1.z", "ev1.01ARZ3NDEKTSV4RRFFQ69G5FAV-1f.B-0.z"];
        rove_fuzz::check(&samples, &[START, END, ".", "-", "+", "ffffffffffffffff", ".A-1"], |bytes| {
            match String::from_utf8_lossy(bytes).parse::<EventCursor>() {
                Ok(cursor) => assert_eq!(cursor.to_string().parse(), Ok(cursor)),
                Err(refusal) => assert_eq!(refusal.code(), Code::CursorInvalid),
            }
        });
    }

    #[test]
    fn a_cursor_reads_back_whole_or_not_at_all() {
        let mut cursor = EventCursor::default();
        assert_eq!(cursor.to_string().parse(), Ok(cursor.clone()));
        cursor.set("A", 0);
        cursor.set("B", u64::MAX);
        let text = cursor.to_string();
        assert_eq!(text.parse(), Ok(cursor));
        assert!((0..text.len()).all(|length| text[..length].parse::<EventCursor>().is_err()));
    }
}
