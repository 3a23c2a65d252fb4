//! A delegated task's pull request, and the rules for describing it, making it ready and merging it.
//!
//! A node applies them through its `gh`, and a hub with a team member's token.

pub mod checks;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use self::checks::{Check, Checks};
use crate::pb::{self, Cause, DelegationStatus as Status, MergeMethod, MergePolicy};
use crate::table::Named;
use crate::{Code, Error, Result};

/// Begins the title of a pull request that stands in for a draft.
pub const WORK_IN_PROGRESS: &str = "[WIP] ";
pub const NOTHING_CHANGED: &str = "The child changed nothing.";
const SECTION: [&str; 2] = ["<!-- rove:begin -->", "<!-- rove:end -->"];
/// GitHub moves a pull request's head a moment after the push.
pub const HEAD_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4);
/// GitHub's REST API cannot do this, so it takes GraphQL.
const MAKE_READY: &str = "mutation PullRequestReady($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) \
                          { pullRequest { isDraft } } }";

/// GitHub's API, for one repository.
pub trait Api: Sync {
    /// `path` is under `repos/OWNER/NAME/`.
    fn call(
        &self,
        method: &'static str,
        path: &str,
        body: Option<Value>,
    ) -> impl Future<Output = Result<Answer>> + Send;
    /// Returns the data. The query may use `$owner` and `$name`.
    fn graphql(&self, query: &str, variables: Value) -> impl Future<Output = Result<Value>> + Send;
}

pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Answer {
    fn refusal(&self, code: Code) -> Error {
        let details = self.body["errors"].as_array().into_iter().flatten();
        let words: Vec<_> = [&self.body].into_iter().chain(details).filter_map(|it| it["message"].as_str()).collect();
        let words = words.join(": ");
        Error::new(code, format!("GitHub answered {}: {words:.500}", self.status))
            .caused_by(Cause::in_github_answer(&words))
    }

    pub fn accepted(self) -> Result<Value> {
        let code = match self.status {
            200..300 => return Ok(self.body),
            401 => Code::GithubSignedOut,
            403 if self.body["message"].as_str().is_some_and(|it| it.contains("rate limit")) => Code::GithubUnavailable,
            429 | 500.. => Code::GithubUnavailable,
            _ => Code::GithubRejected,
        };
        Err(self.refusal(code))
    }
}

#[derive(Deserialize)]
struct State {
    node_id: String,
    state: String,
    title: String,
    body: Option<String>,
    #[serde(default)]
    draft: bool,
    merged: bool,
    merge_commit_sha: Option<String>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    sha: String,
}

impl State {
    fn is_draft(&self) -> bool {
        self.draft || self.title.starts_with(WORK_IN_PROGRESS)
    }
}

/// `earlier` with Rove's section written anew. What people have put around it stays.
pub fn with_section(earlier: &str, section: &str) -> String {
    let [begin, end] = SECTION;
    let around =
        earlier.split_once(begin).and_then(|(before, rest)| Some((before.to_owned(), rest.split_once(end)?.1)));
    let (before, after) =
        around.unwrap_or_else(|| (if earlier.is_empty() { String::new() } else { format!("{earlier}\n\n") }, ""));
    format!("{before}{begin}\n{section}\n\n{end}{after}")
}

impl pb::TaskStatusReply {
    pub fn require_completed(&self) -> Result<()> {
        match self.status() {
            Status::Completed => Ok(()),
            other if other.has_ended() => {
                Err(Error::new(Code::WrongState, format!("the task is {}, not COMPLETED", other.name())))
            }
            _ => Err(Error::new(Code::NotReady, "the task has not ended")),
        }
    }

    pub fn require_mergeable(&self) -> Result<()> {
        let forbidden = "the task's merge policy is human_review, so a person merges it";
        match self.merge_policy() {
            MergePolicy::AgentMerge => self.require_completed(),
            _ => Err(Error::new(Code::MergeForbidden, forbidden)),
        }
    }
}

