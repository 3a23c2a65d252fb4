//! What survives `kill -9`.

use rove_tests::*;

#[test]
fn the_same_engine_takes_the_next_prompt_after_the_hub_or_the_node_is_killed() {
    let here = Machine::new();
    let task = here.task_at_rest();

    for (turn, victims) in [&["daemonPid"][..], &["nodePid"], &["daemonPid", "nodePid"]].into_iter().enumerate() {
        let pids: Vec<_> = victims.iter().map(|daemon| here.pid(daemon)).collect();
        pids.into_iter().for_each(process::kill);

        assert_has(&task.send("Still there?"), json!({"started": false, "turnStarted": true}));
        task.wait_for_turns(turn + 2);
    }
    assert_eq!((task.diary("start").len(), task.diary("prompt").len()), (1, 4));
    assert!(process::is_alive(task.engine_pid()));
}

#[test]
fn the_same_goes_for_a_node_on_another_machine() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let task = here.add_on(&far, "Say hello");
    task.wait_for_turns(1);
    let is_node = |&pid: &u32| process::command_line(pid).ends_with("rove-node");

    process::kill(process::rooted_in(far.home()).into_iter().find(is_node).unwrap());

    assert_has(&task.send("Still there?"), json!({"started": false, "turnStarted": true}));
    assert_eq!(task.diary("start").len(), 1);
}

#[test]
fn a_removal_that_nobody_repeats_is_finished_by_the_next_node() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let task = here.bare_task("Half gone");
    let (node, hub) = (here.pid("nodePid"), here.pid("daemonPid"));
    task.worktree().commit("a.txt", "1");
    // The filter holds the removal until the hub, which would send it again, is dead.
    let gate = here.gate();
    here.repo().git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    here.repo().write(".git/info/attributes", "a.txt filter=slow\n");
    task.worktree().write("a.txt", "2");
    here.write(".rove/fail/remove.set-aside", "");
    let removal = task.api("remove-worktree --force").spawn();
    gate.wait_until_reached();
    drop(removal);
    process::kill(hub);
    gate.open();
    process::wait_gone(node);

    task.api("move --to b").ok();

    assert_eq!(here.repo().git("worktree list").lines().count(), 1);
}

#[test]
fn a_watch_goes_on_across_the_death_of_the_node() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    let watch = task.watch("turn_complete").spawn();
    watch.wait_for_output("running");

    process::kill(here.pid("nodePid"));
    task.send("Finish");

    watch.finish().succeeds();
}

#[test]
fn a_task_outlives_its_pty_host_and_starts_again() {
    let here = Machine::new();
    let task = here.task_at_rest();

    process::kill(here.pid("ptyHostPid"));
    process::wait_gone(task.engine_pid());

    task.wait_for_state("dead");
    assert_has(&task.send("Start over"), json!({"started": true}));
    assert_eq!(task.prompts(2), ["Say hello", "Start over"]);
}

#[test]
fn an_add_goes_on_when_its_caller_is_killed() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().write_script(".git/hooks/post-checkout", &gate);
    let call = here.api("add --repo . --prompt 'Say hello'").spawn();
    gate.wait_until_reached();

    drop(call);
    gate.open();

    wait::until_has(|| here.listed("--activity turn_complete"), json!([{"prompt": "Say hello"}]));
}

#[test]
fn a_prompt_whose_caller_was_lost_in_a_crash_comes_with_the_send_to_run() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().write_script(".git/hooks/post-checkout", &gate);
    let add = || here.api("add --repo . --prompt 'Say hello' --idempotency-key k1");
    let call = add().spawn();
    gate.wait_until_reached();

    let daemons = [here.pid("daemonPid"), here.pid("nodePid")];
    drop(call);
    daemons.into_iter().for_each(process::kill);
    gate.open();
    here.rove("daemon start").succeeds();

    let error = add().fails("NOT_DELIVERED");
    here.follow(&error).ok();
    assert_eq!(here.task(&error).prompts(1), ["Say hello"]);
    assert_eq!(here.listed("").items().len(), 1);
}

#[test]
fn each_sibling_is_whole_or_absent_when_the_node_dies_in_the_middle_of_a_round() {
    let here = Machine::new();
    let (repo, gate) = (here.repo(), here.gate());
    let third_waits = format!("echo >>~/checkouts; [ $(wc -l <~/checkouts) -lt 3 ] || {gate}");
    repo.write_script(".git/hooks/post-checkout", third_waits);
    let add = || here.api("add --repo . --count 8 --prompt 'Say hello' --idempotency-key k1");
    let first = add().spawn();
    gate.wait_until_reached();

    process::kill(here.pid("nodePid"));
    gate.open();
    first.finish();

    let reply = add().output().json();
    assert_eq!(add().output().json(), reply);
    let tasks = here.listed("");
    assert_eq!(reply["count"], tasks.items().len());
    assert_eq!((repo.branches().len(), repo.worktree_count()), (tasks.items().len() + 1, tasks.items().len() + 1));
    for row in tasks.items() {
        let worktree = here.checkout(row["worktreePath"].text());
        assert_eq!(
            (worktree.git("branch --show-current"), worktree.status()),
            (row["branch"].text().into(), "".into())
        );
    }
}

#[test]
fn a_land_happens_once_when_the_node_dies_in_the_middle_of_it() {
    for hook in ["commit-msg", "post-merge"] {
        let here = Machine::new();
        let (repo, gate, task) = (here.repo(), here.gate(), here.bare_task("Feature"));
        task.worktree().commit("feature.txt", "done\n");
        repo.write_script(&format!(".git/hooks/{hook}"), &gate);
        let land = || task.api("land --idempotency-key k1");
        let first = land().spawn();
        gate.wait_until_reached();

        process::kill(here.pid("nodePid"));
        gate.open();
        first.finish();

        let reply = land().ok();
        assert!(repo.head().starts_with(reply["commit"].text()), "killed in {hook}");
        assert_eq!(repo.git("log --merges --format=%s"), "Merge branch 'feature'", "killed in {hook}");
        assert_eq!((repo.read("feature.txt").as_str(), repo.status().as_str()), ("done\n", ""));
    }
}

#[test]
fn a_delete_is_finished_after_the_node_dies_in_the_middle_of_it() {
    let here = Machine::new();
    let (gate, task) = (here.gate(), here.bare_task("Doomed"));
    let worktree = task.worktree();
    worktree.write("draft.txt", "precious");
    here.repo().write_script(".git/hooks/reference-transaction", &gate);
    task.api("delete --force").ok();
    gate.wait_until_reached();

    process::kill(here.pid("nodePid"));
    gate.open();

    wait::until("the row is gone", || here.listed("") == json!([]));
    assert!(!worktree.exists());
    assert_ne!(here.repo().git("log --glob=refs/rove/salvage --format=%H -- draft.txt"), "");
}
