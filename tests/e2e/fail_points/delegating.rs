//! A sandbox's making and removal, and a delegation from its start to its end.

use std::cell::OnceCell;

use rove_tests::*;

use super::Case;
use crate::delegation::{on_github, work};

pub(super) fn add_sandboxed(case: &Case) {
    case.here.set("sandbox.cgroup", "off");
    let task = case.here.task(
        &case
            .crash(|| case.here.api("add --repo . --workspace sandbox --worktree-only").flag("title", &case.name))
            .ok(),
    );
    assert_eq!((case.rows().len(), task.worktree().read("README.md").as_str()), (1, "# App\n"));
    case.assert_holds(&case.here.repo(), 1, 0);
}

pub(super) fn delete_sandboxed(case: &Case) {
    case.here.set("sandbox.cgroup", "off");
    let task = case.here.add(format!("--workspace sandbox --title {}", case.name), &script::commit("a.txt"));
    task.wait_for_turns(1);
    let branch = task.branch();
    case.crash(|| task.api("delete --wait")).ok();
    assert!(!case.here.sandbox_of(&task.id).exists());
    assert_eq!(case.here.repo().git(format!("show {branch}:a.txt")), "hello");
}

pub(super) fn delegate(case: &Case) {
    thread_local!(static GITHUB: OnceCell<(MockModel, FakeGithub)> = const { OnceCell::new() });
    let here = case.here;
    GITHUB.with(|services| {
        let (_, github) = services.get_or_init(|| (here.sandboxes(), on_github(here, GhBuild::Newest).0));
        case.arm();
        let start = || here.api("task-start --repo .").flag("instructions", work("a.txt")).flag("title", &case.name);
        let task = here.task(&start().flag("idempotency-key", &case.name).ok());
        wait::until_has(|| task.api("task-status").ok(), json!({"status": "COMPLETED"}));
        assert_eq!(start().flag("idempotency-key", &case.name).ok()["taskId"], task.id);
        assert_eq!((case.rows().len(), task.prompts(1).len()), (1, 1));
        assert_eq!(github.pulls().each("title").iter().filter(|title| **title == case.name).count(), 1);
        assert_has(&task.api("task-result").ok(), json!({"headMatchesVerified": true, "warnings": []}));
        assert_has(&here.api("budget-status").ok(), json!({"reservedUsd": 0.0}));
    });
}

pub(super) fn delegate_as_member(case: &Case) {
    let here = case.here;
    // Each case has a GitHub of its own.
    let _ = std::fs::remove_dir_all(here.home().with_file_name("github"));
    let (_model, team) = (here.sandboxes(), here.team());
    let token = team.sign_in("alice")["access_token"].take();
    // Or the hub could die before it has answered.
    let hold = team.github.hold("/acme/app.git/git-receive-pack");
    case.arm();
    let started =
        team.visitor().call(&token, "task_start", json!({"repo": "acme/app", "instructions": work("a.txt")})).json();
    drop(hold);
    let task = here.task(&json!({"taskId": started["result"]["structuredContent"]["task_id"]}));
    wait::until_has(|| task.api("task-status").ok(), json!({"status": "COMPLETED"}));
    assert_eq!(team.github.pulls().items().len(), 1);
    assert_eq!(team.hosted.git(format!("show agent/task-{}:a.txt", task.id)), "hello");
}
