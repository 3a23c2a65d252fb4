//! Lands a task's branches, one repository after another.

mod afterwards;
mod branch;
mod checks;
mod cleanup;
mod lander;
mod outcome;

use std::fmt;

use rove_git::worktree::Merge;
use rove_proto::pb::{RepoOutcome, Strategy};

pub(crate) use self::afterwards::{clean_up, follow_up, record_merges};
use self::branch::BranchToLand;
pub(crate) use self::branch::remote_branch;
pub(crate) use self::cleanup::{Cleaner, WorktreeAction, why_engine_is_needed, why_engine_would_stay};
use self::lander::CheckedBranch;
pub(crate) use self::lander::Lander;
use super::session::rest::{self, RestCheck};
use super::tree;
use crate::model::Address;
use crate::store::RequestPlan;
use crate::tasks::prelude::*;

/// How long to wait for a turn that is about to end, as when an agent has just reported that it is done.
const REST_TIMEOUT: Duration = Duration::from_secs(15);

/// What the caller asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LandOptions {
    pub strategy: Strategy,
    pub afterwards: WorktreeAction,
    /// The one repository to land.
    pub only: Option<String>,
    pub delete_branch: bool,
    pub verified: bool,
    pub onto: Option<String>,
    pub message: Option<String>,
    /// If any are given, each branch that lands has to be at one of these commits.
    #[serde(default)]
    pub expected_tips: Vec<String>,
    /// If any are given, each target branch has to contain one of the commits that are meant for its repository.
    #[serde(default)]
    pub expected_bases: Vec<ExpectedBase>,
    /// The task need not be at rest.
    #[serde(default)]
    pub now: bool,
}

impl LandOptions {
    /// The clean-up after a landing that a queue has made.
    pub(crate) fn after_queue(wishes: &pb::LandWishes) -> Self {
        Self {
            strategy: wishes.strategy(),
            afterwards: if wishes.keep_worktree { WorktreeAction::Keep } else { WorktreeAction::Remove },
            only: None,
            delete_branch: wishes.delete_branch,
            verified: false,
            onto: None,
            message: None,
            expected_tips: Vec::new(),
            expected_bases: Vec::new(),
            now: false,
        }
    }
}

/// One entry of `--expect-base`. It can name its repository, since two repositories may share their history.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ExpectedBase {
    repo: Option<String>,
    pub commit: String,
}

impl ExpectedBase {
    pub(crate) fn parse(entry: &str) -> Self {
        let (repo, commit) = entry.rsplit_once('=').map_or((None, entry), |(repo, commit)| (Some(repo), commit));
        Self { repo: repo.map(str::to_owned), commit: commit.to_ascii_lowercase() }
    }

    /// Commas in the name are ignored, since they separate the flag's entries.
    fn is_for(&self, name: &str) -> bool {
        self.repo.as_ref().is_none_or(|repo| repo.trim() == name.replace(',', "").trim())
    }
}

impl fmt::Display for ExpectedBase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repo {
            Some(repo) => write!(out, "{repo}={}", self.commit),
            None => out.write_str(&self.commit),
        }
    }
}

/// The plan of a `land`, which is stored just before each merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub task: TaskId,
    #[serde(flatten)]
    options: LandOptions,
    merge: Merge,
    /// The repository that `merge` is in, so that the merge can be recovered even if the task has gone.
    repo: Option<PathBuf>,
    #[serde(default)]
    is_sandboxed: bool,
    #[serde(default, rename = "visitors")]
    remote_branches: Vec<pb::RemoteBranch>,
    #[serde(flatten)]
    progress: LandProgress,
}

impl RequestPlan for Landing {
    const KIND: &'static str = "land";
}

/// The results for the branches that have been dealt with so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LandProgress {
    /// One row for each branch.
    done: Vec<RepoOutcome>,
    merges: Vec<Merged>,
    warnings: Vec<String>,
    /// Where the first merge was made.
    base_dir: Option<String>,
}

/// What is being landed.
#[derive(Clone, Copy)]
pub(crate) enum LandSubject<'a> {
    /// The caller holds the task's lock.
    Own(&'a Task),
    /// A task of another machine, whose commits a hub has brought here.
    Remote(&'a TaskId, &'a [pb::RemoteBranch]),
}

impl<'a> LandSubject<'a> {
    fn id(self) -> &'a TaskId {
        match self {
            Self::Own(task) => &task.id,
            Self::Remote(id, _) => id,
        }
    }

    fn branches(self, options: &LandOptions) -> Result<Vec<BranchToLand<'a>>> {
        match self {
            Self::Own(task) => {
                super::require_own_branch(task)?;
                let parts = super::parts_named(task, options.only.as_deref())?;
                Ok(parts.into_iter().map(|part| BranchToLand::Own(task, part)).collect())
            }
            Self::Remote(id, remote) => Ok(remote.iter().map(|it| BranchToLand::Remote(id, it)).collect()),
        }
    }

    fn has_several(self) -> bool {
        match self {
            Self::Own(task) => !task.workspace.extras.is_empty(),
            Self::Remote(_, remote_branches) => remote_branches.len() > 1,
        }
    }
}

