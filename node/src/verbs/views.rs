//! The reads of a task's worktree.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rove_proto::pb::{self, DiffScope};
use rove_proto::{Code, Error, Result};

use super::Call;
use crate::git::Repo;
use crate::model::{Part, Task};
use crate::task;
use crate::task::plan::PartPlan;
use crate::workspace::confined::InnerPath;
use crate::workspace::diff::{Comparison, Fork};
use crate::workspace::listing;

const MAX_PREVIEW_BYTES: usize = 5 << 20;

/// One of a task's repositories.
struct Viewed {
    task: Arc<Task>,
    index: usize,
    is_on_disk: bool,
}

impl Viewed {
    async fn new(task: Arc<Task>, index: usize) -> Self {
        let is_on_disk = match task.parts()[index].folder() {
            Some(folder) => tokio::fs::try_exists(folder).await.unwrap_or(true),
            None => false,
        };
        Self { task, index, is_on_disk }
    }

    /// The one that `repo` names, or else the first.
    async fn find(call: &Call, id: &str, repo: Option<&str>) -> Result<Self> {
        let task = task::find(call.node, id)?;
        let index = task::parts_named(&task, repo)?[0].index;
        Ok(Self::new(task, index).await)
    }

    fn part(&self) -> Part<'_> {
        self.task.parts()[self.index]
    }

    fn base(&self) -> Option<&str> {
        Some(self.part().checkout.base_commit.as_str()).filter(|commit| !commit.is_empty())
    }

    fn folder(&self) -> Result<&Path> {
        self.part().folder().filter(|_| self.is_on_disk).ok_or_else(|| task::no_worktree(&self.task))
    }

    async fn open(&self, call: &Call) -> Result<Repo> {
        Repo::open(&call.git().await, self.folder()?).await
    }

    /// `None` for a folder of the user's that no branch can be compared with.
    async fn plan(&self, call: &Call) -> Result<Option<PartPlan>> {
        let part = self.part();
        let repo = Repo::open(&call.git().await, &part.checkout.repo).await?;
        match self.task.has_base() {
            true => PartPlan::new(call.node, &repo, &self.task, part, &call.caller).await.map(Some),
            false => Ok(PartPlan::of_folder(repo).await),
        }
    }

    async fn diff(&self, call: &Call) -> Result<pb::RepoDiff> {
        let mut diff = pb::RepoDiff { name: self.part().name.to_owned(), ..Default::default() };
        let add = |diff: &mut pb::RepoDiff, (files, is_cut): (Vec<_>, bool)| {
            diff.files.extend(files);
            diff.truncated = diff.truncated.or(is_cut.then_some(true));
        };
        match self.plan(call).await {
            Ok(Some(planned)) => {
                add(&mut diff, Comparison::committed(&planned.holder, planned.range().await?).files().await?);
                let PartPlan { plan, warnings, .. } = planned;
                diff.base = Some(plan.target.base.name);
                diff.tip = Some(plan.tip);
                diff.base_tip = Some(plan.target.commit);
                diff.conflicts = plan.conflicts.unwrap_or_default();
                diff.upstream = plan.upstream;
                diff.warnings = warnings;
            }
            Ok(None) => {}
            Err(cause) if cause.code() == Code::TransferFailed => return Err(cause),
            Err(cause) => diff.warnings.push(format!("no commit is listed: {cause}")),
        }
        if self.is_on_disk {
            let worktree = self.open(call).await?;
            let uncommitted = Comparison::with_files(&worktree, None, self.base()).await?;
            add(&mut diff, uncommitted.files().await?);
            diff.warnings.extend(uncommitted.warning);
        }
        Ok(diff)
    }
}

pub(super) async fn files(call: Call, request: pb::WorktreeFilesRequest) -> Result<pb::WorktreeFilesReply> {
    let viewed = Viewed::find(&call, &request.task_id, request.repo.as_deref()).await?;
    listing::files(&viewed.open(&call).await?).await
}

pub(super) async fn refs(call: Call, request: pb::WorktreeRefsRequest) -> Result<pb::WorktreeRefsReply> {
    let viewed = Viewed::find(&call, &request.task_id, request.repo.as_deref()).await?;
    listing::refs(&viewed.open(&call).await?).await
}

