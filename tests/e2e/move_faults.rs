//! A move from `b` to `c` that loses a daemon or a link at each of its steps.

use rove_tests::*;

use crate::moving::{picture, scatter_work};

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Freeze,
    Transfer,
    Stage,
    Commit,
    Activate,
    Release,
}

#[derive(Clone, Copy)]
enum Fault {
    Hub,
    Source,
    Target,
    SourceLink,
    TargetLink,
}

macro_rules! at_each_step {
    ($($name:ident: $step:ident),*) => {$(
        mod $name {
            at_each_step!(@$step, hub_dies: Hub, source_dies: Source, target_dies: Target);
            at_each_step!(@$step, source_is_cut_off: SourceLink, target_is_cut_off: TargetLink);
        }
    )*};
    (@$step:ident, $($name:ident: $fault:ident),*) => {$(
        #[test]
        fn $name() {
            super::survives(super::Step::$step, super::Fault::$fault);
        }
    )*};
}

at_each_step!(freeze: Freeze, transfer: Transfer, stage: Stage, commit: Commit, activate: Activate, release: Release);

/// Has the machine's git stop at a gate whenever it is given this subcommand.
pub(crate) fn hold_git(machine: &Machine, subcommand: &str) -> Gate {
    let gate = machine.gate();
    let body = format!("case \" $* \" in *' {subcommand} '*) {gate};; esac\nexec {} \"$@\"", quote(tool("git")));
    std::fs::rename(machine.write_script("held-git", &body), machine.home().join("bin/git")).unwrap();
    gate
}

fn kill_node(machine: &Machine) {
    let is_node = |&pid: &u32| process::command_line(pid).ends_with("rove-node");
    process::kill(process::rooted_in(machine.home()).into_iter().find(is_node).unwrap());
}

fn live_engines(task: &Task) -> usize {
    task.diary("start").iter().filter(|start| process::is_alive(start["pid"].number() as u32)).count()
}

fn survives(step: Step, fault: Fault) {
    let here = Machine::new();
    let (source, target) = (here.link_by_ssh("b"), here.link_by_ssh("c"));
    target.rove("add .").succeeds();
    let on_source = here.add_on(&source, "Say hello");
    let on_target = here.task(&json!({"taskId": on_source.id})).on(&target);
    on_source.wait_for_state("turn_complete");
    on_source.api("checkpoint-list").ok();
    let old = on_source.worktree();
    scatter_work(&old);
    let before = picture(&old);

    let gate = match step {
        Step::Freeze => hold_git(&source, "commit-tree"),
        Step::Transfer => hold_git(&target, "index-pack"),
        Step::Stage | Step::Commit | Step::Activate => hold_git(&target, "read-tree"),
        Step::Release => hold_git(&source, "update-ref"),
    };
    let mut call = Some(on_source.api("move --to c").spawn());
    gate.wait_until_reached();
    // These two run no git to hold, so the machine is made to refuse them for a while.
    let refusing = match step {
        Step::Commit => Some((&source, "lifecycle")),
        Step::Activate => Some((&target, "create")),
        _ => None,
    };
    if let Some((machine, class)) = refusing {
        machine.rove("machine inbound deny").args([class]).succeeds();
        gate.open();
        call.take().unwrap().finish().fails("TASK_MOVING");
        assert_has(&on_source.record(), json!({"moving": {"committed": step == Step::Activate}}));
    }
    if step != Step::Release {
        on_source.api("send --prompt Early").fails("TASK_MOVING");
        assert_eq!(target.listed(""), json!([]));
    }
    assert_eq!(live_engines(&on_source), 0);

    let cut = match fault {
        Fault::SourceLink => Some(&source),
        Fault::TargetLink => Some(&target),
        _ => None,
    };
    match fault {
        Fault::Hub => process::kill(here.pid("daemonPid")),
        Fault::Source => kill_node(&source),
        Fault::Target => kill_node(&target),
        Fault::SourceLink | Fault::TargetLink => cut.into_iter().for_each(|far| far.sshd().go_down()),
    }
    cut.into_iter().for_each(|far| here.wait_until_lost(far));
    gate.open();
    call.map(Running::finish);
    assert!(live_engines(&on_source) + live_engines(&on_target) <= 1);
    cut.into_iter().for_each(|far| far.sshd().come_back());
    if let Some((machine, class)) = refusing {
        machine.rove("machine inbound allow").args([class]).succeeds();
    }

    assert_has(&on_source.api("move --to c").ok(), json!({"to": "c", "epoch": 1}));

    assert_eq!(picture(&on_target.worktree()), before);
    assert_has(&here.listed(""), json!([{"id": on_target.id, "machine": "c"}]));
    source.api("send --prompt Stray").flag("task-id", &on_source).fails("TASK_NOT_FOUND");
    assert_has(&on_target.send("Go on"), json!({"delivered": true}));
    assert_eq!(on_target.prompts(1), ["Go on"]);
    assert_eq!((live_engines(&on_source), live_engines(&on_target)), (0, 1));
    assert_eq!((source.repo().worktree_count(), target.repo().worktree_count()), (1, 2));
    let salvage = source.api("salvage-list --machine local").ok()["salvage"].take();
    assert_eq!(source.checkout(salvage.row("kind", "folder")["name"].text()).read(".env"), "LOCAL=1\n");
}
