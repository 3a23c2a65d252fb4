//! Text goes only into a composer that is open and empty, and is never anything but text.

use rove_tests::*;

use crate::real_engines::{said, wait_for_answer};

fn attach(here: &Machine, task: &Task, shown: &str) -> Terminal {
    let terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for(shown);
    terminal
}

fn attention(here: &Machine) -> Value {
    here.api("context --repo .").ok()["attention"].take()
}

#[track_caller]
fn wait_for_row(here: &Machine, state: &str) -> Value {
    wait::until_ok(|| {
        let rows = attention(here);
        rows.items().iter().find(|row| row["state"] == state).cloned().ok_or_else(|| format!("no {state} in {rows}"))
    })
}

/// A `send` from something that is not a person.
fn send_as_task(task: &Task, prompt: &str) -> Value {
    task.api("send --plain").env("ROVE_TASK_ID", &task.id).env("ROVE_TAB_ID", "tab-1").prompt(prompt).ok()
}

/// What the unit tests hold of each engine's guards and screens, tried on the real one. It has to be at rest.
pub(crate) fn confirm_on_real_engine(here: &Machine, task: &Task, model: &MockModel, engine: &str) {
    let hears = |sent: Value, part: &str| {
        assert_has(&sent, json!({"delivered": true, "turnStarted": true}));
        let request = model.wait_for_prompt(part);
        task.wait_for_state("turn_complete");
        request
    };
    for (prompt, part) in [
        ("\x1b!touch ran-a", "!touch ran-a"),
        ("\x1b[0m\u{200b}!touch ran-b", "!touch ran-b"),
        ("\u{feff}\n\t!touch ran-c", "!touch ran-c"),
        ("\x01\u{a0}/clear now-d", "/clear now-d"),
        ("/cl\u{200b}ear now-e", "now-e"),
    ] {
        hears(task.send(prompt), part);
    }
    assert_eq!(task.worktree().status(), "");

    let file = here.write("private.txt", "the canary\n");
    let path = file.display();
    hears(send_as_task(task, &format!("@{path} a,@{path} \u{200b}@{path} \\@{path} peer-f")), "peer-f");
    hears(send_as_task(task, &path.to_string()), "private.txt");
    let earlier = hears(task.send("Anything attached?"), "Anything attached?")["earlier"].take();
    assert!(!earlier.text().contains("the canary") && !earlier.text().contains("tagged_files"), "{earlier}");
    if engine == "claude" {
        hears(task.send(&format!("Read @{path} own-g")), "own-g");
        assert_mentions(&hears(task.send("And now?"), "And now?")["earlier"], "the canary");
    }

    let mut person = attach(here, task, "Heard:");
    person.press("half a line");
    person.wait_for("half a line");
    assert_has(&task.send("Held back"), json!({"queued": true, "delivered": false}));
    person.press(&"\x7f".repeat("half a line".len()));
    wait_for_answer(task, "Heard: Held back");

    let (command, menu) = match engine {
        "claude" => ("/model", "Select model"),
        "codex" => ("/new", "Where should"),
        "copilot" | "opencode" => ("/model", "Search"),
        "gemini" => ("/model", "Remember model"),
        "kimi" => ("/model", "Select a model"),
        _ => ("/model", "Model Name"),
    };
    person.press(command);
    person.wait_for(command);
    assert_has(&task.send("Past the menu"), json!({"queued": true}));
    person.press("\r");
    person.wait_for(menu);
    task.api("send --prompt 'Into the menu'").fails("AWAITING_PERMISSION");
    assert_mentions(person.screen(), menu);
    person.press("\x1b");
    wait_for_answer(task, "Heard: Past the menu");
}

fn real_task(here: &Machine, engine: &str) -> Task {
    let task = here.add(format!("--command {engine}"), "\x1b[1m!touch ran-first");
    wait_for_answer(&task, "Heard: !touch ran-first");
    task
}

