//! Reads the original Rove's files.

use rove_engines::history::mend;
use rove_proto::{limits, without_bom};
use rove_runtime::prelude::*;
use sha1::{Digest, Sha1};

const VERSION: u64 = 3;
const MAX_BYTES: usize = 64 << 20;

const NOT_IMPORTED: [(&str, &str); 3] =
    [("notes.json", "field notes"), ("gates.json", "gates"), ("plugins.json", "plugins")];

fn read(file: &Path) -> io::Result<Value> {
    Ok(serde_json::from_str(&mend(without_bom(&limits::read_text(file, MAX_BYTES)?).as_bytes()))?)
}

/// Blocks.
pub(super) fn tasks(home: &Home) -> Result<Vec<Value>> {
    let file = home.state("tasks.json");
    if !file.exists() && ["automations.json", "issues.json"].iter().any(|other| home.state(other).exists()) {
        return Ok(Vec::new());
    }
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new(Code::BadArgs, format!("cannot import from {}: {why}", file.display()))
    };
    let mut saved = read(&file).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => refuse(&"there is no such file").hint("If its home is elsewhere, set ROVE_HOME_DIR."),
        _ => refuse(&cause),
    })?;
    let version = saved["version"].clone();
    match saved.get_mut("tasks").map(Value::take) {
        Some(Value::Array(tasks)) if version.as_f64() == Some(VERSION as f64) => Ok(tasks),
        Some(Value::Array(_)) => Err(refuse(&format!("its version is {version}, and only {VERSION} can be read"))),
        _ => Err(refuse(&"it has no list of tasks")),
    }
}

/// Reads the named records of a file, which holds them as a list or a map, under `key` or at the top level. Blocks.
pub(super) fn collection(home: &Home, file: &str, key: &str) -> Result<Vec<(String, Value)>> {
    let mut saved = match read(&home.state(file)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        saved => saved.map_err(|cause| super::skip(format!("it cannot be read: {cause}")))?,
    };
    match saved.get_mut(key).map(Value::take).unwrap_or(saved) {
        Value::Array(rows) => Ok(rows.into_iter().map(|row| (String::new(), row)).collect()),
        Value::Object(rows) => Ok(rows.into_iter().filter(|(name, _)| name != "version").collect()),
        _ => Err(super::skip("it holds no records")),
    }
}

/// Names the kinds of data that the original Rove has and that are not imported. Blocks.
pub(super) fn not_imported(home: &Home) -> Vec<String> {
    fn has_entries(value: &Value) -> bool {
        match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(map) => map.values().any(has_entries),
            _ => false,
        }
    }
    let holds_any = |name: &str| match read(&home.state(name)) {
        Ok(saved) => has_entries(&saved),
        Err(cause) => cause.kind() != ErrorKind::NotFound,
    };
    NOT_IMPORTED.iter().filter(|(name, _)| holds_any(name)).map(|(name, what)| format!("{what} ({name})")).collect()
}

/// Whether the original Rove has run the init script successfully in this worktree.
pub(super) async fn was_set_up(home: &Home, worktree: &Path) -> bool {
    let digest = Sha1::digest(worktree.as_os_str().as_encoded_bytes());
    let marker = home.state("worktree-init").join(hex::encode(&digest[..8]));
    let status = rove_proto::blocking(move || Ok(limits::read_text(&marker, 64))).await;
    matches!(status, Ok(Ok(status)) if ["", "0"].contains(&status.trim()))
}
