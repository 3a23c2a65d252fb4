use rove_proto::pb::add_reply::Added;
use rove_proto::pb::{AddReply, AddRequest};
use rove_proto::round::MAX_PER_MACHINE;

use crate::features::add_plan::{self, AddPart};
use crate::features::add_sending::send;
use crate::features::remote_workspace::{self, RemoteWorkspaces};
use crate::features::{add_tier, placement};
use crate::fleet::bookings::Resources;
use crate::verbs::prelude::*;

pub(crate) async fn add(
    call: Arc<Call>,
    request: AddRequest,
    workspaces: &'static RemoteWorkspaces,
) -> Result<AddReply> {
    request.check()?;
    let activates = request.activate;
    let reply = match request.is_queued() {
        true => super::queueing::add(&call, request).await?,
        false => start_now(&call, request, workspaces).await?,
    };
    let first = match &reply.added {
        Some(Added::Task(added)) => Some(&added.task_id).inspect(|task| rpc::record_task(task)),
        Some(Added::Round(round)) => round.tasks.first().map(|sibling| &sibling.task_id),
        None => None,
    };
    if let Some(task) = first.filter(|_| activates) {
        call.fleet.set_active_task(Some(task.clone())).await?;
    }
    Ok(reply)
}

/// The request of tasks whose landing this machine's node has prepared.
fn with_landing(request: &AddRequest, expected: Option<&pb::Expected>) -> AddRequest {
    let Some(expected) = expected else { return request.clone() };
    // They start from the branch that they land on, and not from a caller's task.
    let (base_branch, no_parent) = (Some(expected.base_branch.clone()), request.parent.is_none());
    AddRequest { base_branch, no_parent, carry: true, job: expected.job.clone(), ..request.clone() }
}

async fn start_now(call: &Call, request: AddRequest, workspaces: &'static RemoteWorkspaces) -> Result<AddReply> {
    let mut files_on = remote_workspace::create::wanted(call, &request)?;
    let agent_may_leave = request.workspace_on.is_none();
    let request = AddRequest { workspace_on: None, ..request };
    // A fork is made where its original is.
    let is_auto = files_on.as_deref().or(call.machine.as_deref()) == Some(AUTO) && request.fork.is_none();
    if is_auto && request.repo.len() > 1 {
        let refusal = Error::new(Code::RemoteExtraUnsupported, "--machine auto places a task by one repository");
        return Err(refusal.hint("Name the machine."));
    }
    check_parent(call, &request).await?;
    let mut bookings = Vec::new();
    let plan = async {
        let mut expected = None;
        if request.land || request.publish {
            let question = pb::ExpectRequest { request: Some(request.clone()), caller: Some(call.caller.clone()) };
            expected = Some(call.fleet.local().rpc(question, async |to, it| to.queues().expect(it).await).await?);
        }
        let request = with_landing(&request, expected.as_ref());
        let mut tier = add_tier::choose(call, &request).await;
        if is_auto && files_on.is_some() {
            match placement::book_engine_here(call.fleet).await {
                Ok(slot) => bookings.push(slot),
                Err(_) if agent_may_leave => files_on = None,
                Err(full) => return Err(full),
            }
            bookings.iter().for_each(|slot| slot.started_by(call.id()));
        }
        let files_of = |part: &AddPart| (files_on.is_some() && part.machine != LOCAL).then(ids::fresh);
        if is_auto {
            // A machine that gets only the files needs no engine.
            let placed = AddRequest { worktree_only: request.worktree_only || files_on.is_some(), ..request.clone() };
            let (parts, booked) = add_tier::place(call, &placed, &mut tier).await?;
            bookings.extend(booked);
            let group = request.job.as_ref().and_then(|job| job.group_id.as_ref());
            let complete = |mut part: AddPart| {
                part.share.iter_mut().zip(group).for_each(|(share, id)| share.group_id.clone_from(id));
                AddPart { tier: tier.clone(), files_of: files_of(&part), expected: expected.clone(), ..part }
            };
            return Ok(parts.into_iter().map(complete).collect());
        }
        let link = match &files_on {
            Some(alias) => call.fleet.machine(alias).await?,
            None => machine_of(call, request.fork.as_deref()).await?,
        };
        let starts_there = !request.worktree_only && (files_on.is_none() || link.is_local());
        let claim = if starts_there { Resources::LoadAndSlot } else { Resources::Load };
        let book = |_| call.fleet.bookings.lock().book(&link, claim);
        bookings.extend(request.attempts(MAX_PER_MACHINE)?.into_iter().map(book));
        bookings.iter().for_each(|booking| booking.started_by(call.id()));
        let part = add_plan::on_one(call, &request, &link).await?;
        Ok(vec![AddPart { tier, files_of: files_of(&part), expected, ..part }])
    };
    let parts: Vec<AddPart> = call.plan(plan).await?;
    let expected = parts.first().and_then(|part| part.expected.clone());
    let request = with_landing(&request, expected.as_ref());

    let create = async |part: &AddPart| match part.files_of.clone() {
        Some(task) => workspaces.create(call, request.clone(), part, task).await,
        None => send(call, &request, part).await,
    };
    let creations: Vec<_> = parts.iter().map(create).collect();
    let outcomes = join_all(creations).await;
    for (part, _) in parts.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok() && !request.worktree_only) {
        // The files' machine has the load, and this one the engine.
        let own = bookings.iter().filter(|booking| booking.link.alias == part.machine || part.files_of.is_some());
        own.for_each(|booking| booking.confirm());
    }
    let mut reply = merge(&request, &parts, outcomes)?;
    if let Some(Added::Round(lone @ pb::Round { requested: 1, .. })) = &mut reply.added {
        lone.count = lone.tasks.len() as u32;
    }
    reply.tier_auto = reply.tier_auto.or_else(|| parts.first()?.tier.explanation.clone());
    if let [only] = &parts[..] {
        reply.machine = reply.machine.or(is_auto.then(|| only.machine.clone()));
    }

    reply.warnings.extend(expected.into_iter().flat_map(|expected| expected.warnings));
    Ok(reply)
}

