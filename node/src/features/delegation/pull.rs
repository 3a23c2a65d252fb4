//! Pushes a delegated task's branch and updates its pull request, with this machine's account or through the hub.

use rove_git::github::pull_request::{self, GhApi};
use rove_git::repo::PushTarget;
use rove_proto::models::dollars;
use rove_proto::pb::github_request::Action;
use rove_proto::pull_request::PullRequest;

use super::Delegations;
use crate::features::prelude::*;
use crate::tasks::publishing;
use crate::tasks::sandbox::provider::secrets;

pub(super) const REMOTE: &str = "origin";
const MAX_SUMMARY_CHARS: usize = 8_000;

/// The section that Rove writes in the pull request's description.
pub(super) fn section(delegation: &Delegation, ending: Option<&Ending>, shows_cost: bool) -> String {
    let status = ending.map_or("at work", |ending| ending.status.name());
    let mut lines = vec![format!("Rove task `{}`: {status}.", delegation.task)];
    lines.extend(ending.and_then(|it| it.error.as_ref()).map(|error| format!("Reason: `{}`.", error.reason)));
    lines.extend(delegation.verification.iter().map(|verification| match verification.passed {
        Some(passed) => format!("Verification {}.", if passed { "passed" } else { "failed" }),
        None => "No verification command was given.".to_owned(),
    }));
    lines.extend(shows_cost.then(|| format!("Cost: ${:.2}.", dollars(delegation.meter.spent))));
    if let Some(summary) = &delegation.summary {
        // As a code block, the summary cannot mention people, close issues, load images or end the section.
        let summary: String = summary.chars().take(MAX_SUMMARY_CHARS).collect();
        let indented: Vec<_> =
            summary.replace("<!--", "<! --").split(['\r', '\n']).map(|line| format!("    {line}")).collect();
        lines.push(format!("The agent's own summary:\n\n{}", indented.join("\n")));
    }
    lines.join("\n\n")
}

pub(crate) async fn of(core: &Core, delegation: &Delegation) -> Result<PullRequest<GhApi>> {
    if delegation.policy.is_members() {
        return Err(Error::new(Code::MemberForbidden, "the task is a team member's, and so is its pull request"));
    }
    let none =
        || Error::new(Code::WrongState, "the task has no pull request").hint("`rove api land` merges its branch.");
    pull_request::at(core.environment(&[]).await, delegation.pull.as_ref().ok_or_else(none)?)
}

impl Delegations {
    pub(super) async fn push(&self, delegation: &Delegation, repo: &Repo, task: &Task, tip: &str) -> Result<()> {
        if !delegation.policy.is_members() {
            let target = PushTarget::new(REMOTE, &task.checkout().branch);
            return publishing::push_scanned(self.core, repo, task, &target, tip).await;
        }
        let push = async { self.github_requests.ask(&task.id, Action::Push(tip.to_owned())).await.map(drop) };
        publishing::scan_and_push(self.core, repo, task, (&delegation.base_commit, tip), push).await
    }

    /// Writes how the task ended into the pull request's description.
    pub(super) async fn describe(&self, delegation: &Delegation, ending: &Ending, pushed: Option<&str>) -> Result<()> {
        if delegation.pull.is_none() {
            return Ok(());
        }
        let secrets = secrets(self.core).await;
        let mut masked = delegation.clone();
        masked.summary = masked.summary.map(|summary| secrets.mask(&summary));
        let shows_cost = Settings::read(&self.core.home).await?.get(settings::SHOW_COST)?;
        let request =
            pb::DescribePull { section: section(&masked, Some(ending), shows_cost), pushed: pushed.map(Into::into) };
        match delegation.policy.is_members() {
            true => self.github_requests.ask(&delegation.task, Action::Describe(request)).await.map(drop),
            false => of(self.core, delegation).await?.describe(&request).await,
        }
    }
}
