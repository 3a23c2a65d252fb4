//! Nesting, shared folders, moves and archiving.

use rove_tests::*;

fn parent_of(task: &Task) -> Value {
    task.record()["parentTaskId"].take()
}

#[test]
fn a_child_starts_from_its_parents_commits_and_a_grandchild_becomes_its_sibling() {
    let here = Machine::new();
    let boss = here.task_at_rest();
    let tip = boss.worktree().commit("plan.txt", "Plan");
    boss.worktree().write("draft.txt", "Not yet");

    let reply = boss.run_inside("rove api add --repo . --prompt Work").ok();

    let nested = json!({"parentTaskId": boss.id, "baseRef": boss.branch()});
    assert_has(&reply, json!({"parentDirty": true, "sharedLinks": [], "task": nested}));
    let child = here.task(&reply);
    assert!(child.worktree().head() == tip && !child.worktree().has("draft.txt"));
    assert_eq!(child.collect()["base"]["ahead"], 0);
    child.wait_for_turns(1);
    assert_has(
        &child.dispatch("--repo .").record(),
        json!({"parentTaskId": boss.id, "dispatcher": {"taskId": child.id}}),
    );

    let other = here.new_repo("other", "");
    for flags in ["--repo . --no-parent".into(), "--repo . --machine local".into(), format!("--repo {other}")] {
        assert_eq!(parent_of(&boss.dispatch(&flags)), Value::Null, "{flags}");
    }
    let based = boss.dispatch("--repo . --base-branch main");
    assert_eq!((parent_of(&based), based.worktree().head()), (json!(boss.id), here.repo().head()));
    assert_eq!(parent_of(&here.add_under(&child, &format!("--repo {other} --worktree-only"))), boss.id);
}

#[test]
fn a_folder_goes_only_with_the_last_task_that_works_in_it() {
    let here = Machine::new();
    let owner = here.add("", &script::commit("a.txt"));
    owner.wait_for_turns(1);
    let folder = owner.worktree();
    let [first, heir, last] = [(); 3].map(|()| here.add_under(&owner, "--no-worktree --prompt Review"));
    assert_has(&heir.record(), json!({"sharesWorkspaceOf": owner.id, "worktreePath": folder.path}));
    assert_eq!(heir.launch()["cwd"], json!(folder.path));
    owner.api("update --branch renamed").ok();
    first.api("land").fails("MAIN_TASK");
    assert_eq!(owner.api("land").ok()["worktree"]["removed"], false);
    folder.write("unsaved.txt", "Work");

    first.api("delete --wait").ok();
    assert_eq!(owner.api("delete --wait").ok()["status"], "removed");

    assert_has(&last.get(), json!({"running": true, "task": {"sharesWorkspaceOf": heir.id, "branch": "renamed"}}));
    assert_eq!(parent_of(&heir), Value::Null);
    last.api("delete --wait").ok();
    heir.api("delete").fails("DIRTY_WORKTREE");
    assert!(folder.has("unsaved.txt"));
    heir.api("delete --wait --force").ok();
    assert!(!folder.exists());
}

#[test]
fn a_cascade_removes_the_whole_tree_or_nothing() {
    let here = Machine::new();
    let parent = here.bare_task("Parent");
    let (own, shared) =
        (here.add_under(&parent, "--repo . --worktree-only"), here.add_under(&parent, "--no-worktree --start"));
    let unsaved = own.worktree().write("unsaved.txt", "Work");

    assert_eq!(parent.api("delete --cascade").fails("DIRTY_WORKTREE")["taskId"], own.id);
    assert!(here.listed("").items().iter().all(|row| row.get("deletion").is_none()));
    std::fs::remove_file(unsaved).unwrap();

    let reply = parent.api("delete --cascade --wait").ok();

    assert_has(&reply, json!({"status": "removed", "deleted": [own.id, shared.id, parent.id]}));
    assert_eq!((here.listed(""), here.repo().worktree_count()), (json!([]), 1));
}

#[test]
fn a_linked_checkout_is_named_and_can_be_isolated() {
    let here = Machine::new();
    let (parent, library) = (here.bare_task("Parent"), here.new_repo("library", ""));
    std::os::unix::fs::symlink(&library.path, parent.worktree().path.join("lib")).unwrap();
    let add = |flags: &str| here.api("add --start").flag("parent", &parent).words(flags);

    assert_eq!(add("--no-worktree").ok()["sharedLinks"], json!(["lib"]));
    assert_has(&add("--isolate-in lib").ok()["task"], json!({"repo": library.path, "parentTaskId": parent.id}));
    add("--isolate-in README.md").fails("NOT_A_LINKED_REPO");
    for flags in
        ["--no-parent --repo .", "--no-worktree --repo .", "--no-worktree --branch b", "--no-worktree --isolate-in lib"]
    {
        add(flags).fails("CONFLICTING_FLAGS");
    }
    here.api("add --start --no-worktree").fails("MISSING_TARGET");
    here.api("add --start --repo . --parent nobody").fails("PARENT_NOT_FOUND");
}

