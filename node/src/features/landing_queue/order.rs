//! Works out what an unattended task starts from and where it lands, and refuses what could never land.

use rove_git::github::Gh;
use rove_git::worktree::Target;
use rove_proto::ids::GroupId;

use crate::features::prelude::*;
use crate::model::landing_queue::{Entry, QueueKey, Round};
use crate::tasks::publishing::github_owner;
use crate::tasks::{check, judge};

pub(crate) struct Order {
    /// The ref to start from.
    pub base: String,
    /// The branch that goes with it. Unset if nothing depends on a branch.
    pub branch: Option<String>,
    pub warnings: Vec<String>,
}

impl Order {
    pub(crate) async fn of(core: &Core, repo: &Repo, request: &pb::AddRequest, has_edges: bool) -> Result<Self> {
        let base = repo.start_point(request.base_branch.as_deref()).await?.name;
        let branch = Target::named(repo, &base).await?.and_then(|target| target.branch);
        let mut warnings = Vec::new();
        let Some(name) = &branch else {
            if !(request.land || request.publish || has_edges) {
                return Ok(Self { base, branch, warnings });
            }
            let message = format!("{base} is no branch of {}, so nothing can land on it", repo.root().display());
            return Err(Error::new(Code::DetachedHead, message).hint("Name a branch with --base-branch."));
        };
        if request.land {
            // In a dry run, the branch has not been brought up to the caller's commit.
            let callers_tip = request.queueing.as_ref().and_then(|it| it.callers_tip.as_deref());
            warnings.extend(require_landable(repo, name, &request.land_wishes(), callers_tip).await?);
        }
        if request.publish {
            let remote = repo.push_target_of(name).await?.remote;
            let gh = Gh::in_repo(core.environment(&[]).await, repo.root());
            github_owner(&gh, repo, &remote).await.map_err(|why| {
                Error::new(Code::Unsupported, why).hint("Use --land --push, which needs no pull request.")
            })?;
            if Settings::read(&core.home).await?.get(settings::GITHUB_POLL_SECONDS)? == 0 {
                let message = "--publish has to see the merge on GitHub, and github.pollSeconds is 0";
                return Err(Error::new(Code::BadSettings, message));
            }
        }
        if let Some(engine) = &request.judge {
            judge::require_engine(core, engine).await?;
        }
        Ok(Self { base, branch, warnings })
    }
}

/// Returns a warning if `--no-check` makes no difference.
pub(super) async fn require_landable(
    repo: &Repo,
    branch: &str,
    wishes: &pb::LandWishes,
    coming: Option<&str>,
) -> Result<Option<String>> {
    let mut tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
    if let Some(coming) = coming
        && repo.reaches(coming, &tip).await
    {
        tip = coming.to_owned();
    }
    if wishes.push {
        repo.push_target_of(branch).await?;
    }
    match (check::script_id(repo, &tip).await?, wishes.no_check) {
        (None, false) => Err(Error::new(Code::NoCheck, lacks_check(branch))
            .hint("Commit a script there that exits 0 when the tests pass, or pass --no-check to land unchecked.")),
        (Some(_), true) => Ok(Some(format!("{branch} has .rove/check.sh, which runs although --no-check was given"))),
        _ => Ok(None),
    }
}

pub(super) fn lacks_check(branch: &str) -> String {
    format!("{branch} has no .rove/check.sh, so nothing could tell whether a merge breaks it")
}

/// The entry of a task that `request` is about to make.
pub(crate) fn expected_entry(request: &pb::AddRequest, task: TaskId, group: Option<GroupId>, queue: QueueKey) -> Entry {
    let judge = request.judge.clone().map(|engine| (engine, request.prompt().to_owned()));
    let round = group.map(|group| Round { group, judge, is_chosen: false });
    Entry { round, ..Entry::new(task, request.title().to_owned(), queue, request.land_wishes()) }
}

/// The remote's copy of a branch, brought up to date.
pub(crate) async fn fetched(repo: &Repo, branch: &str) -> Result<pb::Revision> {
    let target = repo.push_target_of(branch).await?;
    let missing = || Error::new(Code::MissingRef, format!("{} has no branch {}", target.remote, target.branch));
    Ok(pb::Revision { commit: repo.fetch_branch(&target).await?.ok_or_else(missing)?, name: target.tracking_name() })
}

/// Prepares the landing of the tasks that a hub is about to make, here or elsewhere.
pub(crate) async fn expect(core: &Core, repo: &Repo, request: &pb::AddRequest) -> Result<pb::Expected> {
    let Order { mut base, branch, warnings } = Order::of(core, repo, request, false).await?;
    let branch = branch.unwrap_or_default();
    if request.publish {
        base = fetched(repo, &branch).await?.name;
    }
    let ids: Vec<TaskId> = request.attempts(u16::MAX.into())?.iter().map(|_| ids::fresh()).collect();
    let group: Option<GroupId> = request.is_round().then(ids::fresh);
    let queue = QueueKey { repo: repo.root().to_owned(), branch: branch.clone() };
    let entry = |id: &TaskId| expected_entry(request, id.clone(), group.clone(), queue.clone());
    let entries: Vec<_> = ids.iter().filter(|_| request.land).map(entry).collect();
    core.store.write(move |tx| entries.into_iter().try_for_each(|entry| tx.put_entry(entry))).await?;
    let job = pb::JobStart {
        task_ids: ids.iter().map(ToString::to_string).collect(),
        group_id: group.map(|group| group.to_string()),
        home: request.land.then(|| core.store.node_id().to_string()),
        branch: Some(branch),
        ..Default::default()
    };
    Ok(pb::Expected { job: Some(job), base_branch: base, warnings })
}
