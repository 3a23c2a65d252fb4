//! A task on another machine starts from the checkout that it came from, is compared with that, and lands there.

use rove_tests::*;

fn pair() -> (Machine, Machine) {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    (here, far)
}

fn add_there(here: &Machine, far: &Machine, flags: &str) -> Task {
    here.task(&here.api("add --machine b --worktree-only --title Fix").words(flags).ok()).on(far)
}

/// A second repository, `lib`, on both machines.
fn second_repo(here: &Machine, far: &Machine) -> Checkout {
    let lib = here.checkout("lib");
    here.checkout("").git("init --quiet lib");
    lib.commit("lib.txt", "A history of its own");
    far.checkout("").git(format!("clone --quiet {lib} lib"));
    far.rove("add ../lib").succeeds();
    lib
}

/// A second clone on this machine, which the first would be chosen over.
fn second_clone(here: &Machine) -> Checkout {
    here.rove("machine primary .").succeeds();
    here.checkout("").git("clone --quiet app two");
    let two = here.checkout("two");
    two.git("remote remove origin");
    two
}

fn extra_worktree(task: &Task, far: &Machine) -> Checkout {
    far.checkout(task.record()["extraRepos"][0]["worktreePath"].text())
}

#[test]
fn every_repository_of_a_task_starts_from_this_machines_base() {
    let (here, far) = pair();
    let lib = second_repo(&here, &far);
    let (app_tip, lib_tip) = (here.repo().commit("new.txt", "1"), lib.commit("new.txt", "2"));

    let task = add_there(&here, &far, "--repo . --repo ../lib");
    assert_eq!((task.worktree().head(), extra_worktree(&task, &far).head()), (app_tip, lib_tip));

    lib.git("switch --quiet --create spike");
    let spike = lib.commit("spike.txt", "3");
    lib.git("switch --quiet main");
    let add = here.api("add --machine b --worktree-only --repo . --repo ../lib --base-for lib=spike");
    let carried = here.task(&here.follow(&add.fails("UNPUSHED_BASE")).ok());
    assert_eq!(extra_worktree(&carried, &far).head(), spike);
}

#[test]
fn a_branch_that_only_this_machine_has_is_continued_there() {
    let (here, far) = pair();
    here.repo().git("switch --quiet --create half-done");
    let tip = here.repo().commit("half.txt", "1");
    here.repo().git("switch --quiet main");

    let task = add_there(&here, &far, "--repo . --branch half-done");

    assert_eq!((task.branch().as_str(), task.worktree().head()), ("half-done", tip));
}

#[test]
fn a_task_that_was_only_ever_elsewhere_moves_to_the_checkout_that_it_came_from() {
    let (here, far) = pair();
    let two = second_clone(&here);
    two.commit("new.txt", "Only in this clone");
    let task = add_there(&here, &far, "--repo ../two");

    task.api("move --to local").cwd(here.home()).ok();
    assert_has(&task.record(), json!({"repo": two.path, "baseRef": "main"}));

    two.commit("newer.txt", "1");
    task.api("move --to b").ok();
    task.api("move --to local").ok();
    assert_has(&task.record(), json!({"repo": two.path, "baseRef": "main"}));
}

#[test]
fn a_worktree_that_no_agent_joined_is_taken_back_however_long_its_machine_was_away() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let gate = far.gate();
    far.repo().write_script(".git/hooks/post-checkout", &gate);
    let call = here.api("add --workspace-on b --repo . --start").spawn();
    gate.wait_until_reached();
    far.sshd().go_down();
    call.finish().fails("MACHINE_UNREACHABLE");
    gate.open();

    here.rove("daemon stop").succeeds();
    let store = rusqlite::Connection::open(here.home().join(".rove/hub.db")).unwrap();
    store.execute("UPDATE placements SET at = at - 8 * 24 * 3600 * 1000", []).unwrap();
    drop(store);
    here.bare_task("A change, which prunes old records");
    assert_eq!(far.repo().worktree_count(), 2);
    far.sshd().come_back();
    here.rove("machine connect b").succeeds();

    wait::until("the worktree is taken back", || far.repo().worktree_count() == 1);
}
