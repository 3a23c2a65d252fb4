//! `land --queue` and `add --land` on one machine.

use rove_tests::*;

use super::*;

#[test]
fn all_that_waits_is_checked_once_and_each_task_lands_as_its_own_commit() {
    let here = machine_with_check();
    let before = here.repo().head();
    let tasks = ["a", "b", "c"].map(|file| task_with(&here, file));
    let trees = tasks.each_ref().map(Task::worktree);

    let reply = here.api("land --queue").flag("task-ids", ids(&tasks)).ok();
    assert_has(&reply["queued"][2], json!({"taskId": tasks[2].id, "status": "queued", "landsOn": "main"}));
    wait_until_landed(&here, &tasks);

    assert_eq!(checks_run(&here), 1);
    let landed = here.repo().git(format!("rev-list --first-parent --reverse {before}..main"));
    let recorded = tasks.each_ref().map(|task| task.record()["landed"]["commit"].text().to_owned());
    assert_eq!(landed.lines().collect::<Vec<_>>(), recorded);
    assert!(here.repo().has("c") && here.repo().status().is_empty());
    wait::until("the worktrees and the entries have gone", || {
        trees.iter().all(|tree| !tree.exists()) && here.repo().git("for-each-ref refs/rove/landing").is_empty()
    });
    assert_has(&tasks[0].record(), json!({"status": "done", "job": {"phase": "landed"}}));
    assert_eq!(here.api("land-queue").ok()["queues"], json!([]));
}

#[test]
fn what_fails_goes_back_to_its_agent_and_lands_once_it_is_mended() {
    let here = machine_with_check();
    let good = here.add("--land", &script::commit("a"));
    let bad = here.add("--land", &commit_then_remove("bad"));

    wait_until_landed(&here, [&good, &bad]);

    let feedback = &bad.prompts(2)[1];
    assert_mentions(feedback, "| bad is here");
    assert_eq!(good.prompts(1).len(), 1);
    assert!(here.repo().has("bad.txt") && here.repo().has("a"));
    assert_never_red(&here);
}

fn queue(task: &Task, flags: &str) {
    task.api("land --queue").words(flags).ok();
}

#[test]
fn a_branch_without_a_check_takes_nothing_unless_that_is_asked_for() {
    let here = Machine::new();
    let task = task_with(&here, "a");
    here.api("add --repo . --land").prompt("Hello").fails("NO_CHECK");
    here.api("add --repo . --queue --land").prompt("Hello").fails("NO_CHECK");
    task.api("land --queue").fails("NO_CHECK");

    queue(&task, "--no-check --strategy squash --delete-branch");

    wait_until_landed(&here, [&task]);
    assert_eq!(here.repo().git("log -1 --format=%P").split_whitespace().count(), 1);
    wait::until("its branch has gone", || here.repo().branches() == ["main"]);
    commit_check(&here, CHECK);
    let bad = task_with(&here, "bad");
    assert_mentions(&bad.api("land --queue --no-check").ok()["warnings"], "runs although");
    wait_for_reason(&bad, "stuck", "bad is here");
}

#[test]
fn bad_requests_are_refused_and_queue_none_of_their_tasks() {
    let here = machine_with_check();
    let (task, empty) = (task_with(&here, "a"), here.bare_task("Nothing"));
    let other = here.new_repo("other", "");
    other.commit("x", "x");
    let several = here.task(&here.api(format!("add --repo . --repo {other} --worktree-only")).ok());
    several.worktree().commit("b", "b");

    here.api("land --queue").flag("task-ids", ids([&task, &empty])).fails("EMPTY_BRANCH");
    here.api("land --queue").flag("task-ids", ids([&task, &several])).fails("UNSUPPORTED");
    here.api(format!("add --repo . --repo {other} --land")).prompt("Hello").fails("CONFLICTING_FLAGS");
    task.api("land --queue --dry-run").fails("CONFLICTING_FLAGS");
    task.api("land --queue --expect-tip 0123456").fails("HEAD_MOVED");
    task.api("land --push").fails("BAD_FLAG");
    task.api("land --queue --push").fails("PUSH_FAILED");
    here.api("land --queue").fails("MISSING_FLAG");

    assert_eq!(here.api("land-queue").ok()["queues"], json!([]));
    assert_eq!(task.record()["job"], Value::Null);
}

