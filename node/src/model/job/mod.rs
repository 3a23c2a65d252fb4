//! The part of a task that Rove sees through unattended: from waiting for room to having landed.

pub(crate) mod due;
mod outdated;
#[cfg(test)]
mod tests;

use rove_engines::Author;
use rove_proto::ids::NodeId;
use rove_proto::job::JobLimits;
use rove_proto::pb::{EntryStatus, JobPhase};
use rove_runtime::prelude::*;

use self::outdated::Outdated;

const COMMIT_REQUEST: &str = "[ROVE QUEUE] You have stopped with uncommitted changes. Commit what belongs to the task, \
    and remove what does not. Leave ignored files, such as .env, as they are.";
const GO_ON: &str = "[ROVE QUEUE] Your last turn did not finish the task. Look at the worktree to see how far it has \
    got, go on from there, and commit your work.";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub goal: Goal,
    pub phase: Phase,
    pub limits: JobLimits,
    pub began_at: i64,
    /// `None` for a task that was only put in a landing queue, which has had its first prompt already.
    pub first_prompt: Option<FirstPrompt>,
    pub retries_used: u32,
    pub was_asked_to_commit: bool,
    /// How many prompts Rove has sent, which makes each one's id.
    pub prompts: u32,
    /// How often a commit has been offered to the landing queue.
    pub offers: u32,
    /// The revision of the last notice from the landing queue.
    pub heard: Option<String>,
    /// Each new commit is offered. Otherwise only the one that a person has queued is.
    pub offers_by_itself: bool,
    /// The record has replaced the one that waited, so nothing else remembers the request.
    pub has_waited_here: bool,
    /// The commit of its pull request that the agent was last asked to bring up to date.
    pub outdated: Option<Outdated>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FirstPrompt {
    pub text: String,
    pub author: Author,
    pub expects_report: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Goal {
    /// The agent finishes, with its work committed.
    Work,
    /// `home` is the node with the landing queue of `branch`.
    Land { home: NodeId, branch: String },
    /// `approved` is the commit whose change of Rove's own files a person has allowed.
    Publish { strategy: pb::Strategy, approved: Option<String> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Waiting(Box<Waiting>),
    /// `since` is when the time limit began to run. It does not run while the agent waits for an answer or a quota.
    Working {
        since: Option<i64>,
    },
    /// The agent is to get `text`, for the reason `why`.
    Prompting {
        text: String,
        why: String,
        not_before: i64,
        /// Why its engine cannot be started yet.
        lacks_room: Option<String>,
    },
    /// The agent is at rest, and its commit is with the landing queue. `answer` is unset until the queue has it.
    Offered {
        at: i64,
        is_retry: bool,
        answer: Option<Explanation>,
    },
    /// GitHub or the remote was away for each of `tries`, the last at `at`.
    Unpublished {
        at: i64,
        tries: u32,
        why: Explanation,
    },
    /// The merge of this commit is left to GitHub.
    Published {
        at: i64,
        commit: String,
        url: String,
    },
    /// `needs_prompt` says that the agent has not finished.
    Stuck {
        at: i64,
        why: Explanation,
        needs_prompt: bool,
    },
    Landed,
    Finished {
        reason: Option<String>,
    },
}

/// Why something waits. It waits for a person if there is a command that goes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Explanation {
    pub reason: String,
    pub next: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// The encoded `AddRequest`, without what the task's own record has.
    #[serde(with = "hex")]
    pub request: Vec<u8>,
    pub priority: u32,
    pub after: Vec<pb::Prerequisite>,
    pub start_on: String,
    pub needs: pb::StartNeeds,
    pub why: Explanation,
    /// How often it has been claimed, which makes the id of each start.
    pub claims: u32,
    pub claim: Option<Claim>,
}

/// A start that may be under way. The hub sends it again until it knows the outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub machine: String,
    pub request_id: RequestId,
    #[serde(with = "hex")]
    pub request: Vec<u8>,
}

/// The arguments of a verb that takes only the task.
pub(crate) fn command(verb: &str, task: &TaskId) -> Vec<String> {
    ["api", verb, "--task-id", task.as_str()].map(String::from).into()
}

impl Explanation {
    pub(crate) fn of(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), next: Vec::new() }
    }

    pub(crate) fn needs_a_person(&self) -> bool {
        !self.next.is_empty()
    }
}

impl Waiting {
    /// What holds the task back, as far as its own record can tell.
    pub(crate) fn explain_afresh(&mut self) {
        let reason = rove_proto::job::waits_for(&self.after);
        self.why = Explanation::of(reason.unwrap_or_else(|| "it waits for a machine with room".to_owned()));
    }
}

impl Job {
    pub(crate) fn new(goal: Goal, phase: Phase, limits: JobLimits, first_prompt: Option<FirstPrompt>) -> Self {
        Self {
            goal,
            phase,
            limits,
            began_at: time::now(),
            offers_by_itself: first_prompt.is_some(),
            first_prompt,
            retries_used: 0,
            was_asked_to_commit: false,
            prompts: 0,
            offers: 0,
            heard: None,
            has_waited_here: false,
            outdated: None,
        }
    }

