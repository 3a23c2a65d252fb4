//! `--push`.

use rove_tests::*;

use super::*;

/// A machine, and its remote.
fn with_remote() -> (Machine, Checkout) {
    let here = machine_with_check();
    here.checkout("").git(format!("clone -q --bare {} origin.git", here.repo()));
    let origin = here.checkout("origin.git");
    here.repo().git(format!("config remote.origin.url {origin}"));
    here.repo().git("config remote.origin.fetch +refs/heads/*:refs/remotes/origin/*");
    (here, origin)
}

#[test]
fn what_others_have_pushed_is_merged_and_checked_first() {
    let (here, origin) = with_remote();
    let (clashing, fine) = (task_with(&here, "right"), task_with(&here, "a"));
    here.repo().commit("unpushed", "mine");
    here.checkout("").git(format!("clone -q {origin} theirs"));
    here.checkout("theirs").commit("left", "theirs");
    here.checkout("theirs").git("push -q");

    here.api("land --queue --push").flag("task-ids", ids([&clashing, &fine])).ok();

    wait_until_landed(&here, [&fine]);
    wait_for_reason(&clashing, "stuck", "left and right clash");
    assert_eq!(origin.git("rev-parse main"), here.repo().head());
    assert!(["a", "left", "unpushed"].iter().all(|file| here.repo().has(file)));
}

#[test]
fn a_refused_push_lands_nothing_and_removes_nothing() {
    let (here, origin) = with_remote();
    let hook = origin.write_script("hooks/pre-receive", "echo main is protected >&2; exit 1");
    let before = here.repo().head();
    let task = here.add("--land --push", &script::commit("a"));
    let dependant = here.add(format!("--after {task}"), "exit: 0");

    let job = wait_for_reason(&task, "stuck", "main is protected");

    assert_eq!((here.repo().head(), &task.record()["landed"]), (before, &Value::Null));
    assert!(task.worktree().has("a"));
    wait_for_phase(&dependant, "blocked");
    std::fs::remove_file(hook).unwrap();
    here.follow(&job).ok();
    wait_until_landed(&here, [&task]);
    assert_eq!(origin.git("show main:a"), "hello");
    wait_for_phase(&dependant, "finished");
}

#[test]
fn a_remote_that_is_away_is_waited_for() {
    let (here, origin) = with_remote();
    let (path, away) = (here.home().join("origin.git"), here.home().join("away"));
    let task = task_with(&here, "a");
    std::fs::rename(&path, &away).unwrap();

    task.api("land --queue --push").ok();

    wait_for_reason(&task, "stuck", "cannot read origin");
    assert!(!here.repo().has("a"));
    std::fs::rename(&away, &path).unwrap();
    wait_until_landed(&here, [&task]);
    assert_eq!(origin.git("rev-parse main"), here.repo().head());
}
