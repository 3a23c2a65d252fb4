//! Gets commits from elsewhere: by cloning, or as packs that are streamed and never held whole.

use async_stream::try_stream;
use rove_proto::targets::is_commit_id;
use rove_runtime::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::quarantine::Quarantine;
use crate::{Git, Repo};

const CHUNK_BYTES: usize = 128 << 10;
/// How many commits are offered as common history. With too few, the only harm is that more history is sent.
const MAX_HAVES: &str = "--max-count=512";
/// `--all` also reads the HEAD of each worktree, and fails on one that is being made.
const ALL_REFS: &str = "--glob=refs/*";

/// `progress` gets each line that git prints on the way.
pub async fn clone(git: &Git, url: &str, into: &Path, progress: impl FnMut(&str) + Send) -> Result<()> {
    let command = git.write(into.parent().unwrap_or(into), "clone").args(["--progress", "--", url]).arg(into);
    command.start(false).await?.finish(progress).await
}

/// Safe to repeat. It takes no hook from the user's templates.
pub async fn init(git: &Git, root: &Path, name: &str, email: &str) -> Result<()> {
    git.write(root, "init").args(["--quiet", "--template="]).run().await?;
    for (key, value) in [("user.name", name), ("user.email", email)] {
        git.write(root, "config").args(["--", key, value]).run().await?;
    }
    Ok(())
}

/// Checks an id, because ids come from another machine and go on command lines.
fn checked(commit: &str) -> Result<&str> {
    match is_commit_id(commit) {
        true => Ok(commit),
        false => Err(Error::new(Code::BadRef, format!("{commit:?} is not a commit's id"))),
    }
}

impl Repo {
    /// Whether the commit is here with all that it refers to.
    pub async fn has_history_of(&self, commit: &str) -> Result<bool> {
        if self.tip("HEAD").await?.as_deref() == Some(checked(commit)?) {
            return Ok(true);
        }
        let walk = self.read("rev-list").args(["--quiet", "--objects", commit, "--not", ALL_REFS, "--"]);
        Ok(walk.output().await?.status.success())
    }

    /// The newest commits here.
    pub async fn haves(&self) -> Result<Vec<String>> {
        let recent = self.read("rev-list").args([MAX_HAVES, ALL_REFS, "--"]).lines();
        let (mut haves, head) = tokio::try_join!(recent, self.tip("HEAD"))?;
        haves.extend(head);
        Ok(haves)
    }

    /// Whether a remote-tracking branch holds the commit.
    pub async fn is_pushed(&self, commit: &str) -> Result<bool> {
        let unpushed = self.read("rev-list").args(["--max-count=1", checked(commit)?, "--not", "--remotes", "--"]);
        Ok(unpushed.text().await?.is_empty())
    }

    /// The history of `commit`, less that of `haves`.
    pub fn read_pack(self, commit: String, haves: Vec<String>) -> impl Stream<Item = Result<Vec<u8>>> {
        try_stream! {
            let haves = haves.iter().map(|have| checked(have)).collect::<Result<Vec<_>>>()?;
            let known = self.read("rev-list").args(["--ignore-missing", "--no-walk"]).args(haves).arg("--").lines();
            let excluded: String = known.await.unwrap_or_default().iter().map(|have| format!("^{have}\n")).collect();
            let commit = checked(&commit)?;
            let revisions = format!("{commit}\n{excluded}");

            let options = ["--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet"];
            let mut git = self.read("pack-objects").args(options).start(true).await?;
            git.stdin()?.write_all(revisions.as_bytes()).await.describe("ask git for a pack")?;
            let mut pack = git.stdout()?;
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                if pack.read_buf(&mut chunk).await.describe("read git's pack")? == 0 {
                    break;
                }
                yield chunk;
            }
            git.finish(|_| {}).await?;
        }
    }

    /// Stores a pack, which has to complete the history of `commit`.
    pub async fn write_pack(&self, commit: &str, pack: impl Stream<Item = Vec<u8>> + Unpin) -> Result<()> {
        self.write_pack_with(&[], commit, pack).await
    }

    /// Like [`Self::write_pack`], with `options` for `git index-pack`.
    pub(crate) async fn write_pack_with(
        &self,
        options: &[&str],
        commit: &str,
        mut pack: impl Stream<Item = Vec<u8>> + Unpin,
    ) -> Result<()> {
        let objects = self.common_dir().join("objects");
        let quarantine = blocking(move || Quarantine::open(objects).describe("make room for the commits")).await?;
        let index = self.write("index-pack").env("GIT_OBJECT_DIRECTORY", quarantine.path());
        let mut git = index.args(["--stdin", "--fix-thin"]).args(options).start(true).await?;
        let mut stdin = git.stdin()?;
        let feed = async move {
            // If git stops reading, its exit status says why.
            while let Some(chunk) = pack.next().await
                && stdin.write_all(&chunk).await.is_ok()
            {}
        };
        let ((), indexed) = tokio::join!(feed, git.finish(|_| {}));
        blocking(move || indexed.and_then(|()| quarantine.admit().describe("store the commits"))).await?;
        if !self.has_history_of(commit).await? {
            let message = format!("the commits that arrived do not make up the whole history of {commit}");
            return Err(Error::new(Code::TransferFailed, message).hint("If the sending clone is shallow, deepen it."));
        }
        Ok(())
    }

    pub async fn point_ref_at(&self, full_name: &str, commit: &str) -> Result<()> {
        if self.tip(full_name).await?.as_deref() == Some(commit) {
            return Ok(());
        }
        self.write("update-ref").args([full_name, checked(commit)?]).run().await
    }

    /// Makes a branch that another machine has at `commit`, unless it is here, or origin's already holds that commit.
    pub async fn copy_branch(&self, name: &str, commit: &str) -> Result<()> {
        let _guard = self.lock(super::Lock::Worktrees).await;
        let upstream = format!("refs/remotes/origin/{name}");
        let pushed = self.tip(&upstream).await?;
        let is_pushed = match &pushed {
            Some(tip) => self.ahead_behind(checked(commit)?, tip).await?.0 == 0,
            None => false,
        };
        if is_pushed || self.has_branch(name).await? {
            return Ok(());
        }
        self.write("branch").args(["--no-track", "--", name, checked(commit)?]).run().await?;
        match pushed {
            Some(_) => self.write("branch").args(["--set-upstream-to", &upstream, "--", name]).run().await,
            None => Ok(()),
        }
    }

    /// Whether a remote's branch, such as `origin/main`, has the commit. If the copy here does not, the remote is
    /// asked.
    pub async fn remote_has(&self, tracking: &str, commit: &str) -> Result<bool> {
        if let Some(known) = self.tip(&format!("refs/remotes/{tracking}")).await?
            && self.reaches(&known, checked(commit)?).await
        {
            return Ok(true);
        }
        // The name may come from another machine, and git would take an unknown one for a path or a URL.
        let remotes = self.read("remote").lines().await?;
        let named = tracking.split_once('/').filter(|(remote, _)| remotes.iter().any(|known| known == remote));
        let Some((remote, branch)) = named else { return Ok(false) };
        let full_name = format!("refs/heads/{branch}");
        let listed = self.read("ls-remote").args(["--", remote, full_name.as_str()]).lines().await?;
        let tip = listed.iter().find_map(|line| line.strip_suffix(full_name.as_str())?.strip_suffix('\t'));
        let Some(tip) = tip else { return Ok(false) };
        if !self.has_history_of(tip).await? {
            self.fetch_objects(remote, &full_name).await?;
        }
        Ok(self.reaches(tip, checked(commit)?).await)
    }
}
