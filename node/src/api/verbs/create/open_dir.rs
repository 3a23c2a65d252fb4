use rove_git::worktree::Checkout;
use rove_proto::pb::{OpenDirReply, OpenDirRequest, TaskKind};

use crate::api::verbs::prelude::*;
use crate::tasks::{shared_folder, view};

pub(crate) async fn open_dir(call: Call, request: OpenDirRequest) -> Result<OpenDirReply> {
    let core = call.core;
    let folder = find_folder(&call, &request).await?;
    if let Some((_, repo)) = Repo::around(&call.git().await, &folder).await {
        repos::renamed::follow(core, &repo).await?;
    }
    let engine = Catalog(&Settings::read(&core.home).await?).default_for(&folder)?.pin(None, None)?;
    let name = title::flatten(&folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy());
    let name = name.unwrap_or_else(|| title::PLACEHOLDER.to_owned());
    // A worktree is deleted with its task, so a folder inside one gets no independent task.
    let (new, _keeps_folder) = match repos::task_around(core, &folder).await? {
        Some((owner, _)) if !request.scratch => {
            let row = view::task(&*tasks::find(core, owner.id.as_str())?, call.machine.as_deref());
            return Ok(OpenDirReply { task_id: row.id.clone(), created: false, task: Some(row) });
        }
        Some((owner, top)) => {
            let (mut sharer, guard) =
                shared_folder::shared_child(core, &call.git().await, &owner, name, engine).await?;
            let is_first_part = tokio::fs::canonicalize(&owner.checkout().path).await.is_ok_and(|first| first == top);
            let subpath = folder.strip_prefix(&top).ok().filter(|below| is_first_part && *below != Path::new(""));
            sharer.workspace.subpath = subpath.map(Path::to_owned);
            (Task { scratch: true, ..sharer }, Some(guard))
        }
        None => {
            let workspace = Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder(folder.clone()));
            let new = Task::new(ids::fresh(), name, workspace, engine);
            (Task { kind: TaskKind::Dir, scratch: request.scratch, ..new }, None)
        }
    };

    let open = move |tx: &mut Tx<'_>| {
        let stands_for_it = |task: &Task| {
            task.kind == TaskKind::Dir && !task.scratch && !task.is_being_deleted() && task.checkout().path == folder
        };
        let found = tx.tasks_where(stands_for_it).into_iter().next().filter(|_| !new.scratch);
        let created = found.is_none();
        let task = found.map_or_else(|| tree::insert(tx, new), Ok)?;
        let row = view::task(&task, call.machine.as_deref());
        tx.answer(&call.request, OpenDirReply { task_id: row.id.clone(), created, task: Some(row) })
    };
    core.store.write(open).await
}

/// Resolves links, so that a folder has one task whichever path names it.
async fn find_folder(call: &Call, request: &OpenDirRequest) -> Result<PathBuf> {
    let path = match &request.path {
        Some(path) => repos::path(path, &call.caller)?,
        // The user's home is not used, since an engine is told to trust the folder that it starts in.
        None if request.scratch => {
            let folder = call.core.home.state("scratch");
            tokio::fs::create_dir_all(&folder).await.describe(format_args!("make {}", folder.display()))?;
            folder
        }
        None => return Err(Error::usage(Code::MissingFlag, "open-dir", "open-dir needs --path or --scratch")),
    };
    // Appending `.` makes this fail for a file.
    let found = async { tokio::fs::metadata(path.join(".")).await.and(tokio::fs::canonicalize(&path).await) };
    let bad = |why: String| Error::usage(Code::BadFlag, "open-dir", format!("cannot open {}: {why}", path.display()));
    let folder = found.await.map_err(|cause| bad(cause.to_string()))?;
    if folder.to_str().is_some() { Ok(folder) } else { Err(bad("its real name is not UTF-8".to_owned())) }
}