impl pb::TaskResultReply {
    /// Brings `pr` and `head_matches_verified` up to date.
    pub async fn look_at(&mut self, pull: &PullRequest<impl Api>) {
        match pull.state().await {
            Ok(state) => {
                self.pr = Some(pull.shown(state.is_draft(), state.merged));
                self.head_matches_verified = Some(self.verified_sha() == Some(&state.head.sha));
            }
            Err(cause) => self.warnings.push(format!("The pull request could not be read: {cause}")),
        }
    }

    pub fn verified_sha(&self) -> Option<&str> {
        self.verification.as_ref()?.verified_sha.as_deref()
    }

    /// Fills `next_steps` in. A team member has no command line.
    pub fn advise(&mut self, has_command_line: bool) {
        let (id, here) = (&self.task_id, if self.machine.is_some() { " --here" } else { "" });
        let merge = match self.merge_policy() {
            MergePolicy::AgentMerge => "Call task_pr_merge.",
            _ => "Leave the review and the merge to a person.",
        };
        let land = format!("Unless you have, apply it or merge its branch with: rove api land --task-id {id}{here}");
        let delete = format!("Free its sandbox with: rove api delete --task-id {id}");
        let publish =
            format!("The work is verified. Push it for a person to review, with: rove api publish --task-id {id}");
        let is_failed_push = |stop: &pb::Stop| stop.reason.eq_ignore_ascii_case(Code::PushFailed.name());
        let steps: &[&str] = match &self.pr {
            Some(pull) if pull.merged() => &[&delete],
            _ if has_command_line && self.error.as_ref().is_some_and(is_failed_push) => &[&publish],
            _ if self.warnings.iter().any(|it| it == NOTHING_CHANGED) => {
                &["Read the summary: there is nothing to merge.", &delete]
            }
            _ if self.status() != Status::Completed => {
                &["Read the error and the patch, and start a new task if need be.", &delete]
            }
            None => &["Review the patch.", &land],
            Some(_) if self.head_matches_verified == Some(false) => {
                &["The pull request has moved since it was verified. Leave it to a person."]
            }
            Some(pull) if pull.draft == Some(false) => &[merge],
            Some(_) => &["Review the patch.", "If it is good, call task_pr_ready.", merge],
        };
        let steps = steps.iter().filter(|step| has_command_line || **step != delete);
        self.next_steps = steps.map(ToString::to_string).collect();
    }
}

pub struct PullRequest<A> {
    pub api: A,
    pub url: String,
    pub number: u32,
}

impl<A: Api> PullRequest<A> {
    async fn state(&self) -> Result<State> {
        let answer = self.api.call("GET", &format!("pulls/{}", self.number), None).await?.accepted()?;
        serde_json::from_value(answer)
            .map_err(|cause| Error::new(Code::GithubUnavailable, format!("cannot read GitHub's answer: {cause}")))
    }

    /// The commit that GitHub's merge has made.
    pub async fn merge_commit(&self) -> Result<String> {
        let commit = Some(self.state().await?).filter(|state| state.merged).and_then(|state| state.merge_commit_sha);
        commit.ok_or_else(|| Error::new(Code::WrongState, "the pull request has not been merged"))
    }

    async fn state_unless_closed(&self) -> Result<State> {
        let state = Some(self.state().await?).filter(|state| state.state == "open" || state.merged);
        state.ok_or_else(|| Error::new(Code::WrongState, "the pull request has been closed"))
    }

    async fn edit(&self, fields: Value) -> Result<()> {
        self.api.call("PATCH", &format!("pulls/{}", self.number), Some(fields)).await?.accepted().map(drop)
    }

    fn shown(&self, draft: bool, merged: bool) -> pb::TaskPull {
        pb::TaskPull { url: self.url.clone(), draft: Some(draft), merged: Some(merged) }
    }

    pub async fn describe(&self, request: &pb::DescribePull) -> Result<()> {
        let mut state = self.state().await?;
        for pause in HEAD_PAUSES.build() {
            if request.pushed.as_ref().is_some_and(|pushed| *pushed != state.head.sha) {
                tokio::time::sleep(pause).await;
                state = self.state().await?;
            }
        }
        self.edit(json!({"body": with_section(&state.body.unwrap_or_default(), &request.section)})).await
    }

