//! Upgrades two machines, one after the other, under engines that are running.
//!
//! `ROVE_TESTS_OLD_EXECUTABLE` is the absolute path of the build to start from. Without it the test starts from a copy
//! of this build that has another version.

use std::fs;
use std::path::{Path, PathBuf};

use rove_tests::*;

/// Calls whichever build the machine has on its PATH.
fn installed(machine: &Machine, line: &str) -> Call {
    machine.command(machine.home().join("bin/rove")).words(line)
}

fn install(machine: &Machine, executable: &Path) {
    fs::remove_file(machine.home().join("bin/rove")).unwrap();
    machine.install("rove", executable);
}

fn install_old(machine: &Machine) {
    match std::env::var_os("ROVE_TESTS_OLD_EXECUTABLE") {
        Some(old) => install(machine, old.as_ref()),
        None => drop(machine.install_rove_of_version('0')),
    }
}

fn host_executable(machine: &Machine) -> PathBuf {
    let is_host = |&pid: &u32| process::command_line(pid).ends_with("rove-pty");
    let host = process::rooted_in(machine.home()).into_iter().find(is_host).unwrap();
    fs::read_link(format!("/proc/{host}/exe")).unwrap()
}

/// What the old build has started.
struct Work {
    resting: Vec<Task>,
    /// In the middle of a turn, each with a prompt queued.
    busy: Vec<Task>,
    /// Real engines, and the model that each talks to.
    talkers: Vec<(Task, MockModel)>,
}

impl Work {
    fn start(here: &Machine, far: &Machine) -> Self {
        let add = |flags: &str, prompt: &str| {
            here.task(&installed(here, "api add --repo .").words(flags).prompt(prompt).ok())
        };
        let ask = |task: &Task, line: &str| installed(here, "api").words(line).flag("task-id", task).ok();
        let wait_for = |task: &Task, state: &str| {
            installed(here, "api watch").flag("task-ids", task).flag("until", state).succeeds();
        };
        let mut work =
            Self { resting: vec![add("--workspace-on b", "Say hello")], busy: Vec::new(), talkers: Vec::new() };
        for (machine, place, engine) in [(here, "", "claude"), (far, "--machine b --engine-there", "codex")] {
            let model = machine.real_engines();
            work.talkers.push((add(&format!("{place} --command {engine}"), "Remember the otter"), model));
            work.resting.push(add(place, &script::commit(&format!("{engine}.txt"))).on(machine));
            let busy = add(place, "hold:").on(machine);
            wait_for(&busy, "running");
            ask(&busy, "send --queue --prompt Queued");
            work.busy.push(busy);
        }
        work.resting.iter().for_each(|task| task.wait_for_turns(1));
        work.talkers.iter().for_each(|(task, _)| wait_for(task, "turn_complete"));
        work
    }

    /// Each task is listed, and each engine at rest goes on with its conversation.
    fn assert_goes_on(&self, here: &Machine, word: &str) {
        let rows = wait::until_ok(|| {
            let rows = here.listed("");
            if rows.items().iter().any(|row| row["stale"] == true) { Err(format!("{rows:#}")) } else { Ok(rows) }
        });
        let talkers = self.talkers.iter().map(|(task, _)| task);
        for task in self.resting.iter().chain(&self.busy).chain(talkers) {
            assert!(rows.each("id").contains(&task.id.as_str()), "{task} is not in {rows:#}");
            assert_eq!(task.collect()["running"], true, "{task}");
        }
        here.api("context --repo .").ok();
        for task in &self.resting {
            let turns = task.diary("turn-ended").len();
            assert_has(&task.send(word), json!({"started": false}));
            task.wait_for_turns(turns + 1);
        }
        for (task, model) in &self.talkers {
            assert_has(&task.send(word), json!({"started": false}));
            assert_mentions(model.wait_for_prompt(word), "Remember the otter");
            task.wait_for_state("turn_complete");
            assert_mentions(task.api("read-output").ok(), "Remember the otter");
        }
        for task in self.resting.iter().chain(&self.busy) {
            assert!(task.diary("start").len() == 1 && process::is_alive(task.engine_pid()), "{task}");
        }
    }
}

#[test]
fn every_engine_task_and_conversation_outlasts_an_upgrade_of_two_machines() {
    let here = Machine::new();
    let far = here.neighbour("b");
    let new = fs::canonicalize(here.home().join("bin/rove")).unwrap();
    here.introduce(&far, "");
    for machine in [&here, &far] {
        install_old(machine);
        installed(machine, "add .").succeeds();
    }
    installed(&here, "machine add b").succeeds();
    let work = Work::start(&here, &far);
    let old_host = host_executable(&far);

    // A new hub, and an old node.
    install(&here, &new);
    here.rove("daemon restart").succeeds();
    here.wait_until_online(&far);
    assert_eq!(host_executable(&here), new);
    work.assert_goes_on(&here, "First word");

    // A new node, and an old PTY host, which it could not reach in time to ask it to follow.
    let socket = far.home().join(".rove/pty-host.sock");
    fs::rename(&socket, socket.with_extension("hidden")).unwrap();
    fs::rename(far.home().join("bin/rove"), far.home().join("bin/rove.old")).unwrap();
    far.install("rove", &new);
    far.rove("daemon restart").succeeds();
    fs::rename(socket.with_extension("hidden"), &socket).unwrap();
    here.wait_until_online(&far);
    assert!([old_host, far.home().join("bin/rove.old")].contains(&host_executable(&far)));
    work.assert_goes_on(&here, "Second word");
    let newcomer = here.add_on(&far, "Say hello");
    newcomer.wait_for_turns(1);
    assert_eq!(newcomer.api("delete --wait").ok()["status"], "removed");

    far.rove("daemon restart").succeeds();
    here.wait_until_online(&far);
    assert_eq!(host_executable(&far), new);
    work.assert_goes_on(&here, "Third word");

    for task in &work.busy {
        task.report("turn-complete");
        assert_eq!(task.prompts(2), ["hold:", "Queued"]);
    }
    for task in &work.resting[1..] {
        task.api("land --here").ok();
    }
    assert!(here.repo().has("claude.txt") && here.repo().has("codex.txt"));
}
