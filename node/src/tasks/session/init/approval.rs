//! Which init scripts may run: those of the user's own checkout, and those that they have approved.

use rove_proto::user_text;
use sha2::{Digest, Sha256};

use super::{SCRIPT, read};
use crate::tasks::prelude::*;

pub(super) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An approval is of one text, in one repository.
fn approval_file(home: &Home, repo: &Path, script_digest: &str) -> PathBuf {
    let name = digest([repo.as_os_str().as_bytes(), b"\0", script_digest.as_bytes()].concat());
    home.state("approved-scripts").join(name)
}

/// The digest of the script in the user's own checkout, with which their task on another machine may run it too.
pub(crate) async fn own_digest(home: &Home, repo: &Path) -> Option<String> {
    let script = read(&repo.join(SCRIPT)).await.ok()??;
    (!is_cloned_by_rove(home, repo).await).then(|| digest(script))
}

pub(crate) async fn record(home: &Home, repo: &Path, script_digest: &str) -> Result<()> {
    let file = approval_file(home, repo, script_digest);
    let saved = tokio::fs::create_dir_all(home.state("approved-scripts")).await;
    saved.and(tokio::fs::write(&file, "").await).describe(format_args!("write {}", file.display()))
}

pub(super) async fn may_run(home: &Home, git: &Git, repo: &Path, script: &str) -> bool {
    if script.trim().is_empty()
        || tokio::fs::try_exists(approval_file(home, repo, &digest(script))).await.unwrap_or(false)
    {
        return true;
    }
    if is_cloned_by_rove(home, repo).await {
        return false;
    }
    if read(&repo.join(SCRIPT)).await.is_ok_and(|own| own.as_deref() == Some(script)) {
        return true;
    }
    // The committed script counts too, since the user may be in the middle of changing theirs.
    let committed = git.read(repo, "cat-file").args(["blob", &format!("HEAD:{SCRIPT}")]).bytes().await;
    committed.is_ok_and(|saved| str::from_utf8(&saved).is_ok_and(|saved| user_text::clean(saved) == script))
}

/// Nobody has looked at what `--clone` fetched.
async fn is_cloned_by_rove(home: &Home, repo: &Path) -> bool {
    tokio::fs::canonicalize(home.state("repos")).await.is_ok_and(|clones| repo.starts_with(clones))
}
