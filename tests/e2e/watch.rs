//! `watch`, and `engine-report`, which feeds it.

use rove_tests::*;

#[test]
fn each_change_is_a_line_and_the_match_comes_last() {
    let here = Machine::new();
    let task = here.idle_task("plain");
    let watch = task.watch("turn_complete,error").spawn();
    watch.wait_for_output("idle");

    task.send("Say hello");

    let lines = Value::from(watch.finish().exits(0).json_lines());
    let line = |state| json!({"taskId": task.id, "tabId": "tab-1", "state": state});
    let done = line("turn_complete");
    assert_has(&lines, json!([line("idle"), line("running"), done, {"matched": done}]));
    assert!(lines[1]["at"].number() <= lines[2]["at"].number());
}

#[test]
fn a_state_that_already_holds_matches_at_once_and_one_that_never_comes_times_out() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.watch("turn_complete").succeeds();
    task.watch("error").words("--timeout 200").fails("WATCH_TIMEOUT");
}

#[test]
fn a_round_matches_on_its_first_task_unless_every_one_is_asked_for() {
    let here = Machine::new();
    let (group, tasks) = here.round("--count 2", "hold:");
    let watch = |flags| here.api(format!("watch --group {group} --until turn_complete {flags}"));
    let matched = |output: Output| output.exits(0).json_lines().pop().unwrap()["matched"]["taskId"].take();
    let every = watch("--every").spawn();
    every.wait_for_output("running");

    tasks[1].send("Finish");
    assert_eq!(matched(watch("").output()), tasks[1].id);

    tasks[0].send("Finish");
    assert_eq!(matched(every.finish()), tasks[0].id);
}

#[test]
fn a_watch_that_could_never_end_is_refused() {
    let here = Machine::new();
    let task = here.bare_task("Watched");
    assert_mentions(task.watch("turn_compleet").fails("BAD_FLAG"), "turn_complete");
    here.api(format!("watch --task-ids {task}")).fails("MISSING_FLAG");
    here.api("watch --until idle").fails("MISSING_TARGET");
    here.api(format!("watch --until idle --group {}", crate::UNKNOWN_ID)).fails("TASK_NOT_FOUND");
}

#[test]
fn a_killed_engine_is_seen_dead_though_it_reports_nothing() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    let watch = task.watch("dead").spawn();
    watch.wait_for_output("running");

    process::kill(task.engine_pid());

    watch.finish().succeeds();
}

#[test]
fn a_watch_fails_openly_when_the_hub_is_stopped_and_does_not_start_it() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let watch = task.watch("error").spawn();
    watch.wait_for_output("turn_complete");

    here.rove("daemon stop").succeeds();

    watch.finish().fails("DAEMON_GONE");
    here.rove("daemon status").output().exits(1);
}

#[test]
fn each_kind_of_report_leads_to_its_state() {
    let here = Machine::new();
    let task = here.idle_task("silent");
    for (flags, state) in [
        ("session-start", "idle"),
        ("turn-start", "running"),
        ("tool-pre", "running"),
        ("awaiting-input", "permission_needed"),
        ("turn-start", "running"),
        ("turn-interrupted", "idle"),
        ("turn-start", "running"),
        ("turn-failed", "error"),
        (r#"turn-failed --detail '{"failure": "rate_limit"}'"#, "rate_limited"),
        ("turn-start", "running"),
        ("turn-complete", "turn_complete"),
    ] {
        assert_has(&task.api(format!("engine-report --kind {flags}")).ok(), json!({"ok": true, "tabId": "tab-1"}));
        assert_eq!(task.collect()["activity"]["state"], state, "after {flags}");
    }
}

#[test]
fn a_report_finds_its_task_by_the_current_folder() {
    let here = Machine::new();
    let task = here.idle_task("silent");
    let inside = task.worktree().write("src/lib.rs", "");

    let report = here.api("engine-report --kind turn-failed --engine mine").flag("detail", json!({"note": "No luck"}));
    assert_eq!(report.cwd(inside.parent().unwrap()).ok()["taskId"], task.id);

    let expected =
        json!({"activity": {"state": "error", "detail": {"note": "No luck"}}, "tabs": [{"liveVendor": "mine"}]});
    assert_has(&task.collect(), expected);
}

#[test]
fn a_report_that_makes_no_sense_changes_nothing() {
    let here = Machine::new();
    let task = here.task_at_rest();

    assert_mentions(task.api("engine-report --kind turn-around").fails("BAD_EVENT_KIND"), "turn-around");
    task.api("engine-report --kind turn-failed --detail '{not json'").fails("BAD_FLAG");
    here.api("engine-report --kind turn-failed").cwd(here.temp()).fails("MISSING_TARGET");

    assert_eq!(task.collect()["activity"]["state"], "turn_complete");
}

#[test]
fn a_watch_that_was_away_during_a_move_says_what_it_has_missed() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add").succeeds();
    let task = here.task_at_rest();
    let watch = task.watch("rate_limited").spawn();
    watch.wait_for_output("turn_complete");
    process::signal(watch.pid(), process::Signal::STOP);

    here.rove("daemon restart").succeeds();
    task.api("move --to b").ok();
    let task = task.on(&far);
    task.send("Over there");
    task.wait_for_state("turn_complete");
    task.report("turn-start");
    task.fail_with(json!({"failure": "rate_limit"}));
    process::signal(watch.pid(), process::Signal::CONT);

    assert_mentions(&watch.finish().exits(0).stderr, "any states that it has had there before are not shown");
}
