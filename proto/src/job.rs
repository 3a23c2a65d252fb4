//! The flags that have Rove see a task through unattended, as both a hub and a node read them.

use crate::pb::{self, AddBatchRequest, AddRequest, EntryStatus, JobPhase, LandWishes, Strategy};
use crate::{Code, Error, Result};

const DEFAULT_TIME_LIMIT_MS: i64 = 2 * 60 * 60_000;
const DEFAULT_RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 100;

/// How much patience Rove has with an agent.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct JobLimits {
    pub time_limit_ms: Option<i64>,
    pub retries: u32,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { time_limit_ms: Some(DEFAULT_TIME_LIMIT_MS), retries: DEFAULT_RETRIES }
    }
}

/// The refusal to queue an attempt of a round that another attempt has won.
pub fn has_lost(task: &str) -> Error {
    let error = Error::new(Code::WrongState, "another attempt of its round has landed in its place").task(task);
    error.hint("To merge this one as well, land it without --queue.")
}

/// `None` is no limit.
pub fn parse_time_limit(text: &str) -> Result<Option<i64>> {
    let parsed = if text.trim() == "0" { Ok(Default::default()) } else { text.trim().parse::<jiff::SignedDuration>() };
    let millis = parsed.ok().and_then(|limit| i64::try_from(limit.as_millis()).ok()).filter(|millis| *millis >= 0);
    let message = format!("--time-limit takes hours, minutes or seconds, such as 2h, 90m or 45s, or 0; not {text:?}");
    millis.map(|millis| (millis > 0).then_some(millis)).ok_or_else(|| Error::new(Code::BadFlag, message))
}

impl AddRequest {
    /// Whether the task is to wait for room.
    pub fn is_queued(&self) -> bool {
        self.queue || !self.after.is_empty() || self.priority.is_some() || self.queue_on.is_some()
    }

    /// Whether nobody is expected to watch the task.
    pub fn is_unattended(&self) -> bool {
        self.is_queued() || self.land || self.publish || self.job.is_some()
    }

    /// `None` if the task has no job.
    pub fn limits(&self) -> Result<Option<JobLimits>> {
        let given = self.time_limit.as_deref().map(parse_time_limit).transpose()?;
        if self.retries() > MAX_RETRIES {
            return Err(Error::new(Code::BadFlag, format!("--retries is over the limit of {MAX_RETRIES}")));
        }
        let usual = match self.is_unattended() {
            true => JobLimits::default(),
            false if given.is_none() && self.retries.is_none() => return Ok(None),
            false => JobLimits { time_limit_ms: None, retries: 0 },
        };
        let time_limit_ms = given.unwrap_or(usual.time_limit_ms);
        Ok(Some(JobLimits { time_limit_ms, retries: self.retries.unwrap_or(usual.retries) }))
    }

    pub fn land_wishes(&self) -> LandWishes {
        let squash = self.strategy() == Strategy::Squash;
        LandWishes { squash, push: self.push, no_check: self.no_check, ..Default::default() }
    }

    pub(crate) fn check_job(&self) -> Result<()> {
        let usage = |code, message: String| Err(Error::usage(code, "add", message));
        for (flag, is_given, companion, has_it) in [
            ("--no-check", self.no_check, "--land", self.land),
            ("--push", self.push, "--land", self.land),
            ("--strategy", self.strategy.is_some(), "--land or --publish", self.land || self.publish),
            ("--judge", self.judge.is_some(), "--land and a round", self.land && self.is_round()),
        ] {
            if is_given && !has_it {
                return usage(Code::BadFlag, format!("{flag} goes with {companion}"));
            }
        }
        if self.limits()?.is_some() && self.prompt.is_none() {
            return usage(Code::MissingFlag, "a task that Rove sees through needs --prompt or --prompt-file".into());
        }
        let has_other_files = [
            ("--fork", self.fork.is_some()),
            ("--no-worktree", self.no_worktree),
            ("--isolate-in", self.isolate_in.is_some()),
            ("--workspace-on", self.workspace_on.is_some()),
            ("a second --repo", self.repo.len() > 1),
        ];
        let needs_the_present = [("--parent", self.parent.is_some()), ("--together", self.together)];
        let lands_several = [("--land", self.land), ("a round", self.is_round())];
        for (flag, is_given, rivals) in [
            ("--queue", self.is_queued(), [&has_other_files[..], &needs_the_present].concat()),
            ("--land", self.land, has_other_files.to_vec()),
            ("--publish", self.publish, [&has_other_files[..], &lands_several].concat()),
        ] {
            if let Some((rival, _)) = rivals.iter().find(|(_, is_also_given)| is_given && *is_also_given) {
                return usage(Code::ConflictingFlags, format!("{flag} excludes {rival}"));
            }
        }
        Ok(())
    }
}

