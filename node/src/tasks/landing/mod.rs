//! Lands a task's branches, one repository after another.

mod afterwards;
pub(crate) mod branch;
pub(crate) mod cleanup;
mod outcome;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use rove_git::worktree::{self, Merge, MergeKind};
use rove_git::{Git, Repo};
use rove_proto::ids::TaskId;
use rove_proto::pb::{self, RepoOutcome, Strategy};
use rove_proto::{Code, Error, Result};
use rove_runtime::fail_point;
use serde::{Deserialize, Serialize};

use self::branch::{BranchToLand, Ready};
use self::outcome::{Outcome, Readiness, failed_row};
use super::{ask_to_commit, landed, tree};
use crate::model::{Address, Merged, Task};
use crate::store::{Request, RequestPlan};
use crate::tasks::Core;
use crate::tasks::session::rest::{self, Rest};

pub(crate) use self::afterwards::follow_up;
pub(crate) use self::branch::remote_branch;
pub(crate) use self::cleanup::{WorktreeAction, why_engine_is_needed, why_engine_would_stay};

/// Time for a turn that is about to end, as when an agent has just reported that it is done.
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
    /// Unless it is empty, each branch that lands has to be at one of these.
    #[serde(default)]
    pub expected_tips: Vec<String>,
    /// Unless it is empty, each branch that is landed on has to have one of those that are meant for its repository.
    #[serde(default)]
    pub expected_bases: Vec<ExpectedBase>,
    /// The task need not be at rest.
    #[serde(default)]
    pub now: bool,
}

/// One entry of `--expect-base`. It can name its repository, since two of a task's may share their history.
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

    /// A list cannot carry a name's commas.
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

/// A `land`, as the journal keeps it just before each merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub task: TaskId,
    #[serde(flatten)]
    terms: LandOptions,
    merge: Merge,
    /// The repository that `merge` is in, so that it can be settled whatever has become of the task.
    repo: Option<PathBuf>,
    #[serde(default)]
    is_sandboxed: bool,
    #[serde(default, rename = "visitors")]
    remote_branches: Vec<pb::RemoteBranch>,
    #[serde(flatten)]
    progress: Progress,
}

impl RequestPlan for Landing {
    const KIND: &'static str = "land";
}

/// What has become of the first few legs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// A row for each.
    done: Vec<RepoOutcome>,
    merges: Vec<Merged>,
    warnings: Vec<String>,
    /// Where the first merge was made.
    base_dir: Option<String>,
}

/// What is being landed.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// The caller holds the task's lock.
    Own(&'a Task),
    /// A task of another machine, whose commits a hub has brought here.
    Remote(&'a TaskId, &'a [pb::RemoteBranch]),
}

impl<'a> Subject<'a> {
    fn id(self) -> &'a TaskId {
        match self {
            Self::Own(task) => &task.id,
            Self::Remote(id, _) => id,
        }
    }

    fn legs(self, terms: &LandOptions) -> Result<Vec<BranchToLand<'a>>> {
        match self {
            Self::Own(task) => {
                super::require_own_branch(task)?;
                let parts = super::parts_named(task, terms.only.as_deref())?;
                Ok(parts.into_iter().map(|part| BranchToLand::Own(task, part)).collect())
            }
            Self::Remote(id, remote_branches) => {
                Ok(remote_branches.iter().map(|remote_branch| BranchToLand::Remote(id, remote_branch)).collect())
            }
        }
    }

    fn has_several(self) -> bool {
        match self {
            Self::Own(task) => !task.workspace.extras.is_empty(),
            Self::Remote(_, remote_branches) => remote_branches.len() > 1,
        }
    }
}

/// Waits for everybody who works in the task's folder, but for the caller, whose turn is this very call.
pub(crate) async fn await_rest(core: &Core, task: &Task, caller: &pb::Caller) -> Result<()> {
    require_rest(core, task, caller, REST_TIMEOUT).await
}

pub(crate) async fn require_rest(core: &Core, task: &Task, caller: &pb::Caller, timeout: Duration) -> Result<()> {
    let sharers = tree::sharers(core, &task.id);
    let tasks: Vec<_> = [&task.id].into_iter().chain(sharers.iter().map(|sharer| &sharer.id)).cloned().collect();
    let caller = caller.verified.as_ref().map(Address::from);
    let rest = Rest { caller: caller.as_ref().map(|address| &address.tab), timeout, ..Default::default() };
    rest::require(core, &tasks, rest).await.map_err(|error| match error.code() {
        Code::TaskBusy => error.hint("Wait for it, or pass --now to merge what it has committed and leave it running."),
        _ => error,
    })
}

struct Lander<'a> {
    core: &'a Core,
    git: &'a Git,
    request: &'a Request,
    subject: Subject<'a>,
    terms: &'a LandOptions,
}

