//! Time limits, retries, and agents that stop too early.

use rove_tests::*;

use super::*;

#[test]
fn an_agent_that_works_too_long_is_ended_and_can_be_told_to_go_on() {
    let here = machine_with_check();
    let task = here.add("--queue --land --time-limit 2s", "mend: echo done >a && git add a && git commit -qm A\nhold:");

    let job = wait_for_reason(&task, "stuck", "time limit of 2s");

    wait::until("its engine has ended", || task.get()["running"] == false);
    assert_has(&situation(&here, &task), json!({"group": "waiting-on-you"}));
    assert_eq!(task.diary("start").len(), 1);
    here.follow(&job).words("--time-limit 1h").ok();
    wait_until_landed(&here, [&task]);
}

#[test]
fn queued_work_has_limits_by_default_and_other_work_has_none() {
    let here = Machine::new();
    assert_has(&here.add("--queue", "hold:").record(), json!({"job": {"timeLimitMs": 7_200_000, "retries": 2}}));
    assert_has(&here.add("--retries 1", "hold:").record(), json!({"job": {"timeLimitMs": null, "retries": 1}}));
    assert_eq!(here.add("", "hold:").record()["job"], Value::Null);
}

#[test]
fn an_engine_that_crashes_is_started_again_until_its_retries_are_used() {
    let here = machine_with_check();
    let once = here.add("--queue --land", "mend: echo done >a && git add a && git commit -qm A\nexit: 3");
    let line = quote("sh -c 'echo started >>\"$HOME/starts\"; sleep 0.3; echo out of cheese; exit 3'");
    let always = here.add(format!("--queue --land --retries 1 --command {line}"), "Go");

    wait_until_landed(&here, [&once]);
    let job = wait_for_reason(&always, "stuck", "out of cheese, in each of 2 tries");

    assert_eq!((once.diary("start").len(), job["retriesUsed"].as_u64()), (2, Some(1)));
    assert_eq!(here.checkout("").read("starts").lines().count(), 2);
}

#[test]
fn a_refused_key_is_not_tried_again() {
    let here = Machine::new();
    let task = here.add("--queue", "hold:");
    wait_for_phase(&task, "working");
    task.prompts(1);

    task.fail_with(json!({"failure": "auth", "note": "the key is wrong"}));

    assert_has(&wait_for_reason(&task, "stuck", "the key is wrong"), json!({"retriesUsed": 0}));
}

#[test]
fn uncommitted_work_is_asked_for_once() {
    let here = machine_with_check();
    let obliging = here.add("--queue --land", "run: echo work >a\nmend: git add a && git commit -qm A");
    let stubborn = ["--queue --land", "--queue"]
        .map(|flags| here.add(flags, &format!("{}\nrun: echo more >b", script::commit("b"))));

    wait_until_landed(&here, [&obliging]);

    for task in stubborn {
        wait_for_reason(&task, "stuck", "although it was asked to commit");
        let prompts = task.prompts(2);
        assert!(prompts.len() == 2 && prompts[1].contains("uncommitted changes"), "{prompts:?}");
    }
    assert!(!here.repo().has("b"));

    let entry = || here.api("land-queue").ok()["queues"][0]["entries"][0].clone();
    let entry = wait::until_has(entry, json!({"status": "given_up"}));
    assert_mentions(&entry["reason"], "although it was asked to commit");
    let task = here.task(&entry);
    task.worktree().commit("b", "more");
    here.follow(&entry).ok();
    wait_until_landed(&here, [&task]);
}

#[test]
fn a_task_that_commits_again_after_its_landing_no_longer_shows_as_landed() {
    let here = machine_with_check();
    let task = here.add("--land", &script::commit("a"));
    wait_until_landed(&here, [&task]);
    wait::until_has(|| here.api("land-queue").ok(), json!({"queues": []}));

    task.send(&script::commit("b"));

    wait_for_reason(&task, "finished", "now has commits that its base lacks");
    task.wait_for_turns(2);
    task.api("land").ok();
    assert_has(&task.record(), json!({"job": {"phase": "landed"}}));
}

#[test]
fn a_commit_waits_for_a_git_that_has_locked_its_ref() {
    let here = machine_with_check();
    let gate = here.gate();
    let task = here.add("--land", &format!("run: {gate}\n{}", script::commit("a")));
    let lock = here.repo().write(&format!(".git/refs/rove/landing/{task}.lock"), "");
    gate.open();
    wait_for_reason(&task, "landing", "on its way to the landing queue");

    // Git by itself gives up after 100 ms.
    std::thread::sleep(std::time::Duration::from_secs(1));
    std::fs::remove_file(lock).unwrap();

    wait_until_landed(&here, [&task]);
}

#[test]
fn a_task_with_nothing_to_land_is_not_started_again() {
    let here = machine_with_check();
    let undone = format!("{}\nrun: git revert --no-edit HEAD", script::commit("a"));
    let tasks = ["Think about it", "exit: 0", &undone].map(|prompt| here.add("--queue --land", prompt));
    let later = here.add("--queue --land", &script::commit("b"));

    wait_until_landed(&here, [&later]);

    for task in tasks {
        wait_for_reason(&task, "stuck", "nothing to land");
        assert_eq!((task.diary("start").len(), task.prompts(1).len()), (1, 1));
    }
}

#[test]
fn a_program_that_runs_once_is_started_again_with_its_task_and_the_verdict() {
    let here = machine_with_check();
    let script = r#"case $1 in *'| bad is here'*) git rm -q bad; echo "$1" >told;; *) echo x >bad;; esac; git add .; git commit -qm Work"#;
    let agent = here.write_script("agent", script);

    let task = here.add(format!("--queue --land --command {}", quote(agent)), "Do the thing");

    wait_until_landed(&here, [&task]);
    assert!(here.repo().read("told").starts_with("Do the thing\n\n[ROVE QUEUE]"));
}

#[test]
fn stuck_tasks_give_up_their_slots_even_if_their_engines_cannot_resume() {
    let here = machine_with_check();
    here.set("engine.maxLiveSessions", "1");
    let stuck = here.add("--queue --land", &format!("Think\nmend: {}", "echo a >a && git add a && git commit -qm A"));
    wait_for_phase(&stuck, "stuck");

    wait_until_landed(&here, [&here.add("--queue --land", &script::commit("b"))]);

    stuck.api("work-retry").ok();
    wait_until_landed(&here, [&stuck]);
}

#[test]
fn a_task_that_needs_a_slot_to_go_on_says_so() {
    let here = machine_with_check();
    here.set("engine.maxLiveSessions", "1");
    let crashed = here.add("--queue --land --retries 0", "exit: 3");
    wait_for_phase(&crashed, "stuck");
    here.add("", "hold:");

    crashed.api("work-retry").ok();

    wait_for_reason(&crashed, "working", "it waits for room to go on");
    assert_eq!(here.api("digest").ok()["waiting"]["forRoom"]["tasks"].each("taskId"), [crashed.id.as_str()]);
}

#[test]
fn a_task_that_finishes_without_landing_blocks_its_dependant_until_it_is_queued() {
    let here = machine_with_check();
    let first = here.add("--queue", &script::commit("a"));
    let second = here.add(format!("--land --after {first}"), "run: git mv a b && git commit -qm B");

    let job = wait_for_reason(&second, "blocked", "has finished without landing");

    here.follow(&job).ok();
    wait_until_landed(&here, [&first, &second]);
}
