//! Tabs whose PTY host has gone, and `tab-revive`.

use std::fs;

use rove_tests::*;

use crate::tabs::{install_editor, session_pid, wait_for_tab_text};

/// SIGKILL, once `text` has been saved, since a crash may lose the last moment's output.
fn crash_after_saving(machine: &Machine, text: &str) {
    wait::until("the scrollback is on disk", || {
        let files = fs::read_dir(machine.home().join(".rove/pty-exits")).unwrap().flatten();
        files.filter_map(|file| fs::read(file.path()).ok()).any(|saved| String::from_utf8_lossy(&saved).contains(text))
    });
    let sessions = machine.api("pty-list").ok()["sessions"].take();
    process::kill(machine.pid("ptyHostPid"));
    for pid in sessions.items().iter().filter_map(|session| session["pid"].as_u64()) {
        process::wait_gone(pid.try_into().unwrap());
    }
}

#[test]
fn a_remote_tab_comes_back_frozen_with_its_scrollback_and_respawns_on_request() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.add_on(&far, "Say hello");
    task.wait_for_text("heard: Say hello");
    let cursor = task.api("read-output").ok()["cursor"].take();
    task.send("run: seq 1001 2000; echo finished$((6 * 7))");
    crash_after_saving(&far, "finished42");
    task.wait_for_state("dead");

    let is_frozen = || {
        assert_has(&task.get(), json!({"running": false, "tabs": [{"alive": false, "frozen": true}]}));
        assert_mentions(task.terminal_text(), "2000\nfinished42");
        assert_mentions(task.api("read-output").flag("cursor", cursor.text()).ok(), "1001");
        task.api("send --tab tab-1 --prompt Again").fails("TAB_RESTORED")
    };
    is_frozen();
    let beside = task.api("send --tab new --prompt Beside").ok();
    assert_has(&beside, json!({"started": true, "frozenTabs": [{"tab": "tab-1", "sessionId": null}]}));
    far.api("pty-list").ok()["sessions"].row("key", &format!("{task}::tab-1"));

    assert_has(&here.follow(&is_frozen()).ok(), json!({"respawned": true, "started": true, "delivered": true}));
    assert_eq!(task.prompts(3)[2], "Again");
    assert_eq!(task.wait_for_entry("start", 2)["args"], json!(["plain"]));
    assert!(task.api("send --tab tab-1 --respawn --prompt More").ok()["respawned"].is_null());
}

#[test]
fn tabs_of_each_kind_are_revived_after_an_orderly_stop() {
    let here = Machine::new();
    let task = here.task_at_rest();
    install_editor(&here);
    task.api("tab-new --kind editor --file README.md --line 2").ok();
    let shell = task.child(&task.api("tab-new --kind shell --type 'echo typed$((6 * 7))'").ok());
    shell.wait_for_text("typed42");
    assert_has(&task.api("tab-revive --tab tab-1 --restart-exited").ok(), json!({"revived": false, "alive": true}));

    here.rove("daemon stop --end-sessions").succeeds();

    assert_mentions(shell.terminal_text(), "typed42");
    for (task, tab) in [(&task, "tab-1"), (&task, "tab-2"), (&shell, "tab-1")] {
        assert_has(task.get()["tabs"].row("id", tab), json!({"frozen": true}));
        assert_has(&task.api("tab-revive").flag("tab", tab).ok(), json!({"revived": true, "resumed": false}));
        assert_has(task.get()["tabs"].row("id", tab), json!({"alive": true}));
    }
    wait_for_tab_text(&task, "tab-2", "editing +2 README.md");
    task.wait_for_entry("ready", 2);
    assert_eq!(task.prompts(1), ["Say hello"]);
    task.api("tab-revive --tab tab-9").fails("TAB_NOT_FOUND");

    task.api("delete --cascade --wait").ok();
    assert_eq!(fs::read_dir(here.home().join(".rove/pty-exits")).unwrap().count(), 0);
}

#[test]
fn the_shell_that_an_engine_left_is_replaced_only_on_request_and_within_the_limit() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.send("exit: 0");
    task.wait_for_engine_exit();
    let shell = session_pid(&here, &format!("{task}::tab-1"));
    assert_has(&task.api("tab-revive --tab tab-1").ok(), json!({"revived": false, "alive": true}));

    let other = here.task_at_rest();
    here.set("engine.maxLiveSessions", "1");
    task.api("tab-revive --tab tab-1 --restart-exited").fails("ENGINE_LIMIT");
    assert!(process::is_alive(shell));

    // The shell prints and lingers as it goes, so the next run is stored a while before it starts.
    let mut terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for("scripted engine is ready");
    terminal.press("trap 'echo Going; sleep 0.5; exit' HUP; echo Trap is' set'\r");
    terminal.wait_for("Trap is set");
    other.api("tab-close --tab tab-1").ok();
    assert_has(&task.api("tab-revive --tab tab-1 --restart-exited").ok(), json!({"revived": true}));
    assert!(!process::is_alive(shell));
    task.wait_for_state("idle");
    assert_has(&task.send("Back"), json!({"started": false, "turnStarted": true}));
    task.send("exit: 0");
    task.wait_for_state("dead");
}

#[test]
fn a_queued_prompt_waits_out_a_crash_and_goes_to_the_revived_engine() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    task.wait_for_state("running");
    task.api("send --queue --prompt Later").ok();
    crash_after_saving(&here, "heard: hold:");

    task.api("tab-revive --tab tab-1").ok();

    assert_eq!(task.prompts(2), ["hold:", "Later"]);
}

fn resumes_its_own_conversation(engine: &str) {
    let here = Machine::new();
    let _model = here.real_engines();
    let task = here.add(format!("--command {engine}"), "First");
    let history = |answer: &str| {
        let page = wait::until_ok(|| match task.api("read-output --source history").ok() {
            page if page.to_string().contains(answer) => Ok(page),
            page => Err(format!("no {answer:?} in {page}\n{}", task.terminal_text())),
        });
        task.wait_for_state("turn_complete");
        page["history"].clone()
    };
    let conversation = history("Heard: First")["sessionId"].take();
    // A later conversation in the same folder, which a mere "resume the last" would pick.
    task.child(&task.api("send --tab new --prompt Sibling").ok()).wait_for_state("turn_complete");

    crash_after_saving(&here, "First");
    task.api("send --tab tab-1 --prompt Second").fails("TAB_RESTORED");
    assert_has(&task.api("tab-revive --tab tab-1").ok(), json!({"resumed": true, "sessionId": conversation}));
    assert_has(&task.send("Second"), json!({"started": false, "turnStarted": true}));
    history("Heard: Second");

    crash_after_saving(&here, "Second");
    let respawned = task.api("send --tab tab-1 --respawn --prompt Third").ok();
    assert_has(&respawned, json!({"respawned": true, "resumed": true, "turnStarted": true}));
    assert_has(&history("Heard: Third"), json!({"sessionId": conversation, "totalMessages": 6}));
}

#[test]
fn claude_resumes_its_own_conversation() {
    resumes_its_own_conversation("claude");
}

#[test]
fn codex_resumes_its_own_conversation() {
    resumes_its_own_conversation("codex");
}
