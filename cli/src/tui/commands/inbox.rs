//! The Inbox menu: lists what needs a person, and answers or dismisses it.

use super::{act, confirm, page, submit, warnings};
use crate::tui::dialog::{DETAIL_CHARS, Dialog, Field, Form, MenuEntry};
use crate::tui::prelude::*;

const NO_OPTION: &str = "none of these";

pub(super) fn entries(app: &App) -> Vec<MenuEntry> {
    let entry = |item: &pb::InboxItem| {
        let title = app.fleet.get(&item.task_id).map_or("A routine", |(_, task)| &task.title);
        let item = item.clone();
        MenuEntry { label: title.to_owned(), detail: detail(&item), action: Box::new(|app| attend(app, item)) }
    };
    app.fleet.inbox().into_iter().map(entry).collect()
}

fn detail(item: &pb::InboxItem) -> String {
    [Some(item.state.replace('_', " ")), item.note.clone()].into_iter().flatten().collect::<Vec<_>>().join(": ")
}

fn attend(app: &mut App, item: pb::InboxItem) {
    let summary = app.fleet.get(&item.task_id).map(|(summary, _)| summary);
    let gate = summary.and_then(|summary| summary.gates.iter().find(|gate| gate.id == item.gate_id())).cloned();
    if summary.is_some() {
        app.select(item.task_id.clone(), Some(item.tab_id.clone()));
    }
    match (gate, item.run_id.clone().or(item.delivery_id.clone())) {
        (Some(gate), _) => ask(app, gate),
        (None, Some(id)) => {
            let question = format!("{}: {}\nTake it out of the Inbox?", item.state.replace('_', " "), item.note());
            confirm(app, question, move |app| act(app, "attention-dismiss", json!({"delivery": id}), |_, _| {}));
        }
        (None, None) if rove_proto::is_longer_than(&detail(&item), DETAIL_CHARS) => {
            page(app, item.state.replace('_', " "), vec![item.note().to_owned()])
        }
        (None, None) => {}
    }
}

fn ask(app: &mut App, gate: pb::Gate) {
    let label = |option: &pb::GateOption| {
        format!("{}{}", option.label, if option.key == gate.recommend() { " (recommended)" } else { "" })
    };
    let choices: Vec<_> = gate.options.iter().map(label).chain([NO_OPTION.to_owned()]).collect();
    let chosen = gate.options.iter().position(|option| option.key == gate.recommend()).unwrap_or(0);
    let listed = gate.options.iter().map(|option| format!("  - {}", label(option)));
    let about =
        [gate.question.clone()].into_iter().chain(listed).chain(gate.context.clone()).collect::<Vec<_>>().join("\n");
    let fields = vec![Field { chosen, ..Field::choice("Answer", choices, "") }, Field::lines("Note")];
    let answer = move |app: &mut App, form: Form| {
        let option = gate.options.get(form.fields[0].chosen).map(|option| &option.key);
        let params = json!({"gate": gate.id, "option": option, "text": form.value(1)});
        submit(app, form, "gate-answer", params, |app, reply| match reply["delivered"] == true {
            true => app.toast("done", "Answered", None),
            false => app.toast("needs_input", "The answer is kept for its next prompt", warnings(&reply)),
        });
    };
    app.open(Dialog::Form(Form { about, ..Form::new("A decision", fields, answer) }));
}
