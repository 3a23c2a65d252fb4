//! Writes the files that Rove hands to an engine, and edits the engine's own config files.

use rove_proto::without_bom;
use rove_runtime::prelude::*;
use sha2::{Digest, Sha256};

/// Holds every folder that [`write_folder`] makes.
pub(super) fn root(home: &Home) -> PathBuf {
    home.state("engine-files")
}

/// Writes these files to a folder named after their contents, so that no launch changes what a running engine reads.
pub(super) fn write_folder(home: &Home, files: &[(&str, &str)]) -> Result<String> {
    let folder = root(home).join(short_hash(&json!(files).to_string()));
    for (name, text) in files {
        let file = folder.join(name);
        if !fs::read(&file).is_ok_and(|present| present == text.as_bytes()) {
            rove_runtime::write_whole(&file, text.as_bytes()).describe(format_args!("write {}", file.display()))?;
        }
    }
    Ok(folder.to_string_lossy().into_owned())
}

/// Writes one file in the same way, and returns its path.
pub(super) fn write_file(home: &Home, name: &str, text: &str) -> Result<String> {
    Ok(format!("{}/{name}", write_folder(home, &[(name, text)])?))
}

/// Whether a setting names one of these files. A caller inside another task's engine passes that engine's variables on.
pub(super) fn is_written_by_rove(home: &Home, setting: &str) -> bool {
    setting.contains(&*root(home).to_string_lossy())
}

/// The first 12 hex digits of the SHA-256.
pub(super) fn short_hash(text: &str) -> String {
    Sha256::digest(text).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn rove_program(home: &Home) -> String {
    home.bin().join("rove").to_string_lossy().into_owned()
}

/// The shell line that passes a hook's event on to Rove.
pub(super) fn hook_command(home: &Home) -> String {
    format!("{} hook", shlex::try_quote(&rove_program(home)).unwrap_or("rove".into()))
}

/// Reads an engine's JSON file, which may be missing or begin with `//` lines.
pub(super) fn read_config(file: &Path) -> io::Result<Value> {
    let Some(text) = fs::read_to_string(file).if_found()? else { return Ok(json!({})) };
    let lines = without_bom(&text).split_inclusive('\n').skip_while(|line| line.starts_with("//"));
    Ok(serde_json::from_str(&lines.collect::<String>())?)
}

fn unknown_layout() -> io::Error {
    io::Error::other("its layout is not the one that Rove knows")
}

pub(super) fn object(value: &mut Value) -> io::Result<&mut Map<String, Value>> {
    value.as_object_mut().ok_or_else(unknown_layout)
}

pub(super) fn child<'a>(value: &'a mut Value, key: &str) -> io::Result<&'a mut Value> {
    Ok(object(value)?.entry(key).or_insert_with(|| json!({})))
}

pub(super) fn list<'a>(value: &'a mut Value, key: &str) -> io::Result<&'a mut Vec<Value>> {
    object(value)?.entry(key).or_insert_with(|| json!([])).as_array_mut().ok_or_else(unknown_layout)
}

/// The entries of a folder that were written at or after `since`, in epoch milliseconds, newest first.
pub(super) fn written_since(folder: &Path, since: i64) -> Vec<PathBuf> {
    let dated = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let written = jiff::Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok()?.as_millisecond();
        (written >= since).then(|| (std::cmp::Reverse(written), entry.path()))
    });
    let mut dated: Vec<_> = dated.collect();
    dated.sort();
    dated.into_iter().map(|(_, path)| path).collect()
}
