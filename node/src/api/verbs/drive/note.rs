use crate::api::verbs::prelude::*;
use crate::model::Note;

const MAX_CHARS: usize = 1_000;

pub(crate) async fn note(call: Call, request: pb::NoteRequest) -> Result<pb::NoteReply> {
    check_length("note", "text", Some(&request.text), MAX_CHARS)?;
    let text = title::flatten(&request.text).ok_or_else(|| Error::usage(Code::BadFlag, "note", "--text is blank"))?;
    let task = call.core.store.task(&request.task_id)?;
    let (repo, repo_id) = (task.project().to_owned(), task.repo_id.clone());
    let note = Note { repo, repo_id, text, task: task.id.clone(), at: time::now() };
    let (machine, request) = (call.machine, call.request);
    let file = move |tx: &mut Tx<'_>| {
        let note = notes::view(&(tx.add_note(&note)?, note));
        tx.answer(&request, pb::NoteReply { ok: true, note: Some(pb::FieldNote { machine, ..note }) })
    };
    let reply = call.core.store.write(file).await?;
    call.core.store.announce("note.filed", Some(&task.id), json!(reply.note.as_ref().map(rove_proto::json::value)));
    Ok(reply)
}
