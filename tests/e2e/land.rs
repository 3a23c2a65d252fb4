//! `land`: merging a task's branch without ever harming the checkout.

mod foretold;
mod landed;
mod plan;
mod targets;

use rove_tests::*;

fn finished_task(here: &Machine) -> Task {
    let task = here.bare_task("Feature");
    task.worktree().commit("feature.txt", "done\n");
    task
}

/// The dry run foretells the refusal in the same words, and neither moves a branch.
#[track_caller]
fn assert_refused(here: &Machine, task: &Task, code: &str) -> Value {
    let refs = here.repo().git("for-each-ref");
    let probe = task.api("land --dry-run").ok();
    let error = task.api("land").fails(code);
    assert_has(&probe, json!({"refusal": code, "message": error["message"]}));
    assert_eq!(here.repo().git("for-each-ref"), refs);
    error
}

#[test]
fn a_merge_keeps_the_branch_and_the_task_and_removes_the_worktree() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    let (before, worktree) = (repo.head(), task.worktree());

    let probe = task.api("land --dry-run").ok();
    assert_has(&probe, json!({"branch": "feature", "landedOn": "main", "ahead": 1, "baseDir": repo.path}));
    assert_eq!((probe.get("refusal"), repo.head()), (None, before));

    let reply = task.api("land").ok();

    let expected = json!({"ok": true, "branch": "feature", "strategy": "merge", "landedOn": "main"});
    assert_has(&reply, expected);
    assert!(repo.head().starts_with(reply["commit"].text()));
    assert_eq!(repo.git("log -1 --format=%s"), "Merge branch 'feature'");
    assert_eq!(repo.git("rev-parse HEAD^2"), repo.git("rev-parse feature"));
    assert_eq!((repo.read("feature.txt").as_str(), repo.status().as_str()), ("done\n", ""));
    assert_has(&reply, json!({"worktree": {"removed": true}}));
    assert!(!worktree.exists());
    assert_has(&task.record(), json!({"branch": "feature", "worktreePath": ""}));

    assert_refused(&here, &task, "EMPTY_BRANCH");
    assert!(here.checkout(task.api("ensure-worktree").ok()["worktreePath"].text()).has("feature.txt"));
}

#[test]
fn a_squash_is_one_commit_with_the_messages_of_the_branch() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    task.worktree().commit("more.txt", "more\n");
    repo.git("switch --quiet --create staging");

    let reply = task.api("land --strategy squash --remove-worktree=false --onto staging").ok();

    assert_has(&reply, json!({"strategy": "squash", "landedOn": "staging"}));
    assert_eq!(repo.git("log --format=%B main..staging").trim(), "Write feature.txt\n\nWrite more.txt");
    assert!(repo.has("feature.txt") && repo.has("more.txt") && task.worktree().exists());
}

#[test]
fn a_conflict_names_its_files_and_leaves_the_checkout_as_it_was() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    let head = repo.commit("feature.txt", "done differently\n");

    assert_has(&task.api("land --dry-run").ok(), json!({"conflicts": ["feature.txt"]}));
    for strategy in ["merge", "squash"] {
        let error = task.api("land").flag("strategy", strategy).fails("LAND_CONFLICT");
        assert_has(&error, json!({"files": ["feature.txt"]}));
        assert_mentions(&error["message"], "feature.txt");
        assert_eq!((repo.head(), repo.status()), (head.clone(), String::new()));
    }
    assert!(!repo.has(".git/MERGE_HEAD") && task.worktree().exists());
}

#[test]
fn a_hook_that_refuses_the_merge_is_quoted_and_leaves_the_checkout_as_it_was() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    let head = repo.head();
    repo.write_script(".git/hooks/commit-msg", "echo 'a ticket number is required' >&2; exit 1");

    for strategy in ["merge", "squash"] {
        let error = task.api("land").flag("strategy", strategy).fails("GIT_COMMAND_FAILED");
        assert_mentions(&error["message"], "a ticket number is required");
        assert_eq!((repo.head(), repo.status()), (head.clone(), String::new()));
        assert!(!repo.has(".git/MERGE_HEAD") && !repo.has("feature.txt"));
    }
}

#[test]
fn a_checkout_that_cannot_take_a_merge_is_refused() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));

    let note = repo.write("feature.txt", "untracked");
    assert_refused(&here, &task, "MAIN_CHECKOUT_DIRTY");
    assert_has(&task.api("land --dry-run").ok(), json!({"baseDirty": true}));
    std::fs::remove_file(note).unwrap();

    for (switch, code) in [
        ("--detach", "DETACHED_HEAD"),
        ("--ignore-other-worktrees feature", "SAME_BRANCH"),
        ("--orphan empty", "UNBORN_BASE"),
    ] {
        repo.git(format!("switch --quiet {switch}"));
        assert_refused(&here, &task, code);
    }

    std::fs::rename(repo.path.join(".git"), here.home().join("moved.git")).unwrap();
    task.api("land").fails("UNREADABLE_BASE");
}