/// Waits until all agents in the task's folder are at rest, except the caller, whose turn is this call.
pub(crate) async fn await_rest(core: &Core, task: &Task, caller: &pb::Caller) -> Result<()> {
    require_rest(core, task, caller, REST_TIMEOUT).await
}

/// Fails if anybody is at work in the task's folder right now.
async fn require_rest_now(core: &Core, task: &Task) -> Result<()> {
    require_rest(core, task, &pb::Caller::default(), Duration::ZERO).await
}

pub(crate) async fn require_rest(core: &Core, task: &Task, caller: &pb::Caller, timeout: Duration) -> Result<()> {
    let sharers = tree::sharers(core, &task.id);
    let tasks: Vec<_> = [&task.id].into_iter().chain(sharers.iter().map(|sharer| &sharer.id)).cloned().collect();
    let caller = caller.verified.as_ref().map(Address::from);
    let rest = RestCheck { caller: caller.as_ref().map(|address| &address.tab), timeout, ..Default::default() };
    rest::require(core, &tasks, rest).await.map_err(|error| match error.code() {
        Code::TaskBusy => error.hint("Wait for it, or pass --now to merge what it has committed and leave it running."),
        _ => error,
    })
}

pub(crate) async fn probe(lander: Lander<'_>) -> Result<pb::LandProbe> {
    let examined = lander.check_each().await?;
    let first = examined.iter().min_by_key(|repo| repo.readiness).map(|repo| repo.report.clone()).unwrap_or_default();
    let row = |CheckedBranch { name, readiness, report, .. }| pb::RepoProbe {
        name,
        status: variant_name(readiness),
        probe: Some(report),
    };
    let repos: Vec<_> = examined.into_iter().map(row).collect();
    if !lander.subject.has_several() {
        return Ok(first);
    }
    let named = |repo: &pb::RepoProbe| {
        let warnings = repo.probe.iter().flat_map(|probe| &probe.warnings);
        warnings.map(|warning| format!("{}: {warning}", repo.name)).collect::<Vec<_>>()
    };
    Ok(pb::LandProbe { warnings: repos.iter().flat_map(named).collect(), repos, ..first })
}

pub(crate) async fn land(lander: Lander<'_>) -> Result<pb::Landed> {
    if lander.subject.has_several() {
        lander.require_all_ready().await?;
    }
    lander.land_remaining().await
}

/// Continues after a merge that was committed before a crash, or undoes a merge that was not.
pub(crate) async fn recover(core: &Core, request: &Request, landing: Landing) -> Result<pb::Landed> {
    let Landing { task, options, merge, repo, is_sandboxed, remote_branches, progress } = landing;
    let git = core.git(&[]).await;
    // A deletion that has been asked for waits on this lock, and must not stop the merge from being settled.
    let _lock = core.locks.tasks.lock(&task).await;
    let own = core.store.task(task.as_str()).ok().filter(|_| remote_branches.is_empty());
    let subject = own.as_deref().map_or(LandSubject::Remote(&task, &remote_branches), LandSubject::Own);
    let source = subject.branches(&options).ok().and_then(|branches| branches.get(progress.done.len()).copied());
    let mut lander = Lander { core, git: &git, request, subject, options: &options, progress };
    let repo = match (source, repo) {
        (Some(source), _) => source.open_base(&git).await?,
        (None, Some(root)) => Repo::open(&if is_sandboxed { git.without_hooks() } else { git.clone() }, &root).await?,
        (None, None) => return Err(Error::task_not_found(&task)),
    };
    let base_lock = worktree::lock_for_landing(&repo).await;
    let commit = merge.recover(&repo).await?;
    drop(base_lock);
    match (commit.filter(|_| !merge.catches_up), source) {
        (None, _) => lander.roll_back(Error::internal("the merge was cut short, and has been undone")).await,
        (Some(commit), Some(source)) => {
            lander.record(source, &repo, &merge, commit).await;
            lander.land_remaining().await
        }
        (Some(commit), None) => Ok(pb::Landed {
            ok: true,
            task_id: task.to_string(),
            branch: merge.branch,
            strategy: options.strategy.into(),
            landed_on: merge.landed_on,
            commit,
            base_dir: repo.root().to_string_lossy().into_owned(),
            warnings: vec!["the task was deleted meanwhile, so nothing after this merge was done".to_owned()],
            ..Default::default()
        }),
    }
}
