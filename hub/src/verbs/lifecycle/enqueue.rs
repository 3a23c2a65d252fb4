//! `land --queue`: brings the tasks' commits to their landing queues.

use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::{LandReply, LandRequest};

use super::land::{branches, bring_here};
use crate::call::Checkout;
use crate::features::remote_workspace::agent_at_rest::{ask_for_rest, refuse_files_alone};
use crate::verbs::prelude::*;

/// How long the reply waits for the tasks to show that they are in the queue.
const TELLING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Brought {
    /// The machine with the queue.
    machine: String,
    offer: pb::Offer,
    warnings: Vec<String>,
}

pub(super) fn check_flags(request: &LandRequest) -> Result<()> {
    let usage = |code, message: String| Err(Error::usage(code, "land", message));
    let first_given =
        |flags: &[(&'static str, bool)]| flags.iter().find_map(|(flag, is_given)| is_given.then_some(*flag));
    let only_with_queue =
        [("--task-ids", !request.task_ids.is_empty()), ("--no-check", request.no_check), ("--push", request.push)];
    let only_without = [
        ("--dry-run", request.dry_run),
        ("--verified", request.verified),
        ("--repo", request.repo.is_some()),
        ("--expect-base", !request.expect_base.is_empty()),
    ];
    match (request.queue, first_given(&only_with_queue), first_given(&only_without)) {
        (false, Some(flag), _) => usage(Code::BadFlag, format!("{flag} goes with --queue")),
        (true, _, Some(flag)) => usage(Code::ConflictingFlags, format!("--queue excludes {flag}")),
        _ if request.task_id.is_empty() && request.task_ids.is_empty() => {
            usage(Code::MissingFlag, "land needs --task-id".into())
        }
        _ => Ok(()),
    }
}

pub(super) async fn enqueue(call: &Call, request: LandRequest) -> Result<LandReply> {
    let mut ids: Vec<_> = [&request.task_id].into_iter().chain(&request.task_ids).filter(|id| !id.is_empty()).collect();
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(*id));
    let bring_all = async {
        join_all(ids.iter().map(|id| bring(call, &request, id)).collect::<Vec<_>>()).await.into_iter().collect()
    };
    let brought: Vec<Brought> = call.plan(bring_all).await?;
    let machine = &brought[0].machine;
    if let Some(other) = brought.iter().find(|it| it.machine != *machine) {
        let message = format!("the tasks' landing queues are on {machine} and on {}", other.machine);
        return Err(
            Error::usage(Code::ConflictingFlags, "land", message).hint("Queue them in two calls, or pass --here.")
        );
    }
    let offers = brought.iter().map(|it| it.offer.clone()).collect();
    let request = LandRequest { offers, task_id: String::new(), task_ids: Vec::new(), here: false, ..request.clone() };
    let mut reply = call.ask(&*call.fleet.machine(machine).await?, &request).await?;
    if let Some(Outcome::Enqueued(enqueued)) = &mut reply.outcome {
        enqueued.warnings.extend(brought.iter().flat_map(|it| it.warnings.clone()));
    }
    let heard = brought.iter().map(|Brought { offer, .. }| {
        until_task_has_heard(call, &offer.task_id, |job| job.offer.as_ref().is_some_and(|it| it.number >= offer.number))
    });
    join_all(heard.collect::<Vec<_>>()).await;
    Ok(reply)
}

/// Waits a little for the task to show what its queue has just been told, so that the caller reads its own write.
pub(super) async fn until_task_has_heard(call: &Call, task: &str, shows_it: impl Fn(&pb::Job) -> bool) {
    let Ok(Some(link)) = call.fleet.holder(task).await else { return };
    let has_heard =
        link.until_mirror(|mirror| mirror.task(task).is_none_or(|row| row.job.as_ref().is_some_and(&shows_it)));
    let _ = timeout(TELLING_TIMEOUT, has_heard).await;
}

async fn bring(call: &Call, request: &LandRequest, task: &str) -> Result<Brought> {
    let files = machine_of(call, Some(task)).await?;
    let agent =
        if call.routes_by_id() { call.fleet.holder(task).await? } else { None }.unwrap_or_else(|| files.clone());
    if !request.now {
        refuse_files_alone(call, task, "--now").await?;
        ask_for_rest(&agent, task, call.caller.verified.clone(), true).await?;
    }
    let row = |link: &Link| link.task(task).ok_or_else(|| Error::task_not_found(task));
    let (own, of_files) = (row(&agent)?, row(&files)?);
    if !of_files.extra_repos.is_empty() {
        let error = Error::new(
            Code::Unsupported,
            "a landing queue belongs to one branch, and the task has several repositories",
        );
        return Err(error.task(task).hint("Land it without --queue."));
    }
    if let Some(group) = own.group_id.as_deref().filter(|_| own.status() == pb::TaskStatus::Canceled) {
        let has_winner = |link: &Arc<Link>| {
            let members = link.read_mirror(|mirror| mirror.members(group));
            members.iter().any(|id| id != task && link.task(id).is_some_and(|row| row.landed.is_some()))
        };
        if call.fleet.machines().await.iter().any(has_winner) {
            return Err(rove_proto::job::has_lost(task));
        }
    }
    let (one, state) = (LandRequest { task_id: task.to_owned(), ..request.clone() }, own.job.and_then(|job| job.offer));
    let home = home_of(call, request, &files, &of_files, state.as_ref()).await.map_err(|error| error.task(task))?;
    let (mut branch, mut warnings) = match home.is_local() && !files.is_local() {
        true => bring_here(call, &files, &one).await.map(|mut route| (route.remote_branches.pop(), route.warnings))?,
        false => (branches(&files, &one).await?.pop().and_then(|it| it.remote_branch), Vec::new()),
    };
    let branch = branch.get_or_insert_default();
    let commit = branch.branch.clone().unwrap_or_default().commit;
    if !home.is_local() && home.alias != files.alias {
        let node = home.node_id().await?;
        let origin = of_files.came_from.iter().find(|it| it.node_id == node).cloned().unwrap_or_default();
        let (from, to) = (
            Checkout { link: files.clone(), path: branch.repo.clone() },
            Checkout { link: home.clone(), path: origin.repo.clone() },
        );
        call.send_if_missing(&from, &to, &commit).await?;
        (branch.repo, branch.base_ref) = (origin.repo, origin.branch.or(branch.base_ref.take()));
    }

    if of_files.landed.is_some() && branch.landed_tip() == commit {
        return Err(Error::new(Code::EmptyBranch, "the task has landed already").task(task));
    }
    if !request.expect_tip.is_empty()
        && !request.expect_tip.iter().any(|it| !it.is_empty() && commit.starts_with(&it.to_ascii_lowercase()))
    {
        let message = format!("the task is at {commit}, and not at {}", request.expect_tip.join(" or "));
        return Err(Error::new(Code::HeadMoved, message).task(task));
    }
    warnings.extend(branch.dirty.then(|| format!("{task} has uncommitted changes, which will not land")));
    warnings.extend(branch.strayed.clone());
    let offer = pb::Offer {
        task_id: task.to_owned(),
        title: own.title,
        number: state.map_or(0, |state| state.number) + 1,
        branch: Some(branch.clone()),
        node_id: agent.node_id().await?,
        is_retry: true,
    };
    Ok(Brought { machine: home.alias.clone(), offer, warnings })
}

/// The machine with the checkout that the task was added from.
async fn home_of(
    call: &Call,
    request: &LandRequest,
    files: &Arc<Link>,
    row: &pb::Task,
    state: Option<&pb::OfferState>,
) -> Result<Arc<Link>> {
    let local = call.fleet.local();
    let here = local.node_id().await?;
    let came_from =
        row.came_from.iter().find(|it| it.node_id == here).or(row.came_from.first()).filter(|_| !files.is_local());
    match state.map(|state| &state.home).or(came_from.map(|it| &it.node_id)) {
        _ if request.here => Ok(local.clone()),
        Some(node) => {
            queue_machine(call, node).await.map_err(|error| error.hint("Pass --here to land it on this machine."))
        }
        None => Ok(files.clone()),
    }
}

async fn queue_machine(call: &Call, node: &str) -> Result<Arc<Link>> {
    let is_it = |link: &Arc<Link>| link.status().connection.is_some_and(|open| open.hello.node_id == node);
    let found = call.fleet.opened_machines().await?.into_iter().find(is_it);
    found.ok_or_else(|| {
        Error::new(Code::MachineUnreachable, "the task's landing queue is on a machine that is not linked")
    })
}

/// Sends a call about a task's entry to the machine with its landing queue.
pub(super) async fn ask_queue<R: table::Call>(call: &Call, task: &str, request: &R) -> Result<R::Reply> {
    let decide = async {
        let own = machine_of(call, Some(task)).await?;
        match own.task(task).and_then(|row| row.job?.offer).filter(|_| call.routes_by_id()) {
            Some(state) => Ok(queue_machine(call, &state.home).await?.alias.clone()),
            None => Ok(own.alias.clone()),
        }
    };
    let machine: String = call.plan(decide).await?;
    call.ask(&*call.fleet.machine(&machine).await?, request).await
}
