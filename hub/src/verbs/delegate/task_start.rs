//! Turns a delegation into an `add`: chooses a model and a machine, reserves its budget, and sets the task's
//! policy.

use rove_proto::is_blank;
use rove_proto::models::{Model, dollars};
use rove_proto::pb::{AddRequest, BudgetPolicy, MergePolicy, TaskStartReply, TaskStartRequest};

use crate::features::add_plan::{self, AddPart};
use crate::features::add_sending;
use crate::features::delegation::model_catalog::{ModelCatalog, ModelChoice};
use crate::features::team::{Team, github_relay, start};
use crate::fleet::bookings::Booking;
use crate::store::{GithubRelay, MemberTask, SpendKind};
use crate::verbs::prelude::*;

const TITLE_CHARS: usize = 72;
/// With the briefing, the first prompt still fits in an argument.
const MAX_PROMPT_BYTES: usize = 96_000;
const MAX_COMMANDS: usize = 20;
const NOTE: &str = "Follow the task with task_wait until it has ended, and then call task_result.";

#[derive(Serialize, Deserialize)]
struct StartPlan {
    part: AddPart,
    #[serde(rename = "mandate")]
    policy: pb::DelegationPolicy,
    members: Option<MemberTask>,
}

pub(crate) async fn task_start(
    call: Arc<Call>,
    request: TaskStartRequest,
    team: &'static Team,
) -> Result<TaskStartReply> {
    let started = reserve_and_add(&call, &request, team).await;
    if let Err(refusal) = &started {
        let detail = json!({"member": call.member, "error": audit::failure(refusal)});
        audit::record(&call.fleet.home, "task_start_refused", detail).await;
    }
    started
}

async fn reserve_and_add(call: &Call, request: &TaskStartRequest, team: &'static Team) -> Result<TaskStartReply> {
    let fleet = call.fleet;
    let settings = Settings::read(&fleet.home).await?;
    let allowance = Allowance::of(&settings, call.account())?;
    let mut bookings = Vec::new();
    let StartPlan { part, policy, members } = call.plan(plan(call, request, team, &settings, &mut bookings)).await?;
    let (task, link) = (TaskId::from(policy.task_id.as_str()), fleet.machine(&part.machine).await?);

    let _lock = team.budget.starts.lock(&task).await;
    if fleet.store.reserve(&task, &part.machine, (SpendKind::Task, policy.budget), allowance).await? {
        let detail = json!({
            "task_id": task, "machine": part.machine, "model_selection": policy.model_selection,
            "reserved_usd": dollars(policy.budget), "budget_policy": policy.budget_policy().name(),
            "merge_policy": policy.merge_policy().name(), "member": call.member,
        });
        audit::record(&fleet.home, "task_admitted", detail).await;
    }
    fail_point!("hub.reserved");
    let model_selection = policy.model_selection.clone();
    if let Some(members) = members {
        fleet.store.save_member_task(members).await?;
        let relay = GithubRelay { task: task.clone() };
        rove_runtime::background::spawn("team", move || github_relay::run(team, relay.clone()));
    }
    if let Err(refusal) = add_sending::send(call, &as_add(request, policy), &part).await {
        if refusal.outcome.is_none() {
            fleet.store.forget_member_task(&task).await?;
            fleet.store.release(&task).await?;
            audit::record(&fleet.home, "budget_released", json!({"task_id": task})).await;
        }
        return Err(refusal);
    }
    bookings.iter().for_each(Booking::confirm);
    // The task has begun, whether or not its node can now say more.
    let status = call.ask(&link, &pb::TaskStatusRequest { task_id: task.to_string() }).await.ok();
    Ok(TaskStartReply {
        task_id: task.to_string(),
        status: status.as_ref().map_or(pb::DelegationStatus::Preparing.into(), |status| status.status),
        draft_pr_url: status.and_then(|status| status.draft_pr_url),
        model: model_selection.clone().unwrap_or_default().model,
        model_selection,
        machine: part.machine,
        note: NOTE.into(),
    })
}

