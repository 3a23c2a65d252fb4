//! When routines fire, on a clock that the test sets.

use rove_tests::*;

use crate::routines::{Routine, inbox};

const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

pub(crate) fn set_clock(machine: &Machine, time: &str) {
    let draft = machine.write(".rove/clock.next", time);
    std::fs::rename(&draft, draft.with_extension("")).unwrap();
}

fn in_new_york(time: &str) -> Machine {
    let here = Machine::new();
    here.set("routine.timeZone", NEW_YORK);
    set_clock(&here, time);
    start(&here);
    here
}

/// The zone of whoever starts the node must not count.
fn start(here: &Machine) {
    here.rove("daemon start").env("TZ", "<+0545>-5:45").succeeds();
}

fn fired(at: &str) -> Value {
    json!({"status": "dispatched", "trigger": "scheduled", "scheduledFor": format!("{at}:00.000Z")})
}

#[test]
fn a_time_of_day_fires_once_on_the_nights_that_the_clocks_change() {
    let here = in_new_york("2026-03-08T06:00:00Z");
    // On this night there is no half past two.
    let routine = Routine::new(&here, "--no-repo --script 'echo >>marks' --schedule '30 2 * * *'");
    set_clock(&here, "2026-03-08T07:00:00Z");
    routine.wait_for_runs(json!([fired("2026-03-08T07:00")]));
    routine.api("routine-update --enabled false").ok();

    // On this one, half past one comes twice.
    set_clock(&here, "2026-11-01T04:00:00Z");
    routine.api("routine-update --enabled true --schedule '30 1 * * *'").ok();
    set_clock(&here, "2026-11-01T05:30:00Z");
    routine.wait_for_runs(json!([fired("2026-11-01T05:30"), {}]));
    set_clock(&here, "2026-11-01T06:30:00Z");
    assert_eq!(here.api("routine-list").ok()["automations"][0]["nextRunAt"], "2026-11-02T06:30:00.000Z");
    set_clock(&here, "2026-11-02T06:30:00Z");
    routine.wait_for_runs(json!([fired("2026-11-02T06:30"), {}, {}]));
    assert_eq!(here.checkout(format!(".rove/routines/{}", routine.id)).read("marks"), "\n\n\n");
}

#[test]
fn what_a_suspend_or_a_restart_has_overrun_fires_within_its_grace_and_is_else_missed() {
    let here = in_new_york("2026-06-01T00:10:00Z");
    let routine = Routine::new(&here, "--repo . --script true --schedule '0 * * * *' --grace 20");
    set_clock(&here, "2026-06-01T03:15:00Z");
    let overtaken = json!({"status": "skipped_missed", "scheduledFor": "2026-06-01T01:00:00.000Z", "missed": 2});
    routine.wait_for_runs(json!([fired("2026-06-01T03:00"), overtaken]));

    here.rove("daemon stop").succeeds();
    set_clock(&here, "2026-06-01T04:21:00Z");
    start(&here);
    routine.wait_for_runs(json!([{"status": "skipped_missed", "scheduledFor": "2026-06-01T04:00:00.000Z"}, {}, {}]));

    process::kill(here.pid("nodePid"));
    set_clock(&here, "2026-06-01T05:19:00Z");
    routine.wait_for_runs(json!([fired("2026-06-01T05:00"), {}, {}, {}]));
}

#[test]
fn each_reason_to_skip_a_run_has_its_status() {
    let here = in_new_york("2026-06-01T00:00:10Z");
    let (task, gate, other) = (here.add("", "hold:"), here.gate(), here.new_repo("other", ""));
    task.wait_for_state("running");
    let each_minute = |flags: String| Routine::new(&here, &format!("--schedule '* * * * *' --prompt Go {flags}"));
    let idle = each_minute("--repo . --precheck 'echo nothing new; exit 3'".into());
    let blocked = each_minute(format!("--repo . --target-task {task} --target-tab tab-1"));
    let cancelled = each_minute(format!("--repo . --precheck {gate}"));
    let slow = each_minute("--repo . --precheck 'sleep 600' --precheck-timeout 1".into());
    let gone = each_minute(format!("--repo {other}"));
    std::fs::remove_dir_all(&other.path).unwrap();

    set_clock(&here, "2026-06-01T00:01:00Z");
    idle.wait_for_runs(
        json!([{"status": "skipped_precheck", "precheckResult": {"exitCode": 3, "output": "nothing new\n"}}]),
    );
    blocked.wait_for_runs(json!([{"status": "skipped_blocked", "blocked": {"reason": "busy"}}]));
    gone.wait_for_runs(json!([{"status": "skipped_unavailable"}]));
    slow.wait_for_runs(json!([{"status": "skipped_precheck", "precheckResult": {"timedOut": true}}]));
    gate.wait_until_reached();
    cancelled.api("routine-update --enabled false").ok();
    cancelled.wait_for_runs(json!([{"status": "skipped_cancelled"}]));
    assert_eq!((here.listed("").items().len(), task.diary("prompt").len()), (1, 1));
    wait::until_has(|| inbox(&here), json!([{"state": "routine_failed", "routineId": gone.id}]));
}

