//! Nothing ends an engine that is not at rest, unless it was told to.

use rove_tests::*;

use crate::real_engines::wait_for_answer;

fn activity(task: &Task) -> Value {
    task.collect()["activity"].take()
}

#[test]
fn a_background_job_of_claudes_shows_and_keeps_its_engine_but_not_a_prompt() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let gate = here.gate();
    let mut call = Some(json!({"command": gate.to_string(), "description": "The build", "run_in_background": true}));
    here.real_engines().direct(move |_| call.take().map(|input| ("Bash".into(), input)));
    let task = here.add("--command claude", "Build it");
    gate.wait_until_reached();

    wait_for_answer(&task, "Done.");

    assert_has(&activity(&task), json!({"state": "turn_complete", "detail": {"backgroundJobs": ["The build"]}}));
    assert_mentions(task.api("move").flag("to", far.name()).fails("TASK_BUSY"), "The build");
    assert_eq!(task.hindrance(""), None);
    gate.open();
    wait::until("the job goes", || {
        let now = activity(&task);
        now["state"] == "turn_complete" && now["detail"].is_null()
    });
}

#[test]
fn a_background_terminal_of_codexs_shows() {
    let here = Machine::new();
    here.real_engines();
    here.set("engineCommand.codex", "codex --sandbox danger-full-access");
    let gate = here.gate();
    let task = here.add("--command codex", &format!("run: {gate}"));

    let jobs = json!({"state": "turn_complete", "detail": {"backgroundJobs": ["1 background terminal"]}});
    wait::until_has(|| activity(&task), jobs);

    gate.open();
    wait::until("the job goes", || activity(&task)["detail"].is_null());
}

#[test]
fn a_custom_engine_can_report_a_job() {
    let here = Machine::new();
    here.link_by_pipe("b").rove("add .").succeeds();
    let task = here.task_at_rest();

    task.api("engine-report --kind turn-complete").flag("detail", json!({"backgroundJobs": ["make"]})).ok();

    assert_mentions(task.api("move --to b").fails("TASK_BUSY"), "make");
    task.report("turn-complete");
    task.api("move --to b").ok();
}

#[test]
fn a_prompt_whose_turn_has_not_begun_is_work() {
    let here = Machine::new();
    let task = here.idle_task("deaf");

    let send = task.api("send --prompt Begin").spawn();
    task.wait_for_entry("paste", 1);

    assert_eq!(task.hindrance("").as_deref(), Some("busy"));
    assert_mentions(task.api("archive").fails("TASK_BUSY"), "has just been given a prompt");
    send.finish().ok();
}

#[test]
fn a_draft_keeps_the_engine_of_a_task_that_lands() {
    let here = Machine::new();
    let task = here.idle_task("plain");
    task.worktree().commit("work.txt", "done");
    let mut person = Terminal::open(here.rove(format!("attach {task}")));
    person.wait_for("is ready");
    person.press("half a line");
    person.wait_for("half a line");

    assert_mentions(&task.api("land").ok()["worktree"]["reason"], "has typed something");

    assert!(process::is_alive(task.engine_pid()));
}
