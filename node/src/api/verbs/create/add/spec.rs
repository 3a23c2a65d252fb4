//! The flags of an `add`, parsed once into what they ask for. No other file of this verb reads the request.

use rove_proto::ids::GroupId;
use rove_proto::pb::{AddRequest, Isolation, TaskStatus, Tier};
use rove_proto::round::MAX_PER_MACHINE;

use crate::api::verbs::prelude::*;
use crate::model::job::Job;

/// Each kind of `add` differs in where the new task's files are.
pub(super) enum AddSpec<'a> {
    /// The task gets a worktree of its own, or one for each attempt of a round.
    InWorktree(NewTask<'a>, WorktreeSpec<'a>),
    /// `--no-worktree`.
    InParentsFolder(NewTask<'a>),
    /// Only the agent is here. A hub has had the worktree made on another machine.
    OnRemoteFiles { task: NewTask<'a>, files: &'a pb::RemoteFiles, repo: &'a str },
}

/// What every kind of `add` asks for.
pub(super) struct NewTask<'a> {
    pub title: Option<&'a str>,
    pub status: TaskStatus,
    pub pinned: bool,
    pub requires_reports: bool,
    pub work_item: Option<&'a pb::LinkedWorkItem>,
    pub parent: Parent<'a>,
    pub start: Start<'a>,
    /// The attempts to make on this machine. There is at least one.
    pub attempts: Vec<AttemptSpec<'a>>,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub tier: Option<TierSpec>,
    pub round: Option<Round>,
    pub job: Option<Job>,
    /// The ids that a hub has chosen for tasks with a job.
    pub job_start: Option<&'a pb::JobStart>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent<'a> {
    Named(&'a str),
    /// The caller's own task, if it has one in the same project.
    Caller,
    None,
}

#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    Nothing,
    IdleEngine,
    Prompt { text: &'a str, expects_report: bool },
    Delegated(&'a pb::DelegationPolicy),
}

pub(super) struct AttemptSpec<'a> {
    /// The attempt's number in the whole round, from 1.
    pub number: u32,
    pub engine: EngineSpec<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum EngineSpec<'a> {
    Default,
    /// From `--agents`.
    Id(&'a str),
    /// From `--command`, which also takes an id.
    Command(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct TierSpec {
    pub tier: Tier,
    /// A classifier chose the tier, so the defaults are used if its engine cannot start.
    pub is_advice: bool,
}

pub(super) struct Round {
    pub group: GroupId,
    /// The number of attempts on all machines.
    pub size: usize,
}

pub(super) struct WorktreeSpec<'a> {
    pub source: SourceSpec<'a>,
    pub base: Base<'a>,
    pub branch: Option<&'a str>,
    pub folder_name: Option<&'a str>,
    pub sandbox: Option<SandboxSpec<'a>>,
    /// What a hub knows of the checkouts on the machine that the call came from.
    pub provenance: Option<&'a pb::Provenance>,
    /// The worktree is for an agent on another machine.
    pub remote_agent: Option<&'a pb::RemoteAgent>,
}

/// What a worktree is made from.
#[derive(Clone, Copy)]
pub(super) enum SourceSpec<'a> {
    Repos(RepoSpec<'a>),
    /// `--fork`: a copy of this task.
    Fork(&'a str),
    /// `--isolate-in`: the checkout behind this link in the parent's folder.
    Link(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct RepoSpec<'a> {
    pub first: &'a str,
    pub others: &'a [String],
    pub may_clone: bool,
    /// Each is `REPO=REF`.
    pub bases_of_others: &'a [String],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base<'a> {
    Default,
    Named(&'a str),
    /// A hub has fixed the commit.
    Pinned(&'a pb::Revision),
}

#[derive(Clone, Copy)]
pub(super) struct SandboxSpec<'a> {
    pub isolation: Isolation,
    pub instance: Option<&'a str>,
}

impl<'a> AddSpec<'a> {
    pub(super) fn parse(request: &'a AddRequest) -> Result<Self> {
        request.check()?;
        let task = NewTask::parse(request)?;
        Ok(match &request.remote_files {
            Some(files) => Self::OnRemoteFiles { task, files, repo: request.repo.first().map_or("", String::as_str) },
            None if request.no_worktree => Self::InParentsFolder(task),
            None => Self::InWorktree(task, WorktreeSpec::parse(request)?),
        })
    }
}

impl<'a> NewTask<'a> {
    fn parse(request: &'a AddRequest) -> Result<Self> {
        let engines = request.attempts(if request.share.is_some() { u16::MAX.into() } else { MAX_PER_MACHINE })?;
        let attempt = |(number, selector): (u32, &&'a str)| {
            let engine = match *selector {
                "" => EngineSpec::Default,
                id if request.agents.is_some() => EngineSpec::Id(id),
                command => EngineSpec::Command(command),
            };
            AttemptSpec { number, engine }
        };
        let mut attempts: Vec<_> = (1..).zip(&engines).map(attempt).collect();
        attempts.retain(|attempt| request.share.as_ref().is_none_or(|share| share.numbers.contains(&attempt.number)));
        if !(1..=MAX_PER_MACHINE).contains(&attempts.len()) {
            let message = format!("a machine makes 1 to {MAX_PER_MACHINE} attempts of a round");
            return Err(Error::new(Code::BadFlag, message));
        }
        let chosen =
            request.share.as_ref().map(|it| &it.group_id).or(request.job.iter().find_map(|it| it.group_id.as_ref()));
        let group = || chosen.map_or_else(ids::fresh, |id| id.as_str().into());
        Ok(Self {
            title: request.title.as_deref(),
            status: request.status.map_or(TaskStatus::Backlog, |_| request.status()),
            pinned: request.pin,
            requires_reports: request.require_report || request.policy.is_some(),
            work_item: request.work_item.as_ref(),
            parent: match &request.parent {
                Some(id) => Parent::Named(id),
                None if request.no_parent => Parent::None,
                None => Parent::Caller,
            },
            start: Start::parse(request)?,
            attempts,
            model: request.model.as_deref(),
            effort: request.effort.as_deref(),
            tier: request.tier.map(|_| TierSpec { tier: request.tier(), is_advice: request.tier_is_advice }),
            round: request.is_round().then(|| Round { group: group(), size: engines.len() }),
            job: super::job::parse(request)?,
            job_start: request.job.as_ref(),
        })
    }

    pub(super) fn policy(&self) -> Option<&'a pb::DelegationPolicy> {
        if let Start::Delegated(policy) = self.start { Some(policy) } else { None }
    }
}

impl<'a> Start<'a> {
    fn parse(request: &'a AddRequest) -> Result<Self> {
        if let Some(policy) = &request.policy {
            if !ids::is_ulid(&policy.task_id) || !request.worktree_only || request.workspace() != Isolation::Sandbox {
                return Err(Error::new(Code::BadFlag, "a delegated task is one sandbox, under a ULID"));
            }
            return Ok(Self::Delegated(policy));
        }
        Ok(match &request.prompt {
            Some(text) => Self::Prompt { text, expects_report: request.expect_report },
            None if request.start => Self::IdleEngine,
            None => Self::Nothing,
        })
    }
}

impl<'a> WorktreeSpec<'a> {
    fn parse(request: &'a AddRequest) -> Result<Self> {
        request.worktree_name.as_deref().map(worktree::check_worktree_name).transpose()?;
        if request.remote_agent.as_ref().is_some_and(|agent| !ids::is_ulid(&agent.task_id) || !request.worktree_only) {
            return Err(Error::new(Code::BadFlag, "an agent elsewhere gets one worktree, under a ULID"));
        }
        let source = match (&request.fork, &request.isolate_in, &request.repo[..]) {
            (Some(original), ..) => SourceSpec::Fork(original),
            (_, Some(link), _) => SourceSpec::Link(link),
            (.., [first, others @ ..]) => SourceSpec::Repos(RepoSpec {
                first,
                others,
                may_clone: request.clone,
                bases_of_others: &request.base_for,
            }),
            (.., []) => return Err(Error::usage(Code::MissingFlag, "add", "add needs --repo")),
        };
        let base = match (&request.base, &request.base_branch) {
            (Some(pinned), _) => Base::Pinned(pinned),
            (None, Some(name)) => Base::Named(name),
            (None, None) => Base::Default,
        };
        let sandbox = SandboxSpec { isolation: request.workspace(), instance: request.sandbox_instance.as_deref() };
        Ok(Self {
            source,
            base,
            branch: request.branch.as_deref(),
            folder_name: request.worktree_name.as_deref(),
            sandbox: (sandbox.isolation != Isolation::Unspecified).then_some(sandbox),
            provenance: request.provenance.as_ref(),
            remote_agent: request.remote_agent.as_ref(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompted() -> AddRequest {
        AddRequest { repo: vec!["/repo".into()], prompt: Some("go".into()), ..Default::default() }
    }

    #[test]
    fn a_share_of_a_round_keeps_its_numbers_and_the_size_of_the_whole() {
        let share = pb::Share { group_id: "g".into(), numbers: vec![2, 3] };
        let request = AddRequest { agents: Some("claude:2,codex:1".into()), share: Some(share), ..prompted() };
        let Ok(AddSpec::InWorktree(task, _)) = AddSpec::parse(&request) else { panic!("not a worktree") };

        let [AttemptSpec { number: 2, engine: first }, AttemptSpec { number: 3, engine: second }] = task.attempts[..]
        else {
            panic!("other attempts")
        };
        assert!(matches!((first, second), (EngineSpec::Id("claude"), EngineSpec::Id("codex"))));
        assert_eq!(task.round.map(|round| (round.group, round.size)), Some(("g".into(), 3)));
    }

    #[test]
    fn a_delegated_task_outside_a_sandbox_is_refused() {
        let policy = Some(pb::DelegationPolicy { task_id: ids::fresh(), ..Default::default() });
        let request = AddRequest { policy, prompt: None, worktree_only: true, ..prompted() };
        assert_eq!(AddSpec::parse(&request).err().map(|error| error.code()), Some(Code::BadFlag));
        assert!(AddSpec::parse(&AddRequest { workspace: Some(Isolation::Sandbox.into()), ..request }).is_ok());
    }
}