#[test]
fn claude_takes_text_only_as_text() {
    let here = Machine::new();
    let model = here.real_engines();
    confirm_on_real_engine(&here, &real_task(&here, "claude"), &model, "claude");
}

#[test]
fn codex_takes_text_only_as_text() {
    let here = Machine::new();
    let model = here.real_engines();
    confirm_on_real_engine(&here, &real_task(&here, "codex"), &model, "codex");
}

#[test]
fn a_prompt_that_scrolls_claudes_composer_is_submitted() {
    let here = Machine::new();
    let model = here.real_engines();
    let task = real_task(&here, "claude");
    let mut person = attach(&here, &task, "Heard:");
    person.resize(40, 24);
    person.press("Mine");
    person.wait_for("Mine");
    person.press("\r");
    wait_for_answer(&task, "Heard: Mine");

    assert_has(&task.send(&("word ".repeat(140) + "\nthe very end")), json!({"delivered": true}));

    model.wait_for_prompt("the very end");
    task.wait_for_state("turn_complete");

    // An interrupt puts the prompt back, where it scrolls again.
    task.send(&format!("hold: silently\n{}", "word ".repeat(140)));
    model.wait_for_prompt("hold: silently");
    task.api("interrupt").ok();
    task.wait_for_state("idle");
    assert_has(&task.send("Something else"), json!({"delivered": true}));
    wait_for_answer(&task, "Heard: Something else");
}

#[test]
fn claude_takes_prompts_in_its_mode_for_screen_readers() {
    let here = Machine::new();
    here.real_engines();
    here.write(".claude/settings.json", json!({"axScreenReader": true}).to_string());
    let task = real_task(&here, "claude");

    task.send("Second");

    wait_for_answer(&task, "Heard: Second");
}

#[test]
fn a_dispatcher_is_told_of_a_report_that_stays_missing() {
    let here = Machine::new();
    let boss = here.task_at_rest();

    let worker = boss.dispatch("--repo . --expect-report");

    let told = boss.prompts(3).remove(2);
    assert!(told.starts_with("[ROVE REPORT]") && told.contains("missing"), "{told}");
    assert_mentions(&told, worker.deliveries()[0]["id"].text());
}

#[test]
fn nothing_that_rove_has_started_passes_for_a_person() {
    let here = Machine::new();
    let model = here.real_engines();
    let task = real_task(&here, "claude");
    let file = here.write("private.txt", "the canary\n");
    let send = |word: &str| format!("rove api send --task-id {task} --plain --prompt '@{} {word}'", file.display());
    let other = here.task_at_rest();

    other.api("verify").flag("command", send("checked")).ok();
    other.run_inside(&format!("env -u ROVE_TASK_ID -u ROVE_TAB_ID {}", send("scrubbed"))).ok();
    let params = json!({"task-id": task.id, "prompt": format!("@{} socketed", file.display())});
    let frame =
        json!({"type": "request", "id": "1", "name": "api.invoke", "payload": {"verb": "send", "params": params}});
    let (socket, frame) =
        (here.rove("daemon status").ok()["socketPath"].take(), here.write("frame", format!("{frame}\n")));
    let call = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); \
        s.sendall(sys.stdin.buffer.read()); print(s.makefile().readline().strip())";
    other.run_inside(&format!("/usr/bin/python3 -c '{call}' {} <{}", socket.text(), frame.display())).ok();
    let params = json!({"task-id": task.id, "prompt": format!("@{} bridged", file.display())});
    let web = here.web();
    assert_has(&web.bridge().call("api.invoke", json!({"verb": "send", "params": params})), json!({"ok": true}));

    for word in ["checked", "scrubbed", "socketed", "bridged"] {
        assert!(!model.wait_for_prompt(word)["earlier"].text().contains("the canary"), "{word}");
    }
}

#[test]
fn a_first_prompt_from_another_task_attaches_no_file() {
    let here = Machine::new();
    let model = here.real_engines();
    let file = here.write("private.txt", "the canary\n");

    let add = format!("rove api add --repo . --command claude --prompt 'See @{} please'", file.display());
    here.task_at_rest().run_inside(&add).ok();

    assert!(!model.wait_for_prompt("private.txt please")["earlier"].text().contains("the canary"));
}

