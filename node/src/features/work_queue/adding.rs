//! Makes waiting tasks.

use rove_engines::{Author, EnginePin};
use rove_git::worktree::Checkout;
use rove_proto::ids::GroupId;

use super::{step, store_request};
use crate::features::landing_queue::advance;
use crate::features::landing_queue::order::Order;
use crate::features::prelude::*;
use crate::model::job::{FirstPrompt, Goal, Job, Phase, Waiting};
use crate::model::{QueueStepKind, Workspace};

const MAX_WAITING: usize = 10_000;
const MAX_ATTEMPTS: usize = 100;

/// What the tasks of one call have in common.
pub(crate) struct Drafter<'a> {
    core: &'a Core,
    settings: Settings,
    repo: &'a Repo,
    repo_id: Option<String>,
    identity: pb::RepoIdentity,
    pub order: Order,
}

/// Who has asked for the tasks.
#[derive(Clone, Default)]
pub(crate) struct Requester {
    pub dispatcher: Option<Address>,
    pub author: Author,
}

fn resolve(settings: &Settings, repo: &Path, command: &str) -> Result<rove_engines::Engine> {
    if command.is_empty() { Catalog(settings).default_for(repo) } else { Catalog(settings).resolve(command) }
}

/// A waiting task's engine, as far as this machine can tell. The machine that starts it chooses again.
pub(crate) fn engine_of(
    settings: &Settings,
    repo: &Path,
    request: &pb::AddRequest,
) -> Result<(pb::EngineChoice, EnginePin)> {
    let engine = resolve(settings, repo, request.command())?;
    let pin = engine.pin(request.model.clone(), request.effort.clone())?;
    Ok((engine.choice(&pin), pin))
}

/// The edge to store for a task that has these needs. A base cannot hold another repository's commit.
pub(crate) fn edge(found: &pb::FoundPrerequisite, needs: &pb::StartNeeds) -> pb::Prerequisite {
    let (edge, own) = (found.prerequisite.clone().unwrap_or_default(), needs.repo());
    let is_same =
        |theirs: &pb::RepoIdentity| theirs.matches(&own) || needs.allow_fork && theirs.shares_history_with(&own);
    match found.repo.as_ref().is_some_and(is_same) {
        true => edge,
        false => pb::Prerequisite { commit: None, is_on_remote: false, ..edge },
    }
}

/// Brings the base up to the commit that it has on the caller's machine.
pub(crate) async fn follow_caller(repo: &Repo, request: &pb::AddRequest) -> Result<()> {
    let Some(tip) = request.queueing.as_ref().and_then(|it| it.callers_tip.as_ref()) else { return Ok(()) };
    advance::catch_up(repo, request.base_branch(), tip).await.map(drop)
}

impl<'a> Drafter<'a> {
    /// `has_edges` says that some task waits for another.
    pub(crate) async fn new(core: &'a Core, repo: &'a Repo, request: &pb::AddRequest, has_edges: bool) -> Result<Self> {
        let order = Order::of(core, repo, request, has_edges || !request.after.is_empty()).await?;
        let (settings, identity) = (Settings::read(&core.home).await?, repo.identity().await);
        Ok(Self { core, settings, repo, repo_id: repo.id().await, identity, order })
    }

    /// What the caller should know before it leaves these tasks alone.
    pub(crate) fn warnings(&self, request: &pb::AddRequest) -> Result<Vec<String>> {
        let mut warnings = BTreeSet::new();
        // Rove's own sandbox replaces the engine's, and a tier's engine is not known yet.
        if request.workspace() != pb::Isolation::Sandbox && request.tier.is_none() {
            for command in request.attempts(MAX_ATTEMPTS)? {
                warnings
                    .extend(resolve(&self.settings, self.repo.root(), command)?.unattended_warning(&self.settings)?);
            }
        }
        Ok(self.order.warnings.iter().cloned().chain(warnings).collect())
    }

