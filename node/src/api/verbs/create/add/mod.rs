//! `add`: plans the new tasks, stores them with an open operation, and then creates them.

mod engines;
mod job;
mod origin;
mod other_repos;
pub(super) mod queued;
mod remote_files;
mod reserve;
mod sandboxing;
mod spec;

use rove_engines::Author;
use rove_proto::pb::{AddReply, AddRequest};

use self::engines::{AttemptDraft, ChosenEngines};
use self::origin::WorktreeSource;
use self::reserve::Reserver;
use self::spec::{AddSpec, NewTask, Start, WorktreeSpec};
use crate::api::verbs::prelude::*;
use crate::features::delegation::Delegations;
use crate::features::work_queue;
use crate::model::{QueueStepKind, prompt};
use crate::tasks::create::{self, AddMode, AddPlan, AddWork, Attempt};
use crate::tasks::shared_folder;

pub(crate) async fn add(call: Call, request: AddRequest, delegations: &'static Delegations) -> Result<AddReply> {
    if request.is_queued() {
        return queued::add(&call, &request).await;
    }
    let (plan, reply) = create_tasks(&call, &request).await?;
    delegations.begin_planned(&plan).await.map(|()| reply)
}

pub(crate) async fn create_tasks(call: &Call, request: &AddRequest) -> Result<(AddPlan, AddReply)> {
    let core = call.core;
    let spec = AddSpec::parse(request)?;
    let settings = Settings::read(&core.home).await?;
    let mut reservations = Vec::new();
    let _slot;
    let (plan, repo) = match spec {
        AddSpec::InWorktree(task, worktree) => {
            let source = WorktreeSource::find(call, task.parent, &worktree).await?;
            let chosen = engines::choose(call, &settings, &task, source.repo.root()).await?;
            _slot = job::take_slot(call, &task, &chosen.drafts[0]).await?;
            let mut sandbox = None;
            if let Some(wanted) = worktree.sandbox {
                sandbox = Some(sandboxing::plan(core, &settings, wanted, task.start, &chosen.drafts).await?);
            }
            let title = title_in_worktree(&task, &worktree, &source);
            let reserver =
                Reserver { call, task: &task, spec: &worktree, settings: &settings, source: &source, title, sandbox };
            let tasks = reserver.reserve(&chosen.drafts, &mut reservations).await?;
            let plan = AddPlan {
                inheritance: source.inheritance(call).await,
                repo_resolved_from: source.resolved_from,
                ..plan(call, &settings, &task, chosen, &tasks)
            };
            record(call, &task, &plan, tasks).await?;
            (plan, Some(source.repo))
        }
        AddSpec::InParentsFolder(task) => {
            let parent = origin::parent_with_folder(call, task.parent)?;
            let chosen = engines::choose(call, &settings, &task, parent.project()).await?;
            let title =
                given_title(&task).or_else(|| title_from_prompt(&task)).unwrap_or(title::PLACEHOLDER.to_owned());
            let pin = chosen.drafts[0].pin.clone();
            // The guard keeps the folder from being removed until the child has been recorded.
            let (child, _folder) = shared_folder::shared_child(core, &call.git().await, &parent, title, pin).await?;
            let tasks = vec![child];
            let inheritance = Some(origin::inheritance_in_folder(call, &parent).await);
            let plan = AddPlan { inheritance, ..plan(call, &settings, &task, chosen, &tasks) };
            record(call, &task, &plan, tasks).await?;
            (plan, None)
        }
        AddSpec::OnRemoteFiles { task, files, repo } => {
            let (agent, chosen) = remote_files::task(call, &settings, &task, files, repo).await?;
            let tasks = vec![agent];
            let plan = plan(call, &settings, &task, chosen, &tasks);
            record(call, &task, &plan, tasks).await?;
            fail_point!("add.agent-recorded");
            (plan, None)
        }
    };
    fail_point!("add.recorded");
    let run = AddMode::First { repo: repo.as_ref(), caller: &call.caller };
    create::carry_out(core, &call.request, &plan, run).await.map(|reply| (plan, reply))
}

fn given_title(task: &NewTask<'_>) -> Option<String> {
    task.title.and_then(title::flatten)
}

fn title_from_prompt(task: &NewTask<'_>) -> Option<String> {
    if let Start::Prompt { text, .. } = task.start { title::from_prompt(text) } else { None }
}

