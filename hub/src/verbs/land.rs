use std::sync::Arc;

use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::locate_request::Repo;
use rove_proto::pb::{self, LandReply, LandRequest, LocateRequest};
use rove_proto::{Code, Error, Result, fail_point};
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::link::Link;
use crate::repos::{Checkout, no_checkout};

#[derive(Serialize, Deserialize)]
struct Plan {
    machine: String,
    /// Set when the branch has been brought here.
    visitor: Option<pb::Visitor>,
}

pub(super) async fn land(call: Arc<Call>, request: LandRequest) -> Result<LandReply> {
    let plan = async {
        let link = call.machine_of(Some(&request.task_id)).await?;
        match request.here && !link.is_local() {
            true if request.repo.is_some() => Err(Error::usage(
                Code::ConflictingFlags,
                "land",
                "--here brings a task's only branch, so it excludes --repo",
            )),
            true => bring_here(&call, &link, &request.task_id).await,
            false => Ok(Plan { machine: link.alias.clone(), visitor: None }),
        }
    };
    let plan: Plan = call.plan(plan).await?;
    let (link, request) = (call.hub.machine(&plan.machine).await?, LandRequest { here: false, ..request });
    match plan.visitor {
        Some(visitor) => land_visitor(&call, &link, request, visitor).await,
        None if link.is_local() => call.ask(&link, &request).await,
        None if request.dry_run => {
            let mut reply = call.ask(&link, &request).await?;
            if let Some(Outcome::Probe(probe)) = &mut reply.outcome {
                probe.warnings.push(format!(
                    "this compares the branch with the checkout on {}, but land would merge nothing there: it would \
                     push the branch and open a pull request; --here merges it on this machine",
                    link.alias
                ));
            }
            Ok(reply)
        }
        None => publish(&call, &link, request).await,
    }
}

/// A merge into a checkout that nobody is looking at would go unseen, so a remote task becomes a pull request.
async fn publish(call: &Call, link: &Link, request: LandRequest) -> Result<LandReply> {
    if request.strategy.is_some()
        || request.remove_worktree == Some(true)
        || request.delete_branch
        || request.repo.is_some()
    {
        let message =
            format!("the task is on {}, so land would publish it, and neither merge nor remove anything", link.alias);
        return Err(Error::new(Code::ConflictingFlags, message)
            .hint("Pass --here to merge it on this machine, or drop the flags of a merge.")
            .next(call.again_with("here").unwrap_or_default()));
    }
    if request.verified {
        let there = LocateRequest { repo: Some(Repo::TaskId(request.task_id.clone())), ..Default::default() };
        if let Some(doubt) = call.locate(link, there).await?.unverified {
            return Err(Error::new(Code::NotVerified, doubt).task(&request.task_id));
        }
    }
    let mut published = call.ask(link, &pb::PublishRequest { task_id: request.task_id.clone(), remote: None }).await?;
    crate::halves::reads::note_pull(call, &request.task_id, &mut published).await;
    if published.pr.is_none() {
        published.warnings.push("nothing was merged, and no pull request is open; `land --here` merges it".into());
    }
    Ok(LandReply { outcome: Some(Outcome::Published(published)) })
}

async fn bring_here(call: &Call, link: &Arc<Link>, task: &str) -> Result<Plan> {
    let there =
        call.locate(link, LocateRequest { repo: Some(Repo::TaskId(task.to_owned())), ..Default::default() }).await?;
    let branch = there.revision.clone().unwrap_or_default();
    let request = LocateRequest {
        repo: there.identity.clone().map(Repo::Identity),
        prefer: call.caller.cwd.clone(),
        wanted: Some(branch.commit.clone()),
        ..Default::default()
    };
    let local = call.hub.local();
    let here = call.locate(local, request).await?;
    let path = here.path.clone().ok_or_else(|| no_checkout(call, local, &here).task(task))?;
    if let Some(haves) = here.lacking {
        let from = Checkout { link: link.clone(), path: there.path().to_owned() };
        call.transfer(&from, &Checkout { link: local.clone(), path: path.clone() }, &branch.commit, haves).await?;
    }
    let visitor = pb::Visitor {
        repo: path,
        branch: Some(branch),
        machine: link.alias.clone(),
        dirty: there.dirty,
        strayed: there.strayed,
        unverified: there.unverified,
        sandboxed: there.sandboxed.then_some(true),
        ..Default::default()
    };
    Ok(Plan { machine: link.alias.clone(), visitor: Some(visitor) })
}

async fn land_visitor(call: &Call, link: &Link, request: LandRequest, visitor: pb::Visitor) -> Result<LandReply> {
    let commit = visitor.branch.as_ref().map(|branch| branch.commit.clone());
    let mut reply = call.ask(call.hub.local(), &LandRequest { visitor: Some(visitor), ..request.clone() }).await?;
    if let Some(Outcome::Landed(landed)) = &mut reply.outcome
        && (request.remove_worktree != Some(false) || request.delete_branch)
    {
        fail_point!("hub.visitor-landed");
        // The merge stands whatever happens there.
        let tidy = LandRequest { landed_elsewhere: commit, strategy: None, verified: false, ..request };
        landed.clearing = match call.ask(link, &tidy).await.map(|reply| reply.outcome) {
            Ok(Some(Outcome::Landed(tidied))) => tidied.clearing,
            Ok(_) => None,
            Err(cause) => Some(pb::Clearing {
                worktree: Some(pb::WorktreeRemoval { reason: Some(cause.message.clone()), ..Default::default() }),
                branch_kept: tidy.delete_branch.then(|| pb::BranchKept { reason: cause.message.clone() }),
                branch_anchor: None,
            }),
        };
    }
    Ok(reply)
}
