//! Works out what would be lost with a worktree, and what could be recreated.

mod changes;
pub(super) mod commits;
pub mod copies;
mod disposable;
mod dropped_rules;
mod hidden;
pub(super) mod ignore_history;
pub mod newly_ignored;
pub(super) mod once_ignored;

use super::{Checkout, shown, some_of};
use crate::worktree::prelude::*;
use rove_proto::states::DirtyReason;

pub(super) use self::changes::{Changes, ListingMode};
pub(super) use self::disposable::is_tool_made;
pub(crate) use self::hidden::hidden_edits;

/// Paths are relative to the worktree.
pub(super) struct Inventory {
    pub own: Contents,
    /// The submodules and other repositories that are not ignored, each after the one that holds it.
    pub nested: Vec<Contents>,
    /// The git folders of submodules that are not checked out, yet have commits of their own.
    pub unused_modules: Vec<PathBuf>,
}

/// The work that exists only in one checkout. Paths are relative to that checkout.
pub(super) struct Contents {
    pub repo: Repo,
    /// The checkout's path within the worktree.
    pub place: PathBuf,
    pub uncommitted: Vec<PathBuf>,
    /// The files that a snapshot has to read from disk.
    pub to_store: Vec<PathBuf>,
    /// The ignored files and folders that are somebody's work.
    pub ignored: Vec<PathBuf>,
    pub disposable: Vec<PathBuf>,
    pub mounts: Vec<PathBuf>,
    pub commits: Vec<String>,
    /// The checkout's commit at the base, which therefore exists elsewhere.
    pub pinned: Option<String>,
    submodules: Vec<PathBuf>,
    /// The checkout has its own `.git` folder, so moving it saves its branches and settings too.
    is_kept_whole: bool,
}

impl Inventory {
    /// Fails if any part of the worktree cannot be read.
    pub(super) async fn take(worktree: &Repo, checkout: &Checkout) -> Result<Self> {
        let (root, base) = (worktree.root(), &checkout.base_commit);
        let named = disposable::named_by_setting(&checkout.repo, worktree, base).await?;
        let own = Contents::find(worktree.clone(), worktree, Some(base.clone()), named).await?;
        let mut inventory = Self { own, nested: Vec::new(), unused_modules: Vec::new() };
        for folder in disk::run(root, disk::with_git_entries).await.describe("look through the worktree")? {
            inventory.add_nested(worktree, &folder).await?;
        }
        let in_use: Vec<_> = inventory.all().map(|contents| contents.repo.git_dir().to_owned()).collect();
        inventory.unused_modules = commits::unused_modules(worktree, worktree.git_dir(), base, &in_use).await?;
        Ok(inventory)
    }

