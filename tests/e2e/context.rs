//! `context`: where a repository's work stands.

use rove_tests::*;

#[test]
fn tasks_of_every_machine_are_ranked_by_what_was_observed() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let (unknown, idle, working) = (here.bare_task("Unknown"), here.idle_task("plain"), here.add("", "hold:"));
    let (earlier, waiting) = (here.task_at_rest(), here.add_on(&far, "ask: rm"));
    waiting.wait_for_state("permission_needed");
    working.wait_for_state("running");
    let (ready, hidden) = (here.task_at_rest(), here.task_at_rest());
    hidden.api("archive").ok();
    working.api("update --status done").ok();
    ready.api("update --status in_review --report-summary 'All there'").ok();

    let context = here.api("context --repo .").ok();

    let row = |task: &Task, group, rank| json!({"taskId": task.id, "group": group, "rank": rank});
    let review = |task| row(task, "ready-for-review", 2);
    let rows = [row(&waiting, "waiting-on-you", 0), review(&ready), review(&earlier), row(&working, "working", 3)];
    assert_has(&context["tasks"], [&rows[..], &[row(&idle, "idle", 4), row(&unknown, "unknown", 5)]].concat().into());
    assert_has(&context["tasks"][0], json!({"machine": "b", "activity": {"state": "permission_needed"}}));
    assert_has(&context["tasks"][5], json!({"activity": null}));
    assert_eq!(context["attention"].each("taskId"), [&earlier.id, &waiting.id, &ready.id]);

    let short = here.api("context --repo . --limit 2 --text").ok();
    let lines: Vec<_> = short["text"].text().lines().collect();
    assert!(
        lines[0].starts_with(&format!("waiting-on-you {waiting}")) && lines[1].ends_with("\"All there\""),
        "{lines:?}"
    );
    assert_eq!((lines[2], short.get("tasks")), ("and 4 more", None));
    assert_eq!(here.api("context --repo . --machine b").ok()["tasks"].each("taskId"), [&waiting.id]);
    here.api("context --repo /").fails("REPO_UNRESOLVABLE");

    far.sshd().go_down();
    here.wait_until_lost(&far);
    let partial = here.api("context --repo . --limit 9").ok();
    assert_has(partial["tasks"].row("taskId", &waiting.id), json!({"group": "unknown", "activity": null}));
    assert_has(&partial, json!({"unreachable": [{"machine": "b", "code": "MACHINE_UNREACHABLE"}]}));
}

#[test]
fn a_landed_task_needs_nobody_and_a_wall_with_no_reset_does() {
    let here = Machine::new();
    let (landed, walled) = (here.add("", &script::commit("a.txt")), here.task_at_rest());
    landed.wait_for_state("turn_complete");
    landed.api("land").ok();
    walled.fail_with(json!({"failure": "rate_limit"}));

    let context = here.api("context --repo .").ok();

    assert_eq!(context["tasks"].each("group"), ["waiting-on-you", "idle"]);
    assert_has(&context["attention"], json!([{"taskId": walled.id, "state": "rate_limited"}]));
}

#[test]
fn neither_a_failure_nor_an_old_success_reads_as_a_success() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let sent = task.api("send --expect-report --prompt First").ok();
    task.wait_for_turns(2);
    here.api("report --outcome failed --summary Parser").flag("delivery", sent["deliveryId"].text()).ok();
    let line = || here.api("context --repo . --text").ok()["text"].text().lines().next().unwrap().to_owned();
    assert!(line().ends_with("reports failed: \"Parser\""), "{}", line());

    task.api("send --expect-report --prompt 'exit: 1'").ok();
    task.wait_for_state("dead");

    assert_has(&task.record()["report"], json!({"outcome": "failed", "stale": true}));
    assert!(line().contains("earlier reported") && !line().starts_with("ready-for-review"), "{}", line());
}

#[test]
fn the_limit_holds_for_the_inbox_too_and_finished_turns_give_way_first() {
    let here = Machine::new();
    let asking = here.add("", "ask: rm");
    asking.wait_for_state("permission_needed");
    here.task_at_rest();

    let context = here.api("context --repo . --limit 1").ok();

    assert_has(&context, json!({"attention": [{"taskId": asking.id}], "omittedAttention": 1}));
}
