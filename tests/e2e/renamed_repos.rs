//! A repository whose folder is renamed.

use std::fs;

use rove_tests::*;

use crate::routines::Routine;

fn rename(here: &Machine, from: &str, to: &str) -> Checkout {
    fs::rename(here.home().join(from), here.home().join(to)).unwrap();
    here.checkout(to)
}

fn add_to(here: &Machine, flags: &str) -> Task {
    here.task(&here.api("add --worktree-only").words(flags).ok())
}

#[test]
fn all_that_belongs_to_it_is_found_again_once_the_new_place_is_named() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    let (own, both) = (add_to(&here, "--repo ../lib"), add_to(&here, "--repo . --repo ../lib"));
    here.set("worktree.basePath", "$project_dir/.git/trees");
    let inside = add_to(&here, "--repo ../lib");
    own.worktree().commit("own.txt", "own\n");
    own.api("note --text Careful").ok();
    let routine = Routine::new(&here, "--repo ../lib --script pwd");
    here.rove("plugin install kanban").succeeds();
    here.api("issue-create --repo ../lib --title Later").ok();
    here.rove("repo set --init-prompt Brief").cwd(&lib.path).succeeds();
    here.set(&format!("lastActiveVendor.{}", lib.path.display()), "scripted");

    let shop = rename(&here, "lib", "shop");
    here.rove("add ../shop").succeeds();

    let settings = here.rove("config list").succeeds();
    assert!(!settings.contains(lib.path.to_str().unwrap()), "{settings}");
    assert_mentions(&settings, &format!("lastActiveVendor.{}", shop.path.display()));
    assert_mentions(here.rove("repo show").cwd(&shop.path).succeeds(), "Brief");
    let rows = here.api("list --repo ../shop").ok()["tasks"].take();
    assert_eq!(rows.items().len(), 3, "{rows:#}");
    assert_eq!(rows.row("kind", "main")["title"], "shop");
    assert_eq!(here.api("note-list --repo ../shop").ok()["notes"].each("text"), ["Careful"]);
    assert_has(&here.api("issue-list --repo ../shop").ok(), json!({"nextId": 2, "issues": [{"id": 1}]}));
    assert_eq!(routine.run_now()["response"]["text"], json!(shop.path));
    assert!(inside.worktree().path.starts_with(&shop.path));
    assert_eq!(inside.worktree().status(), "");
    own.api("land").ok();
    assert_eq!(shop.read("own.txt"), "own\n");
    for task in [both, inside] {
        assert_eq!(task.api("delete --wait").ok()["status"], "removed");
    }
    assert_eq!(shop.worktree_count(), 1);
}

#[test]
fn neither_a_copy_nor_another_clone_is_taken_for_it() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    let task = add_to(&here, "--repo ../lib");
    here.command("cp").words("-a ../lib ../copy").succeeds();
    here.repo().git("clone --quiet ../lib ../clone");

    here.rove("add ../copy").succeeds();
    let shop = rename(&here, "lib", "shop");
    here.rove("add ../clone").succeeds();
    here.api("list --repo ../copy").ok();
    assert_eq!(task.record()["repo"], json!(lib.path));

    here.new_repo("lib", "");
    here.rove("../shop").succeeds();
    assert_eq!(task.record()["repo"], json!(shop.path));
    assert_eq!(task.worktree().head(), shop.head());
}

#[test]
fn one_that_an_earlier_release_knew_is_recognized_by_its_worktrees() {
    let here = Machine::new();
    here.new_repo("lib", "");
    let task = add_to(&here, "--repo ../lib");
    let shop = rename(&here, "lib", "shop");
    here.command("sh").args(["-c", "rm ../shop/.git/rove-path-*"]).succeeds();

    here.api("list --repo ../shop").ok();

    assert_eq!(task.record()["repo"], json!(shop.path));
}

#[test]
fn a_sandboxed_task_can_still_land() {
    let here = Machine::new();
    let (_model, _lib) = (here.sandboxes(), here.new_repo("lib", ""));
    let task = here.task(&here.api("add --repo ../lib --workspace sandbox").prompt(script::commit("a.txt")).ok());
    task.wait_for_turns(1);

    let shop = rename(&here, "lib", "shop");
    here.rove("add ../shop").succeeds();

    task.api("land").ok();
    assert_eq!(shop.read("a.txt"), "hello\n");
}

#[test]
fn its_salvage_and_its_tasks_on_other_machines_follow_too() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    here.rove("machine primary .").succeeds();
    here.checkout("").git("clone --quiet app two");
    here.checkout("two").git("remote remove origin");
    let (distant, deleted) = (add_to(&here, "--repo ../two --machine b").on(&far), add_to(&here, "--repo ../two"));
    deleted.worktree().write(".gitignore", "*");
    deleted.api("delete --force --wait").ok();

    let shop = rename(&here, "two", "shop");
    here.rove("add ../shop").succeeds();

    distant.api("move --to local").ok();
    assert_eq!(distant.record()["repo"], json!(shop.path));
    let listed = here.api("salvage-list --repo ../shop").ok();
    assert_has(&listed["salvage"], json!([{"kind": "folder", "repo": shop.path}]));
    assert_eq!(here.api("salvage-list").ok().get("unreadable"), None);
}
