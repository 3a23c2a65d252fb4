use super::worktree_views::ViewedRepo;
use crate::api::verbs::prelude::*;

pub(crate) async fn worktree_diff(call: Call, request: pb::WorktreeDiffRequest) -> Result<pb::WorktreeDiffReply> {
    let task = tasks::find(call.core, &request.task_id)?;
    let mut repos = Vec::new();
    for part in tasks::parts_named(&task, request.repo.as_deref())? {
        let viewed = ViewedRepo::new(task.clone(), part.index).await;
        let diff = viewed.diff(&call).await?;
        if repos.is_empty() && diff.tip.is_none() {
            viewed.folder()?;
        }
        repos.push(diff);
    }
    let first = if repos.len() > 1 { repos[0].clone() } else { repos.remove(0) };
    let pb::RepoDiff { base, files, truncated, tip, base_tip, conflicts, upstream, mut warnings, .. } = first;
    for other in repos.iter().skip(1).filter(|other| !other.files.is_empty()) {
        warnings.push(format!("{} has changes too, which are listed in `repos`", other.name));
    }
    Ok(pb::WorktreeDiffReply { base, files, truncated, tip, base_tip, conflicts, upstream, warnings, repos })
}
