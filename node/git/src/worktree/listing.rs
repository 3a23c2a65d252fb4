//! Lists a worktree's files, refs and recent commits.

use crate::worktree::prelude::*;

const MAX_FILE_LIST_BYTES: usize = 4 << 20;
const MAX_REFS: usize = 2_000;
const MAX_COMMITS: usize = 50;

pub async fn files(worktree: &Repo) -> Result<pb::WorktreeFilesReply> {
    let list = worktree.read("ls-files").args(["-z", "--cached", "--others", "--exclude-standard"]);
    let listed = list.at_most(MAX_FILE_LIST_BYTES).await?;
    // A file in conflict is listed once for each side.
    let files: BTreeSet<_> = listed.records().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    Ok(pb::WorktreeFilesReply { files: files.into_iter().collect(), truncated: listed.is_cut.then_some(true) })
}

pub async fn refs(worktree: &Repo) -> Result<pb::WorktreeRefsReply> {
    let under = |prefix| newest_under(worktree, prefix);
    let (branches, remotes, tags, commits) =
        tokio::try_join!(under("refs/heads/"), under("refs/remotes/"), under("refs/tags/"), commits(worktree))?;
    let mut kinds = [branches, remotes, tags];
    let truncated = kinds.iter().any(|names| names.len() > MAX_REFS).then_some(true);
    kinds.iter_mut().for_each(|names| names.truncate(MAX_REFS));
    let [branches, remotes, tags] = kinds;
    Ok(pb::WorktreeRefsReply { branches, remotes, tags, commits, truncated })
}

/// Returns one more name than a reply shows, to reveal truncation. Aliases such as `origin/HEAD` are left out.
async fn newest_under(worktree: &Repo, prefix: &str) -> Result<Vec<String>> {
    let options = ["--sort=-creatordate", "--format=%(if)%(symref)%(then)%(else)%(refname:lstrip=2)%(end)"];
    let names = worktree.read("for-each-ref").args(options).args(["--", prefix]).lines().await?;
    Ok(names.into_iter().filter(|name| !name.is_empty()).take(MAX_REFS + 1).collect())
}

async fn commits(worktree: &Repo) -> Result<Vec<pb::CommitLine>> {
    let Some(tip) = worktree.tip("HEAD").await? else { return Ok(Vec::new()) };
    let log = worktree.read("log").args(["--no-show-signature", "-z", "--format=%H %<(500,trunc)%s"]);
    let log = log.args([&format!("--max-count={MAX_COMMITS}"), &tip, "--"]).at_most(1 << 20).await?;
    let parse = |record| {
        let line = String::from_utf8_lossy(record);
        let (sha, subject) = line.split_once(' ')?;
        Some(pb::CommitLine { sha: sha.to_owned(), subject: subject.trim_end().to_owned() })
    };
    Ok(log.records().filter_map(parse).collect())
}
