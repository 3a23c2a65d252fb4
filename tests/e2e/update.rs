//! `update` and `ensure-worktree`.

use rove_tests::*;

#[test]
fn several_fields_change_in_one_call_and_in_a_fixed_order() {
    let here = Machine::new();
    let task = here.bare_task("Old");

    let reply = task.api("update --status in_review --pinned true --title New --branch renamed").ok();

    assert_has(&reply, json!({"ok": true, "taskId": task.id, "updated": ["branch", "title", "pinned", "status"]}));
    let expected = json!({"title": "New", "branch": "renamed", "pinned": true, "status": "in_review"});
    assert_has(&task.record(), expected.clone());
    assert_has(&here.listed("")[0], expected);
    assert_eq!(here.repo().branches(), ["main", "renamed"]);
    assert_eq!(task.worktree().git("branch --show-current"), "renamed");
}

#[test]
fn one_bad_flag_keeps_the_others_from_being_written() {
    let here = Machine::new();
    let task = here.bare_task("Old");
    let before = task.record();
    for (flags, code) in [
        ("--branch a..b", "INVALID_BRANCH"),
        ("--branch main", "INVALID_BRANCH"),
        ("--model big", "BAD_MODEL"),
        ("--effort high", "BAD_EFFORT"),
        ("--status asleep", "BAD_FLAG"),
        ("--tab tab-7", "TAB_NOT_FOUND"),
    ] {
        task.api("update --title New").words(flags).fails(code);
    }
    for flags in ["", "--report-pr 7", "--tab tab-1 --title New --pinned true"] {
        task.api("update").words(flags).output().exits(2);
    }
    assert_eq!(task.record(), before);
}

#[test]
fn changing_the_engine_drops_the_model_and_effort_of_the_old_one() {
    let here = Machine::new();
    let task = here.bare_task("Choosy");

    let reply = task.api("update --command codex --model big --effort high").ok();
    assert_has(&reply, json!({"protocol": "codex", "engine": {"model": "big", "effort": "high"}}));
    assert_has(&task.record(), json!({"vendor": "codex", "model": "big", "modelEffort": "high"}));
    assert!(task.api("update --effort heroic").fails("BAD_EFFORT")["levels"].items().contains(&json!("high")));

    assert_has(&task.api("update --command 'scripted-engine silent'").ok(), json!({"generic": true}));
    let record = task.record();
    assert_eq!((record.get("model"), record.get("modelEffort")), (None, None));

    task.send("Say hello");
    assert_eq!(task.launch()["args"][0], "silent");
}

#[test]
fn a_report_is_merged_into_the_one_before() {
    let here = Machine::new();
    let task = here.bare_task("Reporter");
    task.api("update --status in_progress").ok();
    assert_eq!(task.record().get("report"), None);

    task.api("update --status in_review --report-branch fix/it --report-summary 'All green'").ok();
    task.api("update --status done --report-pr 7").ok();

    let report = json!({"report": {"branch": "fix/it", "summary": "All green", "pr": 7}});
    assert_has(&task.record(), report.clone());
    assert_has(&task.collect(), report);
}

#[test]
fn one_attempt_of_a_round_can_be_marked_as_kept() {
    let here = Machine::new();
    let (_, tasks) = here.round("--count 2", "Say hello");

    tasks[0].api("update --kept true").ok();
    assert_eq!(tasks[0].record()["kept"], true);
    assert_ne!(tasks[1].record()["kept"], true);

    tasks[0].api("update --kept false").ok();
    assert_ne!(tasks[0].record()["kept"], true);
}

#[test]
fn a_tab_can_be_named_apart_from_its_task() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.api("update --tab tab-1 --title Worker").ok();
    assert_has(&task.get(), json!({"task": {"title": "Say hello"}, "tabs": [{"title": "Worker"}]}));
}

#[test]
fn an_agent_can_retitle_its_own_task_but_a_borrowed_id_cannot() {
    let here = Machine::new();
    let task = here.task_at_rest();

    task.run_inside("rove api update --title Mine").ok();
    here.api("update --title Stolen").env("ROVE_TASK_ID", &task.id).env("ROVE_TAB_ID", "tab-1").fails("MISSING_TARGET");

    assert_eq!(task.record()["title"], "Mine");
}

#[test]
fn ensure_worktree_brings_back_a_vanished_checkout_and_starts_nothing() {
    let here = Machine::new();
    let task = here.bare_task("Vanishing");
    let worktree = task.worktree();
    let commit = worktree.commit("work.txt", "kept");
    assert_eq!(task.api("ensure-worktree").ok(), json!({"worktreePath": worktree.path}));

    std::fs::remove_dir_all(&worktree.path).unwrap();
    let restored = here.checkout(task.api("ensure-worktree").ok()["worktreePath"].text());

    assert_eq!(restored.head(), commit);
    assert_has(&task.get(), json!({"running": false, "task": {"worktreePath": restored.path}}));
}

#[test]
fn a_commits_id_names_no_branch_and_the_advice_for_a_detached_worktree_works() {
    let here = Machine::new();
    let task = here.bare_task("Wander");
    let (worktree, old) = (task.worktree(), task.worktree().commit("first.txt", "1"));
    worktree.git("checkout --quiet --detach");
    let detached = worktree.commit("second.txt", "2");

    task.api("update").flag("branch", &detached).fails("INVALID_BRANCH");
    here.api("add --repo . --worktree-only").flag("branch", &detached).fails("INVALID_BRANCH");
    assert_eq!(here.repo().branches(), ["main", "wander"]);
    let diff = task.api("worktree-diff").ok();
    assert_has(&diff, json!({"tip": old, "files": [{"path": "first.txt"}]}));
    assert_mentions(&diff["warnings"], "run `git switch -c NAME` there, and then `update --branch NAME`");

    worktree.git("switch --quiet -c rescued");
    task.api("update --branch rescued").ok();
    assert_eq!(task.api("worktree-diff").ok()["tip"], detached);
    task.api("land").flag("expect-tip", &detached).ok();
    assert!(here.repo().has("second.txt"));
}

#[test]
fn update_is_not_advised_for_a_second_repository_whose_branch_it_cannot_change() {
    let here = Machine::new();
    here.new_repo("lib", "");
    let task = here.add("--repo ../lib", "Say hello");
    let extra = here.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    extra.git("checkout --quiet --detach");
    extra.commit("a.txt", "1");

    assert_mentions(&task.api("worktree-diff --repo lib").ok()["warnings"], "switch the worktree back");
}
