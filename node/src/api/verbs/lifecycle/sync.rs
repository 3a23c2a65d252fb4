use rove_proto::pb::{RepoOutcome, SyncReply, SyncRequest};

use crate::api::verbs::prelude::*;
use crate::model::TaskRepo;
use crate::tasks::{landing, plan, syncing};

pub(crate) async fn sync(call: Call, request: SyncRequest) -> Result<SyncReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let git = call.git().await;
    tasks::require_own_branch(&task)?;
    let mut parts = tasks::parts_named(&task, request.repo.as_deref())?;
    // A repository whose worktree has been removed needs no sync.
    parts.retain(|part| part.folder().is_some());
    if parts.is_empty() {
        return Err(tasks::no_worktree(&task));
    }

    let (mut repos, mut warnings, mut failure) = (Vec::new(), Vec::new(), None);
    for part in parts {
        let base_ref = Some(part.checkout.base_ref.clone());
        let mut row = RepoOutcome { name: part.name.to_owned(), base_ref, ..Default::default() };
        let outcome = sync_one(&call, &git, &task, part, &mut row).await;
        if matches!(outcome, Ok(false)) {
            warnings.extend(other_branch(&git, part).await);
        }
        repos.push(match outcome {
            Ok(current) => RepoOutcome { ok: Some(true), already_current: Some(current), ..row },
            Err(error) => {
                let row =
                    RepoOutcome { ok: Some(false), code: Some(error.code), error: Some(error.message.clone()), ..row };
                failure.get_or_insert((part.name, error));
                row
            }
        });
    }
    let has_merged = repos.iter().any(|repo| repo.already_current == Some(false));
    if has_merged
        && !workspace::holds(&task, call.caller.cwd.as_deref()).await
        && let Err(busy) = landing::require_rest(call.core, &task, &call.caller, Duration::ZERO).await
    {
        warnings.push(format!("{}, and its files have changed under it", busy.message));
    }
    let already_current = repos.iter().all(RepoOutcome::already_current);
    let has_several = !task.workspace.extras.is_empty();
    let base_ref = repos[0].base_ref().to_owned();
    repos.retain(|_| has_several);
    match failure {
        None => Ok(SyncReply { base_ref, already_current, repos, warnings }),
        Some((name, error)) => {
            let failed_repo = has_several.then(|| name.into());
            Err(error.task(&task.id).with(|error| (error.repos, error.failed_repo) = (repos, failed_repo)))
        }
    }
}

/// Returns whether the branch was already current. If the recorded base is gone, or is a commit and so never
/// moves, the merged branch becomes the new base.
async fn sync_one(call: &Call, git: &Git, task: &Task, part: TaskRepo<'_>, row: &mut RepoOutcome) -> Result<bool> {
    let repo = Repo::open(git, &part.checkout.repo).await?;
    let given = call.caller.target(task.id.as_str(), part.index);
    let target = plan::target(call.core, &repo, task, part, given).await?;
    row.base_ref = Some(target.base.name.clone());
    let base = syncing::with_earlier_squash(&repo, task, part, target.base.clone()).await?;
    let outcome = syncing::sync(call.core, &call.request, &task.id, &repo, part.checkout, &base).await;
    let has_merged =
        outcome.as_ref().map_or_else(|error| error.code() == Code::SyncConflict, |was_current| !was_current);
    let is_new_base = match target.is_successor {
        // The old base stays if its work is missing, so that `land` can still warn about bringing that work along.
        true => !worktree::lacks_changes_of(&repo, &target.commit, &part.checkout.base_commit).await,
        false => has_merged,
    };
    if given.is_none() && target.base.name != part.checkout.base_ref && is_new_base {
        let index = part.index;
        call.core.store.update_task(&task.id, move |task| task.rebase(index, target.base.name)).await?;
    }
    outcome
}

async fn other_branch(git: &Git, part: TaskRepo<'_>) -> Option<String> {
    let repo = Repo::open(git, &part.checkout.repo).await.ok()?;
    let (_, head) = worktree::tips(&repo, &repo, part.checkout).await;
    Some(format!("the worktree is on {}, which got the merge in place of {}", head?, part.checkout.branch))
}
