//! Which branch a task lands on.

use rove_tests::*;

/// A task with a commit, cut from `release`, which has a commit that `main` lacks. The checkout is on `main`.
fn from_release(here: &Machine) -> Task {
    here.repo().git("switch --quiet --create release");
    here.repo().commit("release.txt", "1.0");
    let task = here.bare_task("Fix");
    here.repo().git("switch --quiet main");
    task.worktree().commit("fix.txt", "done");
    task
}

#[test]
fn a_checkout_on_another_branch_is_refused_with_both_commands() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), from_release(&here));
    let head = repo.head();

    let refusal = super::assert_refused(&here, &task, "BASE_MISMATCH");
    for branch in ["release", "main"] {
        assert_mentions(&refusal["hint"], &format!("rove api land --task-id {task} --onto {branch}"));
    }
    assert_has(&task.api("land --dry-run").ok(), json!({"landedOn": "release", "checkedOut": "main", "ahead": 1}));
    let other = task.api("land --dry-run --onto main").ok();
    assert_has(&other, json!({"ahead": 2, "diff": {"files": 2}}));
    assert_mentions(&other["warnings"], "1 commit(s) from before the task began");
    task.api("land --onto nowhere").fails("BAD_REF");
    task.api("land --onto fix").fails("SAME_BRANCH");

    let landed = here.follow(&task.api("land --strategy squash").fails("BASE_MISMATCH")).ok();

    assert_has(&landed, json!({"landedOn": "release", "strategy": "squash", "worktree": {"removed": true}}));
    assert_eq!(repo.git("diff --name-only release^ release"), "fix.txt");
    assert_eq!((repo.head(), repo.status(), repo.worktree_count()), (head, String::new(), 1));
}

#[test]
fn a_branch_that_is_checked_out_nowhere_still_has_its_hooks_run() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), from_release(&here));
    let before = repo.git("rev-parse release");
    repo.write(".git/info/exclude", ".hooks\n");
    repo.git("config core.hooksPath .hooks");
    repo.write_script(".hooks/pre-merge-commit", "cat release.txt fix.txt >&2; exit 1");

    assert_mentions(task.api("land --onto release").fails("GIT_COMMAND_FAILED"), "1.0done");
    assert_eq!((repo.git("rev-parse release"), repo.worktree_count()), (before, 2));

    repo.write_script(".hooks/pre-merge-commit", "true");
    task.api("land --onto release").ok();
    assert_eq!(repo.git("log -1 --format=%s release"), "Merge branch 'fix' into release");
}

#[test]
fn a_branch_that_is_checked_out_elsewhere_moves_with_its_files() {
    let here = Machine::new();
    let (task, release) = (from_release(&here), here.checkout("release"));
    here.repo().git(format!("worktree add --quiet {release} release"));
    let unsaved = release.write("fix.txt", "mine");
    task.api("land --onto release").fails("MAIN_CHECKOUT_DIRTY");
    std::fs::remove_file(unsaved).unwrap();

    task.api("land --onto release").ok();

    assert_eq!((release.read("fix.txt").as_str(), release.status().as_str()), ("done", ""));
    assert!(!here.repo().has("fix.txt"));
}

#[test]
fn a_fork_is_meant_for_the_base_of_its_original_and_shows_all_that_would_land() {
    let here = Machine::new();
    let original = from_release(&here);
    let fork = here.task(&here.api("add --worktree-only").flag("fork", &original).ok());
    fork.worktree().commit("more.txt", "more");

    assert_eq!(fork.api("worktree-diff").ok()["files"].each("path"), ["fix.txt", "more.txt"]);
    assert_has(&fork.api("land --dry-run").ok(), json!({"refusal": "BASE_MISMATCH", "landedOn": "release"}));
}

#[test]
fn every_verb_follows_a_base_that_was_renamed_or_merged_and_deleted() {
    for (lines, base) in [
        (&["branch --move release stable", "switch --quiet stable", "branch --move stable final"][..], "final"),
        (&["merge --quiet --no-ff --no-edit release", "branch --delete release"], "main"),
        (&["merge --quiet --squash release", "commit --quiet -m Squash", "branch -D release"], "main"),
    ] {
        let here = Machine::new();
        let (repo, task) = (here.repo(), from_release(&here));
        for line in lines {
            repo.git(line);
        }
        repo.commit("later.txt", "later");

        assert_has(&task.collect()["base"], json!({"baseRef": base, "diff": {"files": 1}}));
        assert_has(&task.api("worktree-diff").ok(), json!({"base": base, "files": [{"path": "fix.txt"}]}));
        assert_has(&task.api("land --dry-run").ok(), json!({"landedOn": base}));
        assert_has(&task.api("sync").ok(), json!({"baseRef": base, "alreadyCurrent": false}));
        assert_eq!(task.record()["baseRef"], base);
        assert_has(&task.api("land").ok(), json!({"landedOn": base}));
    }
}