    pub async fn make_ready(&self, task: &str) -> Result<pb::TaskPrReply> {
        let state = self.state_unless_closed().await?;
        if state.draft {
            self.api.graphql(MAKE_READY, json!({"id": state.node_id})).await?;
        }
        if let Some(title) = state.title.strip_prefix(WORK_IN_PROGRESS) {
            self.edit(json!({"title": title})).await?;
        }
        Ok(pb::TaskPrReply { task_id: task.into(), pr: Some(self.shown(false, state.merged)), ..Default::default() })
    }

    /// Merges the pull request, if its head is still `verified`.
    pub async fn merge(
        &self,
        request: &pb::TaskPrMergeRequest,
        verified: &str,
        branch: &str,
    ) -> Result<pb::TaskPrReply> {
        let (state, task_id) = (self.state_unless_closed().await?, request.task_id.clone());
        if state.head.sha != verified {
            let message = format!("the pull request is at {}, and {verified} was verified", state.head.sha);
            return Err(Error::new(Code::HeadMoved, message));
        }
        let mut warnings = Vec::new();
        let merge_commit_sha = match request.merge_method.map_or(MergeMethod::Squash, |_| request.merge_method()) {
            _ if state.merged => state.merge_commit_sha,
            _ if state.is_draft() => {
                let draft = "the pull request is a draft; review it, and make it ready first";
                return Err(Error::new(Code::WrongState, draft).next(["api", "task-pr-ready", "--task-id", &task_id]));
            }
            method => {
                warnings.extend(self.require_sound_checks(verified).await?);
                self.merge_at(verified, method).await?
            }
        };
        let pr = Some(self.shown(false, true));
        let mut reply = pb::TaskPrReply { task_id, pr, merge_commit_sha, warnings, ..Default::default() };
        if request.delete_branch {
            let deleted = self.delete_branch(branch).await;
            reply.branch_deleted = Some(deleted.is_ok());
            reply.warnings.extend(deleted.err().map(|cause| cause.message.clone()));
        }
        Ok(reply)
    }

    /// Refuses if a check has failed or was cancelled. Returns a warning if the token may not read checks.
    async fn require_sound_checks(&self, commit: &str) -> Result<Option<String>> {
        let checks = match Checks::of(commit, |query, variables| self.api.graphql(query, variables)).await {
            Err(cause) if cause.cause() == Cause::NotPermitted => {
                return Ok(Some(format!("Only the branch's protection has judged the checks: {cause}")));
            }
            checks => checks?,
        };
        for (names, how) in [
            (checks.names(Check::has_failed), "have failed"),
            (checks.names(Check::was_cancelled), "were cancelled"),
            (checks.names(Check::is_being_retried), "went wrong, and have yet to pass again"),
            (checks.names(Check::is_unread), "could not be read"),
        ] {
            if !names.is_empty() {
                let blocked = Error::new(Code::MergeBlocked, format!("these checks {how}: {names:?}"));
                return Err(blocked.hint("Run them again, or leave the merge to a person."));
            }
        }
        Ok(None)
    }

    async fn merge_at(&self, sha: &str, method: MergeMethod) -> Result<Option<String>> {
        let body = json!({"sha": sha, "merge_method": method.name()});
        let answer = self.api.call("PUT", &format!("pulls/{}/merge", self.number), Some(body)).await?;
        match answer.status {
            405 => Err(answer.refusal(Code::MergeBlocked)),
            409 => Err(answer.refusal(Code::HeadMoved)),
            _ => Ok(answer.accepted()?["sha"].as_str().map(str::to_owned)),
        }
    }

    async fn delete_branch(&self, branch: &str) -> Result<()> {
        let answer = self.api.call("DELETE", &format!("git/refs/heads/{branch}"), None).await?;
        // The repository may delete merged branches by itself.
        if answer.body["message"] == "Reference does not exist" { Ok(()) } else { answer.accepted().map(drop) }
    }
}
