//! Pushes and opens pull requests on behalf of a member's task, and only for that task's own branch.

use std::convert::Infallible;
use std::ops::ControlFlow;

use rove_proto::pb::DelegationStatus;
use rove_proto::pb::github_request::Action;
use rove_runtime::background::Pauses;

use super::git::GithubRemote;
use super::github::{Github, admit_owner};
use super::{Team, start};
use crate::features::prelude::*;
use crate::store::{GithubRelay, MemberTask};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const ADMISSION_PAUSE: Duration = Duration::from_secs(5);
/// GitHub is asked about the repository only in one round of this many, to spare the member's rate limit.
const REPO_ROUNDS: u64 = 4;
/// After this long, a start has been answered or given up.
const START_TIMEOUT_MS: i64 = 15 * 60_000;

/// Serves the task's requests until it has ended, and then closes the operation.
pub(crate) async fn run(team: &'static Team, relay: GithubRelay) {
    let _lock = team.relays.lock(&relay.task).await;
    // The node has not heard of the task until its start has been answered.
    drop(team.budget.starts.lock(&relay.task).await);
    let mut pauses = Pauses::new(FIRST_PAUSE, LONGEST_PAUSE);
    loop {
        match serve_next(team, &relay).await {
            Ok(ControlFlow::Continue(())) => pauses.reset(),
            Ok(ControlFlow::Break(())) if team.fleet.store.close_operation(&relay).await.is_ok() => return,
            outcome => {
                tracing::debug!(task = %relay.task, cause = ?outcome.err(), "the member's task has to wait");
                pauses.wait().await;
            }
        }
    }
}

async fn serve_next(team: &'static Team, relay: &GithubRelay) -> Result<ControlFlow<()>> {
    let Some(task) = team.fleet.store.member_task(relay.task.as_str()).await? else {
        return Ok(ControlFlow::Break(()));
    };
    let next = async {
        let link = team.fleet.machine(&task.machine).await?;
        let wait = pb::AwaitGithubRequest { task_id: task.id.to_string() };
        let request = tokio::select! {
            request = link.rpc(wait, async |to, it| to.github_relay().await_favour(it).await) => request?,
            never = cancel_if_shut_out(team, &link, &task) => match never {},
        };
        Ok::<_, Error>((request, link))
    };
    let is_gone = |error: &Error| matches!(error.code(), Code::TaskNotFound | Code::UnknownMachine);
    let (request, link) = match next.await {
        Err(error) if is_gone(&error) && time::age(task.at, time::now()) > START_TIMEOUT_MS => {
            return Ok(ControlFlow::Break(()));
        }
        next => next?,
    };
    let outcome = match request.action.ok_or_else(|| Error::internal("the node asks for something unknown"))? {
        Action::Ended(status) => return clean_up(team, &link, &task, status).await.map(|()| ControlFlow::Break(())),
        action => perform(team, &link, &task, action).await,
    };
    fail_point!("hub.github-relayed");
    let done = match outcome {
        Ok(pull_url) => pb::GithubRequestOutcome { id: request.id, error: None, pull_url },
        // These faults are Rove's own and will pass, so the request is tried again.
        Err(cause) if matches!(cause.code(), Code::MachineUnreachable | Code::BadSettings) => return Err(cause),
        Err(cause) => pb::GithubRequestOutcome { id: request.id, error: Some(cause.into()), pull_url: String::new() },
    };
    link.rpc(done, async |to, it| to.github_relay().finish_favour(it).await).await.map(|_| ControlFlow::Continue(()))
}

/// Someone who has been taken off the list, or may no longer push to the repository, must not go on spending.
async fn cancel_if_shut_out(team: &'static Team, link: &Link, task: &MemberTask) -> Infallible {
    let mut round = 0;
    loop {
        sleep(ADMISSION_PAUSE).await;
        let may_go_on = async {
            let config = admit_owner(team, task).await?;
            if round % REPO_ROUNDS != 0 {
                return Ok::<_, Error>(true);
            }
            Ok(!Github::of(team, &config, task.member.account).await?.in_repo_of(task).await?.is_read_only)
        };
        // Only a refusal from GitHub cancels the task. A failure to reach GitHub does not.
        if !may_go_on.await.unwrap_or_else(|cause| cause.code() != Code::MemberForbidden) {
            // If its node is away, a later round tries again.
            let _ = link.ask(&pb::TaskCancelRequest { task_id: task.id.to_string() }).await;
        }
        round += 1;
    }
}

/// Returns the address of a pull request that it has opened.
async fn perform(team: &'static Team, link: &Arc<Link>, task: &MemberTask, action: Action) -> Result<String> {
    let config = admit_owner(team, task).await?;
    let place = Github::of(team, &config, task.member.account).await?.in_repo_of(task).await?;
    match action {
        Action::Push(commit) => {
            let there = Checkout { link: link.clone(), path: task.path.clone() };
            let call = Call::own(team.fleet, &pb::TaskStatusRequest { task_id: task.id.to_string() }).await?;
            let here = start::bring(&call, &there, team.fleet.local(), &task.copy, &commit).await?;
            GithubRemote { github: &place.github, repo: &place.repo, folder: &here.path }
                .push(&commit, &task.branch)
                .await?;
        }
        Action::Open(pull) => return place.open_pull(task, &pull).await,
        Action::Describe(pull) => place.pull_of(task).await?.describe(&pull).await?,
        Action::Ended(_) => {}
    }
    Ok(String::new())
}

/// A member cannot delete, so a sandbox goes once all its work is on GitHub. The result and the branch stay, and
/// ignored files are salvaged.
async fn clean_up(team: &Team, link: &Link, task: &MemberTask, status: i32) -> Result<()> {
    team.budget.reconcile(task.member.account).await?;
    if status == i32::from(DelegationStatus::Completed) {
        let delete = pb::DeleteRequest { task_id: Some(task.id.to_string()), force: true, ..Default::default() };
        if let Err(cause) = link.ask(&delete).await {
            tracing::info!(task = %task.id, "the member's sandbox stays: {cause}");
        }
    }
    Ok(())
}
