//! The UI's commands. One table gives the keys, the palette and the help.

mod inbox;
mod landing;
mod tabs;
mod tasks;

use super::dialog::{Dialog, Form, Menu, MenuEntry};
use super::pager::Pages;
use crate::support::output::command_line;
use crate::tui::prelude::*;

pub(super) use self::landing::ReviewedCommits;
pub(super) use self::tabs::enter;

pub(super) struct Command {
    pub key: char,
    name: &'static str,
    work: Handler,
}

enum Handler {
    Anywhere(fn(&mut App)),
    OnTask(fn(&mut App, pb::Task)),
}

const fn anywhere(key: char, name: &'static str, work: fn(&mut App)) -> Command {
    Command { key, name, work: Handler::Anywhere(work) }
}

const fn on_task(key: char, name: &'static str, work: fn(&mut App, pb::Task)) -> Command {
    Command { key, name, work: Handler::OnTask(work) }
}

pub(super) static COMMANDS: [Command; 22] = [
    anywhere('n', "New task or round", tasks::add),
    on_task('s', "Send a prompt", tasks::send),
    on_task('i', "Interrupt the turn", tasks::interrupt),
    on_task('d', "Diff against the base", landing::diff),
    on_task('v', "Verify, with its round", tasks::verify),
    on_task('l', "Land it here", landing::land),
    on_task('m', "Move to another machine", tasks::relocate),
    on_task('x', "Delete the task", tasks::delete),
    anywhere('b', "Inbox", |app| app.open(Dialog::Menu(Menu::new("Inbox", inbox::entries)))),
    anywhere('a', "Answer an agent's question", |app| app.dialogs.extend(app.questions.pop_front().map(Dialog::Form))),
    on_task('r', "Start or resume its engine", tabs::revive),
    on_task('t', "New shell, as a child task", tabs::shell),
    on_task('|', "Split to the right", |app, task| tabs::split(app, task, "right")),
    on_task('-', "Split downwards", |app, task| tabs::split(app, task, "down")),
    on_task('w', "Close the pane or the tab", tabs::close),
    anywhere('o', "Next pane", tabs::next_pane),
    on_task(']', "Next tab", |app, task| tabs::turn(app, task, 1)),
    on_task('[', "Previous tab", |app, task| tabs::turn(app, task, -1)),
    anywhere('z', "Zoom into the terminal", tabs::zoom),
    anywhere(':', "Palette of commands and tasks", |app| app.open(Dialog::Menu(Menu::new("Palette", palette)))),
    anywhere('?', "Help", help),
    anywhere('q', "Quit; engines go on", |app| app.has_quit = true),
];

const OTHER_KEYS: [(&str, &str); 5] = [
    ("Enter", "Into the terminal"),
    ("Ctrl-]", "Back to the list"),
    ("↑ ↓ j k", "Choose a task"),
    ("PgUp", "Scrollback; also the wheel"),
    ("drag", "Copy text"),
];

impl Command {
    pub(super) fn run(&self, app: &mut App) {
        match (&self.work, app.current().map(|(_, task)| task.clone())) {
            (Handler::Anywhere(work), _) => work(app),
            (Handler::OnTask(work), Some(task)) => work(app, task),
            (Handler::OnTask(_), None) => app.toast("", "No task is selected", None),
        }
    }
}

fn help(app: &mut App) {
    let commands = COMMANDS.iter().map(|it| format!("{:7} {}", it.key, it.name));
    let cells: Vec<_> = OTHER_KEYS.iter().map(|(key, name)| format!("{key:7} {name}")).chain(commands).collect();
    let (left, right) = cells.split_at(cells.len().div_ceil(2));
    let rows = left.iter().zip(right.iter().map(String::as_str).chain([""]));
    page(app, "Help", rows.map(|(left, right)| format!("{left:36}{right}")).collect());
}

fn palette(app: &App) -> Vec<MenuEntry> {
    let command = |it: &'static Command| MenuEntry {
        label: it.name.to_owned(),
        detail: it.key.into(),
        action: Box::new(|app| it.run(app)),
    };
    let task = |(_, task): (_, &pb::Task)| {
        let (id, detail) = (task.id.clone(), format!("{} {}", task.machine.as_deref().unwrap_or("local"), task.branch));
        MenuEntry { label: task.title.clone(), detail, action: Box::new(|app| app.select(id, None)) }
    };
    let tasks = app.fleet.rows.iter().filter_map(|row| app.fleet.get(row.task_id()?));
    COMMANDS.iter().map(command).chain(tasks.map(task)).collect()
}

fn page(app: &mut App, title: impl Into<String>, lines: Vec<String>) {
    app.open(Dialog::Pager { title: title.into(), text: Pages::of(&lines) });
}

fn confirm(app: &mut App, question: String, action: impl FnOnce(&mut App) + Send + 'static) {
    app.open(Dialog::Confirm { question: Pages::of(&[question]), action: Box::new(action) });
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn warnings(reply: &Value) -> Option<String> {
    let texts = items(&reply["warnings"]).chain([&reply["reason"], &reply["worktree"]["reason"]]);
    Some(texts.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
}

fn explain(error: &Error) -> Vec<String> {
    let next = (!error.next_command_args.is_empty())
        .then(|| format!("Next: rove {:.500}", command_line(&error.next_command_args)));
    let lines = error.message.lines().map(str::to_owned);
    lines.chain(error.files.iter().cloned()).chain(error.hint.clone()).chain(next).collect()
}

/// Calls a verb, and shows its refusal if there is one.
fn act(app: &App, verb: &'static str, params: Value, then: impl FnOnce(&mut App, Value) + Send + 'static) {
    app.call(verb, params, move |app, outcome| match outcome {
        Ok(reply) => then(app, reply),
        Err(error) => page(app, format!("{verb} failed"), explain(&error)),
    });
}

/// The same for a form, which after a refusal comes back with all that was typed into it.
fn submit(
    app: &App,
    form: Form,
    verb: &'static str,
    mut params: Value,
    then: impl FnOnce(&mut App, Value) + Send + 'static,
) {
    params["idempotency-key"] = form.key.as_str().into();
    app.call(verb, params, move |app, outcome| match outcome {
        Ok(reply) => then(app, reply),
        Err(error) => app.open(Dialog::Form(Form { error: Some(explain(&error).join("\n")), ..form })),
    });
}
