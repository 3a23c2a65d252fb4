//! Reads and files issues. gh picks the checkout's repository, as it does for a person.

use rove_proto::pb::WorkItem;
use rove_runtime::prelude::*;

use super::api::{NEEDS_LOGIN, count, text};
use super::gh::{CHANGE_TIMEOUT, Gh, GhError};

const DEFAULT_LIMIT: i32 = 20;
const FIELDS: &str = "--json=number,title,state,url,updatedAt,author,labels,assignees";

pub enum IssueError {
    GhMissing,
    SignedOut,
    NoRemote,
    NotFound(String),
    Failed(String),
}

impl From<GhError> for IssueError {
    fn from(failure: GhError) -> Self {
        let GhError::Other(words) = failure else { return Self::GhMissing };
        let says = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        if says(&["no git remotes", "none of the git remotes"]) {
            Self::NoRemote
        } else if says(&["HTTP 401"]) {
            Self::SignedOut
        } else if says(&["Could not resolve to", "HTTP 404"]) {
            Self::NotFound(words)
        } else {
            Self::Failed(words)
        }
    }
}

impl From<IssueError> for Error {
    fn from(cause: IssueError) -> Self {
        let (reason, why, hint) = match &cause {
            IssueError::GhMissing => ("gh-missing", "gh is not installed", Some("Install it: https://cli.github.com")),
            IssueError::SignedOut => {
                ("auth", "gh is signed out", Some("Run `gh auth login`, or `rove api github-login`."))
            }
            IssueError::NoRemote => ("no-remote", "the repository has no remote on GitHub", None),
            IssueError::NotFound(words) => ("not-found", words.as_str(), None),
            IssueError::Failed(words) => ("failed", words.as_str(), None),
        };
        Error::new(Code::WorkitemUnavailable, format!("{reason}: {why}"))
            .with(|error| (error.reason, error.hint) = (Some(reason.to_owned()), hint.map(String::from)))
    }
}

async fn ask(gh: &Gh, args: &[&str], input: &str) -> Result<Value, IssueError> {
    let output = gh.run(args, input, CHANGE_TIMEOUT).await?;
    if output.status.code() == Some(NEEDS_LOGIN) {
        return Err(IssueError::SignedOut);
    }
    serde_json::from_str(&output.text()?)
        .map_err(|cause| IssueError::Failed(format!("cannot read gh's answer: {cause}")))
}

pub async fn list(gh: &Gh, wanted: &pb::WorkitemListRequest) -> Result<Vec<WorkItem>, IssueError> {
    let flags = [
        ("state", wanted.state.map(|_| wanted.state().name().to_owned())),
        ("limit", Some(wanted.limit.unwrap_or(DEFAULT_LIMIT).to_string())),
        ("search", wanted.search.clone()),
        ("assignee", wanted.assignee.clone()),
        ("author", wanted.author.clone()),
        // gh reads this one as a line of CSV.
        ("label", wanted.label.as_ref().map(|label| format!("\"{}\"", label.replace('"', "\"\"")))),
    ];
    let flags: Vec<_> = flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect();
    let args: Vec<_> = ["issue", "list", FIELDS].into_iter().chain(flags.iter().map(String::as_str)).collect();
    Ok(ask(gh, &args, "").await?.as_array().into_iter().flatten().map(item).collect())
}

/// Returns the issue and its body.
pub async fn read(gh: &Gh, number: i32) -> Result<(WorkItem, String), IssueError> {
    let issue = ask(gh, &["issue", "view", &number.to_string(), "--json=number,title,state,url,body"], "").await?;
    if text(&issue["url"]).rsplit('/').nth(1) == Some("pull") {
        return Err(IssueError::NotFound(format!("#{number} is a pull request")));
    }
    Ok((item(&issue), text(&issue["body"])))
}

/// Files an issue, and returns its URL and number. Unlike `gh issue create`, this works in a repository that lacks the
/// label.
pub async fn file(
    gh: &Gh,
    repo: &str,
    title: &str,
    body: &str,
    label: &str,
) -> Result<(String, Option<u32>), IssueError> {
    let path = format!("repos/{repo}/issues");
    let input = json!({"title": title, "body": body, "labels": [label]});
    let issue = ask(gh, &["api", &path, "--hostname", super::HOST, "--input=-"], &input.to_string()).await?;
    Ok((text(&issue["html_url"]), count(&issue["number"])))
}

fn item(issue: &Value) -> WorkItem {
    let each = |list: &str, key: &str| issue[list].as_array().into_iter().flatten().map(|it| text(&it[key])).collect();
    WorkItem {
        provider: "github".to_owned(),
        r#type: "issue".to_owned(),
        number: count(&issue["number"]).unwrap_or_default(),
        title: text(&issue["title"]),
        state: text(&issue["state"]).to_lowercase(),
        url: text(&issue["url"]),
        updated_at: text(&issue["updatedAt"]),
        author: Some(text(&issue["author"]["login"])).filter(|login| !login.is_empty()),
        labels: each("labels", "name"),
        assignees: each("assignees", "login"),
    }
}
