//! Lands a task's branches, one repository after another.

use std::path::Path;

use rove_proto::ids::TaskId;
use rove_proto::pb::{self, RepoOutcome, Strategy};
use rove_proto::{Code, Error, Result, fail_point};
use serde::{Deserialize, Serialize};

pub(crate) use super::clearing::Afterwards;
use super::{ask_to_commit, clearing, verification};
use crate::Node;
use crate::git::{Git, Repo};
use crate::journal::Operation;
use crate::model::{Part, Task};
use crate::store::Request;
use crate::workspace::{self, LandPlan, Source};

/// What the caller asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub strategy: Strategy,
    pub afterwards: Afterwards,
    /// The one repository to land.
    pub only: Option<String>,
    #[serde(default)]
    pub delete_branch: bool,
    #[serde(default)]
    pub verified: bool,
}

/// A `land`, as the journal keeps it just before each merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub task: TaskId,
    #[serde(flatten)]
    terms: Terms,
    merge: LandPlan,
    visitor: Option<pb::Visitor>,
    /// The repositories before the one that `merge` is in.
    #[serde(default)]
    done: Vec<RepoOutcome>,
}

/// What is being landed.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// The caller holds the task's lock.
    Own(&'a Task),
    /// A task of another machine, whose commits a hub has brought here.
    Visitor(&'a TaskId, &'a pb::Visitor),
}

/// One branch of the subject.
#[derive(Clone, Copy)]
enum Leg<'a> {
    Own(&'a Task, Part<'a>),
    Visitor(&'a pb::Visitor),
}

impl<'a> Subject<'a> {
    fn id(self) -> &'a TaskId {
        match self {
            Self::Own(task) => &task.id,
            Self::Visitor(id, _) => id,
        }
    }

    fn legs(self, terms: &Terms) -> Result<Vec<Leg<'a>>> {
        match self {
            Self::Own(task) => {
                super::require_own_branch(task)?;
                Ok(super::parts_named(task, terms.only.as_deref())?
                    .into_iter()
                    .map(|part| Leg::Own(task, part))
                    .collect())
            }
            Self::Visitor(_, visitor) => Ok(vec![Leg::Visitor(visitor)]),
        }
    }

    fn has_several(self) -> bool {
        matches!(self, Self::Own(task) if !task.workspace.extras.is_empty())
    }
}

impl<'a> Leg<'a> {
    fn name(self) -> String {
        if let Self::Own(_, part) = self { part.name.to_owned() } else { String::new() }
    }

    fn source(self) -> Source<'a> {
        match self {
            Self::Own(_, part) => Source::Own(part.checkout),
            Self::Visitor(visitor) => Source::Visitor(visitor),
        }
    }

    fn base_dir(self) -> &'a Path {
        match self {
            Self::Own(_, part) => &part.checkout.repo,
            Self::Visitor(visitor) => Path::new(&visitor.repo),
        }
    }

    async fn strayed(self, repo: &Repo) -> Option<String> {
        match self {
            Self::Own(_, part) => workspace::strayed(repo, part.checkout).await,
            Self::Visitor(visitor) => visitor.strayed.clone(),
        }
    }

    async fn open_base(self, git: &Git) -> Result<Repo> {
        let is_sandboxed = match self {
            Self::Own(task, _) => task.site().is_some(),
            Self::Visitor(visitor) => visitor.sandboxed(),
        };
        let git = &if is_sandboxed { git.without_hooks() } else { git.clone() };
        Repo::open(git, self.base_dir()).await.map_err(|error| error.with(|error| error.set_code(Code::UnreadableBase)))
    }

    fn check_verified(self, tip: Option<&str>) -> Result<()> {
        let doubt = match self {
            Self::Own(task, part) => verification::doubt(task, part.index, tip),
            Self::Visitor(visitor) => visitor.unverified.clone(),
        };
        doubt.map_or(Ok(()), |doubt| Err(Error::new(Code::NotVerified, doubt).next(["api", "verify", "--help"])))
    }

    async fn probe(self, git: &Git, terms: &Terms) -> pb::LandProbe {
        let refused = |probe, refusal: Error| pb::LandProbe {
            refusal: Some(refusal.code),
            message: Some(refusal.message.clone()),
            ..probe
        };
        let repo = match self.open_base(git).await {
            Ok(repo) => repo,
            Err(refusal) => {
                let (branch, base_dir) = (self.source().branch(), self.base_dir().to_string_lossy().into_owned());
                return refused(pb::LandProbe { branch, base_dir, ..Default::default() }, refusal);
            }
        };
        let warnings = self.strayed(&repo).await.into_iter().collect();
        let probe = pb::LandProbe { warnings, ..workspace::probe_land(&repo, self.source(), terms.strategy).await };
        if terms.verified
            && probe.refusal.is_none()
            && let Err(refusal) = self.check_verified(repo.branch_tip(&probe.branch).await.ok().flatten().as_deref())
        {
            return refused(probe, refusal);
        }
        probe
    }

    /// Among several repositories, one with nothing to land is in nobody's way.
    fn is_idle(self, probe: &pb::LandProbe) -> bool {
        let is_spent = matches!(self, Self::Own(task, part) if task.workspace.spent.contains(&part.index));
        is_spent
            || probe.refusal() == Code::EmptyBranch
            || probe.ahead == Some(0) && probe.refusal() != Code::EmptyBranchDirtyWorktree
    }
}

