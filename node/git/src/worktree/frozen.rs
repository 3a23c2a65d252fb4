//! Copies changed files as they are now. Copying is far quicker than storing, so storing can then run while the files
//! change.

use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, symlink};

use crate::worktree::prelude::*;

const ATTRIBUTES: &str = ".gitattributes";

/// Copies the `paths` that are files or links, and the attributes that say how git stores them. Returns their size.
/// Blocks.
pub(super) fn copy(root: &Path, paths: &[PathBuf], to: &Path) -> io::Result<u64> {
    let mut folders = BTreeSet::from([Path::new("")]);
    // A folder sorts after its parent, so one that lies behind a link is never reached.
    for folder in paths.iter().flat_map(|path| path.ancestors().skip(1)).collect::<BTreeSet<_>>() {
        let is_reached = folder.parent().is_some_and(|parent| folders.contains(parent));
        if is_reached && root.join(folder).symlink_metadata().is_ok_and(|found| found.is_dir()) {
            folders.insert(folder);
        }
    }
    // No folder may exist yet, because a filter in a sandbox could have put a link in its place.
    folders.iter().try_for_each(|folder| fs::create_dir(to.join(folder).components().as_path()))?;

    let attributes: Vec<_> = folders.iter().map(|folder| folder.join(ATTRIBUTES)).collect();
    let is_reached = |path: &&PathBuf| path.parent().is_some_and(|parent| folders.contains(parent));
    let mut bytes = 0;
    for path in paths.iter().chain(&attributes).filter(is_reached).collect::<BTreeSet<_>>() {
        let from = root.join(path);
        match if disk::is_file(&from) { copy_one(&from, &to.join(path)) } else { Ok(0) } {
            Ok(copied) => bytes += copied,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
        }
    }
    Ok(bytes)
}

fn copy_one(from: &Path, to: &Path) -> io::Result<u64> {
    if from.is_symlink() {
        return symlink(fs::read_link(from)?, to).map(|()| 0);
    }
    let file = rove_os::sandbox::open(from)?;
    let found = file.metadata()?;
    let mut copy =
        File::options().write(true).create_new(true).mode(found.permissions().mode() & 0o100 | 0o600).open(to)?;
    // Stop at the current size, because a log that is being written may never end.
    io::copy(&mut file.take(found.len()), &mut copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_keep_their_kind_and_nothing_is_reached_through_a_link() {
        let top = tempfile::tempdir().unwrap();
        let [root, outside, to] = ["root", "outside", "to"].map(|name| top.path().join(name));
        fs::create_dir_all(root.join("bin")).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("secret"), "no").unwrap();
        symlink(&outside, root.join("link")).unwrap();
        fs::write(root.join("bin/run"), "yes").unwrap();
        fs::set_permissions(root.join("bin/run"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(root.join("bin/.gitattributes"), "* text").unwrap();

        copy(&root, &["bin/run", "link/secret", "gone/file", "bin"].map(PathBuf::from), &to).unwrap();

        let copied = disk::files_within(&to, "".as_ref(), &[]).unwrap();
        assert_eq!(BTreeSet::from_iter(copied), ["bin/.gitattributes", "bin/run"].map(PathBuf::from).into());
        assert_eq!(to.join("bin/run").metadata().unwrap().permissions().mode() & 0o100, 0o100);

        let again = top.path().join("again");
        copy(&root, &["link", "link/secret"].map(PathBuf::from), &again).unwrap();
        assert_eq!(fs::read_link(again.join("link")).unwrap(), outside);
        assert!(copy(&root, &["bin/run".into()], &root.join("link")).is_err() && !outside.join("bin").exists());
    }
}
