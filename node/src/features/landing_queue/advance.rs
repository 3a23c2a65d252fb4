//! Moves a branch to a commit that has passed, and records the landings once the branch has been read back.

use rove_git::worktree::{Merge, MergeCheckout};
use rove_runtime::operations::Operation;

use super::{LandingQueues, candidates, rounds, step};
use crate::features::prelude::*;
use crate::model::landing_queue::{Entry, EntryState, QueueKey};
use crate::model::{QueueStep, QueueStepKind};

/// Open from before the branch is pushed or moved until the outcome is recorded.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Advance {
    queue: QueueKey,
    merge: Merge,
    pushes: bool,
    landings: Vec<(Entry, pb::LandedThere)>,
}

pub(super) enum Outcome {
    Landed,
    /// The branch or its remote has moved, so the batch has to be merged and checked again.
    Outdated,
    PushRefused(Error),
}

impl Operation for Advance {
    const KIND: &'static str = "advance";

    fn key(&self) -> String {
        Self::key_of(&self.queue)
    }
}

/// The fast-forward of `branch` from `tip` to `commit`, unless an uncommitted file is in its way.
async fn fast_forward(repo: &Repo, branch: &str, tip: &str, commit: &str) -> Result<Merge> {
    let (plan, checkout) =
        (candidates::plan(repo, branch, tip, commit, None).await?, MergeCheckout::of(repo, branch).await?);
    checkout.check_clear_to_fast_forward(repo, &plan).await?;
    Ok(Merge::fast_forward(&plan, checkout))
}

/// Brings a branch up to another machine's commit of it. Returns its commit, and how many it has gained.
pub(crate) async fn catch_up(repo: &Repo, branch: &str, commit: &str) -> Result<(String, u32)> {
    repo.check_branch_name(branch).await?;
    let _lock = worktree::lock_for_landing(repo).await;
    let Some(tip) = repo.branch_tip(branch).await? else {
        return repo.point_ref_at(&format!("refs/heads/{branch}"), commit).await.map(|()| (commit.to_owned(), 0));
    };
    match repo.ahead_behind(commit, &tip).await? {
        (0, _) => Ok((tip, 0)),
        (gained, 0) => {
            fast_forward(repo, branch, &tip, commit).await?.make(repo).await.map(|_| (commit.to_owned(), gained))
        }
        (theirs, own) => {
            let root = repo.root().display();
            let message =
                format!("{branch} has {own} commit(s) only in {root}, and {theirs} only on the other machine");
            Err(Error::new(Code::BranchDiverged, message))
        }
    }
}

impl Advance {
    pub(super) fn key_of(queue: &QueueKey) -> String {
        format!("{} {}", queue.repo.display(), queue.branch)
    }

    pub(super) fn is_of(&self, queue: &QueueKey) -> bool {
        self.queue == *queue
    }

    pub(super) fn lands(&self, task: &TaskId) -> bool {
        self.landings.iter().any(|(entry, _)| entry.task == *task)
    }

    /// `commits` has the commit of each of `entries`. The branch is at `tip`.
    pub(super) async fn plan(repo: &Repo, tip: &str, entries: &[&Entry], commits: &[String]) -> Result<Self> {
        let (queue, last) = (entries[0].queue.clone(), commits.last().map_or(tip, String::as_str));
        let mut landings = Vec::new();
        for (entry, commit) in entries.iter().zip(commits) {
            let fork = repo.merge_base(tip, entry.commit()).await?.unwrap_or_else(|| tip.to_owned());
            let (on, tip) = (queue.branch.clone(), entry.commit().to_owned());
            landings.push((Entry::clone(entry), pb::LandedThere { part: 0, tip, on, commit: commit.clone(), fork }));
        }
        let merge = fast_forward(repo, &queue.branch, tip, last).await?;
        Ok(Self { queue, merge, pushes: entries.iter().any(|entry| entry.wishes.push), landings })
    }

    /// A sandbox's commits may bring hooks, or scripts that hooks run.
    async fn open_repo(&self, core: &Core) -> Result<Repo> {
        let is_sandboxed = |(entry, _): &(Entry, _)| entry.offered_branch().is_some_and(|it| it.sandboxed());
        let git = core.git(&[]).await;
        Repo::open(&if self.landings.iter().any(is_sandboxed) { git.without_hooks() } else { git }, &self.queue.repo)
            .await
    }

