//! Both queues across machines.

use rove_tests::*;

use super::*;

const MERGE_AND_MEND: &str =
    r#"mend: $(echo "$PROMPT" | grep -o 'git merge [0-9a-f]*') -X ours && echo both >same; git commit -qam Both"#;

fn machine_of(task: &Task) -> String {
    task.record()["machine"].as_str().unwrap_or("local").to_owned()
}

#[test]
fn queued_tasks_spread_over_the_fleet_and_a_dependant_gets_their_commits_wherever_it_starts() {
    let machines = three_machines();
    let (here, gate) = (&machines[0], machines[0].gate());
    machines.iter().for_each(|machine| machine.set("engine.maxLiveSessions", "1"));
    let add = |file| here.add("--machine auto --queue --land", &format!("run: {gate}\n{}", script::commit(file)));
    let tasks = ["a", "b", "c", "d"].map(add);
    let last = here.add(
        format!("--machine c --land --after {}", ids(&tasks)),
        "run: cat a b c d >e && git add e && git commit -qm E",
    );
    let watch = here
        .api("watch --until landed --every --timeout 60000")
        .flag("task-ids", ids(tasks.iter().chain([&last])))
        .spawn();

    tasks[..3].iter().for_each(|task| drop(wait_for_phase(task, "working")));
    let mut used: Vec<_> = tasks[..3].iter().map(machine_of).collect();
    used.sort();
    assert_eq!(used, ["b", "c", "local"]);
    wait_for_reason(&tasks[3], "waiting", "local: no free slot; b: no free slot; c: no free slot");
    gate.open();

    watch.finish().succeeds();
    assert_eq!((here.repo().read("e").lines().count(), machine_of(&last).as_str()), (4, "c"));
    assert_eq!(here.listed("").items().iter().filter(|row| row["kind"] == "task").count(), 5);
    wait::until("no worktree is left", || {
        machines[1..].iter().all(|far| !far.repo().git("worktree list").contains("worktrees/"))
    });
}

#[test]
fn a_task_on_another_machine_is_sent_the_commit_that_it_conflicts_with() {
    let [here, b, _] = three_machines();
    let gate = here.gate();
    let task =
        here.add("--machine b --land", &format!("{}\nrun: {gate}\n{MERGE_AND_MEND}", script::commit("same"))).on(&b);
    here.repo().commit("same", "a person's");

    gate.open();

    wait_until_landed(&here, [&task]);
    assert_eq!(here.repo().read("same").trim(), "both");
    assert!(!b.repo().has("same"));
}

#[test]
fn a_task_whose_files_are_elsewhere_is_sent_back_and_cleaned_up_on_both_machines() {
    let [here, b, _] = three_machines();
    let task = here.add("--workspace-on b", "mend: rx sh -c 'git mv bad good && git commit -qm Mend'");
    task.wait_for_turns(1);
    let files = b.checkout(task.record()["remotePath"].text());
    files.commit("bad", "x");

    task.api("land --queue").ok();

    wait_until_landed(&here, [&task]);
    assert!(here.repo().has("good"));
    wait::until("its worktree and its engine have gone", || !files.exists() && task.get()["running"] == false);
}

#[test]
fn a_batch_that_fails_is_split_on_several_machines_at_once() {
    let machines = three_machines();
    let here = &machines[0];
    // The hub learns of the machines' room while the first check runs.
    let gate = here.gate();
    commit_check(here, &format!("{gate}\n{CHECK}"));
    let tasks = ["a", "b", "c", "d", "bad", "e", "f", "g"].map(|file| task_with(here, file));
    here.api("land --queue").flag("task-ids", ids(&tasks)).ok();
    gate.wait_until_reached();
    gate.open();

    wait_until_landed(here, tasks.iter().filter(|task| task.id != tasks[4].id));

    wait_for_reason(&tasks[4], "stuck", "bad is here");
    assert!(machines.iter().all(|machine| checks_run(machine) > 0), "{:?}", machines.each_ref().map(checks_run));
    assert_never_red(here);
}

#[test]
fn a_machine_that_is_down_holds_up_only_its_own_tasks() {
    let here = machine_with_check();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let gate = here.gate();
    let running = here.add("--machine b --queue --land", &format!("run: {gate}\n{}", script::commit("a")));
    gate.wait_until_reached();
    far.sshd().go_down();
    here.wait_until_lost(&far);
    gate.open();

    let waiting = here.add("--machine b --queue --land", &script::commit("b"));
    let anywhere = here.add("--machine auto --queue --land", &script::commit("c"));
    wait_until_landed(&here, [&anywhere]);
    wait_for_reason(&waiting, "waiting", "b: does not answer");
    far.sshd().come_back();

    wait_until_landed(&here, [&running, &waiting]);
}

#[test]
fn a_usage_limit_holds_back_that_engine_on_that_machine_only() {
    let [here, b, _] = three_machines();
    let limited = b.add("", "hold:");
    limited.prompts(1);
    limited.fail_with(json!({"failure": "rate_limit", "resetsAt": 4_000_000_000_000_i64}));

    let held = here.add("--machine b --queue", "exit: 0");
    let other_engine = here.add("--machine b --queue --command 'sh -c true'", "Go");
    let other_machine = here.add("--machine c --queue", "exit: 0");

    wait_for_phase(&other_engine, "finished");
    wait_for_phase(&other_machine, "finished");
    wait_for_reason(&held, "waiting", "usage limit");
    limited.report("turn-complete");
    wait_for_phase(&held, "finished");
}

#[test]
fn a_moved_task_still_lands_where_it_was_added() {
    let [here, ..] = three_machines();
    let task = here.add("--machine b --land", "Think first");
    wait_for_phase(&task, "stuck");

    task.api("move --to c").ok();
    task.send(&script::commit("a"));

    wait_until_landed(&here, [&task]);
    assert!(here.repo().has("a"));
}

#[test]
fn a_machine_that_denies_landing_takes_no_queue_from_another() {
    let [here, b, _] = three_machines();
    b.rove("machine inbound deny land").succeeds();

    here.api("add --repo . --queue-on b --land").prompt("Hello").fails("INBOUND_DENIED");
}

#[test]
fn a_machine_that_denies_land_lets_no_other_choose_where_its_task_lands() {
    let [here, b, _] = three_machines();
    b.api("work-pause").ok();
    let task = here.add("--queue-on b --land", "Write one");
    b.repo().git("branch release");
    b.rove("machine inbound deny land").succeeds();

    task.api("work-edit --base-branch release").fails("INBOUND_DENIED");

    task.api("work-edit").prompt("Write two").ok();
    assert_has(&task.record(), json!({"title": "Write two", "job": {"landsOn": "main"}}));
}