async fn check_parent(call: &Call, request: &AddRequest) -> Result<()> {
    if call.machine.as_deref() == Some(AUTO) && (request.parent.is_some() || request.takes_parents_repo()) {
        let message = "a child is on its parent's machine, so --machine auto has nothing to choose";
        return Err(Error::usage(Code::ConflictingFlags, "add", message));
    }
    let Some(parent) = request.parent.as_deref().filter(|_| call.machine.is_none()) else { return Ok(()) };
    let Some(holder) = call.fleet.holder(parent).await?.filter(|holder| !holder.is_local()) else { return Ok(()) };
    let there = ["--machine".to_owned(), holder.alias.clone()];
    let again = call.again_with("engine-there").map(|again| [again, there.to_vec()].concat());
    let message = format!("the parent is on {}, and so must its child be", holder.alias);
    Err(Error::new(Code::RemoteParentUnsupported, message).next(again.unwrap_or_default()))
}

/// Joins the machines' replies into one round. A part that failed as a whole becomes a failure for each of
/// its attempts.
fn merge(request: &AddRequest, parts: &[AddPart], mut outcomes: Vec<Result<AddReply>>) -> Result<AddReply> {
    if parts.iter().all(|part| part.share.is_none()) || outcomes.iter().all(Result::is_err) {
        let in_doubt = outcomes.iter().position(|outcome| outcome.as_ref().is_err_and(|error| error.is_in_doubt()));
        return outcomes.swap_remove(in_doubt.unwrap_or(0));
    }
    let (mut all, mut round, engines) = (AddReply::default(), pb::Round::default(), request.attempts(usize::MAX)?);
    for (part, outcome) in parts.iter().zip(outcomes) {
        let (machine, share) = (Some(part.machine.clone()), part.share.clone().unwrap_or_default());
        round.group_id = share.group_id;
        round.requested += share.numbers.len() as u32;
        match outcome {
            Ok(mut reply) if matches!(reply.added, Some(Added::Round(_))) => {
                let Some(Added::Round(made)) = reply.added.take() else { continue };
                round.count += made.count;
                round.tasks.extend(made.tasks.into_iter().map(|row| pb::Sibling { machine: machine.clone(), ..row }));
                let failed = |row| pb::FailedSibling { machine: machine.clone(), ..row };
                round.failures.extend(made.failures.into_iter().map(failed));
                all.home = if all.home.is_empty() || part.machine == LOCAL { reply.home } else { all.home };
                all.repo_resolved_from = all.repo_resolved_from.or(reply.repo_resolved_from);
                all.identity_warning = reply.identity_warning;
                all.warnings.extend(reply.warnings.into_iter().map(|warning| format!("{}: {warning}", part.machine)));
            }
            outcome => {
                let mut error = outcome.err().unwrap_or_else(|| Error::internal("the node answered with no round"));
                error.reason = Some(error.code().name().to_owned());
                error.set_code(Code::CreateFailed);
                round.failures.extend(share.numbers.iter().map(|number| pb::FailedSibling {
                    vendor: engines.get(*number as usize - 1).copied().unwrap_or_default().to_owned(),
                    error: Some(error.clone().into()),
                    machine: machine.clone(),
                    ..Default::default()
                }));
            }
        }
    }
    round.tasks.sort_by_key(|row| row.number);
    Ok(AddReply { added: Some(Added::Round(round)), ..all })
}
