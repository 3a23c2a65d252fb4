//! Works out what landing a commit would do to its target, without touching any checkout.
//!
//! Every count, diff, verification and merge comes from a [`LandPlan`], so they cannot disagree.

use super::difference::differences;
use super::{Target, shown, some_of};
use crate::worktree::prelude::*;

/// The commits that a task would land.
pub struct TaskCommits<'a> {
    pub tip: String,
    pub base_ref: &'a str,
    pub base_commit: &'a str,
    /// From [`published_part`].
    pub published: Option<pb::Revision>,
    pub earlier: Option<EarlierLanding<'a>>,
}

/// The latest landing of the same branch.
#[derive(Clone, Copy)]
pub struct EarlierLanding<'a> {
    /// The branch's commit that was landed, and the commit that the landing made.
    pub tip: &'a str,
    pub commit: &'a str,
}

impl EarlierLanding<'_> {
    /// Whether the landing was a squash that `target` has and `tip` has not merged. Git would then use the wrong merge
    /// base, and bring back anything that the branch has removed since.
    pub async fn is_unknown_to_git(self, holder: &Repo, target: &str, tip: &str) -> bool {
        !holder.reaches(target, self.tip).await
            && holder.reaches(target, self.commit).await
            && !holder.reaches(tip, self.commit).await
    }
}

#[derive(Debug, Clone)]
pub struct LandPlan {
    pub target: Target,
    pub tip: String,
    /// How many commits would land as the task's, and how many of the base's commits the branch lacks.
    pub ahead: u32,
    pub behind: u32,
    pub upstream: Option<pb::Upstream>,
    /// The target's commit once it has caught up with `upstream`. The task's change is applied to this.
    pub start: String,
    pub(super) start_tree: String,
    /// The branch's commit that an earlier squash took, from which its new work is measured.
    pub squashed: Option<String>,
    /// `start`, with `squashed` in its history.
    history: String,
    /// The branch no longer has the commits that an earlier squash took.
    is_rewritten: bool,
    /// The merged tree. If there are conflicts, it contains their markers.
    pub tree: String,
    /// `None` if the merge is clean.
    pub conflicts: Option<Vec<String>>,
}

impl LandPlan {
    /// `holder` has the commits of both sides.
    pub async fn new(holder: &Repo, target: Target, work: TaskCommits<'_>) -> Result<Self> {
        let (all_ahead, target_ahead) = holder.ahead_behind(&work.tip, &target.commit).await?;
        let behind = match target.base.commit == target.commit {
            true => target_ahead,
            false => holder.ahead_behind(&work.tip, &target.base.commit).await?.1,
        };
        let (upstream, start) = catch_up(holder, &target, &work).await?.unzip();
        let mut ahead = all_ahead.saturating_sub(upstream.as_ref().map_or(0, |upstream| upstream.commits));
        let start = start.unwrap_or_else(|| target.commit.clone());
        let start_tree = holder.tree_of(&start).await?;
        let (mut squashed, mut history, mut is_rewritten) = (None, start.clone(), false);
        if let Some(earlier) = work.earlier
            && earlier.is_unknown_to_git(holder, &target.commit, &work.tip).await
        {
            is_rewritten = !holder.reaches(&work.tip, earlier.tip).await;
            if !is_rewritten {
                let landed = earlier.tip.to_owned();
                history = trial_commit(holder, &start_tree, [&start, &landed]).await?;
                ahead = holder.ahead_behind(&work.tip, &history).await?.0;
                squashed = Some(landed);
            }
        }
        let (tree, conflicts) = match (ahead, target_ahead) {
            (0, _) => (start_tree.clone(), None),
            (_, 0) => (holder.tree_of(&work.tip).await?, None),
            _ => merge_in_memory(holder, &history, &work.tip).await?,
        };
        Ok(Self {
            target,
            tip: work.tip,
            ahead,
            behind,
            upstream,
            start,
            start_tree,
            squashed,
            history,
            is_rewritten,
            tree,
            conflicts,
        })
    }

    /// The plan for a tip that is known to have landed, which git cannot tell after a squash.
    pub fn already_landed(self) -> Self {
        Self { ahead: 0, upstream: None, tree: self.start_tree.clone(), conflicts: None, ..self }
    }

    /// Whether the merge would change no file.
    pub fn is_empty(&self) -> bool {
        self.conflicts.is_none() && self.tree == self.start_tree
    }

    /// The commit at which `commit` forks from the target.
    pub async fn fork(&self, holder: &Repo, commit: &str) -> Result<String> {
        let unrelated = || Error::new(Code::BadRef, format!("{commit} shares no history with {}", self.target.name()));
        holder.merge_base(&self.history, commit).await?.ok_or_else(unrelated)
    }

