use crate::api::verbs::Project;
use crate::api::verbs::prelude::*;

pub(crate) async fn note_list(call: Call, request: pb::NoteListRequest) -> Result<pb::NoteListReply> {
    let project = find_project(&call, &request.repo).await?;
    let notes = notes::about(call.core, &project.root, project.id.as_deref()).into_iter();
    let notes = notes.map(|note| pb::FieldNote { machine: call.machine.clone(), ..note }).collect();
    let is_own_hub = call.machine.is_none();
    let elsewhere = call.core.store.memory.shared_notes.about(project.id.as_deref().filter(|_| is_own_hub));
    Ok(pb::NoteListReply { notes, elsewhere, unreachable: Vec::new() })
}

/// The repository, or the plain folder of a `dir` task, which can have notes too.
pub(crate) async fn find_project(call: &Call, repo: &str) -> Result<Project> {
    let refusal = match call.project(repo).await {
        Err(refusal) if refusal.code() == Code::RepoUnresolvable => refusal,
        found => return found,
    };
    let path = Path::new(call.caller.cwd.as_deref().unwrap_or("/")).join(repo);
    let root = tokio::fs::canonicalize(path).await.ok();
    let root = root.filter(|root| {
        call.core.store.tasks().iter().any(|task| task.project() == root)
            || !notes::about(call.core, root, None).is_empty()
    });
    root.map(|root| Project { root, id: None }).ok_or(refusal)
}