async fn plan(
    call: &Call,
    request: &TaskStartRequest,
    team: &'static Team,
    settings: &Settings,
    bookings: &mut Vec<Booking>,
) -> Result<StartPlan> {
    let (prompt, allowance) = (prompt(request)?, Allowance::of(settings, call.account())?);
    let (catalog, _) = tokio::try_join!(ModelCatalog::of(call.fleet, settings), team.budget.reconcile(call.account()))?;
    let ModelChoice { model, selection, effort: usual_effort } = catalog.choose(call, request).await?;
    let mut policy = pb::DelegationPolicy {
        task_id: ids::fresh(),
        prompt,
        verification_commands: request.verification_commands.clone(),
        provider: model.provider().unwrap_or_default().into(),
        model_selection: Some(selection),
        effort: effort(request, model)?.or(usual_effort.map(Into::into)),
        budget_policy: request.budget_policy.unwrap_or(BudgetPolicy::Ask.into()),
        merge_policy: request.merge_policy.unwrap_or(MergePolicy::HumanReview.into()),
        budget: allowance.per_task,
        prices: catalog.table.prices(model.provider()),
        base_branch: None,
        is_members: call.member.is_some().then_some(true),
    };
    // This early check only keeps commits from being sent for nothing. The reservation itself decides.
    allowance.admit(&call.fleet.store.totals(call.account()).await?, SpendKind::Task, allowance.per_task)?;
    if let Some(member) = &call.member {
        let title = as_add(request, policy.clone()).title.unwrap_or_default();
        let (part, members) = start::place(team, call, member, request, &policy, title, bookings).await?;
        return Ok(StartPlan { part, policy, members: Some(members) });
    }
    // Load must not decide which code the child starts from.
    let add = AddRequest { carry: true, ..as_add(request, policy.clone()) };
    let part = match call.machine.as_deref().filter(|machine| *machine != AUTO) {
        Some(alias) => {
            add_plan::on_one(call, &AddRequest { carry: false, ..add }, &call.fleet.machine(alias).await?).await?
        }
        None => {
            let (mut parts, booked) = add_plan::by_load(call, &add).await?;
            *bookings = booked;
            parts.swap_remove(0)
        }
    };
    let named = part.base.as_ref().map(|base| base.name.clone()).filter(|_| request.base_sha.is_none());
    policy.base_branch = request.base_branch.clone().or(named);
    Ok(StartPlan { part, policy, members: None })
}

fn as_add(request: &TaskStartRequest, policy: pb::DelegationPolicy) -> AddRequest {
    let first_line = || request.instructions.lines().find(|line| !is_blank(line)).unwrap_or_default().trim();
    AddRequest {
        repo: vec![request.repo.clone()],
        worktree_only: true,
        no_parent: true,
        title: Some(request.title.clone().unwrap_or_else(|| first_line().chars().take(TITLE_CHARS).collect())),
        branch: Some(policy.branch()),
        base_branch: request.base_sha.clone().or(request.base_branch.clone()),
        workspace: Some(pb::Isolation::Sandbox.into()),
        sandbox_instance: request.sandbox_instance.clone(),
        policy: Some(policy),
        ..Default::default()
    }
}

fn bad(message: impl Into<String>) -> Error {
    Error::usage(Code::BadFlag, "task-start", message)
}

fn prompt(request: &TaskStartRequest) -> Result<String> {
    let commands = &request.verification_commands;
    if is_blank(&request.instructions) || commands.iter().any(|line| is_blank(line) || line.contains('\0')) {
        return Err(bad("the instructions or a verification command is blank"));
    }
    if commands.len() > MAX_COMMANDS {
        return Err(bad(format!("a task has up to {MAX_COMMANDS} verification commands")));
    }
    let mut prompt = request.instructions.trim().to_owned();
    for (heading, items) in [
        ("It is done when", &request.acceptance_criteria),
        ("Keep to this", &request.constraints),
        ("These commands have to pass afterwards, in a fresh clone of your work that has no ignored files", commands),
    ] {
        prompt.extend((!items.is_empty()).then(|| format!("\n\n{heading}:")));
        prompt.extend(items.iter().map(|item| format!("\n- {item}")));
    }
    match prompt.len() {
        ..=MAX_PROMPT_BYTES => Ok(prompt),
        _ => Err(bad(format!("the instructions and the lists are over {MAX_PROMPT_BYTES} bytes together"))),
    }
}

fn effort(request: &TaskStartRequest, model: &Model) -> Result<Option<i32>> {
    if request.effort.is_none() || model.efforts.contains(&request.effort()) {
        return Ok(request.effort);
    }
    let levels: Vec<_> = model.efforts.iter().map(|level| level.name()).collect();
    let levels = if levels.is_empty() { "none".to_owned() } else { levels.join(", ") };
    Err(Error::new(Code::BadEffort, format!("{} has no effort {}; it has {levels}", model.id, request.effort().name())))
}
