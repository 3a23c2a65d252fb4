mod agent_half;
mod extras;
mod lineage;
mod routing;
mod sandboxing;

use std::path::PathBuf;

use rove_engines::{Author, Catalog, Engine, EnginePin};
use rove_git::Repo;
use rove_git::worktree::{self, Reservation, Wish};
use rove_os::sandbox::Site;
use rove_proto::ids::{self, GroupId, TaskId};
use rove_proto::pb::{AddReply, AddRequest, TaskStatus};
use rove_proto::round::MAX_PER_MACHINE;
use rove_proto::{Code, Error, Result};
use rove_runtime::{Settings, fail_point};

use self::lineage::Origin;
use crate::api::verbs::Call;
use crate::model::{Backend, Extra, Sandbox, Task, Workspace, WorkspaceState, prompt};
use crate::tasks::create::{self, Attempt, Plan, Run, Work};
use crate::tasks::requests::Operation;
use crate::tasks::{sandbox, title, tree, worktree_root};

/// One attempt, before it has a task.
struct Draft {
    number: u32,
    engine: Engine,
    pin: EnginePin,
}

pub(crate) async fn add(call: Call, request: AddRequest) -> Result<AddReply> {
    let node = call.node;
    request.check()?;
    if let Some(files) = &request.remote_files {
        return agent_half::add(&call, &request, files).await;
    }
    request.worktree_name.as_deref().map(worktree::check_worktree_name).transpose()?;
    if request.remote_agent.as_ref().is_some_and(|half| !ids::is_ulid(&half.task_id) || !request.worktree_only) {
        return Err(Error::new(Code::BadFlag, "an agent elsewhere gets one worktree, under a ULID"));
    }
    let (attempts, total) = attempts(&request)?;
    let settings = Settings::read(&node.home).await?;
    let origin = Origin::find(&call, &request).await?;
    let mut routing = routing::find(&call, &request, &settings).await?;
    if let Some(policy) = &request.policy {
        routing.target = Some(sandboxing::delegate(node, &request, &settings, policy).await?);
    }
    let draft = |&(number, selector): &(u32, &str)| {
        if let Some((engine, pin)) = routing.target.clone() {
            return Ok(Draft { number, engine, pin });
        }
        let engine = match selector {
            "" => Catalog(&settings).default_for(origin.project()),
            id if request.agents.is_some() => Catalog(&settings).resolve_id(id),
            command => Catalog(&settings).resolve(command),
        }?;
        Ok(Draft { number, pin: engine.pin(request.model.clone(), request.effort.clone())?, engine })
    };
    let drafts = attempts.iter().map(draft).collect::<Result<Vec<_>>>()?;
    let sandbox = sandboxing::plan(node, &request, &settings, &drafts).await?;
    let title = request.title.as_deref().and_then(title::flatten).or_else(|| {
        match origin.cut().and_then(|cut| cut.original.as_ref()) {
            Some((original, _)) => Some(format!("{} (fork)", original.title)),
            None => title::from_prompt(
                request.prompt.as_ref().or_else(|| request.remote_agent.as_ref()?.prompt_head.as_ref())?,
            ),
        }
    });

    // Each keeps a folder from other calls until its task has it.
    let (mut reservations, mut shared_folder) = (Vec::new(), None);
    let tasks = match &origin {
        Origin::Shared(parent) => {
            let (title, pin) = (title.unwrap_or(title::PLACEHOLDER.to_owned()), drafts[0].pin.clone());
            let (child, guard) = tree::shared_child(node, &call.git().await, parent, title, pin).await?;
            shared_folder = Some(guard);
            vec![child]
        }
        Origin::Cut(cut) => {
            let cutter = Cutter { call: &call, request: &request, settings: &settings, cut, title, total, sandbox };
            cutter.reserve(&drafts, &mut reservations).await?
        }
    };

    let shared_group = request.share.as_ref().map(|share| GroupId::from(share.group_id.as_str()));
    let group = request.is_round().then(|| shared_group.unwrap_or_else(ids::fresh));
    let complete = |task| Task {
        status: request.status.map_or(TaskStatus::Backlog, |_| request.status()),
        pinned: request.pin,
        tier: routing.tier,
        group: group.clone(),
        dispatcher: call.sender().filter(|_| request.policy.is_none()),
        requires_reports: request.require_report || request.policy.is_some(),
        work_item: request.work_item.clone(),
        ..task
    };
    let tasks: Vec<_> = tasks.into_iter().map(complete).collect();
    let attempt = |(task, draft): (&Task, &Draft)| Attempt {
        task: task.id.clone(),
        engine: draft.engine.choice(&task.engine),
        number: draft.number,
    };
    let mut warnings: Vec<_> = drafts.iter().filter_map(|draft| draft.pin.foreign_model_warning()).collect();
    warnings.dedup();
    warnings.extend(settings.faults());
    let plan = Plan {
        attempts: tasks.iter().zip(&drafts).map(attempt).collect(),
        group,
        work: work(&call, &request),
        machine: call.machine.clone(),
        repo_resolved_from: origin.cut().and_then(|cut| cut.resolved_from.clone()),
        identity_warning: call.caller.identity_warning.clone(),
        warnings,
        inheritance: origin.inheritance(&call).await,
        tier_auto: routing.passed_over,
    };
    let (journalled, operation) = (call.request.clone(), Operation::Add(plan.clone()));
    node.store
        .write(move |tx| {
            // A hub chooses the id of a task whose agent is elsewhere.
            if let Some(taken) = tasks.iter().find(|task| tx.task(&task.id).is_ok()) {
                return Err(Error::new(Code::TaskBusy, format!("the task {} is being made already", taken.id)));
            }
            tx.journal(&journalled, &operation)?;
            tasks.into_iter().try_for_each(|task| tree::plant(tx, task).map(drop))
        })
        .await?;
    drop(shared_folder);
    fail_point!("add.journalled");
    let run = Run::First { repo: origin.cut().map(|cut| &cut.repo), caller: &call.caller };
    create::carry_out(node, &call.request, plan, run).await
}

