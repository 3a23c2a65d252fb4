//! Builds the replies that describe a delegated task.

use rove_proto::models::dollars;
use rove_proto::pb::{DelegationStatus as Status, QuestionKind, State};

use super::{Delegations, pull};
use crate::features::prelude::*;
use crate::model::supervision::Gate;

const CONSOLE_LINES: usize = 40;

pub(super) fn of_gate(gate: &Gate) -> pb::ChildQuestion {
    let options = gate.options.iter().map(|option| format!("{}: {}", option.key, option.label));
    let advice = gate.recommend.iter().map(|key| format!("Recommended: {key}"));
    let lines: Vec<_> =
        [gate.question.clone()].into_iter().chain(gate.context.clone()).chain(options).chain(advice).collect();
    pb::ChildQuestion {
        question_id: gate.id.to_string(),
        kind: QuestionKind::Child.into(),
        text: untrusted::mark(&lines.join("\n")),
    }
}

pub(super) fn budget_question(delegation: &Delegation) -> pb::ChildQuestion {
    let meter = &delegation.meter;
    let more = dollars(delegation.policy.budget);
    let text = format!(
        "The task has spent ${:.2} of ${:.2}, and the rest does not cover its next request. Reserve another ${more:.2} \
         and go on? Ask the user, then answer yes or no.",
        dollars(meter.spent),
        dollars(meter.budget)
    );
    pb::ChildQuestion { question_id: delegation.budget_question(), kind: QuestionKind::BudgetExtension.into(), text }
}

pub(crate) fn question(core: &Core, delegation: &Delegation) -> Option<pb::ChildQuestion> {
    match delegation.stage {
        Stage::AwaitingBudget => Some(budget_question(delegation)),
        Stage::Running => core.store.task(delegation.task.as_str()).ok()?.supervision.open_gates().next().map(of_gate),
        _ => None,
    }
}

pub(crate) fn status(core: &Core, delegation: &Delegation, machine: Option<String>) -> pb::TaskStatusReply {
    let policy = &delegation.policy;
    let meter = &delegation.meter;
    let question = question(core, delegation);
    let (status, error, ended_at) = match &delegation.stage {
        Stage::Ended { ending, at } => (ending.status, ending.error.clone(), Some(time::iso(*at))),
        _ if question.is_some() => (Status::InputRequired, None, None),
        Stage::Preparing => (Status::Preparing, None, None),
        Stage::Running | Stage::AwaitingBudget => (Status::Running, None, None),
        Stage::Verifying => (Status::Verifying, None, None),
        Stage::Closing(_) => (Status::Finishing, None, None),
    };
    pb::TaskStatusReply {
        task_id: delegation.task.to_string(),
        status: status.into(),
        phase: delegation.phase().into(),
        question,
        error,
        branch: delegation.branch.clone(),
        draft_pr_url: delegation.pull.as_ref().map(ToString::to_string),
        model: policy.model_selection.clone().unwrap_or_default().model,
        model_selection: policy.model_selection.clone(),
        effort: policy.effort,
        sandbox_instance: delegation.sandbox.as_ref().filter(|it| it.is_fixed).map(|it| it.first_instance.clone()),
        cost_usd: dollars(meter.spent),
        budget_usd: dollars(meter.budget),
        budget_extensions: meter.extensions,
        budget_policy: policy.budget_policy,
        merge_policy: policy.merge_policy,
        machine,
        created_at: time::iso(delegation.created_at),
        ended_at,
        spent: meter.spent,
    }
}