    async fn add_nested(&mut self, worktree: &Repo, folder: &Path) -> Result<()> {
        let outer = self.nested.iter_mut().rfind(|it| folder.starts_with(it.repo.root())).unwrap_or(&mut self.own);
        let place = folder.strip_prefix(outer.repo.root()).unwrap_or(folder);
        if disk::is_within(place, &outer.ignored) {
            // The folder is kept, but git prunes the HEAD of a worktree that has moved.
            if let Ok(linked) = Repo::open(worktree.git(), folder).await
                && linked.common_dir() == worktree.common_dir()
            {
                let detached = commits::detached(worktree.git(), linked.git_dir()).await?;
                self.own.commits.extend(detached);
            }
            return Ok(());
        }
        if !disk::check(folder, disk::is_checkout).await {
            // Git never lists a `.git`, even one that is not a repository.
            let has_bytes = |entry: &Path| !disk::is_vacant(entry) && entry.metadata().is_ok_and(|it| it.len() > 0);
            if !disk::is_within(place, &outer.disposable) && disk::check(&folder.join(".git"), has_bytes).await {
                outer.ignored.push(place.join(".git"));
            }
            return Ok(());
        }
        let pinned = outer.pin_of(place).await;
        let found =
            async { Contents::find(Repo::open(worktree.git(), folder).await?, worktree, pinned, [].into()).await };
        let found = found.await;
        if disk::is_within(place, &outer.disposable) {
            // A tool made the surrounding folder, but somebody may have worked in this repository.
            outer.ignored.extend((!found.is_ok_and(|contents| contents.is_empty())).then(|| place.join("")));
            return Ok(());
        }
        let mut contents = found?;
        let is_clean_submodule = contents.is_empty() && outer.submodules.iter().any(|submodule| submodule == place);
        contents.is_kept_whole = contents.repo.common_dir().starts_with(folder) && !is_clean_submodule;
        self.nested.push(contents);
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = &Contents> {
        [&self.own].into_iter().chain(&self.nested)
    }

    fn gather(&self, pick: fn(&Contents) -> &Vec<PathBuf>) -> Vec<PathBuf> {
        self.all().flat_map(|contents| pick(contents).iter().map(|path| contents.place.join(path))).collect()
    }

    /// The files that are saved by moving them to a folder, and never by git.
    pub(super) fn files_to_keep(&self) -> Vec<PathBuf> {
        let repositories = self.nested.iter().filter(|it| it.is_kept_whole).map(|it| it.place.clone());
        disk::outermost(repositories.chain(self.gather(|it| &it.ignored)).collect())
    }

    /// The nested repositories that are saved through git.
    pub(super) fn submodules(&self) -> Vec<&Contents> {
        let moved = self.files_to_keep();
        self.nested.iter().filter(|contents| !disk::is_within(&contents.place, &moved)).collect()
    }

    pub(super) fn disposable(&self) -> Vec<PathBuf> {
        let moved = self.files_to_keep();
        self.gather(|it| &it.disposable).into_iter().filter(|path| !disk::is_within(path, &moved)).collect()
    }

    /// The paths that no commit of the worktree could hold.
    pub(super) fn outside_git(&self) -> Vec<PathBuf> {
        let ignored = [self.gather(|it| &it.ignored), self.gather(|it| &it.disposable), self.own.mounts.clone()];
        disk::outermost(ignored.concat())
    }

    /// Fails unless the worktree can be removed with nothing to save, apart from commits that only a reflog has.
    pub(super) fn require_no_work(&self, worktree: &Path) -> Result<()> {
        let mut unpushed = shown(self.nested.iter().filter(|it| !it.commits.is_empty()).map(|it| &it.place));
        unpushed.extend(shown(self.unused_modules.iter().filter_map(|module| module.file_name())));
        let none_of = |files: Vec<String>, reason, what: &str| match files.is_empty() {
            true => Ok(()),
            false => Err(dirty(worktree, reason, format!("has {what} {}", some_of(&files))).files(files)),
        };
        none_of(shown(&self.own.mounts), DirtyReason::Mounted, "something mounted at")?;
        none_of(shown(self.gather(|it| &it.uncommitted)), DirtyReason::Uncommitted, "uncommitted changes:")?;
        if let Some(commit) = self.own.commits.first() {
            let problem = format!("has commits that are on no branch, up to {commit}");
            return Err(dirty(worktree, DirtyReason::UnreachableCommits, problem));
        }
        none_of(unpushed, DirtyReason::UnreachableCommits, "unpushed commits in")?;
        none_of(shown(self.files_to_keep()), DirtyReason::Ignored, "ignored files that git has no copy of:")
    }
}

impl Contents {
    async fn find(repo: Repo, worktree: &Repo, pinned: Option<String>, named: HashSet<PathBuf>) -> Result<Self> {
        let mut changes = Changes::of(&repo, pinned.as_deref(), ListingMode::Exact).await?;
        let own = repo.clone();
        let sorted = disk::run(repo.root(), move |root| {
            // Git does not look into the folder of a submodule that was never set up.
            for submodule in &changes.index.submodules {
                let files = disk::files_within(root, submodule, &changes.mounts)?;
                changes.ignored.extend(files.into_iter().filter(|file| file != submodule));
            }
            Ok((disposable::sort(&own, &changes, &named)?, changes))
        });
        let (sorted, changes) = sorted.await.describe("look through the ignored files")?;

        let is_removed_too =
            [worktree.root(), worktree.git_dir()].iter().any(|gone| repo.common_dir().starts_with(gone));
        let mut commits = match is_removed_too {
            true => commits::unpushed(repo.git(), repo.git_dir(), pinned.as_slice()).await?,
            false => Vec::from_iter(commits::detached(repo.git(), repo.git_dir()).await?),
        };
        commits.extend(commits::autostashes(&repo).await);
        Ok(Self {
            place: repo.root().strip_prefix(worktree.root()).unwrap_or(repo.root()).to_owned(),
            repo,
            uncommitted: changes.uncommitted,
            to_store: changes.to_store,
            ignored: sorted.work,
            disposable: sorted.disposable,
            mounts: changes.mounts,
            commits,
            pinned,
            submodules: changes.index.submodules,
            is_kept_whole: false,
        })
    }

    async fn pin_of(&self, submodule: &Path) -> Option<String> {
        self.repo.rev_parse(&format!("{}:{}", self.pinned.as_ref()?, submodule.to_str()?)).await.ok()?
    }

    pub(super) fn has_work_for_git(&self) -> bool {
        !self.uncommitted.is_empty() || !self.commits.is_empty()
    }

    fn is_empty(&self) -> bool {
        !self.has_work_for_git() && self.ignored.is_empty()
    }
}

fn dirty(worktree: &Path, reason: DirtyReason, problem: String) -> Error {
    Error::new(Code::DirtyWorktree, format!("{} {problem}", worktree.display()))
        .with(|error| error.reason = Some(variant_name(reason)))
}

pub(super) fn unreadable(worktree: &Path, cause: &Error) -> Error {
    dirty(worktree, DirtyReason::Unreadable, format!("cannot be inspected: {cause}"))
}
