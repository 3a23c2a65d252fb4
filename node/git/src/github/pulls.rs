//! Finds and opens pull requests. gh picks the repository that they go to, as it does for a person.

use rove_proto::pull_url::PullUrl;
use serde::Deserialize;

use super::account;
pub use super::auto_merge::merge_when_ready;
use super::gh::{CHANGE_TIMEOUT, Gh, GhError};

pub struct HeadBranch<'a> {
    pub owner: &'a str,
    pub branch: &'a str,
}

pub struct NewPullRequest {
    pub title: String,
    pub body: String,
    /// `None` for the repository's default branch.
    pub base: Option<String>,
    /// Opens the pull request as not ready for review.
    pub is_draft: bool,
}

/// The owner of the repository with this id, if it is on GitHub.
pub async fn owner_of<'a>(gh: &Gh, repo_id: &'a str) -> Option<&'a str> {
    let [host, owner, _] = repo_id.split('/').collect::<Vec<_>>()[..] else { return None };
    // An ssh alias, such as `github-work`, is for gh to resolve. An Enterprise server may be called anything.
    let is_github = host.contains("github") || !host.is_empty() && account::has_token(gh, host).await.unwrap_or(false);
    is_github.then_some(owner)
}

pub async fn find_open(gh: &Gh, head: &HeadBranch<'_>) -> Result<Option<PullUrl>, GhError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        url: String,
        head_repository_owner: Option<Owner>,
    }

    #[derive(Deserialize)]
    struct Owner {
        login: String,
    }

    let args = ["pr", "list", "--state=open", &format!("--head={}", head.branch), "--json=url,headRepositoryOwner"];
    let listed: Vec<Listed> = serde_json::from_str(&gh.run(&args, "", CHANGE_TIMEOUT).await?.text()?)
        .map_err(|cause| GhError::Other(format!("cannot read gh's list of pull requests: {cause}")))?;
    // Any fork may have a branch of the same name.
    let is_ours = |pull: &&Listed| {
        pull.head_repository_owner.as_ref().is_some_and(|owner| owner.login.eq_ignore_ascii_case(head.owner))
    };
    listed.iter().find(is_ours).map(|pull| url_in(&pull.url)).transpose()
}

pub async fn open(gh: &Gh, head: &HeadBranch<'_>, draft: &NewPullRequest) -> Result<PullUrl, GhError> {
    let (from, title) = (format!("--head={}:{}", head.owner, head.branch), format!("--title={}", draft.title));
    let base = draft.base.as_ref().map(|base| format!("--base={base}"));
    let mut args = vec!["pr", "create", &from, &title, "--body-file=-"];
    args.extend(base.as_deref().into_iter().chain(draft.is_draft.then_some("--draft")));
    match gh.run(&args, &draft.body, CHANGE_TIMEOUT).await.and_then(|output| url_in(&output.text()?)) {
        // Somebody else may have opened it first, or only the answer may have been lost.
        Err(failure) => find_open(gh, head).await.ok().flatten().ok_or(failure),
        opened => opened,
    }
}

pub async fn by_number(gh: &Gh, number: u32) -> Result<PullUrl, GhError> {
    url_in(&gh.ask(&["pr", "view", &number.to_string(), "--json=url", "--jq=.url"]).await?.text()?)
}

fn url_in(printed: &str) -> Result<PullUrl, GhError> {
    printed.lines().find_map(PullUrl::parse).ok_or_else(|| GhError::Other("gh named no pull request".into()))
}
