//! Routines: their verbs, and what a run does.

use rove_tests::*;

/// Displays as its id.
pub(crate) struct Routine {
    pub id: String,
    here: Machine,
}

impl Routine {
    pub(crate) fn of(here: &Machine, reply: &Value) -> Self {
        Self { id: reply["automation"]["id"].text().into(), here: here.clone() }
    }

    /// One that no test lives to see fire, unless `flags` has another schedule.
    #[track_caller]
    pub(crate) fn new(here: &Machine, flags: &str) -> Self {
        Self::of(here, &create(here).words(flags).ok())
    }

    pub(crate) fn api(&self, line: &str) -> Call {
        self.here.api(line).flag("id", &self.id)
    }

    #[track_caller]
    pub(crate) fn runs(&self) -> Value {
        self.api("routine-runs").ok()["runs"].take()
    }

    #[track_caller]
    pub(crate) fn run_now(&self) -> Value {
        self.api("routine-run-now").ok()["run"].take()
    }

    /// Newest first.
    #[track_caller]
    pub(crate) fn wait_for_runs(&self, pattern: Value) -> Value {
        wait::until_has(|| self.runs(), pattern)
    }
}

pub(crate) fn create(here: &Machine) -> Call {
    here.api("routine-create --name Nightly --schedule '0 0 29 2 *'")
}

pub(crate) fn inbox(here: &Machine) -> Value {
    here.api("context --repo .").ok()["attention"].take()
}

fn wait_until_stopped(task: &Task) {
    wait::until_has(|| task.get(), json!({"running": false, "tabs": [{"alive": false}]}));
}

#[test]
fn a_run_gets_a_task_of_its_own_and_its_report_is_the_response() {
    let here = Machine::new();
    let routine = Routine::new(&here, "--repo . --prompt 'Check the logs' --precheck false --notify");
    let run = routine.run_now();
    assert_has(&run, json!({"status": "dispatched", "trigger": "manual", "runNumber": 1, "tabId": "tab-1"}));
    let (task, delivery) = (here.task(&run), run["deliveryId"].text());
    let prompt = task.prompts(1).remove(0);
    let first_line =
        format!("[ROVE ROUTINE] \"Nightly\" run #1 — when done, report with: rove api report --delivery {delivery} ");
    assert!(prompt.starts_with(&first_line) && prompt.ends_with("\n\nCheck the logs"), "{prompt}");
    assert_has(&task.record(), json!({"title": "Nightly #1", "routine": {"automationId": routine.id}}));

    routine.wait_for_runs(json!([{"deliveryStatus": "quiet"}]));
    wait_until_stopped(&task);
    assert_mentions(task.terminal_text(), "heard:");
    assert_eq!(inbox(&here), json!([]));

    let respond = || here.api("routine-respond").flag("run", run["id"].text());
    respond().words("--text First").ok();
    respond().words("--prompt-file -").stdin("\u{feff}Café\r\nclosed").ok();
    assert_has(&routine.runs(), json!([{"deliveryStatus": "reported", "response": {"text": "Café\nclosed"}}]));
    assert_has(&task.deliveries(), json!([{"source": "routine", "report": {"summary": "Café\nclosed"}}]));
    here.api("report --outcome blocked --summary Locked --next Unlock").flag("delivery", delivery).ok();
    assert_has(&routine.runs()[0]["response"], json!({"text": "Locked", "outcome": "blocked", "next": "Unlock"}));
    respond().flag("text", "x".repeat(32_001)).fails("RESPONSE_TOO_LARGE");
    here.api(format!("routine-respond --text x --run {}", crate::UNKNOWN_ID)).fails("RUN_NOT_FOUND");

    assert_has(
        &inbox(&here),
        json!([{"state": "routine_response", "note": "Nightly: blocked: Locked", "runId": run["id"]}]),
    );
    assert_eq!(here.api("attention-dismiss").flag("delivery", run["id"].text()).ok()["dismissed"], true);
    assert_eq!(inbox(&here), json!([]));
    assert_eq!(here.api("digest --repo .").ok()["routines"], json!({"runs": 1, "byStatus": {"dispatched": 1}}));
    task.api("update").flag("parent", here.bare_task("Other")).fails("TASK_NOT_MOVABLE");

    assert_eq!(
        (routine.api("routine-delete").ok(), routine.api("routine-delete").ok()),
        (json!({"deleted": true}), json!({"deleted": false}))
    );
    assert_mentions(routine.api("routine-runs").fails("ROUTINE_NOT_FOUND")["message"].text(), "automation not found");
    assert!(task.worktree().exists());
}

