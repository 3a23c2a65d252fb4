//! Limits that every kind of input shares. `docs/limits.md` lists them with all the others.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::table::Flag;
use crate::wire::Value;

/// A title is in every row of `list`, and in every hub's mirror.
const MAX_TITLE_CHARS: usize = 1_000;
/// A name, an id or a path. Linux takes no longer path.
const MAX_NAME_BYTES: usize = 4_096;
/// Free text that is not a prompt. The kernel takes no more in one argument.
const MAX_TEXT_BYTES: usize = 128 << 10;
/// Flags and the items of their lists, in one call.
const MAX_VALUES: usize = 10_000;
/// Half of what the parser reads, which leaves room for the records that a value is stored in.
const MAX_JSON_DEPTH: usize = 64;
/// A file with an API key or a client secret.
pub const MAX_KEY_BYTES: usize = 16 << 10;

const FREE_TEXT: &str = "acceptance-criteria add after answer body command constraints context detail evidence next notes option \
     precheck query question report-summary script since summary text verification-commands";

/// `earlier` is how many values the request has before this one.
pub(crate) fn check_flag(flag: &Flag, value: Value<'_>, earlier: usize) -> Result<(), String> {
    if earlier >= MAX_VALUES {
        return Err(format!("--{} takes the call over the limit of {MAX_VALUES} values", flag.name));
    }
    let Value::Bytes(text) = value else { return Ok(()) };
    let most = match flag.name {
        // Only the limit on the whole request applies to these.
        _ if flag.file_flag.is_some() || flag.from_file => return Ok(()),
        "title" if crate::is_longer_than(&String::from_utf8_lossy(text), MAX_TITLE_CHARS) => {
            return Err(format!("--title is over the limit of {MAX_TITLE_CHARS} characters"));
        }
        name if FREE_TEXT.split(' ').any(|free| free == name) => MAX_TEXT_BYTES,
        _ => MAX_NAME_BYTES,
    };
    if text.len() > most { Err(format!("--{} is over the limit of {}", flag.name, size(most))) } else { Ok(()) }
}

/// Refuses JSON that could be parsed now, and not once it is part of something else. Other text passes.
pub fn check_depth(text: &str) -> Result<(), String> {
    fn is_within(value: &serde_json::Value, room: usize) -> bool {
        match value {
            serde_json::Value::Array(items) => room > 0 && items.iter().all(|item| is_within(item, room - 1)),
            serde_json::Value::Object(map) => room > 0 && map.values().all(|item| is_within(item, room - 1)),
            _ => true,
        }
    }
    let fits = match serde_json::from_str(text) {
        Ok(value) => is_within(&value, MAX_JSON_DEPTH),
        // Only building a value has a limit of its own, so JSON that can be skipped and has many brackets is too deep.
        Err(_) => {
            text.matches(['[', '{']).count() <= MAX_JSON_DEPTH
                || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
        }
    };
    if fits { Ok(()) } else { Err(format!("is nested deeper than the limit of {MAX_JSON_DEPTH} levels")) }
}

/// Stops at the first byte too many, so that an endless source is refused as quickly as a large one.
pub fn read(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(io::Error::other(format!("it is over the limit of {}", size(most))));
    }
    Ok(bytes)
}

pub fn read_file(file: &Path, most: usize) -> io::Result<Vec<u8>> {
    read(File::open(file)?, most)
}

pub fn read_text(file: &Path, most: usize) -> io::Result<String> {
    String::from_utf8(read_file(file, most)?)
        .map_err(|cause| io::Error::other(format!("it is not UTF-8 text: {cause}")))
}

pub fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}