pub(crate) async fn probe(git: &Git, subject: Subject<'_>, terms: &Terms) -> Result<pb::LandProbe> {
    let mut repos = Vec::new();
    for leg in subject.legs(terms)? {
        let probe = leg.probe(git, terms).await;
        let status = match probe.refusal {
            _ if leg.is_idle(&probe) => "skipped",
            Some(_) => "refused",
            None => "ready",
        };
        repos.push(pb::RepoProbe { name: leg.name(), status: status.to_owned(), probe: Some(probe) });
    }
    let first =
        ["refused", "ready", "skipped"].iter().find_map(|status| repos.iter().find(|repo| repo.status == *status));
    let first = first.and_then(|repo| repo.probe.clone()).unwrap_or_default();
    Ok(pb::LandProbe { repos: if subject.has_several() { repos } else { Vec::new() }, ..first })
}

struct Lander<'a> {
    node: &'a Node,
    git: &'a Git,
    request: &'a Request,
    subject: Subject<'a>,
    terms: &'a Terms,
}

pub(crate) async fn land(
    node: &Node,
    git: &Git,
    request: &Request,
    subject: Subject<'_>,
    terms: &Terms,
) -> Result<pb::Landed> {
    let lander = Lander { node, git, request, subject, terms };
    if subject.has_several() {
        lander.check_all().await?;
    }
    lander.go_on(Vec::new()).await
}

/// Goes on from a merge that was committed before a crash. One that was not is undone.
pub(crate) async fn recover(node: &Node, request: &Request, landing: Landing) -> Result<pb::Landed> {
    let Landing { task, terms, merge, visitor, mut done } = landing;
    let (git, own) =
        (node.git(&[]).await, if visitor.is_none() { Some(super::lock(node, task.as_str()).await?) } else { None });
    let subject =
        own.as_ref().map(|(own, _)| Subject::Own(own)).or(visitor.as_ref().map(|it| Subject::Visitor(&task, it)));
    let subject = subject.ok_or_else(|| Error::task_not_found(&task))?;
    let lander = Lander { node, git: &git, request, subject, terms: &terms };
    let leg = subject
        .legs(&terms)?
        .get(done.len())
        .copied()
        .ok_or_else(|| Error::internal("the journal names no repository"))?;
    let repo = leg.open_base(&git).await?;
    let base_lock = workspace::lock_for_landing(&repo).await;
    let Some(commit) = workspace::recover_merge(&repo, &merge).await? else {
        return lander.roll_back(Error::internal("the merge was cut short, and has been undone")).await;
    };
    drop(base_lock);
    done.push(landed_row(leg, &repo, &merge, commit).await);
    lander.go_on(done).await
}

