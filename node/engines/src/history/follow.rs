//! Picks out the transcript records that show an engine's state.

use rove_runtime::prelude::*;

use super::message::clip_strings;
use super::transcript::Transcript;

const MAX_LOOK_BACK_BYTES: u64 = 8 << 20;

/// Visits each complete line after `offset` that contains one of the `needles`.
///
/// Returns the offset after the last complete line, which is less than `offset` if the file has shrunk.
pub fn records_after(file: &Path, mut offset: u64, needles: &[&str], mut each: impl FnMut(Value)) -> io::Result<u64> {
    let mut transcript = Transcript::open(file)?;
    while let Some(line) = transcript.line_at(offset)? {
        if let Some(mut record) = transcript.record(&line, needles)? {
            clip_strings(&mut record);
            each(record);
        }
        offset = line.end;
    }
    Ok(transcript.end())
}

/// The newest record that has one of the needles and is accepted, if it is near the end of the file.
pub(crate) fn last_record(
    file: &Path,
    needles: &[&str],
    mut accept: impl FnMut(&Value) -> bool,
) -> io::Result<Option<Value>> {
    let mut transcript = Transcript::open(file)?;
    let mut offset = transcript.end();
    let floor = offset.saturating_sub(MAX_LOOK_BACK_BYTES);
    while let Some(line) = transcript.line_before(offset, floor)? {
        if let Some(mut record) = transcript.record(&line, needles)? {
            clip_strings(&mut record);
            if accept(&record) {
                return Ok(Some(record));
            }
        }
        offset = line.start;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;
    use tempfile::NamedTempFile;

    use super::*;
    use crate::history::message::MAX_CHARS;

    fn follow(file: &NamedTempFile, offset: u64) -> (Vec<Value>, u64) {
        let mut seen = Vec::new();
        let next = records_after(file.path(), offset, &["turn"], |record| seen.push(record["turn"].clone())).unwrap();
        (seen, next)
    }

    #[test]
    fn a_torn_line_is_seen_once_it_is_whole() {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(b"{\"turn\":1}\n{\"other\":0}\nturn?\n{\"turn\"").unwrap();
        let (seen, next) = follow(&file, 0);
        assert_eq!(seen, [1]);

        file.write_all(b":2}\n").unwrap();
        let (seen, next) = follow(&file, next);
        assert_eq!(seen, [2]);
        assert_eq!(follow(&file, next), (vec![], next));
        assert_eq!(follow(&file, u64::MAX), (vec![], next));
    }

    #[test]
    fn long_strings_are_clipped() {
        let mut file = NamedTempFile::new().unwrap();
        writeln!(file, "{{\"turn\":\"{}\"}}", "x".repeat(1 << 20)).unwrap();
        assert_eq!(follow(&file, 0).0, ["x".repeat(MAX_CHARS)]);
    }

    #[test]
    fn the_last_record_is_sought_only_near_the_end() {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(b"{\"turn\":1}\n{\"turn\":2}\n{\"turn\":3}\n").unwrap();
        let early = |file: &Path| last_record(file, &["turn"], |record| record["turn"] != 3).unwrap();
        assert_eq!(early(file.path()), Some(json!({"turn": 2})));

        writeln!(file, "{}", " ".repeat(MAX_LOOK_BACK_BYTES as usize)).unwrap();
        assert_eq!(early(file.path()), None);
    }
}
