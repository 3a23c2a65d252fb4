//! Reads the unresolved review threads of a pull request.

use rove_proto::pb::{ReviewComment, ReviewThread};
use serde_json::{Value, json};

use super::api::{self, ApiError, count, next_page, nodes, text};
use super::{Gh, GithubRepo};

const MAX_THREADS: usize = 50;
const MAX_BODY_CHARS: usize = 4_000;
/// A page has 100 items. The limit stops a cursor that leads in a circle.
const MAX_PAGES: usize = 100;

const COMMENTS: &str = "nodes { author { login } body url } pageInfo { hasNextPage endCursor }";

/// The first few unresolved threads, and how many there are in all.
pub async fn unresolved(gh: &Gh, repo: &GithubRepo, number: u32) -> Result<(Vec<ReviewThread>, u32), ApiError> {
    let query = format!(
        "query RoveThreads($owner: String!, $name: String!, $number: Int!, $after: String) \
         {{ repository(owner: $owner, name: $name) {{ pullRequest(number: $number) \
         {{ reviewThreads(first: 100, after: $after) {{ pageInfo {{ hasNextPage endCursor }} \
         nodes {{ id isResolved isOutdated path line originalLine comments(first: 100) {{ {COMMENTS} }} }} }} }} }} }}"
    );
    let (mut threads, mut total, mut after) = (Vec::new(), 0, Value::Null);
    for _ in 0..MAX_PAGES {
        let found = api::query(gh, repo, &query, json!({"number": number, "after": after})).await?;
        let page = present(&found["repository"]["pullRequest"]["reviewThreads"])?;
        for thread in nodes(page).filter(|thread| thread["isResolved"] != true) {
            total += 1;
            if threads.len() < MAX_THREADS {
                let outdated = thread["isOutdated"] == true;
                let line = count(&thread[if outdated { "originalLine" } else { "line" }]);
                let comments = comments(gh, repo, thread).await?;
                threads.push(ReviewThread { path: text(&thread["path"]), line, outdated, comments });
            }
        }
        let Some(next) = next_page(page) else { return Ok((threads, total)) };
        after = next;
    }
    Err(ApiError::failed("the pull request has too many review threads to count"))
}

async fn comments(gh: &Gh, repo: &GithubRepo, thread: &Value) -> Result<Vec<ReviewComment>, ApiError> {
    let query = format!(
        "query RoveComments($id: ID!, $after: String) {{ node(id: $id) \
         {{ ... on PullRequestReviewThread {{ comments(first: 100, after: $after) {{ {COMMENTS} }} }} }} }}"
    );
    let (mut comments, mut page) = (Vec::new(), thread["comments"].clone());
    for _ in 0..MAX_PAGES {
        comments.extend(nodes(present(&page)?).map(|comment| ReviewComment {
            // GitHub calls a deleted account "ghost".
            author: comment["author"]["login"].as_str().unwrap_or("ghost").to_owned(),
            body: text(&comment["body"]).chars().take(MAX_BODY_CHARS).collect(),
            url: text(&comment["url"]),
        }));
        let Some(after) = next_page(&page) else { return Ok(comments) };
        page = api::query(gh, repo, &query, json!({"id": thread["id"], "after": after})).await?["node"]["comments"]
            .clone();
    }
    Err(ApiError::failed("a review thread has too many comments to read"))
}

fn present(page: &Value) -> Result<&Value, ApiError> {
    if page.is_object() { Ok(page) } else { Err(ApiError::failed("GitHub no longer has what was being read")) }
}
