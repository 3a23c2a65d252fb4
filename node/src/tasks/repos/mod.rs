//! The repositories that this machine knows, found by their identity and not by their path.

pub(crate) mod clone;
pub(crate) mod copies;
pub(crate) mod members;
pub(crate) mod project;
pub(crate) mod renamed;

use futures_util::stream;
use rove_proto::pb::RepoIdentity;
use rove_proto::repo_id;

use crate::tasks::prelude::*;

pub(crate) use self::members::is_members;

const PARALLELISM: usize = 8;

/// The checkouts that are saved or have tasks.
pub(crate) struct KnownRepos {
    pub checkouts: Vec<(Repo, RepoIdentity)>,
    pub unreadable: Vec<String>,
    primary: BTreeMap<String, PathBuf>,
}

#[derive(Default)]
pub(crate) struct RepoMatches {
    pub chosen: Option<Repo>,
    pub all: Vec<Repo>,
    /// A fork that was passed over.
    pub fork: Option<Repo>,
}

pub(crate) fn known_roots(core: &Core, settings: &Settings) -> Result<BTreeSet<PathBuf>> {
    let mut roots: BTreeSet<PathBuf> = settings.get(settings::SAVED_REPOS)?.into_iter().collect();
    roots.extend(settings.get(settings::PRIMARY_CHECKOUTS)?.into_values());
    core.store.read(|cache| roots.extend(cache.tasks().map(|task| task.checkout().repo.clone())));
    roots.retain(|root| !is_members(root));
    Ok(roots)
}

impl KnownRepos {
    /// `extra` is one more checkout to consider.
    pub(crate) async fn survey(core: &Core, git: &Git, extra: Option<&Repo>) -> Result<Self> {
        let settings = Settings::read(&core.home).await?;
        let mut roots = known_roots(core, &settings)?;
        roots.extend(extra.map(|repo| repo.root().to_owned()));
        let identify = |root: PathBuf| async move {
            let repo = match extra.filter(|extra| extra.root() == root) {
                Some(extra) => extra.clone(),
                None => Repo::open(git, &root).await.map_err(|_| root.to_string_lossy().into_owned())?,
            };
            Ok((repo.clone(), repo.identity().await))
        };
        let identified: Vec<_> = roots.into_iter().map(identify).collect();
        let primary = settings.get(settings::PRIMARY_CHECKOUTS)?;
        let mut known = Self { checkouts: Vec::new(), unreadable: Vec::new(), primary };
        for outcome in stream::iter(identified).buffered(PARALLELISM).collect::<Vec<_>>().await {
            match outcome {
                Ok(checkout) => known.checkouts.push(checkout),
                Err(root) => known.unreadable.push(root),
            }
        }
        Ok(known)
    }

    pub(crate) fn has_primary(&self, identity: &RepoIdentity) -> bool {
        identity.id().is_some_and(|id| self.primary.contains_key(&id))
    }

    pub(crate) async fn find(&self, wanted: &RepoIdentity, allow_fork: bool, prefer: Option<&Repo>) -> RepoMatches {
        let related_by = |test: fn(&RepoIdentity, &RepoIdentity) -> bool| -> Vec<_> {
            self.checkouts.iter().filter(|(_, identity)| test(wanted, identity)).collect()
        };
        let mut found = related_by(RepoIdentity::matches);
        let mut fork = None;
        if found.is_empty() {
            found = related_by(RepoIdentity::shares_history_with);
            if !allow_fork {
                fork = found.drain(..).next().map(|(repo, _)| repo.clone());
            }
        }
        let chosen = self.choose(&found, prefer).await;
        RepoMatches { chosen, all: found.into_iter().map(|(repo, _)| repo.clone()).collect(), fork }
    }

    /// Picks the checkout that the caller named, else the primary one, else a clean one, else the first.
    pub(crate) async fn choose(&self, checkouts: &[&(Repo, RepoIdentity)], prefer: Option<&Repo>) -> Option<Repo> {
        let is_primary = |(repo, identity): &&&(Repo, RepoIdentity)| {
            identity.id().and_then(|id| self.primary.get(&id)).is_some_and(|root| root == repo.root())
        };
        let preferred = checkouts.iter().find(|(repo, _)| prefer.is_some_and(|prefer| prefer.root() == repo.root()));
        if let Some((repo, _)) = preferred.or_else(|| checkouts.iter().find(is_primary)) {
            return Some(repo.clone());
        }
        for (repo, _) in checkouts {
            if checkouts.len() == 1 || worktree::changes(repo.git(), repo.root()).await == Some(pb::Changes::default())
            {
                return Some(repo.clone());
            }
        }
        checkouts.first().map(|(repo, _)| repo.clone())
    }
}

