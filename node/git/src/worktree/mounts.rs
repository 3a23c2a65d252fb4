//! Finds the mounts inside a folder. Their files do not belong to the folder, so no walk or deletion enters them.

use crate::worktree::prelude::*;

/// The outermost mount points below `folder`, relative to it. Blocks.
pub(super) fn within(folder: &Path) -> Vec<PathBuf> {
    disk::outermost(at_or_below(folder).into_iter().filter(|point| point != Path::new("")).collect())
}

/// Blocks.
pub(super) fn is_mount_point(folder: &Path) -> bool {
    at_or_below(folder).contains(&PathBuf::new())
}

fn at_or_below(folder: &Path) -> Vec<PathBuf> {
    let folder = disk::real_place(folder);
    // Only this table shows a bind mount from the same disk.
    let mounted = match fs::read("/proc/self/mountinfo") {
        Ok(table) => mount_points(&table).collect(),
        Err(_) => on_other_devices(&folder),
    };
    let inside = mounted.iter().filter_map(|point| point.strip_prefix(&folder).ok());
    inside.filter(|point| folder.join(point).exists()).map(Path::to_owned).collect()
}

fn mount_points(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescape)
}

/// The table writes a space, a tab, a line break and a backslash as three octal digits after a backslash.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.extend(str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()));
        path.extend(rest);
    }
    path_from(&path)
}

fn on_other_devices(folder: &Path) -> Vec<PathBuf> {
    let device = |path: &Path| path.symlink_metadata().ok().filter(fs::Metadata::is_dir).map(|it| it.dev());
    let own = device(folder);
    let mut pending = vec![folder.to_owned()];
    let mut found = Vec::from_iter((own != folder.parent().and_then(device)).then(|| folder.to_owned()));
    while let Some(path) = pending.pop() {
        match device(&path) {
            None => {}
            other if other != own => found.push(path),
            Some(_) => pending.extend(disk::children(&path).unwrap_or_default().iter().map(fs::DirEntry::path)),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_names_are_read_back() {
        let table = b"36 35 98:0 /src /my\\040data/a\\134b rw - ext4 /dev/a rw\n37 35 0:5 / /dev rw - tmpfs x rw\n";
        assert_eq!(Vec::from_iter(mount_points(table)), [Path::new(r"/my data/a\b"), Path::new("/dev")]);
    }
}
