use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::{LandReply, LandRequest, LocateRequest};

use crate::call::Checkout;
use crate::call::targets::RemoteBase;
use crate::features::landing::Landings;
use crate::features::landing::pending_cleanup::PendingCleanup;
use crate::features::remote_workspace::agent_at_rest::{ask_for_rest, refuse_files_alone};
use crate::features::remote_workspace::reads::{distant_agent, note_pull};
use crate::features::repos::no_checkout;
use crate::verbs::prelude::*;

#[derive(Serialize, Deserialize)]
pub(super) struct LandRoute {
    /// The machine with the task's files.
    machine: String,
    /// The branches that have been brought here.
    #[serde(rename = "visitors")]
    pub remote_branches: Vec<pb::RemoteBranch>,
    pub warnings: Vec<String>,
}

pub(crate) async fn land(call: Arc<Call>, request: LandRequest, landings: &Landings) -> Result<LandReply> {
    super::enqueue::check_flags(&request)?;
    if request.queue {
        return super::enqueue::enqueue(&call, request).await;
    }
    let task = &request.task_id;
    let _locks = if request.here && !request.dry_run { Some(landings.lock(task).await) } else { None };
    let agent = distant_agent(&call, task).await?;
    let (mut busy, mut engine_kept) = (None, None);
    let plan = async {
        let link = machine_of(&call, Some(task)).await?;
        let brings_branch = request.here && !link.is_local();
        if agent.is_none() && !request.now && !request.dry_run && (brings_branch || link.is_local()) {
            refuse_files_alone(&call, task, "--now").await?;
        }
        // A node that merges its own task waits by itself, but only for the engines that it has.
        if (!request.now || request.dry_run) && (brings_branch || link.is_local() && agent.is_some()) {
            let (engines, caller) = (agent.as_ref().unwrap_or(&link), call.caller.verified.clone());
            let rest = call.caller_left.run_until_cancelled(ask_for_rest(engines, task, caller, !request.dry_run));
            let caller_left = || Error::new(Code::TaskBusy, "the caller left before the task came to rest");
            match rest.await.ok_or_else(caller_left)? {
                Err(cause) if request.now => engine_kept = Some(cause.message.clone()),
                Err(cause) if request.dry_run && cause.code() == Code::TaskBusy => busy = Some(cause.message.clone()),
                rest => engine_kept = rest?.engine_kept,
            }
        }
        match brings_branch {
            true => bring_here(&call, &link, &request).await,
            false => Ok(LandRoute { machine: link.alias.clone(), remote_branches: Vec::new(), warnings: Vec::new() }),
        }
    };
    let LandRoute { machine, remote_branches, warnings } = call.plan(plan).await?;
    let (link, local) = (call.fleet.machine(&machine).await?, call.fleet.local());
    let (is_here, mut request) = (request.here, LandRequest { here: false, ..request });
    // The node cannot see the agent elsewhere, so nothing else would stop it from removing the worktree.
    if request.now && (link.is_local() || is_here && agent.is_none()) && link.has_only_files_of(&request.task_id) {
        request.remove_worktree = Some(false);
    }
    let (merges, removes_worktree) = (is_here || link.is_local(), request.remove_worktree != Some(false));
    let mut reply = if link.is_local() {
        call.ask(local, &request).await?
    } else if is_here {
        let is_finished =
            remote_branches.iter().all(|remote_branch| !remote_branch.dirty && remote_branch.strayed.is_none());
        if !is_finished {
            engine_kept = Some(pb::LandProbe::WORK_IS_LEFT.to_owned());
        } else if call.own_task() == Some(&request.task_id) {
            engine_kept = Some("the command was run from inside it".to_owned());
        }
        let merge = LandRequest { remote_branches, ..request.clone() };
        match request.dry_run {
            true => call.ask(local, &merge).await?,
            false => {
                PendingCleanup::of(&call, &link, agent.as_deref(), &request, is_finished).land(&call, &merge).await?
            }
        }
    } else if request.dry_run {
        probe_there(&call, &link, &request).await?
    } else {
        publish(&call, &link, request).await?
    };
    if let Some(Outcome::Landed(landed)) = &mut reply.outcome {
        landed.warnings.extend(warnings);
    } else if let Some(Outcome::Probe(probe)) = &mut reply.outcome {
        probe.warnings.extend(warnings);
        probe.warnings.extend(busy.clone());
        probe.busy = busy.or(probe.busy.take());
        probe.engine_kept =
            probe.engine_kept.take().or(engine_kept).filter(|_| merges && removes_worktree && probe.refusal.is_none());
        probe.summary = if merges { probe.summarize(removes_worktree) } else { Vec::new() };
    }
    Ok(reply)
}

pub(super) async fn branches(link: &Link, request: &LandRequest) -> Result<Vec<pb::TaskBranch>> {
    let request = pb::BranchesRequest { task_id: request.task_id.clone(), repo: request.repo.clone() };
    Ok(link.rpc(request, async |to, it| to.repos().branches(it).await).await?.branches)
}

