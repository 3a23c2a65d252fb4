//! Opens the pull request of a job that is to be published, and follows it to its merge.

use rove_git::Git;
use rove_git::github::pulls::{self, HeadBranch};
use rove_git::github::{Gh, pull_request};
use rove_git::repo::PushTarget;
use rove_git::worktree::candidate;
use rove_proto::pull_url::PullUrl;

use super::change;
use crate::features::landing_queue::order;
use crate::features::prelude::*;
use crate::model::job::{Explanation, Goal, Job, Phase};
use crate::model::landing_queue::needs_approval;
use crate::tasks::landing::{self, Cleaner, LandOptions};

/// GitHub or the remote may be away for a moment.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// By then, GitHub has been away for two minutes.
const TRIES_BEFORE_A_PERSON: u32 = 7;

/// The task's commit, and its changes that need a person's approval.
pub(crate) async fn guarded_changes(git: &Git, task: &Task) -> Result<(Repo, String, Vec<String>)> {
    tasks::export_if_sandboxed(git, task).await?;
    let (checkout, repo) = (task.checkout(), Repo::open(git, &task.checkout().repo).await?);
    let tip = repo.branch_tip(&checkout.branch).await?.ok_or_else(|| repo.missing_branch(&checkout.branch))?;
    let files = candidate::guarded_changes(&repo, &checkout.base_commit, &tip).await?;
    Ok((repo, tip, files))
}

pub(super) async fn publish(core: &Core, task: &Task, job: &Job) -> Result<()> {
    let mut pauses = PAUSES.into_iter();
    let phase = loop {
        let cause = match try_to_publish(core, task, job).await {
            Ok(phase) => break phase,
            Err(cause) => cause,
        };
        if is_github_away(core, task).await {
            let tries = if let Phase::Unpublished { tries, .. } = job.phase { tries.saturating_add(1) } else { 1 };
            let reason = format!("it is published once GitHub answers again: {cause}");
            let next =
                if tries < TRIES_BEFORE_A_PERSON { Vec::new() } else { vec!["api".into(), "github-status".into()] };
            break Phase::Unpublished { at: time::now(), tries, why: Explanation { reason, next } };
        }
        let Some(pause) = pauses.next() else {
            let why = format!("it cannot be published: {cause}");
            return change(core, task, move |job, id| job.give_up(id, why, false)).await;
        };
        sleep(pause).await;
    };
    change(core, task, |job, _| job.phase = phase).await
}

/// Tells an outage from a refusal, which trying again would not mend, by two reads that change nothing there.
async fn is_github_away(core: &Core, task: &Task) -> bool {
    let (environment, checkout) = (core.environment(&[]).await, task.checkout());
    let Ok(repo) = Repo::open(&core.git_in(&environment), &checkout.repo).await else { return false };
    let (gh, head) = (Gh::in_repo(environment, repo.root()), HeadBranch { owner: "", branch: &checkout.branch });
    pulls::find_open(&gh, &head).await.is_err()
        || repo.fetch_branch(&PushTarget::new("origin", &checkout.branch)).await.is_err()
}

/// Fetches the base of a pull request that conflicts with it or is behind it, and has the agent merge that.
pub(super) async fn send_back(core: &Core, task: &Task, job: &Job) -> Result<()> {
    let Phase::Published { url, commit, .. } = &job.phase else { return Ok(()) };
    let Some(pull) = task.supervision.pulls.attached.get(url) else { return Ok(()) };
    let repo = Repo::open(&core.git(&[]).await, &task.checkout().repo).await?;
    let how = if pull.conflicts() { "conflicts with" } else { "is behind" };
    let why = format!("{url} {how} {}", pull.base_ref);
    let base = match order::fetched(&repo, &pull.base_ref).await {
        Ok(base) => base.commit,
        Err(cause) => {
            let why = format!("{why}, which cannot be fetched: {cause}");
            return change(core, task, move |job, id| job.give_up(id, why, false)).await;
        }
    };
    let files = if pull.conflicts() {
        Some(candidate::conflicts(&repo, &base, commit).await.unwrap_or_default())
    } else {
        None
    };
    change(core, task, move |job, id| job.send_back(id, why, &base, files)).await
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
    let pulls = &task.supervision.pulls;
    let Some(pull) = job.published_at().map_or(pulls.merged(), |url| pulls.attached.get(url)) else { return Ok(()) };
    let url = &pull.url;
    let environment = core.environment(&[]).await;
    let merged = async { pull_request::at(environment.clone(), &pull_url(url)?)?.merge_commit().await }.await;
    let commit = match merged {
        Ok(commit) => commit,
        Err(cause) => {
            tracing::warn!(task = %task.id, "cannot read the merge of {url}: {cause}");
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
