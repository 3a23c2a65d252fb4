//! The folder of one sandbox, and how to read files in it without following links out.

use std::path::Component;

use rove_proto::limits;
use rove_runtime::prelude::*;
use rustix::fs::{Mode, OFlags, openat};

const EXTENSION: &str = "sandbox";

/// The folder `ID.sandbox`. Its subfolders have the same paths inside the sandbox as outside. The folder itself is
/// never mounted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SandboxDir(PathBuf);

impl SandboxDir {
    /// The folder of the second clone, in which the task is verified.
    pub fn for_verifying(&self) -> Self {
        Self::new(&self.root().with_file_name("trials"), &self.task())
    }

    /// `parent` must contain no symbolic link.
    pub fn new(parent: &Path, task: &TaskId) -> Self {
        Self(parent.join(task.as_str()).with_extension(EXTENSION))
    }

    /// The sandbox that `path` lies in.
    pub fn of(path: &Path) -> Option<Self> {
        let is_sandbox_dir = |folder: &&Path| {
            folder.extension().is_some_and(|it| it == EXTENSION)
                && folder.file_stem().and_then(|id| id.to_str()).is_some_and(ids::is_ulid)
        };
        path.ancestors().filter(is_sandbox_dir).last().map(|folder| Self(folder.to_owned()))
    }

    /// Like [`Self::of`], for a caller's path that may lead into a sandbox through a link.
    pub async fn behind(path: &Path) -> Option<Self> {
        let real = tokio::fs::canonicalize(path).await.ok();
        Self::of(path).or_else(|| Self::of(&real?))
    }

    pub fn task(&self) -> TaskId {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned().into()
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn git_dir(&self) -> PathBuf {
        self.0.join("git")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    /// The read-only files that Rove gives the sandbox, laid out like a Rove home.
    pub fn kit(&self) -> Home {
        Home::at(self.0.join("kit"))
    }

    /// Mounted over `work/.git` inside. Outside, `work/.git` leads nowhere, so git never reads the sandbox's config
    /// there.
    pub fn git_link(&self) -> PathBuf {
        self.kit().root().join("git-link")
    }

    /// Whether `path`, as it is written, lies in the scratch home.
    pub fn is_in_home(&self, path: &Path) -> bool {
        path.starts_with(self.home()) && path.components().all(|part| part != Component::ParentDir)
    }
}

/// Opens a regular file. Inside a sandbox's folder no link is followed, because a link could name any of the user's
/// files. Blocks.
pub fn open(path: &Path) -> io::Result<File> {
    // Opening a FIFO would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match SandboxDir::of(path) {
        None => File::from(rustix::fs::open(path, flags, Mode::empty())?),
        Some(SandboxDir(root)) => {
            let step = |folder: File, part| match part {
                Component::Normal(name) => Ok(openat(folder, name, flags | OFlags::NOFOLLOW, Mode::empty())?.into()),
                _ => Err(io::Error::other("it leads out of the sandbox")),
            };
            path.components().skip(root.components().count()).try_fold(File::open(&root)?, step)?
        }
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

pub fn read(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    limits::read(open(path)?, most)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_dots_lead_a_read_out_of_a_sandbox() {
        let folder = tempfile::tempdir().unwrap();
        let (sandbox_dir, secret) = (SandboxDir::new(folder.path(), &ids::fresh()), folder.path().join("secret"));
        fs::create_dir_all(sandbox_dir.home()).unwrap();
        fs::write(&secret, "no").unwrap();
        fs::write(sandbox_dir.home().join("own"), "yes").unwrap();
        symlink(&secret, sandbox_dir.home().join("file")).unwrap();
        symlink(folder.path(), sandbox_dir.home().join("folder")).unwrap();

        assert_eq!(read(&sandbox_dir.home().join("own"), 9).unwrap(), b"yes");
        for path in ["file", "folder/secret", "../../secret"] {
            assert!(read(&sandbox_dir.home().join(path), 9).is_err(), "{path}");
        }
        let decoy = SandboxDir::new(&sandbox_dir.home(), &ids::fresh());
        assert_eq!(SandboxDir::of(&decoy.work()), Some(sandbox_dir));
    }
}
