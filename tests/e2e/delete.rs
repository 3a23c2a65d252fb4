//! `delete`: ending a task without losing work.

use rove_tests::*;

fn salvage_ref(here: &Machine) -> String {
    let name = here.repo().git("for-each-ref --count=1 --format=%(refname) refs/rove/salvage");
    assert_ne!(name, "", "nothing was salvaged");
    name
}

#[test]
fn the_engine_the_worktree_and_the_row_go_and_the_branch_stays() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let worktree = task.worktree();
    let commit = worktree.commit("work.txt", "kept");

    assert_has(&task.api("delete").ok(), json!({"taskId": task.id, "queued": true, "status": "queued"}));

    wait::until("the row is gone", || here.listed("") == json!([]));
    assert!(!worktree.exists() && !process::is_alive(task.engine_pid()));
    assert_eq!((here.repo().git("rev-parse say-hello"), here.repo().worktree_count()), (commit, 1));
    assert_has(&task.api("delete").ok(), json!({"queued": false, "status": "not_found"}));
}

#[test]
fn unsaved_work_is_refused_and_the_way_out_is_to_commit_it() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.worktree().write("draft.txt", "precious");

    let error = task.api("delete --wait").fails("DIRTY_WORKTREE");

    assert_eq!(error["taskId"], task.id);
    assert_mentions(&error, "draft.txt");
    assert!(!error["nextCommandArgs"].to_string().contains("--force"));
    here.follow(&error).ok();
    assert_mentions(task.prompts(2)[1].to_lowercase(), "commit");
}

#[test]
fn force_saves_changed_new_and_ignored_files_first() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\n");
    let task = here.bare_task("Messy");
    let worktree = task.worktree();
    worktree.write(".env", "precious");
    task.api("delete").fails("DIRTY_WORKTREE");
    worktree.write("README.md", "precious");
    worktree.write("src/new.rs", "precious");

    let reply = task.api("delete --force --wait").ok();

    let salvage = salvage_ref(&here);
    assert_eq!((reply["status"].text(), reply["salvaged"][0].text()), ("removed", salvage.as_str()));
    assert_eq!(here.checkout(reply["salvaged"][1].text()).read(".env"), "precious");
    for file in ["README.md", "src/new.rs"] {
        assert_eq!(here.repo().git(format!("show {salvage}:{file}")), "precious");
    }
    assert!(!worktree.exists());
}

#[test]
fn commits_on_a_detached_head_are_not_lost() {
    let here = Machine::new();
    let task = here.bare_task("Wanderer");
    let worktree = task.worktree();
    worktree.git("switch --quiet --detach");
    let commit = worktree.commit("work.txt", "precious");

    task.api("delete --wait").fails("DIRTY_WORKTREE");
    task.api("delete --force --wait").ok();

    assert_ne!(here.repo().git(format!("for-each-ref --contains {commit}")), "");
}

#[test]
fn a_submodule_blocks_only_when_it_holds_work() {
    let here = Machine::new();
    let library = here.new_repo("library", "");
    here.repo().git(format!("submodule --quiet add {library} lib"));
    here.repo().git("commit --quiet -m 'Add the library'");
    let [untouched, worked_on] = ["Untouched", "Worked on"].map(|title| {
        let task = here.bare_task(title);
        task.worktree().git("submodule --quiet update --init");
        task
    });

    assert_has(&untouched.api("delete --wait").ok(), json!({"status": "removed"}));

    // The worktree is clean, yet the commit exists only in its own copy of the submodule.
    let worktree = worked_on.worktree();
    here.checkout(worktree.path.join("lib")).commit("fix.txt", "precious");
    worktree.git("commit --quiet --all -m 'Use the fix'");
    worked_on.api("delete --wait").fails("DIRTY_WORKTREE");
}

#[test]
fn a_worktree_that_git_cannot_read_counts_as_unsaved() {
    let here = Machine::new();
    let task = here.bare_task("Broken");
    let worktree = task.worktree();
    worktree.write(".git", "gitdir: /nowhere\n");

    task.api("delete --wait").fails("DIRTY_WORKTREE");

    assert!(worktree.has("README.md"));
}

#[test]
fn a_task_whose_worktree_has_vanished_can_still_be_deleted() {
    let here = Machine::new();
    let task = here.bare_task("Vanishing");
    std::fs::remove_dir_all(task.worktree().path).unwrap();

    assert_has(&task.api("delete --wait").ok(), json!({"status": "removed"}));
    assert_eq!(here.repo().worktree_count(), 1);
}

#[test]
fn a_removal_that_fails_keeps_the_row_and_can_be_tried_again() {
    let here = Machine::new();
    let task = here.bare_task("Locked");
    let worktree = task.worktree();
    here.repo().git(format!("worktree lock {worktree}"));

    let reply = task.api("delete --wait").output().exits(3).json();
    assert_eq!(reply["status"], "failed");
    assert_mentions(&reply["error"], "git worktree unlock");
    assert_has(&here.listed(""), json!([{"deletion": {"phase": "error"}}]));

    here.repo().git(format!("worktree unlock {worktree}"));
    assert_has(&task.api("delete --wait").ok(), json!({"status": "removed"}));
}

#[test]
fn a_task_that_is_being_deleted_takes_no_more_work() {
    let here = Machine::new();
    let task = here.bare_task("Doomed");
    task.worktree().write("draft.txt", "precious");
    // Salvaging writes a ref, which holds the deletion at this hook.
    let gate = here.gate();
    here.repo().write_script(".git/hooks/reference-transaction", &gate);

    task.api("delete --force").ok();
    gate.wait_until_reached();

    for line in ["send --prompt hello", "ensure-worktree", "land"] {
        task.api(line).fails("TASK_DELETING");
    }
    gate.open();
    wait::until("the row is gone", || here.listed("") == json!([]));
}