#[test]
fn of_two_changes_that_break_only_together_the_first_lands_and_the_second_goes_back() {
    let here = machine_with_check();
    let left = task_with(&here, "left");
    let right = here.add("", &commit_then_remove("right"));
    right.wait_for_turns(1);

    here.api("land --queue").flag("task-ids", ids([&left, &right])).ok();

    wait_until_landed(&here, [&left, &right]);
    assert_mentions(&right.prompts(2)[1], "| left and right clash");
    assert!(here.repo().has("left") && here.repo().has("right.txt"));
    assert_never_red(&here);
}

#[test]
fn a_conflict_goes_back_with_the_commit_to_merge() {
    let here = machine_with_check();
    let first = task_with(&here, "same");
    let merge = r#"mend: $(echo "$PROMPT" | grep -o 'git merge [0-9a-f]*'); echo both >same; git commit -qam Merge"#;
    let second = here.add("", &format!("{}\n{merge}", script::commit("same")));
    second.wait_for_turns(1);

    here.api("land --queue").flag("task-ids", ids([&first, &second])).ok();

    wait_until_landed(&here, [&first, &second]);
    assert_mentions(&second.prompts(2)[1], "\n| same\n");
    assert_eq!(here.repo().read("same").trim(), "both");
}

#[test]
fn after_three_tries_or_a_turn_without_a_commit_a_person_is_asked() {
    let here = machine_with_check();
    let trying = here.add("--land", &format!("{}\nmend: echo more >>bad; git commit -qam More", script::commit("bad")));
    let idle = here.add("--land", &script::commit("bad"));

    wait_for_reason(&trying, "stuck", "that was try 3");
    let job = wait_for_reason(&idle, "stuck", "added no commit");

    assert_eq!((trying.prompts(3).len(), idle.prompts(2).len()), (3, 2));
    assert_has(&situation(&here, &idle), json!({"group": "waiting-on-you"}));
    commit_check(&here, "true\n");
    here.follow(&job).ok();
    wait_until_landed(&here, [&idle]);
    trying.send("run: git rm -q bad && echo fine >fine && git add fine && git commit -qm Fine");
    wait_until_landed(&here, [&trying]);
}

#[test]
fn a_red_branch_blames_nobody_and_takes_the_task_that_mends_it() {
    let here = machine_with_check();
    let innocent = here.add("", &script::commit("a"));
    innocent.wait_for_turns(1);
    here.repo().commit("bad", "by a person");
    let red = here.repo().head();

    queue(&innocent, "");
    wait_for_reason(&innocent, "stuck", "main fails its own check (bad is here)");
    assert_eq!(here.repo().head(), red);
    let (worse, fix) = (task_with(&here, "bad"), here.bare_task("Mend it"));
    fix.worktree().git("rm -q bad");
    fix.worktree().git("commit -qm Mend");
    here.api("land --queue").flag("task-ids", ids([&worse, &fix])).ok();

    wait_until_landed(&here, [&innocent, &fix]);
    assert_eq!(innocent.prompts(1).len(), 1);
    assert!(!here.repo().has("bad"));
}

#[test]
fn a_check_that_fails_once_blames_nobody() {
    let here = Machine::new();
    commit_check(&here, "[ -e a ] || exit 0\n[ -e \"$HOME/failed\" ] || { touch \"$HOME/failed\"; exit 1; }\n");
    let task = here.add("--land", &script::commit("a"));

    wait_until_landed(&here, [&task]);

    assert!(here.home().join("failed").exists());
    assert_eq!(task.prompts(1).len(), 1);
}

#[test]
fn a_check_that_hangs_is_ended_and_holds_up_nobody() {
    let here = Machine::new();
    commit_check(&here, "[ ! -e hangs ] || sleep 1000\n");
    here.set("land.checkSeconds", "2");
    let (hung, fine) = (task_with(&here, "hangs"), task_with(&here, "a"));

    here.api("land --queue").flag("task-ids", ids([&hung, &fine])).ok();

    wait_until_landed(&here, [&fine]);
    wait_for_reason(&hung, "stuck", "the check hangs");
}

