//! Makes a planned merge, and undoes a merge that did not finish.

use super::LandPlan;
use super::difference::{Difference, differences};
use super::plan::merge_commit;
use super::receiver::{MergeCheckout, remove_scratch, unfinished_operation};
use super::salvage::Salvage;
use super::snapshot::{Index, Snapshot};
use crate::repo::Head;
use crate::worktree::prelude::*;

/// A message goes on a command line, where one argument may have 128 KiB.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// A merge that is known to be clean. It records enough to finish or undo the merge after a crash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub branch: String,
    pub landed_on: String,
    squash: bool,
    /// The merge only brings `landed_on` up to its upstream or its base, and may be a fast-forward.
    #[serde(default)]
    pub catches_up: bool,
    /// The commits of `landed_on` and `branch`, and the tree that merging them gives.
    pub base: String,
    pub tip: String,
    pub tree: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    receiver: MergeCheckout,
    /// After an earlier squash, the branch's commit that the squash took.
    pub squashed: Option<String>,
    /// After an earlier squash, a merge of `base` into `tip`, which git merges in place of `tip`.
    bridge: Option<String>,
    /// The merge is undone if a hook changes its tree.
    #[serde(default)]
    pub is_verified: bool,
    /// The branch moves to `tip` itself, or not at all.
    #[serde(default)]
    is_fast_forward: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MergeKind {
    Commit,
    Squash,
}

/// Hold the guard from working out a plan until its merge is over.
pub async fn lock_for_landing(repo: &Repo) -> impl Send + 'static + use<> {
    repo.lock(Lock::Landing).await
}

/// Uses git's own wording, which commit message checkers accept.
pub fn merge_message(branch: &str, into: &str) -> String {
    match into {
        "main" | "master" => format!("Merge branch '{branch}'"),
        _ => format!("Merge branch '{branch}' into {into}"),
    }
}

/// The messages of the commits that `tip` has and none of `others` has, oldest first. `None` if there are none.
pub async fn squash_message(repo: &Repo, tip: &str, others: &[&str]) -> Result<Option<String>> {
    let options = ["--reverse", "--no-merges", "--ignore-missing", "--no-show-signature", "--encoding=UTF-8", "-z"];
    let log = repo.read("log").args(options).args(["--format=%B", tip, "--not"]).args(others).arg("--");
    let log = log.at_most(MAX_MESSAGE_BYTES).await?;
    let log = String::from_utf8_lossy(&log.bytes);
    let mut messages: Vec<_> = log.split('\0').map(str::trim).filter(|message| !message.is_empty()).collect();
    messages.dedup();
    Ok(Some(messages.join("\n\n")).filter(|message| !message.is_empty()))
}

impl Merge {
    /// The plan's target must already have every upstream commit that the branch has.
    pub fn new(plan: &LandPlan, branch: &str, receiver: MergeCheckout, kind: MergeKind, message: String) -> Self {
        Self {
            branch: branch.to_owned(),
            landed_on: plan.target.name().to_owned(),
            squash: kind == MergeKind::Squash,
            catches_up: false,
            base: plan.target.commit.clone(),
            tip: plan.tip.clone(),
            tree: plan.tree.clone(),
            message,
            receiver,
            squashed: None,
            bridge: None,
            is_verified: false,
            is_fast_forward: false,
        }
    }

    /// Makes git arrive at the plan's tree, although git knows nothing of an earlier squash.
    pub async fn after_squash(self, repo: &Repo, plan: &LandPlan) -> Result<Self> {
        if plan.squashed.is_none() {
            return Ok(self);
        }
        let message = merge_message(&self.landed_on, &self.branch);
        let bridge = merge_commit(repo, &self.tree, [&self.tip, &self.base], &message).await?;
        Ok(Self { squashed: plan.squashed.clone(), bridge: Some(bridge), ..self })
    }

    /// The commit that is passed to `git merge`.
    fn other_side(&self) -> &str {
        self.bridge.as_ref().unwrap_or(&self.tip)
    }