impl AddBatchRequest {
    /// The `add` of one of the backlog's tasks.
    pub fn add(&self, title: &str, prompt: &str) -> AddRequest {
        AddRequest {
            repo: vec![self.repo.clone()],
            title: Some(title.to_owned()),
            prompt: Some(prompt.to_owned()),
            queue: true,
            queue_on: self.queue_on.clone(),
            land: self.land,
            no_check: self.no_check,
            push: self.push,
            publish: self.publish,
            strategy: self.strategy,
            after: self.after.clone(),
            priority: self.priority,
            time_limit: self.time_limit.clone(),
            retries: self.retries,
            base_branch: self.base_branch.clone(),
            command: self.command.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            workspace: self.workspace,
            clone: self.clone,
            allow_fork: self.allow_fork,
            expect_report: self.expect_report,
            queueing: self.queueing.clone(),
            ..Default::default()
        }
    }
}

impl JobPhase {
    pub fn has_started(self) -> bool {
        !matches!(self, Self::Waiting | Self::Blocked | Self::Starting)
    }

    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Blocked | Self::Stuck)
    }

    pub fn is_over(self) -> bool {
        matches!(self, Self::Landed | Self::Finished)
    }
}

impl EntryStatus {
    /// Whether the commit would land with nothing more from its agent.
    pub fn has_commit_in_queue(self) -> bool {
        matches!(self, Self::Queued | Self::Held | Self::NeedsApproval | Self::Passed | Self::NeedsChoice)
    }

    pub fn ends_when_agent_resumes(self) -> bool {
        self.has_commit_in_queue() || self == Self::GivenUp
    }

    pub fn waits_for_agent(self) -> bool {
        matches!(self, Self::Uncommitted | Self::SentBack)
    }

    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Held | Self::NeedsApproval | Self::NeedsChoice | Self::GivenUp)
    }

    pub fn is_over(self) -> bool {
        matches!(self, Self::Landed | Self::Dropped)
    }
}

impl LandWishes {
    pub fn strategy(&self) -> Strategy {
        if self.squash { Strategy::Squash } else { Strategy::Merge }
    }
}

impl Error {
    pub fn person_only(verb: &crate::table::Verb) -> Self {
        let message = format!("only a person may call {}, and this call may be an agent's", verb.name);
        Self::new(Code::PersonOnly, message).hint("Run it in a terminal that Rove has not opened.")
    }
}

impl pb::Task {
    /// Whether the task is queued, and has no engine and no files yet.
    pub fn is_waiting(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.phase().has_started())
    }
}

impl pb::StartNeeds {
    pub fn repo(&self) -> pb::RepoIdentity {
        pb::RepoIdentity { origin: self.origin.clone(), root: self.root.clone(), url: None }
    }
}

/// The words for a task that waits for others.
pub fn waits_for<'a>(prerequisites: impl IntoIterator<Item = &'a pb::Prerequisite>) -> Option<String> {
    let open: Vec<_> = prerequisites.into_iter().filter(|it| !it.landed).collect();
    let more = if open.len() > 1 { format!(" and {} more", open.len() - 1) } else { String::new() };
    open.first().map(|first| format!("it waits for {} ({:?}){more} to land", first.task_id, first.title))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_needs_its_unit() {
        for (text, millis) in [("90m", Some(5_400_000)), ("1h 30m", Some(5_400_000)), ("2s", Some(2_000)), ("0", None)]
        {
            assert_eq!(parse_time_limit(text), Ok(millis), "{text}");
        }
        for text in ["", "90", "-5m", "soon", "99999999999999999999h"] {
            assert_eq!(parse_time_limit(text).unwrap_err().code(), Code::BadFlag, "{text}");
        }
    }

    #[test]
    fn only_unattended_work_has_limits_by_default() {
        let limits = |request: AddRequest| request.limits().unwrap();
        assert_eq!(limits(AddRequest::default()), None);
        assert_eq!(limits(AddRequest { land: true, ..Default::default() }), Some(JobLimits::default()));
        let only_retries = Some(JobLimits { time_limit_ms: None, retries: 1 });
        assert_eq!(limits(AddRequest { retries: Some(1), ..Default::default() }), only_retries);
    }
}
