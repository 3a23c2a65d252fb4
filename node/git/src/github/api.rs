//! Sends requests to GitHub's API through `gh api`.

use std::fmt;

use rove_runtime::prelude::*;

use super::gh::{Gh, GhError};
use super::remotes::GithubRepo;

/// The exit code of gh when it has no token.
pub(super) const NEEDS_LOGIN: i32 = 4;
const MAX_REASON_CHARS: usize = 500;

/// Why GitHub gave no answer.
#[derive(Debug, Clone, PartialEq, derive_more::Display)]
pub enum ApiError {
    #[display("{}", GhError::Missing)]
    GhMissing,
    #[display("gh is signed out, or its token is no longer good")]
    SignedOut,
    /// Has the time at which the limit ends, if GitHub gave one.
    #[display("GitHub's rate limit has been reached")]
    RateLimited(Option<i64>),
    Failed(String),
}

impl ApiError {
    pub(super) fn failed(words: impl fmt::Display) -> Self {
        Self::Failed(words.to_string().chars().take(MAX_REASON_CHARS).collect())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::GhMissing => "gh-missing",
            Self::SignedOut => "signed-out",
            Self::RateLimited(_) => "rate-limited",
            Self::Failed(_) => "failed",
        }
    }
}

impl From<GhError> for ApiError {
    fn from(failure: GhError) -> Self {
        match failure {
            GhError::Missing => Self::GhMissing,
            GhError::Other(words) => Self::failed(words),
        }
    }
}

/// Returns the query's `data`, in which anything not found is null. The query may use `$owner` and `$name`.
pub(super) async fn query(gh: &Gh, repo: &GithubRepo, query: &str, mut variables: Value) -> Result<Value, ApiError> {
    (variables["owner"], variables["name"]) = (json!(repo.owner), json!(repo.name));
    let args = ["api", "graphql", "--include", "--input=-", &format!("--hostname={}", repo.host)];
    let body = json!({"query": query, "variables": variables}).to_string();
    let output = gh.run(&args, &body, super::gh::PROBE_TIMEOUT).await?;
    if output.status.code() == Some(NEEDS_LOGIN) {
        return Err(ApiError::SignedOut);
    }
    read_answer(&output.stdout, time::now()).unwrap_or_else(|| {
        Err(output.text().map_or_else(ApiError::from, |_| ApiError::failed("GitHub's answer could not be read")))
    })
}

/// The head and the body of what `--include` prints.
pub(super) fn split_answer(printed: &str) -> (&str, &str) {
    printed.split_once("\n\r\n").or_else(|| printed.split_once("\n\n")).unwrap_or((printed, ""))
}

/// `None` if gh's own error message would explain the failure better.
fn read_answer(printed: &str, now: i64) -> Option<Result<Value, ApiError>> {
    let (head, body) = split_answer(printed);
    let status = head.split_whitespace().nth(1)?;
    let number = |wanted: &str| {
        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.trim().parse::<i64>().ok()
    };
    let mut body: Value = serde_json::from_str(body).unwrap_or_default();
    let errors = body["errors"].as_array().map_or(&[][..], Vec::as_slice);
    let tells_of_limit = |error: &Value| error["message"].as_str().is_some_and(|words| words.contains("rate limit"));
    if status == "429" || errors.iter().chain([&body]).any(tells_of_limit) {
        let pause = number("retry-after").map(|seconds| now.saturating_add(seconds.saturating_mul(1_000)));
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        return Some(Err(ApiError::RateLimited(pause.or(reset.map(|seconds| seconds.saturating_mul(1_000))))));
    }
    if status == "401" {
        return Some(Err(ApiError::SignedOut));
    }
    // Any other error leaves a null that would be mistaken for "there is none".
    let is_whole = errors.iter().all(|error| error["type"] == "NOT_FOUND");
    let has_subject = |data: &Value| data.as_object().is_some_and(|members| members.values().all(Value::is_object));
    body.get_mut("data").filter(|data| is_whole && has_subject(data)).map(|data| Ok(data.take()))
}

pub(super) fn nodes(connection: &Value) -> impl Iterator<Item = &Value> {
    connection["nodes"].as_array().into_iter().flatten().filter(|node| node.is_object())
}

pub(super) fn next_page(connection: &Value) -> Option<Value> {
    (connection["pageInfo"]["hasNextPage"] == true).then(|| connection["pageInfo"]["endCursor"].clone())
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_known_in_each_of_its_forms() {
        let spent = "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 9\r\n";
        for (status, headers, body, until) in [
            (200, spent, r#"{"errors": [{"message": "API rate limit exceeded"}]}"#, Some(9_000)),
            (403, "Retry-After: 2\r\n", r#"{"message": "a secondary rate limit"}"#, Some(2_005)),
            (429, "X-Ratelimit-Remaining: 7\r\nX-Ratelimit-Reset: 9\r\n", "", None),
        ] {
            let printed = format!("HTTP/2.0 {status} Words\n{headers}\r\n{body}");
            assert_eq!(read_answer(&printed, 5), Some(Err(ApiError::RateLimited(until))));
        }
    }
}
