//! Chooses the branch and the folder that an arriving checkout gets on this machine.

use rove_git::worktree::packed_checkout::{PackedCheckout, TargetPath};
use rove_git::worktree::{Reservation, ReserveRequest};

use crate::features::prelude::*;
use crate::model::TaskRepo;
use crate::tasks::worktree_root;

/// The branch keeps its name, unless a branch of that name holds other work here. Writes nothing.
pub(super) async fn choose(
    core: &Core,
    repo: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    packed: &PackedCheckout,
) -> Result<(TargetPath, Reservation)> {
    let (theirs, branch) = (part.checkout, part.checkout.branch.as_str());
    packed.verify(repo, &theirs.base_commit).await?;
    repo.check_branch_name(branch).await?;
    let settings = Settings::read(&core.home).await?;
    let user_home = core.environment(&[]).await.home();
    let worktrees_root = worktree_root::root(&core.home, &settings, repo.root(), &user_home)?;

    let tasks = core.store.tasks();
    let checkouts: Vec<_> = tasks.iter().flat_map(|task| task.parts()).map(|part| part.checkout.clone()).collect();
    let taken_paths: Vec<_> = checkouts.iter().map(|checkout| checkout.path.clone()).collect();
    let is_taken = checkouts.iter().any(|checkout| checkout.repo == repo.root() && checkout.branch == branch);

    let start = packed.base_in(repo, theirs).await;
    let unnamed = ReserveRequest::new(task.id.as_str(), &start, &worktrees_root, &taken_paths);
    let renamed = ReserveRequest { like: Some(branch), ..unnamed };
    let may_keep_name = !is_taken && packed.continues(repo, branch).await?;
    let reservation =
        match worktree::reserve(repo, ReserveRequest { branch: may_keep_name.then_some(branch), ..renamed }).await {
            Err(clash) if clash.code() == Code::InvalidBranch => worktree::reserve(repo, renamed).await?,
            reserved => reserved?,
        };
    let target_path = TargetPath {
        checkout: reservation.checkout.clone(),
        former_tip: repo.branch_tip(&reservation.checkout.branch).await?,
        tip: packed.tip.clone(),
        checkpoints_of: Some(task.id.clone()),
    };
    Ok((target_path, reservation))
}
