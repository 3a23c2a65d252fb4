//! `send --queue`, and `dispatch`.

use rove_tests::*;

fn enqueue(task: &Task, prompt: &str) -> String {
    task.api("send --queue").prompt(prompt).ok()["queueId"].text().into()
}

#[test]
fn queued_prompts_go_in_one_a_turn_survive_a_restart_and_can_be_changed() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.add_on(&far, "hold:");
    task.wait_for_state("running");
    let ids = ["hold:\nSecond", "Never", "Draft"].map(|prompt| enqueue(&task, prompt));
    let last = task.api("send --queue --expect-report --prompt Last").ok();
    assert_has(&last, json!({"queued": true, "delivered": false, "tabId": "tab-1", "position": 4}));

    assert_eq!(here.api("queue-cancel").flag("id", &ids[1]).ok(), json!({"cancelled": true}));
    let edited = here.api("queue-edit --prompt Third").flag("id", &ids[2]).ok();
    assert_has(&edited, json!({"edited": true, "item": {"id": ids[2], "text": "Third", "expectReport": false}}));
    far.rove("daemon restart").succeeds();
    assert_eq!(task.api("queue-list").ok()["items"].each("text"), ["hold:\nSecond", "Third", "Last"]);
    assert_eq!(task.deliveries(), json!([]));

    task.report("turn-complete");
    task.prompts(2);
    task.send("hold:\nUrgent");
    task.report("turn-complete");

    let prompts = task.prompts(5);
    assert_eq!(prompts[1..4], ["hold:\nSecond", "hold:\nUrgent", "Third"]);
    assert!(prompts[4].starts_with("Last\n\n[ROVE]"));
    wait::until_has(|| here.api("queue-list --machine b").ok(), json!({"items": []}));
    assert_eq!(here.api("queue-cancel").flag("id", &ids[0]).ok(), json!({"cancelled": false}));
    assert_eq!(
        here.api("queue-edit --prompt x").flag("id", &ids[0]).ok(),
        json!({"edited": false, "reason": "not-found"})
    );
}

#[test]
fn six_queued_at_once_make_six_turns() {
    let here = Machine::new();
    let task = here.task_at_rest();

    let sends: Vec<_> =
        (0..6).map(|n| task.api("send --queue").prompt(format!("Job {n}\nrun: sleep 0.3")).spawn()).collect();

    sends.into_iter().for_each(|send| drop(send.finish().ok()));
    task.wait_for_turns(7);
    let mut jobs: Vec<_> = task.prompts(7)[1..].iter().map(|prompt| prompt[..5].to_owned()).collect();
    jobs.sort();
    assert_eq!(jobs, (0..6).map(|n| format!("Job {n}")).collect::<Vec<_>>());
}

#[test]
fn a_queued_prompt_never_answers_a_menu_and_outlasts_its_engine() {
    let here = Machine::new();
    let task = here.add("", "ask: rm -rf");
    task.wait_for_state("permission_needed");
    let first = |key: &str| task.api("queue-list").ok()["items"][0][key].take();

    enqueue(&task, "After");
    task.report("turn-complete");
    assert_eq!(first("lastError"), "awaiting-permission");
    process::kill(task.engine_pid());
    task.wait_for_state("dead");

    assert_eq!((first("lastError"), task.diary("paste").len()), (json!("engine-not-running"), 0));
    task.api("send --queue --if-runnable --prompt x").fails("CONFLICTING_FLAGS");
    let salvaged = task.api("delete --wait").ok()["salvaged"].take();
    assert_eq!(std::fs::read_to_string(salvaged[0].text()).unwrap(), "After");
}

#[test]
fn a_worker_on_another_machine_can_wait_for_its_dispatchers_turn() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let boss = here.task_at_rest();
    let worker = boss.dispatch(&format!("--machine b --engine-there --repo {}", far.repo())).on(&far);
    boss.send("hold:");

    assert_eq!(worker.run_inside("rove api send --queue --prompt News").ok()["position"], 1);
    worker.run_inside("rove api send --expect-report --prompt Well").fails("UNSUPPORTED");

    boss.report("turn-complete");
    assert!(boss.prompts(4)[3].ends_with("News"));
}

#[test]
fn dispatch_pastes_as_given_and_starts_nothing() {
    let here = Machine::new();
    let (live, bare) = (here.add("--require-report", "Say hello"), here.bare_task("Bare"));
    live.wait_for_turns(1);

    let sent = live.api("dispatch --prompt-file -").stdin("As is").ok();

    assert_has(&sent, json!({"delivered": true, "tabId": "tab-1", "routed": "session.deliver"}));
    assert_eq!(live.prompts(2)[1], "As is");
    assert_has(&bare.api("dispatch --prompt x").ok(), json!({"delivered": false, "reason": "broadcast", "clients": 0}));
    assert_has(&bare.get(), json!({"running": false, "tabs": []}));
    live.api("dispatch --tab tab-4 --prompt x").fails("TAB_NOT_FOUND");
}
