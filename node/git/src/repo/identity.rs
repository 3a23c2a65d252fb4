//! Identifies a repository by what all of its clones share.

use rove_proto::pb::RepoIdentity;
use rove_proto::repo_id;
use rove_runtime::prelude::*;

use crate::Repo;

/// For each checkout, the HEAD that was last walked and its first commit. Cached, because finding that walks the whole
/// history.
static ROOTS: LazyLock<Mutex<HashMap<PathBuf, (String, String)>>> = LazyLock::new(Mutex::default);

impl Repo {
    /// Where `origin` points, or else the first commit. `None` when there is neither.
    pub async fn id(&self) -> Option<String> {
        match self.remote("origin").await {
            Some((id, _)) => Some(id),
            None => RepoIdentity { root: self.first_commit().await, ..Default::default() }.id(),
        }
    }

    pub async fn identity(&self) -> RepoIdentity {
        let (origin, root) = tokio::join!(self.remote("origin"), self.first_commit());
        let (origin, url) = origin.unzip();
        RepoIdentity { origin, url, root }
    }

    async fn first_commit(&self) -> Option<String> {
        let head = self.tip("HEAD").await.ok()??;
        if let Some((_, root)) = ROOTS.lock().get(self.root()).filter(|(walked, _)| *walked == head) {
            return Some(root.clone());
        }
        let root =
            self.read("rev-list").args(["--max-parents=0", &head, "--"]).lines().await.ok()?.into_iter().min()?;
        ROOTS.lock().insert(self.root().to_owned(), (head, root.clone()));
        Some(root)
    }

    /// A remote's id, and its URL without credentials.
    pub async fn remote(&self, name: &str) -> Option<(String, String)> {
        let key = format!("remote.{name}.url");
        let own_key = key.clone();
        let read = move |repo: &git2::Repository| match repo.config()?.get_string(&own_key) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            found => found.map(Some),
        };
        let written = match self.in_process(read).await {
            Some(url) => url?,
            None => self.read("config").args(["--get", &key]).text().await.ok()?,
        };
        // `insteadOf` may swap a real host for one machine's mirror, so it applies only to shorthands like `gh:a/b`.
        let is_shorthand =
            |id: String| id.split('/').next().is_some_and(|host| !host.is_empty() && !host.contains('.'));
        let url = match repo_id::of_url(&written).is_none_or(is_shorthand) {
            true => self.read("remote").args(["get-url", "--", name]).text().await.ok()?,
            false => written,
        };
        Some((repo_id::of_url(&url)?, repo_id::without_credentials(&url)))
    }
}
