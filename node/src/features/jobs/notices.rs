//! Applies what a landing queue has to say to a task of this machine.

use rove_git::Git;
use rove_proto::pb::EntryStatus;

use crate::features::prelude::*;
use crate::model::job::{Goal, Job, Phase};
use crate::tasks::landing::{self, Cleaner, LandOptions};

/// Worktrees that are removed at once.
const PARALLELISM: usize = 4;

/// Returns the tasks that have to be told again. Safe to repeat.
pub(crate) async fn take(core: &'static Core, notices: Vec<pb::Notice>) -> Vec<String> {
    let git = &core.git(&[]).await;
    let (landed, others): (Vec<_>, Vec<_>) = notices.iter().partition(|notice| notice.landed.is_some());
    let mut outcomes = Vec::new();
    for notice in others {
        outcomes.push((notice, hear(core, notice).await));
    }
    // Every task shows as landed before the first worktree is removed, which takes far longer.
    let marked = join_all(landed.iter().map(|notice| mark_landed(core, git, notice)).collect::<Vec<_>>()).await;
    fail_point!("job.landed");
    let clean = async |(notice, marked): (_, Result<()>)| match marked {
        Ok(()) => (notice, clean_up(core, git, notice).await),
        failed => (notice, failed),
    };
    let cleanups: Vec<_> = landed.into_iter().zip(marked).map(clean).collect();
    outcomes.extend(futures_util::stream::iter(cleanups).buffer_unordered(PARALLELISM).collect::<Vec<_>>().await);

    let is_postponed = |(notice, outcome): (&pb::Notice, Result<()>)| {
        let cause = outcome.err().filter(|cause| !matches!(cause.code(), Code::TaskNotFound | Code::TaskDeleting))?;
        tracing::debug!(task = notice.task_id, "it cannot hear from its landing queue yet: {cause}");
        Some(notice.task_id.clone())
    };
    outcomes.into_iter().filter_map(is_postponed).collect()
}

/// The task's job, or a new one if a person has put the task in this queue.
fn job_for(task: &mut Task, notice: &pb::Notice) -> Job {
    let is_current = |job: &Job| matches!(job.goal, Goal::Land { .. }) && notice.offer <= job.offers;
    match task.job.take() {
        Some(job) if is_current(&job) => job,
        earlier => Job::for_notice(earlier, notice),
    }
}

async fn hear(core: &Core, notice: &pb::Notice) -> Result<()> {
    let task = tasks::find(core, &notice.task_id)?;
    let has_agent = core
        .store
        .tab(&task.first_tab())
        .is_some_and(|tab| tab.kind == crate::model::TabKind::Engine && tab.run.is_some());
    let heard = notice.clone();
    let apply = move |task: &mut Task| {
        let mut job = job_for(task, &heard);
        job.hear(&task.id, &heard, has_agent);
        task.job = Some(job);
        if heard.has_lost {
            task.status = pb::TaskStatus::Canceled;
        }
    };
    core.store.update_task(&task.id, apply).await?;
    if notice.status() == EntryStatus::Dropped && notice.has_lost {
        let _lock = tasks::lock(core, task.id.as_str()).await?;
        session::stop_if(core, &task.first_tab(), |_| true).await?;
    }
    Ok(())
}

async fn mark_landed(core: &Core, git: &Git, notice: &pb::Notice) -> Result<()> {
    let (task, _lock) = tasks::lock(core, &notice.task_id).await?;
    if task.job.as_ref().is_some_and(|job| job.heard.as_ref() == Some(&notice.revision)) {
        return Ok(());
    }
    let options = &LandOptions::after_queue(&notice.wishes.clone().unwrap_or_default());
    let is_own_repo = notice.home == core.store.node_id().as_str() && task.checkout().repo == Path::new(&notice.repo);
    let cleaner = Cleaner { core, git, task: &task, options };
    let marked = landing::record_merges(cleaner, notice.landed.as_slice(), is_own_repo && notice.is_in_checkout).await;
    let notice = notice.clone();
    let end = move |task: &mut Task| {
        let merge = notice.landed.clone().unwrap_or_default();
        let reason = match marked {
            Err(cause) => {
                format!("{} has landed on {}, but the task is not marked as landed: {cause}", merge.tip, merge.on)
            }
            Ok(()) => format!("{} has landed on {}, and its later commits have not", merge.tip, merge.on),
        };
        let phase =
            if task.workspace.landed.is_some() { Phase::Landed } else { Phase::Finished { reason: Some(reason) } };
        task.job = Some(Job { phase, heard: Some(notice.revision.clone()), ..job_for(task, &notice) });
    };
    core.store.update_task(&task.id, end).await.map(drop)
}

async fn clean_up(core: &Core, git: &Git, notice: &pb::Notice) -> Result<()> {
    let (task, _lock) = tasks::lock(core, &notice.task_id).await?;
    let options = &LandOptions::after_queue(&notice.wishes.clone().unwrap_or_default());
    landing::clean_up(Cleaner { core, git, task: &task, options }, notice.landed.as_slice()).await.map(drop)
}
