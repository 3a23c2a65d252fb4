//! The stored record of a delegated task.

use rove_proto::ids::GateId;
use rove_proto::pb::{DelegationPhase as Phase, DelegationStatus as Status};
use rove_proto::pull_url::PullUrl;
use rove_proto::states::StopReason;
use rove_runtime::prelude::*;

use super::meter::Meter;
use super::{Sandbox, Task, untrusted};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub task: TaskId,
    pub created_at: i64,
    /// The prompt is left empty here, because the task's record has it.
    #[serde(rename = "mandate")]
    pub policy: pb::DelegationPolicy,
    pub repo: PathBuf,
    pub branch: String,
    pub base_commit: String,
    pub stage: Stage,
    /// The prompts that have not been sent to the child yet, oldest first.
    #[serde(rename = "errands")]
    pub pending_prompts: Vec<PendingPrompt>,
    /// How many prompts have ever been made, so that no id is used twice.
    #[serde(rename = "errands_made")]
    pub prompts_made: u32,
    /// How many turns have failed since a model last answered.
    pub setbacks: usize,
    /// The open questions for which an event has been logged.
    pub announced: Vec<GateId>,
    pub meter: Meter,
    pub web_uses: pb::WebUses,
    pub pull: Option<PullUrl>,
    pub summary: Option<String>,
    pub verification: Option<pb::VerificationResult>,
    pub head: Option<String>,
    pub is_patch_exact: bool,
    /// The sandbox as it was when the delegation ended.
    pub sandbox: Option<Sandbox>,
    pub warnings: Vec<String>,
    pub archived_at: Option<i64>,
    /// New events, as kind and message, which are stored when the record is next saved.
    #[serde(skip)]
    pub news: Vec<(EventKind, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    #[default]
    Preparing,
    Running,
    /// The engine is stopped until the caller says whether to extend the budget.
    AwaitingBudget,
    Verifying,
    Closing(Ending),
    /// Nothing runs in the sandbox any more.
    Ended {
        ending: Ending,
        at: i64,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub status: Status,
    pub error: Option<pb::Stop>,
    pub stopped_in: Option<Phase>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PendingPrompt {
    pub id: String,
    pub purpose: PromptPurpose,
    pub not_before: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PromptPurpose {
    Begin,
    /// Continues a turn that was cut short.
    GoOn,
    Steer(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EventKind {
    Created,
    DraftPrCreated,
    NoPullRequest,
    Started,
    Resumed,
    Steered,
    InputRequired,
    Answered,
    Retrying,
    SandboxPromoted,
    Verifying,
    VerificationPassed,
    VerificationFailed,
    Warning,
    Ended,
}

impl Ending {
    pub(crate) const COMPLETED: Self = Self { status: Status::Completed, error: None, stopped_in: None };

    pub(crate) fn stopped(reason: StopReason, message: impl Into<String>) -> Self {
        use StopReason::*;
        let status = match reason {
            Cancelled | TaskRemoved => Status::Cancelled,
            BudgetSpent | Declined | LimitReached | MonthlyLimit => Status::BudgetExceeded,
            _ => Status::Failed,
        };
        Self::new(status, variant_name(reason), message.into())
    }

    fn new(status: Status, reason: String, message: String) -> Self {
        Self { status, error: Some(pb::Stop { reason, message }), stopped_in: None }
    }

    /// The message is marked as untrusted if it may quote the child's files or terminal.
    pub(crate) fn of_error(error: &Error) -> Self {
        let is_roves_own = matches!(error.code(), Code::BadSettings | Code::GithubSignedOut | Code::MemberForbidden);
        let words = if is_roves_own { error.message.clone() } else { untrusted::mark(&error.message) };
        Self::new(Status::Failed, error.code().name().to_lowercase(), words)
    }
}

impl Delegation {
    pub(crate) fn new(task: &Task, policy: pb::DelegationPolicy) -> Self {
        let checkout = task.checkout();
        let mut new = Self {
            task: task.id.clone(),
            created_at: task.created_at,
            meter: Meter::new(policy.budget),
            policy: pb::DelegationPolicy { prompt: String::new(), ..policy },
            repo: checkout.repo.clone(),
            branch: checkout.branch.clone(),
            base_commit: checkout.base_commit.clone(),
            stage: Stage::Preparing,
            sandbox: task.workspace.sandbox.clone(),
            ..Default::default()
        };
        new.order(PromptPurpose::Begin, 0);
        new.tell(EventKind::Created, format!("The sandbox is ready, on the branch {}.", new.branch));
        new
    }

    pub(crate) fn tell(&mut self, kind: EventKind, message: impl Into<String>) {
        self.news.push((kind, message.into()));
    }

    pub(crate) fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.tell(EventKind::Warning, &warning);
            self.warnings.push(warning);
        }
    }

    pub(crate) fn order(&mut self, purpose: PromptPurpose, pause_ms: i64) {
        self.prompts_made += 1;
        let id = format!("delegation/{}/{}", self.task, self.prompts_made);
        self.pending_prompts.push(PendingPrompt { id, purpose, not_before: time::now() + pause_ms });
    }

    pub(crate) fn close(&mut self, ending: Ending) {
        let stopped_in = ending.error.as_ref().map(|_| self.phase());
        self.stage = Stage::Closing(Ending { stopped_in, ..ending });
    }

    pub(crate) fn ending(&self) -> Option<&Ending> {
        match &self.stage {
            Stage::Closing(ending) | Stage::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended { .. })
    }

    pub(crate) fn phase(&self) -> Phase {
        match self.stage {
            Stage::Preparing => Phase::Prepare,
            Stage::Running | Stage::AwaitingBudget => Phase::Run,
            Stage::Verifying => Phase::Verify,
            Stage::Closing(_) | Stage::Ended { .. } => Phase::Complete,
        }
    }

    pub(crate) fn verified_head(&self) -> Option<&str> {
        self.verification.as_ref()?.verified_sha.as_deref()
    }

    /// The id of the question that asks for the next extension of the budget.
    pub(crate) fn budget_question(&self) -> String {
        format!("budget-{}", self.meter.extensions + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_a_stop_decides_the_status() {
        for (reason, name, status) in [
            (StopReason::TaskRemoved, "task_removed", Status::Cancelled),
            (StopReason::Cancelled, "cancelled", Status::Cancelled),
            (StopReason::BudgetSpent, "budget_spent", Status::BudgetExceeded),
            (StopReason::Declined, "declined", Status::BudgetExceeded),
            (StopReason::LimitReached, "limit_reached", Status::BudgetExceeded),
            (StopReason::MonthlyLimit, "monthly_limit", Status::BudgetExceeded),
            (StopReason::DiskFull, "disk_full", Status::Failed),
            (StopReason::DraftPrUnsupported, "draft_pr_unsupported", Status::Failed),
        ] {
            let ending = Ending::stopped(reason, "why");
            assert_eq!((ending.status, ending.error.unwrap().reason.as_str()), (status, name));
        }
    }
}