    pub(crate) fn waiting(&self) -> Option<&Waiting> {
        if let Phase::Waiting(waiting) = &self.phase { Some(waiting) } else { None }
    }

    pub(crate) fn waiting_mut(&mut self) -> Option<&mut Waiting> {
        if let Phase::Waiting(waiting) = &mut self.phase { Some(waiting) } else { None }
    }

    /// The pull request whose merge is left to GitHub.
    pub(crate) fn published_at(&self) -> Option<&String> {
        if let Phase::Published { url, .. } = &self.phase { Some(url) } else { None }
    }

    pub(crate) fn shown_phase(&self) -> JobPhase {
        match &self.phase {
            Phase::Waiting(waiting) if waiting.why.needs_a_person() => JobPhase::Blocked,
            Phase::Waiting(waiting) if waiting.claim.is_some() => JobPhase::Starting,
            Phase::Waiting(_) => JobPhase::Waiting,
            Phase::Working { .. } | Phase::Prompting { .. } => JobPhase::Working,
            Phase::Offered { answer: Some(why), .. } | Phase::Unpublished { why, .. } if why.needs_a_person() => {
                JobPhase::Stuck
            }
            Phase::Offered { .. } | Phase::Unpublished { .. } | Phase::Published { .. } => JobPhase::Landing,
            Phase::Stuck { .. } => JobPhase::Stuck,
            Phase::Landed => JobPhase::Landed,
            Phase::Finished { .. } => JobPhase::Finished,
        }
    }

    pub(crate) fn explanation(&self) -> Option<Explanation> {
        match &self.phase {
            Phase::Waiting(waiting) => Some(waiting.why.clone()),
            Phase::Prompting { why, lacks_room: Some(cause), .. } => {
                Some(Explanation::of(format!("{why}; it waits for room to go on: {cause}")))
            }
            Phase::Prompting { why, .. } => Some(Explanation::of(format!("{why}; its agent is about to be prompted"))),
            Phase::Offered { answer: None, .. } => {
                Some(Explanation::of("its commit is on its way to the landing queue"))
            }
            Phase::Offered { answer: Some(why), .. } | Phase::Unpublished { why, .. } | Phase::Stuck { why, .. } => {
                Some(why.clone())
            }
            Phase::Published { url, .. } => Some(Explanation::of(format!("the merge of {url} is left to GitHub"))),
            Phase::Finished { reason } => reason.clone().map(Explanation::of),
            Phase::Working { since: None } => {
                Some(Explanation::of("its agent waits for an answer, or for a usage limit to be reset"))
            }
            Phase::Working { .. } | Phase::Landed => None,
        }
    }

    /// Whether a task that has started waits for a slot, or for the reset of a usage limit.
    pub(crate) fn lacks_room(&self) -> bool {
        matches!(self.phase, Phase::Prompting { lacks_room: Some(_), .. })
    }

    /// The explanation, if the job waits for a person.
    pub(crate) fn setback(&self) -> Option<Explanation> {
        self.shown_phase().needs_a_person().then(|| self.explanation()).flatten()
    }

    pub(crate) fn view(&self) -> pb::Job {
        let (reason, next) = self.explanation().map(|why| (why.reason, why.next)).unzip();
        let waiting = self.waiting();
        let (home, lands_on) = match &self.goal {
            Goal::Land { home, branch } => (Some(home), Some(branch.clone())),
            Goal::Work | Goal::Publish { .. } => (None, None),
        };
        pb::Job {
            phase: self.shown_phase().into(),
            reason,
            next_command_args: next.unwrap_or_default(),
            priority: waiting.map(|it| it.priority),
            after: waiting.map(|it| it.after.clone()).unwrap_or_default(),
            start_on: waiting.map(|it| it.start_on.clone()),
            time_limit_ms: self.limits.time_limit_ms.map(i64::unsigned_abs),
            retries: self.limits.retries,
            retries_used: self.retries_used,
            lands_on,
            needs: waiting.map(|it| pb::StartNeeds {
                starting_on: it.claim.as_ref().map(|claim| claim.machine.clone()),
                ..it.needs.clone()
            }),
            offer: home.map(|home| pb::OfferState {
                home: home.to_string(),
                number: self.offers,
                is_new: matches!(self.phase, Phase::Offered { answer: None, .. }),
                is_retry: matches!(self.phase, Phase::Offered { is_retry: true, .. }),
            }),
        }
    }

    pub(crate) fn offer(&mut self, is_retry: bool) {
        self.offers += 1;
        self.phase = Phase::Offered { at: time::now(), is_retry, answer: None };
    }

    pub(crate) fn give_up(&mut self, task: &TaskId, reason: String, needs_prompt: bool) {
        let why = Explanation { reason, next: command("work-retry", task) };
        self.phase = Phase::Stuck { at: time::now(), why, needs_prompt };
    }