async fn landed_row(leg: Leg<'_>, repo: &Repo, merge: &LandPlan, commit: String) -> RepoOutcome {
    let ahead = repo.ahead_behind(&merge.tip, &merge.base).await.ok().map(|(ahead, _)| ahead);
    RepoOutcome { landed_on: Some(merge.landed_on.clone()), ahead, commit: Some(commit), ..row(leg.name(), "landed") }
}

fn row(name: String, status: &str) -> RepoOutcome {
    RepoOutcome { name, status: Some(status.to_owned()), ..Default::default() }
}

fn failed_row(name: String, error: &Error) -> RepoOutcome {
    let status = match error.code() {
        Code::LandConflict => "conflict",
        Code::GitCommandFailed | Code::RpcError => "failed",
        _ => "refused",
    };
    RepoOutcome { code: Some(error.code), error: Some(error.message.clone()), ..row(name, status) }
}

impl Lander<'_> {
    /// A conflict is no reason to hold back the repositories before it.
    async fn check_all(&self) -> Result<()> {
        let (mut rows, mut first) = (Vec::new(), None);
        for pb::RepoProbe { name, status, probe } in probe(self.git, self.subject, self.terms).await?.repos {
            let probe = probe.unwrap_or_default();
            if status != "refused" || probe.refusal() == Code::LandConflict {
                rows.push(row(name, if status == "skipped" { "skipped" } else { "pending" }));
                continue;
            }
            let error = Error::new(probe.refusal(), probe.message()).files(probe.dirty_files);
            rows.push(failed_row(name.clone(), &error));
            first.get_or_insert(self.explain(error, probe.branch).with(|error| error.failed_repo = Some(name)));
        }
        first.map_or(Ok(()), |error| Err(error.with(|error| error.repos = rows)))
    }

    fn explain(&self, error: Error, branch: String) -> Error {
        match error.task(self.subject.id()).with(|error| error.branch = Some(branch)) {
            error if error.code() == Code::EmptyBranchDirtyWorktree => ask_to_commit(error, self.subject.id()),
            error => error,
        }
    }

    /// `done` has a row for each of the first few legs.
    async fn go_on(&self, mut done: Vec<RepoOutcome>) -> Result<pb::Landed> {
        let (legs, has_several) = (self.subject.legs(self.terms)?, self.subject.has_several());
        for (index, leg) in legs.iter().enumerate().skip(done.len()) {
            let probe = if has_several { leg.probe(self.git, self.terms).await } else { pb::LandProbe::default() };
            let landed_on = Some(probe.landed_on.clone()).filter(|branch| !branch.is_empty());
            let measured = |row| RepoOutcome { landed_on: landed_on.clone(), ahead: probe.ahead, ..row };
            if has_several && leg.is_idle(&probe) {
                done.push(measured(row(leg.name(), "skipped")));
                continue;
            }
            match self.merge(*leg, &done).await.map_err(|error| self.explain(error, leg.source().branch())) {
                Ok(row) => done.push(row),
                Err(mut error) => {
                    if has_several {
                        done.push(measured(failed_row(leg.name(), &error)));
                        done.extend(legs[index + 1..].iter().map(|later| row(later.name(), "pending")));
                        (error.repos, error.failed_repo) = (done, Some(leg.name()));
                    }
                    return self.roll_back(error).await;
                }
            }
        }
        let landed = self.finish(&legs, done).await?;
        let detail =
            serde_json::json!({"branch": landed.branch, "landedOn": landed.landed_on, "commit": landed.commit});
        self.node.plugins.announce(self.node, "task.landed", Some(self.subject.id()), detail);
        Ok(landed)
    }

    async fn merge(&self, leg: Leg<'_>, done: &[RepoOutcome]) -> Result<RepoOutcome> {
        let repo = leg.open_base(self.git).await?;
        let _base_lock = workspace::lock_for_landing(&repo).await;
        let merge = match workspace::plan_land(&repo, leg.source(), self.terms.strategy).await {
            Err(refusal) if matches!(refusal.code(), Code::EmptyBranch | Code::MissingRef) => {
                return Err(leg.strayed(&repo).await.into_iter().fold(refusal, Error::hint));
            }
            planned => planned?,
        };
        if self.terms.verified {
            leg.check_verified(Some(&merge.tip))?;
        }
        let landing = Landing {
            task: self.subject.id().clone(),
            terms: self.terms.clone(),
            merge: merge.clone(),
            visitor: if let Leg::Visitor(visitor) = leg { Some(visitor.clone()) } else { None },
            done: done.to_vec(),
        };
        let request = self.request.clone();
        self.node.store.write(move |tx| tx.journal(&request, &Operation::Land(landing))).await?;
        fail_point!("land.journalled");
        let commit = workspace::merge(&repo, &merge).await?;
        fail_point!("land.merged");
        Ok(landed_row(leg, &repo, &merge, commit).await)
    }

    /// No merge is half made, and those that are whole are skipped next time. So the same request may be tried afresh.
    async fn roll_back<T>(&self, cause: Error) -> Result<T> {
        let request = self.request.clone();
        self.node.store.write(move |tx| tx.unjournal(&request)).await.and(Err(cause))
    }

    async fn finish(&self, legs: &[Leg<'_>], mut rows: Vec<RepoOutcome>) -> Result<pb::Landed> {
        let Some((first, head)) = legs.iter().zip(&rows).find(|(_, row)| row.commit.is_some()) else {
            let error = Error::new(Code::EmptyBranch, "none of the repositories has a commit to land");
            return Err(error.task(self.subject.id()).with(|error| error.repos = rows));
        };
        let mut landed = pb::Landed {
            ok: true,
            task_id: self.subject.id().to_string(),
            branch: first.source().branch(),
            strategy: self.terms.strategy.into(),
            landed_on: head.landed_on().to_owned(),
            commit: head.commit().to_owned(),
            ..Default::default()
        };
        for (leg, row) in legs.iter().zip(&mut rows).rev() {
            let Ok(repo) = leg.open_base(self.git).await else { continue };
            landed.warnings.extend(leg.strayed(&repo).await);
            match *leg {
                Leg::Visitor(pb::Visitor { branch, machine, .. }) => {
                    let pb::Revision { name, commit } = branch.clone().unwrap_or_default();
                    // Asked to leave no branch, it still must not drop the commits that a squash did not take.
                    if !self.terms.delete_branch || self.terms.strategy == Strategy::Squash {
                        landed.local_branch = repo.keep_under_branch(&name, machine, &commit).await.ok();
                    }
                    landed.machine = Some(machine.clone());
                }
                Leg::Own(task, part) => {
                    let Terms { afterwards, delete_branch, .. } = *self.terms;
                    row.clearing =
                        Some(clearing::clear(self.node, self.git, task, part, afterwards, delete_branch).await);
                    landed.clearing.clone_from(&row.clearing);
                }
            }
        }
        Ok(pb::Landed { repos: if self.subject.has_several() { rows } else { Vec::new() }, ..landed })
    }
}

/// Clears up after `commit` has been landed on another machine.
pub(crate) async fn follow_up(node: &Node, git: &Git, task: &Task, commit: &str, terms: &Terms) -> Result<pb::Landed> {
    let part = task.parts()[0];
    let tip = Leg::Own(task, part).open_base(git).await?.branch_tip(&part.checkout.branch).await?;
    let reason = "its branch has moved on since the commit that was landed";
    let clearing = match tip.as_deref() == Some(commit) {
        true => clearing::clear(node, git, task, part, terms.afterwards, terms.delete_branch).await,
        false => pb::Clearing {
            worktree: Some(clearing::kept(reason)),
            branch_kept: terms.delete_branch.then(|| pb::BranchKept { reason: reason.to_owned() }),
            branch_anchor: None,
        },
    };
    Ok(pb::Landed { clearing: Some(clearing), ..Default::default() })
}
