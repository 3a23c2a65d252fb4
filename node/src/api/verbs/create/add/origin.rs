//! Where a new task's files come from, and which task it goes under.

use rove_git::repo::StartPoint;

use super::spec::{Base, Parent, RepoSpec, SourceSpec, WorktreeSpec};
use crate::api::verbs::prelude::*;
use crate::tasks::repos::RepoArgument;

pub(super) struct WorktreeSource {
    pub repo: Repo,
    /// The path given as `--repo`, if it was below the repository's root.
    pub resolved_from: Option<PathBuf>,
    pub parent: Option<Arc<Task>>,
    /// The checkout whose latest commit the task starts from, if not the main checkout.
    tip: Option<Repo>,
    pub subpath: Option<PathBuf>,
    /// The task to make a copy of, and the commit that it is on.
    pub original: Option<(Arc<Task>, String)>,
}

/// The top-level task that a new task may go under. A routine's task counts only if its folder is needed.
fn possible_parent(call: &Call, parent: Parent<'_>, needs_folder: bool) -> Result<Option<Arc<Task>>> {
    Ok(match parent {
        Parent::Named(id) => Some(tree::parent_for_child_of(call.core, id)?),
        Parent::Caller => {
            let top = call.own_task().and_then(|own| tree::parent_for_child_of(call.core, own.id.as_str()).ok());
            top.filter(|top| top.routine.is_none() || needs_folder)
        }
        Parent::None => None,
    })
}

pub(super) fn parent_with_folder(call: &Call, parent: Parent<'_>) -> Result<Arc<Task>> {
    let message = "there is no parent whose folder to go by: give --parent, or call from inside a task";
    possible_parent(call, parent, true)?.ok_or_else(|| Error::usage(Code::MissingTarget, "add", message))
}

pub(super) async fn inheritance_in_folder(call: &Call, parent: &Task) -> pb::Inheritance {
    let checkout = Repo::around(&call.git().await, &parent.working_dir()).await;
    inheritance(call, parent, checkout.as_ref().map(|(own, _)| own)).await
}

async fn inheritance(call: &Call, parent: &Task, checkout: Option<&Repo>) -> pb::Inheritance {
    let changes = async { worktree::changes(&call.git().await, checkout?.root()).await }.await;
    let parent_dirty = changes.map(|changes| changes != pb::Changes::default());
    pb::Inheritance { parent_dirty, shared_links: links_to_checkouts(parent.working_dir()).await }
}

pub(super) fn with_help(error: Error) -> Error {
    error.next(["api", "add", "--help"])
}

impl WorktreeSource {
    pub(super) async fn find(call: &Call, parent: Parent<'_>, spec: &WorktreeSpec<'_>) -> Result<Self> {
        match spec.source {
            SourceSpec::Repos(repos) => Self::from_repo(call, parent, repos, spec.base).await,
            SourceSpec::Fork(original) => Self::from_fork(call, parent, original).await,
            SourceSpec::Link(link) => Self::from_link(call, parent_with_folder(call, parent)?, link, spec.base).await,
        }
    }

    pub(super) async fn inheritance(&self, call: &Call) -> Option<pb::Inheritance> {
        Some(inheritance(call, self.parent.as_ref()?, Some(self.tip.as_ref()?)).await)
    }

    async fn from_repo(call: &Call, wanted: Parent<'_>, repos: RepoSpec<'_>, base: Base<'_>) -> Result<Self> {
        let candidate = possible_parent(call, wanted, false)?;
        let git = call.git().await;
        let given = RepoArgument::read(repos.first, &call.caller).await?;
        let at_parent = async { Repo::around(&git, &candidate.as_ref()?.working_dir()).await };
        let (repo, at_parent) = tokio::join!(given.open(call.core, &git, repos.may_clone), at_parent);
        let given = match given {
            RepoArgument::Path(path) => Some((tokio::fs::canonicalize(&path).await.ok(), path)),
            RepoArgument::Id(_) => None,
        };
        let repo = repo.map_err(|error| {
            let is_parents = |dir: &Arc<Task>| given.as_ref().is_some_and(|(real, _)| *real == Some(dir.working_dir()));
            match error.code() {
                Code::NotARepo if candidate.as_ref().is_some_and(is_parents) => not_a_git_repo(error),
                Code::NotARepo if !repos.others.is_empty() => one_of_several(error),
                Code::NotARepo => with_help(error),
                _ => error,
            }
        })?;
        let resolved_from =
            given.filter(|(real, _)| real.as_deref() != Some(repo.root())).map(|(_, path)| path.components().collect());

        let at_parent = at_parent.filter(|(_, main)| main.root() == repo.root()).map(|(own, _)| own);
        let parent = candidate.filter(|parent| {
            matches!(wanted, Parent::Named(_)) || at_parent.is_some() || parent.project() == repo.root()
        });
        let subpath = parent.as_ref().zip(at_parent.as_ref()).and_then(|(parent, checkout)| {
            Some(parent.working_dir().strip_prefix(checkout.root()).ok()?.to_owned()).filter(|it| it != Path::new(""))
        });
        let tip = at_parent.filter(|_| base == Base::Default && repos.others.is_empty());
        Ok(Self { repo, resolved_from, parent, tip, subpath, original: None })
    }

