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
fn a_refusal_is_logged_and_can_be_read_with_no_daemon_running() {
    let here = Machine::new();
    here.api("get-task --idempotency-key lost").flag("task-id", crate::UNKNOWN_ID).fails("TASK_NOT_FOUND");
    here.rove("daemon stop").succeeds();

    assert_mentions(here.rove("daemon logs --request lost").succeeds(), "TASK_NOT_FOUND");
    assert_mentions(here.rove("daemon logs --request never").output().exits(1).stderr, "no log has a line");
    here.rove("daemon status").output().exits(1);
}