#[test]
fn a_run_that_a_crash_cuts_short_is_recorded_and_not_repeated() {
    let here = in_new_york("2026-06-01T00:00:10Z");
    let gate = here.gate();
    let routine = Routine::new(&here, &format!("--repo . --script 'echo >>../marks; exec {gate}'"));
    let call = routine.api("routine-run-now").spawn();
    gate.wait_until_reached();
    process::kill(here.pid("nodePid"));

    assert_eq!(call.finish().ok()["run"]["runNumber"], 1);
    routine.wait_for_runs(json!([{"status": "dispatch_failed", "error": "the node stopped while the script ran"}]));
    assert_eq!(here.checkout("").read("marks"), "\n");
}

#[test]
fn a_routine_on_another_machine_fires_with_the_hub_off() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add").succeeds();
    set_clock(&far, "2026-06-01T00:00:10Z");
    let routine = Routine::new(&here, "--machine b --repo . --prompt 'run: touch ~/fired' --schedule '* * * * *'");
    assert_eq!(here.api("routine-list --machine local").ok()["automations"], json!([]));
    assert_has(&here.api("routine-list").ok()["automations"], json!([{"id": routine.id, "machine": "b"}]));

    here.rove("daemon stop").succeeds();
    set_clock(&far, "2026-06-01T00:01:00Z");
    wait::until("it has fired", || far.checkout("").has("fired"));
    let runs = routine.wait_for_runs(json!([fired("2026-06-01T00:01")]));
    here.api("routine-respond --text Fine").flag("run", runs[0]["id"].text()).ok();

    far.sshd().go_down();
    here.rove("daemon restart").succeeds();
    routine.api("routine-delete").fails("MACHINE_UNREACHABLE");
    assert_eq!(routine.api("routine-runs").fails("ROUTINE_NOT_FOUND")["unreachableMachines"], json!(["b"]));
}

fn wait_for_next_run(here: &Machine, at: &str) {
    let pattern = json!({"automations": [{"nextRunAt": format!("{at}:00.000Z")}]});
    wait::until_has(|| here.api("routine-list").ok(), pattern);
}

#[test]
fn a_routine_goes_on_once_a_clock_that_was_ahead_is_corrected_and_fires_nothing_twice() {
    let here = in_new_york("2026-06-01T00:10:00Z");
    let routine = Routine::new(&here, "--no-repo --script true --schedule '0 * * * *'");
    set_clock(&here, "2027-06-01T00:10:00Z");
    routine.wait_for_runs(json!([fired("2027-06-01T00:00"), {"status": "skipped_missed"}]));

    set_clock(&here, "2026-06-01T00:20:00Z");
    wait_for_next_run(&here, "2026-06-01T01:00");
    set_clock(&here, "2026-06-01T02:00:00Z");
    routine.wait_for_runs(json!([fired("2026-06-01T02:00"), {"status": "skipped_missed"}, {}, {}]));

    here.rove("daemon stop").succeeds();
    set_clock(&here, "2026-06-01T00:30:00Z");
    start(&here);
    wait_for_next_run(&here, "2026-06-01T01:00");
    set_clock(&here, "2026-06-01T01:00:00Z");
    routine.wait_for_runs(json!([fired("2026-06-01T01:00"), {}, {}, {}, {}]));
    wait_for_next_run(&here, "2026-06-01T03:00");
}

#[test]
fn an_offset_is_refused_as_a_time_zone_with_the_name_of_one() {
    let here = Machine::new();
    assert_mentions(here.rove("config set routine.timeZone UTC+2").output().exits(2).stderr, "Etc/GMT-2");
    std::fs::write(here.settings_file(), r#"{"routine.timeZone": "UTC+2"}"#).unwrap();
    let create = || crate::routines::create(&here).words("--no-repo --script true --schedule '0 9 */2 * MON'");
    assert_mentions(&create().fails("BAD_SETTINGS")["message"], "Etc/GMT-2");

    here.set("routine.timeZone", "Etc/GMT-2");
    set_clock(&here, "2026-06-02T00:00:00Z");
    assert_eq!(create().ok()["automation"]["nextRunAt"], "2026-06-15T07:00:00.000Z");
}
