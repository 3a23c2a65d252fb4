//! Chooses the one attempt of a round that lands.

use rove_git::worktree::candidate;
use rove_proto::ids::GroupId;
use rove_runtime::background;

use super::{LandingQueues, step};
use crate::features::prelude::*;
use crate::model::QueueStepKind;
use crate::model::landing_queue::{Entry, EntryState};
use crate::tasks::judge::{self, Contender};

/// Makes `entry`, which the caller saves, the attempt that is to land. Does nothing for a task of no round.
pub(super) fn choose(tx: &mut Tx<'_>, entry: &mut Entry, why: &str) -> Result<()> {
    let Some(round) = entry.round.as_mut().filter(|round| !round.is_chosen) else { return Ok(()) };
    round.is_chosen = true;
    entry.enter(EntryState::Queued);
    tx.log_step(&step(entry, QueueStepKind::Chosen, why))?;
    for mut other in tx.entries_where(|other| other.group() == entry.group() && other.task != entry.task) {
        if has_passed(&other) || matches!(other.state, EntryState::NeedsApproval { .. }) {
            other.enter(EntryState::Passed { reason: format!("{} is to land in its place: {why}", entry.task) });
        }
        other.round.iter_mut().for_each(|round| round.is_chosen = false);
        tx.put_entry(other)?;
    }
    Ok(())
}

pub(super) fn refuse_two_of_one<'e>(entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
    let mut seen = HashMap::new();
    for entry in entries {
        if let Some(other) = entry.group().and_then(|group| seen.insert(group, &entry.task)) {
            let message = format!("{other} and {} are attempts of one round, of which one lands", entry.task);
            return Err(Error::usage(Code::ConflictingFlags, "land", message));
        }
    }
    Ok(())
}

/// Refuses an attempt once another of its round has begun to move the branch.
pub(super) fn refuse_if_lost(tx: &Tx<'_>, entry: &Entry) -> Result<()> {
    let is_rival =
        |other: &Entry| entry.group().is_some() && other.group() == entry.group() && other.task != entry.task;
    let has_lost =
        tx.entry(&entry.task).is_some_and(|it| matches!(it.state, EntryState::Dropped { has_lost: true, .. }));
    if has_lost || tx.entries_where(is_rival).iter().any(|it| super::entries::refuse_if_landed(tx, &it.task).is_err()) {
        return Err(rove_proto::job::has_lost(entry.task.as_str()));
    }
    Ok(())
}

/// Ends the other attempts of a round once `winner` has landed. Those that have not started never do.
pub(super) fn drop_others(tx: &mut Tx<'_>, group: &GroupId, winner: &TaskId) -> Result<()> {
    for mut other in tx.entries_where(|other| other.group() == Some(group) && other.task != *winner) {
        other.enter(EntryState::Dropped { reason: format!("{winner} has landed in its place"), has_lost: true });
        tx.put_entry(other)?;
    }
    let is_unclaimed = |task: &Task| task.waiting().is_some_and(|waiting| waiting.claim.is_none());
    let unstarted = tx.tasks_where(|task| task.group.as_ref() == Some(group) && is_unclaimed(task));
    unstarted.iter().try_for_each(|task| tx.remove_task(&task.id))
}

fn has_passed(entry: &Entry) -> bool {
    matches!(entry.state, EntryState::Passed { .. } | EntryState::NeedsChoice { .. })
}

impl LandingQueues {
    /// Called once no attempt of the round is under way any more.
    pub(crate) fn decide_round(&'static self, group: GroupId) {
        background::spawn_one("round", group.to_string(), move || {
            let group = group.clone();
            async move {
                if let Err(cause) = self.decide(&group).await {
                    tracing::warn!(%group, "cannot choose an attempt yet: {cause}");
                }
            }
        });
    }

    async fn decide(&'static self, group: &GroupId) -> Result<()> {
        let all = self.core.store.entries(|entry| entry.group() == Some(group));
        let passed: Vec<_> = all.iter().filter(|entry| has_passed(entry)).cloned().collect();
        let is_open = all.iter().all(|entry| entry.is_on_trial() && !entry.is_queued());
        let was_asked = passed.len() > 1 && passed.iter().all(|it| matches!(it.state, EntryState::NeedsChoice { .. }));
        let Some(first) = passed.first().filter(|_| is_open && !was_asked) else { return Ok(()) };
        let several = format!("{} attempts have passed, and one has to be chosen", passed.len());
        let choice = match first.round.as_ref().and_then(|round| round.judge.as_ref()) {
            _ if passed.len() == 1 => Ok((first.task.clone(), "no other attempt has passed".to_owned())),
            None => Err(several),
            Some((engine, prompt)) => match self.ask_judge(engine, prompt, &passed).await {
                Ok(judgement) => Ok((judgement.winner, format!("the judge says: {}", judgement.reason))),
                Err(cause) => Err(format!("{several}, since the judge gave no answer: {cause}")),
            },
        };
        let write = move |tx: &mut Tx<'_>| {
            // A person may have chosen meanwhile, or an attempt may have changed.
            if !all.iter().all(|seen| tx.entry(&seen.task).is_some_and(|now| now.revision == seen.revision)) {
                return Ok(());
            }
            for task in passed.iter().map(|entry| &entry.task) {
                let Some(mut entry) = tx.entry(task) else { continue };
                match &choice {
                    Ok((winner, why)) if winner == task => choose(tx, &mut entry, why)?,
                    Ok(_) => continue,
                    Err(reason) => entry.enter(EntryState::NeedsChoice { reason: reason.clone() }),
                }
                tx.put_entry(entry)?;
            }
            Ok(())
        };
        self.core.store.write(write).await.map(|()| self.wake())
    }

    async fn ask_judge(&self, engine: &str, prompt: &str, passed: &[Arc<Entry>]) -> Result<judge::Judgement> {
        let git = self.core.git(&[]).await;
        let mut contenders = Vec::new();
        for entry in passed {
            let (repo, branch) = (Repo::open(&git, &entry.queue.repo).await?, &entry.queue.branch);
            let tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
            let fork = repo.merge_base(&tip, entry.commit()).await?.unwrap_or(tip);
            let diff = candidate::readable_diff(&repo, &fork, entry.commit()).await?;
            contenders.push(Contender { task: entry.task.clone(), diff });
        }
        judge::choose(self.core, engine, prompt, &contenders).await
    }
}
