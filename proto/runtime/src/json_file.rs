//! Writes a JSON file so that a reader sees the old one or the new one.

use std::io::Write;

use crate::basics::*;

pub fn save_json(file: &Path, value: &impl Serialize) -> io::Result<()> {
    // The file may be a link into a dotfiles repository, and has to stay one.
    let target = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let folder = target.parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", serde_json::to_string_pretty(value)?)?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}
