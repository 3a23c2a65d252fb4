//! `add --branch` with a branch that only `origin` has.

use rove_tests::*;

/// A clone whose origin has the branch `theirs`, and the commit that is on that.
fn clone_with_theirs() -> (Machine, String) {
    let origin = Machine::new();
    origin.repo().git("switch --quiet --create theirs");
    let commit = origin.repo().commit("theirs.txt", "theirs\n");
    origin.repo().git("switch --quiet main");
    (origin.neighbour("b"), commit)
}

#[test]
fn it_is_checked_out_tracked_and_measured_against_the_base() {
    let (here, commit) = clone_with_theirs();
    let add = || here.api("add --repo . --worktree-only --branch theirs");
    let hook = here.repo().write_script(".git/hooks/post-checkout", "exit 1");
    add().output().exits(1);
    here.assert_untouched();
    std::fs::remove_file(hook).unwrap();

    let task = here.task(&add().ok());

    assert_eq!(task.worktree().head(), commit);
    assert_eq!(task.worktree().git("rev-parse --abbrev-ref @{upstream}"), "origin/theirs");
    assert_has(&task.collect(), json!({"base": {"ahead": 1}}));
}

#[test]
fn a_sandbox_gets_it_too() {
    let (here, commit) = clone_with_theirs();
    let _model = here.sandboxes();
    let task = here.add("--workspace sandbox --branch theirs", "run: git rev-parse HEAD");
    assert_eq!(task.wait_for_entry("ran", 1)["stdout"].text().trim_end(), commit);
}