/// A machine whose check waits at the gate.
fn gated() -> (Machine, Gate) {
    let here = Machine::new();
    let gate = here.gate();
    commit_check(&here, &format!("{gate}\n{CHECK}"));
    (here, gate)
}

#[test]
fn a_task_that_joins_during_a_check_does_not_restart_it() {
    let (here, gate) = gated();
    let [first, second, third] = ["a", "b", "c"].map(|file| task_with(&here, file));
    queue(&first, "");
    gate.wait_until_reached();

    queue(&second, "");
    queue(&third, "");

    let shown = &here.api("land-queue --repo .").ok()["queues"][0];
    assert_has(shown, json!({"branch": "main", "checks": [{"taskIds": [first.id], "on": "local"}]}));
    assert_eq!(shown["entries"].items().len(), 3);
    assert_has(&situation(&here, &second), json!({"group": "landing"}));
    gate.open();
    wait_until_landed(&here, [&first, &second, &third]);
    assert_eq!(checks_run(&here), 2);
}

#[test]
fn a_persons_commit_during_a_check_is_kept_and_checked_with_the_batch() {
    let (here, gate) = gated();
    let (clashing, fine) = (task_with(&here, "right"), task_with(&here, "a"));
    here.api("land --queue").flag("task-ids", ids([&clashing, &fine])).ok();
    gate.wait_until_reached();

    let own = here.repo().commit("left", "by a person");
    gate.open();

    wait_until_landed(&here, [&fine]);
    wait_for_reason(&clashing, "stuck", "left and right clash");
    here.repo().git(format!("merge-base --is-ancestor {own} main"));
    assert_never_red(&here);
}

#[test]
fn an_uncommitted_file_in_the_way_holds_the_batch_and_other_ones_do_not() {
    let here = machine_with_check();
    let (task, repo) = (task_with(&here, "a"), here.repo());
    repo.write("staged", "mine");
    repo.git("add staged");
    let in_the_way = repo.write("a", "mine too");

    queue(&task, "");

    assert_mentions(&wait_for_reason(&task, "stuck", "in the merge's way: a")["reason"], "goes on by itself");
    assert_eq!(repo.read("a"), "mine too");
    std::fs::remove_file(in_the_way).unwrap();
    wait_until_landed(&here, [&task]);
    assert_eq!((repo.status().trim(), checks_run(&here)), ("A  staged", 1));
}

#[test]
fn a_branch_that_is_checked_out_nowhere_moves_alone() {
    let here = machine_with_check();
    let task = task_with(&here, "a");
    here.repo().git("switch -q -c elsewhere");

    queue(&task, "");

    wait_until_landed(&here, [&task]);
    assert_eq!(here.repo().git("show main:a"), task.id);
    assert!(!here.repo().has("a") && here.repo().status().is_empty());
}

#[test]
fn a_change_of_roves_own_files_lands_only_with_a_persons_approval_and_under_the_old_check() {
    let here = machine_with_check();
    let agent = here.task_at_rest();
    let weakening = task_with(&here, "bad");
    weakening.worktree().commit(".rove/check.sh", "true\n");
    let [include, shouting] = [".worktreeinclude", ".ROVE/init.sh"].map(|file| task_with(&here, file));
    here.api("land --queue").flag("task-ids", ids([&weakening, &include, &shouting])).ok();
    let jobs =
        [&weakening, &include, &shouting].map(|task| wait_for_reason(task, "stuck", "only a person may let land"));

    let approve = format!("rove api land-approve --task-id {include}");
    for command in [approve.clone(), format!("env -u ROVE_TASK_ID -u ROVE_TAB_ID {approve}")] {
        agent.run_inside(&command).fails("PERSON_ONLY");
    }
    assert_eq!(checks_run(&here), 0);
    include.api("land-approve --expect-tip 0123456").fails("HEAD_MOVED");
    assert_has(&here.follow(&jobs[1]).ok(), json!({"files": [".worktreeinclude"]}));
    here.follow(&jobs[0]).ok();

    wait_until_landed(&here, [&include]);
    wait_for_reason(&weakening, "stuck", "bad is here");
    weakening.worktree().git("rm -q bad");
    weakening.worktree().git("commit -qm Mend");
    queue(&weakening, "");
    wait_for_reason(&weakening, "stuck", "only a person may let land");
}

