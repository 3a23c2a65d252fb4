//! Copies files into a new worktree, sharing their blocks where the file system can.

mod clone_list;
mod relocate;

use rove_os::repoint::Repointing;

use self::relocate::relocate;
use super::Checkout;
use super::snapshot::Index;
use crate::worktree::prelude::*;

pub use self::clone_list::CloneList;

/// The files in a worktree's git folder that describe its files. The others describe its commits or unfinished
/// operations.
const INDEX_FILES: [&str; 4] = ["index", "config.worktree", "info/sparse-checkout", "rove-once-ignored"];

type CopyFile = fn(&Path, &Path) -> io::Result<()>;

fn clone_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    reflink_copy::reflink_or_copy(from, to).map(drop)
}

/// Returns the commit that a fork starts from.
pub async fn check_forkable(repo: &Repo, original: &Checkout) -> Result<String> {
    let refuse = |why: String| Error::new(Code::ForkUnsupported, why);
    let worktree = original.open(repo).await.map_err(|cause| refuse(cause.message.clone()))?;
    // The `.git` file of a copied submodule or worktree would still point at the original's repository.
    let nested = disk::run(&original.path, |root| {
        Ok(Vec::from_iter(disk::with_git_entries(root)?.into_iter().filter(|folder| disk::is_checkout(folder))))
    });
    let nested = nested.await.describe("look through the worktree")?;
    for checkout in nested {
        if disk::check(&checkout.join(".git"), disk::is_file).await {
            return Err(refuse(format!("{} is a submodule or a worktree, which cannot be copied", checkout.display())));
        }
    }
    worktree.head().await?.commit.ok_or_else(|| refuse("the worktree is on no commit".into()))
}

pub(super) async fn fork(repo: &Repo, original: &Checkout, fork: &Checkout) -> Result<()> {
    let (from, to) = tokio::try_join!(original.open(repo), fork.open(repo))?;
    let has_conflicts = !Index::of(&from).await?.command("ls-files").arg("--unmerged").bytes().await?.is_empty();
    let copy = to.clone();
    let copied = disk::run(&original.path, move |root| {
        for entry in disk::children(root)?.iter().filter(|entry| entry.file_name() != ".git") {
            copy_tree(&entry.path(), &copy.root().join(entry.file_name()), clone_or_copy)?;
        }
        let shared =
            disk::children(from.git_dir())?.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        for name in shared.filter(|name| name.starts_with("sharedindex.")).chain(INDEX_FILES.map(String::from)) {
            let (source, target) = (from.git_dir().join(&name), copy.git_dir().join(&name));
            if source.exists() && !target.exists() {
                fs::create_dir_all(target.parent().unwrap_or(&target))?;
                copy_tree(&source, &target, clone_or_copy)?;
            }
        }
        Ok(())
    });
    copied.await.describe(format!("copy {}", original.path.display()))?;
    if has_conflicts {
        to.write("read-tree").arg("HEAD").run().await?;
    }
    repoint_fork(&to, original).await
}

/// Rewrites the paths in a fork's untracked files that still lead into the original.
async fn repoint_fork(fork: &Repo, original: &Checkout) -> Result<()> {
    let list = async |flags: &[&str]| {
        let names = fork.read("ls-files").arg("-z").args(flags).paths().await?;
        Ok::<Vec<_>, Error>(names.iter().map(|name| fork.root().join(name)).collect())
    };
    let untracked = list(&["--others", "--directory"]).await?;
    let from = original.path.clone();
    let relocated = disk::run(fork.root(), move |root| {
        let moves = Repointing::between(&from, root);
        untracked.iter().try_fold(false, |any, path| Ok(relocate(path, &moves)? || any))
    });
    if !relocated.await.describe("re-point the copied files")? {
        return Ok(());
    }
    // Build output may have the original's path compiled in. Making the sources newer has it built again.
    let sources = list(&["--cached"]).await?;
    let renewed = disk::run(fork.root(), move |_| {
        let mut files = sources.iter().filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()));
        files.try_for_each(|path| File::open(path)?.set_modified(SystemTime::now()))
    });
    renewed.await.describe("renew the copied files")
}

/// Gives a fresh worktree the main checkout's dependency folders, but only where that costs no space. Returns them.
pub async fn clone_ignored(repo: &Repo, checkout: &Checkout) -> Vec<PathBuf> {
    clone_ignored_by(repo, checkout, |from, to| reflink_copy::reflink(from, to)).await
}

pub(super) async fn clone_ignored_by(repo: &Repo, checkout: &Checkout, clone: CopyFile) -> Vec<PathBuf> {
    let mut cloned = Vec::new();
    // A list that cannot be read is reported in the reply to `add`.
    for folder in CloneList::read(repo.git(), checkout).await.unwrap_or_default().folders {
        let (main, name) = (repo.root().to_owned(), folder.clone());
        match disk::run(&checkout.path, move |root| clone_folder(&main, root, &name, clone)).await {
            Ok(true) => cloned.push(folder),
            Ok(false) => {}
            Err(cause) => {
                tracing::debug!(folder = %folder.display(), "not cloned: {cause}");
                break;
            }
        }
    }
    cloned
}

/// Clones a folder completely or not at all. Returns false if the worktree already has it.
fn clone_folder(main: &Path, root: &Path, name: &Path, clone: CopyFile) -> io::Result<bool> {
    let target = root.join(name);
    let Some(first_new) = target.ancestors().take_while(|path| path.symlink_metadata().is_err()).last() else {
        return Ok(false);
    };
    let cloned = fs::create_dir_all(target.parent().unwrap_or(root))
        .and_then(|()| copy_tree(&main.join(name), &target, clone))
        .and_then(|()| relocate(&target, &Repointing::between(main, root)));
    cloned.map(|_| true).or_else(|cause| disk::delete(first_new).and(Err(cause)))
}

/// Keeps modes and times, which builds depend on. Skips sockets, pipes and files that vanish meanwhile.
fn copy_tree(from: &Path, to: &Path, copy_file: CopyFile) -> io::Result<()> {
    let copied = from.symlink_metadata().and_then(|metadata| {
        if metadata.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        } else if metadata.is_dir() {
            fs::create_dir(to)?;
            for child in disk::children(from)? {
                copy_tree(&child.path(), &to.join(child.file_name()), copy_file)?;
            }
        } else if metadata.is_file() {
            copy_file(from, to)?;
            File::open(to)?.set_modified(metadata.modified()?)?;
        } else {
            return Ok(());
        }
        fs::set_permissions(to, metadata.permissions())
    });
    copied.or_else(|cause| if from.symlink_metadata().is_err() { Ok(()) } else { Err(cause) })
}
