//! `rove daemon logs`.

use rove_tests::*;

use crate::remote_landing::{add_there, pair};

#[test]
fn one_call_is_followed_from_the_hub_to_the_node_of_another_machine() {
    let (here, far) = pair();
    let task = add_there(&here, &far, "--repo . --idempotency-key first");
    task.api("update --title Other --idempotency-key second").ok();

    let lines = here.rove("daemon logs --request first").succeeds();

    for daemon in ["local/hub ", "b/node "] {
        assert!(lines.lines().any(|line| line.starts_with(daemon) && line.contains("add")), "{daemon}: {lines}");
    }
    assert!(lines.lines().all(|line| line.contains("first")) && lines.contains(&task.id), "{lines}");
    let there = here.rove("daemon logs --machine b --request second").succeeds();
    assert!(there.lines().all(|line| line.starts_with("b/") && line.contains(&task.id)), "{there}");
}

#[test]
fn the_steps_of_a_move_and_the_files_of_an_add_are_logged_on_each_machine() {
    let (here, _far) = pair();
    let task = here.bare_task("Moving");
    task.api("move --to b --idempotency-key away").ok();
    let added = here.api("add --repo . --machine b --idempotency-key files").prompt("Say hello").ok();

    let has_line = |key: &str, parts: &[&str]| {
        let lines = here.rove(format!("daemon logs --request {key}")).succeeds();
        assert!(lines.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{parts:?} in {lines}");
        assert!(!lines.contains(" }"), "{lines}");
    };
    has_line("away", &["local/hub", r#"machine="local""#, &task.id, "answered"]);
    has_line("away", &["local/node", "Freeze", r#"machine="local""#, &task.id]);
    has_line("away", &["b/node", "Activate", r#"machine="b""#, &task.id]);
    has_line("files", &["b/node", r#"verb="add" machine="b""#, "created"]);
    has_line("files", &["local/hub", added["taskId"].text(), "answered"]);
}

#[test]
fn following_goes_on_after_a_restart_and_repeats_no_line() {
    let (here, far) = pair();
    here.api("add --machine b --repo . --worktree-only --title Old --idempotency-key before").ok();
    let printed = here.home().join("printed");
    let line = format!("exec rove daemon logs --machine b -f >{}", quote(&printed));
    let following = here.command("sh").args(["-c", &line]).spawn();
    let count = |key: &str| {
        let text = std::fs::read_to_string(&printed).unwrap_or_default();
        text.lines().filter(|line| line.starts_with("b/node") && line.contains(key)).count()
    };
    wait::until("the backlog is printed", || count("before") > 0);

    far.rove("daemon restart").succeeds();
    here.api("add --machine b --repo . --worktree-only --title New --idempotency-key after").ok();

    wait::until("the new lines are printed", || count("after") > 0);
    let text = std::fs::read_to_string(&printed).unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(text.lines()).len(), text.lines().count(), "{text}");
    drop(following);
}

#[test]
fn a_refusal_is_logged_and_can_be_read_with_no_daemon_running() {
    let here = Machine::new();
    here.api("get-task --idempotency-key lost").flag("task-id", crate::UNKNOWN_ID).fails("TASK_NOT_FOUND");
    here.rove("daemon stop").succeeds();

    assert_mentions(here.rove("daemon logs --request lost").succeeds(), "TASK_NOT_FOUND");
    assert_mentions(here.rove("daemon logs --request never").output().exits(1).stderr, "no log mentions");
    here.rove("daemon status").output().exits(1);
}
