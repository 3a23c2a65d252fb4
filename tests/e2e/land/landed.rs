//! What a task says once it has landed.

use rove_tests::*;

use super::{assert_refused, finished_task};

#[test]
fn a_landed_task_says_so_and_keeps_its_diff() {
    for strategy in ["merge", "squash"] {
        let here = Machine::new();
        let (repo, task) = (here.repo(), finished_task(&here));
        let reply = task.api("land").flag("strategy", strategy).ok();
        // Merged again, the branch would now conflict.
        repo.commit("feature.txt", "changed since\n");

        let landed = json!({"on": "main", "commit": reply["commit"]});
        assert_has(here.api("list").ok()["tasks"].row("id", &task.id), json!({"landed": landed, "status": "done"}));
        assert!(task.record()["landed"]["at"].is_string());
        assert_has(&task.collect(), json!({"landed": landed, "base": {"ahead": 0}}));
        assert_eq!(task.api("worktree-diff").ok()["files"].each("path"), ["feature.txt"]);
        for scope in ["branch", "task"] {
            assert_mentions(&task.api("worktree-diff-file --path .").flag("scope", scope).ok()["text"], "+done");
        }
        assert_refused(&here, &task, "EMPTY_BRANCH");
        assert_has(&task.api("delete --delete-branch").ok(), json!({"branch": {"deleted": true}}));
    }
}

#[test]
fn new_commits_end_it_and_a_sync_does_not() {
    let here = Machine::new();
    let task = finished_task(&here);
    task.api("land --remove-worktree=false").ok();
    task.api("sync").ok();
    assert_has(&task.record(), json!({"landed": {"on": "main"}}));
    assert_eq!(task.api("worktree-diff").ok()["files"].each("path"), ["feature.txt"]);

    task.worktree().commit("more.txt", "more");

    wait::until("the row has changed", || here.api("list").ok()["tasks"].row("id", &task.id).get("landed").is_none());
    assert_eq!(task.record()["status"], "in_progress");
    assert_eq!(task.api("worktree-diff").ok()["files"].each("path"), ["more.txt"]);
}

#[test]
fn a_landing_that_was_taken_back_can_be_made_again() {
    let here = Machine::new();
    let task = finished_task(&here);
    task.api("land --strategy squash").ok();
    here.repo().git("reset --quiet --hard HEAD~");

    wait::until("the row has changed", || here.api("list").ok()["tasks"].row("id", &task.id).get("landed").is_none());
    assert_has(&task.collect()["base"], json!({"ahead": 1}));
    task.api("land").ok();
    assert!(here.repo().has("feature.txt"));
}

#[test]
fn work_after_a_squash_is_measured_from_what_was_squashed() {
    for (strategy, syncs, is_remote) in
        [("squash", false, false), ("merge", false, false), ("squash", true, false), ("squash", false, true)]
    {
        let here = Machine::new();
        let far = is_remote.then(|| here.link_by_pipe("b"));
        let task = match &far {
            Some(far) => here.task(&here.add_call_on(far).words("--worktree-only --title Far").ok()).on(far),
            None => here.bare_task("Near"),
        };
        let (repo, worktree) = (here.repo(), task.worktree());
        worktree.commit("edited.txt", "first\n");
        worktree.commit("removed.txt", "unwanted\n");
        task.api("land --here --strategy squash --remove-worktree=false").ok();
        repo.commit("theirs.txt", "meanwhile\n");
        worktree.git("revert --no-edit HEAD");
        worktree.commit("edited.txt", "second\n");
        if syncs {
            task.api("sync").ok();
            assert!(worktree.has("theirs.txt") && !worktree.has("removed.txt"));
        }

        let changed = json!([{"path": "edited.txt", "status": "M"}, {"path": "removed.txt", "status": "D"}]);
        assert_has(&task.api("worktree-diff").ok(), json!({"files": changed}));
        task.api("land --here").flag("strategy", strategy).ok();

        assert_eq!(repo.git("diff --name-status HEAD^ HEAD"), "M\tedited.txt\nD\tremoved.txt");
        assert_eq!((repo.read("edited.txt").as_str(), repo.status().as_str()), ("second\n", ""));
        assert_has(&task.api("worktree-diff").ok(), json!({"files": changed}));
    }
}

#[test]
fn the_engine_ends_though_an_ignored_file_keeps_the_worktree() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\n");
    let task = here.task_at_rest();
    task.worktree().commit("feature.txt", "done");
    task.worktree().write(".env", "precious");

    assert_has(&task.api("land").ok(), json!({"worktree": {"removed": false}}));

    assert_eq!((&task.get()["running"], task.worktree().read(".env").as_str()), (&json!(false), "precious"));
}