    fn prompt(&mut self, text: &str, why: String, not_before: i64) {
        self.prompts += 1;
        self.phase = Phase::Prompting { text: text.to_owned(), why, not_before, lacks_room: None };
    }

    /// Prompts the agent again, unless its retries are used up. A prompt that has not reached it is sent again.
    pub(crate) fn retry(&mut self, task: &TaskId, why: String, not_before: i64) {
        if self.retries_used >= self.limits.retries {
            let tries =
                if self.retries_used > 0 { format!(", in each of {} tries", self.retries_used + 1) } else { "".into() };
            return self.give_up(task, format!("{why}{tries}"), true);
        }
        self.retries_used += 1;
        let text = if let Phase::Prompting { text, .. } = &self.phase { text.clone() } else { GO_ON.to_owned() };
        self.prompt(&text, why, not_before);
    }

    /// Starts an engine that a crash of the node has kept from starting, which is no fault of the agent's.
    pub(crate) fn start_late(&mut self) {
        self.prompt(GO_ON, "its engine has not been started yet".to_owned(), 0);
    }

    pub(crate) fn note_uncommitted(&mut self, task: &TaskId) {
        match std::mem::replace(&mut self.was_asked_to_commit, true) {
            false => self.prompt(COMMIT_REQUEST, "it has stopped with uncommitted work".to_owned(), 0),
            true => self.give_up(task, "it has uncommitted work, although it was asked to commit".to_owned(), true),
        }
    }

    /// The task has landed, or with `false` has new commits or a merge that was undone.
    pub(crate) fn follow_mark(&mut self, has_landed: bool) {
        match self.phase {
            Phase::Finished { .. } if has_landed => self.phase = Phase::Landed,
            Phase::Landed if !has_landed => {
                let reason = "it had landed, but now has commits that its base lacks; `land` takes them".to_owned();
                self.phase = Phase::Finished { reason: Some(reason) };
            }
            _ => {}
        }
    }

    /// A person has given the agent a prompt, so Rove's patience begins again.
    pub(crate) fn resume(&mut self, now: i64) {
        (self.retries_used, self.was_asked_to_commit) = (0, false);
        self.phase = Phase::Working { since: Some(now) };
    }

    /// Goes on after Rove has given up. Returns false if it has not.
    pub(crate) fn try_again(&mut self) -> bool {
        let Phase::Stuck { needs_prompt, .. } = self.phase else { return false };
        self.resume(time::now());
        match self.goal {
            _ if needs_prompt => self.prompt(GO_ON, "a person has asked for another try".to_owned(), 0),
            Goal::Land { .. } => self.offer(true),
            Goal::Work | Goal::Publish { .. } => {}
        }
        true
    }

    /// The job of a task that a person has put in a landing queue.
    pub(crate) fn for_notice(earlier: Option<Self>, notice: &pb::Notice) -> Self {
        let goal = Goal::Land { home: notice.home.as_str().into(), branch: notice.branch.clone() };
        let phase = Phase::Offered { at: time::now(), is_retry: false, answer: None };
        let fresh = Self { offers: notice.offer, ..Self::new(goal, phase, JobLimits::default(), None) };
        let Some(earlier) = earlier else { return fresh };
        let was_landing = matches!(earlier.goal, Goal::Land { .. }) && !earlier.shown_phase().is_over();
        let offers_by_itself = earlier.offers_by_itself && was_landing;
        Self { limits: earlier.limits, first_prompt: earlier.first_prompt, offers_by_itself, ..fresh }
    }

    /// Takes any notice but that of a landing. `has_agent` says that there is an engine to send the task back to.
    pub(crate) fn hear(&mut self, task: &TaskId, notice: &pb::Notice, has_agent: bool) {
        let is_known = self.heard.replace(notice.revision.clone()).is_some_and(|heard| heard == notice.revision);
        let is_outdated = notice.offer < self.offers && notice.status() != EntryStatus::Dropped;
        if is_known || is_outdated || self.shown_phase().is_over() {
            return;
        }
        let why = Explanation { reason: notice.reason.clone(), next: notice.next_command_args.clone() };
        match (notice.status(), &mut self.phase) {
            (EntryStatus::Dropped, _) => self.phase = Phase::Finished { reason: Some(why.reason) },
            (EntryStatus::SentBack, _) if has_agent => {
                (self.offers_by_itself, self.was_asked_to_commit) = (true, false);
                self.prompt(notice.prompt(), why.reason, 0);
            }
            (EntryStatus::SentBack, _) => {
                self.give_up(task, format!("{}, and it has no agent to mend that", why.reason), false)
            }
            (EntryStatus::Uncommitted, Phase::Offered { .. }) if has_agent => self.note_uncommitted(task),
            (EntryStatus::Uncommitted, Phase::Offered { .. }) => self.give_up(task, why.reason, false),
            (EntryStatus::GivenUp, Phase::Offered { .. }) => {
                self.phase = Phase::Stuck { at: time::now(), why, needs_prompt: notice.needs_prompt }
            }
            (_, Phase::Offered { answer, .. }) => *answer = Some(why),
            _ => {}
        }
    }
}