pub(super) async fn file(call: Call, request: pb::WorktreeFileRequest) -> Result<pb::WorktreeFileReply> {
    let (viewed, path) = (Viewed::find(&call, &request.task_id, request.repo.as_deref()).await?, request.path);
    let file = InnerPath::parse(&path)?.read(viewed.folder()?, MAX_PREVIEW_BYTES).await?;
    let file = file.ok_or_else(|| Error::new(Code::BadArgs, format!("the worktree has no file {path:?}")))?;
    if request.refuse_ignored {
        InnerPath::parse(&path)?.refuse_if_ignored(&viewed.open(&call).await?, viewed.base()).await?;
    }
    let mime = mime_of(&file.real_path).ok_or_else(|| {
        Error::new(Code::NotPreviewable, format!("{path:?} is not Markdown, HTML, an image or a PDF"))
            .hint("worktree-diff-file shows any text file.")
    })?;
    if file.size > MAX_PREVIEW_BYTES as u64 {
        let message = format!("{path:?} has {} bytes, and the limit is {MAX_PREVIEW_BYTES}", file.size);
        return Err(Error::new(Code::TooLarge, message));
    }
    let (size, base64) = (file.bytes.len() as u64, BASE64_STANDARD.encode(file.bytes));
    Ok(pb::WorktreeFileReply { path, mime: mime.to_owned(), size, base64 })
}

fn mime_of(path: &Path) -> Option<&'static str> {
    Some(match path.extension()?.to_ascii_lowercase().to_str()? {
        "md" | "markdown" => "text/markdown",
        "html" | "htm" => "text/html",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "pdf" => "application/pdf",
        _ => return None,
    })
}

pub(super) async fn diff(call: Call, request: pb::WorktreeDiffRequest) -> Result<pb::WorktreeDiffReply> {
    let (task, mut repos) = (task::find(call.node, &request.task_id)?, Vec::new());
    for part in task::parts_named(&task, request.repo.as_deref())? {
        let viewed = Viewed::new(task.clone(), part.index).await;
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

pub(super) async fn diff_file(call: Call, request: pb::WorktreeDiffFileRequest) -> Result<pb::WorktreeDiffFileReply> {
    let viewed = Viewed::find(&call, &request.task_id, request.repo.as_deref()).await?;
    let path = InnerPath::parse(&request.path)?;
    let fork = match (request.scope(), &request.base) {
        (DiffScope::Task, Some(base)) => {
            Some(Fork::from(&viewed.open(&call).await?, base).await?.ok_or_else(|| {
                let error =
                    Error::new(Code::BadRef, format!("{base:?} names no commit that shares the task's history"));
                error.next(["api", "worktree-refs", "--task-id", &request.task_id])
            })?)
        }
        (_, Some(_)) => return Err(Error::usage(Code::BadFlag, "worktree-diff-file", "--base goes with --scope task")),
        (DiffScope::Working, None) => None,
        (scope, None) => {
            let planned = viewed.plan(&call).await?.ok_or_else(|| {
                Error::new(Code::BadRef, "the worktree has no base to be compared with")
                    .hint("Use --scope working, or --scope task with --base.")
            })?;
            let name = planned.plan.target.base.name.clone();
            if scope == DiffScope::Branch || !viewed.is_on_disk {
                let comparison = Comparison::committed(&planned.holder, planned.range().await?);
                let shown = comparison.preview(&path, request.ignore_whitespace).await?;
                let tip = Some(planned.plan.tip.clone());
                return Ok(pb::WorktreeDiffFileReply { path: request.path, base: Some(name), tip, ..shown });
            }
            Some(Fork { name, commit: planned.fork_of_worktree(viewed.part()).await? })
        }
    };
    let (base, commit) = fork.map(|fork| (fork.name, fork.commit)).unzip();
    let worktree = viewed.open(&call).await?;
    let shown = Comparison::with_files(&worktree, commit, viewed.base())
        .await?
        .preview(&path, request.ignore_whitespace)
        .await?;
    if request.refuse_ignored && shown.kind() != pb::PreviewKind::Diff {
        path.refuse_if_ignored(&worktree, viewed.base()).await?;
    }
    Ok(pb::WorktreeDiffFileReply { path: request.path, base, ..shown })
}
