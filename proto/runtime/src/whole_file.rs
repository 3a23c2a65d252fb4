//! Writes a file so that a reader sees the old one or the new one.

use std::io::Write;

use crate::basics::*;

pub fn save_json(file: &Path, value: &impl Serialize) -> io::Result<()> {
    // The file may be a link into a dotfiles repository, and has to stay one.
    let target = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    replace_durably(&target, format!("{}\n", serde_json::to_string_pretty(value)?).as_bytes())
}

/// Makes the folder too. Only the user can read the file.
pub fn write_whole(file: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    Ok(draft(file, bytes)?.persist(file).map(drop)?)
}

/// Flushes the bytes to disk first. A link of that name is replaced, and not written through.
pub fn replace_durably(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft(file, bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(file).map(drop)?)
}

fn draft(file: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(bytes).map(|()| draft)
}