#[test]
fn the_base_of_a_task_whose_files_are_elsewhere_can_be_changed() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let task = here.task(&here.api("add --repo . --workspace-on b --prompt Hello").ok());
    here.repo().git("branch release");

    assert_has(&task.api("update --base-branch release").ok(), json!({"updated": ["baseBranch"]}));

    assert_has(&task.collect()["base"], json!({"baseRef": "release"}));
}

#[test]
fn a_tag_or_a_deleted_base_that_was_never_merged_does_not_land_unasked() {
    let here = Machine::new();
    let (repo, orphaned) = (here.repo(), from_release(&here));
    repo.git("tag v1 release");
    let tagged = here.task(&here.api("add --repo . --worktree-only --base-branch v1").ok());
    tagged.worktree().commit("other.txt", "done");
    repo.git("branch -D release");
    orphaned.api("sync").ok();

    for task in [&tagged, &orphaned] {
        assert_mentions(&super::assert_refused(&here, task, "BASE_MISMATCH")["hint"], "--onto main");
    }

    orphaned.api("land --onto main").ok();
    tagged.api("land").ok();
    assert!(repo.has("release.txt") && repo.has("fix.txt") && repo.has("other.txt"));
}

#[test]
fn a_task_that_was_cut_from_another_follows_it_once_that_has_landed() {
    for flags in ["", "--strategy squash --delete-branch"] {
        let here = Machine::new();
        let parent = here.bare_task("Parent");
        parent.worktree().commit("a.txt", "a");
        parent.worktree().commit("b.txt", "b");
        let child = here.task(&here.api("add --repo . --worktree-only --base-branch parent").ok());
        child.worktree().git("rm --quiet a.txt");
        child.worktree().commit("child.txt", "child");

        parent.api("land").words(flags).ok();

        let files = json!([{"path": "a.txt", "status": "D"}, {"path": "child.txt"}]);
        let diff = child.api("worktree-diff").ok();
        assert_has(&diff, json!({"base": "main", "files": files}));
        assert_eq!(diff.get("warnings"), None);
        assert_has(&child.api("land").ok(), json!({"landedOn": "main"}));
        assert!(!here.repo().has("a.txt") && here.repo().has("b.txt") && here.repo().has("child.txt"));
    }
}

#[test]
fn another_tasks_worktree_takes_a_merge_in_its_turn_only_if_it_asks() {
    let here = Machine::new();
    let coordinator = here.task_at_rest();
    let [first, second] = ["first", "second"].map(|name| {
        let worker = here.bare_task(name);
        worker.worktree().commit(name, "done");
        worker
    });
    let (branch, worktree) = (coordinator.branch(), coordinator.worktree());

    let landed = coordinator.run_inside(&format!("rove api land --task-id {first} --onto {branch}")).ok();
    assert_has(&landed, json!({"baseDir": worktree.path}));

    coordinator.wait_for_state("turn_complete");
    coordinator.send("hold:");
    coordinator.wait_for_state("running");
    second.api("land").flag("onto", &branch).fails("TASK_BUSY");
    assert!(worktree.has("first") && !worktree.has("second"));
}

#[test]
fn the_base_can_be_changed() {
    let here = Machine::new();
    let task = from_release(&here);
    task.api("update --base-branch nowhere").fails("BAD_REF");
    task.api("update --base-branch fix").fails("SAME_BRANCH");
    task.api("update --repo app --title Other").fails("BAD_FLAG");

    assert_has(&task.api("update --base-branch main").ok(), json!({"updated": ["baseBranch"]}));

    assert_eq!(task.record()["baseRef"], "main");
    assert_eq!(task.api("worktree-diff").ok()["files"].each("path"), ["fix.txt", "release.txt"]);
    assert_has(&task.api("land").ok(), json!({"landedOn": "main"}));
}