#[test]
fn a_queued_commit_is_safe_from_clean_up_until_it_is_taken_out() {
    let (here, gate) = gated();
    let [kept, cancelled, forced] = ["a", "b", "c"].map(|file| task_with(&here, file));
    here.api("land --queue").flag("task-ids", ids([&kept, &cancelled, &forced])).ok();
    gate.wait_until_reached();

    let refusal = cancelled.api("delete --delete-branch").fails("TASK_LANDING");
    here.follow(&refusal).ok();
    assert_has(&cancelled.record(), json!({"job": {"phase": "finished"}}));
    forced.api("delete --force --delete-branch").ok();
    let branch = kept.branch();
    kept.api("remove-worktree").ok();
    here.repo().git(format!("branch -D {branch}"));
    here.repo().git("reflog expire --expire=now --all");
    here.repo().git("gc -q --prune=now");
    gate.open();

    wait_until_landed(&here, [&kept]);
    assert_eq!(["a", "b", "c"].map(|file| here.repo().has(file)), [true, false, false]);
}

#[test]
fn changes_that_the_branch_has_by_a_squash_are_not_merged_again() {
    let here = machine_with_check();
    let (by_hand, twice) = (task_with(&here, "a"), task_with(&here, "b"));
    here.repo().git(format!("merge -q --squash {}", by_hand.branch()));
    here.repo().git("commit -qm Squashed");
    let squashed = here.repo().head();

    queue(&by_hand, "");
    wait_until_landed(&here, [&by_hand]);
    assert_eq!(here.repo().head(), squashed);

    queue(&twice, "--strategy squash --remove-worktree=false");
    wait_until_landed(&here, [&twice]);
    twice.api("land --queue").fails("EMPTY_BRANCH");
    twice.worktree().commit("b", "changed");
    queue(&twice, "--strategy squash");
    wait::until("the second change has landed", || here.repo().read("b").trim() == "changed");
    wait_for_phase(&twice, "landed");
}

#[test]
fn an_open_gate_and_an_awaited_report_hold_a_landing_back() {
    let here = machine_with_check();
    let ask = "run: rove api gate-raise --task-id $ROVE_TASK_ID --question 'Shall I?'";
    let asking = here.add("--land", &format!("{ask}\n{}", script::commit("a")));
    let silent = here.add("--land --expect-report", &script::commit("b"));
    let partial = here
        .add("--land --expect-report", &format!("{}\nrun: {}", script::commit("c"), script::report("partial", "Half")));
    let done =
        here.add("--land --expect-report", &format!("{}\nrun: {}", script::commit("d"), script::report("done", "All")));

    wait_until_landed(&here, [&done]);
    wait_for_reason(&partial, "stuck", "it reports partial: Half");
    wait_for_reason(&silent, "stuck", "it has stopped without its report, in each of 3 tries");
    wait::until_has(|| situation(&here, &asking), json!({"group": "waiting-on-you"}));
    let late = format!("{}\nmend: {}", script::commit("e"), script::report("done", "All"));
    wait_until_landed(&here, [&here.add("--land --expect-report", &late)]);
    assert_eq!(["a", "b", "c"].map(|file| here.repo().has(file)), [false; 3]);
}

#[test]
fn a_sandboxed_tasks_commit_is_checked_in_a_sandbox() {
    let here = Machine::new();
    let _model = here.sandboxes();
    let secret = here.write("secret", "mine");
    commit_check(&here, &format!("[ ! -e boxed ] || ! cat {}\n", quote(secret)));

    let task = here.add("--workspace sandbox --queue --land", &script::commit("boxed"));

    wait_until_landed(&here, [&task]);
    assert!(here.repo().has("boxed"));
}