#[test]
fn unrelated_changes_in_the_checkout_stay_and_are_in_no_commit() {
    for strategy in ["merge", "squash"] {
        let here = Machine::new();
        let (repo, task) = (here.repo(), finished_task(&here));
        let land = || task.api("land").flag("strategy", strategy);
        repo.write("notes.txt", "untracked");
        repo.write("README.md", "edited");
        repo.git("add README.md");
        assert_has(&land().fails("MAIN_CHECKOUT_DIRTY"), json!({"files": ["README.md"]}));
        repo.git("restore --staged README.md");
        let status = repo.status();

        let hook = repo.write_script(".git/hooks/commit-msg", "exit 1");
        let refusal = land().fails("GIT_COMMAND_FAILED");
        assert!(!refusal["message"].text().contains("to complete the merge"), "{refusal}");
        assert_eq!((repo.status(), repo.git("for-each-ref refs/rove/salvage")), (status.clone(), String::new()));
        std::fs::remove_file(hook).unwrap();
        land().ok();

        assert_eq!(repo.git("diff --name-only HEAD^ HEAD"), "feature.txt");
        assert_eq!((repo.status(), repo.read("README.md")), (status, "edited".to_owned()));
    }
}

#[test]
fn an_edit_that_git_does_not_show_is_in_the_way_of_land_and_sync() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), here.bare_task("Feature"));
    let hide = |checkout: &Checkout| {
        checkout.git("update-index --assume-unchanged README.md");
        checkout.write("README.md", "precious");
    };
    let idle = here.bare_task("Idle");
    task.worktree().commit("README.md", "changed");
    hide(&repo);

    assert_has(&assert_refused(&here, &task, "MAIN_CHECKOUT_DIRTY"), json!({"files": ["README.md"]}));
    assert_eq!(repo.read("README.md"), "precious");

    repo.git("update-index --no-assume-unchanged README.md");
    repo.git("restore README.md");
    task.api("land").ok();
    hide(&idle.worktree());
    assert_has(&idle.api("sync").fails("SYNC_WORKTREE_DIRTY"), json!({"files": ["README.md"]}));
    assert_eq!(idle.worktree().read("README.md"), "precious");
}

#[test]
fn messages_pass_a_hook_that_checks_them() {
    let here = Machine::new();
    let repo = here.repo();
    repo.write_script(".git/hooks/commit-msg", r#"head -n 1 "$1" | grep -qE "^(Write |fix: |Merge branch ')""#);
    for (number, (flags, subject)) in [
        ("", "Merge branch 'job-0'"),
        ("--strategy squash", "Write 1.txt"),
        ("--message 'fix: $(mine)'", "fix: $(mine)"),
        ("--strategy squash --message 'fix: all'", "fix: all"),
    ]
    .into_iter()
    .enumerate()
    {
        let task = here.bare_task(&format!("job-{number}"));
        task.worktree().commit(&format!("{number}.txt"), "done");
        task.api("land --message ' '").fails("BAD_FLAG");
        task.api("land").words(flags).ok();
        assert_eq!(repo.git("log -1 --format=%s"), subject);
    }
}

#[test]
fn a_turn_is_waited_for_and_never_cut_short() {
    let here = Machine::new();
    let (repo, gate) = (here.repo(), here.gate());
    let prompt = format!("{}\nrun: {gate}\n{}", script::commit("first.txt"), script::commit("second.txt"));
    let task = here.add("", &prompt);
    gate.wait_until_reached();
    task.wait_for_state("running");

    assert_mentions(&task.api("land --dry-run").ok()["busy"], "turn");
    task.api("land").fails("TASK_BUSY");
    assert!(!repo.has("first.txt"));
    assert_has(&task.api("land --now").ok(), json!({"worktree": {"removed": false}}));
    assert!(repo.has("first.txt") && task.get()["running"] == true);

    let waiting = task.api("land").spawn();
    gate.open();
    assert_has(&waiting.finish().ok(), json!({"worktree": {"removed": true}}));
    assert!(repo.has("second.txt"));
}

#[test]
fn a_task_may_land_itself_from_any_folder() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.worktree().commit("feature.txt", "done");

    let reply = task.run_inside("cd / && rove api land --task-id $ROVE_TASK_ID").ok();

    assert_has(&reply, json!({"ok": true, "worktree": {"removed": false}}));
    assert_has(&task.get(), json!({"running": true, "task": {"landed": {"on": "main"}}}));
}

#[test]
fn a_merge_that_a_crash_cut_short_is_settled_though_its_task_is_deleted() {
    for (hook, ending, lands) in [("pre-merge-commit", "exit 1", false), ("post-merge", "true", true)] {
        let here = Machine::new();
        let (repo, gate, task) = (here.repo(), here.gate(), finished_task(&here));
        let other = here.bare_task("Other");
        other.worktree().commit("other.txt", "done");
        let hook = repo.write_script(&format!(".git/hooks/{hook}"), format!("{gate}; {ending}"));
        let land = || task.api("land --idempotency-key once");
        let first = land().spawn();
        gate.wait_until_reached();

        process::kill(here.pid("nodePid"));
        let deleting = task.api("delete --wait").spawn();
        gate.open();
        deleting.finish().ok();
        first.finish();
        // Not earlier, since the hub sends the landing again, and that may come before the deletion.
        std::fs::remove_file(hook).unwrap();

        other.api("land").ok();
        assert_eq!((repo.has("feature.txt"), repo.status().as_str()), (lands, ""));
        if lands {
            assert_has(&land().ok(), json!({"ok": true, "landedOn": "main"}));
        }
    }
}

