//! Rounds, as both sides need them: a hub to place and gather the attempts, and a node to make and move them.

use crate::pb::{AddRequest, Isolation, NestingResult, Nestings, UpdateReply, VerifyResult};
use crate::{Code, Error, Result};

/// The most attempts of one round that a machine takes.
pub const MAX_PER_MACHINE: usize = 10;
const MAX_REPOS: usize = 8;

impl AddRequest {
    pub fn is_round(&self) -> bool {
        self.count.is_some() || self.agents.is_some()
    }

    /// Refuses flags that do not go together, before any machine does anything.
    pub fn check(&self) -> Result<()> {
        let (is_round, has_prompt) = (self.is_round(), self.prompt.is_some());
        self.check_nesting()?;
        self.check_sources()?;
        self.check_tier()?;
        self.check_sandbox()?;
        self.check_job()?;
        let (code, message) = if self.start && (has_prompt || is_round) {
            (Code::ConflictingFlags, "--start opens one idle engine, so it excludes --prompt, --count and --agents")
        } else if self.worktree_only && (has_prompt || is_round || self.start) {
            (
                Code::ConflictingFlags,
                "--worktree-only starts nothing, so it excludes --prompt, --start, --count and --agents",
            )
        } else if self.agents.is_some() && (self.count.is_some() || self.command.is_some()) {
            (Code::BadFlag, "--agents already says how many of which engine, so it excludes --count and --command")
        } else if is_round && (self.branch.is_some() || self.worktree_name.is_some()) {
            (
                Code::BadFlag,
                "each attempt of a round needs its own branch and folder; drop --branch and --worktree-name",
            )
        } else if has_prompt && crate::is_blank(self.prompt()) {
            (Code::BadFlag, "the prompt is blank")
        } else if self.expect_report && !has_prompt {
            (Code::BadFlag, "--expect-report needs a prompt to report on")
        } else if is_round && !has_prompt {
            (Code::MissingFlag, "a round needs --prompt or --prompt-file")
        } else if !has_prompt && !self.start && !self.worktree_only {
            (Code::EmptySession, "add has nothing to run: give --prompt, --start or --worktree-only")
        } else {
            return Ok(());
        };
        Err(Error::usage(code, "add", message))
    }

    /// Whether the parent's folder says which repository it is.
    pub fn takes_parents_repo(&self) -> bool {
        self.no_worktree || self.isolate_in.is_some()
    }

    fn check_sources(&self) -> Result<()> {
        let names_a_base = !self.repo.is_empty() || self.base_branch.is_some() || !self.base_for.is_empty();
        let (code, message) = if self.repo.len() > MAX_REPOS {
            return Err(Error::new(Code::TooManyRepos, format!("a task has up to {MAX_REPOS} repositories")));
        } else if self.fork.is_some() && (names_a_base || self.is_round() || self.takes_parents_repo()) {
            let others = "--repo, --base-branch, --base-for, --count, --agents, --no-worktree and --isolate-in";
            (Code::ConflictingFlags, format!("--fork copies one task, so it excludes {others}"))
        } else if !self.base_for.is_empty() && self.takes_parents_repo() {
            (Code::ConflictingFlags, "--base-for excludes --no-worktree and --isolate-in".to_owned())
        } else if let Some(given) = self.base_for.iter().find(|given| !given.contains('=')) {
            (Code::BadFlag, format!("--base-for takes REPO=REF, not {given:?}"))
        } else {
            return Ok(());
        };
        Err(Error::usage(code, "add", message))
    }

    fn check_sandbox(&self) -> Result<()> {
        let has_other_files = self.fork.is_some() || self.takes_parents_repo() || self.repo.len() > 1;
        let message = match self.workspace() {
            Isolation::Unspecified if self.sandbox_instance.is_some() => "--sandbox-instance goes with --workspace",
            Isolation::Unspecified => return Ok(()),
            _ if has_other_files || self.worktree_name.is_some() => {
                "--workspace excludes --fork, --no-worktree, --isolate-in, --worktree-name and a second --repo"
            }
            Isolation::Layerfs if self.is_round() => {
                "--workspace layerfs excludes --count and --agents; sandbox does not"
            }
            _ => return Ok(()),
        };
        Err(Error::usage(Code::ConflictingFlags, "add", message))
    }

