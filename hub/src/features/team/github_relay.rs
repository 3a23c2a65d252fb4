//! Does on GitHub what a member's task asks for, from its start to its end, and only for that task's own branch.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rove_proto::ids::TaskId;
use rove_proto::pb::github_request::Action;
use rove_proto::pb::{self, DelegationStatus};
use rove_proto::{Code, Error, Result, time};
use rove_runtime::fail_point;

use super::git::Remote;
use super::github::{Github, admit_owner};
use super::{MembersTask, start};
use crate::Hub;
use crate::api::team::tools::ask_node;
use crate::call::Call;
use crate::features::delegation::budget;
use crate::features::repos::Checkout;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const ADMISSION_PAUSE: Duration = Duration::from_secs(5);
/// GitHub is asked about the repository only in one round of this many, to spare the member's rate limit.
const REPO_ROUNDS: u64 = 4;
/// A start has been answered by then, or given up.
const START_TIMEOUT_MS: i64 = 15 * 60_000;

pub(crate) async fn resume(hub: &'static Hub) -> Result<()> {
    for task in hub.store.unfinished_members_tasks().await? {
        rove_runtime::background::spawn("team", move || attend(hub, task.id.clone()));
    }
    Ok(())
}

pub(crate) async fn attend(hub: &'static Hub, task: TaskId) {
    let (_only, mut pause) = (hub.team.couriers.lock(&task).await, FIRST_PAUSE);
    // Its node has never heard of it before that.
    drop(hub.starts.lock(&task).await);
    loop {
        match do_one(hub, &task).await {
            Ok(Next::More) => pause = FIRST_PAUSE,
            Ok(Next::Nothing) => return,
            Err(cause) => {
                tracing::debug!(%task, "the member's task has to wait: {cause}");
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

enum Next {
    More,
    Nothing,
}

async fn do_one(hub: &'static Hub, id: &TaskId) -> Result<Next> {
    let Some(task) = hub.store.members_task(id.as_str()).await? else { return Ok(Next::Nothing) };
    let call = Call::own(hub, &pb::TaskStatusRequest { task_id: id.to_string() }).await?;
    let wait = |node: Arc<Connection>| {
        let request = pb::AwaitGithubRequest { task_id: id.to_string() };
        async move { node.courier().await_favour(request).await }
    };
    let asked = async {
        let link = hub.machine(&task.machine).await?;
        let favour = tokio::select! {
            favour = resend::read(&link, wait) => favour?,
            never = cancel_if_shut_out(hub, &task) => match never {},
        };
        Ok::<_, Error>((favour.into_inner(), link))
    };
    let (favour, link) = match asked.await {
        Err(gone)
            if matches!(gone.code(), Code::TaskNotFound | Code::UnknownMachine)
                && time::age(task.at, time::now()) > START_TIMEOUT_MS =>
        {
            return hub.store.finish_members_task(id).await.map(|()| Next::Nothing);
        }
        asked => asked?,
    };
    let outcome = match favour.action.ok_or_else(|| Error::internal("the node asks for something unknown"))? {
        Action::Ended(status) => return tidy(&call, &link, &task, status).await.map(|()| Next::Nothing),
        wish => grant(&call, &link, &task, wish).await,
    };
    fail_point!("hub.favoured");
    let done = match outcome {
        Ok(pull_url) => pb::GithubRequestOutcome { id: favour.id, error: None, pull_url },
        // The trouble is Rove's own, and passes.
        Err(cause) if matches!(cause.code(), Code::MachineUnreachable | Code::BadSettings) => return Err(cause),
        Err(cause) => pb::GithubRequestOutcome { id: favour.id, error: Some(cause.into()), pull_url: String::new() },
    };
    let finish = |node: Arc<Connection>| {
        let done = done.clone();
        async move { node.courier().finish_favour(done).await }
    };
    resend::read(&link, finish).await.map(|_| Next::More)
}

/// Someone who has been taken off the list, or may no longer push to the repository, must not go on spending.
async fn cancel_if_shut_out(hub: &'static Hub, task: &MembersTask) -> Infallible {
    let mut round = 0;
    loop {
        tokio::time::sleep(ADMISSION_PAUSE).await;
        let may_go_on = async {
            let config = admit_owner(hub, task).await?;
            if round % REPO_ROUNDS != 0 {
                return Ok::<_, Error>(true);
            }
            Ok(!Github::of(hub, &config, task.member.account).await?.in_repo_of(task).await?.is_read_only)
        };
        // Only GitHub's own word counts, and not its silence.
        if !may_go_on.await.unwrap_or_else(|cause| cause.code() != Code::MemberForbidden) {
            // If its node is away, a later round tries again.
            let _ = ask_node(hub, task, pb::TaskCancelRequest { task_id: task.id.to_string() }).await;
        }
        round += 1;
    }
}

/// Returns the address of a pull request that it has opened.
async fn grant(call: &Call, link: &Arc<Link>, task: &MembersTask, wish: Action) -> Result<String> {
    let (hub, config) = (call.hub, admit_owner(call.hub, task).await?);
    let place = Github::of(hub, &config, task.member.account).await?.in_repo_of(task).await?;
    match wish {
        Action::Push(commit) => {
            let there = Checkout { link: link.clone(), path: task.path.clone() };
            let here = start::bring(call, &there, hub.local(), &task.copy, &commit).await?;
            Remote { github: &place.github, repo: &place.repo, folder: &here.path }.push(&commit, &task.branch).await?;
        }
        Action::Open(wish) => return place.open_pull(task, &wish).await,
        Action::Describe(wish) => place.pull_of(task).await?.describe(&wish).await?,
        Action::Ended(_) => {}
    }
    Ok(String::new())
}

/// A member cannot delete, so a sandbox goes once all its work is on GitHub. The result and the branch stay, and
/// ignored files are salvaged.
async fn tidy(call: &Call, link: &Link, task: &MembersTask, status: i32) -> Result<()> {
    budget::reconcile(call, task.member.account).await?;
    if status == i32::from(DelegationStatus::Completed) {
        let delete = pb::DeleteRequest { task_id: Some(task.id.to_string()), force: true, ..Default::default() };
        if let Err(cause) = call.ask(link, &delete).await {
            tracing::info!(task = %task.id, "the member's sandbox stays: {cause}");
        }
    }
    call.hub.store.finish_members_task(&task.id).await
}
