//! The commands that add, prompt, interrupt, verify, move and delete tasks.

use super::{act, confirm, items, page, submit, text, warnings};
use crate::tui::dialog::{Dialog, Field, Form};
use crate::tui::prelude::*;

const DEFAULT_ENGINE: &str = "default";

fn machine_of(task: &pb::Task) -> &str {
    task.machine.as_deref().unwrap_or("local")
}

fn aliases(app: &App) -> impl Iterator<Item = String> {
    app.fleet.machines.iter().map(|machine| machine.alias.clone()).chain(["auto".to_owned()])
}

pub(super) fn add(app: &mut App) {
    let like = app.current().map(|(_, task)| task).filter(|task| !task.scratch());
    let (repo, machine) = like.map_or((".", "local"), |task| (task.repo.as_str(), machine_of(task)));
    let fields = vec![
        Field::lines("Prompt"),
        Field::line("Repository", repo),
        Field::choice("Engine", vec![DEFAULT_ENGINE.to_owned()], ""),
        Field::choice("Machine", aliases(app).collect(), machine),
        Field::choice("Count", (1..=10).map(|count| count.to_string()).collect(), ""),
    ];
    let origin = like.filter(|task| task.machine.is_some()).cloned();
    let add = move |app: &mut App, form: Form| {
        let [prompt, repo, engine, machine, count] = std::array::from_fn(|index| form.value(index));
        let elsewhere = origin.as_ref().filter(|task| task.repo == repo && machine_of(task) != machine);
        let repo = elsewhere.and_then(|task| app.fleet.portable_repo(task)).map_or(repo, str::to_owned);
        let engine = Some(engine).filter(|it| it != DEFAULT_ENGINE);
        let count = count.parse::<u32>().ok().filter(|it| *it > 1);
        let params = json!({
            "repo": repo, "command": engine, "count": count, "start": prompt.is_empty(), "prompt": prompt,
            "engine-there": machine != "local", "machine": machine,
        });
        app.toast("", "Adding…", None);
        submit(app, form, "add", params, added);
    };
    app.open(Dialog::Form(Form::new("New task", fields, add)));
    app.call("engine-list", json!({}), |app, listed| {
        let forms = app.dialogs.iter_mut().filter_map(|it| if let Dialog::Form(form) = it { Some(form) } else { None });
        for field in forms.flat_map(|form| &mut form.fields).filter(|field| field.choices == [DEFAULT_ENGINE]) {
            let engines = listed.iter().flat_map(|listed| items(&listed["engines"]));
            field.choices.extend(engines.map(|it| text(&it["id"]).to_owned()));
        }
    });
}

fn added(app: &mut App, reply: Value) {
    let made: Vec<_> =
        [&reply].into_iter().chain(items(&reply["tasks"])).filter_map(|it| it["taskId"].as_str()).collect();
    if let Some(first) = made.first().filter(|_| !app.is_in_terminal()) {
        app.select(first.to_string(), None);
    }
    app.toast("done", format!("Added {}", made.len()), warnings(&reply));
    let failures: Vec<_> = items(&reply["failures"]).map(|it| text(&it["error"]["message"]).to_owned()).collect();
    if !failures.is_empty() {
        page(app, "Some attempts failed", failures);
    }
}

pub(super) fn send(app: &mut App, task: pb::Task) {
    let fields =
        vec![Field::lines("Prompt"), Field::choice("When", ["now", "after this turn"].map(String::from).into(), "")];
    let title = format!("Send to {}", task.title);
    let send = move |app: &mut App, form: Form| {
        let params = json!({"task-id": task.id, "prompt": form.value(0), "queue": form.value(1) != "now"});
        submit(app, form, "send", params, |app, reply| match reply["delivered"] == true {
            true => app.toast("done", "Sent", warnings(&reply)),
            false if reply["queued"] == true => app.toast("needs_input", "The prompt is queued", warnings(&reply)),
            false => app.toast("error", "The prompt was not delivered", warnings(&reply)),
        });
    };
    app.open(Dialog::Form(Form::new(title, fields, send)));
}

pub(super) fn interrupt(app: &mut App, task: pb::Task) {
    act(app, "interrupt", json!({"task-id": task.id}), |app, reply| {
        let outcome = if reply["interrupted"] == true { "Interrupted" } else { "Nothing was interrupted" };
        app.toast("", outcome, warnings(&reply));
    });
}

pub(super) fn verify(app: &mut App, task: pb::Task) {
    let title =
        if task.group_id.is_some() { "Verify the whole round".to_owned() } else { format!("Verify {}", task.title) };
    let verify = move |app: &mut App, form: Form| {
        let alone = task.group_id.is_none().then_some(&task.id);
        // Without a command, the repository's check runs.
        let command = Some(form.value(0)).filter(|line| !line.trim().is_empty());
        let params = json!({"task-id": alone, "group": task.group_id, "command": command});
        app.toast("", "Verifying…", None);
        submit(app, form, "verify", params, |app, reply| {
            let mut lines = Vec::new();
            for result in items(&reply["results"]).chain(items(&reply["unreachable"])) {
                let outcome =
                    result["passed"].as_bool().map_or("not run", |passed| if passed { "passed" } else { "failed" });
                let title = app.fleet.get(text(&result["taskId"])).map_or("", |(_, task)| &task.title);
                let caveat = if result["dirty"] == true { " (with uncommitted files)" } else { "" };
                lines.push(format!("=== {outcome}: {title}{caveat}"));
                let output = items(&result["tail"]).chain([&result["error"]]);
                lines.extend(output.filter_map(Value::as_str).map(str::to_owned));
            }
            page(app, "Verified, best first", lines);
        });
    };
    app.open(Dialog::Form(Form::new(title, vec![Field::line("Command", "")], verify)));
}

pub(super) fn relocate(app: &mut App, task: pb::Task) {
    let title = format!("Move {}", task.title);
    let others = aliases(app).filter(|alias| alias != machine_of(&task)).collect();
    let relocate = move |app: &mut App, form: Form| {
        let params = json!({"task-id": task.id, "to": form.value(0)});
        app.toast("", "Moving…", None);
        submit(app, form, "move", params, |app, reply| {
            app.toast("done", format!("It is on {}", text(&reply["to"])), warnings(&reply))
        });
    };
    let about = "Its engine is stopped here, and started there.".to_owned();
    app.open(Dialog::Form(Form { about, ..Form::new(title, vec![Field::choice("To", others, "")], relocate) }));
}

pub(super) fn delete(app: &mut App, task: pb::Task) {
    let question = format!("Delete {:?}, with its terminals and its worktree? Its branch stays.", task.title);
    confirm(app, question, move |app| {
        act(app, "delete", json!({"task-id": task.id, "wait": true}), move |app, reply| {
            match reply["status"] == pb::DeleteStatus::Removed.name() {
                true => app.toast("done", format!("Deleted {}", task.title), warnings(&reply)),
                false => page(app, "It is not gone yet", format!("{reply:#}").lines().map(str::to_owned).collect()),
            }
        });
    });
}
