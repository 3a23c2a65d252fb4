use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::{LandReply, LandRequest, LandedThere, RemoteBranch, Strategy};

use crate::api::verbs::prelude::*;
use crate::features::landing_queue::LandingQueues;
use crate::tasks::landing::{self, ExpectedBase, LandOptions, LandSubject, WorktreeAction};

const MAX_MESSAGE_CHARS: usize = 20_000;
/// The length of git's shortest abbreviated id.
const MIN_COMMIT_DIGITS: usize = 7;

pub(crate) async fn land(call: Call, request: LandRequest, queues: &'static LandingQueues) -> Result<LandReply> {
    // Wait until every merge that the previous node left unfinished has been recovered.
    drop(call.core.locks.unfinished_merges.write().await);
    let mut options = options(&request)?;
    let core = call.core;
    let git = call.git().await;
    if request.queue {
        if request.offers.is_empty() {
            return Err(Error::new(Code::Unsupported, "only a hub can bring a commit to a landing queue"));
        }
        call.admit_landing().await?;
        return queues.enqueue(&git, &call.request, &request).await;
    }
    let id = request.task_id.as_str().into();
    let reply = |outcome| LandReply { outcome: Some(outcome) };
    let remote_branches: Vec<_> = request.remote_branch.iter().chain(&request.remote_branches).cloned().collect();
    if let Some(onto) = request.onto.as_ref().filter(|_| !request.now && !request.dry_run) {
        await_tasks_on_branch(&call, &request.task_id, &remote_branches, onto).await?;
    }
    if !remote_branches.is_empty() {
        let subject = LandSubject::Remote(&id, &remote_branches);
        return run(&call, &git, subject, &options, request.dry_run).await.map(reply);
    }
    let mut elsewhere = request.landed_there.clone();
    elsewhere.extend(request.landed_elsewhere.clone().map(|tip| LandedThere { tip, ..Default::default() }));
    let needs_rest = !request.now && elsewhere.is_empty();
    if needs_rest && !request.dry_run {
        let task = tasks::find(core, &request.task_id)?;
        tasks::require_own_branch(&task)?;
        // Wait before taking the lock, since a turn needs the lock to end.
        landing::await_rest(core, &task, &call.caller).await?;
    }

    let (task, _lock) = tasks::lock(core, &request.task_id).await?;
    if options.afterwards == WorktreeAction::Remove && is_called_from(&call, &task).await {
        options.afterwards = WorktreeAction::KeepForCaller;
    }
    let busy = match needs_rest {
        true => landing::require_rest(core, &task, &call.caller, Duration::ZERO).await.err(),
        false => None,
    };
    if let Some(busy) = busy.clone().filter(|_| !request.dry_run) {
        return Err(busy);
    }
    tasks::export_if_sandboxed(&git, &task).await?;
    let cleaner = landing::Cleaner { core, git: &git, task: &task, options: &options };
    if !elsewhere.is_empty() {
        return landing::follow_up(cleaner, &elsewhere).await.map(Outcome::Landed).map(reply);
    }
    let mut outcome = run(&call, &git, LandSubject::Own(&task), &options, request.dry_run).await?;
    if let Outcome::Probe(probe) = &mut outcome {
        probe.busy = busy.map(|busy| busy.message.clone());
        probe.warnings.extend(probe.busy.clone());
        if probe.refusal.is_none() {
            probe.engine_kept = landing::why_engine_would_stay(cleaner).await;
        }
    }
    Ok(reply(outcome))
}

/// Waits for other tasks that have `branch` checked out, whose files must not change during a turn.
async fn await_tasks_on_branch(call: &Call, id: &str, remote_branches: &[RemoteBranch], branch: &str) -> Result<()> {
    let mut repos: Vec<_> = remote_branches.iter().map(|remote_branch| PathBuf::from(&remote_branch.repo)).collect();
    if remote_branches.is_empty() {
        repos.extend(tasks::find(call.core, id)?.parts().iter().map(|part| part.checkout.repo.clone()));
    }
    for other in call.core.store.tasks() {
        let has_branch = other.parts().iter().any(|part| {
            part.folder().is_some() && part.checkout.branch == branch && repos.contains(&part.checkout.repo)
        });
        if has_branch && other.has_own_branch() && other.id.as_str() != id {
            landing::await_rest(call.core, &other, &call.caller).await?;
        }
    }
    Ok(())
}

async fn run(call: &Call, git: &Git, subject: LandSubject<'_>, options: &LandOptions, is_dry: bool) -> Result<Outcome> {
    let (core, request) = (call.core, &call.request);
    let lander = landing::Lander { core, git, request, subject, options, progress: Default::default() };
    match is_dry {
        true => landing::probe(lander).await.map(Outcome::Probe),
        false => landing::land(lander).await.map(Outcome::Landed),
    }
}

async fn is_called_from(call: &Call, task: &Task) -> bool {
    call.own_task().is_some_and(|own| own.id == task.id) || workspace::holds(task, call.caller.cwd.as_deref()).await
}

fn options(request: &LandRequest) -> Result<LandOptions> {
    let bad = |message: String| Err(Error::usage(Code::BadFlag, "land", message));
    check_length("land", "message", request.message.as_deref(), MAX_MESSAGE_CHARS)?;
    if request.message.as_deref().is_some_and(|message| is_blank(message) || message.contains('\0')) {
        return bad("--message is blank, or holds a NUL".to_owned());
    }
    let is_commit = |text: &&String| text.len() >= MIN_COMMIT_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
    let expected_bases: Vec<_> = request.expect_base.iter().map(|entry| ExpectedBase::parse(entry)).collect();
    let tips = request.expect_tip.iter().map(|tip| ("--expect-tip", tip));
    let bases = expected_bases.iter().map(|base| ("--expect-base", &base.commit));
    if let Some((flag, invalid)) = tips.chain(bases).find(|(_, text)| !is_commit(text)) {
        return bad(format!("{flag} takes at least {MIN_COMMIT_DIGITS} digits of a commit's id, not {invalid:?}"));
    }
    Ok(LandOptions {
        strategy: request.strategy.map_or(Strategy::Merge, |_| request.strategy()),
        afterwards: if request.remove_worktree == Some(false) { WorktreeAction::Keep } else { WorktreeAction::Remove },
        only: request.repo.clone(),
        delete_branch: request.delete_branch,
        verified: request.verified,
        onto: request.onto.clone(),
        message: request.message.clone(),
        expected_tips: request.expect_tip.iter().map(|commit| commit.to_ascii_lowercase()).collect(),
        expected_bases,
        now: request.now,
    })
}
