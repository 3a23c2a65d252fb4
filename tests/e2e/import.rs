//! `rove import`, on files in the original's formats.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};

use rove_tests::*;

fn id(number: u32) -> String {
    format!("01JAAAAAAAAAAAAAAAAAAAAA{number:02}")
}

fn task(machine: &Machine, number: u32) -> Task {
    machine.task(&json!({"taskId": id(number)}))
}

fn record(machine: &Machine, number: u32, fields: Value) -> Value {
    let mut record = json!({
        "id": id(number), "title": format!("Task {number}"), "repo": machine.repo().path, "branch": "",
        "worktreePath": "", "kind": "task", "status": "backlog", "pinned": false,
        "createdAt": "2026-01-02T03:04:05.678Z", "updatedAt": "2026-01-03T00:00:00.000Z",
    });
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

/// With a branch of the same name, and a commit on that.
fn worktree(machine: &Machine, name: &str) -> Checkout {
    let worktree = machine.checkout(format!(".rove/worktrees/app-0123456789ab/{name}"));
    machine.repo().git(format!("worktree add --quiet -b {name} {worktree}"));
    worktree.commit(&format!("{name}.txt"), "work\n");
    worktree
}

fn save(machine: &Machine, tasks: &[Value]) {
    machine.write(".rove/tasks.json", json!({"version": 3, "tasks": tasks}).to_string());
}

#[test]
fn imported_tasks_keep_their_ids_and_files_and_can_be_sent_to_landed_and_deleted() {
    let here = Machine::new();
    let (otter, heron, notes) = (worktree(&here, "otter"), worktree(&here, "heron"), here.write("notes/a.md", ""));
    here.repo().git(format!("worktree remove {heron}"));
    here.repo().commit("later.txt", "later\n");
    let kept = json!({
        "title": "Fix the löwe", "branch": "otter", "worktreePath": otter.path, "status": "in_review", "pinned": true,
        "groupId": id(90), "prompt": "Fix it", "baseRef": "main", "report": {"summary": "Fixed"},
        "createdAt": "2026-01-02T03:04:05.678Z", "notes": "Mine", "todos": [{"text": "Read", "done": true}],
    });
    let folder = notes.parent().unwrap();
    let tasks = [
        record(&here, 1, json!({"parentTaskId": id(2), "sharesWorkspaceOf": id(2), "worktreePath": otter.path})),
        record(&here, 2, kept.clone()),
        record(&here, 3, json!({"kind": "main", "worktreePath": here.repo().path})),
        record(&here, 4, json!({"branch": "heron", "worktreePath": heron.path})),
        record(&here, 5, json!({"title": "Not begun", "scheduledStart": {"at": 1}})),
        record(&here, 6, json!({"kind": "dir", "repo": folder, "worktreePath": folder})),
    ];
    save(&here, &tasks);
    let files = || [here.home().join(".rove/tasks.json"), here.settings_file()].map(|file| fs::read(file).unwrap());
    let before = files();

    let planned = here.rove("import --dry-run").succeeds();
    assert_mentions(&planned, "Would import 6 of 6 tasks");
    assert_eq!((here.api("list").ok()["tasks"].take(), here.repo().worktree_count()), (json!([]), 2));
    let done = here.rove("import").succeeds();
    assert_eq!(done, planned.replace("Would import", "Imported"));
    assert_mentions(done, "not kept: scheduledStart");
    assert_eq!(files(), before);

    assert_has(&task(&here, 2).record(), kept);
    assert_has(&task(&here, 2).collect()["base"], json!({"ahead": 1, "behind": 1}));
    assert_has(&task(&here, 1).record(), json!({"parentTaskId": id(2), "sharesWorkspaceOf": id(2)}));
    for (number, folder) in [(2, otter.path.clone()), (5, task(&here, 5).worktree().path), (6, folder.into())] {
        task(&here, number).send("Go on");
        assert_eq!(task(&here, number).launch()["cwd"], json!(folder));
        task(&here, number).wait_for_turns(1);
    }
    task(&here, 4).api("ensure-worktree").ok();
    assert!(heron.has("heron.txt"));
    task(&here, 1).api("delete --wait").ok();
    task(&here, 2).api("land").ok();
    assert!(here.repo().has("otter.txt"));
    task(&here, 2).api("delete --wait").ok();
    task(&here, 6).api("delete --wait").ok();
    assert!(!otter.exists() && notes.exists());

    assert_mentions(here.rove("import").succeeds(), "Imported 0 of 6 tasks: 0 skipped, 6 imported earlier.");
    assert_eq!(here.listed("").each("id"), [id(4), id(5)]);
}

#[test]
fn what_cannot_be_imported_is_named_with_the_reason() {
    let here = Machine::new();
    assert_mentions(here.rove("import").output().exits(2).stderr, "tasks.json: there is no such file");
    let (adopted, plain) = (worktree(&here, "otter"), here.write("plain/file", ""));
    here.api("adopt --repo .").flag("worktree", adopted.path.display()).ok();
    let cases = [
        (json!({"id": "../up"}), "its id is not a ULID"),
        (json!({"repo": 7}), "its record cannot be read"),
        (json!({"repo": here.home().join("gone")}), "cannot open"),
        (json!({"deletion": {"phase": "queued"}}), "it was being deleted"),
        (json!({"workspace": {"backend": "layerfs"}}), "its files are in a layerfs workspace"),
        (json!({"branch": "gone", "worktreePath": here.home().join("gone")}), "neither its worktree nor its branch"),
        (json!({"branch": "main", "worktreePath": here.repo().path}), "is not a worktree of"),
        (json!({"branch": "otter", "worktreePath": plain.parent()}), "is not a worktree of"),
        (json!({"branch": "otter", "worktreePath": adopted.path}), "its folder already has the task"),
        (json!({"kind": "dir", "worktreePath": adopted.path}), "its folder already has the task"),
        (json!({"sharesWorkspaceOf": id(99)}), "it shares the folder of"),
    ];
    save(&here, &(0..).zip(&cases).map(|(number, case)| record(&here, number, case.0.clone())).collect::<Vec<_>>());
    here.write(".rove/notes.json", r#"{"version": 1, "notes": [{"id": 1}]}"#);
    here.write(".rove/gates.json", r#"{"version": 1, "gates": []}"#);
    here.set("experimental.autoStatus", "true");

    let said = here.rove("import").output().exits(3).stdout;

    for (reason, (_, expected)) in said.lines().skip(1).step_by(2).zip(&cases) {
        assert_mentions(reason, expected);
    }
    assert_mentions(&said, "Imported 0 of 11 tasks: 11 skipped");
    assert_mentions(&said, "no effect here: experimental.autoStatus.");
    assert_mentions(&said, "left as they are: field notes (notes.json).");
    for (text, why) in [(r#"{"version": 4, "tasks": []}"#, "its version is 4"), ("{\n\"version\": 3,", "line 2")] {
        here.write(".rove/tasks.json", text);
        assert_mentions(here.rove("import").output().exits(2).stderr, why);
    }
}

#[test]
fn half_an_emoji_or_a_bad_time_costs_no_task() {
    let here = Machine::new();
    let tasks = [record(&here, 1, json!({"title": "cut HALF", "createdAt": "soon"})), Value::Null];
    here.write(".rove/tasks.json", json!({"version": 3, "tasks": tasks}).to_string().replace("HALF", r"\ud83d"));

    let said = here.rove("import").output().exits(3).stdout;

    assert_mentions(&said, "its createdAt is not a time");
    assert_mentions(&said, "Skipped a record with no id");
    assert_eq!(task(&here, 1).get()["task"]["title"], "cut \u{fffd}");
}

#[test]
fn a_recorded_conversation_is_resumed() {
    for engine in ["claude", "codex"] {
        let here = Machine::new();
        let model = here.real_engines();
        // An engine that has really held the conversation, and then no record of it but the original's.
        let earlier = here.add(format!("--command {engine}"), "Remember the walrus");
        earlier.wait_for_state("turn_complete");
        let Value::Object(mut known) = earlier.get() else { panic!("not an object") };
        let (old, session) = (known["task"].take(), known["tabs"][0]["sessionId"].take());
        here.rove("reset --hard --yes").succeeds();
        let fields = json!({"vendor": engine, "branch": old["branch"], "worktreePath": old["worktreePath"]});
        save(&here, &[record(&here, 1, fields)]);
        let tabs = json!({"tabs": [{"kind": "engine", "id": "tab-1", "sessionId": session}]});
        here.set(&format!("terminalTabs.{}", id(1)), &tabs.to_string());

        here.rove("import").succeeds();

        assert_eq!(task(&here, 1).send("Which animal?")["resumed"], true, "{engine}");
        assert_mentions(model.wait_for_prompt("Which animal?"), "Remember the walrus");
    }
}

#[test]
fn a_running_original_is_named_and_keeps_its_files_and_sockets() {
    let here = Machine::new();
    save(&here, &[]);
    let original = here.command("sleep").words("600").spawn();
    let pid = original.pid().to_string();
    let files = ["daemon.pid", "pty.pid", "daemon.log", "pty.log", "pty-exits.json"];
    let files = files.map(|name| here.write(&format!(".rove/{name}"), &pid));
    let sockets = ["daemon.sock", "pty.sock"].map(|name| here.home().join(".rove").join(name));
    let listeners = sockets.each_ref().map(|socket| UnixListener::bind(socket).unwrap());

    here.task_at_rest();
    let named = format!("daemon (pid {pid}), PTY host (pid {pid})");
    assert_mentions(here.rove("import").output().exits(0).stderr, &named);
    assert_mentions(here.rove("doctor").output().stdout, &named);
    here.rove("reset --hard --yes").succeeds();

    assert!(process::is_alive(original.pid()));
    files.iter().for_each(|file| assert_eq!(fs::read_to_string(file).unwrap(), pid));
    for (socket, listener) in sockets.iter().zip(listeners) {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err(), "{socket:?} was dialled");
        let _client = UnixStream::connect(socket).unwrap();
        listener.accept().unwrap();
    }
    drop(original);
    assert_eq!(here.rove("import").output().exits(0).stderr, "");
}

#[test]
fn routines_and_backlogs_are_imported_once_and_keep_their_numbers_where_those_are_free() {
    let here = Machine::new();
    here.rove("plugin install kanban").succeeds();
    here.api("issue-create --repo . --title Ours").ok();
    save(&here, &[record(&here, 1, json!({"routine": {"automationId": "old-1"}}))]);
    let nightly = json!({
        "name": "Café", "repo": here.repo().path, "prompt": "Look", "schedule": "0 0 29 2 *", "enabled": true,
        "precheck": {"command": "true", "timeoutSeconds": 9}, "missedRunGraceMinutes": 5, "persistentSession": true,
        "sessionTaskId": id(1),
    });
    let mut saved = nightly.clone();
    saved["id"] = json!("old-1");
    let routines = json!({"version": 1, "automations": [saved, {"id": "old-2", "name": "Bad", "prompt": "x", "schedule": "soon"}]});
    here.write(".rove/automations.json", format!("\u{feff}{routines:#}").replace('\n', "\r\n"));
    let issues =
        json!([{"id": 1, "title": "Clash"}, {"id": 4, "title": "Kept", "status": "hold", "taskId": id(1)}, {}]);
    let repos = json!({"any key": {"repoRoot": here.repo().path, "nextId": 7, "issues": issues}});
    here.write(".rove/issues.json", json!({"version": 1, "repos": repos}).to_string());

    assert_mentions(here.rove("import --dry-run").succeeds(), "Would import 1 of 2 routines");
    assert_eq!(here.api("routine-list").ok()["automations"], json!([]));
    let said = here.rove("import").output().exits(3).stdout;
    ["is not five cron fields", "#1 is #7 here", "1 have no number"]
        .iter()
        .for_each(|part| assert_mentions(&said, part));
    let again = here.rove("import").output().exits(3).stdout;
    assert_mentions(again, "Imported 0 of 1 backlogs: 0 skipped, 1 imported earlier");

    let listed = here.api("routine-list").ok()["automations"].take();
    assert_has(&listed, json!([nightly]));
    assert_eq!(task(&here, 1).record()["routine"]["automationId"], listed[0]["id"]);
    let backlog = json!([{"id": 7, "title": "Clash"}, {"id": 4, "status": "hold", "taskId": id(1)}, {"title": "Ours"}]);
    assert_has(&here.api("issue-list --repo .").ok(), json!({"nextId": 8, "issues": backlog}));
}

#[test]
fn an_imported_task_gets_no_engine_and_keeps_its_worktree_while_the_original_runs() {
    let here = Machine::new();
    save(&here, &[record(&here, 1, json!({"branch": "otter", "worktreePath": worktree(&here, "otter").path}))]);
    let original = here.command("sleep").words("600").spawn();
    here.write(".rove/pty.pid", original.pid().to_string());
    here.rove("import").succeeds();
    let task = task(&here, 1);

    assert_mentions(&task.api("send --prompt Hello").fails("TASK_BUSY")["message"], "the original");
    task.api("tab-new --kind engine").fails("TASK_BUSY");
    here.api("add --no-worktree --prompt Hello").flag("parent", &task).fails("TASK_BUSY");
    assert!(task.diary("start").is_empty());
    for line in ["delete --cascade --wait", "remove-worktree"] {
        task.api(line).fails("TASK_BUSY");
    }

    drop(original);
    task.send("Hello");
    assert_eq!(task.prompts(1), ["Hello"]);
}