#[test]
fn a_persistent_routine_keeps_its_task_until_its_engine_changes() {
    let here = Machine::new();
    let routine = Routine::new(&here, "--no-repo --prompt Look --persistent-session");
    let task = here.task(&routine.run_now());
    assert!(task.launch()["cwd"].text().ends_with(&format!(".rove/routines/{}", routine.id)));
    wait_until_stopped(&task);

    assert_has(&routine.run_now(), json!({"status": "revived", "taskId": task.id}));
    assert!(task.prompts(2)[1].ends_with("Look"), "an engine that cannot resume needs the whole prompt again");
    assert_eq!(routine.api("routine-update --name Renamed").ok().get("releasedSessionTaskId"), None);
    assert_eq!(routine.api("routine-update --vendor claude --model opus").ok()["releasedSessionTaskId"], task.id);
    routine.api("routine-update --effort extreme").fails("BAD_EFFORT");
    task.get();
}

#[test]
fn a_new_conversation_waits_for_the_turn_that_is_under_way() {
    let here = Machine::new();
    let gate = here.gate();
    let routine =
        Routine::new(&here, &format!("--repo . --prompt 'run: {gate}' --persistent-session --new-conversation"));
    let task = here.task(&routine.run_now());
    gate.wait_until_reached();
    let second = routine.api("routine-run-now").spawn();
    routine.wait_for_runs(json!([{"status": "pending"}, {}]));
    gate.open();
    assert_eq!(second.finish().ok()["status"], "revived");
    task.wait_for_turns(2);
    assert_eq!(routine.api("routine-update --base-branch main").ok()["releasedSessionTaskId"], task.id);
    routine.api("routine-update --schedule '' --grace 5").fails("BAD_FLAG");
}

#[test]
fn a_bound_routine_prompts_its_tab_and_starts_nothing() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let bound = format!("--repo . --prompt 'Any news?' --target-task {task} --target-tab");
    create(&here).words(format!("{bound} tab-2")).fails("TAB_NOT_FOUND");
    create(&here).words(format!("{bound} tab-1 --vendor claude")).fails("CONFLICTING_FLAGS");
    let routine = Routine::new(&here, &format!("{bound} tab-1"));
    assert_has(&routine.run_now(), json!({"status": "dispatched", "taskId": task.id, "tabId": "tab-1"}));
    assert!(task.prompts(2)[1].ends_with("Any news?"));
    task.wait_for_turns(2);

    here.link_by_pipe("b").rove("add").succeeds();
    assert_mentions(task.api("move --to b").fails("TASK_NOT_MOVABLE")["message"].text(), &routine.id);

    task.send("exit: 0");
    task.wait_for_engine_exit();
    assert_eq!(routine.run_now()["status"], "dispatch_failed");
    assert_eq!((task.diary("start").len(), here.listed("").items().len()), (1, 1));
    assert_eq!(inbox(&here).row("state", "routine_failed")["routineId"], routine.id);
    assert_eq!(routine.api("routine-update --target-task '' --target-tab ''").ok()["automation"].get("target"), None);
}

#[test]
fn a_script_runs_without_an_engine_and_its_output_goes_to_the_tab_that_asked() {
    let here = Machine::new();
    let (far, owner) = (here.link_by_pipe("b"), here.task_at_rest());
    far.rove("add").succeeds();
    let create = "rove api routine-create --name Where --schedule '0 0 29 2 *' --repo . --script pwd --notify";
    for (turns, machine, flags) in [(2, &here, ""), (4, &far, "--machine b")] {
        let routine = Routine::of(&here, &owner.run_inside(&format!("{create} {flags}")).ok());
        owner.wait_for_turns(turns);
        let folder = machine.repo().path.display().to_string();
        assert_has(&routine.run_now(), json!({"scriptResult": {"exitCode": 0}, "response": {"text": folder}}));
        assert_eq!(
            owner.prompts(turns + 1)[turns],
            format!("[ROVE ROUTINE RESPONSE] \"Where\" run #1 done:\n\n{folder}")
        );
        owner.wait_for_turns(turns + 1);
    }
    wait::until("no response is left in the Inbox", || !inbox(&here).each("state").contains(&"routine_response"));

    let routine = Routine::new(&here, "--no-repo --script 'echo so far; sleep 600' --script-timeout 1");
    let cut_short =
        json!({"status": "dispatch_failed", "scriptResult": {"timedOut": true}, "response": {"text": "so far"}});
    assert_has(&routine.run_now(), cut_short);
    routine.api("routine-update --script-timeout 5").fails("BAD_FLAG");
    routine.api("routine-update --script ''").fails("MISSING_FLAG");
    let updated = routine.api("routine-update --script '' --prompt Think").ok()["automation"].take();
    assert_eq!((updated.get("script"), updated["prompt"].text()), (None, "Think"));
}

