use std::time::Duration;

use rove_proto::pb::{self, RoutineReply, RoutineUpdateRequest, RunTrigger, TurnOutcome};
use rove_proto::{Code, Error, Result, blocking, ids};
use rove_runtime::Settings;
use tokio::time::timeout;

use super::{Call, reports};
use crate::model::{Firing, Routine};
use crate::routine::{self, edit, firing, reboot, view};
use crate::store::Tx;

const MAX_ROUTINES: usize = 1_000;
/// A run that takes longer is answered as pending, and goes on.
const RUN_TIMEOUT: Duration = Duration::from_secs(60);

/// Two edits at once would each undo the other.
static EDITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(super) async fn list(call: Call, _: pb::RoutineListRequest) -> Result<pb::RoutineListReply> {
    let mut all = call.node.store.routines();
    all.sort_by_key(|routine| routine.created_at);
    let automations = all.iter().map(|it| view::routine(it, call.machine.as_deref())).collect();
    Ok(pb::RoutineListReply { automations, ..Default::default() })
}

pub(super) async fn create(call: Call, it: pb::RoutineCreateRequest) -> Result<RoutineReply> {
    let refusal = |code, message: &str| Err(Error::usage(code, "routine-create", message));
    let repo = match (&it.repo, it.no_repo) {
        (Some(repo), false) => Some(call.project(repo).await?.root),
        (None, true) => None,
        (None, false) => return refusal(Code::MissingFlag, "routine-create needs --repo or --no-repo"),
        (Some(_), true) => return refusal(Code::ConflictingFlags, "give --repo or --no-repo, not both"),
    };
    if call.node.store.routines().len() >= MAX_ROUTINES {
        return refusal(Code::BadFlag, &format!("this machine has {MAX_ROUTINES} routines, which is the limit"));
    }
    let change = RoutineUpdateRequest {
        id: String::new(),
        name: Some(it.name),
        prompt: it.prompt,
        script: it.script,
        script_timeout: it.script_timeout,
        schedule: Some(it.schedule),
        vendor: it.vendor,
        model: it.model,
        effort: it.effort,
        base_branch: it.base_branch,
        precheck: it.precheck,
        precheck_timeout: it.precheck_timeout,
        grace: it.grace,
        persistent_session: Some(it.persistent_session),
        new_conversation: Some(it.new_conversation),
        enabled: Some(!it.disabled),
        target_task: it.target_task,
        target_tab: it.target_tab,
        notify: Some(it.notify),
        webhook: Some(it.webhook),
    };
    save(&call, Routine { owner: call.sender(), ..Routine::new(ids::fresh(), repo) }, change).await
}

pub(super) async fn update(call: Call, request: RoutineUpdateRequest) -> Result<RoutineReply> {
    let _turn = EDITING.lock().await;
    let mut routine = Routine::clone(&*call.node.store.routine(&request.id)?);
    if request == (RoutineUpdateRequest { id: request.id.clone(), ..Default::default() }) {
        return Err(Error::usage(Code::MissingFlag, "routine-update", "routine-update needs something to change"));
    }
    routine.owner = call.sender().filter(|_| request.notify()).or(routine.owner);
    save(&call, routine, request).await
}

async fn save(call: &Call, before: Routine, change: RoutineUpdateRequest) -> Result<RoutineReply> {
    let (node, mut edited) = (call.node, before.clone());
    edit::apply(node, &mut edited, &change).await?;
    let mut warnings = Vec::from_iter(call.caller.identity_warning.clone().filter(|_| change.notify()));
    if change.enabled() {
        warnings.extend(Settings::read(&node.home).await?.faults());
        let host = call.machine.clone().unwrap_or_else(|| "this machine".to_owned());
        let environment = node.environment(&[]).await;
        warnings.extend(blocking(move || Ok(reboot::warning(&environment, &host))).await?);
    }
    let (request, machine) = (call.request.clone(), call.machine.clone());
    let write = move |tx: &mut Tx<'_>| {
        let (routine, released) = edit::save(tx, &before, edited)?;
        let webhook = view::webhook(&routine).filter(|_| change.webhook());
        let mut automation = view::routine(&routine, machine.as_deref());
        automation.webhook = webhook.clone().or(automation.webhook);
        let released_session_task_id = released.map(|id| id.to_string());
        tx.answer(&request, RoutineReply { automation: Some(automation), webhook, released_session_task_id, warnings })
    };
    node.store.write(write).await
}

