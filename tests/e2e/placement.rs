//! `--machine auto`, on three machines that each have a load of their own and cannot see each other's files.

use rove_tests::*;

fn auto(here: &Machine, flags: &str) -> Call {
    here.api("add --machine auto --engine-there --repo .").words(flags)
}

/// What `auto` says on stderr for a verb that places nothing.
fn choice(here: &Machine) -> String {
    here.vitals();
    here.api("engine-list --machine auto").output().exits(0).stderr.trim().to_owned()
}

#[test]
fn machines_tells_each_ones_state_load_and_engines() {
    let [here, b, c] = Machine::trio();
    b.set_load(1.5);
    here.api("add --machine b --engine-there --repo . --start").ok();
    c.sshd().go_down();
    here.wait_until_lost(&c);

    let rows = here.vitals();

    let version = env!("CARGO_PKG_VERSION");
    let local = json!({"alias": "local", "state": "online", "load": 0.0, "liveEngines": 0, "drained": false});
    let busy = json!({"alias": "b", "state": "online", "roveVersion": version, "load": 1.5, "liveEngines": 1});
    let down = json!({"alias": "c", "state": "offline", "load": null, "liveEngines": null, "roundTripMs": null});
    assert_has(&rows, json!([local, busy, down]));
    assert!(rows[1]["roundTripMs"].as_f64().is_some_and(|millis| millis > 0.0));
    assert_eq!(here.api("machines --machine b").ok()["machines"].each("alias"), ["b"]);
    assert_mentions(here.rove("machine list").succeeds(), "1.50");
}

#[test]
fn this_machine_is_kept_unless_another_is_lower_by_more_than_a_quarter() {
    let [here, b, c] = Machine::trio();
    b.set_load(0.5);
    c.set_load(2.0);

    here.set_load(0.75);
    assert_eq!(choice(&here), "--machine auto → local");
    here.set_load(1.0);
    assert_eq!(choice(&here), "--machine auto → b");

    let reply = auto(&here, "--start").output().exits(0).json();
    assert_has(&reply, json!({"machine": "b", "task": {"repo": b.repo().path}}));
    here.set_load(9.0);
    here.vitals();
    let split = here.api("add --machine auto --repo . --start").output().exits(0).json();
    assert_has(&split, json!({"machine": "b", "task": {"repo": here.repo().path, "workspaceOn": "b"}}));
}

#[test]
fn a_machine_that_is_unfit_is_skipped_with_its_reason() {
    let [here, b, c] = Machine::trio();
    here.set_load(9.0);
    c.set_load(5.0);
    let placed = |flags: &str| {
        here.vitals();
        auto(&here, flags).words("--start").output().exits(0).stderr.trim().to_owned()
    };

    here.rove("machine drain b").succeeds();
    assert_eq!(placed(""), "--machine auto → c (skipped b: drained)");
    here.rove("machine drain b --undo").succeeds();

    b.rove("machine inbound deny create").succeeds();
    assert_mentions(placed(""), "→ c (skipped b: denies the class create)");
    b.rove("machine inbound allow create").succeeds();

    b.set_free_memory_mib(100);
    assert_mentions(placed(""), "→ c (skipped b: short of memory");
    b.set_free_memory_mib(8192);

    c.install("only-on-c", &tool("cat"));
    assert_mentions(placed("--command only-on-c"), "b: lacks the engine only-on-c");

    b.set("engine.maxLiveSessions", "1");
    assert_eq!(placed(""), "--machine auto → b");
    assert_mentions(placed(""), "(skipped b: at its session limit)");

    let error = auto(&here, "--start --command nowhere").fails("NO_MACHINE_AVAILABLE");
    assert_mentions(&error, "c: lacks the engine nowhere");
}

#[test]
fn only_machines_with_the_repository_are_considered_unless_it_may_be_cloned() {
    let [here, b, c] = Machine::trio();
    here.set_load(3.0);
    c.set_load(1.0);
    b.rove("remove .").succeeds();
    here.vitals();

    let output = auto(&here, "--worktree-only").output().exits(0);
    assert_eq!(output.stderr.trim(), "--machine auto → c (skipped b: no checkout of the repository)");
    assert_mentions(here.api("list --machine auto --repo .").output().exits(0).stderr, "→ c");

    let forge = here.temp().join("forge.git");
    here.repo().git(format!("clone --quiet --bare . {}", quote(&forge)));
    here.repo().git(format!("remote add origin {}", quote(&forge)));
    assert_has(&auto(&here, "--worktree-only --clone").output().exits(0).json(), json!({"machine": "b"}));
}