    /// The merge that has to come first, so that other people's commits do not land as part of the task's.
    pub fn catching_up(plan: &LandPlan, receiver: MergeCheckout) -> Option<Self> {
        let upstream = plan.upstream.as_ref()?;
        let message =
            merge_message(&upstream.r#ref, plan.target.name()).replacen("branch", "remote-tracking branch", 1);
        let merge = Self::new(plan, &upstream.r#ref, receiver, MergeKind::Commit, message);
        Some(Self { catches_up: true, tip: upstream.commit.clone(), tree: plan.start_tree.clone(), ..merge })
    }

    /// Moves the plan's target to its tip, which has to descend from it.
    pub fn fast_forward(plan: &LandPlan, receiver: MergeCheckout) -> Self {
        let merge = Self::new(plan, &plan.tip, receiver, MergeKind::Commit, String::new());
        Self { catches_up: true, is_fast_forward: true, ..merge }
    }

    /// The merge of `theirs` into the branch of a worktree.
    pub(super) fn syncing(worktree: &Repo, ours: pb::Revision, theirs: pb::Revision, tree: String) -> Self {
        Self {
            message: merge_message(&theirs.name, &ours.name),
            branch: theirs.name,
            landed_on: ours.name,
            squash: false,
            catches_up: true,
            base: ours.commit,
            tip: theirs.commit,
            tree,
            receiver: MergeCheckout::Worktree(worktree.root().to_owned()),
            squashed: None,
            bridge: None,
            is_verified: false,
            is_fast_forward: false,
        }
    }

    /// Merges and commits, with the repository's hooks. Returns the short id of the commit.
    pub async fn make(&self, repo: &Repo) -> Result<String> {
        if self.is_fast_forward && self.receiver == MergeCheckout::Scratch {
            let name = format!("refs/heads/{}", self.landed_on);
            let update = repo.write("update-ref").args(["-m", "Fast-forward", "--", &name, &self.tip, &self.base]);
            return update.run().await.map(|()| self.tip.clone());
        }
        let made = async {
            let checkout = self.receiver.open(repo, &self.landed_on, &self.base).await?;
            let commit = run_merge(&checkout, self.receiver.hooks(repo).await?, self).await?;
            keep_if_unaltered(&checkout, self, commit).await
        };
        let made = made.await;
        if self.receiver == MergeCheckout::Scratch {
            remove_scratch(repo).await;
        }
        made
    }

    /// After a crash: the short id of the commit if it was made, or else `None`, with the checkout put back.
    pub async fn recover(&self, repo: &Repo) -> Result<Option<String>> {
        if self.receiver == MergeCheckout::Scratch {
            remove_scratch(repo).await;
            return landed_commit(repo, self).await;
        }
        // A checkout that is gone cannot hold a half-done merge.
        let Ok(checkout) = self.receiver.open(repo, &self.landed_on, &self.base).await else {
            return landed_commit(repo, self).await;
        };
        match finish_or_undo(&checkout, self, LaterEdits::Leave).await? {
            MergeOutcome::Landed(commit) => match keep_if_unaltered(&checkout, self, commit).await {
                Err(refusal) if refusal.code() == Code::NotVerified => Ok(None),
                kept => kept.map(Some),
            },
            MergeOutcome::Undone { salvaged } => {
                if let Some(name) = salvaged {
                    tracing::warn!(repo = %repo.root().display(), name, "kept edits made on top of an unfinished merge");
                }
                Ok(None)
            }
        }
    }

    /// Undoes the merge that made `commit`, unless another commit has been built on it.
    pub async fn take_back(&self, repo: &Repo, commit: &str) -> Result<()> {
        let name = format!("refs/heads/{}", self.landed_on);
        let checkout = match self.receiver {
            MergeCheckout::Scratch => None,
            _ => Some(self.receiver.open(repo, &self.landed_on, &self.base).await?),
        };
        if let Some(checkout) = &checkout
            && (checkout.head().await?.branch.as_ref() != Some(&self.landed_on)
                || unfinished_operation(checkout).await?.is_some())
        {
            return Err(Error::new(Code::MainCheckoutDirty, format!("{} is in use", checkout.root().display())));
        }
        repo.write("update-ref").args(["-m", "Take back a merge", "--", &name, &self.base, commit]).run().await?;
        match &checkout {
            Some(checkout) => undo(checkout, self, true, LaterEdits::Salvage).await.map(drop),
            None => Ok(()),
        }
    }

    async fn still_applies(&self, repo: &Repo) -> Result<bool> {
        Ok(repo.head().await? == Head { branch: Some(self.landed_on.clone()), commit: Some(self.base.clone()) })
    }
}

async fn run_merge(repo: &Repo, hooks: Option<String>, merge: &Merge) -> Result<String> {
    if !merge.still_applies(repo).await? {
        let message = format!("{} moved while the merge was being worked out", repo.root().display());
        return Err(Error::new(Code::MainCheckoutDirty, message).hint("Land again."));
    }
    let Err(failure) = commit(repo, hooks, merge).await else {
        return match landed_commit(repo, merge).await? {
            Some(commit) => Ok(commit),
            // A hook has rewritten the commit beyond recognition.
            None => repo.read("rev-parse").args(["--short", "HEAD"]).text().await,
        };
    };
    if merge.is_fast_forward {
        if let Some(commit) = landed_commit(repo, merge).await? {
            return Ok(commit);
        }
        // Git moves the files before the branch, so a commit that came between the two leaves them staged.
        let _ = repo.write("read-tree").args(["-m", "-u", "--no-recurse-submodules", &merge.tip, "HEAD"]).run().await;
        return Err(failure);
    }
    match finish_or_undo(repo, merge, LaterEdits::Salvage).await {
        Ok(MergeOutcome::Landed(commit)) => Ok(commit),
        Ok(MergeOutcome::Undone { salvaged: None }) => Err(failure),
        Ok(MergeOutcome::Undone { salvaged: Some(name) }) => {
            Err(failure.hint(format!("The merge was undone. Edits made during it are kept in {name}.")))
        }
        Err(cause) => Err(failure.hint(format!("The merge could not be undone, so check `git status`: {cause}"))),
    }
}

/// Takes back a verified merge whose files a hook has changed, unless something has been built on it already.
async fn keep_if_unaltered(repo: &Repo, merge: &Merge, commit: String) -> Result<String> {
    if !merge.is_verified {
        return Ok(commit);
    }
    let Head { branch, commit: head } = repo.head().await?;
    let is_latest = |head: &String| head.starts_with(&commit) && branch.as_ref() == Some(&merge.landed_on);
    let Some(made) = head.filter(is_latest) else { return Ok(commit) };
    let altered = differences(repo, &merge.tree, &made).await?;
    if altered.is_empty() {
        return Ok(commit);
    }
    let name = format!("refs/heads/{}", merge.landed_on);
    let reason = "Take back an unverified merge";
    repo.write("update-ref").args(["-m", reason, "--", &name, &merge.base, &made]).run().await?;
    // Only the index forgets what the hook added. Those files stay, since they may be the user's.
    repo.write("reset").args(["--quiet", &merge.tree, "--", "."]).run().await?;
    undo(repo, merge, true, LaterEdits::Salvage).await?;
    let files = super::shown(altered.iter().map(|file| &file.path));
    let message = format!("a hook changed the merge, so it is not what was verified: {}", super::some_of(&files));
    let hint = "The merge was taken back. Make the hook's changes in the task, and verify it again.";
    Err(Error::new(Code::NotVerified, message).hint(hint).files(files))
}

/// Runs a step of a merge. A failure leaves out git's closing advice, because Rove undoes the half-done merge.
pub(super) async fn run_step(command: Command) -> Result<()> {
    let mut output = command.output().await?;
    if let Some((reason, _)) = output.stderr.rsplit_once("Not committing merge;") {
        output.stderr = if reason.is_empty() { "a hook refused" } else { reason.trim_end() }.to_owned();
    }
    if output.status.success() { Ok(()) } else { Err(output.failure()) }
}

async fn commit(repo: &Repo, hooks: Option<String>, merge: &Merge) -> Result<()> {
    // Each choice is spelled out, since settings that change the merge would make it differ from the plan.
    let mut settings = vec![format!("branch.{}.mergeOptions=", merge.landed_on), "pull.twohead=ort".to_owned()];
    // Git would misread the key for a branch whose name contains `=`.
    settings.retain(|setting| setting.matches('=').count() == 1);
    settings.push("diff.ignoreSubmodules=dirty".to_owned());
    settings.extend(hooks.map(|folder| format!("core.hooksPath={folder}")));
    let git = |subcommand| settings.iter().fold(repo.write(subcommand), |command, setting| command.config(setting));
    let command = git("merge").args(["--quiet", "--no-edit", "--no-autostash", "--no-overwrite-ignore"]);
    if merge.is_fast_forward {
        run_step(command.args(["--no-squash", "--ff-only", &merge.tip])).await
    } else if merge.squash {
        run_step(command.args(["--squash", "--ff", "--no-commit", merge.other_side()])).await?;
        fail_point!("land.squash-staged");
        run_step(git("commit").args(["--quiet", "--message", &merge.message])).await
    } else {
        let fast_forward = if merge.catches_up { "--ff" } else { "--no-ff" };
        let options = ["--no-squash", fast_forward, "--commit", "--message", &merge.message, merge.other_side()];
        run_step(command.args(options)).await
    }
}

enum MergeOutcome {
    Landed(String),
    Undone { salvaged: Option<String> },
}

async fn finish_or_undo(repo: &Repo, merge: &Merge, edits: LaterEdits) -> Result<MergeOutcome> {
    let merging = tokio::fs::read_to_string(repo.git_dir().join("MERGE_HEAD")).await.ok();
    let ours = merging.map(|other_side| other_side.trim() == merge.other_side());
    if let Some(commit) = landed_commit(repo, merge).await? {
        if ours == Some(true) {
            forget_merge(repo).await?;
        }
        return Ok(MergeOutcome::Landed(commit));
    }
    // Somebody has moved the checkout on, or begun their own merge, so it must be left alone.
    if ours == Some(false) || !merge.still_applies(repo).await? {
        return Ok(MergeOutcome::Undone { salvaged: None });
    }
    let salvaged = undo(repo, merge, ours == Some(true), edits).await?;
    forget_merge(repo).await?;
    Ok(MergeOutcome::Undone { salvaged })
}

/// Finds the merge's commit, even if others followed it or a hook changed its tree or its message.
async fn landed_commit(repo: &Repo, merge: &Merge) -> Result<Option<String>> {
    let Some(now) = repo.branch_tip(&merge.landed_on).await? else { return Ok(None) };
    if merge.catches_up {
        return Ok(repo.reaches(&now, &merge.tip).await.then_some(now));
    }
    let own_subject = merge.message.lines().next().filter(|subject| !subject.is_empty());
    let options = ["--first-parent", "--reverse", "--no-commit-header", "--format=%h%x00%P%x00%T%x00%s"];
    let commits = repo.read("rev-list").args(options).args([&format!("{}..{now}", merge.base), "--"]).lines().await?;
    Ok(commits.iter().find_map(|line| {
        let [commit, parents, tree, subject] = line.split('\0').collect::<Vec<_>>()[..] else { return None };
        let is_ours = match merge.squash {
            true => tree == merge.tree || parents == merge.base && own_subject.is_some_and(|own| subject.contains(own)),
            false => parents.split(' ').skip(1).any(|parent| parent == merge.other_side()),
        };
        is_ours.then(|| commit.to_owned())
    }))
}

/// What an undo does with a merged file that has been edited since the merge.
#[derive(Clone, Copy, PartialEq)]
enum LaterEdits {
    /// A hook most likely made the edit, and the reply can say where the edit was saved.
    Salvage,
    /// After a crash a person may have made the edit, and no reply would reach them.
    Leave,
}

/// Puts the merged paths back, and no others. Returns the ref that keeps any edits which had to go.
async fn undo(repo: &Repo, merge: &Merge, mut begun: bool, edits: LaterEdits) -> Result<Option<String>> {
    let merged = differences(repo, &merge.base, &merge.tree).await?;
    let snapshot = snapshot(repo, &merged).await?;
    let (mut left, mut needs_salvage) = (BTreeSet::new(), false);
    for tree in snapshot.trees() {
        let unlike_base = differences(repo, &merge.base, tree).await?;
        let unlike_merge: BTreeSet<_> =
            differences(repo, &merge.tree, tree).await?.into_iter().map(|file| file.path).collect();
        begun |= merged.iter().any(|file| !unlike_merge.contains(&file.path));
        let merged_paths: BTreeSet<_> = merged.iter().map(|file| file.path.as_path()).collect();
        for file in unlike_base {
            if !merged_paths.contains(file.path.as_path()) || !unlike_merge.contains(&file.path) {
                continue;
            }
            // Where a file and a folder trade places, one cannot be put back while the other stays.
            let meets = |other: &&Path| other.starts_with(&file.path) || file.path.starts_with(other);
            let can_stay = *tree == snapshot.files
                && !file.is_deleted()
                && merged_paths.iter().copied().filter(meets).count() == 1;
            if edits == LaterEdits::Leave && can_stay {
                left.insert(file.path);
            } else {
                needs_salvage = true;
            }
        }
    }
    // If there is no trace of the merge, a person made any changes.
    if !begun {
        return Ok(None);
    }
    let salvaged = match needs_salvage {
        true => Some(Salvage::new(&merge.landed_on).keep(repo, &snapshot.commit(repo, &[]).await?).await?),
        false => None,
    };
    let (tree, as_before) = without(repo, merge, &left).await?;
    // First complete the merge in the index. Going from its tree to the base then touches exactly the merged paths.
    let mut entries: Vec<_> =
        merged.iter().filter(|file| !left.contains(&file.path)).map(Difference::index_entry).collect();
    entries.extend(as_before);
    let update = repo.write("update-index").config("core.ignoreStat=false");
    update.args(["-z", "--index-info"]).input(entries).run().await?;
    repo.write("read-tree").args(["--reset", "-u", "--no-recurse-submodules", &tree, &merge.base]).run().await?;
    Ok(salvaged)
}

/// The merge's tree with `paths` as the base has them, and their index entries.
async fn without(repo: &Repo, merge: &Merge, paths: &BTreeSet<PathBuf>) -> Result<(String, Vec<OsString>)> {
    if paths.is_empty() {
        return Ok((merge.tree.clone(), Vec::new()));
    }
    let back = differences(repo, &merge.tree, &merge.base).await?;
    let entries: Vec<_> = back.iter().filter(|file| paths.contains(&file.path)).map(Difference::index_entry).collect();
    let mut index = Index::of(repo).await?;
    index.make_private().await?;
    index.command("read-tree").arg(&merge.tree).run().await?;
    index.command("update-index").args(["-z", "--index-info"]).input(&entries).run().await?;
    Ok((index.write_tree().await?, entries))
}

/// The merged paths as they are on disk. Other uncommitted files are not touched, and so need not be saved.
async fn snapshot(repo: &Repo, merged: &[Difference]) -> Result<Snapshot> {
    Snapshot::take(Index::of(repo).await?, merged.iter().map(|file| file.path.clone()).collect()).await
}

async fn forget_merge(repo: &Repo) -> Result<()> {
    // If this file stayed, it would become the message of the next commit.
    let _ = tokio::fs::remove_file(repo.git_dir().join("SQUASH_MSG")).await;
    repo.write("merge").arg("--quit").run().await
}
