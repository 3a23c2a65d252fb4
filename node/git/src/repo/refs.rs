//! Reads branches, and resolves names to commits. Commits are full hexadecimal ids.

use git2::{ErrorCode, Oid};
use rove_runtime::prelude::*;

use super::Lock;
use crate::Repo;

/// A file name may have 255 bytes, and git adds `.lock`.
const MAX_SEGMENT_BYTES: usize = 250;

#[derive(Debug, Clone, PartialEq)]
pub struct StartPoint {
    pub commit: String,
    /// What to measure against later: a branch, tag or remote branch, or else the commit.
    pub name: String,
}

#[derive(Debug, PartialEq)]
pub struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
}

impl Repo {
    pub async fn head(&self) -> Result<Head> {
        let read = |repo: &git2::Repository| Ok(repo.find_reference("HEAD")?.symbolic_target()?.map(str::to_owned));
        let target = match self.in_process(read).await {
            Some(target) => target,
            None => self.read("symbolic-ref").args(["--quiet", "HEAD"]).optional_text().await?,
        };
        let branch = target.and_then(|target| target.strip_prefix("refs/heads/").map(str::to_owned));
        Ok(Head { branch, commit: self.tip("HEAD").await? })
    }

    /// Reads the HEAD of one of this repository's worktrees without starting a process. On `None`, ask the program.
    pub(crate) async fn head_of(&self, worktree: &Path) -> Option<Head> {
        rove_os::sandbox::SandboxDir::of(worktree).is_none().then_some(())?;
        let (worktree, common_dir) = (worktree.to_owned(), self.common_dir().to_owned());
        let read = move || {
            let repo = git2::Repository::open_ext(&worktree, git2::RepositoryOpenFlags::NO_SEARCH, [""; 0]).ok()?;
            (repo.commondir() == common_dir && repo.workdir()? == worktree).then_some(())?;
            let head = repo.head().ok()?;
            let branch = head.name().ok()?.strip_prefix("refs/heads/").map(str::to_owned);
            Some(Head { branch, commit: Some(head.peel_to_commit().ok()?.id().to_string()) })
        };
        rove_proto::blocking(move || Ok(read())).await.ok()?
    }