#[test]
fn ten_calls_at_once_spread_although_no_load_has_moved() {
    let [here, _b, _c] = Machine::trio();

    let calls: Vec<_> = (0..10).map(|_| auto(&here, "--start").spawn()).collect();
    let replies: Value = calls.into_iter().map(|call| call.finish().exits(0).json()).collect();

    for machine in ["local", "b", "c"] {
        let share = replies.each("machine").iter().filter(|placed| **placed == machine).count();
        assert!(share >= 2, "{machine} got {share} of {:?}", replies.each("machine"));
    }
}

#[test]
fn a_round_spans_machines_from_one_commit_and_is_handled_as_one() {
    let [here, b, c] = Machine::trio();
    let base = here.repo().commit("unpushed.txt", "only here");
    c.repo().commit("diverged.txt", "only on c");

    let round =
        here.api("add --machine auto --repo . --count 3").prompt(script::commit("a.txt")).output().exits(0).json();

    assert_has(&round, json!({"count": 3, "requested": 3, "failures": []}));
    assert_eq!(round["tasks"].each("machine"), ["local", "b", "c"]);
    assert_eq!(
        round["tasks"].each("title").iter().map(|title| &title[title.len() - 4..]).collect::<Vec<_>>(),
        ["#1/3", "#2/3", "#3/3"]
    );
    let branches: std::collections::BTreeSet<_> = round["tasks"].each("branch").into_iter().collect();
    assert_eq!(branches.len(), 3, "they could not all be pushed to one remote");
    let on_group = |line: &str| here.api(line).flag("group", round["groupId"].text());
    on_group("watch --until turn_complete --every").succeeds();
    let attempts = on_group("collect").ok()["tasks"].take();
    for (row, machine) in attempts.items().iter().zip([&here, &b, &c]) {
        assert_has(row, json!({"base": {"ahead": 1, "diff": {"files": 1}}}));
        assert_eq!(machine.checkout(row["worktreePath"].text()).git("rev-parse HEAD~"), base);
    }
    assert_has(&on_group("interrupt").ok(), json!({"count": 3, "failures": 0}));

    let winner = here.task(&round["tasks"][1]).on(&b);
    winner.api("land --here").ok();
    assert_eq!(here.repo().read("a.txt"), "hello\n");

    c.sshd().go_down();
    let lost = json!({"taskId": round["tasks"][2]["taskId"], "code": "MACHINE_UNREACHABLE"});
    assert_has(
        &on_group("collect").ok(),
        json!({"tasks": [{"machine": "local"}, {"machine": "b"}], "unreachable": [lost]}),
    );
    assert_has(&on_group("interrupt").output().exits(3).json(), json!({"count": 3, "failures": 1}));
    assert_has(
        &on_group("delete --wait").output().exits(3).json(),
        json!({"failures": 1, "results": [{"status": "removed"}, {"status": "removed"}, lost]}),
    );
}

#[test]
fn the_cap_is_ten_a_machine_and_together_keeps_a_round_on_one() {
    let [here, _b, _c] = Machine::trio();
    let round = |flags: &str| auto(&here, flags).words("--command true --prompt Go");

    assert_mentions(round("--count 31").fails("BAD_FLAG"), "10 attempts a machine");
    round("--count 11 --together").fails("BAD_FLAG");
    assert_eq!(round("--count 3 --together").output().exits(0).json()["tasks"].each("machine"), ["local"; 3]);
    assert_has(&round("--count 12").output().exits(0).json(), json!({"count": 12}));
}

#[test]
fn a_spread_round_whose_link_drops_is_finished_on_the_same_machines_by_its_key() {
    let [here, b, _c] = Machine::trio();
    let gate = b.gate();
    b.repo().write_script(".git/hooks/post-checkout", &gate);
    let add = || auto(&here, "--count 3 --prompt Go --idempotency-key once");
    let call = add().spawn();
    gate.wait_until_reached();

    b.sshd().go_down();
    let partial = call.finish().exits(3).json();
    let doubt = json!({"code": "CREATE_FAILED", "outcome": "unknown", "idempotencyKey": "once"});
    assert_has(&partial, json!({"count": 2, "failures": [{"machine": "b", "error": doubt}]}));
    gate.open();
    b.sshd().come_back();
    here.wait_until_online(&b);
    b.set_load(9.0);
    here.vitals();

    let whole = add().output().exits(0).json();
    assert_has(&whole, json!({"count": 3, "groupId": partial["groupId"]}));
    assert_eq!(whole["tasks"].each("machine"), ["local", "b", "c"]);
    assert_eq!(here.listed("").items().len(), 3);
    auto(&here, "--count 2 --prompt Go --idempotency-key once").fails("IDEMPOTENCY_CONFLICT");
}

