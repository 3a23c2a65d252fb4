//! Deliveries, reports and `should-run`.

use rove_tests::*;

fn ask(task: &Task, prompt: &str) -> String {
    task.api("send --expect-report").prompt(prompt).ok()["deliveryId"].text().into()
}

#[test]
fn a_report_closes_its_delivery_and_can_be_replaced_from_any_machine() {
    let here = Machine::new();
    let task = here.add_on(&here.link_by_pipe("b"), "Say hello");
    task.wait_for_turns(1);
    let id = ask(&task, "hold:");

    assert_mentions(
        &task.prompts(2)[1],
        &format!("hold:\n\n[ROVE] When this turn ends, report: rove api report --delivery {id} "),
    );
    assert_has(&task.deliveries(), json!([{"id": id, "source": "send", "promptHead": "hold:", "status": "awaiting"}]));
    let report = || here.api("report").flag("delivery", &id);
    report().words("--outcome partial --evidence a --evidence b,c --next More").flag("summary", "Half\nof it").ok();
    task.report("turn-complete");

    let filed = json!({"outcome": "partial", "summary": "Half\nof it", "evidence": ["a", "b,c"], "next": "More"});
    assert_has(&task.deliveries(), json!([{"status": "reported", "report": filed}]));
    assert_eq!(task.record()["report"]["summary"], "Half");
    let again = format!("\u{feff}{}\r\n", json!({"delivery": id, "outcome": "failed", "summary": "`né`"}));
    here.api("report --json -").stdin(again.clone()).ok();
    here.rove("daemon restart").succeeds();
    assert_has(&task.deliveries(), json!([{"report": {"outcome": "failed", "summary": "`né`", "evidence": []}}]));

    report().words("--json -").stdin(again).fails("BAD_FLAG");
    here.api("report --json -").stdin(r#"{"summery": 1}"#).fails("BAD_FLAG");
    report().words("--outcome done").fails("MISSING_FLAG");
    report().words("--outcome done").flag("summary", "é".repeat(32_001)).fails("RESPONSE_TOO_LARGE");
    report().words("--outcome done --summary x").flag("evidence", "e".repeat(2_001)).fails("BAD_FLAG");
    here.api("report --delivery d-1 --outcome done --summary x").fails("DELIVERY_NOT_FOUND");
    here.api("attention-dismiss --delivery d-1").fails("DELIVERY_NOT_FOUND");
}

#[test]
fn each_way_that_a_turn_ends_without_a_report_has_its_cause() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let ends = |end: &dyn Fn(), missing: Value| {
        ask(&task, "hold:");
        task.report("awaiting-input");
        assert_eq!(task.deliveries()[0]["status"], "awaiting");
        task.report("turn-start");
        end();
        wait::until_has(|| task.deliveries()[0].take(), json!({"status": "missing", "missing": missing}));
    };

    ends(&|| task.report("turn-complete"), json!({"cause": "turn-complete"}));
    ends(&|| task.report("turn-interrupted"), json!({"cause": "interrupted"}));
    ends(&|| task.report("session-end"), json!({"cause": "session-end"}));
    ends(&|| task.fail_with(json!({"note": "No"})), json!({"cause": "turn-failed", "note": "No"}));
    ends(&|| task.fail_with(json!({"failure": "transient"})), json!({"cause": "transient-failure"}));
    assert_eq!(task.hindrance(""), None, "the next tick is the retry");
    ends(&|| task.fail_with(json!({"failure": "rate_limit"})), json!({"cause": "rate-limited"}));
    assert_eq!(task.hindrance(""), None, "no reset is known");
    ends(&|| process::kill(task.engine_pid()), json!({"cause": "engine-dead", "note": "heard: hold:"}));

    assert_eq!(task.api("deliveries --limit 2").ok()["deliveries"].items().len(), 2);
    task.api("send --expect-report --prompt Lost").fails("ENGINE_NOT_RUNNING");
    assert_eq!(task.deliveries().items().len(), 7);
}

