//! What a killed node left half done comes before any call that would touch it.

use rove_tests::*;
use rusqlite::Connection;

#[test]
fn a_round_that_is_being_recovered_keeps_its_names_and_its_tasks() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().write_script(".git/hooks/reference-transaction", format!("mkdir ~/first || exit 0; {gate}"));
    let round = || here.api("add --repo . --prompt 'Same job' --count 3");
    let first = round().words("--idempotency-key first").spawn();
    gate.wait_until_reached();
    let cut_short = here.task(&json!({"taskId": here.listed("")[2]["id"]}));
    process::kill(here.pid("nodePid"));

    // The git that the last node started is still at the gate, so the recovery cannot have begun.
    let send = cut_short.api("send --prompt Later").spawn();
    let second = round().ok();
    gate.open();

    assert_eq!(second["tasks"].items().len(), 3);
    assert_eq!(first.finish().exits(3).json()["count"], 3);
    send.finish().ok();
    assert_eq!(cut_short.prompts(1), ["Later"]);
    assert_eq!((here.repo().branches().len(), here.repo().worktree_count()), (7, 7));
}

#[test]
fn a_land_waits_until_a_half_made_merge_has_been_dealt_with() {
    let here = Machine::new();
    let (first, second, gate) = (here.bare_task("First"), here.bare_task("Second"), here.gate());
    first.worktree().commit("first.txt", "1\n");
    second.worktree().commit("second.txt", "2\n");
    here.repo().write_script(".git/hooks/pre-merge-commit", format!("mkdir ~/first || exit 0; {gate}; exit 1"));
    let cut_short = first.api("land").spawn();
    gate.wait_until_reached();
    process::kill(here.pid("nodePid"));

    let next = second.api("land").spawn();
    here.listed("");
    gate.open();

    next.finish().ok();
    let has_landed = cut_short.finish().exit == Some(0);
    assert_eq!((here.repo().has("first.txt"), here.repo().has("second.txt")), (has_landed, true));
    assert_eq!(here.repo().status(), "");
}

#[test]
fn a_send_that_is_never_retried_is_forgotten_in_time() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let store = Connection::open(here.home().join(".rove/node.db")).unwrap();
    let leave = "INSERT INTO retry_notes VALUES (?, x'', unixepoch('now', ?) * 1000, ?)";
    for (request, age) in [("old", "-8 days"), ("ahead", "+1 year"), ("recent", "-6 days")] {
        store.execute(leave, (request, age, r#"{"operation": "send", "generation": "g"}"#)).unwrap();
    }

    task.send("Again");

    let left = store.query_row("SELECT group_concat(request) FROM retry_notes", [], |row| row.get::<_, String>(0));
    assert_eq!(left.unwrap(), "recent");
}