    /// One task for each attempt, each with the engine that it would get here.
    pub(crate) fn draft(&self, request: &pb::AddRequest, by: &Requester) -> Result<Vec<(Task, pb::EngineChoice)>> {
        request.check()?;
        let attempts = request.attempts(MAX_ATTEMPTS)?;
        let group: Option<GroupId> = request.is_round().then(ids::fresh);
        let title = request.title.as_deref().and_then(title::flatten).or_else(|| title::from_prompt(request.prompt()));
        let title = title.unwrap_or_else(|| title::PLACEHOLDER.to_owned());
        let draft = |(number, engine): (usize, &&str)| {
            if request.agents.is_some() {
                Catalog(&self.settings).resolve_id(engine)?;
            }
            let title =
                if attempts.len() > 1 { format!("{title} #{number}/{}", attempts.len()) } else { title.clone() };
            let command = Some((*engine).to_owned()).filter(|command| !command.is_empty());
            let (task, engine) = self.one(pb::AddRequest { command, ..request.clone() }, title, by)?;
            Ok((Task { group: group.clone(), ..task }, engine))
        };
        (1..).zip(&attempts).map(draft).collect()
    }

    fn one(&self, mut request: pb::AddRequest, title: String, by: &Requester) -> Result<(Task, pb::EngineChoice)> {
        let (id, root): (TaskId, _) = (ids::fresh(), self.repo.root());
        request.worktree_name.as_deref().map(worktree::check_worktree_name).transpose()?;
        let (engine, pin) = engine_of(&self.settings, root, &request)?;
        let limits = request.limits()?.unwrap_or_default();
        let goal = match self.order.branch.clone() {
            Some(branch) if request.land => Goal::Land { home: self.core.store.node_id().clone(), branch },
            _ if request.publish => Goal::Publish { strategy: request.strategy(), approved: None },
            _ => Goal::Work,
        };
        let text = request.prompt.take().unwrap_or_default();
        let prompt = FirstPrompt { text, author: by.author, expects_report: request.expect_report };
        let queueing = request.queueing.take().unwrap_or_default();
        let (origin, first_commit) = (self.identity.origin.clone(), self.identity.root.clone());
        let (may_clone, allow_fork) = (request.clone, request.allow_fork);
        let needs = pb::StartNeeds { origin, root: first_commit, may_clone, allow_fork, ..Default::default() };
        let mut waiting = Waiting {
            request: Vec::new(),
            priority: request.priority(),
            after: queueing.after.iter().map(|found| edge(found, &needs)).collect(),
            start_on: Some(queueing.start_on).filter(|machine| !machine.is_empty()).unwrap_or("local".into()),
            needs,
            why: Default::default(),
            claims: 0,
            claim: None,
        };
        waiting.explain_afresh();
        let request = pb::AddRequest {
            base_branch: Some(self.order.base.clone()),
            count: None,
            agents: None,
            activate: false,
            queue: false,
            queue_on: None,
            after: Vec::new(),
            priority: None,
            ..request
        };
        store_request(&mut waiting, &request);

        // No folder is ever made at this path.
        let checkout = Checkout {
            repo: root.to_owned(),
            ..Checkout::of_folder(self.core.home.state("waiting").join(id.as_str()))
        };
        let task = Task {
            status: request.status.map_or(pb::TaskStatus::Backlog, |_| request.status()),
            pinned: request.pin,
            tier: request.tier.map(|_| request.tier()),
            repo_id: self.repo_id.clone(),
            dispatcher: by.dispatcher.clone(),
            requires_reports: request.require_report,
            work_item: request.work_item.clone(),
            job: Some(Job::new(goal, Phase::Waiting(Box::new(waiting)), limits, Some(prompt))),
            ..Task::new(id, title, Workspace::new(Backend::Waiting, WorkspaceState::Unmade, checkout), pin)
        };
        Ok((task, engine))
    }
}

/// Stores the tasks together with their edges, so that none can start before its edges are known.
pub(crate) fn insert(tx: &mut Tx<'_>, tasks: Vec<Task>) -> Result<()> {
    if tx.tasks_where(|task| task.waiting().is_some()).len() + tasks.len() > MAX_WAITING {
        return Err(Error::new(Code::BadFlag, format!("at most {MAX_WAITING} tasks can wait on one machine")));
    }
    for task in tasks {
        let task = tx.put_task(task)?;
        tx.log_step(&step(&task, QueueStepKind::Queued, ""))?;
    }
    Ok(())
}