fn title_in_worktree(task: &NewTask<'_>, worktree: &WorktreeSpec<'_>, source: &WorktreeSource) -> Option<String> {
    let of_fork = || source.original.as_ref().map(|(original, _)| format!("{} (fork)", original.title));
    let of_remote_prompt = || title::from_prompt(worktree.remote_agent?.prompt_head.as_ref()?);
    given_title(task).or_else(of_fork).or_else(|| title_from_prompt(task)).or_else(of_remote_prompt)
}

fn plan(call: &Call, settings: &Settings, spec: &NewTask<'_>, chosen: ChosenEngines, tasks: &[Task]) -> AddPlan {
    let attempt = |(task, draft): (&Task, &AttemptDraft)| Attempt {
        task: task.id.clone(),
        engine: draft.engine.choice(&task.engine),
        number: draft.number,
    };
    let mut warnings: Vec<_> = chosen.drafts.iter().filter_map(|draft| draft.pin.foreign_model_warning()).collect();
    warnings.dedup();
    warnings.extend(settings.faults());
    AddPlan {
        attempts: tasks.iter().zip(&chosen.drafts).map(attempt).collect(),
        group: spec.round.as_ref().map(|round| round.group.clone()),
        work: work(call, spec, tasks.iter().any(|task| task.workspace.sandbox.is_some() && task.has_own_branch())),
        machine: call.machine.clone(),
        repo_resolved_from: None,
        identity_warning: call.caller.identity_warning.clone(),
        warnings,
        inheritance: None,
        tier_auto: chosen.tier_passed_over,
    }
}

fn work(call: &Call, spec: &NewTask<'_>, is_sandboxed: bool) -> AddWork {
    match spec.start {
        Start::Nothing => AddWork::WorktreeOnly,
        Start::IdleEngine => AddWork::IdleEngine,
        Start::Delegated(policy) => AddWork::Delegated(policy.clone()),
        Start::Prompt { text, expects_report } => AddWork::Prompt {
            // The header says to reply with `send`, which a sandbox cannot call.
            header: call.sender().filter(|_| !is_sandboxed).as_ref().map(prompt::peer_header).unwrap_or_default(),
            text: text.to_owned(),
            // The text of a GitHub issue may be by anybody.
            author: if spec.work_item.is_some() { Author::Other } else { call.author() },
            expects_report,
        },
    }
}

/// Stores the tasks and opens the operation, in one transaction.
async fn record(call: &Call, spec: &NewTask<'_>, plan: &AddPlan, tasks: Vec<Task>) -> Result<()> {
    let start = spec.job_start.cloned().unwrap_or_default();
    let mut job = spec.job.clone();
    if let (Some(first), AddWork::Prompt { author, .. }) =
        (job.as_mut().and_then(|it| it.first_prompt.as_mut()), &plan.work)
    {
        first.author = *author;
    }
    let complete = |task| Task {
        job: job.clone(),
        routine: start.routine_id.clone().map(Into::into),
        status: spec.status,
        pinned: spec.pinned,
        tier: spec.tier.filter(|_| plan.tier_auto.is_none()).map(|wanted| wanted.tier),
        group: plan.group.clone().or(start.group_id.clone().map(Into::into)),
        dispatcher: call.sender().filter(|_| spec.policy().is_none()),
        requires_reports: spec.requires_reports,
        work_item: spec.work_item.cloned(),
        ..task
    };
    let tasks: Vec<_> = tasks.into_iter().map(complete).collect();
    let request = call.request.clone();
    let plan = plan.clone();
    let write = move |tx: &mut Tx<'_>| {
        // A hub chooses the id of a delegated task, and of one whose agent and files are on two machines.
        let is_taken = |other: Arc<Task>| !start.has_waited || other.waiting().is_none() || other.is_being_deleted();
        if let Some(taken) = tasks.iter().find(|task| tx.task(&task.id).is_ok_and(is_taken)) {
            return Err(Error::new(Code::TaskBusy, format!("the task {} is being made already", taken.id)));
        }
        tx.open_request(&request, plan)?;
        for mut task in tasks {
            if let Some((job, waited)) = task.job.as_mut().zip(tx.task(&task.id).ok()) {
                (job.has_waited_here, task.created_at) = (true, waited.created_at);
            }
            let task = tree::insert(tx, task)?;
            if start.has_waited {
                tx.log_step(&work_queue::step(&task, QueueStepKind::Started, ""))?;
            }
        }
        Ok(())
    };
    call.core.store.write(write).await
}