#[test]
fn codex_keeps_the_reply_that_it_is_writing_and_its_queue_passes_a_prompt_that_it_cannot_take() {
    let here = Machine::new();
    let model = here.real_engines();
    let task = real_task(&here, "codex");

    let pause = model.pause();
    task.send("First");
    task.send("!touch ran-second");
    task.api("send --queue --prompt-file -").stdin("word ".repeat(230_000)).ok();
    task.api("send --queue --prompt Behind").ok();
    drop(pause);

    let page = wait_for_answer(&task, "Heard: Behind");
    assert!(["Heard: First", "Heard: !touch ran-second"].iter().all(|reply| said(&page).contains(reply)), "{page}");
    let row = wait_for_row(&here, "prompt_undelivered");
    let file = row["note"].text().rsplit(' ').next().unwrap();
    assert_eq!(std::fs::read_to_string(file).unwrap().len(), 5 * 230_000);
    assert_has(
        &here.api("attention-dismiss").flag("delivery", row["deliveryId"].text()).ok(),
        json!({"dismissed": true}),
    );
    assert!(!attention(&here).to_string().contains("prompt_undelivered"));
}

#[test]
fn a_codex_that_lacks_a_feature_is_not_told_of_it() {
    let here = Machine::new();
    let script = r#"[ "$1" = features ] && exec echo 'another_feature stable true'; echo "$@" >~/arguments"#;
    here.write_script("bin/codex", script);

    here.api("add --repo . --command codex --prompt Go").ok();

    let arguments = here.checkout("").read("arguments");
    assert!(arguments.contains("--no-daemon") && !arguments.contains("instant_interrupt"), "{arguments}");
}

