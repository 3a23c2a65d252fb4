//! Verbs that cross a link.

use rove_tests::*;

#[test]
fn a_task_on_another_machine_answers_like_a_local_one() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let near = here.bare_task("Near");
    let prompt = here.write("prompt.txt", script::commit("greeting.txt"));

    let reply = here.add_call_on(&far).flag("prompt-file", prompt.display()).env("ONLY_HERE", "yes").ok();

    assert_has(&reply, json!({"home": far.home(), "machine": "b", "task": {"repo": far.repo().path}}));
    let task = here.task(&reply).on(&far);
    let rows = here.listed("");
    assert_has(rows.row("id", &task.id), json!({"machine": "b", "origin": {"machineId": "b"}}));
    assert_eq!(rows.row("id", &near.id).get("origin"), None);
    assert_eq!(task.launch()["env"].get("ONLY_HERE"), None);

    task.wait_for_state("turn_complete");
    assert_has(&task.send("And again"), json!({"turnStarted": true}));
    task.wait_for_text("heard: And again");
    task.api("update --title Renamed").ok();
    assert_eq!(here.listed("").row("id", &task.id)["title"], "Renamed");
    assert_has(&task.api("ensure-worktree").ok(), json!({"worktreePath": task.worktree().path}));
    task.api("interrupt --tab tab-2").fails("TAB_NOT_FOUND");
    task.api("set-active").ok();
    assert_eq!(here.api("read-output").ok()["taskId"], task.id);

    let both = here.api(format!("collect --task-ids {near},{task}")).ok();
    assert_has(&both, json!({"tasks": [{"base": {"ahead": 0}}, {"machine": "b", "base": {"ahead": 1}}]}));

    assert_has(&task.api("delete --wait").ok(), json!({"status": "removed"}));
    assert_eq!(here.listed("").each("id"), [&near.id]);
    assert_eq!(far.repo().worktree_count(), 1);
}

#[test]
fn machine_aims_any_verb_at_that_machine() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.set("engineName.scripted", "Far script");
    here.bare_task("Near");
    let task = here.add_on(&far, "Say hello");

    assert_eq!(here.listed("--machine b").each("id"), [&task.id]);
    assert_eq!(here.listed("--machine local").each("title"), ["Near"]);
    assert_eq!(here.listed("--repo .").each("title"), ["Near", "Say hello"]);
    assert_eq!(here.api("engine-list --machine b").ok()["engines"].row("id", "scripted")["name"], "Far script");
    assert_eq!(here.api("pty-list --machine b").ok()["sessions"].each("key"), [format!("{task}::tab-1")]);
    task.api("get-task --machine local").fails("TASK_NOT_FOUND");
}

#[test]
fn a_round_on_another_machine_is_found_by_its_group() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let reply = here.add_call_on(&far).words("--count 2 --prompt 'Say hello'").ok();
    let on_group = |line| here.api(line).flag("group", reply["groupId"].text());

    on_group("watch --until turn_complete --every").succeeds();
    assert_eq!(on_group("collect").ok()["tasks"].each("taskId"), reply["tasks"].each("taskId"));
    assert_has(&on_group("interrupt").ok(), json!({"count": 2, "interrupted": 0}));
    assert_has(&on_group("delete --wait").ok(), json!({"count": 2, "failures": 0}));
    assert_eq!(here.listed(""), json!([]));
}

#[test]
fn what_cannot_be_done_across_a_link_yet_is_refused_with_a_hint() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");

    let wrong_path = here.api(format!("add --machine b --engine-there --start --repo {}", quote(far.temp())));
    assert_has(&wrong_path.fails("NOT_A_REPO"), json!({"machine": "b"}));
    assert_eq!(here.listed(""), json!([]));

    let task = here.add_on(&far, &script::commit("greeting.txt"));
    task.wait_for_turns(1);
    assert_has(&task.api("land --dry-run").ok(), json!({"ahead": 1, "baseDir": far.repo().path}));
}