#[test]
fn the_main_checkout_and_the_callers_own_folder_are_never_removed() {
    let here = Machine::new();
    let task = here.bare_task("Occupied");
    let list = here.api("list").ok();

    here.api("delete --force").flag("task-id", list["tasks"].row("kind", "main")["id"].text()).fails("BASE_CHECKOUT");
    task.api("delete").cwd(task.worktree().path).fails("CALLER_WORKTREE");
    task.api("delete --group also").output().exits(2);

    assert!(here.repo().has("README.md") && task.worktree().exists());
}

#[test]
fn one_dirty_sibling_does_not_keep_the_rest_of_its_round() {
    let here = Machine::new();
    let (group, tasks) = here.round("--count 3", "Say hello");
    tasks[1].worktree().write("draft.txt", "precious");

    let reply = here.api(format!("delete --group {group} --wait")).output().exits(3).json();

    assert_has(&reply, json!({"groupId": group, "count": 3, "failures": 1}));
    assert_has(reply["results"].row("taskId", &tasks[1].id), json!({"status": "failed", "code": "DIRTY_WORKTREE"}));
    assert_eq!(here.listed("").each("id"), [&tasks[1].id]);
}

#[test]
fn a_child_that_left_the_session_is_ended_and_nothing_else_is() {
    let here = Machine::new();
    let (doomed, spared) = (here.task_at_rest(), here.task_at_rest());
    let escape = "cd /; trap '' HUP TERM; setsid env -i \"HOME=$HOME\" sleep 600 >/dev/null 2>&1 & echo $!";
    let [escaped, cousin] = [&doomed, &spared].map(|task| task.run_inside(escape).succeeds().parse().unwrap());
    let bystander =
        here.command("sleep").args(["600"]).cwd(doomed.worktree().path).env("ROVE_TASK_ID", &doomed.id).spawn();

    doomed.api("delete --wait").ok();

    assert!(!process::is_alive(escaped));
    assert!([cousin, bystander.pid(), spared.engine_pid()].into_iter().all(process::is_alive));
}

#[test]
fn a_second_delete_answers_for_its_flags_whether_or_not_the_first_has_finished() {
    let here = Machine::new();
    let [finished, running] = ["Finished", "Running"].map(|title| here.bare_task(title));
    finished.api("delete --wait").ok();
    let reply = finished.api("delete --delete-branch").ok();
    assert_has(&reply, json!({"status": "removed", "branch": {"branch": "finished", "deleted": true}}));

    running.worktree().write("draft.txt", "precious");
    let gate = here.gate();
    here.repo().write_script(".git/hooks/reference-transaction", &gate);
    running.api("delete --force").ok();
    gate.wait_until_reached();
    let second = running.api("delete --delete-branch").spawn();
    gate.open();

    assert_has(&second.finish().ok(), json!({"branch": {"deleted": true}, "salvaged": [salvage_ref(&here)]}));
    assert_eq!(here.repo().branches(), ["main"]);
}

#[test]
fn a_branch_that_a_child_shares_has_one_fate() {
    let here = Machine::new();
    let owner = here.bare_task("Owner");
    here.add_under(&owner, "--no-worktree --start");

    let reply = owner.api("delete --cascade --delete-branch").ok();

    assert_eq!((&reply["branch"], reply.get("otherBranches")), (&json!({"branch": "owner", "deleted": true}), None));
}

#[test]
fn a_delete_or_a_move_waits_for_a_land() {
    for line in ["delete --wait", "move --to b"] {
        let here = Machine::new();
        here.link_by_pipe("b").rove("add .").succeeds();
        let (task, gate) = (here.bare_task("Racing"), here.gate());
        let tree = task.worktree();
        tree.commit("work.txt", "done");
        // While it is held, the worktree is in no state to be deleted or moved.
        let merging = format!("$(git -C {tree} rev-parse --absolute-git-dir)/MERGE_HEAD");
        let hook = format!(
            "unset GIT_DIR GIT_INDEX_FILE; touch {tree}/passing {merging}; {gate}; rm {tree}/passing {merging}"
        );
        here.repo().write_script(".git/hooks/pre-merge-commit", hook);
        let land = task.api("land").spawn();
        gate.wait_until_reached();

        let rival = task.api(line).spawn();
        task.collect();
        gate.open();

        assert_has(&land.finish().ok(), json!({"worktree": {"removed": true}}));
        rival.finish().ok();
        assert_eq!(here.repo().read("work.txt"), "done");
    }
}

#[test]
fn remove_worktree_spares_a_turn_unless_it_is_forced() {
    let here = Machine::new();
    let task = here.task_at_rest();
    task.send("hold:");
    task.wait_for_state("running");

    task.api("remove-worktree").fails("TASK_BUSY");

    assert!(process::is_alive(task.engine_pid()));
    assert_has(&task.api("remove-worktree --force").ok(), json!({"removed": true}));
}

#[test]
fn a_second_delete_finds_the_branch_on_another_machine() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.task(&here.add_call_on(&far).words("--worktree-only --title Far").ok());
    task.api("delete --wait").ok();

    assert_has(&task.api("delete --delete-branch").ok(), json!({"branch": {"branch": "far", "deleted": true}}));

    assert_eq!(far.repo().branches(), ["main"]);
}