/// Finds a branch and a folder for each attempt.
struct Cutter<'a> {
    call: &'a Call,
    request: &'a AddRequest,
    settings: &'a Settings,
    cut: &'a lineage::Cut,
    title: Option<String>,
    /// The size of the whole round.
    total: usize,
    sandbox: Option<Sandbox>,
}

impl Cutter<'_> {
    async fn reserve(&self, drafts: &[Draft], reservations: &mut Vec<Reservation>) -> Result<Vec<Task>> {
        let Self { call, request, cut, title, total, .. } = self;
        let repo: &Repo = &cut.repo;
        if let Some(branch) = &request.branch {
            repo.check_branch_name(branch).await.map_err(with_help)?;
            if let Some(tip) = request.provenance.as_ref().and_then(|it| it.branch_tip.as_ref()) {
                repo.copy_branch(branch, tip).await?;
            }
        }
        let (start, repo_id) = tokio::join!(cut.start_point(request), repo.id());
        let start = start?;
        let worktrees_root = worktree_root::root(&call.node.home, self.settings, repo.root(), &call.user_home())?;
        let taken_paths: Vec<PathBuf> =
            call.node.store.tasks().iter().flat_map(|it| it.parts()).map(|it| it.checkout.path.clone()).collect();
        let others = extras::find(call, request, repo).await?;
        let mut tasks = Vec::new();
        for Draft { number, pin, .. } in drafts {
            let given = request.remote_agent.as_ref().map(|half| &half.task_id);
            let given = given.or(request.policy.as_ref().map(|policy| &policy.task_id));
            let id: TaskId = given.map_or_else(ids::fresh, |id| id.as_str().into());
            let wish = Wish {
                title: title.as_deref(),
                task_id: id.as_str(),
                // Other machines cannot see which names are taken here, and all may push to one remote.
                number: (*total > drafts.len()).then_some(*number),
                branch: request.branch.as_deref(),
                like: None,
                worktree_name: request.worktree_name.as_deref(),
                start: &start,
                worktrees_root: &worktrees_root,
                taken_paths: &taken_paths,
            };
            let mut reservation = worktree::reserve(repo, wish).await?;
            if self.sandbox.is_some() {
                reservation.checkout.path = Site::new(&sandbox::folder(&call.node.home).await?, &id).work();
            }
            if cut.original.is_some() && !reservation.new_branch {
                let message = format!("a fork needs a new branch, and {} exists", reservation.checkout.branch);
                return Err(Error::new(Code::InvalidBranch, message));
            }
            let mut extras = Vec::new();
            for other in &others {
                let worktrees_root =
                    &worktree_root::root(&call.node.home, self.settings, other.repo.root(), &call.user_home())?;
                let like = Some(reservation.checkout.branch.as_str());
                let held =
                    worktree::reserve(&other.repo, Wish { like, start: &other.start, worktrees_root, ..wish }).await?;
                let state = WorkspaceState::Cutting { new_branch: held.new_branch };
                extras.push(Extra { name: other.name.clone(), checkout: held.checkout.clone(), state });
                reservations.push(held);
            }
            let state = WorkspaceState::Cutting { new_branch: reservation.new_branch };
            let workspace = Workspace {
                named: request.worktree_name.is_some(),
                branch_awaits_title: title.is_none()
                    && request.branch.is_none()
                    && others.is_empty()
                    && self.sandbox.is_none(),
                subpath: cut.subpath.clone().filter(|_| self.sandbox.is_none()),
                sandbox: self.sandbox.clone(),
                fork_of: cut.original.as_ref().map(|(original, _)| original.id.clone()),
                extras,
                came_from: cut.came_from(request),
                agent_host: request.remote_agent.as_ref().map(|half| half.agent_host.clone()),
                ..Workspace::new(Backend::Worktree, state, reservation.checkout.clone())
            };
            let title = title.as_deref().unwrap_or(title::PLACEHOLDER);
            let title = if *total > 1 { format!("{title} #{number}/{total}") } else { title.to_owned() };
            tasks.push(Task {
                repo_id: repo_id.clone(),
                parent: cut.parent.as_ref().map(|parent| parent.id.clone()),
                ..Task::new(id, title, workspace, pin.clone())
            });
            reservations.push(reservation);
        }
        Ok(tasks)
    }
}

