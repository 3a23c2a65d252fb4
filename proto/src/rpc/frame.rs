//! The replies of a streaming verb. All number their cases alike, so a client needs no code for any one of them.

use crate::wire::{self, Value};

const ITEM: u32 = 1;
const RESULT: u32 = 2;
const NOTICE: u32 = 3;
const RESUME: u32 = 4;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A line of output.
    Item,
    /// The last line.
    Result,
    /// A line for stderr.
    Notice(&'a str),
}

impl<'a> Frame<'a> {
    /// `None` for a case that only a newer build knows.
    pub fn of(reply: &'a [u8]) -> Option<Self> {
        wire::fields(reply).find_map(|field| match field {
            (ITEM, _) => Some(Self::Item),
            (RESULT, _) => Some(Self::Result),
            (NOTICE, Value::Bytes(text)) => str::from_utf8(text).ok().map(Self::Notice),
            _ => None,
        })
    }

    /// The request that goes on after this reply, if it has one.
    pub fn resume(reply: &[u8]) -> Option<&[u8]> {
        wire::fields(reply).find_map(|field| match field {
            (RESUME, Value::Bytes(request)) => Some(request),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::VERBS;

    #[test]
    fn every_streaming_verb_numbers_its_frames_alike() {
        for verb in VERBS.iter().filter(|verb| verb.streams) {
            let printed: Vec<_> = verb.reply.fields.iter().map(|field| (field.tag, field.key == "result")).collect();
            assert_eq!(printed, [(ITEM, false), (RESULT, true)], "{}", verb.name);
        }
    }
}
