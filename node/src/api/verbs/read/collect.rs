use futures_util::stream;
use tokio::sync::OnceCell;

use crate::api::verbs::prelude::*;
use crate::model::{TaskRepo, VerifyResult};
use crate::tasks::host::Sessions;
use crate::tasks::plan::RepoPlan;
use crate::tasks::{landed, verification, view};

/// Tasks measured at once. Each runs a few git processes.
const PARALLELISM: usize = 8;

/// Opens each repository once, however many attempts are in it.
struct OpenRepos {
    git: Git,
    opened: HashMap<PathBuf, OnceCell<Option<Repo>>>,
}

impl OpenRepos {
    fn of(git: Git, tasks: &[Arc<Task>]) -> Self {
        let roots = tasks.iter().flat_map(|task| task.parts()).map(|part| part.checkout.repo.clone());
        Self { git, opened: roots.map(|root| (root, OnceCell::new())).collect() }
    }

    async fn open(&self, part: TaskRepo<'_>) -> Option<&Repo> {
        let root = &part.checkout.repo;
        self.opened.get(root)?.get_or_init(|| async { Repo::open(&self.git, root).await.ok() }).await.as_ref()
    }
}

pub(crate) async fn collect(call: Call, request: pb::CollectRequest) -> Result<pb::CollectReply> {
    let store = &call.core.store;
    let mut tasks = match (&request.task_ids[..], &request.group, &request.repo) {
        ([], None, None) => {
            return Err(Error::usage(Code::MissingTarget, "collect", "collect needs --task-ids, --group or --repo"));
        }
        ([], Some(group), _) => store.group(group)?,
        ([], None, Some(_)) => store.tasks(),
        (ids, ..) => ids.iter().map(|id| store.task(id)).collect::<Result<_>>()?,
    };
    if let Some(group) = &request.group {
        tasks.retain(|task| task.group.as_ref().is_some_and(|own| own.as_str() == group));
        if tasks.is_empty() {
            let message = format!("none of --task-ids is in the group {group}");
            return Err(Error::new(Code::TaskNotFound, message).next(["api", "list"]));
        }
    }
    let unresolvable_repos = match &request.repo {
        Some(repo) => {
            let project = call.project(repo).await?;
            let mut listed = tasks.clone();
            let unresolvable = project.retain(&mut listed).await;
            // A task has work in each of its repositories, though it is listed under the first.
            let works_in = |task: &Task| task.workspace.extras.iter().any(|extra| extra.checkout.repo == project.root);
            tasks.retain(|task| task.project() == project.root || works_in(task));
            unresolvable
        }
        None => Vec::new(),
    };

    let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
    let (git, sessions) = tokio::join!(call.git(), call.core.host.inventory(&ids));
    let sessions = sessions.ok();
    let repos = OpenRepos::of(git, &tasks);
    let attempts: Vec<_> =
        tasks.into_iter().map(|task| attempt(&call, &request, &repos, sessions.as_ref(), task)).collect();
    let tasks = stream::iter(attempts).buffered(PARALLELISM).collect().await;
    Ok(pb::CollectReply { tasks, unresolvable_repos, ..Default::default() })
}

async fn attempt(
    call: &Call,
    request: &pb::CollectRequest,
    opened: &OpenRepos,
    sessions: Option<&Sessions>,
    task: Arc<Task>,
) -> pb::Attempt {
    let task = landed::refreshed(call.core, task).await;
    let parts = task.parts();
    let repos =
        join_all(parts.iter().map(|part| measure(call, opened, &task, *part, request.conflicts)).collect::<Vec<_>>());
    let (repos, liveness) = tokio::join!(repos, view::liveness(call.core, &task, sessions));
    let (mut repos, plans): (Vec<_>, Vec<_>) = repos.into_iter().unzip();
    let verdict = verdict(&opened.git, &task, &plans).await;
    let first = if repos.len() > 1 { repos[0].clone() } else { repos.remove(0) };
    let row = view::task(&task, call.machine.as_deref());
    pb::Attempt {
        pr_status: row.rolled_up_pull().cloned(),
        task_id: row.id,
        title: row.title,
        branch: row.branch,
        worktree_path: row.worktree_path,
        vendor: row.vendor,
        status: row.status,
        group_id: row.group_id,
        report: row.report,
        dispatcher: row.dispatcher,
        running: liveness.running,
        activity: liveness.activity,
        tabs: liveness.tabs,
        changes: first.changes,
        base: first.base,
        conflicts: first.conflicts,
        verdict,
        repos,
        runnability: Some(liveness.runnability),
        machine: row.machine,
        workspace_on: row.workspace_on,
        remote_path: None,
        landed: row.landed.filter(|_| plans.iter().flatten().all(|planned| planned.plan.is_empty())),
    }
}

async fn measure(
    call: &Call,
    opened: &OpenRepos,
    task: &Task,
    part: TaskRepo<'_>,
    wants_conflicts: bool,
) -> (pb::RepoAttempt, Option<RepoPlan>) {
    let changes = async { worktree::changes(&opened.git, part.folder()?).await };
    let committed = async {
        let repo = opened.open(part).await.filter(|_| task.has_base())?;
        Some(match RepoPlan::new(call.core, repo, task, part, &call.caller).await {
            Ok(planned) => (planned.measure().await, Some(planned)),
            Err(cause) => (pb::Base { warnings: vec![cause.message.clone()], ..Default::default() }, None),
        })
    };
    let (changes, committed) = tokio::join!(changes, committed);
    let (base, planned) = committed.unwrap_or_default();
    let conflicts = planned.as_ref().map(|planned| planned.plan.conflicts.clone().unwrap_or_default());
    let attempt = pb::RepoAttempt {
        name: part.name.to_owned(),
        branch: part.checkout.branch.clone(),
        worktree_path: part.folder().map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default(),
        changes,
        base: Some(base),
        conflicts: wants_conflicts.then(|| pb::Conflicts { files: conflicts.map(|names| pb::Names { names }) }),
    };
    (attempt, planned)
}

async fn verdict(git: &Git, task: &Task, plans: &[Option<RepoPlan>]) -> Option<pb::LastVerify> {
    let stale = verification::is_stale(git, task, plans).await;
    let VerifyResult { passed, commits, dirty, commands, at } = task.verdict.clone()?;
    let commit = commits[0].clone().unwrap_or_default();
    Some(pb::LastVerify { passed, commit, commands, at: time::iso(at), dirty, stale })
}
