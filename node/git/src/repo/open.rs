//! Finds and opens a repository.

use git2::RepositoryOpenFlags;
use rove_os::sandbox::SandboxDir;
use rove_runtime::prelude::*;

use super::Command;
use crate::Git;

/// A checkout of a repository: the main one, or a linked worktree.
#[derive(Debug, Clone)]
pub struct Repo {
    git: Git,
    paths: Arc<RepoPaths>,
}

/// Canonical paths, all UTF-8.
#[derive(Debug)]
struct RepoPaths {
    root: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
}

impl Repo {
    /// The main checkout of the repository that `path` lies in.
    pub async fn discover(git: &Git, path: &Path) -> Result<Self> {
        if SandboxDir::behind(path).await.is_some() {
            let message = format!("{} is in a sandbox, whose clone is its task's alone", path.display());
            return Err(Error::new(Code::NotARepo, message));
        }
        let found = Self::locate(git, path).await.map_err(|cause| {
            Error::new(Code::NotARepo, format!("{} is not in a usable git repository: {cause}", path.display()))
        })?;
        Ok(found.main_checkout().await.unwrap_or(found))
    }

    /// The checkout that `path` lies in, and its repository's main checkout. They may be the same.
    pub async fn around(git: &Git, path: &Path) -> Option<(Self, Self)> {
        if SandboxDir::behind(path).await.is_some() {
            return None;
        }
        let found = Self::locate(git, path).await.ok()?;
        Some((found.clone(), found.main_checkout().await.unwrap_or(found)))
    }

    /// The checkout whose top folder is `root`.
    pub async fn open(git: &Git, root: &Path) -> Result<Self> {
        let cause = match Self::locate(git, root).await {
            Ok(repo) if tokio::fs::canonicalize(root).await.is_ok_and(|root| root == repo.root()) => return Ok(repo),
            Ok(_) => "it is not the top of a checkout".to_owned(),
            Err(cause) => cause,
        };
        Err(Error::new(Code::RepoUnresolvable, format!("cannot read the repository at {}: {cause}", root.display())))
    }

    /// Asks the program rather than `git2`, so that git's own rules on ownership and formats apply.
    async fn locate(git: &Git, path: &Path) -> Result<Self, String> {
        match tokio::fs::metadata(path).await {
            Ok(metadata) if metadata.is_dir() => {}
            Ok(_) => return Err("it is not a folder".into()),
            Err(cause) => return Err(cause.to_string()),
        }
        let options = ["--is-bare-repository", "--show-toplevel", "--git-dir", "--git-common-dir"];
        let asked = git.read(path, "rev-parse").search_parents().arg("--path-format=absolute").args(options);
        let output = asked.output().await.map_err(|error| error.to_string())?;
        let answers = str::from_utf8(&output.stdout).map_err(|_| "its path is not valid UTF-8")?;
        match answers.split_terminator('\n').collect::<Vec<_>>()[..] {
            ["true", ..] => Err("it is a bare repository, which has no checkout".into()),
            _ if !output.status.success() => Err(output.stderr),
            [_, root, git_dir, common_dir] if [root, git_dir, common_dir].iter().any(|it| leaves_sandbox(path, it)) => {
                Err("it leads out of its sandbox".into())
            }
            [_, root, git_dir, common_dir] => {
                let paths = RepoPaths { root: root.into(), git_dir: git_dir.into(), common_dir: common_dir.into() };
                Ok(Self { git: git.clone(), paths: Arc::new(paths) })
            }
            _ => Err("its path holds a line break".into()),
        }
    }

    /// The checkout that this worktree is linked to. The worktrees of a bare repository have none.
    async fn main_checkout(&self) -> Option<Self> {
        if !self.is_linked() {
            return None;
        }
        // The main checkout usually contains the git folder. A submodule's git folder lies elsewhere, and names its
        // checkout.
        for place in [self.common_dir().parent()?, self.common_dir()] {
            if let Ok(main) = Self::locate(&self.git, place).await
                && main.git_dir() == self.common_dir()
            {
                return Some(main);
            }
        }
        None
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub fn root(&self) -> &Path {
        &self.paths.root
    }

    /// Where this checkout's HEAD and index are.
    pub fn git_dir(&self) -> &Path {
        &self.paths.git_dir
    }

    /// Where the objects and refs that all checkouts share are.
    pub fn common_dir(&self) -> &Path {
        &self.paths.common_dir
    }

    pub fn is_linked(&self) -> bool {
        self.git_dir() != self.common_dir()
    }

    pub fn read(&self, subcommand: &'static str) -> Command {
        self.git.read(self.root(), subcommand)
    }

    pub fn write(&self, subcommand: &'static str) -> Command {
        self.git.write(self.root(), subcommand)
    }

    /// Reads through `git2`. On `None`, ask the program: the library cannot read reftable or SHA-256, for example.
    pub(super) async fn in_process<T: Send + 'static>(
        &self,
        read: impl FnOnce(&git2::Repository) -> Result<T, git2::Error> + Send + 'static,
    ) -> Option<T> {
        // The library would follow a sandbox's links and alternates to any repository of the user's.
        let git_dir = Some(self.git_dir().to_owned()).filter(|_| SandboxDir::of(self.root()).is_none())?;
        let open = || git2::Repository::open_ext(git_dir, RepositoryOpenFlags::NO_SEARCH, [""; 0]);
        rove_proto::blocking(|| Ok(open().and_then(|repo| read(&repo)).ok())).await.ok()?
    }
}

/// A sandbox's files decide git's answer. It must stay inside, because later commands are sandboxed by the folder that
/// they run in.
fn leaves_sandbox(asked_in: &Path, answer: &str) -> bool {
    SandboxDir::of(asked_in).is_some_and(|sandbox_dir| SandboxDir::of(answer.as_ref()) != Some(sandbox_dir))
}
