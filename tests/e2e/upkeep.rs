//! Keeping a worktree current, and getting rid of it or of its branch.

use rove_tests::*;

#[test]
fn sync_merges_the_base_and_overwrites_nothing_unsaved() {
    let here = Machine::new();
    let task = here.bare_task("Work");
    let folder = task.worktree();
    folder.commit(".gitignore", "*.env\n");
    assert_eq!(task.api("sync").ok(), json!({"baseRef": "main", "alreadyCurrent": true}));
    here.repo().commit("shared.env", "Theirs");

    for file in ["draft.txt", "shared.env"] {
        let unsaved = folder.write(file, "Mine");
        assert_eq!(task.api("sync").fails("SYNC_WORKTREE_DIRTY")["files"], json!([file]));
        std::fs::remove_file(unsaved).unwrap();
    }
    let hook = here.repo().write_script(".git/hooks/pre-merge-commit", "echo not today >&2; exit 1");
    assert_mentions(task.api("sync").fails("GIT_COMMAND_FAILED"), "not today");
    assert_eq!(folder.status(), "");
    std::fs::remove_file(hook).unwrap();

    assert_eq!(task.api("sync").ok()["alreadyCurrent"], false);
    assert_eq!(task.collect()["base"]["behind"], 0);
}

#[test]
fn remove_worktree_keeps_the_task_and_names_what_it_did_not_keep() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let (folder, sharer) = (task.worktree(), here.add_under(&task, "--no-worktree --start"));
    let tip = folder.commit(".gitignore", "build\n");
    folder.write("build/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    folder.write("draft.txt", "Work");
    task.api("remove-worktree").fails("DIRTY_WORKTREE");
    task.api("remove-worktree --force").cwd(&folder.path).fails("CALLER_WORKTREE");
    sharer.api("remove-worktree").fails("NO_WORKTREE");

    let reply = task.api("remove-worktree --force").ok();

    assert_has(
        &reply,
        json!({"removed": true, "worktreePath": folder.path, "discarded": [folder.path.join("build/")]}),
    );
    assert_eq!(here.repo().git(format!("show {}:draft.txt", reply["salvaged"][0].text())), "Work");
    assert_has(&sharer.get(), json!({"running": false, "task": {"worktreePath": ""}}));
    task.api("remove-worktree").fails("NO_WORKTREE");
    sharer.send("Back to work");
    assert_eq!(task.worktree().head(), tip);
    let main = here.api("list").ok()["tasks"].row("kind", "main").clone();
    here.api("remove-worktree").flag("task-id", main["id"].text()).fails("BASE_CHECKOUT");
}

#[test]
fn a_branch_is_deleted_by_gits_rules_and_force_keeps_its_commits_under_a_ref() {
    let here = Machine::new();
    let [empty, unmerged, forced] = ["Empty", "Unmerged", "Forced"].map(|title| here.bare_task(title));
    unmerged.worktree().commit("a.txt", "Work");
    let tip = forced.worktree().commit("b.txt", "Work");

    assert_has(
        &empty.api("delete --delete-branch").ok(),
        json!({"status": "removed", "branch": {"branch": "empty", "deleted": true}}),
    );
    assert_mentions(&unmerged.api("delete --delete-branch").ok()["branch"]["keptReason"], "not fully merged");
    let salvaged = forced.api("delete --delete-branch --force").ok()["salvaged"].take();

    assert_eq!(here.repo().branches(), ["main", "unmerged"]);
    assert_eq!(here.repo().git(format!("rev-parse {}", salvaged[0].text())), tip);
}