#[test]
fn a_routine_that_could_not_work_is_not_saved() {
    let here = Machine::new();
    for (flags, code) in [
        ("--prompt x", "MISSING_FLAG"),
        ("--repo .", "MISSING_FLAG"),
        ("--repo . --no-repo --prompt x", "CONFLICTING_FLAGS"),
        ("--repo . --prompt x --script true", "CONFLICTING_FLAGS"),
        ("--repo . --script true --persistent-session", "CONFLICTING_FLAGS"),
        ("--no-repo --prompt x --base-branch main", "CONFLICTING_FLAGS"),
        ("--repo . --prompt x --new-conversation", "BAD_FLAG"),
        ("--repo . --prompt x --schedule '* * * *'", "BAD_FLAG"),
        ("--repo . --prompt x --schedule '0 0 30 2 *'", "BAD_FLAG"),
        ("--repo . --prompt x --target-tab tab-1", "BAD_FLAG"),
        ("--repo . --prompt x --model opus", "BAD_MODEL"),
        ("--repo . --prompt x --base-branch nowhere", "BAD_REF"),
        ("--repo / --prompt x", "REPO_UNRESOLVABLE"),
    ] {
        create(&here).words(flags).fails(code);
    }
    assert_eq!(here.api("routine-list").ok(), json!({"automations": []}));

    let paused = create(&here).words("--repo . --prompt x --disabled --grace 0").ok();
    assert_has(&paused["automation"], json!({"enabled": false, "nextRunAt": null, "missedRunGraceMinutes": 0}));
    let resumed = Routine::of(&here, &paused).api("routine-update --enabled true").ok();
    assert_mentions(resumed["automation"]["nextRunAt"].text(), "-02-29T");
    assert_mentions(resumed["warnings"][0].text(), "at boot");
    here.write("Library/LaunchAgents/rove.node.plist", "");
    assert_eq!(create(&here).words("--repo . --prompt x").ok().get("warnings"), None);
}

#[test]
fn the_worktrees_of_old_runs_go_and_no_work_goes_with_them() {
    let here = Machine::new();
    let routine = Routine::new(&here, "--repo . --prompt Look");
    let run = || {
        let task = here.task(&routine.run_now());
        task.wait_for_turns(1);
        task
    };
    let [empty, committed, dirty, pinned, busy] = std::array::from_fn(|_| run());
    let commit = committed.worktree().commit("found.txt", "a bug\n");
    dirty.worktree().write("notes.txt", "half\n");
    pinned.api("update --pinned true").ok();
    let (gone_branch, gone_folders) = (empty.branch(), [empty.worktree(), committed.worktree()]);
    [&empty, &committed, &dirty, &pinned, &busy].into_iter().for_each(wait_until_stopped);
    busy.send("hold:");

    for _ in 0..10 {
        let task = run();
        // Its engine would otherwise count among the open ones for a while.
        task.api("tab-close --tab tab-1").ok();
    }

    empty.api("get-task").fails("TASK_NOT_FOUND");
    assert!(!here.repo().branches().contains(&gone_branch) && !gone_folders.iter().any(Checkout::exists));
    assert_eq!(here.repo().git(format!("rev-parse {}", committed.branch())), commit);
    assert_eq!(dirty.worktree().read("notes.txt"), "half\n");
    assert!(pinned.worktree().exists() && busy.worktree().exists());
    assert_has(&busy.get(), json!({"tabs": [{"engineAlive": true}]}));
    assert_eq!(here.repo().worktree_count(), 1 + 3 + 10);
}