    /// The commit of the ref with exactly this full name.
    pub async fn tip(&self, full_name: &str) -> Result<Option<String>> {
        let name = full_name.to_owned();
        let read = move |repo: &git2::Repository| match repo.find_reference(&name) {
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::InvalidSpec) => Ok(None),
            found => Ok(Some(found?.peel_to_commit()?.id().to_string())),
        };
        match self.in_process(read).await {
            Some(tip) => Ok(tip),
            None => self.rev_parse(&format!("{full_name}^{{commit}}")).await,
        }
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.tip(&format!("refs/heads/{branch}")).await
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        Ok(self.branch_tip(branch).await?.is_some())
    }

    /// The commit that any revision stands for.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        // To `git2`, no name at all means HEAD.
        if revision.is_empty() {
            return Ok(None);
        }
        let name = revision.to_owned();
        let read = move |repo: &git2::Repository| {
            repo.resolve_reference_from_short_name(&name)?.peel_to_commit().map(|commit| commit.id())
        };
        if let Some(commit) = self.in_process(read).await {
            return Ok(Some(commit.to_string()));
        }
        // Two steps are needed, because a revision like `:/words` would swallow the suffix.
        let Some(object) = self.rev_parse(revision).await?.filter(|object| !object.starts_with('^')) else {
            return Ok(None);
        };
        self.rev_parse(&format!("{object}^{{commit}}")).await
    }

    /// The id of any object.
    pub async fn rev_parse(&self, revision: &str) -> Result<Option<String>> {
        self.read("rev-parse").args(["--verify", "--quiet", "--end-of-options", revision]).optional_text().await
    }

    /// Pins `revision`, or HEAD, so that all the attempts of a round start from one commit.
    pub async fn start_point(&self, revision: Option<&str>) -> Result<StartPoint> {
        let root = self.root().display();
        let (commit, full_name) = match revision {
            None => {
                let Head { branch, commit } = self.head().await?;
                let unborn = || Error::new(Code::UnbornBase, format!("{root} has no commit to start from"));
                let commit = commit.ok_or_else(|| unborn().hint("Make a first commit there."))?;
                (commit, branch.map(|branch| format!("refs/heads/{branch}")))
            }
            Some(revision) => {
                let unknown = || Error::new(Code::BadRef, format!("{revision:?} names no commit in {root}"));
                let commit = self.resolve(revision).await.map_err(|cause| unknown().hint(cause.to_string()))?;
                (commit.ok_or_else(unknown)?, self.full_name(revision).await?)
            }
        };
        let full_name = full_name.unwrap_or_default();
        let name = match ["refs/heads/", "refs/tags/", "refs/remotes/"].map(|kind| full_name.strip_prefix(kind)) {
            [None, None, None] => commit.clone(),
            // A tag hides a branch of the same name.
            [Some(branch), ..] if self.tip(&format!("refs/tags/{branch}")).await?.is_some() => full_name.clone(),
            short => short.into_iter().flatten().collect(),
        };
        Ok(StartPoint { commit, name })
    }

    /// The ref that a revision names, such as `refs/heads/main`.
    async fn full_name(&self, revision: &str) -> Result<Option<String>> {
        let name = revision.to_owned();
        let read = move |repo: &git2::Repository| {
            let found = repo.resolve_reference_from_short_name(&name)?;
            // A tag may hide a branch, and only the program says so.
            Ok(found.is_branch().then_some(found.name()?.to_owned()))
        };
        if let Some(branch) = self.in_process(read).await.flatten() {
            return Ok(Some(branch));
        }
        let asked = ["--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision];
        self.read("rev-parse").args(asked).optional_text().await
    }

    /// The names under `prefix`, such as `refs/heads/`, without it.
    pub(crate) async fn names_under(&self, prefix: &str) -> Result<Vec<String>> {
        let glob = format!("{prefix}*");
        let read = move |repo: &git2::Repository| {
            repo.references_glob(&glob)?.names().map(|name| name.map(str::to_owned)).collect()
        };
        let names: Vec<String> = match self.in_process(read).await {
            Some(names) => names,
            None => self.read("for-each-ref").args(["--format=%(refname)", "--", prefix]).lines().await?,
        };
        Ok(names.iter().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect())
    }

    /// How many commits `tip` has that `base` lacks, and the reverse.
    pub async fn ahead_behind(&self, tip: &str, base: &str) -> Result<(u32, u32)> {
        let (ours, theirs) = (tip.parse::<Oid>(), base.parse::<Oid>());
        if let Some((ahead, behind)) = self.in_process(move |repo| repo.graph_ahead_behind(ours?, theirs?)).await {
            return Ok((ahead.try_into().unwrap_or(u32::MAX), behind.try_into().unwrap_or(u32::MAX)));
        }
        let range = format!("{tip}...{base}");
        let counts = self.read("rev-list").args(["--left-right", "--count", &range, "--"]).text().await?;
        let parsed = counts.split_once('\t').and_then(|(ahead, behind)| ahead.parse().ok().zip(behind.parse().ok()));
        parsed.ok_or_else(|| Error::new(Code::GitCommandFailed, format!("git rev-list counted {counts:?}")))
    }

    pub async fn share_history(&self, one: &str, other: &str) -> Result<bool> {
        Ok(self.merge_base(one, other).await?.is_some())
    }

    pub async fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        let (ours, theirs) = (one.parse::<Oid>(), other.parse::<Oid>());
        match self.in_process(move |repo| repo.merge_base(ours?, theirs?)).await {
            Some(base) => Ok(Some(base.to_string())),
            None => self.read("merge-base").args(["--end-of-options", one, other]).optional_text().await,
        }
    }

    /// Whether `commit` is in the history of `tip`. False if the repository lacks the commit.
    pub async fn reaches(&self, tip: &str, commit: &str) -> bool {
        // The commit may be given by a short id.
        !commit.is_empty() && matches!(self.merge_base(tip, commit).await, Ok(Some(base)) if base.starts_with(commit))
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        let id = commit.parse::<Oid>();
        match self.in_process(move |repo| Ok(repo.find_commit(id?)?.tree_id())).await {
            Some(tree) => Ok(tree.to_string()),
            None => self.rev_parse(&format!("{commit}^{{tree}}")).await?.ok_or_else(|| {
                Error::new(Code::MissingRef, format!("{} lacks the commit {commit}", self.root().display()))
            }),
        }
    }

    /// The remote's branch that `branch` tracks, such as `origin/main`.
    pub(crate) async fn upstream_of(&self, branch: &str) -> Option<String> {
        let name = format!("refs/heads/{branch}");
        let asked = name.clone();
        let read = move |repo: &git2::Repository| match repo.branch_upstream_name(&asked) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(String::new()),
            found => Ok(String::from_utf8_lossy(&found?).into_owned()),
        };
        let upstream = match self.in_process(read).await {
            Some(upstream) => upstream,
            None => self.read("for-each-ref").args(["--format=%(upstream)", "--", &name]).text().await.ok()?,
        };
        upstream.strip_prefix("refs/remotes/").map(str::to_owned)
    }

    /// What the branch `old` is called now, going by the reflog that `git branch --move` takes along.
    pub(crate) async fn new_name_of(&self, old: &str) -> Option<String> {
        let entry = format!("--grep-reflog=renamed refs/heads/{old} to refs/heads/");
        let options = ["--walk-reflogs", "--branches", "--fixed-strings", "--no-show-signature", "-1", "--format=%gD"];
        let found = self.read("log").args(options).args([&entry, "--"]).text().await.ok()?;
        let (name, _) = found.rsplit_once("@{")?;
        Some(name.strip_prefix("refs/heads/").unwrap_or(name).to_owned())
    }

    pub async fn check_branch_name(&self, name: &str) -> Result<()> {
        // Git allows such a branch, but then reads its name as the commit.
        if rove_proto::targets::is_commit_id(name) {
            let refusal = Error::new(Code::InvalidBranch, format!("{name} is a commit's id, and cannot name a branch"));
            return Err(refusal.hint("Put a branch on that commit with `git switch -c NAME COMMIT`, and give NAME."));
        }
        let plausible = name != "@"
            && !name.starts_with('-')
            && !name.contains('\0')
            && name.split('/').all(|segment| segment.len() <= MAX_SEGMENT_BYTES);
        // Git echoes a good name, but expands a shorthand like `@{-1}`.
        if plausible {
            let echo = self.read("check-ref-format").args(["--branch", name]).output().await?;
            if echo.stdout.strip_suffix(b"\n") == Some(name.as_bytes()) {
                return Ok(());
            }
        }
        Err(Error::new(Code::InvalidBranch, format!("git does not allow {name:?} as a branch name")))
    }

    /// Also moves the HEAD of a worktree that is on the branch. Repeating a finished rename does nothing.
    pub async fn rename_branch(&self, old: &str, new: &str) -> Result<()> {
        self.check_branch_name(new).await?;
        let _guard = self.lock(Lock::Worktrees).await;
        match (self.has_branch(old).await?, self.has_branch(new).await?) {
            (true, false) => self.write("branch").args(["--move", "--", old, new]).run().await,
            (true, true) if old != new => {
                Err(Error::new(Code::InvalidBranch, format!("a branch named {new} already exists")))
            }
            (false, true) if !self.was_renamed(old, new).await => Err(self.missing_branch(old)),
            (false, false) => Err(self.missing_branch(old)),
            _ => Ok(()),
        }
    }

    async fn was_renamed(&self, old: &str, new: &str) -> bool {
        let entry = format!("renamed refs/heads/{old} to refs/heads/{new}");
        let log = self.read("log").args(["--walk-reflogs", "--format=%gs", &format!("refs/heads/{new}"), "--"]);
        log.lines().await.is_ok_and(|log| log.iter().any(|line| line.ends_with(&entry)))
    }

    pub fn missing_branch(&self, branch: &str) -> Error {
        Error::new(Code::MissingRef, format!("the branch {branch} no longer exists in {}", self.root().display()))
            .with(|error| error.branch = Some(branch.to_owned()))
    }
}