    async fn from_link(call: &Call, parent: Arc<Task>, link: &str, base: Base<'_>) -> Result<Self> {
        let git = call.git().await;
        let folder = parent.working_dir();
        let name = link.trim_end_matches('/');
        let links = links_to_checkouts(folder.clone()).await;
        let linked =
            if links.iter().any(|it| it == name) { Repo::around(&git, &folder.join(name)).await } else { None };
        let Some((checkout, repo)) = linked else {
            let hint =
                if links.is_empty() { "It has none.".to_owned() } else { format!("It has {}.", links.join(", ")) };
            let message = format!("{link:?} is not a link in {} to another git checkout", folder.display());
            let error = Error::new(Code::NotALinkedRepo, message).hint(hint);
            let is_plain_folder = parent.kind == pb::TaskKind::Dir && Repo::around(&git, &folder).await.is_none();
            return Err(if is_plain_folder && links.is_empty() { not_a_git_repo(error) } else { error });
        };
        let tip = Some(checkout).filter(|_| base == Base::Default);
        Ok(Self { repo, resolved_from: None, parent: Some(parent), tip, subpath: None, original: None })
    }

    async fn from_fork(call: &Call, wanted: Parent<'_>, id: &str) -> Result<Self> {
        let candidate = possible_parent(call, wanted, false)?;
        let original = tasks::find(call.core, id)?;
        if !original.has_base()
            || original.sandbox_dir().is_some()
            || original.folder().is_none()
            || !original.workspace.extras.is_empty()
        {
            let message = "only a task with one repository, in a worktree of Rove's that is on disk, can be forked";
            return Err(Error::new(Code::ForkUnsupported, message).task(id));
        }
        let repo = Repo::open(&call.git().await, &original.checkout().repo).await?;
        let commit = worktree::check_forkable(&repo, original.checkout()).await.map_err(|error| error.task(id))?;
        let parent = candidate.filter(|parent| matches!(wanted, Parent::Named(_)) || parent.project() == repo.root());
        let subpath = original.workspace.subpath.clone();
        Ok(Self { repo, resolved_from: None, parent, tip: None, subpath, original: Some((original, commit)) })
    }

    pub(super) async fn start_point(&self, base: Base<'_>) -> Result<StartPoint> {
        if let Some((_, commit)) = &self.original {
            return Ok(StartPoint { commit: commit.clone(), name: commit.clone() });
        }
        let repo = self.tip.as_ref().unwrap_or(&self.repo);
        match base {
            Base::Pinned(pinned) => pinned_start(repo, pinned).await,
            Base::Named(name) => repo.start_point(Some(name)).await,
            Base::Default => repo.start_point(None).await,
        }
    }

    /// The checkouts on other machines that the new task comes from. A fork or a child inherits them.
    pub(super) fn came_from(&self, provenance: Option<&pb::Provenance>) -> Vec<pb::CameFrom> {
        if let Some((original, _)) = &self.original {
            return original.workspace.came_from.clone();
        }
        if let Some(provenance) = provenance {
            return provenance.came_from.clone();
        }
        let parent = self.parent.iter().filter(|parent| parent.checkout().repo == self.repo.root());
        let entries = parent.flat_map(|parent| &parent.workspace.came_from).filter(|entry| entry.part == 0);
        entries.map(|entry| pb::CameFrom { branch: None, ..entry.clone() }).collect()
    }
}

/// Starts from the commit that a hub has pinned. The base's name is kept only if it means that commit here.
pub(super) async fn pinned_start(repo: &Repo, base: &pb::Revision) -> Result<StartPoint> {
    match repo.start_point(Some(&base.name)).await {
        Ok(named) if named.commit == base.commit => Ok(named),
        _ => repo.start_point(Some(&base.commit)).await,
    }
}

pub(super) fn one_of_several(error: Error) -> Error {
    if error.code() == Code::NotARepo { error.with(|error| error.set_code(Code::NotAGitRepo)) } else { error }
}

fn not_a_git_repo(error: Error) -> Error {
    error.with(|error| error.set_code(Code::NotAGitRepo)).hint("Pass --no-worktree to share the parent's folder.")
}

/// The entries at the top of `folder` that lead to a git checkout outside it.
async fn links_to_checkouts(folder: PathBuf) -> Vec<String> {
    let read = move || {
        let real = folder.canonicalize().unwrap_or(folder);
        let leads_out = |link: &std::fs::DirEntry| {
            let is_outer_checkout = |target: PathBuf| !target.starts_with(&real) && target.join(".git").exists();
            link.file_type().is_ok_and(|kind| kind.is_symlink())
                && link.path().canonicalize().is_ok_and(is_outer_checkout)
        };
        let entries = fs::read_dir(&real).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter(leads_out).filter_map(|link| link.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    };
    blocking(read).await.unwrap_or_default()
}