#[test]
fn a_missing_report_holds_ticks_up_until_it_comes_or_is_dismissed() {
    let here = Machine::new();
    let added = here.api("add --repo . --require-report --prompt First").ok();
    let (task, first) = (here.task(&added), added["deliveryId"].text());
    task.wait_for_state("turn_complete");
    let tick = || task.api("send --if-runnable --prompt Tick").output();
    let inbox = || here.api("context --repo .").ok()["attention"].take();

    let (skip, again) = (tick().exits(3).json(), tick().exits(3).json());

    assert_has(
        &skip,
        json!({"taskId": task.id, "delivered": false, "skipped": {"run": false, "reason": "report-missing"}}),
    );
    assert_eq!(again["deliveryId"], skip["deliveryId"]);
    assert_has(&task.deliveries(), json!([{"status": "skipped", "repeats": 2}, {"id": first, "status": "missing"}]));
    assert_eq!(inbox().row("state", "report_missing")["deliveryId"], first);
    assert_eq!(task.get()["runnability"]["reason"], "report-missing");

    assert_eq!(here.api("attention-dismiss").flag("delivery", first).ok()["dismissed"], true);
    let second = tick().ok()["deliveryId"].take();
    task.wait_for_turns(2);
    assert_eq!(task.hindrance("").unwrap(), "report-missing");
    here.api("report --outcome blocked --summary Late").flag("delivery", second.text()).ok();
    assert_eq!((task.hindrance(""), inbox().each("state")), (None, vec!["report_blocked"]));

    assert_eq!(task.api("update --require-report off").ok()["updated"], json!(["requireReport"]));
    assert_eq!(tick().ok().get("deliveryId"), None);
    assert_eq!(task.prompts(3)[2], "Tick");
}

#[test]
fn should_run_gives_the_first_reason_that_holds() {
    let here = Machine::new();
    let task = here.task_at_rest();
    assert_eq!(task.api("should-run").ok(), json!({"run": true}));

    for (kind, reason) in
        [("turn-start", "busy"), ("awaiting-input", "awaiting-permission"), ("turn-failed", "engine-error")]
    {
        task.report(kind);
        assert_eq!((task.hindrance("").unwrap(), task.hindrance("--tab new")), (reason.into(), None));
    }
    process::kill(task.engine_pid());
    task.wait_for_state("dead");
    assert_eq!((task.hindrance(""), task.hindrance("--tab tab-1").unwrap()), (None, "engine-dead".into()));
    task.api("should-run --tab tab-7").fails("TAB_NOT_FOUND");
    task.api("should-run --tab 7").fails("BAD_TAB");
    task.api("delete --wait").ok();
    assert_eq!(task.hindrance("").unwrap(), "task-missing");
    assert_eq!(
        task.api("send --if-runnable --prompt Tick").output().exits(3).json()["skipped"]["reason"],
        "task-missing"
    );
}

#[test]
fn of_six_ticks_at_once_one_goes_in() {
    let here = Machine::new();
    let task = here.task_at_rest();

    let ticks: Vec<_> = (0..6).map(|_| task.api("send --if-runnable --prompt hold:").spawn()).collect();

    let mut exits: Vec<_> = ticks.into_iter().map(|tick| tick.finish().exit.unwrap()).collect();
    exits.sort();
    assert_eq!((exits, task.prompts(2).len()), (vec![0, 3, 3, 3, 3, 3], 2));
}

#[test]
fn success_with_nothing_committed_is_refused_unless_it_is_meant() {
    let here = Machine::new();
    let boss = here.task_at_rest();
    let worker = boss.dispatch("--repo . --expect-report");
    let id = worker.deliveries()[0]["id"].take();
    let claims = [
        "send --prompt 'succeeded: all of it'".to_owned(),
        format!("report --delivery {id} --outcome done --summary All"),
    ];

    for claim in &claims {
        let error = worker.run_inside(&format!("rove api {claim}")).fails("EMPTY_SUCCESS_REPORT");
        assert_has(&error, json!({"taskId": worker.id, "branch": worker.branch()}));
        assert_mentions(&error["nextCommandArgs"], "--allow-empty");
    }
    assert_eq!((boss.prompts(2).len(), worker.deliveries()[0]["status"].text()), (2, "missing"));

    worker.run_inside(&format!("rove api {} --allow-empty", claims[0])).ok();
    worker.worktree().commit("work.txt", "Done");
    assert_eq!(worker.run_inside(&format!("rove api {}", claims[1])).ok()["dispatcherTold"], "delivered");
    assert_eq!(
        boss.prompts(4)[3],
        format!("[ROVE REPORT] \"Work\" (task {worker}, branch {}) done: All", worker.branch())
    );
}

#[test]
fn a_report_on_another_machine_reaches_the_dispatcher_once_although_the_hub_was_off() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let boss = here.add("--require-report", "Say hello");
    let worker = boss.dispatch(&format!("--machine b --engine-there --repo {} --expect-report", far.repo())).on(&far);
    let id = worker.deliveries()[0]["id"].take();

    here.rove("daemon stop").succeeds();
    let filed = far.api(format!("report --delivery {id} --outcome blocked --summary 'No key'")).ok();
    here.rove("daemon start").succeeds();

    assert_eq!(filed["dispatcherTold"], "queued");
    let line = boss.prompts(3).remove(2);
    assert!(line.starts_with("[ROVE REPORT]") && line.ends_with("blocked: No key"), "{line}");
    boss.wait_for_turns(3);
    here.rove("daemon restart").succeeds();
    boss.send("Next");
    assert!(boss.prompts(4)[3].starts_with("Next"));
}