    pub(super) async fn make(self, core: &Core) -> Result<Outcome> {
        let (repo, opened) = (self.open_repo(core).await?, self.clone());
        let open = move |tx: &mut Tx<'_>| {
            let is_as_checked = |(seen, _): &(Entry, _)| {
                tx.entry(&seen.task).is_some_and(|now| now.is_queued() && !now.is_on_trial() && now.place == seen.place)
            };
            let is_current = opened.landings.iter().all(is_as_checked);
            tx.set_open(&opened, is_current).map(|()| is_current)
        };
        if !core.store.write(open).await? {
            return Ok(Outcome::Outdated);
        }
        fail_point!("queue.advancing");
        let attempt = match self.pushes {
            true => async { repo.push(&self.merge.tip, &repo.push_target_of(&self.queue.branch).await?).await }.await,
            false => {
                let _lock = worktree::lock_for_landing(&repo).await;
                self.merge.make(&repo).await.map(drop)
            }
        };
        fail_point!("queue.advanced");
        match (self.settle(core).await?, attempt) {
            (true, _) => Ok(Outcome::Landed),
            (false, Err(refusal)) if self.pushes => Ok(Outcome::PushRefused(refusal)),
            (false, Err(cause)) if repo.branch_tip(&self.queue.branch).await? == Some(self.merge.base) => Err(cause),
            (false, _) => Ok(Outcome::Outdated),
        }
    }

    /// Finds out what has happened, and closes the operation. Returns whether the entries have landed.
    pub(super) async fn settle(&self, core: &Core) -> Result<bool> {
        let (repo, branch, commit) = (self.open_repo(core).await?, &self.queue.branch, &self.merge.tip);
        let holds = async |tip: Option<String>| match tip {
            Some(tip) => repo.reaches(&tip, commit).await,
            None => false,
        };
        let is_pushed = self.pushes && holds(repo.fetch_branch(&repo.push_target_of(branch).await?).await?).await;
        if is_pushed {
            // If a person has committed meanwhile, the next batch merges the two.
            catch_up(&repo, branch, commit).await.map(drop).or_else(|cause| match cause.code() {
                Code::BranchDiverged => Ok(()),
                _ => Err(cause),
            })?;
        }
        let is_in_checkout = holds(repo.branch_tip(branch).await?).await;
        let (has_landed, advance) = (if self.pushes { is_pushed } else { is_in_checkout }, self.clone());
        let write = move |tx: &mut Tx<'_>| {
            let mut landings = advance.landings.iter().filter(|_| has_landed);
            landings.try_for_each(|(entry, merge)| record(tx, entry, merge, is_in_checkout))?;
            tx.set_open(&advance, false)
        };
        core.store.write(write).await?;
        for (entry, merge) in self.landings.iter().filter(|_| has_landed) {
            let name = entry.offered_branch().and_then(|it| it.branch.as_ref()).map(|it| &it.name);
            let detail = json!({"branch": name, "landedOn": merge.on, "commit": merge.commit});
            core.store.announce("task.landed", Some(&entry.task), detail);
        }
        Ok(has_landed)
    }
}

fn record(tx: &mut Tx<'_>, landed: &Entry, merge: &pb::LandedThere, is_in_checkout: bool) -> Result<()> {
    tx.log_step(&QueueStep { commit: Some(merge.commit.clone()), ..step(landed, QueueStepKind::Landed, &merge.on) })?;
    tx.note_landed(landed.task.as_str(), &landed.queue.repo, &merge.commit)?;
    if let Some(group) = landed.group() {
        tx.note_landed(group.as_str(), &landed.queue.repo, &merge.commit)?;
        rounds::drop_others(tx, group, &landed.task)?;
    }
    let mut entry = tx.entry(&landed.task).unwrap_or_else(|| landed.clone());
    match entry.is_queued() && entry.commit() != merge.tip {
        // A newer commit has joined meanwhile, and lands on top of this one.
        true => {
            let offered = entry.offer.iter_mut().flat_map(|offer| &mut offer.branch);
            offered
                .for_each(|it| (it.landed_tip, it.landed_as) = (Some(merge.tip.clone()), Some(merge.commit.clone())));
        }
        false => entry.enter(EntryState::Landed { merge: merge.clone(), is_in_checkout }),
    }
    tx.put_entry(entry)
}

impl LandingQueues {
    /// Puts back a checkout that a crash has left half moved. The queue's own loop then settles the rest.
    pub(crate) async fn claim(&'static self, advance: Advance) -> impl Future<Output = ()> + use<> {
        let core = self.core;
        let held = core.locks.unfinished_merges.read().await;
        async move {
            core.wait_for_old_git().await;
            if let Err(cause) = async { advance.merge.recover(&advance.open_repo(core).await?).await }.await {
                tracing::warn!("cannot look at the checkout: {cause}");
            }
            drop(held);
            self.run(advance.queue);
        }
    }
}
