//! Opens a file that a caller names, without leaving the worktree.

use std::io::Read;
use std::path::Component;

use rustix::fs::{Mode, OFlags, openat};

use super::inventory::once_ignored;
use super::snapshot::Index;
use crate::worktree::prelude::*;

/// A path from the top of a worktree that, as written, stays inside it and out of git's own files.
#[derive(Clone)]
pub struct InnerPath(PathBuf);

/// The start of a regular file.
pub struct FileStart {
    pub real_path: PathBuf,
    pub size: u64,
    pub bytes: Vec<u8>,
}

impl InnerPath {
    pub fn parse(text: &str) -> Result<Self> {
        match !text.is_empty() && !text.contains('\0') && is_inner(text.as_ref()) {
            true => Ok(Self(text.into())),
            false => Err(Error::new(Code::BadArgs, format!("{text:?} is not a path inside the worktree"))
                .hint("Give it from the top of the worktree, without `..` or `.git`.")),
        }
    }

    pub(super) fn as_path(&self) -> &Path {
        &self.0
    }

    /// Reads up to `limit` bytes. `None` if no regular file is there.
    pub async fn read(&self, root: &Path, limit: usize) -> Result<Option<FileStart>> {
        let (root, path) = (root.to_owned(), self.0.clone());
        blocking(move || match read_within(&root, &path, limit) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            read => read.map_err(|cause| Error::new(Code::BadArgs, format!("cannot read {}: {cause}", path.display()))),
        })
        .await
    }

    /// Checks the file that the path leads to, so a link cannot get around the check. A file that git does not list
    /// counts as ignored.
    pub async fn refuse_if_ignored(&self, worktree: &Repo, base: Option<&str>) -> Result<()> {
        let Some(file) = self.read(worktree.root(), 0).await? else { return Ok(()) };
        let lists = async |options: &[&str]| {
            let list = worktree.read("ls-files").env("GIT_LITERAL_PATHSPECS", "1").args(options).arg("--");
            list.arg(&file.real_path).bytes().await.map(|listed| !listed.is_empty())
        };
        let was_ignored = async || {
            let entries = once_ignored::all(&Index::of(worktree).await?, base).await?;
            Ok::<_, Error>(entries.iter().any(|entry| file.real_path.starts_with(worktree.root().join(entry))))
        };
        if !lists(&["--cached"]).await? && (!lists(&["--others", "--exclude-standard"]).await? || was_ignored().await?)
        {
            let message = format!("git ignores {}, so it may hold secrets, and is not shown", self.0.display());
            return Err(Error::new(Code::BadArgs, message));
        }
        Ok(())
    }
}

fn is_inner(path: &Path) -> bool {
    path.components().all(|part| match part {
        Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
        other => other == Component::CurDir,
    })
}

fn read_within(root: &Path, path: &Path, limit: usize) -> io::Result<Option<FileStart>> {
    let root = root.canonicalize()?;
    let real_path = root.join(path).canonicalize()?;
    let inner = real_path.strip_prefix(&root).ok().filter(|inner| is_inner(inner));
    let inner = inner.ok_or_else(|| io::Error::other("it leads out of the worktree"))?;
    if !real_path.metadata()?.is_file() {
        return Ok(None);
    }
    // Open one part at a time, because a running agent may replace any part with a link or a pipe meanwhile.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let step = |folder: File, name| openat(folder, name, flags, Mode::empty()).map(File::from);
    let file = inner.iter().try_fold(File::open(&root)?, step)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    file.take(size.min(limit as u64)).read_to_end(&mut bytes)?;
    Ok(Some(FileStart { real_path, size, bytes }))
}