pub(super) async fn run_now(call: Call, request: pb::RoutineRunNowRequest) -> Result<pb::RoutineRunNowReply> {
    let (node, now) = (call.node, routine::now(&call.node.home).await);
    let reply =
        move |run: Firing| pb::RoutineRunNowReply { status: run.status.into(), run: Some(view::run(node, run)) };
    let claim = move |tx: &mut Tx<'_>| {
        let run = tx.update_routine(&request.id.into(), |routine| routine.begin(RunTrigger::Manual, now, now))?;
        tx.put_run(&run)?;
        // A retry after a crash is told of this run, and makes no other.
        tx.answer(&call.request, reply(run.clone())).map(|_| run)
    };
    let run = node.store.write(claim).await?;
    let ended = timeout(RUN_TIMEOUT, tokio::spawn(firing::fire(node, run.clone()))).await;
    Ok(reply(ended.ok().and_then(Result::ok).unwrap_or(run)))
}

pub(super) async fn respond(call: Call, request: pb::RoutineRespondRequest) -> Result<pb::RoutineRespondReply> {
    let (node, id) = (call.node, request.run);
    let (outcome, summary) = (Some(TurnOutcome::Done.into()), Some(request.text));
    if summary.as_deref().is_some_and(rove_proto::is_blank) {
        return Err(Error::usage(Code::BadFlag, "routine-respond", "--text is blank"));
    }
    let (_, report) =
        pb::ReportRequest { delivery: Some(id.clone()), outcome, summary, ..Default::default() }.read()?;
    let missing = || Error::new(Code::RunNotFound, format!("no run has the id {id}")).next(["api", "routine-list"]);
    let run = node.store.run(&id).await?.ok_or_else(missing)?;
    let filed = run.delivery.and_then(|delivery| Some((node.store.holder(delivery.as_str())?.id.clone(), delivery)));
    let (answered, run) = (call.request, run.id);
    let write = move |tx: &mut Tx<'_>| {
        if let Some((task, delivery)) = filed {
            reports::file(tx, &task, delivery.as_str(), &report)?;
        }
        let Some(run) = tx.respond(run.as_str(), &report)? else { return Ok(None) };
        let shown = pb::RoutineRun { delivery_status: None, ..view::run(node, run.clone()) };
        tx.answer(&answered, pb::RoutineRespondReply { ok: true, run: Some(shown) }).map(|_| Some(run))
    };
    let run = node.store.write(write).await?.ok_or_else(missing)?;
    routine::announce_response(node, &run).await;
    Ok(pb::RoutineRespondReply { ok: true, run: Some(view::run(node, run)) })
}

pub(super) async fn runs(Call { node, .. }: Call, request: pb::RoutineRunsRequest) -> Result<pb::RoutineRunsReply> {
    let runs = node.store.runs(&node.store.routine(&request.id)?.id).await?;
    Ok(pb::RoutineRunsReply { runs: runs.into_iter().map(|run| view::run(node, run)).collect() })
}

pub(super) async fn delete(call: Call, request: pb::RoutineDeleteRequest) -> Result<pb::RoutineDeleteReply> {
    let write = move |tx: &mut Tx<'_>| {
        let deleted = tx.remove_routine(&request.id.into())?;
        tx.answer(&call.request, pb::RoutineDeleteReply { deleted })
    };
    call.node.store.write(write).await
}