/// One leg's report, and the refusal that it tells of.
struct Examined {
    name: String,
    readiness: Readiness,
    report: pb::LandProbe,
    refusal: Option<Error>,
}

pub(crate) async fn probe(
    core: &Core,
    git: &Git,
    request: &Request,
    subject: Subject<'_>,
    terms: &LandOptions,
) -> Result<pb::LandProbe> {
    let lander = Lander { core, git, request, subject, terms };
    let examined = lander.examine_all().await?;
    let first = examined.iter().min_by_key(|repo| repo.readiness).map(|repo| repo.report.clone()).unwrap_or_default();
    let row = |Examined { name, readiness, report, .. }| pb::RepoProbe {
        name,
        status: readiness.name().to_owned(),
        probe: Some(report),
    };
    let repos: Vec<_> = examined.into_iter().map(row).collect();
    if !subject.has_several() {
        return Ok(first);
    }
    let named = |repo: &pb::RepoProbe| {
        let warnings = repo.probe.iter().flat_map(|probe| &probe.warnings);
        warnings.map(|warning| format!("{}: {warning}", repo.name)).collect::<Vec<_>>()
    };
    Ok(pb::LandProbe { warnings: repos.iter().flat_map(named).collect(), repos, ..first })
}

pub(crate) async fn land(
    core: &Core,
    git: &Git,
    request: &Request,
    subject: Subject<'_>,
    terms: &LandOptions,
) -> Result<pb::Landed> {
    let lander = Lander { core, git, request, subject, terms };
    if subject.has_several() {
        lander.check_all().await?;
    }
    lander.go_on(Progress::default()).await
}

/// Goes on from a merge that was committed before a crash. One that was not is undone.
pub(crate) async fn recover(core: &Core, request: &Request, landing: Landing) -> Result<pb::Landed> {
    let Landing { task, terms, merge, repo, is_sandboxed, remote_branches, mut progress } = landing;
    let git = core.git(&[]).await;
    // A deletion that has been asked for waits on this lock, and must not stop the merge from being settled.
    let _lock = core.locks.tasks.lock(&task).await;
    let own = core.store.task(task.as_str()).ok().filter(|_| remote_branches.is_empty());
    let subject = own.as_deref().map_or(Subject::Remote(&task, &remote_branches), Subject::Own);
    let lander = Lander { core, git: &git, request, subject, terms: &terms };
    let leg = subject.legs(&terms).ok().and_then(|legs| legs.get(progress.done.len()).copied());
    let repo = match (leg, repo) {
        (Some(leg), _) => leg.open_base(&git).await?,
        (None, Some(root)) => Repo::open(&if is_sandboxed { git.without_hooks() } else { git.clone() }, &root).await?,
        (None, None) => return Err(Error::task_not_found(&task)),
    };
    let base_lock = worktree::lock_for_landing(&repo).await;
    let commit = merge.recover(&repo).await?;
    drop(base_lock);
    match (commit.filter(|_| !merge.catches_up), leg) {
        (None, _) => lander.roll_back(Error::internal("the merge was cut short, and has been undone")).await,
        (Some(commit), Some(leg)) => {
            lander.record(leg, &repo, &merge, commit, &mut progress).await;
            lander.go_on(progress).await
        }
        (Some(commit), None) => Ok(pb::Landed {
            ok: true,
            task_id: task.to_string(),
            branch: merge.branch,
            strategy: terms.strategy.into(),
            landed_on: merge.landed_on,
            commit,
            base_dir: repo.root().to_string_lossy().into_owned(),
            warnings: vec!["the task was deleted meanwhile, so nothing after this merge was done".to_owned()],
            ..Default::default()
        }),
    }
}

