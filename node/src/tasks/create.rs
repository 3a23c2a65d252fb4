//! Carries out the stored plan of an `add`: makes each task's worktree and starts its engine.

use rove_engines::Author;
use rove_proto::ids::GroupId;

use super::repos::project;
use super::session::{self, Started};
use super::{send_command, view, workspace};
use crate::store::RequestPlan;
use crate::tasks::prelude::*;

/// The plan of an `add`. It is stored in the same transaction as its tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct AddPlan {
    pub attempts: Vec<Attempt>,
    /// Set for a round.
    pub group: Option<GroupId>,
    pub work: AddWork,
    pub machine: Option<String>,
    pub repo_resolved_from: Option<PathBuf>,
    pub identity_warning: Option<String>,
    pub warnings: Vec<String>,
    pub inheritance: Option<pb::Inheritance>,
    pub tier_auto: Option<String>,
}

impl RequestPlan for AddPlan {
    const KIND: &'static str = "add";
}

impl AddPlan {
    /// The plan for one task that the node makes without a caller.
    pub(crate) fn of(attempt: Attempt, work: AddWork) -> Self {
        Self { attempts: vec![attempt], work, ..Self::default() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub task: TaskId,
    pub engine: pb::EngineChoice,
    /// The attempt's number in its round.
    pub number: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AddWork {
    #[default]
    WorktreeOnly,
    IdleEngine,
    /// Only the sandbox is made here. The caller begins the delegation, which starts the engine.
    Delegated(pb::DelegationPolicy),
    /// `header` says which task is asking.
    Prompt {
        header: String,
        #[serde(default)]
        author: Author,
        text: String,
        expects_report: bool,
    },
}

/// Whether the plan is carried out for its caller or after a crash.
#[derive(Clone, Copy)]
pub(crate) enum AddMode<'a> {
    /// The call itself. `repo` is `None` for tasks that share a folder.
    First { repo: Option<&'a Repo>, caller: &'a pb::Caller },
    /// After a crash, which has lost the caller's environment. Git work is finished, and no engine is started.
    Recovery,
}

struct CreatedTask {
    task: Arc<Task>,
    started: Option<Started>,
}

pub(crate) async fn carry_out(
    core: &'static Core,
    request: &Request,
    plan: &AddPlan,
    run: AddMode<'_>,
) -> Result<pb::AddReply> {
    let attempts = plan.attempts.iter().map(|attempt| create(core, &request.id, &attempt.task, &plan.work, run));
    if let [only] = &plan.attempts[..] {
        rove_proto::rpc::record_task(only.task.as_str());
    }
    let mut outcomes = join_all(attempts).await;

    let mut warnings = plan.warnings.clone();
    for started in outcomes.iter().flatten().filter_map(|created| created.started.as_ref()) {
        add_new(&mut warnings, &started.warnings);
    }
    for (attempt, outcome) in plan.attempts.iter().zip(&outcomes) {
        match outcome {
            Ok(created) => add_new(&mut warnings, &session::init::clone_warnings(core, &created.task).await),
            Err(error) => session::init::note_failed_start(core, &attempt.task, error).await,
        }
    }
    let any_exists = plan.attempts.iter().any(|attempt| core.store.task(attempt.task.as_str()).is_ok());
    if let (AddMode::First { repo: Some(repo), .. }, true) = (run, any_exists)
        && !project::is_scratch(&core.home, repo.root())
        && let Err(cause) = project::save(core, repo).await
    {
        warnings.push(format!("the repository was not saved as a project: {cause}"));
    }

    let added = match (&plan.group, &plan.attempts[..]) {
        (Some(group), _) => pb::add_reply::Added::Round(round(core, plan, group, outcomes)),
        (None, attempts) => {
            if !any_exists {
                // No task is left, so the request may be tried again with the same key.
                core.store.take_back(request).await?;
            }
            pb::add_reply::Added::Task(single(plan, &attempts[0], outcomes.remove(0)?))
        }
    };
    let plan = plan.clone();
    Ok(pb::AddReply {
        added: Some(added),
        home: core.home.root().to_string_lossy().into_owned(),
        machine: plan.machine,
        repo_resolved_from: plan.repo_resolved_from.map(|path| path.to_string_lossy().into_owned()),
        warnings,
        identity_warning: plan.identity_warning,
        inheritance: plan.inheritance,
        tier_auto: plan.tier_auto,
        ..Default::default()
    })
}

fn add_new(warnings: &mut Vec<String>, more: &[String]) {
    warnings.extend(more.iter().filter(|new| !warnings.contains(new)).cloned().collect::<Vec<_>>());
}

async fn create(
    core: &'static Core,
    request: &RequestId,
    id: &TaskId,
    work: &AddWork,
    run: AddMode<'_>,
) -> Result<CreatedTask> {
    let (task, _lock) = super::lock(core, id.as_str()).await?;
    let has_waited_here = task.job.as_ref().is_some_and(|job| job.has_waited_here);
    let cut = if task.folder().is_some() {
        Ok(task)
    } else if let AddMode::First { repo: Some(repo), .. } = run {
        workspace::cut(core, repo.git(), Some(repo), &task).await
    } else {
        workspace::ensure(core, &core.git(&[]).await, task).await
    };
    let task = match cut {
        Ok(task) => task,
        // Its job tries again, since the task's request is stored nowhere else.
        Err(cause) if has_waited_here => return Err(cause.task(id)),
        Err(cause) => {
            let id = id.clone();
            return core.store.write(move |tx| super::tree::remove(tx, &id)).await.and(Err(cause));
        }
    };

    tracing::info!(task = id.as_str(), "created");
    fail_point!("add.cut");
    let (header, text, expects_report) = match work {
        AddWork::WorktreeOnly | AddWork::Delegated(_) => return Ok(CreatedTask { task, started: None }),
        AddWork::IdleEngine => {
            ("", session::init_prompt(&core.home, &task).await.map_err(|error| error.task(id))?, false)
        }
        AddWork::Prompt { header, text, expects_report, .. } => (header.as_str(), Some(text.clone()), *expects_report),
    };
    let generation = format!("{request}/{id}");
    let others = session::repos_line(&task).map(|line| format!("\n\n{line}")).unwrap_or_default();
    let prompt = text.as_ref().map(|text| Prompt::plain(&generation, format!("{header}{text}{others}")));
    let author = if let AddWork::Prompt { author, .. } = work { *author } else { Author::Other };
    let prompt = prompt.map(|prompt| prompt.by(author).sent_to(&task, expects_report));
    let started = match run {
        AddMode::First { caller, .. } => session::launch(core, &task, caller, &generation, prompt.as_ref()).await,
        AddMode::Recovery => adopt(core, &task, &generation, prompt.as_ref()).await,
    };
    let started = started.map_err(|error| match prompt.and_then(|prompt| send_command(id, &prompt)) {
        Some(send) if error.next_command_args.is_empty() => {
            error.hint("The task is kept. Once the cause is gone, this send starts its engine.").next(send)
        }
        _ => error,
    })?;
    fail_point!("add.launched");
    let task = match text {
        Some(text) => core.store.update_task(id, |task| task.prompt = Some(text)).await?,
        None => task,
    };
    Ok(CreatedTask { task, started: Some(started) })
}

/// Reports on an engine that was started before the crash.
async fn adopt(core: &'static Core, task: &Task, generation: &str, prompt: Option<&Prompt>) -> Result<Started> {
    let key = task.first_tab();
    let session = core.host.session(&key).await.map_err(|error| error.task(&task.id))?;
    if session.is_none_or(|info| info.generation != generation) {
        let message = "the node stopped before the engine was started; the task and its worktree are there";
        return Err(Error::new(Code::NotDelivered, message).task(&task.id));
    }
    let reply = session::await_start(core, &key, prompt).await.map_err(|error| error.task(&task.id))?;
    Ok(Started { reply, warnings: Vec::new() })
}

fn launched(CreatedTask { task, started }: &CreatedTask) -> Option<pb::Launched> {
    let reply = &started.as_ref()?.reply;
    Some(pb::Launched {
        tab_id: task.first_tab().tab.to_string(),
        session: reply.session.clone(),
        engine_ready: reply.engine_ready,
        delivered: task.prompt.is_some().then_some(reply.delivered),
        queued: reply.queued,
        bytes: reply.bytes,
        prompt_echo: reply.prompt_echo,
        reason: reply.reason.clone(),
        delivery_id: reply.delivery_id.clone(),
    })
}

fn single(plan: &AddPlan, attempt: &Attempt, created: CreatedTask) -> pb::AddedTask {
    let task = view::task(&created.task, plan.machine.as_deref());
    pb::AddedTask {
        task_id: task.id.clone(),
        engine: Some(attempt.engine.clone()),
        started: created.started.is_some(),
        launched: launched(&created),
        worktree_path: created.started.is_none().then(|| task.worktree_path.clone()),
        task: Some(task),
    }
}

fn round(core: &Core, plan: &AddPlan, group: &GroupId, outcomes: Vec<Result<CreatedTask>>) -> pb::Round {
    let mut round = pb::Round { group_id: group.to_string(), requested: outcomes.len() as u32, ..Default::default() };
    for (Attempt { task: id, engine, number }, outcome) in plan.attempts.iter().zip(outcomes) {
        let exists = core.store.task(id.as_str()).is_ok();
        let (vendor, engine) = (engine.vendor.clone(), Some(engine.clone()));
        let machine = plan.machine.clone();
        round.count += u32::from(exists);
        match outcome {
            Ok(created) => round.tasks.push(pb::Sibling {
                ok: true,
                task_id: id.to_string(),
                title: created.task.title.clone(),
                branch: created.task.checkout().branch.clone(),
                vendor,
                engine,
                started: true,
                launched: launched(&created),
                machine,
                number: *number,
            }),
            Err(mut error) => {
                error.reason = Some(error.code().name().to_owned());
                error.set_code(if exists { Code::DeliverFailed } else { Code::CreateFailed });
                let task_id = exists.then(|| id.to_string());
                let error = Some(error.into());
                round.failures.push(pb::FailedSibling { ok: false, task_id, vendor, engine, error, machine });
            }
        }
    }
    round
}
