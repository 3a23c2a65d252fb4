//! `audit.jsonl`: a line for each decision and each destructive act of this machine's hub and node.

use std::io::Write;

use bytes::Bytes;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use rove_proto::masking::Secrets;
use rove_proto::table::{FlagValue, Verb};
use rove_proto::wire;

use crate::basics::*;

const MAX_BYTES: u64 = 16 << 20;
const OLDER_FILES: usize = 8;

/// `detail` is an object. A line that cannot be written is logged, and stops nothing.
pub async fn record(home: &Home, event: &'static str, mut detail: Value) {
    let file = home.state("audit.jsonl");
    let write = move || {
        let mut line = json!({"audit": true, "at": time::iso(time::now()), "event": event});
        if let (Some(line), Some(detail)) = (line.as_object_mut(), detail.as_object_mut()) {
            line.append(detail);
        }
        if let Err(cause) = append(&file, &line) {
            tracing::warn!(event, "cannot write to {}: {cause}", file.display());
        }
        Ok(())
    };
    let _ = blocking(write).await;
}

/// Wraps a verb's work, to record it if it is destructive. Of its flags, only ids and switches are kept.
pub fn of_verb<T: Send, Work: Future<Output = Result<T>> + Send>(
    home: &Home,
    verb: &'static Verb,
    request: &Bytes,
    is_remote: bool,
    work: Work,
) -> impl Future<Output = Result<T>> + use<T, Work> {
    let (home, request) = (home.clone(), request.clone());
    async move {
        let outcome = work.await;
        if verb.destructive {
            let mut flags = Map::new();
            for (tag, value) in wire::fields(&request) {
                let Some(flag) = verb.flags.iter().find(|flag| flag.tag == tag) else { continue };
                let is_id = flag.name.ends_with("id") || ["task-ids", "group", "tab"].contains(&flag.name);
                match value {
                    wire::Value::Number(number) if matches!(flag.value, FlagValue::Bool) => {
                        flags.insert(flag.name.into(), json!(number != 0))
                    }
                    wire::Value::Number(number) => flags.insert(flag.name.into(), json!(number)),
                    wire::Value::Bytes(id) if is_id => {
                        flags.insert(flag.name.into(), json!(String::from_utf8_lossy(id)))
                    }
                    wire::Value::Bytes(_) => None,
                };
            }
            let error = outcome.as_ref().err().map(|error| error.code().name());
            let detail = json!({"verb": verb.name, "flags": flags, "from_another_machine": is_remote, "error": error});
            record(&home, "destructive_verb", detail).await;
        }
        outcome
    }
}

/// Masks the words of an error, which may quote anything.
pub fn failure(error: &rove_proto::Error) -> Value {
    let message: String = Secrets::default().mask(&error.message).chars().take(500).collect();
    json!({"code": error.code().name(), "message": message})
}

fn append(path: &Path, line: &Value) -> io::Result<()> {
    // Two processes write, and either may be the one to begin a new file.
    let turn = File::open(path.parent().unwrap_or(path))?;
    turn.lock()?;
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        FileRotate::new(path, AppendCount::new(OLDER_FILES), ContentLimit::None, Compression::None, None).rotate()?;
    }
    let mut file = File::options().create(true).append(true).open(path)?;
    let before = file.metadata()?.len();
    // On a full disk, half a line would spoil the next one too.
    file.write_all(format!("{line}\n").as_bytes()).inspect_err(|_| drop(file.set_len(before)))
}