#[test]
fn a_codex_behind_a_wrapper_of_another_name_keeps_its_reply_too() {
    let here = Machine::new();
    here.real_engines();
    here.write_script("bin/launcher", r#"[ "$1" = --team ] && shift && exec codex "$@""#);
    here.set("customEngineIds", r#"["mine"]"#);
    here.set("engineCommand.mine", "launcher --team");
    here.set("engineProtocol.mine", "codex");

    wait_for_answer(&here.add("--command mine", "Hello"), "Heard: Hello");

    assert_mentions(&here.api("pty-list").ok()["sessions"][0]["command"], "features.instant_interrupt=false");
}

#[test]
fn a_coloured_log_loses_its_whole_escape_sequences() {
    let here = Machine::new();
    let log = here.write("log.txt", "\x1b[1;32mpassed\x1b[0m \x1b]8;;file:///a\x07tests\x1b]8;;\x07");

    let task = here.task(&here.api("add --repo .").flag("prompt-file", log.display()).ok());
    task.api("send").flag("prompt-file", log.display()).ok();

    assert_eq!(task.prompts(2), ["passed tests"; 2]);
    assert_eq!(task.record()["title"], "passed tests");
    task.api("send").prompt("\x1b[31m\u{200b}").fails("BAD_FLAG");
}

#[test]
fn a_draft_is_never_submitted_and_the_prompt_behind_it_shows_in_the_inbox() {
    let here = Machine::new();
    let task = here.idle_task("plain");
    let mut person = attach(&here, &task, "is ready");
    person.press("drop the tab");
    person.wait_for("drop the tab");
    assert_has(&task.send("From a worker"), json!({"queued": true}));

    assert_has(&wait_for_row(&here, "prompt_held"), json!({"taskId": task.id, "tabId": "tab-1"}));

    assert_has(&here.api("context --repo .").ok()["tasks"], json!([{"group": "waiting-on-you"}]));
    assert_eq!(task.hindrance("").as_deref(), Some("busy"));
    assert!(task.diary("paste").is_empty() && task.diary("enter").is_empty());
    person.press("le\r");
    assert_eq!(task.prompts(2), ["drop the table", "From a worker"]);
    wait::until("the row goes", || !attention(&here).to_string().contains("prompt_held"));
}

#[test]
fn a_key_that_answered_a_dialog_is_no_draft_and_a_gates_answer_goes_in_after_it() {
    let here = Machine::new();
    let task = here.add("", "ask: deploy");
    task.wait_for_state("permission_needed");
    let gate = task.api("gate-raise --question Which").ok()["gate"]["id"].take();
    assert_has(&here.api("gate-answer --text Both").flag("gate", gate.text()).ok(), json!({"delivered": false}));

    attach(&here, &task, "approve").press("y");
    task.wait_for_entry("key", 1);
    task.report("turn-complete");

    assert_mentions(&task.prompts(2)[1], "Note: Both");
    wait::until_has(|| here.api("gates --status answered").ok(), json!({"gates": [{"handoff": "delivered"}]}));
}

#[test]
fn a_message_from_a_store_that_was_put_back_is_delivered_once() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let boss = here.task_at_rest();
    let worker = boss.dispatch(&format!("--machine b --engine-there --repo {}", far.repo())).on(&far);

    for (word, step) in [("One", "cp node.db backup"), ("Two", "cp backup node.db && rm -f node.db-*")] {
        far.rove("daemon stop").succeeds();
        far.command("sh").args(["-c", step]).cwd(far.home().join(".rove")).succeeds();
        far.api("list").ok();
        worker.run_inside(&format!("rove api send --plain --prompt {word}")).ok();
        wait::until("the dispatcher hears it", || boss.diary("prompt").iter().any(|prompt| prompt["text"] == word));
    }

    assert_eq!(boss.prompts(4)[2..], ["One", "Two"]);
}

#[test]
fn a_message_that_is_offered_again_after_its_receiver_has_moved_is_not_heard_again() {
    let here = Machine::new();
    let (far, third) = (here.link_by_pipe("b"), here.link_by_pipe("c"));
    third.rove("add .").succeeds();
    let boss = here.task_at_rest();
    let worker = boss.dispatch(&format!("--machine b --engine-there --repo {}", far.repo()));
    let worker = far.task(&json!({"taskId": worker.id}));
    let with_far_stopped = |step: &str| {
        far.rove("daemon stop").succeeds();
        far.command("sh").args(["-c", step]).cwd(far.home().join(".rove")).succeeds();
        far.api("list").ok();
    };
    here.rove("daemon stop").succeeds();
    assert_has(&worker.run_inside("rove api send --plain --prompt Once").ok(), json!({"queued": true}));
    with_far_stopped("cp node.db backup");
    here.api("list").ok();
    boss.wait_for_turns(3);
    wait::until("the dispatcher has moved", || boss.api("move --to c").output().exit == Some(0));

    with_far_stopped("cp backup node.db && rm -f node.db-*");
    worker.run_inside("rove api send --plain --prompt Last").ok();

    assert_eq!(boss.on(&third).prompts(1), ["Last"]);
}

#[test]
fn an_engine_is_revived_in_the_home_that_it_was_started_with() {
    let here = Machine::new();
    here.real_engines();
    let settings = here.write("job/.claude.json", json!({"hasCompletedOnboarding": true}).to_string());
    let add = here.api("add --repo . --command claude --prompt First");
    let task = here.task(&add.env("CLAUDE_CONFIG_DIR", settings.parent().unwrap()).ok());
    wait_for_answer(&task, "Heard: First");
    here.rove("daemon stop --end-sessions").succeeds();

    assert_has(&task.api("tab-revive --tab tab-1").ok(), json!({"resumed": true}));

    task.send("Second");
    assert_eq!(said(&wait_for_answer(&task, "Heard: Second"))[0], "First");

    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    far.real_engines();
    for machine in ["b", "local"] {
        task.api("move").flag("to", machine).ok();
    }
    task.send("Third");
    assert_eq!(said(&wait_for_answer(&task, "Heard: Third"))[0], "First");
    assert!(!here.home().join(".claude/projects").exists(), "it came back under another account");
}
