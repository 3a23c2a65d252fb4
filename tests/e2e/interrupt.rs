//! `interrupt` where no key may be pressed. The real engines' tests cover the rest.

use rove_tests::*;

#[test]
fn no_key_is_guessed_for_an_engine_that_declares_none() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    task.wait_for_state("running");

    task.api("interrupt").fails("UNSUPPORTED");

    task.send("Carry on");
    task.wait_for_turns(1);
    assert!(task.diary("key").is_empty());
}

#[test]
fn there_has_to_be_an_engine_to_interrupt() {
    let here = Machine::new();
    here.bare_task("Nothing runs").api("interrupt").fails("NO_ENGINE_TAB");
    here.task_at_rest().api("interrupt --tab tab-2").fails("TAB_NOT_FOUND");
    here.api("interrupt --all --tab tab-1").output().exits(2);
}

#[test]
fn a_round_skips_what_rests_and_goes_on_past_a_refusal() {
    let here = Machine::new();
    let (group, tasks) = here.round("--count 2", "hold:");
    tasks[0].wait_for_state("running");
    tasks[1].send("Finish");
    tasks[1].wait_for_turns(1);

    for scope in [format!("--group {group}"), "--all".into()] {
        let reply = here.api("interrupt").words(scope).output().exits(3).json();
        assert_has(&reply, json!({"interrupted": 0, "failures": 1}));
        assert_has(reply["results"].row("taskId", &tasks[0].id), json!({"status": "failed", "code": "UNSUPPORTED"}));
        assert_has(
            reply["results"].row("taskId", &tasks[1].id),
            json!({"status": "skipped", "state": "turn_complete"}),
        );
    }
}