/// A `--repo` value.
pub(crate) enum RepoArgument {
    Path(PathBuf),
    Id(RepoIdentity),
}

impl RepoArgument {
    /// A value that could be either a path or an id is read as a path.
    pub(crate) async fn read(value: &str, caller: &pb::Caller) -> Result<Self> {
        let path = path(value, caller);
        let is_folder = match &path {
            Ok(path) => tokio::fs::metadata(path).await.is_ok_and(|found| found.is_dir()),
            Err(_) => false,
        };
        match repo_id::parse(value).filter(|_| !is_folder && !value.starts_with('/')) {
            Some(identity) => Ok(Self::Id(identity)),
            None => path.map(Self::Path),
        }
    }

    /// Opens this machine's checkout of the repository.
    pub(crate) async fn open(&self, core: &Core, git: &Git, may_clone: bool) -> Result<Repo> {
        let identity = match self {
            Self::Path(path) => return discover(core, git, path).await,
            Self::Id(identity) => identity,
        };
        match KnownRepos::survey(core, git, None).await?.find(identity, false, None).await.chosen {
            Some(repo) => Ok(repo),
            None if may_clone && identity.url.is_some() => clone::clone(core, git, identity, |_| {}).await,
            None => {
                let message = format!("this machine has no checkout of {}", identity.id().unwrap_or_default());
                Err(Error::new(Code::NoLocalCheckout, message)
                    .hint("Give --repo the path of a checkout, or have `add --clone` make one.")
                    .next(["api", "repo-list"]))
            }
        }
    }
}

/// Opens the repository that contains `path`, and updates the records if the repository has been renamed.
pub(crate) async fn discover(core: &Core, git: &Git, path: &Path) -> Result<Repo> {
    let repo = Repo::discover(git, path).await?;
    renamed::follow(core, &repo).await.map(|()| repo)
}

/// Resolves a flag's path against the caller's home and working folder.
pub(crate) fn path(given: &str, caller: &pb::Caller) -> Result<PathBuf> {
    match (Path::new(given).strip_prefix("~"), &caller.cwd) {
        (Ok(rest), _) => Ok(Environment::default().under(&caller.env).home().join(rest)),
        _ if given.starts_with('/') => Ok(given.into()),
        (_, Some(cwd)) => Ok(Path::new(cwd).join(given)),
        (_, None) => {
            let message = format!("the path {given:?} is relative, and the call has no folder to start from");
            Err(Error::new(Code::BadFlag, message).hint("Give an absolute path, or one that begins with ~."))
        }
    }
}

pub(crate) async fn set_primary(core: &Core, request: pb::PrimaryRequest) -> Result<pb::PrimaryReply> {
    let repo = discover(core, &core.git(&[]).await, request.path.as_ref()).await?;
    let unborn = || Error::new(Code::UnbornBase, "the repository has neither an origin nor a commit");
    let id = repo.id().await.ok_or_else(unborn)?;
    let reply = pb::PrimaryReply { id: id.clone(), root: repo.root().to_string_lossy().into_owned() };
    let edit = move |settings: &mut Settings| {
        let mut primary = settings.get(settings::PRIMARY_CHECKOUTS)?;
        match request.clear {
            true => primary.remove(&id),
            false => primary.insert(id, repo.root().to_owned()),
        };
        settings.set(settings::PRIMARY_CHECKOUTS, &primary)
    };
    Settings::edit(&core.home, edit).await.map(|()| reply)
}

/// The task whose worktree `folder` is or lies in, and the real path of that worktree. `folder` has no link in it.
pub(crate) async fn task_around(core: &Core, folder: &Path) -> Result<Option<(Arc<Task>, PathBuf)>> {
    let mut tasks = core.store.tasks();
    tasks.retain(|task| task.has_own_branch());
    let folder = folder.to_owned();
    blocking(move || {
        let mut found = Vec::new();
        for task in &tasks {
            let tops = task.parts().into_iter().filter_map(|part| part.checkout.path.canonicalize().ok());
            found.extend(tops.filter(|top| folder.starts_with(top)).map(|top| (task.clone(), top)));
        }
        // One worktree may lie inside another.
        Ok(found.into_iter().max_by_key(|(_, top)| top.as_os_str().len()))
    })
    .await
}
