//! Slots, sleeping engines and the memory of a task.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rove_proto::{pb, rpc};
use rove_tests::*;

use crate::real_engines::{for_each_engine, said, wait_for_answer};
use crate::routines::Routine;

for_each_engine!(
    a_start_puts_a_finished_engine_to_sleep_and_every_send_wakes_it,
    an_engine_sleeps_after_a_while_and_a_viewer_wakes_it_and_keeps_it_awake,
    a_sleeping_task_moves_and_wakes_on_the_other_machine,
);

const BACKSPACE: &str = "\x7f";
const DETACH: &str = "\x1d";

/// A real engine that has finished a turn.
fn finished(here: &Machine, engine: &str, prompt: &str) -> Task {
    let task = here.add(format!("--command {engine}"), prompt);
    wait_for_answer(&task, &format!("Heard: {prompt}"));
    task
}

fn worker(here: &Machine) -> Task {
    here.task(&json!({"taskId": here.listed("").row("title", "worker")["id"]}))
}

fn is_asleep(task: &Task) -> bool {
    task.get()["tabs"][0]["asleep"] == true
}

/// Returns once the engine sleeps and has exited.
#[track_caller]
pub(crate) fn wait_for_sleep(task: &Task) {
    wait::until_has(|| task.get(), json!({"tabs": [{"asleep": true, "alive": false}]}));
}

/// Afterwards no engine sleeps unless its slot is wanted.
#[track_caller]
fn put_to_sleep(here: &Machine, task: &Task) {
    here.set("engine.sleepAfter", "1");
    wait_for_sleep(task);
    here.set("engine.sleepAfter", "0");
}

