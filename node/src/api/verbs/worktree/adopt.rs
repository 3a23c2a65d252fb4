use rove_git::worktree::linked;

use super::discover_adoptable::{adoptable, known_folders};
use crate::api::verbs::prelude::*;
use crate::tasks::repos::project;
use crate::tasks::view;

pub(crate) async fn adopt(call: Call, request: pb::AdoptRequest) -> Result<pb::AdoptReply> {
    let core = call.core;
    let given = repos::path(&request.worktree, &call.caller)?;
    let path = tokio::fs::canonicalize(&given).await.unwrap_or(given);
    let (repo, found) = adoptable(&call, &request.repo).await?;
    let refuse = |why: &str| {
        let error = Error::new(Code::BadArgs, format!("cannot adopt {}: {why}", path.display()));
        let machine = call.machine.iter().flat_map(|alias| ["--machine", alias]);
        error.next(["api", "discover-adoptable", "--repo", &request.repo].into_iter().chain(machine))
    };
    let taken = refuse("it belongs to a task already");
    let Some((worktree, head)) = found.worktrees.into_iter().find(|(worktree, _)| worktree.root() == path) else {
        if let Some((owner, _)) = repos::task_around(core, &path).await? {
            return Err(refuse(&format!("it belongs to a task already, {}", owner.id)).task(&owner.id));
        }
        return Err(if path == repo.root() {
            refuse("it is the repository's primary checkout")
        } else if known_folders(&call).await?.contains(&path) {
            taken
        } else {
            refuse(&format!("it is not a readable worktree of {}", repo.root().display()))
        });
    };

    let settings = Settings::read(&core.home).await?;
    let engine = match &request.command {
        Some(command) => Catalog(&settings).resolve(command),
        None => Catalog(&settings).default_for(repo.root()),
    };
    let engine = engine?.pin(None, None)?;
    let folder_name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = [request.title.as_deref().unwrap_or_default(), &folder_name].into_iter().find_map(title::flatten);
    let checkout = linked::describe(&repo, &worktree, head, request.branch).await?;
    if !project::is_scratch(&core.home, repo.root()) {
        project::save(core, &repo).await?;
    }
    let workspace = Workspace::new(Backend::Worktree, WorkspaceState::OnDisk, checkout);
    let new = Task::new(ids::fresh(), name.unwrap_or_else(|| title::PLACEHOLDER.to_owned()), workspace, engine);
    let new = Task { repo_id: repo.id().await, ..new };

    let add_once = move |tx: &mut Tx<'_>| {
        if !tx.tasks_where(|task| task.checkout().path == path).is_empty() {
            return Err(taken);
        }
        let row = view::task(&*tx.put_task(new)?, call.machine.as_deref());
        tx.answer(&call.request, pb::AdoptReply { task_id: row.id.clone(), task: Some(row) })
    };
    core.store.write(add_once).await
}
