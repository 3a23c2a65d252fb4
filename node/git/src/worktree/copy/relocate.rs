//! Fixes copied files that still point into the checkout that they came from, such as a Python environment.

use std::fs::{Metadata, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;

use rove_os::repoint::Repointing;

use crate::worktree::prelude::*;

const MAX_TEXT_BYTES: u64 = 16 << 20;
/// A file counts as binary if its first bytes, up to this many, contain a NUL.
const SAMPLE_BYTES: u64 = 4 << 10;

/// Re-points the links and the text files at or below `path`. Returns whether any led elsewhere. Blocks.
pub(super) fn relocate(path: &Path, moves: &Repointing) -> io::Result<bool> {
    let (mut pending, mut has_changed) = (vec![(path.to_owned(), false)], false);
    while let Some((path, is_packaged)) = pending.pop() {
        let Some(metadata) = path.symlink_metadata().if_found()? else { continue };
        if metadata.is_symlink() {
            has_changed |= relink(&path, moves)?;
        } else if metadata.is_dir() && !path.ends_with(".git") {
            let is_packaged = holds_packaged_files(&path, is_packaged);
            let children = disk::children(&path)?.into_iter();
            let worth_a_look = children.filter(|it| !is_packaged || it.file_type().is_ok_and(|kind| !kind.is_file()));
            pending.extend(worth_a_look.map(|entry| (entry.path(), is_packaged)));
        } else if metadata.is_file() {
            has_changed |= rewrite(&path, &metadata, moves)?;
        }
    }
    Ok(has_changed)
}

/// A package's own files come from a registry, so they contain no local path. Skipping them saves most of the reading.
fn holds_packaged_files(folder: &Path, is_in_a_package: bool) -> bool {
    let is_package = folder.parent().is_some_and(|it| it.ends_with("node_modules") || it.ends_with("site-packages"));
    let is_installers = folder.ends_with(".bin") || folder.as_os_str().as_bytes().ends_with(b"-info");
    (is_in_a_package || is_package) && !is_installers
}

fn relink(link: &Path, moves: &Repointing) -> io::Result<bool> {
    let Some(target) = moves.apply(fs::read_link(link)?.as_os_str().as_bytes()) else { return Ok(false) };
    fs::remove_file(link)?;
    symlink(std::ffi::OsString::from_vec(target), link).map(|()| true)
}

fn rewrite(path: &Path, metadata: &Metadata, moves: &Repointing) -> io::Result<bool> {
    if metadata.len() > MAX_TEXT_BYTES {
        return Ok(false);
    }
    let mut file = File::open(path)?;
    let mut text = Vec::new();
    file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut text)?;
    if text.contains(&0) {
        return Ok(false);
    }
    file.read_to_end(&mut text)?;
    let Some(moved) = moves.apply(&text).filter(|_| !text.contains(&0)) else { return Ok(false) };
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    fs::write(path, moved)?;
    file.set_modified(metadata.modified()?)?;
    fs::set_permissions(path, metadata.permissions()).map(|()| true)
}