    fn check_nesting(&self) -> Result<()> {
        let names_a_worktree = self.base_branch.is_some() || self.branch.is_some() || self.worktree_name.is_some();
        let names_a_repo = !self.repo.is_empty() || self.clone || self.allow_fork || self.carry;
        let message = if self.no_parent && (self.parent.is_some() || self.takes_parents_repo()) {
            "--no-parent excludes --parent, --no-worktree and --isolate-in"
        } else if self.no_worktree && self.isolate_in.is_some() {
            "--no-worktree shares the parent's folder, and --isolate-in makes another"
        } else if self.takes_parents_repo() && names_a_repo {
            "--no-worktree and --isolate-in go by the parent's folder, so they exclude --repo and its flags"
        } else if self.no_worktree && (names_a_worktree || self.is_round() || self.worktree_only) {
            "--no-worktree excludes --base-branch, --branch, --worktree-name, --worktree-only, --count and --agents"
        } else if self.repo.is_empty() && !self.takes_parents_repo() && self.fork.is_none() {
            return Err(Error::usage(Code::MissingFlag, "add", "add needs --repo"));
        } else {
            return Ok(());
        };
        Err(Error::usage(Code::ConflictingFlags, "add", message))
    }

    /// Each attempt's engine: an id, a command line, or empty for the default. Refuses more than `most`.
    pub fn attempts(&self, most: usize) -> Result<Vec<&str>> {
        let bad = |message: String| Error::usage(Code::BadFlag, "add", message);
        let mut wanted = Vec::new();
        for entry in self.agents.iter().flat_map(|agents| agents.split(',')) {
            let (id, count) = entry.split_once(':').unwrap_or((entry, "1"));
            let count = count.trim().parse().ok().filter(|count| *count > 0 && !crate::is_blank(id));
            let unfit = || bad(format!("--agents takes ENGINE:COUNT with a count above 0, not {entry:?}"));
            wanted.push((id.trim(), count.ok_or_else(unfit)?));
        }
        if wanted.is_empty() {
            wanted.push((self.command(), self.count.map_or(1, |count| count.unsigned_abs() as usize)));
        }
        let each = wanted.into_iter().flat_map(|(engine, count)| std::iter::repeat_n(engine, count));
        let attempts: Vec<_> = each.take(most.saturating_add(1)).collect();
        if attempts.len() > most {
            return Err(bad(format!("a round has at most {MAX_PER_MACHINE} attempts a machine, so {most} here")));
        }
        Ok(attempts)
    }
}

impl Error {
    pub fn parent_in_group(parent: &str) -> Self {
        Self::new(Code::ParentInGroup, format!("{parent} is itself an attempt of that round"))
    }
}

impl NestingResult {
    pub fn failed(task_id: String, error: &Error) -> Self {
        Self {
            task_id,
            status: "failed".into(),
            parent: None,
            code: Some(error.code),
            error: Some(error.message.clone()),
        }
    }
}

impl UpdateReply {
    pub fn of_round(group: &str, results: Vec<NestingResult>) -> Self {
        let failures = results.iter().filter(|result| result.code.is_some()).count() as u32;
        let round = Nestings { group_id: group.to_owned(), count: results.len() as u32, failures, results };
        Self { ok: failures == 0, round: Some(round), ..Default::default() }
    }
}

impl VerifyResult {
    /// A lower rank is better.
    pub fn rank(&self) -> impl Ord + use<> {
        let size = self.diff.map_or(u64::MAX, |diff| diff.insertions + diff.deletions);
        let is_empty = self.ahead() == 0 || self.diff.is_some_and(|diff| diff.files == 0);
        let has_conflicts = !self.conflicts.is_empty();
        // Work that has yet to be committed is still more than none.
        let substance = (is_empty, is_empty && !self.dirty);
        (self.passed.is_none(), substance, !self.passed(), self.dirty, has_conflicts, size, self.task_id.clone())
    }
}
