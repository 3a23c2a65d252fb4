use std::path::Path;

use prost::Message;
use rove_proto::{Code, Error, Result, json, pb, time};
use serde_json::json;

use super::{Call, Project, check_length};
use crate::model::Note;
use crate::notes;
use crate::store::Tx;
use crate::task::title;

const MAX_CHARS: usize = 1_000;

pub(super) async fn file(call: Call, request: pb::NoteRequest) -> Result<pb::NoteReply> {
    check_length("note", "text", Some(&request.text), MAX_CHARS)?;
    let text = title::flatten(&request.text).ok_or_else(|| Error::usage(Code::BadFlag, "note", "--text is blank"))?;
    let task = call.node.store.task(&request.task_id)?;
    let (repo, repo_id) = (task.project().to_owned(), task.repo_id.clone());
    let note = Note { repo, repo_id, text, task: task.id.clone(), at: time::now() };
    let (machine, request) = (call.machine, call.request);
    let file = move |tx: &mut Tx<'_>| {
        let note = notes::view(&(tx.add_note(&note)?, note));
        let reply = pb::NoteReply { ok: true, note: Some(pb::FieldNote { machine, ..note }) };
        tx.settle(&request, &Ok(reply.encode_to_vec().into())).map(|()| reply)
    };
    let reply = call.node.store.write(file).await?;
    call.node.plugins.announce(call.node, "note.filed", Some(&task.id), json!(reply.note.as_ref().map(json::value)));
    Ok(reply)
}

pub(super) async fn list(call: Call, request: pb::NoteListRequest) -> Result<pb::NoteListReply> {
    let project = subject(&call, &request.repo).await?;
    let notes = notes::about(call.node, &project.root, project.id.as_deref()).into_iter();
    let notes = notes.map(|note| pb::FieldNote { machine: call.machine.clone(), ..note }).collect();
    let is_own_hub = call.machine.is_none();
    let elsewhere = call.node.shared_notes.about(project.id.as_deref().filter(|_| is_own_hub));
    Ok(pb::NoteListReply { notes, elsewhere, unreachable: Vec::new() })
}

pub(super) async fn delete(call: Call, request: pb::NoteDeleteRequest) -> Result<pb::NoteDeleteReply> {
    let (project, id) = (subject(&call, &request.repo).await?, u64::from(request.id.unsigned_abs()));
    let deleted = notes::about(call.node, &project.root, project.id.as_deref()).iter().any(|note| note.id == id);
    if deleted {
        call.node.store.write(move |tx| tx.remove_notes([id])).await?;
    }
    Ok(pb::NoteDeleteReply { deleted })
}

/// The repository, or the plain folder of a `dir` task, which can have notes too.
async fn subject(call: &Call, repo: &str) -> Result<Project> {
    let refusal = match call.project(repo).await {
        Err(refusal) if refusal.code() == Code::RepoUnresolvable => refusal,
        found => return found,
    };
    let path = Path::new(call.caller.cwd.as_deref().unwrap_or("/")).join(repo);
    let root = tokio::fs::canonicalize(path).await.ok();
    let root = root.filter(|root| {
        call.node.store.tasks().iter().any(|task| task.project() == root)
            || !notes::about(call.node, root, None).is_empty()
    });
    root.map(|root| Project { root, id: None }).ok_or(refusal)
}
