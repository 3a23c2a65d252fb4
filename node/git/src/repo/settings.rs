//! Reads git's settings.

use rove_runtime::prelude::*;

use crate::Repo;

impl Repo {
    /// The user's global ignore file, which need not exist.
    pub(crate) async fn users_ignore_file(&self) -> Result<Option<PathBuf>> {
        let named = self.read("config").args(["--path", "--get", "core.excludesFile"]).optional_text().await?;
        let variable = |name| self.git().env.get(OsStr::new(name)).filter(|it| !it.is_empty()).map(PathBuf::from);
        let usual =
            || Some(variable("XDG_CONFIG_HOME").or(variable("HOME").map(|it| it.join(".config")))?.join("git/ignore"));
        Ok(named.map(|file| self.root().join(file)).or_else(usual))
    }
}

/// The `remote.*` and `branch.*` settings of the checkout at `root`, read without starting a process. `None` if they
/// cannot be read.
pub(crate) async fn remote_settings(root: &Path) -> Option<BTreeMap<String, String>> {
    let root = root.to_owned();
    let read = move || {
        // The library refuses some formats of repository, but can still read their settings.
        let config = match git2::Repository::open(&root) {
            Ok(repo) => repo.config().ok()?,
            Err(_) => git2::Config::open(&root.join(".git/config").canonicalize().ok()?).ok()?,
        };
        let mut found = BTreeMap::new();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let keep = |entry: &git2::ConfigEntry<'_>| {
            found.extend(entry.has_value().then(|| (text(entry.name_bytes()), text(entry.value_bytes()))));
        };
        config.entries(Some(r"^(remote|branch)\.")).ok()?.for_each(keep).ok()?;
        Some(found)
    };
    tokio::task::spawn_blocking(read).await.ok()?
}
