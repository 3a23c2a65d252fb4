//! Answers Claude Code's folder-trust question ahead of time. Trusting a repository covers its worktrees.

use std::thread;
use std::time::Instant;

use rove_runtime::prelude::*;
use rove_runtime::save_json;

use crate::files::{child, object, read_config};

const ACCEPTED: &str = "hasTrustDialogAccepted";
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// Adds `repo` to the trusted folders in `file`, and changes nothing else there.
pub(super) fn record(file: &Path, repo: &Path) -> io::Result<()> {
    let repo = repo.to_string_lossy();
    if read_config(file)?["projects"][&*repo][ACCEPTED] == true {
        return Ok(());
    }
    with_lock(file, || {
        let mut config = read_config(file)?;
        object(child(child(&mut config, "projects")?, &repo)?)?.insert(ACCEPTED.to_owned(), true.into());
        save_json(file, &config)
    })
}

/// Claude Code locks the file by making a folder beside it.
fn with_lock(file: &Path, edit: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (lock, asked) = (file.with_added_extension("lock"), Instant::now());
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    while let Err(cause) = fs::create_dir(&lock) {
        if cause.kind() != ErrorKind::AlreadyExists || asked.elapsed() > LOCK_TIMEOUT {
            return Err(io::Error::other(format!("cannot lock it: {cause}")));
        }
        thread::sleep(Duration::from_millis(10));
    }
    edit().and(fs::remove_dir(lock))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn trust_is_added_beside_what_was_there_and_a_broken_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(".claude.json");
        fs::write(&file, r#"{"theme":"dark","projects":{"/repo":{"cost":2}}}"#).unwrap();
        record(&file, Path::new("/repo")).unwrap();
        assert_eq!(
            read_config(&file).unwrap(),
            json!({"theme": "dark", "projects": {"/repo": {"cost": 2, ACCEPTED: true}}})
        );

        fs::write(&file, r#"{"projects": []}"#).unwrap();
        assert!(record(&file, Path::new("/repo")).is_err());
        assert_eq!(fs::read_to_string(&file).unwrap(), r#"{"projects": []}"#);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "the lock is released");
    }
}
