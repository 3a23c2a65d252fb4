//! Opens the pull request of a job that is to be published, and follows it to its merge.

use rove_git::Git;
use rove_git::github::{pull_request, pulls};
use rove_git::worktree::candidate;
use rove_proto::pull_url::PullUrl;

use super::change;
use crate::features::prelude::*;
use crate::model::job::{Explanation, Goal, Job, Phase};
use crate::model::landing_queue::needs_approval;
use crate::tasks::landing::{self, Cleaner, LandOptions};

/// GitHub or the remote may be away for a moment.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// The task's commit, and its changes that need a person's approval.
pub(crate) async fn guarded_changes(git: &Git, task: &Task) -> Result<(Repo, String, Vec<String>)> {
    tasks::export_if_sandboxed(git, task).await?;
    let (checkout, repo) = (task.checkout(), Repo::open(git, &task.checkout().repo).await?);
    let tip = repo.branch_tip(&checkout.branch).await?.ok_or_else(|| repo.missing_branch(&checkout.branch))?;
    let files = candidate::guarded_changes(&repo, &checkout.base_commit, &tip).await?;
    Ok((repo, tip, files))
}

pub(super) async fn publish(core: &Core, task: &Task, job: &Job) -> Result<()> {
    let mut outcome = try_to_publish(core, task, job).await;
    for pause in PAUSES {
        if outcome.is_err() {
            sleep(pause).await;
            outcome = try_to_publish(core, task, job).await;
        }
    }
    match outcome {
        Ok(phase) => change(core, task, |job, _| job.phase = phase).await,
        Err(cause) => {
            change(core, task, move |job, id| job.give_up(id, format!("it cannot be published: {cause}"), false)).await
        }
    }
}

async fn try_to_publish(core: &Core, task: &Task, job: &Job) -> Result<Phase> {
    let Goal::Publish { strategy, approved } = &job.goal else { return Ok(job.phase.clone()) };
    let (at, environment) = (time::now(), core.environment(&[]).await);
    let (repo, commit, guarded) = guarded_changes(&core.git_in(&environment), task).await?;
    let stuck = |reason, needs_prompt| {
        let why = Explanation { reason, next: crate::model::job::command("work-retry", &task.id) };
        Ok(Phase::Stuck { at, why, needs_prompt })
    };
    if let Some(strayed) = worktree::stray_warning(&repo, task.checkout(), true).await {
        return stuck(strayed, false);
    }
    if candidate::has_nothing_for(&repo, &task.checkout().base_commit, &commit).await? {
        return stuck("its agent has stopped with nothing to land".to_owned(), true);
    }
    if !guarded.is_empty() && approved.as_ref() != Some(&commit) {
        return Ok(Phase::Stuck { at, why: needs_approval(&task.id, &guarded), needs_prompt: false });
    }
    let published = tasks::publishing::publish(core, environment.clone(), task, None).await?;
    let url = published.pr.ok_or_else(|| Error::new(Code::GithubRejected, published.pr_error.unwrap_or_default()))?.url;
    fail_point!("job.published");
    pulls::merge_when_ready(environment, &pull_url(&url)?, &commit, *strategy).await?;
    let forgotten = url.clone();
    core.store
        .supervise(&task.id, move |it| {
            it.pulls.set_auto_fix(true, at);
            // What was known of an earlier commit must not end this try.
            it.pulls.attached.remove(&forgotten);
        })
        .await?;
    Ok(Phase::Published { at, commit, url })
}

fn pull_url(url: &str) -> Result<PullUrl> {
    PullUrl::parse(url).ok_or_else(|| Error::internal(format!("{url} is no pull request")))
}

pub(super) async fn note_merged(core: &Core, task: &Task, job: &Job) -> Result<()> {
    let Phase::Published { url, .. } = &job.phase else { return Ok(()) };
    let Some(pull) = task.supervision.pulls.attached.get(url) else { return Ok(()) };
    let environment = core.environment(&[]).await;
    let merged = async { pull_request::at(environment.clone(), &pull_url(url)?)?.merge_commit().await }.await;
    let commit = match merged {
        Ok(commit) => commit,
        Err(cause) => {
            sleep(PAUSES[1]).await;
            return Err(cause);
        }
    };
    let (task, _lock) = tasks::lock(core, task.id.as_str()).await?;
    let fork = task.checkout().base_commit.clone();
    let merge = pb::LandedThere { part: 0, tip: pull.head_sha.clone(), on: pull.base_ref.clone(), commit, fork };
    // GitHub may have squashed it, so the branch's own commits are not known to be anywhere else.
    let options = &LandOptions::after_queue(&pb::LandWishes { squash: true, ..Default::default() });
    let cleaner = Cleaner { core, git: &core.git_in(&environment), task: &task, options };
    let detail = json!({"branch": task.checkout().branch, "landedOn": merge.on, "commit": merge.commit});
    landing::follow_up(cleaner, &[merge]).await?;
    core.store.announce("task.landed", Some(&task.id), detail);
    let reason = format!("{url} has been merged, but the task's branch is at another commit");
    let phase = match core.store.task(task.id.as_str())?.workspace.landed {
        Some(_) => Phase::Landed,
        None => Phase::Finished { reason: Some(reason) },
    };
    change(core, &task, |job, _| job.phase = phase).await
}
