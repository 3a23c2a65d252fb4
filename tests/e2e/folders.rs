//! Tasks that stand for a folder: `rove PATH` and scratch tasks.

use rove_tests::*;

pub(crate) fn open(here: &Machine, path: impl std::fmt::Display) -> Task {
    here.task(&json!({"taskId": here.rove("").args([path.to_string()]).succeeds()}))
}

#[test]
fn a_folder_has_one_task_and_outlives_it() {
    let here = Machine::new();
    let notes = here.checkout("notes");
    notes.write("todo.txt", "keep");
    std::os::unix::fs::symlink(&notes.path, here.home().join("link")).unwrap();
    let task = open(&here, "../notes");
    assert_eq!(open(&here, "../link/").id, task.id);
    let record = json!({"kind": "dir", "title": "notes", "branch": "", "worktreePath": notes.path});
    assert_has(&task.get(), json!({"task": record, "tabs": []}));
    here.rove("lsit").output().exits(2);
    here.api("open-dir --path README.md").fails("BAD_FLAG");

    for _ in ["starts its engine", "finds that running"] {
        Terminal::open(here.rove("../notes")).wait_for("scripted engine is ready");
    }
    assert_eq!(task.diary("start").len(), 1);
    assert_eq!(task.launch()["cwd"], json!(notes.path));

    task.api("delete --force --wait").ok();
    assert_eq!(notes.read("todo.txt"), "keep");
    assert_ne!(open(&here, "../notes").id, task.id);
}

#[test]
fn a_child_of_a_folder_in_a_repository_runs_at_the_same_place_in_its_worktree() {
    let here = Machine::new();
    here.repo().commit("web/index.html", "");
    let parent = open(&here, "web");

    let child = here.add(format!("--parent {parent}"), "Say hello");

    assert_has(&child.record(), json!({"cwdSubpath": "web", "parentTaskId": parent.id}));
    assert_eq!(child.launch()["cwd"], json!(child.worktree().path.join("web")));
}

#[test]
fn a_folder_outside_any_repository_can_be_shared_and_moved_but_not_branched() {
    let here = Machine::new();
    let notes = here.checkout("notes");
    notes.write("todo.txt", "keep");
    let parent = open(&here, &notes);
    let add = || here.api("add --prompt hello").flag("parent", &parent);

    add().flag("repo", &notes).fails("NOT_A_GIT_REPO");
    let child = here.task(&add().words("--no-worktree").ok());
    assert_eq!(child.launch()["cwd"], json!(notes.path));

    parent.api("update").flag("project", &notes).fails("NOT_A_GIT_REPO");
    parent.api("update --project .").ok();
    for task in [&parent, &child] {
        assert_has(&task.record(), json!({"repo": here.repo().path, "worktreePath": notes.path}));
    }
    parent.api("delete --cascade --wait").ok();
    assert_eq!(notes.read("todo.txt"), "keep");
}

#[test]
fn a_scratch_task_holds_its_own_first_shell_until_it_is_in_a_project() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let remote = here.task(&here.api("open-dir --scratch --machine b").ok()).on(&far);
    let own = remote.api("tab-new --kind shell").ok();
    assert!(own["childTaskId"].is_null() && own["session"] == format!("{remote}::tab-1"), "{own}");
    assert!(remote.api("tab-new --kind shell").ok()["childTaskId"].is_string());

    let task = here.task(&here.api("open-dir --scratch --path .").ok());
    let rows = here.api("list --fields id,scratch,noProject").ok();
    assert_has(rows["tasks"].row("id", &task.id), json!({"scratch": true, "noProject": true}));
    task.api("update --project .").ok();
    assert!(task.record()["noProject"].is_null());
    assert!(task.api("tab-new --kind shell").ok()["childTaskId"].is_string());
}

#[test]
fn a_folder_in_a_tasks_worktree_is_that_task() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    let task = here.task(&here.api(format!("add --repo . --repo {lib} --worktree-only")).ok());
    let (worktree, record) = (task.worktree(), task.record());
    let below = worktree.write("src/new.txt", "").parent().unwrap().to_owned();
    std::os::unix::fs::symlink(&below, here.home().join("link")).unwrap();

    let second = record["extraRepos"][0]["worktreePath"].text();
    for folder in [worktree.path.clone(), below.clone(), here.home().join("link"), second.into()] {
        assert_eq!(here.rove(".").cwd(&folder).succeeds(), task.id);
        let refusal = here.api("adopt --repo .").flag("worktree", folder.display()).fails("BAD_ARGS");
        assert_eq!(refusal["taskId"], task.id);
    }
    assert_eq!(here.listed("").each("id"), [&task.id]);

    let scratch = here.task(&here.api("open-dir --scratch").flag("path", below.display()).ok());
    task.api("delete --wait").ok();
    assert_eq!(scratch.worktree().read("src/new.txt"), "");
}
