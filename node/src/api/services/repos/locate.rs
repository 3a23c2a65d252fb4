//! Finds a repository on this machine, and answers all of a hub's questions about it in one round trip.

use rove_git::worktree::Target;
use rove_git::{Git, Repo};
use rove_proto::pb::locate_request::Repo as Wanted;
use rove_proto::pb::{self, LocateRequest, Located, RepoIdentity};
use rove_proto::{Code, Error, Result};
use sha2::{Digest, Sha256};

use crate::api::vitals;
use crate::tasks::Core;
use crate::tasks::repos::{KnownRepos, RepoArgument, clone, is_members, path};
use crate::tasks::session::init::approval;

pub(super) async fn locate(
    core: &Core,
    mut request: LocateRequest,
    progress: impl FnMut(&str) + Send,
) -> Result<Located> {
    let is_local = request.caller.is_some();
    let caller = request.caller.take().unwrap_or_default();
    let git = core.git(&caller.env).await;
    let mut located = Located::default();
    let found = async {
        Ok::<_, Error>(match request.repo.clone() {
            Some(Wanted::TaskId(id)) => Some(of_task(core, &git, &id, &mut located).await?),
            Some(Wanted::Identity(identity)) => {
                search(core, &git, identity, &request, &caller, &mut located, progress).await?
            }
            Some(Wanted::Given(given)) => match RepoArgument::read(&given, &caller).await? {
                RepoArgument::Path(path) => Some(crate::tasks::repos::discover(core, &git, &path).await?),
                RepoArgument::Id(identity) => {
                    search(core, &git, identity, &request, &caller, &mut located, progress).await?
                }
            },
            Some(Wanted::Members(wanted)) => Some(crate::tasks::repos::members::open(core, &git, &wanted).await?),
            None => None,
        })
    };
    let (repo, missing_engines) =
        tokio::try_join!(found, vitals::missing_engines(core, &caller.env, request.engines.clone()))?;
    located.missing_engines = missing_engines;
    // Commits are never kept in a team member's repository, where the member could read them.
    let repo = repo.filter(|repo| request.keep_for.is_none() || !is_members(repo.root()));
    let Some(repo) = repo else { return Ok(located) };

    located.path = Some(repo.root().to_string_lossy().into_owned());
    located.identity = Some(repo.identity().await);
    if is_local {
        located.init_script_digest = approval::own_digest(&core.home, repo.root()).await;
    }
    if let Some(digest) = &request.approved_init_script {
        approval::record(&core.home, repo.root(), digest).await?;
    }
    if let Some(revision) = &request.revision {
        located.revision = match repo.start_point(Some(revision.as_str()).filter(|name| !name.is_empty())).await {
            Err(unknown) if matches!(unknown.code(), Code::BadRef | Code::UnbornBase) => None,
            start => start.map(|start| Some(pb::Revision { commit: start.commit, name: start.name }))?,
        };
    }
    if let Some(revision) = located.revision.as_ref().filter(|_| request.check_pushed) {
        located.pushed = repo.is_pushed(&revision.commit).await?;
    }
    if let Some(base) = &request.target_of {
        located.revision = target(&repo, base).await?;
    }
    if let Some(branch) = &request.branch {
        located.branch_tip = match repo.branch_tip(branch).await? {
            None => repo.tip(&format!("refs/remotes/origin/{branch}")).await?,
            own => own,
        };
    }
    if let Some(wanted) = &request.wanted {
        if !repo.has_history_of(wanted).await? {
            located.lacking = Some(pb::Haves { commits: repo.haves().await? });
        } else if let Some(purpose) = &request.keep_for {
            keep(&repo, purpose, wanted).await;
        }
    }
    Ok(located)
}

/// The branch that a task of another machine would land on.
async fn target(repo: &Repo, base: &pb::BaseOfTask) -> Result<Option<pb::Revision>> {
    match Target::find(repo, &base.base_ref, &base.base_commit, "").await {
        Err(gone) if gone.code() == Code::MissingRef => Ok(None),
        Ok(Target { is_successor: true, .. }) if base.by_name_only => Ok(None),
        found => found.map(|Target { branch, commit, .. }| branch.map(|name| pb::Revision { commit, name })),
    }
}

/// With a ref, git does not prune the commits, and the next transfer need not repeat them.
async fn keep(repo: &Repo, purpose: &str, commit: &str) {
    let digest = hex::encode(&Sha256::digest(purpose)[..8]);
    if let Err(cause) = repo.point_ref_at(&format!("refs/rove/targets/{digest}"), commit).await {
        tracing::warn!(repo = %repo.root().display(), "cannot hold the commits of another machine: {cause}");
    }
}

async fn search(
    core: &Core,
    git: &Git,
    identity: RepoIdentity,
    request: &LocateRequest,
    caller: &pb::Caller,
    located: &mut Located,
    progress: impl FnMut(&str) + Send,
) -> Result<Option<Repo>> {
    for root in &request.came_from {
        let Ok(repo) = crate::tasks::repos::renamed::open(core, git, root.as_ref()).await else { continue };
        let own = repo.identity().await;
        // The task's machine may have only a fork.
        if identity.matches(&own) || identity.shares_history_with(&own) {
            return Ok(Some(repo));
        }
    }
    let prefer = match request.prefer.as_ref().map(|prefer| path(prefer, caller)) {
        Some(Ok(path)) => Repo::discover(git, &path).await.ok(),
        _ => None,
    };
    // If the task's own clone is gone, another one is used only when the caller runs in it.
    if request.target_of.is_some() && !request.came_from.is_empty() {
        let is_same = match &prefer {
            Some(repo) => identity.matches(&repo.identity().await),
            None => false,
        };
        located.identity = Some(identity);
        return Ok(prefer.filter(|_| is_same));
    }
    let known = KnownRepos::survey(core, git, prefer.as_ref()).await?;
    // A remote caller's path exists here only by chance, so this machine's primary checkout wins.
    let prefer = prefer.filter(|_| request.caller.is_some() || !known.has_primary(&identity));
    let found = known.find(&identity, request.allow_fork, prefer.as_ref()).await;
    if found.chosen.is_none() && request.clone && identity.url.is_some() {
        return clone::clone(core, git, &identity, progress).await.map(Some);
    }
    located.fork = found.fork.map(|fork| fork.root().to_string_lossy().into_owned());
    located.identity = Some(identity);
    Ok(found.chosen)
}

async fn of_task(core: &Core, git: &Git, id: &str, located: &mut Located) -> Result<Repo> {
    let Ok([only]) = <[_; 1]>::try_from(super::branches::branches(core, git, id, None).await?) else {
        return Err(Error::new(Code::Unsupported, "the task has several repositories").task(id));
    };
    let remote_branch = only.remote_branch.unwrap_or_default();
    located.sandboxed = remote_branch.sandboxed();
    located.unverified = only.unverified;
    located.revision = remote_branch.branch;
    located.strayed = remote_branch.strayed;
    located.dirty = remote_branch.dirty;
    Repo::open(git, remote_branch.repo.as_ref()).await
}