fn with_help(error: Error) -> Error {
    error.next(["api", "add", "--help"])
}

fn work(call: &Call, request: &AddRequest) -> Work {
    // A sandbox cannot `send`, which the header would tell it to.
    let sender = call.sender().filter(|_| request.workspace.is_none());
    match &request.prompt {
        _ if let Some(policy) = &request.policy => Work::Delegated(policy.clone()),
        Some(text) => Work::Prompt {
            header: sender.as_ref().map(prompt::peer_header).unwrap_or_default(),
            text: text.clone(),
            // Anybody may have written an issue.
            author: if request.work_item.is_some() { Author::Other } else { call.author() },
            expects_report: request.expect_report,
        },
        None if request.start => Work::IdleEngine,
        None => Work::WorktreeOnly,
    }
}

/// The attempts to make here, each with its number in the round, and the size of that.
fn attempts(request: &AddRequest) -> Result<(Vec<(u32, &str)>, usize)> {
    let all = request.attempts(if request.share.is_some() { u16::MAX.into() } else { MAX_PER_MACHINE })?;
    let is_ours = |(number, _): &(u32, _)| request.share.as_ref().is_none_or(|share| share.numbers.contains(number));
    let ours: Vec<_> = (1..).zip(all.iter().copied()).filter(is_ours).collect();
    if !(1..=MAX_PER_MACHINE).contains(&ours.len()) {
        return Err(Error::new(Code::BadFlag, format!("a machine makes 1 to {MAX_PER_MACHINE} attempts of a round")));
    }
    Ok((ours, all.len()))
}