/// Follows the room of the machine's node until it passes `test`.
#[track_caller]
fn wait_for_room(here: &Machine, test: impl Fn(&pb::Room) -> bool) -> pb::Room {
    let mut last = None;
    let follow = async {
        let socket = tokio::net::UnixStream::connect(here.home().join(".rove/node.sock")).await.unwrap();
        let mut node = pb::rooms_client::RoomsClient::new(rpc::channel(socket, rpc::Dialled::Locally).await.unwrap());
        let mut rooms = node.follow_room(pb::FollowRoomRequest {}).await.unwrap().into_inner();
        loop {
            let room = rooms.message().await.unwrap().unwrap();
            assert_ne!(last.replace(room.clone()), Some(room.clone()));
            if test(&room) {
                return room;
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let room = runtime.block_on(async { tokio::time::timeout(wait::DEADLINE, follow).await });
    room.unwrap_or_else(|_| panic!("the room stayed {last:?}"))
}

fn a_start_puts_a_finished_engine_to_sleep_and_every_send_wakes_it(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    here.set("engine.maxLiveSessions", "1");
    let task = finished(&here, engine, "First");
    let conversation = task.get()["tabs"][0]["sessionId"].take();
    let mut heard = vec!["First".to_owned(), "Heard: First".to_owned()];

    for (number, flags) in ["", "--tab tab-1", "--queue", "--if-runnable"].into_iter().enumerate() {
        let other = here.task_at_rest();
        assert_has(&task.get(), json!({"tabs": [{"asleep": true, "engineAlive": false, "exit": null}]}));
        assert_has(&task.collect(), json!({"activity": {"state": "turn_complete"}}));
        other.api("delete --wait --force").ok();

        let prompt = format!("Number {number}");
        let sent = task.api(format!("send {flags}")).prompt(&prompt).ok();
        assert_has(&sent, json!({"started": true, "resumed": true, "delivered": true}));
        heard.extend([prompt.clone(), format!("Heard: {prompt}")]);
        assert_eq!(said(&wait_for_answer(&task, &format!("Heard: {prompt}"))), heard);
        assert!(!is_asleep(&task));
    }
    assert_eq!(task.get()["tabs"][0]["sessionId"], conversation);
}

fn an_engine_sleeps_after_a_while_and_a_viewer_wakes_it_and_keeps_it_awake(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    let task = finished(&here, engine, "First");
    let finished_at = task.collect()["activity"]["at"].take();
    put_to_sleep(&here, &task);
    assert_eq!(here.api("context --repo .").ok()["tasks"].row("taskId", &task.id)["group"], "ready-for-review");
    assert_has(&task.api("interrupt").ok(), json!({"interrupted": false}));

    let mut person = Terminal::open(here.rove(format!("attach {task}")));
    person.wait_for("Heard: First");
    assert_has(&task.collect(), json!({"running": true, "activity": {"state": "turn_complete", "at": finished_at}}));
    here.set("engine.maxLiveSessions", "1");
    wait_for_room(&here, |room| (room.free, room.held_at_rest) == (0, 1));
    here.api("add --repo . --start").fails("ENGINE_LIMIT");

    person.press("Half a thou");
    person.wait_for("Half a thou");
    person.press(DETACH);
    person.wait_for_exit();
    here.api("add --repo . --start").fails("ENGINE_LIMIT");

    person = Terminal::open(here.rove(format!("attach {task}")));
    person.wait_for("Half a thou");
    person.press(&BACKSPACE.repeat("Half a thou".len()));
    wait::until("the draft is erased", || !person.screen().contains("Half"));
    person.press(DETACH);
    wait_for_room(&here, |room| room.free == 1);
}

fn a_sleeping_task_moves_and_wakes_on_the_other_machine(engine: &str) {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let _models = [&here, &far].map(Machine::real_engines);
    let task = finished(&here, engine, "First");
    put_to_sleep(&here, &task);

    task.api("move --to b").ok();

    let task = task.on(&far);
    assert!(is_asleep(&task));
    assert_has(&task.api("send --tab tab-1 --prompt Second").ok(), json!({"resumed": true}));
    assert_eq!(said(&wait_for_answer(&task, "Heard: Second")), ["First", "Heard: First", "Second", "Heard: Second"]);
}

#[test]
fn the_engine_that_has_rested_longest_sleeps_and_placement_counts_it_as_free() {
    let here = Machine::new();
    here.confine(&[]);
    here.real_engines();
    here.set("engine.maxLiveSessions", "2");
    let (older, newer) = (finished(&here, "claude", "One"), finished(&here, "claude", "Two"));
    here.vitals();

    here.api("add --machine auto --repo . --start").output().exits(0);

    assert_eq!([&older, &newer].map(is_asleep), [true, false]);
}

#[test]
fn a_prompt_for_a_sleeping_engine_waits_for_a_slot_and_survives_the_node() {
    let here = Machine::new();
    here.real_engines();
    here.set("engine.maxLiveSessions", "1");
    let task = finished(&here, "claude", "First");
    let other = here.task_at_rest();

    assert_has(&task.send("Second"), json!({"queued": true, "delivered": false}));
    assert_eq!(task.hindrance("").as_deref(), Some("busy"));
    process::kill(here.pid("nodePid"));
    other.api("delete --wait --force").ok();

    assert_eq!(said(&wait_for_answer(&task, "Heard: Second")), ["First", "Heard: First", "Second", "Heard: Second"]);
}

#[test]
fn an_answer_a_routine_and_a_workers_message_each_wake_the_engine() {
    let here = Machine::new();
    let model = here.real_engines();
    let task =
        here.add("--command claude", "run: rove api add --repo . --command scripted --title worker --prompt Work");
    wait_for_answer(&task, "Done.");
    let worker = worker(&here);
    let woken_by = |part: &str| {
        model.wait_for_prompt(part);
        task.wait_for_state("turn_complete");
        put_to_sleep(&here, &task);
    };
    let gate = task.api("gate-raise --question 'Which store?'").ok()["gate"]["id"].take();
    put_to_sleep(&here, &task);

    here.api("gate-answer --text 'The small one'").flag("gate", gate.text()).ok();
    woken_by("The small one");

    worker.run_inside("rove api send --prompt 'My part is done'").ok();
    woken_by("My part is done");

    Routine::new(&here, &format!("--repo . --prompt 'Any news?' --target-task {task} --target-tab tab-1")).run_now();
    woken_by("Any news?");
}

#[test]
fn a_dispatcher_keeps_its_slot_while_a_worker_that_cannot_sleep_could_keep_it_out() {
    let here = Machine::new();
    here.real_engines();
    here.set("engine.maxLiveSessions", "2");
    let task =
        here.add("--command claude", "run: rove api add --repo . --command scripted --title worker --prompt Work");
    wait_for_answer(&task, "Done.");

    here.api("add --repo . --start").fails("ENGINE_LIMIT");

    worker(&here).api("delete --wait --force").ok();
    wait_for_room(&here, |room| room.free == 2);
}

#[test]
fn failed_checks_wake_the_engine() {
    let here = Machine::new();
    let (github, model) = (FakeGithub::start(&here), here.real_engines());
    crate::pulls::join(&here, &github, GhBuild::Debian);
    let task = finished(&here, "claude", "First");
    task.api("update --auto-fix-ci on").ok();
    put_to_sleep(&here, &task);

    github.open_pull("acme/app", "acme", &task.branch());
    github.update_pull(1, &json!({"headRefOid": "c1", "checks": [{"name": "test", "conclusion": "FAILURE"}]}));

    model.wait_for_prompt("Checks failed on commit c1");
    assert_has(&task.record(), json!({"autoFixCi": {"attempts": 1}}));
}

#[test]
fn background_work_keeps_an_engine_awake() {
    let here = Machine::new();
    here.set("engine.maxLiveSessions", "1");
    let (job, server) = (here.gate(), here.gate());
    let mut calls = vec![
        json!({"command": format!("(setsid {server} >/dev/null 2>&1 &)")}),
        json!({"command": job.to_string(), "run_in_background": true}),
    ];
    here.real_engines().direct(move |_| calls.pop().map(|input| ("Bash".into(), input)));
    let task = here.add("--command claude", "Build it");
    [&job, &server].into_iter().for_each(Gate::wait_until_reached);
    wait_for_answer(&task, "Done.");

    here.api("add --repo . --start").fails("ENGINE_LIMIT");
    job.open();
    // The engine knows nothing of the server.
    wait_for_room(&here, |room| room.held_at_rest == 1);
    here.api("add --repo . --start").fails("ENGINE_LIMIT");

    server.open();
    put_to_sleep(&here, &task);
}

#[test]
fn an_engine_that_could_not_resume_stays_awake() {
    let here = Machine::new();
    here.real_engines();
    here.set("engine.maxLiveSessions", "2");
    here.api("add --repo . --start --command claude").ok();
    finished(&here, "'claude --session-id 0b2f1c1e-6a43-4f0e-9d55-3f1f6f1f7a10'", "It chose its conversation");

    assert_has(&here.api("add --repo . --start").fails("ENGINE_LIMIT"), json!({"live": 2, "limit": 2}));
}

#[test]
fn a_failed_waking_forgets_nothing_and_the_engine_wakes_with_the_variables_that_it_had() {
    let here = Machine::new();
    here.real_engines();
    let script =
        r#"[ "$ACCOUNT" = work ] && [ ! -e ~/broken ] || { echo "error: not signed in"; exit 1; }; exec claude "$@""#;
    let wrapper = here.write_script("wrapped/claude", script);
    here.set("engineCommand.claude", &quote(wrapper));
    let task = here.task(&here.api("add --repo . --command claude --prompt First").env("ACCOUNT", "work").ok());
    wait_for_answer(&task, "Heard: First");
    put_to_sleep(&here, &task);

    let broken = here.write("broken", "");
    assert_mentions(task.api("send --prompt Lost").fails("SESSION_FAILED"), "not signed in");
    assert!(is_asleep(&task));

    fs::remove_file(broken).unwrap();
    task.send("Second");
    assert_eq!(said(&wait_for_answer(&task, "Heard: Second")), ["First", "Heard: First", "Second", "Heard: Second"]);
}

#[test]
fn a_task_whose_worktree_is_removed_sleeps_no_longer() {
    let here = Machine::new();
    here.real_engines();
    let task = here.add("--command claude", &script::commit("greeting.txt"));
    wait_for_answer(&task, "Done.");
    put_to_sleep(&here, &task);

    task.api("land").ok();

    assert!(here.repo().has("greeting.txt") && !is_asleep(&task));
}

#[test]
fn the_room_follows_engines_settings_and_usage_limits() {
    let here = Machine::new();
    let task = here.add("", "hold:");
    let room = wait_for_room(&here, |room| room.holders == [task.id.as_str()]);
    assert_eq!((room.free + 1, room.held_at_rest), (room.slots, 0));

    // This engine cannot sleep, and so counts only against a limit that is set.
    task.wait_for_state("running");
    task.report("turn-complete");
    wait_for_room(&here, |room| (room.free, room.held_at_rest) == (room.slots, 1));
    here.set("engine.maxLiveSessions", "7");
    wait_for_room(&here, |room| (room.slots, room.free) == (7, 6));

    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    here.real_engines().limit_resets_at(now + 7200);
    let limited = here.add("--command codex", "fail: 429");
    wait_for_room(&here, |room| room.limited_engines == ["codex"]);
    limited.send("Try now");
    wait_for_room(&here, |room| room.limited_engines.is_empty());
}

/// The folder of the cgroup that limits the memory of a process, if it is one of the task's.
fn group_of(pid: u32, task: &Task) -> Option<PathBuf> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let (tree, path) = groups.lines().find(|line| line.contains(&task.id))?.split_once(':')?.1.split_once(":/")?;
    Some(Path::new("/sys/fs/cgroup").join(tree).join(path))
}

#[test]
fn a_runaway_child_is_ended_alone_and_no_group_is_left() {
    let here = Machine::new();
    let doctor = || here.rove("doctor").output().stdout;
    here.set("engine.cgroup", &here.home().to_string_lossy());
    assert_mentions(doctor(), "a task's memory has no limit: cannot set");
    here.task_at_rest().run_inside("true").succeeds();

    here.set("engine.cgroup", "auto");
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let total_kib: f64 = meminfo.split_whitespace().nth(1).unwrap().parse().unwrap();
    here.set("engine.memoryShare", &(200.0 * 1024.0 / total_kib).max(0.001).to_string());
    let report = doctor();
    let Some(mebibytes) = report.split("a task may use ").nth(1).and_then(|rest| rest.split(' ').next()) else {
        assert_mentions(&report, "a task's memory has no limit");
        // Past the test runner, which shows nothing of a test that passes.
        let notice = b"room: NOT testing the limit on a task's memory, since no cgroup can be used here\n";
        return std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
    };
    let fill = |mebibytes: u64| format!("head -c {mebibytes}M /dev/zero | tail -c {mebibytes}M >/dev/null");
    let limit: u64 = mebibytes.parse().unwrap();
    let tasks = [(); 3].map(|()| here.task_at_rest());
    let groups = tasks.each_ref().map(|task| {
        wait::until_ok(|| group_of(task.engine_pid(), task).ok_or_else(|| "the engine is in no group".to_owned()))
    });

    assert_eq!(tasks[0].run_inside(&fill(limit * 2)).exit, Some(137));
    tasks.iter().for_each(|task| drop(task.run_inside(&fill(limit / 4)).succeeds()));

    tasks[0].api("delete --wait --force").ok();
    tasks[1].api("tab-close --tab tab-1").ok();
    assert_eq!(groups.each_ref().map(|group| group.exists()), [false, false, true]);
    process::kill(here.pid("ptyHostPid"));
    here.task_at_rest();
    wait::until("the next host removes the group", || !groups[2].exists());
    here.rove("daemon stop --end-sessions").succeeds();
    assert_eq!(fs::read_dir(here.home().join(".rove/cgroups")).unwrap().count(), 0);
}
