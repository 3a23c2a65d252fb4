//! `events`: the fleet's log, read from a cursor.

use rove_tests::*;

/// The events, and the result that follows them.
fn read(call: Call) -> (Value, Value) {
    let mut lines = call.output().exits(0).json_lines();
    let result = lines.pop().unwrap();
    (lines.into(), result)
}

fn states(events: &Value) -> Vec<&str> {
    events.items().iter().filter_map(|event| event["state"].as_str()).collect()
}

#[test]
fn any_lines_cursor_goes_on_with_exactly_the_rest() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (near, task) = (here.bare_task("Near"), here.add_on(&far, "Say hello"));
    task.wait_for_state("turn_complete");
    task.api("delete --wait").ok();
    near.api("delete --wait").ok();
    here.rove("daemon restart").succeeds();
    let since = |cursor: &Value| read(here.api("events").flag("since", cursor.text()));
    let gist = |events: &[Value]| {
        let mut gist: Vec<_> =
            events.iter().map(|event| ["machine", "event", "at"].map(|key| event[key].to_string())).collect();
        gist.sort();
        gist
    };

    let (all, result) = read(here.api("events"));

    assert_eq!(states(&all)[..2], ["running", "turn_complete"]);
    for (task, machine) in [(&near, "local"), (&task, "b")] {
        let last = all.items().iter().rfind(|event| event["taskId"] == *task.id).unwrap();
        assert_has(last, json!({"event": "task_removed", "machine": machine}));
    }
    for (index, event) in all.items().iter().enumerate().step_by(3) {
        assert_eq!(gist(since(&event["cursor"]).0.items()), gist(&all.items()[index + 1..]));
    }
    assert_eq!(since(&result["cursor"]).0, json!([]));
    assert!(read(here.api("events --machine b")).0.each("machine").iter().all(|machine| *machine == "b"));
    here.api("events --since nonsense").fails("CURSOR_INVALID");
}

#[test]
fn a_machine_that_is_down_keeps_its_place_in_the_cursor() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let task = here.add_on(&far, "hold:");
    task.wait_for_state("running");
    let (_, before) = read(here.api("events"));
    far.sshd().go_down();
    far.api(format!("engine-report --task-id {task} --kind turn-failed")).ok();

    let (_, during) = read(here.api("events").flag("since", before["cursor"].text()));
    assert_has(&during, json!({"unreachable": [{"machine": "b", "code": "MACHINE_UNREACHABLE"}]}));

    far.sshd().come_back();
    here.wait_until_online(&far);
    assert_eq!(states(&read(here.api("events").flag("since", during["cursor"].text())).0), ["error"]);
}

#[test]
fn a_follower_rides_out_a_cut_link_takes_in_a_new_machine_and_ends_with_the_hub() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let follower = here.api("events --follow").spawn();
    let task = here.add_on(&far, "hold:");
    follower.wait_for_output("running");

    far.sshd().go_down();
    here.wait_until_lost(&far);
    for kind in ["turn-failed", "turn-start", "turn-complete"] {
        far.api(format!("engine-report --task-id {task} --kind {kind}")).ok();
    }
    far.sshd().come_back();
    follower.wait_for_output("turn_complete");
    let late = here.link_by_pipe("c").bare_task("Late");
    follower.wait_for_output(&late.id);
    here.rove("daemon stop").succeeds();

    let output = follower.finish().exits(1);
    assert_eq!(states(&output.json_lines().into()), ["running", "error", "running", "turn_complete"]);
    assert_mentions(&output.stderr, "b is back");
    assert_mentions(&output.stderr, "DAEMON_GONE");
}

#[test]
fn a_cursor_that_the_log_does_not_reach_is_a_gap_and_not_a_silence() {
    let here = Machine::new();
    here.bare_task("Before the backup");
    here.rove("daemon stop").succeeds();
    here.command("cp").words("-r ../.rove ../backup").succeeds();
    here.bare_task("After it");
    let (_, result) = read(here.api("events"));
    here.rove("daemon stop").succeeds();
    here.command("sh").args(["-c", "rm ../.rove/node.db* && cp ../backup/node.db* ../.rove"]).succeeds();

    let (events, result) = read(here.api("events").flag("since", result["cursor"].text()));

    assert_eq!((&events[0]["event"], &result["gaps"]), (&json!("gap"), &json!(["local"])));
}
