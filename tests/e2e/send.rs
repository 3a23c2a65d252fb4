//! `send`: finding the engine, and saying truthfully what became of the prompt.

use rove_tests::*;

#[test]
fn a_follow_up_is_pasted_into_the_running_engine() {
    let here = Machine::new();
    let task = here.task_at_rest();

    let reply = task.api("send --tab tab-1").prompt("Now add\ntwo tests").ok();

    let expected = json!({
        "ok": true, "taskId": task.id, "session": format!("{task}::tab-1"), "started": false,
        "engineReady": true, "delivered": true, "turnStarted": true, "promptEcho": "confirmed",
        "bytes": "\x1b[200~Now add\ntwo tests\x1b[201~".len(),
    });
    assert_has(&reply, expected);
    assert_eq!(task.prompts(2), ["Say hello", "Now add\ntwo tests"]);
    assert_eq!(task.record()["prompt"], "Say hello");
}

#[test]
fn an_engine_that_gives_no_signals_leaves_the_turn_unknown() {
    let here = Machine::new();
    let task = here.idle_task("silent");

    assert_has(&task.send("Say hello"), json!({"delivered": true, "turnStarted": null}));

    assert_eq!(task.prompts(1), ["Say hello"]);
    assert_has(&task.collect(), json!({"activity": null, "running": true}));
}

#[test]
fn an_engine_that_never_asks_for_pastes_gets_bare_text() {
    let here = Machine::new();
    let task = here.idle_task("no-paste-mode");
    task.send("Say hello");
    assert_eq!(task.prompts(1), ["Say hello"]);
    assert!(task.diary("paste").is_empty());
}

#[test]
fn a_task_without_a_session_has_its_engine_started() {
    let here = Machine::new();
    let task = here.bare_task("Sleeper");
    task.api("send --tab tab-1 --prompt hello").fails("TAB_NOT_FOUND");

    assert_has(&task.send("Wake up"), json!({"started": true, "delivered": true}));

    assert_eq!(task.prompts(1), ["Wake up"]);
    assert_eq!(task.launch()["cwd"], json!(task.worktree().path));
}

#[test]
fn a_turn_in_progress_does_not_refuse_a_prompt() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    task.wait_for_state("running");
    assert_has(&task.get(), json!({"runnability": {"run": false, "reason": "busy"}}));

    task.send("And another thing");
    assert_eq!(task.prompts(2)[1], "And another thing");
}

#[test]
fn sending_into_a_failed_session_says_so() {
    let here = Machine::new();
    let task = here.add("", "fail: 500");
    task.wait_for_state("error");

    let expected =
        json!({"delivered": true, "targetState": "error", "targetDetail": {"note": "the model answered 500"}});
    assert_has(&task.send("Try again"), expected);
    task.wait_for_state("turn_complete");
}

#[test]
fn a_tab_that_is_not_there_is_refused() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.api("send").fails("MISSING_FLAG");
    for (tab, code) in [("tab-2", "TAB_NOT_FOUND"), ("second", "BAD_TAB")] {
        task.api("send --prompt hello").flag("tab", tab).fails(code);
    }
    assert_eq!(task.prompts(1), ["Say hello"]);
}

#[test]
fn a_tick_or_a_respawn_restarts_an_engine_that_has_left_its_shell() {
    let here = Machine::new();
    for flags in ["--if-runnable", "--tab tab-1 --respawn"] {
        let task = here.task_at_rest();
        task.send("exit: 0");
        task.wait_for_engine_exit();
        assert_eq!(task.hindrance(""), None);

        // The shell may still be running its profile.
        wait::until("the engine is restarted", || {
            task.api("send --prompt Again").words(flags).output().exit == Some(0)
        });

        assert_eq!(task.prompts(3)[2], "Again");
    }
}