async fn probe_there(call: &Call, link: &Link, request: &LandRequest) -> Result<LandReply> {
    let mut reply = call.ask(link, request).await?;
    if let Some(Outcome::Probe(probe)) = &mut reply.outcome {
        probe.warnings.push(format!(
            "this compares the branch with the checkout on {}, but land would merge nothing there: it would push the \
             branch and open a pull request; --here merges it on this machine",
            link.alias
        ));
    }
    Ok(reply)
}

/// A merge into a checkout that nobody is looking at would go unseen, so a remote task becomes a pull request.
async fn publish(call: &Call, link: &Link, request: LandRequest) -> Result<LandReply> {
    let task = &request.task_id;
    if request.strategy.is_some()
        || request.remove_worktree == Some(true)
        || request.delete_branch
        || request.repo.is_some()
        || request.onto.is_some()
        || request.message.is_some()
        || request.now
        || !request.expect_base.is_empty()
    {
        let message =
            format!("the task is on {}, so land would publish it, and neither merge nor remove anything", link.alias);
        return Err(Error::new(Code::ConflictingFlags, message)
            .hint("Pass --here to merge it on this machine, or drop the flags of a merge.")
            .next(call.again_with("here").unwrap_or_default()));
    }
    if request.verified || !request.expect_tip.is_empty() {
        for branch in branches(link, &request).await? {
            check_publishable(branch, &request).map_err(|refusal| refusal.task(task))?;
        }
    }
    let mut published = call.ask(link, &pb::PublishRequest { task_id: task.clone(), remote: None }).await?;
    note_pull(call, task, &mut published).await;
    if published.pr.is_none() {
        published.warnings.push("nothing was merged, and no pull request is open; `land --here` merges it".into());
    }
    Ok(LandReply { outcome: Some(Outcome::Published(published)) })
}

fn check_publishable(branch: pb::TaskBranch, request: &LandRequest) -> Result<()> {
    if let Some(doubt) = branch.unverified.filter(|_| request.verified) {
        return Err(Error::new(Code::NotVerified, doubt));
    }
    let pb::Revision { name, commit } =
        branch.remote_branch.and_then(|remote_branch| remote_branch.branch).unwrap_or_default();
    let seen = &request.expect_tip;
    if !seen.is_empty() && !seen.iter().any(|seen| !seen.is_empty() && commit.starts_with(&seen.to_ascii_lowercase())) {
        return Err(Error::new(Code::HeadMoved, format!("{name} is at {commit}, and not at {}", seen.join(" or "))));
    }
    Ok(())
}

/// Brings each branch to the checkout here that the task's diffs are made against.
pub(super) async fn bring_here(call: &Call, link: &Arc<Link>, request: &LandRequest) -> Result<LandRoute> {
    let (task, local) = (request.task_id.as_str(), call.fleet.local());
    let (branches, ()) = tokio::try_join!(branches(link, request), link.refresh_mirror())?;
    if branches.is_empty() {
        return Err(Error::new(Code::EmptyBranch, "its branches have been landed and deleted").task(task));
    }
    let row = link.task(task).ok_or_else(|| Error::task_not_found(task))?;
    let bases = RemoteBase::all_of(&row, &call.fleet.local().node_id().await?);
    let mut remote_branches = Vec::new();
    let mut warnings = Vec::new();
    for branch in branches {
        let remote_branch = branch.remote_branch.unwrap_or_default();
        let base = bases.get(remote_branch.part() as usize).ok_or_else(|| Error::internal("a branch has no base"))?;
        let tip = remote_branch.branch.clone().unwrap_or_default().commit;
        let wanted = Some(tip.clone());
        let question = LocateRequest { wanted, ..base.locate_here(call, branch.identity.unwrap_or_default()) };
        let here = call.locate(local, question).await?;
        if let Some(former) = base.repo_here.as_ref().filter(|former| here.path.as_ref() != Some(*former)) {
            let gone = format!("the checkout that the task came from is no longer at {former}");
            let Some(path) = &here.path else {
                let refusal = Error::new(Code::NoLocalCheckout, gone).task(task);
                return Err(refusal.hint("Run the command inside the checkout that it should land in."));
            };
            warnings.push(format!("{gone}, and {path} takes its place"));
        }
        let path = here.path.clone().ok_or_else(|| no_checkout(call, local, &here).task(task))?;
        if base.is_foreign && here.revision.is_none() && request.onto.is_none() {
            let (base, alias) = (&base.base_ref, &link.alias);
            let message = format!("the task's base is {base} on {alias}, and {path} has no such branch");
            let hint = format!("Pass --onto BRANCH to land it there, with every commit of {base} that it has.");
            return Err(Error::new(Code::BaseMismatch, message).task(task).hint(hint));
        }
        let from = Checkout { link: link.clone(), path: remote_branch.repo.clone() };
        call.transfer(&from, &Checkout { link: local.clone(), path: path.clone() }, &tip, here.lacking).await?;
        let base_ref = Some(base.base_ref.clone());
        remote_branches.push(pb::RemoteBranch { repo: path, machine: link.alias.clone(), base_ref, ..remote_branch });
    }
    Ok(LandRoute { machine: link.alias.clone(), remote_branches, warnings })
}
