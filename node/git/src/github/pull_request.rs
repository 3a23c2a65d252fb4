//! Works on one pull request through `gh api` and GitHub's REST API, whose status codes tell refusals apart.

use rove_os::Environment;
use rove_proto::pb::Cause;
use rove_proto::pull_request::{Answer, Api, PullRequest};
use rove_proto::pull_url::PullUrl;
use rove_runtime::prelude::*;

use super::api::{self, ApiError, NEEDS_LOGIN};
use super::gh::{CHANGE_TIMEOUT, Gh, GhError};
use super::remotes::GithubRepo;

pub struct GhApi {
    gh: Gh,
    repo: GithubRepo,
}

impl From<ApiError> for Error {
    fn from(refusal: ApiError) -> Self {
        let code = match refusal {
            ApiError::GhMissing => Code::GithubGhMissing,
            ApiError::SignedOut => Code::GithubSignedOut,
            ApiError::RateLimited(_) => Code::GithubUnavailable,
            ApiError::Failed(_) => Code::GithubRejected,
        };
        let words = refusal.to_string();
        Self::new(code, &words).caused_by(Cause::in_github_answer(&words))
    }
}

pub fn at(environment: Environment, url: &PullUrl) -> Result<PullRequest<GhApi>> {
    let (repo, number) =
        GithubRepo::of_any_pull(url).ok_or_else(|| Error::internal(format!("{url} is not on GitHub")))?;
    let api = GhApi { gh: Gh::in_repo(environment, "/".as_ref()), repo };
    Ok(PullRequest { api, url: url.to_string(), number })
}

impl Api for GhApi {
    async fn call(&self, method: &'static str, path: &str, body: Option<Value>) -> Result<Answer> {
        let GithubRepo { host, owner, name } = &self.repo;
        let (method, host, path) =
            (format!("--method={method}"), format!("--hostname={host}"), format!("repos/{owner}/{name}/{path}"));
        let mut args = vec!["api", "--include", &method, &host, &path];
        args.extend(body.is_some().then_some("--input=-"));
        let unanswered = |failure: GhError| failure.into_error(Code::GithubUnavailable, "GitHub did not answer");
        let input = body.map(|body| body.to_string()).unwrap_or_default();
        let output = self.gh.run(&args, &input, CHANGE_TIMEOUT).await.map_err(unanswered)?;
        if output.status.code() == Some(NEEDS_LOGIN) {
            return Err(ApiError::SignedOut.into());
        }
        let (head, body) = api::split_answer(&output.stdout);
        match head.split_whitespace().nth(1).and_then(|status| status.parse().ok()) {
            Some(status) => Ok(Answer { status, body: serde_json::from_str(body).unwrap_or_default() }),
            None => {
                output.text().map_err(unanswered).and(Err(Error::new(Code::GithubUnavailable, "gh printed no answer")))
            }
        }
    }

    async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        Ok(api::query(&self.gh, &self.repo, query, variables).await?)
    }
}
