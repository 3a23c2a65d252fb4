//! `add --queue` and `--after` on one machine.

use rove_tests::*;

use super::*;

fn with_one_slot() -> Machine {
    let here = machine_with_check();
    here.set("engine.maxLiveSessions", "1");
    here
}

/// A prompt that notes when it runs, and then frees its slot.
fn noting(name: &str) -> String {
    format!("run: echo {name} >>\"$HOME/order\"\nexit: 0")
}

fn order(machine: &Machine) -> Vec<String> {
    std::fs::read_to_string(machine.home().join("order")).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn tasks_start_by_priority_and_then_by_age_as_slots_come_free() {
    let here = with_one_slot();
    let gate = here.gate();
    here.add("", &format!("run: {gate}\nexit: 0"));
    gate.wait_until_reached();
    let nowhere = here.add("--queue --priority 9 --command no-such-engine", "Hello");
    let [old, edited, deleted, young] =
        ["old", "stale", "deleted", "young"].map(|name| here.add("--queue", &noting(name)));
    let urgent = here.add("--priority 5", &noting("urgent"));

    wait_for_reason(&old, "waiting", "local: no free slot");
    assert_has(&old.record(), json!({"branch": "", "worktreePath": "", "prompt": noting("old")}));
    assert_eq!(here.repo().branches().len(), 2);
    edited.api("work-edit --priority 7 --title Edited").prompt(noting("edited")).ok();
    deleted.api("delete --wait").ok();
    young.api("update --title Young --pinned true").ok();
    let shown = here.api("work-queue").ok();
    let shown: Vec<_> = shown["queues"][0]["tasks"].items().iter().map(|row| row["taskId"].text()).collect();
    assert_eq!(shown.join(","), ids([&nowhere, &edited, &urgent, &old, &young]));
    gate.open();

    wait_for_phase(&young, "finished");
    assert_eq!(order(&here), ["edited", "urgent", "old", "young"]);
    assert_has(&young.record(), json!({"title": "Young", "pinned": true, "branch": "young"}));
    assert_has(&situation(&here, &young), json!({"group": "ready-for-review"}));
    wait_for_reason(&nowhere, "blocked", "lacks the engine no-such-engine");
    assert_has(&situation(&here, &nowhere), json!({"group": "waiting-on-you"}));
    young.api("work-edit --priority 1").fails("WRONG_STATE");
}

#[test]
fn a_paused_queue_starts_nothing_and_outlasts_a_restart() {
    let here = machine_with_check();
    here.api("work-pause").ok();
    let add = || here.api("add --repo . --queue --idempotency-key once").prompt(noting("one")).ok();
    let task = here.task(&add());
    wait_for_reason(&task, "waiting", "paused");

    here.rove("daemon restart").succeeds();

    assert_eq!(add()["taskId"], task.id.as_str());
    assert_has(&here.api("work-queue").ok(), json!({"queues": [{"paused": true, "tasks": [{"taskId": task.id}]}]}));
    assert!(order(&here).is_empty());
    assert_has(&here.api("work-resume").ok(), json!({"paused": false, "waiting": 1}));
    wait_for_phase(&task, "finished");
    assert_eq!(order(&here), ["one"]);
}

#[test]
fn a_waiting_task_refuses_what_needs_its_engine_or_its_files() {
    let here = machine_with_check();
    here.api("work-pause").ok();
    let task = here.add("--queue --land", "Hello");

    for verb in [
        "send --prompt Hi",
        "land",
        "land --queue",
        "land-cancel",
        "publish",
        "sync",
        "verify",
        "ensure-worktree",
        "remove-worktree",
        "worktree-diff",
        "read-output",
        "interrupt",
        "checkpoint",
        "tab-new --kind shell",
        "update --branch other",
        "work-retry",
    ] {
        task.api(verb).fails("TASK_WAITING");
    }
    here.api("add --start --fork").args([&task.id]).fails("TASK_WAITING");
    assert_has(&task.collect(), json!({"changes": null, "runnability": {"run": false}}));
    assert_has(&situation(&here, &task), json!({"group": "idle", "job": {"phase": "waiting", "landsOn": "main"}}));
}

#[test]
fn flags_that_cannot_work_are_refused_when_the_task_is_queued() {
    let here = machine_with_check();
    for (flags, code) in [
        ("--queue --time-limit 90", "BAD_FLAG"),
        ("--queue --retries 101", "BAD_FLAG"),
        ("--queue --push", "BAD_FLAG"),
        ("--land --judge claude", "BAD_FLAG"),
        ("--land --publish", "CONFLICTING_FLAGS"),
        ("--queue --workspace-on local", "CONFLICTING_FLAGS"),
        ("--queue --machine nowhere", "UNKNOWN_MACHINE"),
        ("--queue-on nowhere", "UNKNOWN_MACHINE"),
        ("--queue --base-branch nothing", "BAD_REF"),
        ("--queue --branch a..b", "INVALID_BRANCH"),
        ("--after 01ARZ3NDEKTSV4RRFFQ69G5FAV", "TASK_NOT_FOUND"),
        (&format!("--land --base-branch {}", here.repo().head()), "DETACHED_HEAD"),
    ] {
        here.api("add --repo .").words(flags).prompt("Hello").fails(code);
    }
    here.api("add --repo . --queue --start").fails("MISSING_FLAG");
    assert_eq!(here.api("work-queue").ok()["queues"], json!([]));
}

#[test]
fn a_dependant_starts_only_once_all_have_landed_and_from_a_base_that_holds_them() {
    let here = machine_with_check();
    let (by_hand, finished) = (task_with(&here, "a"), here.add("--queue", &script::commit("b")));
    let dependant = here.add(
        format!("--land --after {}", ids([&by_hand, &finished])),
        "run: cat a b >c && git add c && git commit -qm C",
    );
    wait_for_phase(&finished, "finished");
    by_hand.api("land --strategy squash").ok();
    by_hand.api("delete --delete-branch").ok();

    let job = wait_for_reason(&dependant, "blocked", &format!("it waits for {finished}"));
    assert_eq!(job["after"].items().iter().filter(|edge| edge["landed"] == true).count(), 1);
    finished.api("land --queue").ok();

    wait_until_landed(&here, [&dependant]);
    assert_eq!(here.repo().read("c"), format!("{by_hand}hello\n"));
}

#[test]
fn a_prerequisite_that_fails_or_is_deleted_blocks_its_dependants_visibly() {
    let here = machine_with_check();
    let (failing, doomed) = (here.add("--land", "Do nothing"), task_with(&here, "a"));
    let first = here.add(format!("--after {failing}"), &noting("first"));
    let second = here.add(format!("--after {first}"), &noting("second"));
    let orphan = here.add(format!("--after {doomed}"), &noting("orphan"));
    doomed.api("delete --wait").ok();

    for task in [&first, &second] {
        assert_eq!(
            wait_for_reason(task, "blocked", "which waits for a person")["nextCommandArgs"][3],
            failing.id.as_str()
        );
    }
    let job = wait_for_reason(&orphan, "blocked", "which was deleted");
    assert_has(&situation(&here, &orphan), json!({"group": "waiting-on-you"}));
    assert_eq!(here.listed("--activity stuck").items().len(), 4);
    first.api("work-edit").flag("after", &second).fails("BAD_FLAG");

    here.follow(&job).ok();
    wait_for_phase(&orphan, "finished");
    failing.send(&script::commit("b"));
    wait_for_phase(&first, "finished");
    wait_for_reason(&second, "blocked", "which has finished without landing");
    assert_eq!(order(&here), ["orphan", "first"]);
}

#[test]
fn a_prerequisite_that_landed_on_another_branch_does_not_start_its_dependant() {
    let here = machine_with_check();
    here.repo().git("branch release");
    let prerequisite = task_with(&here, "a");
    let dependant = here.add(format!("--after {prerequisite}"), "run: cp a \"$HOME/order\"\nexit: 0");

    prerequisite.api("land --onto release").ok();

    wait_for_reason(&dependant, "blocked", "has landed, but main does not hold it");
    here.repo().git("merge -q release");
    wait_for_phase(&dependant, "finished");
    assert_eq!(order(&here), [prerequisite.id]);
}

#[test]
fn a_dependant_follows_its_prerequisite_to_the_branch_or_machine_where_that_landed() {
    let [here, b, _] = three_machines();
    here.repo().git("branch release");
    let (near, far) = (task_with(&here, "near"), task_with(&b, "far"));
    let use_of = |file| format!("run: git mv {file} {file}.used && git commit -qm Use");
    let dependants = [(&near, "near"), (&far, "far")].map(|(task, file)| {
        wait::until("the hub knows the task", || {
            here.listed("").items().iter().any(|row| row["id"] == task.id.as_str())
        });
        here.add(format!("--land --after {task}"), &use_of(file))
    });
    b.repo().git(format!("pull -q {} main", here.repo().path.display()));

    near.api("land --onto release").ok();
    far.api("land").ok();

    let jobs =
        dependants.each_ref().map(|task| wait_for_reason(task, "blocked", "has landed, but main does not hold it"));
    here.follow(&jobs[0]).ok();
    let pull = json!(["api", "land-pull", "--machine", "b", "--repo", here.repo().path, "--branch", "main"]);
    assert_eq!(jobs[1]["nextCommandArgs"], pull);
    // The test's machines share a file system, so that path would lead b to this checkout too.
    here.api("land-pull --machine b").ok();
    wait_until_landed(&here, &dependants);
    assert!(here.repo().has("far.used") && !here.repo().has("near.used"));
    assert_mentions(here.repo().git("ls-tree --name-only release"), "near.used");
}

#[test]
fn both_queues_go_on_after_their_branch_is_renamed() {
    let here = machine_with_check();
    let gate = here.gate();
    let started = here.add("--land", &format!("run: {gate}\n{}", script::commit("a")));
    let queued = task_with(&here, "b");
    here.repo().write("b", "in the way");
    queued.api("land --queue").ok();
    here.api("work-pause").ok();
    let waiting = here.add("--queue --land", &script::commit("c"));

    here.repo().git("branch -m trunk");
    here.repo().git("clean -qf b");
    here.api("work-resume").ok();

    for (task, branch) in [(&queued, "trunk"), (&started, "trunk"), (&waiting, "HEAD")] {
        let job = wait::until_ok(|| {
            let job = task.record()["job"].clone();
            let last = job["nextCommandArgs"].as_array().and_then(|words| words.last());
            if last.is_some_and(|word| word == branch) { Ok(job) } else { Err(format!("the job is {job}")) }
        });
        here.follow(&job).ok();
        wait_until_landed(&here, [task]);
        gate.open();
    }
    assert!(["a", "b", "c"].iter().all(|file| here.repo().has(file)));
}

#[test]
fn a_task_whose_worktree_cannot_be_made_is_kept_with_its_prompt() {
    let here = machine_with_check();
    let hook = here.repo().write_script(".git/hooks/post-checkout", "echo no room >&2; exit 1");
    let task = here.add("--queue --retries 0", &noting("one"));

    let job = wait_for_reason(&task, "stuck", "no room");
    std::fs::remove_file(hook).unwrap();
    here.follow(&job).ok();

    wait_for_phase(&task, "finished");
    assert_eq!(order(&here), ["one"]);
}

#[test]
fn a_node_starts_its_hub_again_while_tasks_wait() {
    let here = with_one_slot();
    let gate = here.gate();
    // These engines never call the hub, which would start it too.
    let queue = |line: String| here.add(format!("--queue --command {}", quote(format!("sh -c {}", quote(line)))), "Go");
    queue(gate.to_string());
    gate.wait_until_reached();
    queue("echo second >\"$HOME/order\"".to_owned());

    process::kill(here.pid("daemonPid"));
    gate.open();

    wait::until("the second task has run", || order(&here) == ["second"]);
}

#[test]
fn a_routine_queues_its_runs_and_lands_those_that_change_something() {
    let here = Machine::new();
    let create =
        || here.api("routine-create --repo . --name Nightly --schedule '0 3 1 1 *' --land").prompt(script::commit("a"));
    create().fails("NO_CHECK");
    commit_check(&here, CHECK);
    create().words("--persistent-session").fails("CONFLICTING_FLAGS");
    let routine = create().ok()["automation"].clone();
    let run = || {
        let known = here.listed("");
        here.api("routine-run-now").flag("id", routine["id"].text()).ok();
        let is_new = |row: &&Value| row["routine"].is_object() && !known.items().iter().any(|it| it["id"] == row["id"]);
        here.task(&json!({"taskId": here.listed("").items().iter().find(is_new).unwrap()["id"]}))
    };

    wait_until_landed(&here, [&run()]);

    assert_has(&routine, json!({"land": true}));
    wait_for_reason(&run(), "finished", "nothing to land");
}

#[test]
fn an_engine_that_would_stop_before_it_commits_is_named_when_its_task_is_queued() {
    let here = machine_with_check();
    here.api("work-pause").ok();
    let warnings = |flags| here.api("add --repo . --queue").words(flags).prompt("Hello").ok()["warnings"].clone();

    assert_mentions(warnings("--agents claude:1,codex:2"), "codex.allowGitWrites");
    assert_eq!(warnings("--command claude"), Value::Null);
    here.set("codex.allowGitWrites", "true");
    assert_eq!(warnings("--command codex"), Value::Null);
}
