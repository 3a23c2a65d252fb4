//! Starting, stopping and finding the hub, the node and the PTY host.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rove_tests::*;

#[test]
fn the_first_call_starts_the_daemons_under_their_own_names() {
    let here = Machine::new();
    here.rove("daemon status --json").output().exits(1);
    assert_eq!(process::rooted_in(here.home()), [0; 0], "status must not start anything");

    here.task_at_rest();

    let status = here.rove("daemon status").ok();
    assert_has(&status, json!({"homeDir": here.home(), "attachedClients": 0}));
    for key in ["roveVersion", "startedAt", "socketPath", "ptySocketPath", "hostname"] {
        assert_ne!(status[key].text(), "", "{key}");
    }
    assert!(status["taskCount"].number() >= 1 && status["uptimeMs"].is_u64());
    for (daemon, name) in [("daemonPid", "rove-hub"), ("nodePid", "rove-node"), ("ptyHostPid", "rove-pty")] {
        assert_mentions(process::command_line(here.pid(daemon)), name);
    }
}

#[test]
fn many_first_calls_at_once_share_one_hub_and_one_node() {
    let here = Machine::new();
    let calls: Vec<_> = (0..8).map(|_| here.api("list").spawn()).collect();
    for call in calls {
        call.finish().ok();
    }
    let count = |name: &str| {
        process::rooted_in(here.home()).into_iter().filter(|&pid| process::command_line(pid).contains(name)).count()
    };
    wait::until("the losers of the race have left", || (count("rove-hub"), count("rove-node")) == (1, 1));
}

#[test]
fn stop_and_restart_leave_engines_running() {
    let here = Machine::new();
    here.rove("daemon start").succeeds();
    let (hub, node) = (here.pid("daemonPid"), here.pid("nodePid"));
    let task = here.task_at_rest();

    here.rove("daemon restart").succeeds();
    assert_ne!(here.pid("daemonPid"), hub);
    assert_ne!(here.pid("nodePid"), node);

    here.rove("daemon stop").succeeds();
    here.rove("daemon status").output().exits(1);
    here.rove("daemon stop").succeeds();
    assert_has(&here.api("pty-list").ok(), json!({"sessions": [{"alive": true}]}));

    assert_has(&task.send("Still there?"), json!({"started": false, "turnStarted": true}));
    assert_eq!(task.diary("start").len(), 1);
}

#[test]
fn stop_can_end_the_sessions_too_and_keeps_the_tasks() {
    let here = Machine::new();
    let task = here.task_at_rest();

    here.rove("daemon stop --end-sessions").succeeds();

    wait::until("nothing runs", || process::rooted_in(here.home()).is_empty());
    assert_eq!(here.listed("").each("id"), [&task.id]);
}

#[test]
fn state_and_sockets_are_private_to_the_user() {
    let here = Machine::new();
    here.task_at_rest();
    let state = here.home().join(".rove");
    assert_eq!(fs::metadata(&state).unwrap().permissions().mode() & 0o077, 0);
    for file in ["hub.sock", "node.sock", "node-remote.sock", "pty-host.sock", "hub.log", "node.log"] {
        assert!(state.join(file).exists(), "{file}");
    }
}

#[test]
fn rove_home_dir_outranks_home() {
    let here = Machine::new();
    let decoy = here.home().join("decoy");
    let reply = here.api("add --repo . --worktree-only").env("HOME", &decoy).ok();
    assert_has(&reply, json!({"home": here.home()}));
    assert!(!decoy.join(".rove").exists());

    assert_eq!(here.api("list").env("ROVE_HOME_DIR", "").ok(), here.api("list").ok());
}

#[test]
fn a_home_that_cannot_hold_state_is_named() {
    let here = Machine::new();
    here.write(".rove", "a file, where the folder should be");
    assert_mentions(&here.api("list").fails("BAD_DAEMON")["message"], ".rove");
}

#[test]
fn a_hub_that_lost_its_socket_is_not_doubled_and_the_hint_mends_it() {
    let here = Machine::new();
    here.api("list").ok();
    let hub = here.pid("daemonPid");
    fs::remove_file(here.home().join(".rove/hub.sock")).unwrap();

    let error = here.api("list").fails("DAEMON_UNREACHABLE");
    assert!(process::is_alive(hub));

    here.follow(&error).succeeds();
    here.api("list").ok();
}

#[test]
fn sockets_fit_with_a_very_long_home_and_alias() {
    let here = Machine::named(&"h".repeat(150));
    let far = here.link_by_ssh(&"a".repeat(40));

    here.task_at_rest();
    here.add_on(&far, "Say hello").wait_for_state("turn_complete");

    // The sockets had to move out of the scratch folder, so they are not removed with it.
    let socket = std::path::PathBuf::from(here.rove("daemon status").ok()["hubSocketPath"].text());
    here.rove("daemon stop --end-sessions").succeeds();
    let folder = socket.parent().unwrap();
    assert!(folder.file_name().unwrap().to_string_lossy().starts_with("rove-"), "{folder:?} is not Rove's own");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_daemon_that_holds_its_lock_and_does_not_listen_is_waited_for() {
    let here = Machine::new();
    let task = here.task_at_rest();
    here.rove("daemon stop --end-sessions").succeeds();
    // This is how a daemon looks while it starts or stops.
    let while_locked = |daemon: &str, call: Call| {
        let lock = fs::File::options().append(true).open(here.home().join(format!(".rove/{daemon}.lock"))).unwrap();
        rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
        let call = call.spawn();
        std::thread::sleep(std::time::Duration::from_millis(300));
        drop(lock);
        call.finish()
    };

    assert_mentions(&while_locked("hub", here.rove("daemon status")).exits(1).stderr, "the hub is not running");
    here.rove("daemon start").succeeds();
    assert_mentions(&while_locked("pty", task.api("read-output --source terminal")).exits(0).stdout, "Say hello");
}