pub(crate) async fn console(delegations: &Delegations, delegation: &Delegation) -> pb::TaskConsoleReply {
    let core = delegations.core;
    let status = status(core, delegation, None);
    let key = core.store.task(delegation.task.as_str()).ok().map(|it| it.first_tab());
    let state = key.as_ref().and_then(|key| core.store.tab(key)?.state());
    let is_waiting_for_hub = delegations.github_requests.is_waiting(&delegation.task);
    let now = match (status.status(), state) {
        _ if is_waiting_for_hub => "Waiting for the hub to reach GitHub".to_owned(),
        (Status::Preparing, _) => "Opening the branch and the pull request".to_owned(),
        (Status::Running, _) if !delegation.pending_prompts.is_empty() => "Prompting the child".to_owned(),
        (Status::Running, Some(State::PermissionNeeded)) => {
            format!("The child shows a dialog: rove attach {}", delegation.task)
        }
        (Status::Running, _) => "The child is at work".to_owned(),
        (Status::InputRequired, _) => "Waiting for an answer".to_owned(),
        (Status::Verifying, _) => "Running the verification commands".to_owned(),
        (Status::Finishing, _) => "Bringing the work out of the sandbox".to_owned(),
        (ended, _) => format!("Ended as {}", ended.name()),
    };
    let output = |command, lines: &[&str], running| {
        let text = untrusted::mark(&lines[lines.len().saturating_sub(CONSOLE_LINES)..].join("\n"));
        Some(pb::ConsoleOutput { command, text, running })
    };
    let live = delegations.verifying.lock().get(&delegation.task).cloned();
    let output = match (live, &delegation.verification, &key) {
        (Some((command, tail)), ..) => {
            output(Some(command), &Vec::from_iter(String::from_utf8_lossy(&tail).lines()), true)
        }
        (_, Some(pb::VerificationResult { output: Some(text), failed_command, commands, .. }), _) => {
            output(failed_command.clone().or(commands.last().cloned()), &Vec::from_iter(text.lines()), false)
        }
        (.., Some(key)) => core.host.tail(key, None, CONSOLE_LINES as u32).await.ok().flatten().and_then(|tail| {
            let is_running = delegation.stage == Stage::Running && state == Some(State::Running);
            output(None, &Vec::from_iter(tail.lines.iter().map(String::as_str)), is_running)
        }),
        _ => None,
    };
    pb::TaskConsoleReply {
        task_id: status.task_id,
        status: status.status,
        phase: status.phase,
        stopped_phase: delegation.ending().and_then(|ending| ending.stopped_in).map(Into::into),
        now,
        output,
        generated_at: time::iso(time::now()),
    }
}

/// The result of an ended task, with the current state of its pull request and branch.
pub(crate) async fn result(
    core: &Core,
    delegation: &Delegation,
    machine: Option<String>,
) -> Result<pb::TaskResultReply> {
    let status = status(core, delegation, machine);
    let meter = &delegation.meter;
    let commands = delegation.policy.verification_commands.clone();
    let verification =
        delegation.verification.clone().unwrap_or(pb::VerificationResult { commands, ..Default::default() });
    let sandbox = delegation.sandbox.as_ref();
    let mut result = pb::TaskResultReply {
        summary: delegation.summary.as_deref().map(untrusted::mark),
        verification: Some(pb::VerificationResult {
            output: verification.output.as_deref().map(untrusted::mark),
            changed_files: verification.changed_files.as_deref().map(untrusted::mark),
            ..verification
        }),
        patch: core.store.patch(&delegation.task).await?.as_deref().map(untrusted::mark_disarmed),
        patch_exact: delegation.is_patch_exact,
        base_sha: delegation.base_commit.clone(),
        head_sha: delegation.head.clone(),
        head_matches_verified: delegation.verified_head().is_none().then_some(false),
        pr: status.draft_pr_url.map(|url| pb::TaskPull { url, draft: None, merged: None }),
        usage: Some(pb::DelegationUsage {
            input: meter.usage.input_tokens,
            output: meter.usage.output_tokens,
            cache_read: meter.usage.cache_read_tokens,
            cache_write: meter.usage.cache_creation_tokens,
            requests: meter.requests,
            estimated_requests: meter.estimated_requests,
            sandbox_instance: sandbox.map(|it| it.first_instance.clone()).unwrap_or_default(),
            sandbox_promoted_to: sandbox.filter(|it| it.instance != it.first_instance).map(|it| it.instance.clone()),
            sandbox_limits_enforced: sandbox.and_then(|it| it.is_limited),
            web: Some(delegation.web_uses),
        }),
        warnings: delegation.warnings.clone(),
        next_steps: Vec::new(),
        task_id: status.task_id,
        status: status.status,
        error: status.error,
        branch: status.branch,
        merge_policy: status.merge_policy,
        model: status.model,
        model_selection: status.model_selection,
        effort: status.effort,
        cost_usd: status.cost_usd,
        machine: status.machine,
    };
    // The hub checks a team member's pull request.
    if delegation.policy.is_members() {
        return Ok(result);
    }
    if delegation.pull.is_some() {
        result.look_at(&pull::of(core, delegation).await?).await;
    } else if let Some(verified) = delegation.verified_head()
        && let Ok(repo) = Repo::open(&core.git(&[]).await, &delegation.repo).await
        && let Ok(Some(tip)) = repo.branch_tip(&delegation.branch).await
    {
        result.head_matches_verified = Some(tip == verified);
    }
    result.advise(true);
    Ok(result)
}
