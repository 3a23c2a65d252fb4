//! `land --here` when the link drops, the hub dies, or another verb comes meanwhile.

use rove_tests::*;

use crate::remote_landing::{add_there, pair};

/// A new task on `far` and its worktree, and its `land --here`, which waits at the gate.
fn held_after_its_merge(here: &Machine, far: &Machine) -> (Task, Checkout, Running, Gate) {
    let (task, gate) = (add_there(here, far, "--repo ."), here.gate());
    let tree = task.worktree();
    tree.commit("a.txt", "1");
    here.write_script(&format!("{}/.git/hooks/post-merge", here.repo()), &gate.to_string());
    let landing = task.api("land --here").spawn();
    gate.wait_until_reached();
    (task, tree, landing, gate)
}

#[test]
fn a_machine_that_was_out_of_reach_learns_of_a_landing_when_it_returns() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let (task, tree, landing, gate) = held_after_its_merge(&here, &far);
    far.sshd().go_down();
    here.wait_until_lost(&far);
    gate.open();
    assert_mentions(&landing.finish().ok()["warnings"], "once b answers");
    process::kill(here.pid("daemonPid"));

    far.sshd().come_back();

    wait::until_has(|| task.record(), json!({"landed": {"on": "main"}}));
    wait::until("its worktree has gone", || !tree.exists());
}

#[test]
fn a_move_and_a_delete_wait_for_a_landing_here() {
    let (here, far) = pair();
    for (file, rival) in [("a.txt", "move --to local"), ("b.txt", "delete --delete-branch")] {
        let (task, gate) = (add_there(&here, &far, "--repo ."), here.gate());
        task.worktree().commit(file, "1");
        here.repo().write_script(".git/hooks/pre-merge-commit", &gate);
        let landing = task.api("land --here --remove-worktree=false").spawn();
        gate.wait_until_reached();

        let waiting = task.api(rival).spawn();
        // A call that takes as long would have let the other finish.
        add_there(&here, &far, "--repo .").api("move --to local").ok();
        gate.open();

        assert_eq!(landing.finish().ok()["warnings"], Value::Null);
        match waiting.finish().ok() {
            deleted if rival.starts_with("delete") => assert_has(&deleted, json!({"branch": {"deleted": true}})),
            _ => assert_has(&task.record(), json!({"landed": {"on": "main"}})),
        }
    }
}

#[test]
fn a_landing_that_the_hub_did_not_live_to_see_is_told_by_the_next() {
    let (here, far) = pair();
    let (task, _, landing, gate) = held_after_its_merge(&here, &far);

    drop(landing);
    process::kill(here.pid("daemonPid"));
    gate.open();

    wait::until_has(|| task.record(), json!({"landed": {"on": "main"}}));
}

#[test]
fn a_landing_is_finished_though_its_caller_has_left() {
    let (here, far) = pair();
    let (task, tree, landing, gate) = held_after_its_merge(&here, &far);

    drop(landing);
    // By its answer to this, the hub has seen the caller go.
    task.record();
    gate.open();

    wait::until_has(|| task.record(), json!({"landed": {"on": "main"}}));
    wait::until("its worktree has gone", || !tree.exists());
}

#[test]
fn a_landing_that_only_waits_for_rest_ends_with_its_caller() {
    let (here, far) = pair();
    let task = here.add_on(&far, "hold:");
    task.wait_for_state("running");
    task.worktree().commit("a.txt", "1");
    let landing = task.api("land --here").spawn();
    // By the end of a longer call, that one is waiting in the hub.
    add_there(&here, &far, "--repo .");

    drop(landing);
    task.record();
    far.task(&json!({"taskId": task.id})).report("turn-complete");

    // This would wait for the first, and then find nothing to merge.
    task.api("land --here").ok();
}
