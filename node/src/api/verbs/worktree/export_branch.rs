use rove_git::worktree::sandboxed;

use crate::api::verbs::prelude::*;

pub(crate) async fn export_branch(call: Call, request: pb::ExportBranchRequest) -> Result<pb::ExportBranchReply> {
    let task = tasks::find(call.core, &request.task_id)?;
    if task.sandbox_dir().is_none() {
        let message = "the task has no sandbox, so its branch is in the repository already";
        return Err(Error::new(Code::ExportUnsupported, message).task(&task.id));
    }
    let (owner, _lock) = tasks::lock(call.core, task.workspace.owner.as_ref().unwrap_or(&task.id).as_str()).await?;
    let git = call.git().await;
    let checkout = owner.checkout();
    let repo = Repo::open(&git, &checkout.repo).await?;
    let folder = owner.folder().ok_or_else(|| tasks::no_worktree(&owner))?;
    let commit = sandboxed::export(&repo, checkout).await.map_err(|error| error.task(&task.id))?;
    let mut warnings: Vec<_> = worktree::stray_warning(&repo, checkout, true).await.into_iter().collect();
    if worktree::changes(&git, folder).await.is_some_and(|changes| changes != pb::Changes::default()) {
        warnings.push("the sandbox has uncommitted changes, which stay there".to_owned());
    }
    let (workspace_task_id, branch) = (owner.id.to_string(), checkout.branch.clone());
    Ok(pb::ExportBranchReply { task_id: request.task_id, workspace_task_id, branch, commit, warnings })
}
