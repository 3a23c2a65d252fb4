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
