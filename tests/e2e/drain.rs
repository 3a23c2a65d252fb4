//! `rove machine drain`, which moves tasks away as their turns end.

use rove_tests::*;

fn progress(here: &Machine) -> Value {
    here.api("machines --machine b").ok()["machines"][0]["drain"].take()
}

#[test]
fn each_task_leaves_as_its_turn_ends_even_if_the_hub_is_killed_meanwhile() {
    let [here, b, c] = Machine::trio();
    here.rove("machine drain local").succeeds();
    let (resting, working) = (here.add_on(&b, "Say hello"), here.add_on(&b, "hold:"));
    resting.wait_for_state("turn_complete");
    working.wait_for_state("running");
    let folder = b.api("open-dir").flag("path", b.home().join("bin").display()).ok()["taskId"].take();

    assert_mentions(here.rove("machine drain b").succeeds(), "draining");

    let waiting = json!({"taskId": working.id, "reason": format!("the task {working} is in the middle of a turn")});
    wait::until_has(|| progress(&here), json!({"done": false, "remaining": [waiting], "staying": [folder]}));
    assert_has(&resting.get(), json!({"task": {"machine": "c"}, "running": true}));
    assert_mentions(here.rove("machine list").succeeds(), "b: draining, with 1 to go");
    process::kill(here.pid("daemonPid"));
    working.send("run: echo late > late.txt");

    wait::until_has(|| progress(&here), json!({"done": true, "remaining": []}));
    let working = working.on(&c);
    assert_eq!((working.record()["machine"].text(), working.worktree().read("late.txt").as_str()), ("c", "late\n"));
    b.sshd().go_down();
    here.wait_until_lost(&b);
    assert_has(&progress(&here), json!({"done": null}));
    assert_has(&working.send("Go on"), json!({"delivered": true}));
}

#[test]
fn a_task_with_nowhere_to_go_says_why_and_undrain_clears_the_mark() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    here.rove("machine drain local").succeeds();
    let task = here.add_on(&far, "Say hello");

    here.rove("machine drain b").succeeds();

    wait::until("the reason is shown", || progress(&here).to_string().contains("local: drained"));
    assert_mentions(here.rove("machine undrain b").succeeds(), "may choose b");
    assert_has(&here.machines()[0], json!({"drained": false}));
    assert_eq!((progress(&here), task.record()["machine"].text()), (Value::Null, "b"));
}

#[test]
fn a_task_that_is_put_on_a_drained_machine_by_name_is_warned_of_it() {
    let [here, b, _] = Machine::trio();
    let task = here.task_at_rest();
    here.rove("machine drain b").succeeds();

    assert_mentions(here.add_call_on(&b).prompt("hold:").output().exits(0).stderr, "b is drained");
    assert_mentions(&task.api("move --to b").ok()["warnings"], "b is drained");
}
