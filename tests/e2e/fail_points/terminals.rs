//! `send`, and opening a tab.

use rove_tests::*;

use super::{Case, live_engines};
use crate::real_engines::wait_for_answer;
use crate::room::wait_for_sleep;

/// A second paste would have come before the prompt that this sends.
fn assert_heard(task: &Task, prompts: &[&str]) {
    task.prompts(prompts.len());
    task.send("Last");
    assert_eq!(task.prompts(prompts.len() + 1), [prompts, &["Last"]].concat());
    assert_eq!((task.diary("start").len(), live_engines(task)), (1, 1));
}

pub(super) fn send(case: &Case) {
    let task = case.task();
    assert_has(&case.crash(|| task.api("send --prompt Once")).ok(), json!({"delivered": true}));
    assert_heard(&task, &["Say hello", "Once"]);
}

pub(super) fn send_to_start(case: &Case) {
    let task = case.here.bare_task(&case.name);
    assert_has(&case.crash(|| task.api("send --prompt Once")).ok(), json!({"started": true}));
    assert_heard(&task, &["Once"]);
}

pub(super) fn send_held(case: &Case) {
    let task = case.task();
    let attach = || Terminal::open(case.here.rove(format!("attach {task}")));
    let mut person = attach();
    person.wait_for("scripted engine is ready");
    person.press("My own dra");
    person.wait_for("My own dra");

    assert_has(&case.crash(|| task.api("send --prompt Once")).ok(), json!({"queued": true}));
    // A node that dies takes the connection with it.
    person = attach();
    person.wait_for("My own dra");
    person.press("ft\r");

    assert_heard(&task, &["Say hello", "My own draft", "Once"]);
}

pub(super) fn send_queued(case: &Case) {
    let task = case.here.add("", "hold:");
    task.prompts(1);

    assert_has(&case.crash(|| task.api("send --queue --prompt Once")).ok(), json!({"queued": true}));
    task.report("turn-complete");

    wait::until("the point is reached", || !case.trap().exists());
    assert_heard(&task, &["hold:", "Once"]);
}

pub(super) fn send_queued_at_rest(case: &Case) {
    let task = case.task();
    case.arm();
    // The prompt's turn goes on, so a retry that forgot the paste would join the queue.
    assert_has(&task.api("send --queue --prompt hold:").ok(), json!({"delivered": true}));
    task.report("turn-complete");
    assert_heard(&task, &["Say hello", "hold:"]);
}

fn open_sessions(case: &Case) -> usize {
    case.here.api("pty-list").ok()["sessions"].as_array().map_or(0, Vec::len)
}

/// Asserts that it makes one session, and this many tasks.
fn open(case: &Case, flags: &str, tasks: usize) -> (Task, Value) {
    let task = case.here.bare_task(&case.name);
    let count = || (open_sessions(case), case.here.listed("").items().len());
    let before = count();
    let reply = case.crash(|| task.api("tab-new").words(flags)).ok();
    assert_eq!(count(), (before.0 + 1, before.1 + tasks));
    (task, reply)
}

pub(super) fn fall_asleep(case: &Case) {
    case.here.real_engines();
    let task = case.here.add("--command claude", "First");
    wait_for_answer(&task, "Heard: First");
    case.arm();

    case.here.set("engine.sleepAfter", "1");

    wait_for_sleep(&task);
    case.here.set("engine.sleepAfter", "0");
    assert_has(&task.send("Second"), json!({"resumed": true, "turnStarted": true}));
}

pub(super) fn open_shell(case: &Case) {
    let (task, reply) = open(case, "--kind shell --type 'echo once >>typed'", 1);
    let child = task.child(&reply);
    let tree = child.worktree();
    wait::until("the line is typed", || tree.has("typed") && !tree.read("typed").is_empty());
    assert_eq!(tree.read("typed"), "once\n");
}

pub(super) fn open_engine(case: &Case) {
    let (task, _) = open(case, "--kind engine", 0);
    task.wait_for_entry("ready", 1);
    task.send("Once");
    assert_heard(&task, &["Once"]);
}

pub(super) fn open_editor(case: &Case) {
    crate::tabs::install_editor(case.here);
    let (task, _) = open(case, "--kind editor --file README.md", 0);
    assert_has(&task.get(), json!({"tabs": [{"id": "tab-2"}]}));
}