#[test]
fn a_machine_that_has_just_frozen_is_passed_over() {
    let [here, b, c] = Machine::trio();
    here.set_load(3.0);
    c.set_load(1.0);
    here.vitals();

    b.sshd().freeze();
    let output = auto(&here, "--start").output().exits(0);

    assert_has(&output.json(), json!({"machine": "c"}));
    assert_mentions(&output.stderr, "skipped b");
}

#[test]
fn a_single_task_starts_from_this_machines_commit_wherever_it_is_placed() {
    let [here, b, c] = Machine::trio();
    here.set_load(9.0);
    c.set_load(9.0);
    let unpushed = here.repo().commit("new.txt", "Only here");
    here.vitals();

    let task = here.task(&auto(&here, "--worktree-only").ok()).on(&b);

    assert_eq!((task.record()["machine"].text(), task.worktree().head()), ("b", unpushed));
    here.new_repo("alone", "").git("commit --quiet --amend -m 'A history of its own'");
    let round = here.api("add --machine auto --clone --repo ../alone --count 2 --prompt Hello").ok();
    assert_eq!(round["tasks"].each("machine"), ["local", "local"]);
}

#[test]
fn every_free_slot_is_used_and_a_refusal_makes_nothing_and_counts_them() {
    let machines = Machine::trio();
    let here = &machines[0];
    machines.iter().for_each(|machine| machine.set("engine.maxLiveSessions", "2"));
    here.vitals();

    let too_many = auto(here, "--count 7 --prompt Go").fails("NO_MACHINE_AVAILABLE");
    assert_has(&too_many, json!({"slotsNeeded": 7, "slotsFree": 6}));
    for _ in 0..6 {
        here.api("add --machine auto --repo . --start").output().exits(0);
    }

    assert_has(&here.vitals(), json!([{"liveEngines": 2}, {"liveEngines": 2}, {"liveEngines": 2}]));
    let worktrees = || machines.each_ref().map(|machine| machine.repo().worktree_count());
    let before = worktrees();
    for flags in ["--machine auto", "--workspace-on auto"] {
        let full = here.api("add --repo . --start").words(flags).fails("NO_MACHINE_AVAILABLE");
        assert_has(&full, json!({"slotsNeeded": 1, "slotsFree": 0}));
    }
    assert_eq!(worktrees(), before);
}

#[test]
fn an_engine_whose_add_has_not_answered_yet_takes_one_slot() {
    let [here, b, c] = Machine::trio();
    here.rove("machine drain c").succeeds();
    here.rove("machine drain local").succeeds();
    b.set("engine.maxLiveSessions", "3");
    let gate = b.gate();
    let hold_one = format!("mkdir {} 2>/dev/null || exit 0; {gate}", quote(b.temp().join("held")));
    b.repo().write_script(".git/hooks/post-checkout", hold_one);
    here.vitals();
    let slow = auto(&here, "--count 2 --prompt Go").spawn();
    gate.wait_until_reached();
    wait::until("the other attempt runs", || here.vitals().row("alias", "b")["liveEngines"] == 1);

    assert_has(&auto(&here, "--start").output().exits(0).json(), json!({"machine": "b"}));

    auto(&here, "--start").fails("NO_MACHINE_AVAILABLE");
    gate.open();
    slow.finish().exits(0);
    assert_eq!(c.repo().worktree_count(), 1);
}

#[test]
fn a_lone_attempt_that_fails_counts_as_none_and_still_names_its_task() {
    let here = Machine::new();

    let reply = here.api("add --repo . --count 1 --command nowhere --prompt Go").output().exits(3).json();

    assert_has(&reply, json!({"count": 0, "requested": 1, "tasks": []}));
    assert_eq!(here.task(&reply["failures"][0]).record()["groupId"], reply["groupId"]);
}