#[test]
fn a_machine_that_is_down_is_stale_and_not_dead_and_comes_back() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let (near, task) = (here.bare_task("Near"), here.add_on(&far, "Say hello"));
    task.wait_for_turns(1);

    far.sshd().go_down();
    here.wait_until_lost(&far);
    here.rove("daemon restart").succeeds();

    let list = here.api("list").ok();
    assert_has(&list, json!({"unreachableMachines": ["b"]}));
    assert_eq!(list["tasks"].row("id", &task.id)["stale"], true);
    for line in ["get-task", "send --prompt Lost", "delete"] {
        assert_has(&task.api(line).fails("MACHINE_UNREACHABLE"), json!({"machine": "b"}));
    }
    let partial = json!({"tasks": [{"taskId": near.id}], "unreachable": [{"taskId": task.id, "machine": "b"}]});
    assert_has(&here.api(format!("collect --task-ids {near},{task}")).ok(), partial);
    let unasked = json!({"unreachableMachines": ["b"]});
    assert_has(&here.api("get-task --task-id NEW").fails("TASK_NOT_FOUND"), unasked.clone());
    assert_has(&here.api("watch --task-ids NEW --until dead").fails("TASK_NOT_FOUND"), unasked.clone());
    assert_has(&here.api("delete --task-id NEW").ok(), unasked);
    here.rove("machine connect b").output().exits(1);

    far.sshd().come_back();
    here.rove("machine connect b").succeeds();
    assert_eq!(here.listed("").row("id", &task.id).get("stale"), None);
    task.send("Welcome back");
    assert_eq!(task.prompts(2), ["Say hello", "Welcome back"]);
}

#[test]
fn a_frozen_link_is_noticed_holds_up_nobody_else_and_loses_no_change() {
    let here = Machine::new();
    let (far, other) = (here.link_by_ssh("b"), here.link_by_pipe("c"));
    let task = here.add_on(&far, "hold:");
    let watch = task.watch("turn_complete").spawn();
    watch.wait_for_output("running");

    far.sshd().freeze();
    here.add_on(&other, "Say hello").wait_for_state("turn_complete");
    here.wait_until_lost(&far);
    for kind in ["turn-failed", "turn-start", "turn-complete"] {
        far.api(format!("engine-report --task-id {task} --kind {kind}")).ok();
    }
    far.sshd().come_back();

    let output = watch.finish().exits(0);
    assert_mentions(&output.stderr, "b is back");
    let mut lines = output.json_lines();
    lines.pop();
    assert_eq!(Value::from(lines).each("state"), ["running", "error", "running", "turn_complete"]);
}

#[test]
fn an_add_whose_link_drops_midway_has_an_unknown_outcome_and_a_key_to_learn_it() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let gate = far.gate();
    far.repo().write_script(".git/hooks/post-checkout", &gate);
    let add = || here.add_call_on(&far).prompt("Say hello");
    let call = add().spawn();
    gate.wait_until_reached();

    far.sshd().go_down();
    let error = call.finish().fails("MACHINE_UNREACHABLE");
    assert_eq!(error["outcome"], "unknown");
    gate.open();
    far.sshd().come_back();
    here.wait_until_online(&far);

    let task = here.task(&add().flag("idempotency-key", error["idempotencyKey"].text()).ok()).on(&far);
    assert_eq!(task.prompts(1), ["Say hello"]);
    assert_eq!(here.listed("").each("id"), [&task.id]);
}

#[test]
fn a_list_of_ids_is_followed_to_every_machine() {
    let here = Machine::new();
    let (far, down) = (here.link_by_pipe("b"), here.link_by_ssh("c"));
    let tasks = [here.task_at_rest(), here.add_on(&far, "Say hello"), here.add_on(&down, "Say hello")];
    tasks.iter().for_each(|task| task.wait_for_state("turn_complete"));
    down.sshd().go_down();
    let ids = format!("--task-ids {},{},{},{}", tasks[0], tasks[1], tasks[2], crate::UNKNOWN_ID);
    let row = |reply: &Value, id: &str| reply["results"].row("taskId", id).clone();

    let interrupted = here.api(format!("interrupt {ids}")).output().exits(3).json();
    assert_has(&interrupted, json!({"count": 4, "failures": 2}));
    assert_has(&row(&interrupted, &tasks[1].id), json!({"status": "skipped", "state": "turn_complete"}));
    assert_has(&row(&interrupted, crate::UNKNOWN_ID), json!({"code": "TASK_NOT_FOUND"}));

    let delete = || here.api(format!("delete --wait --idempotency-key once {ids}")).output();
    assert_has(
        &row(&delete().exits(3).json(), &tasks[2].id),
        json!({"status": "failed", "code": "MACHINE_UNREACHABLE"}),
    );
    down.sshd().come_back();
    here.wait_until_online(&down);
    let again = delete().ok();
    assert_eq!(tasks.each_ref().map(|task| row(&again, &task.id)["status"].take()), ["removed"; 3]);
    here.api(format!("delete {ids} --group G")).fails("BAD_FLAG");
}
