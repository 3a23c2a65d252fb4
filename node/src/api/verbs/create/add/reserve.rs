//! Finds a branch and a folder for each attempt, and makes its task.

use rove_git::worktree::{Reservation, ReserveRequest};
use rove_os::sandbox::SandboxDir;

use super::engines::AttemptDraft;
use super::origin::{WorktreeSource, with_help};
use super::other_repos;
use super::spec::{NewTask, WorktreeSpec};
use crate::api::verbs::prelude::*;
use crate::model::{ExtraRepo, Sandbox};
use crate::tasks::{sandbox, worktree_root};

pub(super) struct Reserver<'a> {
    pub call: &'a Call,
    pub task: &'a NewTask<'a>,
    pub spec: &'a WorktreeSpec<'a>,
    pub settings: &'a Settings,
    pub source: &'a WorktreeSource,
    pub title: Option<String>,
    pub sandbox: Option<Sandbox>,
}

impl Reserver<'_> {
    /// The names stay taken for as long as `reservations` lives.
    pub(super) async fn reserve(
        &self,
        drafts: &[AttemptDraft],
        reservations: &mut Vec<Reservation>,
    ) -> Result<Vec<Task>> {
        let Self { call, spec, source, title, .. } = self;
        let total = self.task.round.as_ref().map_or(1, |round| round.size);
        let repo: &Repo = &source.repo;
        if let Some(branch) = spec.branch {
            repo.check_branch_name(branch).await.map_err(with_help)?;
            if let Some(tip) = spec.provenance.and_then(|it| it.branch_tip.as_ref()) {
                repo.copy_branch(branch, tip).await?;
            }
        }
        let (start, repo_id) = tokio::join!(source.start_point(spec.base), repo.id());
        let start = start?;
        let worktrees_root = worktree_root::root(&call.core.home, self.settings, repo.root(), &call.user_home())?;
        let taken_paths: Vec<PathBuf> =
            call.core.store.tasks().iter().flat_map(|it| it.parts()).map(|it| it.checkout.path.clone()).collect();
        let others = other_repos::find(call, spec, repo).await?;
        let mut tasks = Vec::new();
        for AttemptDraft { number, pin, .. } in drafts {
            let given = spec.remote_agent.map(|agent| &agent.task_id);
            let given = given.or(self.task.policy().map(|policy| &policy.task_id));
            let given = given.or(self.task.job_start.and_then(|start| start.task_ids.get(*number as usize - 1)));
            let id: TaskId = given.map_or_else(ids::fresh, |id| id.as_str().into());
            let request = ReserveRequest {
                title: title.as_deref(),
                task_id: id.as_str(),
                // Other machines cannot see which names are taken here, and all may push to one remote.
                number: (total > drafts.len()).then_some(*number),
                branch: spec.branch,
                like: None,
                worktree_name: spec.folder_name,
                start: &start,
                worktrees_root: &worktrees_root,
                taken_paths: &taken_paths,
            };
            let mut reservation = worktree::reserve(repo, request).await?;
            if self.sandbox.is_some() {
                reservation.checkout.path = SandboxDir::new(&sandbox::folder(&call.core.home).await?, &id).work();
            }
            if source.original.is_some() && !reservation.new_branch {
                let message = format!("a fork needs a new branch, and {} exists", reservation.checkout.branch);
                return Err(Error::new(Code::InvalidBranch, message));
            }
            let mut extras = Vec::new();
            for other in &others {
                let worktrees_root =
                    &worktree_root::root(&call.core.home, self.settings, other.repo.root(), &call.user_home())?;
                let like = Some(reservation.checkout.branch.as_str());
                let request = ReserveRequest { like, start: &other.start, worktrees_root, ..request };
                let held = worktree::reserve(&other.repo, request).await?;
                let state = WorkspaceState::Cutting { new_branch: held.new_branch };
                extras.push(ExtraRepo { name: other.name.clone(), checkout: held.checkout.clone(), state });
                reservations.push(held);
            }
            let state = WorkspaceState::Cutting { new_branch: reservation.new_branch };
            let can_be_renamed = spec.branch.is_none() && others.is_empty() && self.sandbox.is_none();
            let workspace = Workspace {
                named: spec.folder_name.is_some(),
                branch_awaits_title: title.is_none() && can_be_renamed,
                subpath: source.subpath.clone().filter(|_| self.sandbox.is_none()),
                sandbox: self.sandbox.clone(),
                fork_of: source.original.as_ref().map(|(original, _)| original.id.clone()),
                extras,
                came_from: source.came_from(spec.provenance),
                agent_host: spec.remote_agent.map(|agent| agent.agent_host.clone()),
                ..Workspace::new(Backend::Worktree, state, reservation.checkout.clone())
            };
            let title = title.as_deref().unwrap_or(title::PLACEHOLDER);
            let title = if total > 1 { format!("{title} #{number}/{total}") } else { title.to_owned() };
            tasks.push(Task {
                repo_id: repo_id.clone(),
                parent: source.parent.as_ref().map(|parent| parent.id.clone()),
                ..Task::new(id, title, workspace, pin.clone())
            });
            reservations.push(reservation);
        }
        Ok(tasks)
    }
}