#[test]
fn a_sync_that_a_crash_cut_short_leaves_no_half_merge() {
    let here = Machine::new();
    let (gate, task) = (here.gate(), finished_task(&here));
    here.repo().commit("news.txt", "news");
    let hook = here.repo().write_script(".git/hooks/pre-merge-commit", format!("{gate}; exit 1"));
    let first = task.api("sync").spawn();
    gate.wait_until_reached();

    process::kill(here.pid("nodePid"));
    std::fs::remove_file(hook).unwrap();
    gate.open();
    first.finish();

    task.api("sync").ok();
    assert_eq!((task.worktree().read("news.txt").as_str(), task.worktree().status().as_str()), ("news", ""));
}

#[test]
fn a_branch_with_nothing_to_give_is_refused() {
    let here = Machine::new();
    here.set("worktree.checkpoints", "false");
    let task = here.task_at_rest();
    assert_refused(&here, &task, "EMPTY_BRANCH");

    task.worktree().write("forgotten.txt", "never committed");
    let error = assert_refused(&here, &task, "EMPTY_BRANCH_DIRTY_WORKTREE");
    here.follow(&error).ok();
    assert_mentions(task.prompts(2)[1].to_lowercase(), "commit");

    here.repo().git("branch --move say-hello renamed-behind-its-back");
    assert_refused(&here, &task, "MISSING_REF");
}

#[test]
fn the_row_of_the_main_checkout_cannot_be_landed() {
    let here = Machine::new();
    finished_task(&here);
    let list = here.api("list").ok();
    here.api("land").flag("task-id", list["tasks"].row("kind", "main")["id"].text()).fails("MAIN_TASK");
}

#[test]
fn a_worktree_is_kept_when_removing_it_would_lose_something() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\n");
    for file in [".env", "draft.txt"] {
        let task = here.bare_task("Feature");
        let worktree = task.worktree();
        worktree.commit(&format!("{task}.txt"), "done\n");
        worktree.write(file, "precious");

        let reply = task.api("land").ok();

        assert_has(&reply, json!({"ok": true, "worktree": {"removed": false}}));
        assert!(reply["worktree"]["reason"].is_string());
        assert_eq!(worktree.read(file), "precious");
    }
}

#[test]
fn a_caller_is_not_left_standing_in_a_removed_worktree() {
    let here = Machine::new();
    let task = finished_task(&here);
    assert_has(&task.api("land").cwd(task.worktree().path).ok(), json!({"worktree": {"removed": false}}));
    assert!(task.worktree().exists());
}

#[test]
fn an_ignored_file_of_the_checkout_is_not_overwritten() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), here.bare_task("Feature"));
    task.worktree().commit(".env", "from the branch");
    repo.write(".git/info/exclude", ".env\n");
    repo.write(".env", "precious");

    task.api("land").fails("MAIN_CHECKOUT_DIRTY");

    assert_eq!(repo.read(".env"), "precious");
}

#[test]
fn tasks_that_land_at_the_same_time_all_arrive() {
    let here = Machine::new();
    let files = ["a.txt", "b.txt", "c.txt"];
    let tasks = files.map(|file| {
        let task = here.bare_task(file);
        task.worktree().commit(file, "done\n");
        task
    });

    for call in tasks.each_ref().map(|task| task.api("land").spawn()) {
        call.finish().ok();
    }

    assert!(files.iter().all(|file| here.repo().has(file)));
    assert_eq!(here.repo().status(), "");
}

#[test]
fn commits_on_another_branch_of_the_worktree_are_never_left_out_silently() {
    let here = Machine::new();
    let task = here.bare_task("Wander");
    let worktree = task.worktree();
    worktree.commit("first.txt", "1");
    worktree.git("switch --quiet --create other");
    worktree.commit("second.txt", "2");

    assert_has(&task.collect(), json!({"branch": "wander", "base": {"head": "other", "ahead": 1}}));
    let diff = task.api("worktree-diff").ok();
    assert_eq!(diff["files"].each("path"), ["first.txt"]);
    assert_mentions(&diff["warnings"], "on other");
    assert_mentions(&task.api("land --dry-run").ok()["warnings"], "on other");
    let landed = task.api("land").ok();
    assert_mentions(&landed["warnings"], "on other");
    assert_has(&landed, json!({"worktree": {"removed": false}}));
    assert_mentions(&task.api("land").fails("EMPTY_BRANCH")["hint"], "update --branch");

    task.api("update --branch other").ok();
    assert_has(&task.api("land").ok(), json!({"branch": "other", "worktree": {"removed": true}}));
    assert!(here.repo().has("second.txt"));
}
