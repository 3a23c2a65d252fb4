//! `land`, `rewind` and the removals.

use rove_tests::*;

use super::{Case, live_engines};

/// `trees` are the task's worktrees, each with the repository that it lands in.
fn land_from(case: &Case, task: &Task, flags: &str, trees: &[(Checkout, Checkout)]) {
    for (tree, _) in trees {
        tree.commit(&case.name, "done\n");
    }

    case.crash(|| task.api("land --delete-branch").words(flags)).ok();

    for (tree, repo) in trees {
        assert_eq!(repo.git(format!("rev-list --first-parent --count HEAD -- {}", case.name)), "1");
        assert_eq!(repo.git("diff --name-only HEAD^ HEAD"), case.name);
        assert_eq!((repo.read(&case.name).as_str(), repo.status().as_str()), ("done\n", ""));
        assert!(!tree.exists() && !repo.has(".git/MERGE_HEAD") && !repo.has(".git/SQUASH_MSG"));
        case.assert_holds(repo, 0, 0);
    }
}

pub(super) fn land(case: &Case) {
    let task = case.here.bare_task(&case.name);
    land_from(case, &task, "", &[(task.worktree(), case.here.repo())]);
}

pub(super) fn land_squashed(case: &Case) {
    let task = case.task();
    land_from(case, &task, "--strategy squash", &[(task.worktree(), case.here.repo())]);
    assert_eq!(live_engines(&task), 0);
}

pub(super) fn land_several(case: &Case) {
    let (here, lib) = (case.here, case.lib());
    let task = here.task(&here.api("add --repo . --repo ../lib --worktree-only").flag("title", &case.name).ok());
    let extra = here.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    land_from(case, &task, "", &[(task.worktree(), here.repo()), (extra, lib)]);
}

pub(super) fn land_here(case: &Case) {
    let add = case.here.add_call_on(case.far).words("--worktree-only").flag("title", &case.name);
    let task = case.here.task(&add.ok());
    land_from(case, &task, "--here", &[(task.worktree(), case.here.repo())]);
    case.assert_holds(&case.far.repo(), 0, 0);
}

pub(super) fn remove_worktree(case: &Case) {
    let task = case.here.bare_task(&case.name);
    let tree = task.worktree();

    assert_has(&case.crash(|| task.api("remove-worktree")).ok(), json!({"removed": true}));

    assert!(!tree.exists());
    case.assert_holds(&case.here.repo(), 1, 0);
}

pub(super) fn rewind(case: &Case) {
    let task = case.here.bare_task(&case.name);
    task.api("checkpoint").ok();
    task.worktree().write("a.txt", "later");

    assert_has(&case.crash(|| task.api("rewind --to 1")).ok(), json!({"undo": {"n": 2}}));

    assert!(!task.worktree().has("a.txt"));
}

fn delete_from(case: &Case, task: &Task, tree: &Checkout, repo: &Checkout) {
    let draft = format!("{}.txt", case.name);
    tree.write(&draft, "precious");

    case.crash(|| task.api("delete --force --wait --delete-branch")).ok();

    assert_eq!((case.rows().len(), tree.exists(), live_engines(task)), (0, false, 0));
    case.assert_holds(repo, 0, 0);
    assert_ne!(repo.git(format!("log --glob=refs/rove/salvage --format=%H -- {draft}")), "");
}

pub(super) fn delete(case: &Case) {
    let task = case.task();
    delete_from(case, &task, &task.worktree(), &case.here.repo());
}

pub(super) fn delete_with_remote_files(case: &Case) {
    let far = case.far.repo();
    let reply = case.here.api("add --repo . --workspace-on b --prompt Hello").flag("title", &case.name).ok();
    let task = case.here.task(&reply);
    task.wait_for_turns(1);
    let folder = task.worktree();
    delete_from(case, &task, &case.far.checkout(reply["remotePath"].text()), &far);
    assert!(!folder.exists());
}