impl Lander<'_> {
    async fn examine(&self, leg: BranchToLand<'_>, repo: &Repo, report: &mut pb::LandProbe) -> Result<Ready> {
        let is_one_of_several = self.subject.has_several() && self.terms.only.is_none();
        leg.examine(self.core, repo, self.terms, is_one_of_several, report).await
    }

    async fn examine_all(&self) -> Result<Vec<Examined>> {
        let mut all = Vec::new();
        for leg in self.subject.legs(self.terms)? {
            let mut report = leg.report();
            let examined = async {
                let repo = leg.open_base(self.git).await?;
                self.examine(leg, &repo, &mut report).await?;
                report.warnings.extend(leg.left_out(&repo).await.map(|what| format!("{what}, which would not land")));
                Ok::<_, Error>(())
            };
            let refusal = examined.await.err();
            if let Some(refusal) = &refusal {
                note_refusal(&mut report, refusal);
            }
            let readiness = if leg.is_idle(&report) {
                Readiness::Skipped
            } else if refusal.is_some() {
                Readiness::Refused
            } else {
                Readiness::Ready
            };
            all.push(Examined {
                name: leg.name(),
                readiness,
                report,
                refusal: refusal.map(|refusal| self.explain(refusal, leg)),
            });
        }
        Ok(all)
    }

    /// A conflict is no reason to hold back the repositories before it, unless they were only verified together.
    async fn check_all(&self) -> Result<()> {
        let (mut rows, mut first) = (Vec::new(), None);
        for Examined { name, readiness, refusal, .. } in self.examine_all().await? {
            let holds_all_back = |error: &Error| error.code() != Code::LandConflict || self.terms.verified;
            if readiness == Readiness::Skipped {
                rows.push(Outcome::Skipped.row(name));
            } else if let Some(error) = refusal.filter(holds_all_back) {
                rows.push(failed_row(name.clone(), &error));
                first.get_or_insert(error.with(|error| error.failed_repo = Some(name)));
            } else {
                rows.push(Outcome::Pending.row(name));
            }
        }
        first.map_or(Ok(()), |error| Err(error.with(|error| error.repos = rows)))
    }

    fn explain(&self, error: Error, leg: BranchToLand<'_>) -> Error {
        match error.task(self.subject.id()).with(|error| error.branch = Some(leg.branch().to_owned())) {
            error if error.code() == Code::EmptyBranchDirtyWorktree => ask_to_commit(error, self.subject.id()),
            error => error,
        }
    }

    async fn go_on(&self, mut progress: Progress) -> Result<pb::Landed> {
        let (legs, has_several) = (self.subject.legs(self.terms)?, self.subject.has_several());
        for (index, leg) in legs.iter().enumerate().skip(progress.done.len()) {
            let mut report = leg.report();
            let Err(error) = self.land_one(*leg, &mut report, &mut progress).await else { continue };
            let mut error = self.explain(error, *leg);
            if has_several {
                note_refusal(&mut report, &error);
                let landed_on = Some(report.landed_on.clone()).filter(|branch| !branch.is_empty());
                let measured = |row| RepoOutcome { landed_on, ahead: report.ahead, ..row };
                if leg.is_idle(&report) {
                    progress.done.push(measured(Outcome::Skipped.row(leg.name())));
                    progress.warnings.extend(report.warnings);
                    continue;
                }
                progress.done.push(measured(failed_row(leg.name(), &error)));
                progress.done.extend(legs[index + 1..].iter().map(|later| Outcome::Pending.row(later.name())));
                (error.repos, error.failed_repo) = (progress.done, Some(leg.name()));
            }
            return self.roll_back(error).await;
        }
        let landed = self.finish(&legs, progress).await?;
        let detail =
            serde_json::json!({"branch": landed.branch, "landedOn": landed.landed_on, "commit": landed.commit});
        self.core.store.announce("task.landed", Some(self.subject.id()), detail);
        Ok(landed)
    }

    async fn land_one(&self, leg: BranchToLand<'_>, report: &mut pb::LandProbe, progress: &mut Progress) -> Result<()> {
        let repo = leg.open_base(self.git).await?;
        let _base_lock = worktree::lock_for_landing(&repo).await;
        let ready = self.examine(leg, &repo, report).await?;
        progress.warnings.extend(report.warnings.iter().cloned());
        progress.base_dir.get_or_insert_with(|| report.base_dir.clone());
        let Some(first) = Merge::catching_up(&ready.plan, ready.receiver.clone()) else {
            return self.merge(leg, &repo, ready, progress).await;
        };
        let caught_up = self.make(leg, &repo, &first, progress).await?;
        let landed = match self.examine(leg, &repo, report).await {
            Ok(now) if now.plan.tree == ready.plan.tree && now.plan.upstream.is_none() => {
                self.merge(leg, &repo, now, progress).await
            }
            Ok(_) => {
                let message = format!("a branch moved while {} was brought up to {}", first.landed_on, first.branch);
                Err(Error::new(Code::HeadMoved, message).hint("Land again."))
            }
            Err(refusal) => Err(refusal),
        };
        let Err(mut failure) = landed else { return Ok(()) };
        let taken_back = match self.journal(leg, &repo, &first, progress).await {
            Ok(()) => first.take_back(&repo, &caught_up).await,
            Err(cause) => Err(cause),
        };
        if let Err(cause) = taken_back {
            failure.message +=
                &format!("; {} has been brought up to {} all the same: {cause}", first.landed_on, first.branch);
        }
        Err(failure)
    }

    async fn merge(&self, leg: BranchToLand<'_>, repo: &Repo, ready: Ready, progress: &mut Progress) -> Result<()> {
        let Ready { plan, receiver } = ready;
        let kind = if self.terms.strategy == Strategy::Squash { MergeKind::Squash } else { MergeKind::Commit };
        let message = match (&self.terms.message, kind) {
            (Some(message), _) => Some(message.clone()),
            (None, MergeKind::Commit) => None,
            (None, MergeKind::Squash) => {
                let earlier = leg.earlier().map(|earlier| earlier.tip).filter(|tip| *tip != plan.tip);
                let others: Vec<_> = earlier.into_iter().chain([plan.start.as_str()]).collect();
                worktree::squash_message(repo, &plan.tip, &others).await?
            }
        };
        let message = message.unwrap_or_else(|| worktree::merge_message(leg.branch(), plan.target.name()));
        let mut merge = Merge::new(&plan, leg.branch(), receiver, kind, message).after_squash(repo, &plan).await?;
        merge.is_verified = self.terms.verified;
        worktree::submodules::fetch(repo, leg.trusted_folder(), &plan).await?;
        let commit = self.make(leg, repo, &merge, progress).await?;
        self.record(leg, repo, &merge, commit, progress).await;
        Ok(())
    }

    async fn make(&self, leg: BranchToLand<'_>, repo: &Repo, merge: &Merge, progress: &Progress) -> Result<String> {
        self.journal(leg, repo, merge, progress).await?;
        fail_point!("land.journalled");
        let commit = merge.make(repo).await?;
        fail_point!("land.merged");
        Ok(commit)
    }

    async fn journal(&self, leg: BranchToLand<'_>, repo: &Repo, merge: &Merge, progress: &Progress) -> Result<()> {
        let landing = Landing {
            task: self.subject.id().clone(),
            terms: self.terms.clone(),
            merge: merge.clone(),
            repo: Some(repo.root().to_owned()),
            is_sandboxed: leg.is_sandboxed(),
            remote_branches: if let Subject::Remote(_, remote_branches) = self.subject {
                remote_branches.to_vec()
            } else {
                Vec::new()
            },
            progress: progress.clone(),
        };
        let request = self.request.clone();
        self.core.store.write(move |tx| tx.open_request(&request, landing)).await
    }

    /// Notes a merge that has been made. Safe to repeat.
    async fn record(&self, leg: BranchToLand<'_>, repo: &Repo, merge: &Merge, commit: String, progress: &mut Progress) {
        let Merge { landed_on, base, tip, tree, squashed, .. } = merge;
        let since = squashed.as_ref().unwrap_or(base);
        if repo.rev_parse(&format!("{commit}^{{tree}}")).await.is_ok_and(|made| made.as_ref() != Some(tree)) {
            progress
                .warnings
                .push(format!("a hook changed {commit}, so its files are not those that were shown or verified"));
        }
        let merged = Merged {
            part: match leg {
                BranchToLand::Own(_, part) => part.index,
                BranchToLand::Remote(_, remote_branch) => remote_branch.part() as usize,
            },
            on: landed_on.clone(),
            commit: commit.clone(),
            tip: tip.clone(),
            fork: repo.merge_base(since, tip).await.ok().flatten().unwrap_or_else(|| base.clone()),
            is_here: true,
            is_whole_elsewhere: false,
        };
        if let BranchToLand::Own(task, part) = leg {
            let old = worktree::Target::named(repo, &part.checkout.base_ref).await.ok().flatten();
            let new_base = Some(landed_on.clone()).filter(|_| old.is_none_or(|old| old.name() != landed_on));
            if let Err(cause) = landed::record_merge(self.core, &task.id, merged.clone(), new_base).await {
                progress.warnings.push(format!("the merge stands, but the task has no record of it: {cause}"));
            }
        }
        let ahead = repo.ahead_behind(tip, since).await.ok().map(|(ahead, _)| ahead);
        let landed_on = Some(landed_on.clone());
        progress.done.push(RepoOutcome { landed_on, ahead, commit: Some(commit), ..Outcome::Landed.row(leg.name()) });
        progress.merges.push(merged);
    }

    /// No merge is half made, and those that are whole are skipped next time. So the same request may be tried afresh.
    async fn roll_back<T>(&self, cause: Error) -> Result<T> {
        let request = self.request.clone();
        self.core.store.write(move |tx| tx.take_back(&request)).await.and(Err(cause))
    }
}

fn note_refusal(report: &mut pb::LandProbe, refusal: &Error) {
    report.refusal = Some(refusal.code);
    report.message = Some(refusal.message.clone());
    report.hint.clone_from(&refusal.hint);
    if refusal.code() == Code::MainCheckoutDirty {
        report.base_dirty = Some(true);
    }
    if refusal.code() != Code::LandConflict {
        report.dirty_files.clone_from(&refusal.files);
    }
}
