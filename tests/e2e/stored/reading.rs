//! Starts two machines on a fixture's stores, and asks them for all that those hold.

use std::fs;
use std::path::Path;

use rove_tests::*;

use super::dump::{load, open, texts};
use super::{STORES, fleet_folder};

/// Their records change at the start, when the work that was cut short is finished or undone.
const UNFINISHED: [&str; 4] = ["Removing", "Adding", "Landing", "Moving"];

/// The replies, by what was asked. No worktree exists, so they hold only what was stored.
pub(super) fn read_back(fixture: &Path) -> Value {
    let here = Machine::new();
    let far = here.neighbour("b");
    let machines = json!({"b": {"via": far.entry_command()}, "c": {"via": here.neighbour("c").entry_command()}});
    here.set("machines", &machines.to_string());
    here.set("github.pollSeconds", "0");
    let machine = |name| if name == "here" { &here } else { &far };
    for (name, store) in STORES {
        load(machine(name), store, &fs::read_to_string(fixture.join(format!("{name}-{store}.sql"))).unwrap());
    }
    let before = [&here, &far].map(stored_tasks);
    here.rove("daemon start").succeeds();
    here.wait_until_online(&far);
    // Each of these rows has to be understood before it can go.
    let cut_short = "operations WHERE kind IN ('add', 'land')";
    for (machine, store, rows) in
        [(&here, "node", cut_short), (&far, "node", "outbox"), (&here, "hub", "operations WHERE kind = 'move'")]
    {
        wait::until(&format!("nothing is left in {rows}"), || {
            texts(&open(machine, store), &format!("SELECT record FROM {rows}")).is_empty()
        });
    }

    let mut replies = json!({});
    for (machine, tasks) in [&here, &far].into_iter().zip(&before) {
        let alias = if machine.name() == "here" { "local" } else { "b" };
        for stored in tasks {
            let ask = |line: &str| here.api(line).flag("machine", alias).flag("task-id", stored["id"].text());
            let own = |line: &str| machine.api(line).flag("task-id", stored["id"].text()).ok();
            let (title, mut got) = (stored["title"].text(), own("get-task"));
            replies[format!("{alias} {title} {}", stored["id"].text())] = json!({
                "task": got["task"].take(),
                "tabs": got["tabs"].take(),
                "deliveries": ask("deliveries").ok()["deliveries"],
                "gates": own("gates --status all")["gates"],
                "turns": own("agent-turns --since-days 36500")["turns"],
            });
            match title {
                "Busy" => replies["queue"] = ask("queue-list").ok()["items"].take(),
                "Owner" => {
                    let again = here.api("note --text 'Tests need TZ=UTC' --idempotency-key noted");
                    replies["repeated"] = again.flag("task-id", stored["id"].text()).ok();
                }
                _ => {}
            }
        }
    }
    replies["active"] = here.api("list").ok()["activeTaskId"].take();
    replies["drained"] = here.machines().row("alias", "c")["drained"].clone();
    replies["work"] = here.api("work-queue").ok()["queues"].take();
    replies["landing"] = here.api("land-queue").ok()["queues"].take();
    replies["notes"] = here.api("note-list --repo .").ok()["notes"].take();
    replies["routines"] = here.api("routine-list").ok()["automations"].take();
    let runs = |id| here.api("routine-runs").flag("id", id).ok();
    replies["runs"] = replies["routines"].each("id").into_iter().map(runs).collect();
    here.rove("plugin install kanban").succeeds();
    replies["issues"] = here.api("issue-list --repo .").ok()["issues"].take();
    let events = here.api("events").output().exits(0).json_lines();
    assert!(events.len() > before[0].len(), "{events:?}");

    for (machine, tasks) in [&here, &far].into_iter().zip(before) {
        assert_rewritten_whole(machine, tasks);
    }
    serde_json::from_str(&replies.to_string().replace(fleet_folder(&here), "/FLEET")).unwrap()
}

fn stored_tasks(machine: &Machine) -> Vec<Value> {
    let records = texts(&open(machine, "node"), "SELECT record FROM tasks ORDER BY id");
    let tasks = records.iter().map(|record| serde_json::from_str::<Value>(record).unwrap());
    tasks.filter(|task| !UNFINISHED.contains(&task["title"].text())).collect()
}

/// A field that this build no longer knows would be gone once it has saved the record, even if no reply shows it.
fn assert_rewritten_whole(machine: &Machine, before: Vec<Value>) {
    for mut task in before.into_iter().filter(|task| task["kind"] != "main") {
        machine.api("todo --notes Rewritten").flag("task-id", task["id"].text()).ok();
        task["checklist"]["notes"] = json!("Rewritten");
        task.as_object_mut().unwrap().remove("updated_at");
        // The letter that waited in the other machine's outbox has reached it since.
        if task["title"] == "Boss" && task["supervision"]["letters"] == json!([]) {
            task["supervision"].as_object_mut().unwrap().remove("letters");
            task["supervision"]["unsent"]["held"] = json!([{"tab": "tab-1"}]);
        }
        let after = stored_tasks(machine).into_iter().find(|after| after["id"] == task["id"]);
        assert_has(&after.unwrap(), task);
    }
}