#[test]
fn a_parent_on_another_machine_has_its_children_there() {
    let here = Machine::new();
    let parent = here.add_on(&here.link_by_pipe("b"), "Say hello");
    let near = here.bare_task("Near");

    let error = here.api("add --start --no-worktree").flag("parent", &parent).fails("REMOTE_PARENT_UNSUPPORTED");

    assert_has(&here.follow(&error).ok()["task"], json!({"machine": "b", "sharesWorkspaceOf": parent.id}));
    parent.api("update").flag("parent", &near).fails("PARENT_NOT_FOUND");
    parent.api("update --project .").fails("REMOTE_MOVE_UNSUPPORTED");
    assert_eq!(parent.api("archive --force").ok()["ids"].items().len(), 2);
    assert_eq!((here.listed("").items().len(), here.listed("--archived").items().len()), (1, 2));
}

#[test]
fn a_task_that_is_moved_answers_its_new_parent_and_takes_its_children_along() {
    let here = Machine::new();
    let (top, mover) = (here.bare_task("Top"), here.task_at_rest());
    let (boss, follower) =
        (here.add_under(&top, "--repo . --start"), here.add_under(&mover, "--repo . --worktree-only"));
    let nest = |task: &Task, parent: &str| task.api("update").flag("parent", parent);
    nest(&mover, &mover.id).fails("PARENT_IS_SELF");
    nest(&mover, &follower.id).fails("PARENT_CYCLE");
    let main = here.api("list").ok()["tasks"].row("kind", "main")["id"].clone();
    here.api(format!("update --task-id {main} --parent {top}")).fails("TASK_NOT_MOVABLE");

    let reply = nest(&mover, &boss.id).words("--title Moved").ok();

    let parent = json!({"parentTaskId": top.id, "dispatcher": {"taskId": boss.id}, "moved": [mover.id, follower.id]});
    assert_has(&reply, json!({"updated": ["parent", "title"], "parent": parent}));
    assert_eq!(parent_of(&follower), top.id);
    assert_eq!(mover.run_inside("rove api send --prompt Hello").ok()["taskId"], boss.id);
    assert_has(&nest(&mover, "none").ok()["parent"], json!({"parentTaskId": null, "dispatcher": null}));

    let (group, members) = here.round("--count 2", "Say hello");
    let nest_round = |parent: &Task| here.api(format!("update --group {group} --parent {parent}"));
    nest_round(&members[1]).fails("PARENT_IN_GROUP");
    nest_round(&top).words("--title x").fails("BAD_FLAG");
    assert_has(&nest_round(&top).ok(), json!({"ok": true, "groupId": group, "count": 2, "failures": 0}));
    assert_eq!(parent_of(&members[0]), top.id);
}

#[test]
fn another_project_changes_only_where_a_task_is_listed() {
    let here = Machine::new();
    let (task, other) = (here.bare_task("Misfiled"), here.new_repo("other", ""));
    let child = here.add_under(&task, "--repo . --worktree-only");
    let move_to = |task: &Task, path: &str| task.api(format!("update --project {path}"));
    move_to(&task, "/").fails("NOT_A_GIT_REPO");
    move_to(&task, ".").fails("SAME_PROJECT");
    move_to(&child, "../other").fails("CHILD_NOT_MOVABLE");

    assert_has(&move_to(&task, "../other").ok()["project"], json!({"repo": other.path, "moved": [task.id, child.id]}));

    assert_has(&task.record(), json!({"repo": other.path, "gitRepo": here.repo().path}));
    assert_eq!((here.listed("--repo ../other").items().len(), here.listed("--repo .")), (2, json!([])));
    child.worktree().commit("a.txt", "Work");
    child.api("land --onto main").ok();
    assert!(here.repo().has("a.txt"));
    move_to(&task, ".").ok();
    assert_eq!(task.record().get("gitRepo"), None);
}

#[test]
fn archiving_hides_a_tree_and_stops_nothing() {
    let here = Machine::new();
    let parent = here.bare_task("Parent");
    let child = here.add_under(&parent, "--repo . --prompt hold:");
    child.wait_for_state("running");
    child.api("gate-raise --question Sure?").ok();
    let inbox = || here.api("context --repo .").ok()["attention"].take();
    parent.api("archive").fails("TASK_BUSY");
    let main = here.api("list").ok()["tasks"].row("kind", "main")["id"].clone();
    here.api(format!("archive --task-id {main}")).fails("MAIN_TASK");

    assert_eq!(
        parent.api("archive --force").ok(),
        json!({"taskId": parent.id, "archived": true, "ids": [parent.id, child.id]})
    );

    assert_eq!((here.listed(""), here.listed("--repo ."), inbox()), (json!([]), json!([]), json!([])));
    assert_eq!(here.listed("--archived --activity running").each("id"), [&child.id]);
    assert_has(&child.get(), json!({"running": true, "task": {"archived": true}}));
    child.api("unarchive").ok();
    assert_eq!(inbox().each("state"), ["decision_needed"]);
    assert_eq!(parent.api("unarchive").ok()["ids"], json!([parent.id]));
}
