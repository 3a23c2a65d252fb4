//! Chooses the machine for a call, by `--machine`, a task's id or a repository, and passes the call on to it.

use bytes::Bytes;
use rove_proto::pb::DefaultTask;
use rove_proto::wire;

use super::placement::FleetSnapshot;
use super::repos::{RepoSource, identify_repo};
use crate::features::prelude::*;

/// A machine, and the value of `--repo` there.
pub(crate) type RepoOnMachine = (Arc<Link>, Option<String>);

/// The machine that `--machine` names, or else this one.
pub(crate) async fn named_machine(call: &Call) -> Result<Arc<Link>> {
    machine_near(call, None).await
}

/// Like [`named_machine`], but `auto` prefers machines that have the repository which was looked up `here`.
async fn machine_near(call: &Call, here: Option<&pb::Located>) -> Result<Arc<Link>> {
    if call.machine.as_deref() != Some(AUTO) {
        return call.fleet.machine(call.machine.as_deref().unwrap_or(LOCAL)).await;
    }
    let mut snapshot = FleetSnapshot::take(call.fleet, here.and_then(|here| here.identity.as_ref()), false).await?;
    snapshot.learn_repo(call.fleet.local(), here.is_some_and(|here| here.path.is_some()));
    let mut placed = snapshot.place(&[None], false)?;
    call.notify(format!("--machine auto → {}", placed.summary));
    Ok(placed.bookings.swap_remove(0).link)
}

/// The machine to ask about a task. For an unknown task that is this machine, whose node then refuses.
pub(crate) async fn machine_of(call: &Call, task: Option<&str>) -> Result<Arc<Link>> {
    if let Some(task) = task.filter(|_| call.verb.group == pb::Group::Delegate && call.routes_by_id())
        && let Some(alias) = call.fleet.store.machine_of_delegation(task).await?
        && let Ok(link) = call.fleet.machine(&alias).await
    {
        return Ok(link);
    }
    let link = match task.filter(|_| call.routes_by_id()) {
        Some(task) => call.fleet.holder(task).await?.unwrap_or_else(|| call.fleet.local().clone()),
        None => named_machine(call).await?,
    };
    match task.filter(|_| call.verb.follows_files) {
        Some(task) => call.fleet.files_machine(link, task).await,
        None => Ok(link),
    }
}

pub(crate) async fn machines_of_group(call: &Call, group: &str) -> Result<Vec<Arc<Link>>> {
    if call.routes_by_id() { call.fleet.holders_of_group(group).await } else { Ok(vec![named_machine(call).await?]) }
}

/// Chooses the machine for a verb that takes `--repo`.
pub(crate) async fn machine_with_repo(call: &Call, given: Option<&str>) -> Result<RepoOnMachine> {
    let Some(given) = given.filter(|_| call.machine.as_deref().is_some_and(|machine| machine != LOCAL)) else {
        return Ok((named_machine(call).await?, given.map(str::to_owned)));
    };
    let source = RepoSource::read(call, given, LocateRequest::default()).await?;
    let link = machine_near(call, Some(&source.here).filter(|here| here.identity.is_some())).await?;
    let path = source.find_on(call, &link, LocateRequest::default()).await?.path;
    Ok((link, path))
}

/// Like [`machine_with_repo`], but stores the choice, so that a retry goes where the first call went.
pub(crate) async fn plan_by_repo(call: &Call, given: Option<&str>) -> Result<RepoOnMachine> {
    plan(call, machine_with_repo(call, given)).await
}

/// Like [`plan_by_repo`], but on the machine of a task.
pub(crate) async fn plan_by_task(call: &Call, task: &str, given: Option<&str>) -> Result<RepoOnMachine> {
    let find = async {
        let link = machine_of(call, Some(task)).await?;
        let Some(given) = given.filter(|_| !link.is_local()) else { return Ok((link, given.map(str::to_owned))) };
        let source = RepoSource::read(call, given, LocateRequest::default()).await?;
        source.find_on(call, &link, LocateRequest::default()).await.map(|located| (link, located.path))
    };
    plan(call, find).await
}

async fn plan(call: &Call, find: impl Future<Output = Result<RepoOnMachine>>) -> Result<RepoOnMachine> {
    let (alias, repo): (String, _) =
        call.plan(async { find.await.map(|(link, repo)| (link.alias.clone(), repo)) }).await?;
    Ok((call.fleet.machine(&alias).await?, repo))
}

/// Sends the request, still encoded, to the one machine that the verb's declaration leads to.
pub(crate) async fn pass_on(call: &Call) -> Result<Bytes> {
    if call.verb.routing == pb::Routing::Repo && call.verb.flag("repo").is_some() {
        return pass_on_by_repo(call).await;
    }
    let decide = async {
        let default = if call.task_id().is_none() { default_task(call).await? } else { None };
        let link = machine_of(call, call.task_id().or(call.handle_id()).or(default.as_deref())).await?;
        Ok((link.alias.clone(), default))
    };
    let (alias, default): (String, Option<String>) = call.plan(decide).await?;
    let link = call.fleet.machine(&alias).await?;
    rpc::record_machine(&alias);
    let may_start_engine = call.verb.mutates && call.verb.group == pb::Group::Drive;
    let notes = match call.task_id().or(default.as_deref()).filter(|_| may_start_engine) {
        Some(task) => call.fleet.notes_elsewhere(&link, link.repo_of_task(task)).await,
        None => Vec::new(),
    };
    call.forward(&link, ("task-id", default.as_deref()), notes).await
}

/// Like [`pass_on`], with `--repo` turned into that machine's checkout.
pub(crate) async fn pass_on_by_repo(call: &Call) -> Result<Bytes> {
    let given = call.verb.flag("repo").and_then(|flag| wire::text(&call.request, flag.tag));
    let (link, repo) = plan_by_repo(call, given).await?;
    let notes = match given.filter(|_| call.verb.mutates) {
        Some(given) => call.fleet.notes_elsewhere(&link, identify_repo(call, given)).await,
        None => Vec::new(),
    };
    call.forward(&link, ("repo", repo.as_deref()), notes).await
}

async fn default_task(call: &Call) -> Result<Option<String>> {
    match (call.verb.default_task, &call.caller.claimed) {
        (DefaultTask::None, _) | (DefaultTask::HomeOrActive, Some(_)) => Ok(None),
        (DefaultTask::Own, _) => Ok(call.own_task().map(str::to_owned)),
        (DefaultTask::ClaimedOrActive, Some(claim)) => Ok(Some(claim.task_id.clone())),
        (DefaultTask::ClaimedOrActive | DefaultTask::HomeOrActive, None) => call.fleet.active_task().await,
    }
}