#[test]
fn a_remote_branch_goes_only_when_asked_and_its_commits_stay_reachable() {
    let here = Machine::new();
    here.repo().git("init --quiet --bare ../remote.git");
    here.repo().git(format!("remote add upstream {}", quote(here.home().join("remote.git"))));
    let [both, local, unpushed] = ["Both", "Local", "Unpushed"].map(|title| here.bare_task(title));
    let tip = both.worktree().commit("a.txt", "Work");
    for task in [&both, &local] {
        task.worktree().git("push --quiet --set-upstream upstream HEAD");
    }

    local.api("delete --delete-branch").ok();
    let reply = both.api("delete --delete-branch --delete-remote").ok();

    assert_has(&reply["branch"], json!({"deleted": true, "remote": {"name": "upstream", "deleted": true}}));
    assert_eq!(here.checkout("remote.git").branches(), ["local"]);
    assert_eq!(here.repo().git(format!("rev-parse {}", reply["salvaged"][0].text())), tip);
    let failed = unpushed.api("delete --delete-remote").ok()["branch"].take();
    assert!(failed["deleted"] == false && failed["remote"]["error"].is_string(), "{failed}");
}

#[test]
fn land_deletes_a_branch_only_without_its_worktree_and_anchors_a_squashed_one() {
    let here = Machine::new();
    let [kept, squashed] = ["Kept", "Squashed"].map(|title| here.bare_task(title));
    kept.worktree().commit("a.txt", "Work");
    let tip = squashed.worktree().commit("b.txt", "Work");

    assert!(kept.api("land --delete-branch --remove-worktree=false").ok()["branchKept"]["reason"].is_string());
    let anchor = squashed.api("land --delete-branch --strategy squash").ok()["branchAnchor"].take();

    assert_eq!(here.repo().branches(), ["kept", "main"]);
    assert_eq!(
        [anchor["commit"].text(), &here.repo().git(format!("rev-parse {}", anchor["ref"].text()))],
        [&tip, &tip]
    );
}

#[test]
fn what_others_pushed_to_a_remote_branch_is_kept_and_a_branch_that_is_not_there_is_not_called_deleted() {
    let here = Machine::new();
    here.repo().git("clone --quiet --bare . ../remote.git");
    here.repo().git(format!("remote add origin {}", here.checkout("remote.git")));
    let (task, unpushed) = (here.bare_task("Shared"), here.bare_task("Unpushed"));
    task.worktree().git("push --quiet origin HEAD");
    here.repo().git("clone --quiet --branch shared ../remote.git ../other");
    let theirs = here.checkout("other").commit("theirs.txt", "Work");
    here.checkout("other").git("push --quiet");

    let reply = task.api("delete --delete-remote").ok();

    assert_has(&reply["branch"], json!({"keptReason": "--delete-branch was not given", "remote": {"deleted": true}}));
    assert_eq!(here.repo().git(format!("rev-parse {}", reply["salvaged"][0].text())), theirs);
    let absent = json!({"deleted": false, "error": "origin has no such branch"});
    assert_has(&unpushed.api("delete --delete-remote").ok()["branch"]["remote"], absent);
}

#[test]
fn a_fork_needs_a_new_branch_and_syncs_with_the_main_checkout() {
    let here = Machine::new();
    let original = here.bare_task("Original");
    let fork = || here.api("add --worktree-only").flag("fork", &original);
    here.repo().git("branch taken");
    fork().words("--branch taken").fails("INVALID_BRANCH");
    let task = here.task(&fork().ok());
    here.repo().commit("news.txt", "News");

    assert_has(&task.api("sync").ok(), json!({"baseRef": "main", "alreadyCurrent": false}));

    assert!(task.worktree().has("news.txt"));
    assert_has(&task.collect()["base"], json!({"baseRef": "main", "ahead": 0, "behind": 0}));
}

#[test]
fn a_dry_run_knows_that_a_second_squash_would_be_empty() {
    let here = Machine::new();
    let task = here.bare_task("Once");
    task.worktree().commit("a.txt", "Work");
    task.api("land --strategy squash").ok();
    assert_eq!(task.api("land --strategy squash --dry-run").ok()["refusal"], "EMPTY_BRANCH");
}
