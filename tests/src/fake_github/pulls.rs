//! One pull request over REST: reading it, editing it and merging it, with real commits.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{FakeGithub, State};
use crate::executables::tool;
use crate::mock_site::{Request, Response};

impl FakeGithub {
    /// As a repository on a plan without drafts.
    pub fn refuse_drafts(&self) {
        self.shared.state().has_no_drafts = true;
    }
}

fn git(repo: &Path, args: &[&str]) -> Option<String> {
    let mut git = Command::new(tool("git"));
    git.env_clear().arg("-C").arg(repo).args(["-c", "user.name=GitHub", "-c", "user.email=noreply@example.com"]);
    let output = git.args(args).output().expect("git runs");
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn repo_of(repos: &Path, pull: &Value) -> PathBuf {
    repos.join(format!("{}.git", pull["repository"]["nameWithOwner"].as_str().unwrap_or_default()))
}

fn branch(pull: &Value, key: &str) -> String {
    format!("refs/heads/{}", pull[key].as_str().unwrap_or("main"))
}

/// Moves an open pull request's head to what has been pushed.
pub(super) fn follow_head(repos: &Path, pull: &mut Value) {
    let head = git(&repo_of(repos, pull), &["rev-parse", &branch(pull, "headRefName")]);
    if let Some(head) = head.filter(|_| pull["state"] == "OPEN") {
        pull["headRefOid"] = head.into();
    }
}

/// Merges or squashes the head into the base, and returns the new commit. `None` if they conflict.
pub(super) fn merge(repos: &Path, pull: &mut Value, keeps_commits: bool) -> Option<String> {
    follow_head(repos, pull);
    let (repo, base, head) = (repo_of(repos, pull), branch(pull, "baseRefName"), pull["headRefOid"].as_str()?);
    let tree = git(&repo, &["merge-tree", "--write-tree", &base, head])?;
    let mut commit = vec!["commit-tree", &tree, "-m", pull["title"].as_str()?, "-p", &base];
    commit.extend(["-p", head].into_iter().filter(|_| keeps_commits));
    let commit = git(&repo, &commit)?;
    git(&repo, &["update-ref", &base, &commit])?;
    (pull["state"], pull["mergeCommit"]) = (json!("MERGED"), json!({"oid": commit}));
    (pull["autoMergeRequest"], pull["isInMergeQueue"]) = (Value::Null, json!(false));
    Some(commit)
}

fn refuse(status: u16, message: &str) -> Response {
    Response::json(status, &json!({"message": message}))
}

/// A pull request with `protection` set is refused its merge with those words.
pub(super) fn answer(state: &mut State, repos: &Path, request: &Request) -> Option<Response> {
    let [_, "repos", owner, name, rest] = request.path.splitn(5, '/').collect::<Vec<_>>()[..] else { return None };
    let (repo, body) =
        (repos.join(format!("{owner}/{name}.git")), serde_json::from_slice(&request.body).unwrap_or(json!({})));
    if let Some(name) = rest.strip_prefix("git/").filter(|_| request.method == "DELETE") {
        let deleted =
            git(&repo, &["rev-parse", "--verify", name]).and_then(|_| git(&repo, &["update-ref", "-d", name]));
        return Some(deleted.map_or(refuse(422, "Reference does not exist"), |_| Response::new(204, "text/plain", "")));
    }
    let rest = rest.strip_prefix("pulls/")?;
    let (number, action) = rest.split_once('/').unwrap_or((rest, ""));
    let pull = state.pulls.get_mut(number.parse::<usize>().ok()? - 1)?;
    follow_head(repos, pull);
    match (request.method.as_str(), action) {
        ("GET", "") => {}
        ("PATCH", "") => body.as_object()?.iter().for_each(|(key, value)| pull[key] = value.clone()),
        ("PUT", "merge") if pull["isDraft"] == true => return Some(refuse(405, "Pull Request is still a draft")),
        ("PUT", "merge") if pull["protection"].is_string() => return Some(refuse(405, pull["protection"].as_str()?)),
        ("PUT", "merge") if body["sha"] != pull["headRefOid"] => return Some(refuse(409, "Head branch was modified.")),
        ("PUT", "merge") => {
            let commit = merge(repos, pull, body["merge_method"] == "merge")?;
            return Some(Response::json(200, &json!({"sha": commit, "merged": true})));
        }
        _ => return None,
    }
    let shown = json!({
        "node_id": pull["id"], "title": pull["title"], "body": pull["body"], "draft": pull["isDraft"] == true,
        "state": if pull["state"] == "OPEN" { "open" } else { "closed" }, "merged": pull["state"] == "MERGED",
        "merge_commit_sha": pull["mergeCommit"]["oid"], "head": {"sha": pull["headRefOid"]},
    });
    Some(Response::json(200, &shown))
}