    /// The two ends of the task's diff. A merge with conflicts has no result to show, so the branch's own changes are
    /// shown.
    pub async fn range(&self, holder: &Repo) -> Result<[String; 2]> {
        Ok(match self.conflicts {
            None => [self.start_tree.clone(), self.tree.clone()],
            Some(_) => [self.fork(holder, &self.tip).await?, self.tip.clone()],
        })
    }

    pub async fn diff_stat(&self, holder: &Repo) -> Option<pb::DiffStat> {
        let mut stat = pb::DiffStat::default();
        if self.is_empty() {
            return Some(stat);
        }
        let options = ["--numstat", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
        let diff = holder.read("diff").args(options).args(self.range(holder).await.ok()?).arg("--");
        for line in diff.lines().await.ok()? {
            // A binary file has `-` for both.
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            stat.files += 1;
            stat.insertions += counts.next()?;
            stat.deletions += counts.next()?;
        }
        Some(stat)
    }

    /// The files that the branch adds or changes, and that are not on disk in `worktree`.
    pub async fn missing_from(&self, holder: &Repo, worktree: &Path) -> Result<Vec<String>> {
        let changed = differences(holder, &self.fork(holder, &self.tip).await?, &self.tip).await?;
        let missing = disk::run(worktree, move |root| {
            let kept = changed.into_iter().filter(|file| !file.is_deleted()).map(|file| file.path);
            Ok(shown(kept.filter(|path| root.join(path).symlink_metadata().is_err())))
        });
        missing.await.describe("look at the changed files")
    }

    pub async fn measure(&self, holder: &Repo) -> pb::Base {
        let Target { base, branch, .. } = &self.target;
        pb::Base {
            base_ref: Some(base.name.clone()),
            ahead: Some(self.ahead),
            behind: Some(self.behind),
            diff: self.diff_stat(holder).await,
            tip: Some(self.tip.clone()),
            lands_on: branch.clone().filter(|branch| *branch != base.name),
            upstream: self.upstream.clone(),
            ..Default::default()
        }
    }

    /// Warnings about anything that would land besides the commits that the task made after `base_commit`.
    pub async fn warnings(&self, holder: &Repo, base_ref: &str, base_commit: &str) -> Vec<String> {
        let target = self.target.name();
        let mut warnings = Vec::new();
        if self.target.is_successor {
            warnings
                .push(format!("the base {base_ref} no longer exists, and {} takes its place", self.target.base.name));
        }
        if self.is_rewritten {
            warnings.push(format!(
                "the branch was rewritten after it was squashed, so what it has dropped since stays in {target}"
            ));
        }
        if self.is_empty() {
            return warnings;
        }
        if let Some(pb::Upstream { r#ref: name, commits, .. }) = &self.upstream {
            let changed = differences(holder, &self.target.commit, &self.start_tree).await.unwrap_or_default();
            let files = some_of(&shown(changed.iter().map(|file| &file.path)));
            warnings.push(format!(
                "the branch has {commits} commit(s) of {name} that {target} lacks; they are not the task's, and land \
                 first brings {target} up to them, which changes {files}"
            ));
        }
        let inherited = async {
            let shared = holder.merge_base(&self.tip, base_commit).await.ok()??;
            holder.ahead_behind(&shared, &self.history).await.ok()
        };
        if base_commit != self.target.commit
            && let Some((count @ 1.., _)) = inherited.await
        {
            warnings
                .push(format!("{count} commit(s) from before the task began would land too, as {target} lacks them"));
        }
        warnings
    }
}

/// Whether `target` has yet to get the changes of `commit`. It may have them without the commit, after a squash.
pub async fn lacks_changes_of(repo: &Repo, target: &str, commit: &str) -> bool {
    if repo.reaches(target, commit).await {
        return false;
    }
    match merge_in_memory(repo, target, commit).await {
        Ok((merged, None)) => repo.tree_of(target).await.is_ok_and(|own| own != merged),
        // The target has changed the same lines since, which only a merge of the whole branch can sort out.
        _ => false,
    }
}

/// The newest commit of `tip` that a remote's copy of the target has too, with the name of that copy.
pub async fn published_part(repo: &Repo, holder: &Repo, target: &Target, tip: &str) -> Option<pb::Revision> {
    let branch = target.branch.as_ref()?;
    let mut names = vec![target.base.name.clone(), format!("origin/{branch}"), format!("upstream/{branch}")];
    names.retain(|name| name != branch);
    names.extend(repo.upstream_of(branch).await.filter(|name| !names.contains(name)));
    let mut newest: Option<pb::Revision> = None;
    for name in names {
        let Ok(Some(theirs)) = repo.tip(&format!("refs/remotes/{name}")).await else { continue };
        let Ok(Some(commit)) = holder.merge_base(&theirs, tip).await else { continue };
        match &newest {
            Some(known) if known.commit == commit || !holder.reaches(&commit, &known.commit).await => {}
            _ => newest = Some(pb::Revision { name, commit }),
        }
    }
    newest
}

/// Whether one of the `published` commits that `target` lacks was made on `branch` itself, going by its reflog.
pub async fn holds_own_commits(holder: &Repo, branch: &str, target: &str, published: &str) -> bool {
    if published == target || holder.reaches(target, published).await {
        return false;
    }
    let log = holder.read("log").args(["--walk-reflogs", "--no-show-signature", "--format=%H %gs"]);
    let log = log.args([format!("refs/heads/{branch}").as_str(), "--"]).lines();
    let lacking = holder.read("rev-list").args([published, "--not", target, "--"]).lines();
    let (Ok(log), Ok(lacking)) = tokio::join!(log, lacking) else { return false };
    let lacking: HashSet<_> = lacking.iter().map(String::as_str).collect();
    log.iter().filter_map(|entry| entry.split_once(' ')).any(|(commit, action)| {
        lacking.contains(commit) && ["commit", "revert", "cherry-pick"].iter().any(|made| action.starts_with(made))
    })
}

/// The published commits that the task merged and the target lacks, and a commit of the target that includes them.
async fn catch_up(holder: &Repo, target: &Target, work: &TaskCommits<'_>) -> Result<Option<(pb::Upstream, String)>> {
    let Some(pb::Revision { name, commit }) = work.published.clone().filter(|it| it.commit != target.commit) else {
        return Ok(None);
    };
    let (commits, unpublished) = holder.ahead_behind(&commit, &target.commit).await?;
    // Commits that the task merely began with came from another branch or machine, and have to show in its diff.
    if commits == 0 || name != work.base_ref && holder.reaches(work.base_commit, &commit).await {
        return Ok(None);
    }
    let start = match unpublished {
        0 => commit.clone(),
        _ => match merge_in_memory(holder, &target.commit, &commit).await? {
            (tree, None) => trial_commit(holder, &tree, [&target.commit, &commit]).await?,
            // Only the task can say how the two go together, so they are part of its change.
            (_, Some(_)) => return Ok(None),
        },
    };
    Ok(Some((pb::Upstream { r#ref: name, commit, commits }, start)))
}

/// Makes a merge commit in the user's name with exactly this tree, for a merge that git could not work out by itself.
pub async fn merge_commit(repo: &Repo, tree: &str, parents: [&str; 2], message: &str) -> Result<String> {
    commit_tree(repo, tree, &parents, message).await
}

pub(super) async fn commit_tree(repo: &Repo, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let signs = repo.read("config").args(["--type=bool", "--get", "commit.gpgSign"]).optional_text().await?;
    let signing = if signs.as_deref() == Some("true") { "--gpg-sign" } else { "--no-gpg-sign" };
    let parents = parents.iter().flat_map(|parent| ["-p", parent]);
    repo.write("commit-tree").args([signing, "-m", message]).args(parents).arg(tree).text().await
}

/// Makes a merge commit that no ref holds. Its id is the same each time, so planning again stores nothing new.
async fn trial_commit(repo: &Repo, tree: &str, [one, other]: [&String; 2]) -> Result<String> {
    let mut commit =
        repo.read("commit-tree").args(["--no-gpg-sign", "-m", "Trial merge", "-p", one, "-p", other, tree]);
    let date = repo.read("log").args(["-1", "--no-show-signature", "--format=@%ct +0000", other, "--"]).text().await?;
    for [name, email, time] in [
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"],
        ["GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE"],
    ] {
        commit = commit.env(name, "Rove").env(email, "rove@localhost").env(time, &date);
    }
    commit.text().await
}

/// The merged tree and, unless the merge is clean, the files that conflict.
pub(super) async fn merge_in_memory(repo: &Repo, base: &str, tip: &str) -> Result<(String, Option<Vec<String>>)> {
    let options = ["--write-tree", "--name-only", "--no-messages", "-z"];
    let output = repo.read("merge-tree").args(options).args([base, tip]).output().await?;
    let mut records = nul_separated(&output.stdout).map(|record| String::from_utf8_lossy(record).into_owned());
    match (output.status.code(), records.next()) {
        (Some(0), Some(tree)) => Ok((tree, None)),
        (Some(1), Some(tree)) => Ok((tree, Some(records.collect()))),
        _ => Err(output.failure()),
    }
}
