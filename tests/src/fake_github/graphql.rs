//! GraphQL, by the name of the operation. It sends all the fields that it has, and gh picks its own.

use std::path::Path;

use serde_json::{Value, json};

use super::State;
use crate::mock_site::{Request, Response};

pub(super) fn answer(state: &mut State, repos: &Path, request: &Request, login: &str) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let (query, variables) = (text(&body["query"]), &body["variables"]);
    let operation = query.split(['(', '{', '}']).find_map(|part| {
        let words: Vec<_> = part.split_whitespace().collect();
        words.windows(2).find(|pair| ["query", "mutation"].contains(&pair[0])).map(|pair| pair[1])
    });
    let name = variables.get("repo").unwrap_or(&variables["name"]);
    let repo = format!("{}/{}", text(&variables["owner"]), text(name));

    if let Some(response) = super::reviews::answer(state, operation.unwrap_or_default(), &repo, variables) {
        return response;
    }
    let data = match operation.unwrap_or_default() {
        "UserCurrent" => Ok(json!({"viewer": {"login": login}})),
        "RepositoryInfo" => Ok(json!({"repository": {
            "id": repo,
            "name": name,
            "owner": {"login": variables["owner"]},
            "viewerPermission": "WRITE",
            "defaultBranchRef": {"name": "main"},
        }})),
        "PullRequestList" => Ok(pulls_from(state, &repo, &variables["headBranch"])),
        "PullRequestForBranch" => Ok(pulls_from(state, &repo, &variables["headRefName"])),
        "PullRequestByNumber" => pulls_of(state, &repo)
            .find(|pull| pull["number"] == variables["pr_number"])
            .map(|pull| json!({"repository": {"pullRequest": pull}}))
            .ok_or_else(|| format!("{repo} has no pull request {}", variables["pr_number"])),
        "PullRequestReady" => {
            let asked = state.pulls.iter_mut().filter(|pull| pull["id"] == variables["id"]);
            asked.for_each(|pull| pull["isDraft"] = json!(false));
            Ok(json!({"markPullRequestReadyForReview": {"pullRequest": {"isDraft": false}}}))
        }
        "PullRequestCreate" if state.has_no_drafts && variables["input"]["draft"] == true => {
            Err("Draft pull requests are not supported in this repository.".to_owned())
        }
        "PullRequestCreate" => Ok(create_pull(state, variables["input"].clone(), login)),
        other => super::auto_merge::answer(state, repos, other, query, variables)
            .or_else(|| super::issues::answer(state, other, variables))
            .unwrap_or_else(|| Err(format!("the fake GitHub cannot answer {query}"))),
    };
    Response::json(
        200,
        &data.map_or_else(|message| json!({"errors": [{"message": message}]}), |data| json!({"data": data})),
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn pulls_of<'a>(state: &'a State, repo: &'a str) -> impl Iterator<Item = &'a Value> {
    state.pulls.iter().filter(move |pull| pull["repository"]["nameWithOwner"] == repo)
}

fn pulls_from(state: &State, repo: &str, branch: &Value) -> Value {
    let nodes: Vec<_> = pulls_of(state, repo).filter(|pull| pull["headRefName"] == *branch).collect();
    let pulls = json!({"totalCount": nodes.len(), "nodes": nodes, "pageInfo": {"hasNextPage": false}});
    json!({"repository": {"pullRequests": pulls, "defaultBranchRef": {"name": "main"}}})
}

fn create_pull(state: &mut State, mut input: Value, login: &str) -> Value {
    let (repo, head) = (text(&input["repositoryId"]).to_owned(), text(&input["headRefName"]).to_owned());
    let (owner, branch) = head.split_once(':').unwrap_or((repo.split('/').next().unwrap_or_default(), &head));
    input["headRefName"] = json!(branch);
    input["isDraft"] = json!(input["draft"] == true);
    input["author"] = json!({"login": login});
    json!({"createPullRequest": {"pullRequest": state.open_pull(&repo, owner, input)}})
}
