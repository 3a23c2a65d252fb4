use rove_proto::is_longer_than;

use crate::api::verbs::prelude::*;
use crate::model::Checklist;

const MAX_ITEMS: usize = 100;
const MAX_ITEM_CHARS: usize = 500;
const MAX_NOTES_CHARS: usize = 20_000;

pub(crate) async fn todo(call: Call, request: pb::TodoRequest) -> Result<pb::TodoReply> {
    let usage = |code, message| Error::usage(code, "todo", message);
    let id = request.task_id.as_deref();
    let id = id.ok_or_else(|| usage(Code::MissingTarget, "todo needs --task-id, unless it runs inside a task"))?;
    if request.edit.is_some() != request.text.is_some() {
        return Err(usage(Code::BadFlag, "--edit and --text go together"));
    }
    if request.notes.is_some() && request.clear_notes {
        return Err(usage(Code::BadFlag, "give only one of --notes and --clear-notes"));
    }
    let task = call.core.store.task(id)?;
    if request == (pb::TodoRequest { task_id: request.task_id.clone(), ..Default::default() }) {
        return Ok(reply(id, &task.checklist));
    }
    let write = move |tx: &mut Tx<'_>| {
        let list = apply(tx.task(&task.id)?.checklist.clone(), request).map_err(|error| error.task(&task.id))?;
        let reply = reply(task.id.as_str(), &tx.update_task(&task.id, |task| task.checklist = list)?.checklist);
        tx.answer(&call.request, reply)
    };
    call.core.store.write(write).await
}

fn apply(mut list: Checklist, request: pb::TodoRequest) -> Result<Checklist> {
    if let Some(text) = &request.add {
        if list.items.len() >= MAX_ITEMS {
            return Err(Error::new(Code::TodoLimit, format!("the task has {MAX_ITEMS} to-dos already")));
        }
        list.added += 1;
        list.items.push(pb::TodoItem { id: format!("t{}", list.added), text: one_line(text)?, done: false });
    }
    for (id, done) in [(&request.check, true), (&request.uncheck, false)] {
        if let Some(id) = id {
            item(&mut list, id)?.done = done;
        }
    }
    if let Some(id) = &request.edit {
        item(&mut list, id)?.text = one_line(request.text())?;
    }
    if let Some(id) = &request.remove {
        item(&mut list, id)?;
        list.items.retain(|item| item.id != *id);
    }
    if is_longer_than(request.notes(), MAX_NOTES_CHARS) {
        return Err(Error::new(Code::NotesTooLong, format!("the notes are over {MAX_NOTES_CHARS} characters")));
    }
    let notes = request.notes.or(request.clear_notes.then(String::new));
    Ok(Checklist { notes: notes.unwrap_or(list.notes), ..list })
}

fn item<'a>(list: &'a mut Checklist, id: &str) -> Result<&'a mut pb::TodoItem> {
    let found = list.items.iter_mut().find(|item| item.id == id);
    found.ok_or_else(|| Error::new(Code::TodoNotFound, format!("the task has no to-do {id:?}")))
}

fn one_line(text: &str) -> Result<String> {
    match title::flatten(text) {
        None => Err(Error::new(Code::TodoEmpty, "the to-do's text is blank")),
        Some(line) if is_longer_than(&line, MAX_ITEM_CHARS) => {
            Err(Error::new(Code::TodoTooLong, format!("the to-do's text is over {MAX_ITEM_CHARS} characters")))
        }
        Some(line) => Ok(line),
    }
}

fn reply(task: &str, list: &Checklist) -> pb::TodoReply {
    pb::TodoReply {
        ok: true,
        task_id: task.to_owned(),
        notes: list.notes.clone(),
        todos: list.items.clone(),
        done: list.items.iter().filter(|item| item.done).count() as u32,
        total: list.items.len() as u32,
    }
}
