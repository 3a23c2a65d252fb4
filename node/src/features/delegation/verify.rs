//! The stage that runs the caller's commands in the sandbox, on a fresh clone of what the child has committed.

use super::{Delegations, NextStep, advance, close, until};
use crate::features::prelude::*;
use crate::model::VerifyResult;
use crate::tasks::verification::{self, VerifyStep};
use crate::tasks::verify_clone::{self, VerifyClone};

const MAX_CHANGED_FILES: usize = 50;

pub(super) async fn verify(delegations: &Delegations, delegation: &Delegation, task: &Task) -> Result<NextStep> {
    let core = delegations.core;
    close::stop_and_commit(core, task).await?;
    let environment = core.environment(&[]).await;
    let commands = &delegation.policy.verification_commands;
    let limit = Duration::from_mins(Settings::read(&core.home).await?.get(settings::VERIFY_MINUTES)?.into());
    let show = |command: &str, tail: &[u8]| {
        delegations.verifying.lock().insert(task.id.clone(), (command.to_owned(), tail.to_vec()));
    };
    let run = async {
        let steps = VerifyStep::of_lines(commands);
        let (outcome, changed) = verify_commit(core, &environment, task, &steps, limit, &show).await?;
        let warnings = outcome.warnings.clone();
        if !warnings.is_empty() {
            advance(core, &task.id, move |it| super::warn_all(it, warnings)).await?;
        }
        Ok::<_, Error>((outcome, changed))
    };
    let outcome = tokio::select! {
        outcome = run => Some(outcome),
        _ = until(core, &task.id, |it| it.ending().is_some()) => None,
        () = removed(core, task) => None,
    };
    delegations.verifying.lock().remove(&task.id);
    let Some((outcome, mut changed)) = outcome.transpose()? else { return Ok(NextStep::Now) };
    changed.truncate(MAX_CHANGED_FILES);
    let changed_files = (!changed.is_empty()).then(|| changed.join("\n"));

    let ending = match (outcome.passed(), outcome.dirty) {
        (false, _) => Ending::stopped(StopReason::VerificationFailed, "A verification command has failed."),
        (true, true) => {
            let named =
                changed_files.as_deref().map(|files| format!(" The commands changed: {}", untrusted::mark(files)));
            let message = format!("The files that passed were not those of the commit.{}", named.unwrap_or_default());
            Ending::stopped(StopReason::VerificationDirty, message)
        }
        (true, false) => Ending::COMPLETED,
    };
    let result = pb::VerificationResult {
        passed: (!commands.is_empty()).then_some(outcome.passed()),
        commands: commands.clone(),
        verified_sha: outcome.commit.filter(|_| ending.error.is_none()),
        failed_command: outcome.failed_command,
        exit_code: outcome.exit_code,
        timed_out: outcome.timed_out,
        output: (!commands.is_empty()).then(|| outcome.tail.join("\n")),
        changed_files,
    };
    let detail = json!({"task_id": task.id, "passed": result.passed, "verified_sha": result.verified_sha});
    audit::record(&core.home, "verified", detail).await;
    advance(core, &task.id, move |it| {
        match result.passed {
            Some(true) => it.tell(EventKind::VerificationPassed, "Every verification command has passed."),
            Some(false) => it.tell(EventKind::VerificationFailed, "A verification command has failed."),
            None => {}
        }
        it.verification = Some(result);
        it.close(ending);
    })
    .await
}

/// Runs `commands` on a fresh clone of the task's branch. Also returns the tracked files that they changed.
pub(crate) async fn verify_commit(
    core: &'static Core,
    environment: &Environment,
    task: &Task,
    commands: &[VerifyStep],
    limit: Duration,
    show: &(dyn Fn(&str, &[u8]) + Sync),
) -> Result<(pb::VerifyResult, Vec<String>)> {
    let clone = if commands.is_empty() { None } else { Some(VerifyClone::of(core, task).await?) };
    let mut warnings = Vec::new();
    if let Some(clone) = &clone
        && let Some(init) = clone.set_up(task, limit).await?.filter(|init| !init.succeeded())
    {
        let how = init.describe_exit();
        let output = untrusted::mark(&init.output);
        warnings.push(format!("Before the verification, the init script {how}: {output}"));
    }
    let mut outcome = verification::verify(core, environment, task.id.as_str(), commands, limit, show).await?;
    let mut changed = Vec::new();
    if let Some(clone) = clone.as_ref().filter(|_| outcome.passed()) {
        changed = clone.changed_files().await?;
        // The commands ran in the fresh clone, so uncommitted files in the sandbox's own clone do not count.
        outcome.dirty = !changed.is_empty() || outcome.commit.as_deref() != Some(clone.commit());
    }
    let was_tested = !commands.is_empty();
    outcome.dirty &= was_tested;
    let dirty = outcome.dirty;
    // Without a command no result is stored, or `land --verified` would treat the work as tested.
    let correct = move |task: &mut Task| {
        task.verdict = task.verdict.take().filter(|_| was_tested).map(|verdict| VerifyResult { dirty, ..verdict });
    };
    core.store.update_task(&task.id, correct).await?;
    if clone.is_some()
        && let Err(cause) = verify_clone::discard(&core.home, &task.id).await
    {
        tracing::warn!(task = %task.id, "the clone that it was verified in stays: {cause}");
    }
    Ok((pb::VerifyResult { warnings, ..outcome }, changed))
}

async fn removed(core: &Core, task: &Task) {
    let is_there = || tasks::find(core, task.id.as_str()).is_ok_and(|task| task.folder().is_some());
    let _ = core.store.changes().wait_for(|()| !is_there()).await;
}
