use rove_git::worktree::confined::InnerPath;
use rove_git::worktree::diff::{Comparison, MergeBase};

use super::worktree_views::ViewedRepo;
use crate::api::verbs::prelude::*;

pub(crate) async fn worktree_diff_file(
    call: Call,
    request: pb::WorktreeDiffFileRequest,
) -> Result<pb::WorktreeDiffFileReply> {
    let viewed = ViewedRepo::find(&call, &request.task_id, request.repo.as_deref()).await?;
    let path = InnerPath::parse(&request.path)?;
    let fork = match (request.scope(), &request.base) {
        (pb::DiffScope::Task, Some(base)) => {
            let unknown = Error::new(Code::BadRef, format!("{base:?} names no commit that shares the task's history"));
            let unknown = unknown.next(["api", "worktree-refs", "--task-id", &request.task_id]);
            Some(MergeBase::from(&viewed.open(&call).await?, base).await?.ok_or(unknown)?)
        }
        (_, Some(_)) => return Err(Error::usage(Code::BadFlag, "worktree-diff-file", "--base goes with --scope task")),
        (pb::DiffScope::Working, None) => None,
        (scope, None) => {
            let planned = viewed.plan(&call).await?.ok_or_else(|| {
                Error::new(Code::BadRef, "the worktree has no base to be compared with")
                    .hint("Use --scope working, or --scope task with --base.")
            })?;
            let name = planned.plan.target.base.name.clone();
            if scope == pb::DiffScope::Branch || !viewed.is_on_disk {
                let comparison = Comparison::committed(&planned.holder, planned.range().await?);
                let shown = comparison.preview(&path, request.ignore_whitespace).await?;
                let tip = Some(planned.plan.tip.clone());
                return Ok(pb::WorktreeDiffFileReply { path: request.path, base: Some(name), tip, ..shown });
            }
            Some(MergeBase { name, commit: planned.fork_of_worktree(viewed.part()).await? })
        }
    };
    let (base, commit) = fork.map(|fork| (fork.name, fork.commit)).unzip();
    let worktree = viewed.open(&call).await?;
    let comparison = Comparison::with_files(&worktree, commit, viewed.base()).await?;
    let shown = comparison.preview(&path, request.ignore_whitespace).await?;
    if request.refuse_ignored && shown.kind() != pb::PreviewKind::Diff {
        path.refuse_if_ignored(&worktree, viewed.base()).await?;
    }
    Ok(pb::WorktreeDiffFileReply { path: request.path, base, ..shown })
}
