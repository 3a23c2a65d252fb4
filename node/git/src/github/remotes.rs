//! Finds the GitHub repository that a checkout's pull requests go to.

use rove_proto::pull_url::PullUrl;
use rove_proto::repo_id;
use rove_runtime::prelude::*;

use super::HOST;
use crate::repo::remote_settings;

/// Long-lived branches. A differently named branch that tracks one was only cut from it, and a push there could deploy.
const LONG_LIVED_BRANCHES: [&str; 11] =
    ["main", "master", "trunk", "dev", "develop", "next", "staging", "stable", "prod", "production", "release"];

/// A repository on GitHub, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GithubRepo {
    pub host: String,
    pub owner: String,
    pub name: String,
}

impl GithubRepo {
    fn of_id(id: &str) -> Option<Self> {
        let [host, owner, name] = id.split('/').collect::<Vec<_>>()[..] else { return None };
        // An ssh alias, such as `github-work` or `github.com-work`.
        let is_alias = !host.contains('.') || host.starts_with("github.com-") || host == "ssh.github.com";
        let server = if is_alias { HOST } else { host };
        host.contains("github").then(|| Self { host: server.into(), owner: owner.into(), name: name.into() })
    }

    pub fn of_pull(url: &PullUrl) -> Option<(Self, u32)> {
        let url = url.to_string().to_lowercase();
        let (id, number) = url.strip_prefix("https://")?.rsplit_once("/pull/")?;
        Self::of_id(id).zip(number.parse().ok())
    }

    /// Like [`Self::of_pull`], for a pull request that gh has opened, whose server may have any name.
    pub(super) fn of_any_pull(url: &PullUrl) -> Option<(Self, u32)> {
        let url = url.to_string().to_lowercase();
        let [_, _, host, owner, name, _, number] = url.split('/').collect::<Vec<_>>()[..] else { return None };
        Some((Self { host: host.into(), owner: owner.into(), name: name.into() }, number.parse().ok()?))
    }

    pub fn is_on_github_com(&self) -> bool {
        self.host == HOST
    }
}

/// A branch in a fork, which a local branch tracks.
pub struct ForkBranch {
    /// The name of a remote, or a URL, as `gh pr checkout` leaves one.
    pub remote: String,
    pub branch: String,
}

/// A checkout's remotes that are on GitHub.
pub struct Remotes {
    repos: BTreeMap<String, GithubRepo>,
    settings: BTreeMap<String, String>,
}

impl Remotes {
    /// `None` if the checkout cannot be read.
    pub async fn of(root: &Path) -> Option<Self> {
        let settings = remote_settings(root).await?;
        let repo = |(key, url): (&String, &String)| {
            let remote = key.strip_prefix("remote.")?.strip_suffix(".url")?;
            Some((remote.to_owned(), GithubRepo::of_id(&repo_id::of_url(url)?)?))
        };
        Some(Self { repos: settings.iter().filter_map(repo).collect(), settings })
    }

    /// The remotes of a checkout on another machine, for which only the repository id is known.
    pub fn of_id(id: &str) -> Option<Self> {
        Some(Self { repos: [("origin".to_owned(), GithubRepo::of_id(id)?)].into(), settings: BTreeMap::new() })
    }

    /// The repository that pull requests go to. It is chosen the way gh chooses, so it matches `publish`.
    pub fn base(&self) -> Option<GithubRepo> {
        let set_by_hand = self.repos.iter().find_map(|(remote, repo)| {
            let choice = self.settings.get(&format!("remote.{remote}.gh-resolved"))?;
            let chosen = GithubRepo::of_id(&format!("{}/{}", repo.host, choice.to_lowercase()));
            Some(chosen.unwrap_or_else(|| repo.clone()))
        });
        let usual = ["upstream", "github", "origin"].into_iter().find_map(|remote| self.repos.get(remote));
        set_by_hand.or_else(|| usual.or(self.repos.values().next()).cloned())
    }

    /// The fork that `branch` is pushed to, if that is not `origin`. Tracking a branch that work is cut from does not
    /// count.
    pub fn fork_of(&self, branch: &str, base_ref: &str) -> Option<ForkBranch> {
        let setting = |key: &str| self.settings.get(&format!("branch.{branch}.{key}"));
        let (remote, tracked) = (setting("remote")?, setting("merge")?.strip_prefix("refs/heads/")?);
        let repo = |remote: &str| {
            repo_id::of_url(self.settings.get(&format!("remote.{remote}.url")).map_or(remote, String::as_str))
        };
        let is_same = |other: &str| remote == other || repo(remote).is_some() && repo(remote) == repo(other);
        let is_project = is_same("origin")
            || is_same("upstream")
            || self.settings.contains_key(&format!("remote.{remote}.gh-resolved"));
        let is_base = base_ref == tracked || base_ref.ends_with(&format!("/{tracked}"));
        let is_long_lived = LONG_LIVED_BRANCHES.iter().any(|name| {
            let rest = tracked.strip_prefix(name);
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.trim_start_matches(['/', '-', 'v']).starts_with(|it: char| it.is_ascii_digit())
            })
        });
        let is_meant = match setting("pushremote") {
            Some(chosen) => chosen == remote,
            None => tracked == branch || !is_base && !is_long_lived,
        };
        (remote != "." && !is_project && is_meant)
            .then(|| ForkBranch { remote: remote.clone(), branch: tracked.to_owned() })
    }

    fn repo_of(&self, remote: &str) -> Option<GithubRepo> {
        self.repos.get(remote).cloned().or_else(|| GithubRepo::of_id(&repo_id::of_url(remote)?))
    }

    /// The accounts that `branch` may have been pushed to. Any other fork can have a branch of the same name.
    pub fn owners_of(&self, branch: &str) -> Vec<String> {
        let keys =
            [format!("branch.{branch}.pushremote"), format!("branch.{branch}.remote"), "remote.pushdefault".into()];
        let remotes = keys.iter().filter_map(|key| self.settings.get(key)).map(String::as_str).chain(["origin"]);
        let repos = remotes.filter_map(|remote| self.repo_of(remote)).chain(self.base());
        repos.map(|repo| repo.owner).collect()
    }
}
