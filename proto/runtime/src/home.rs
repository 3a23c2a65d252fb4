//! Where Rove keeps things.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use rove_proto::{Code, Error, Result};
use sha2::{Digest, Sha256};

/// A socket path holds 107 bytes, and ssh adds 17 to the name of its own.
const MAX_SOCKET_DIR: usize = 72;

/// The folder that holds `.rove`: `ROVE_HOME_DIR`, or else the user's home.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let named = env::var_os("ROVE_HOME_DIR").filter(|root| !root.is_empty()).map(PathBuf::from);
        let root = named.or_else(env::home_dir).and_then(|root| path::absolute(root).ok());
        root.map(Self::at).ok_or_else(|| Error::new(Code::BadDaemon, "neither ROVE_HOME_DIR nor HOME is set"))
    }

    pub fn at(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().components().collect() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path below `.rove`.
    pub fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(".rove").join(name)
    }

    pub fn settings_file(&self) -> PathBuf {
        self.root.join(".config/rove/state.json")
    }

    /// Links to the executable. Hooks go through these, so that replacing it breaks no running engine.
    pub fn bin(&self) -> PathBuf {
        self.state("bin")
    }

    /// Holds the dashboard's token, which allows less. A link that was shared to be read must never write.
    pub fn page_token_file(&self, may_write: bool) -> PathBuf {
        self.state(if may_write { "bridge/write-token" } else { "bridge/read-token" })
    }

    /// Holds the bearer token of the bridge.
    pub fn token_file(&self) -> PathBuf {
        self.state("bridge/token")
    }

    pub fn socket(&self, name: &str) -> PathBuf {
        self.socket_dir().join(name)
    }

    fn socket_dir(&self) -> PathBuf {
        let usual = self.root.join(".rove");
        if usual.as_os_str().len() <= MAX_SOCKET_DIR {
            return usual;
        }
        // Not $TMPDIR: callers with different environments have to agree on the place.
        let digest = Sha256::digest(usual.as_os_str().as_encoded_bytes());
        let name: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("/tmp/rove-{}-{name}", rustix::process::getuid().as_raw()).into()
    }

    /// Creates the state and socket folders, private to the user.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        for folder in [self.root.join(".rove"), self.socket_dir()] {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        }
        self.check_socket_dir()
    }

    /// Anyone can make a folder in /tmp, and must not be able to pose as our daemon there.
    pub(crate) fn check_socket_dir(&self) -> io::Result<()> {
        let folder = self.socket_dir();
        if folder.starts_with(&self.root) || fs::symlink_metadata(&folder)?.uid() == rustix::process::getuid().as_raw()
        {
            return Ok(());
        }
        Err(io::Error::other(format!("{} belongs to another user", folder.display())))
    }
}
