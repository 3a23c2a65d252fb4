//! The allowance, each task's reservation, and the prices behind them.

use rove_runtime::daemon::Daemon;
use rove_tests::*;

use super::*;

/// Each of the mock's replies costs $0.10, which is also the most that `spend` lets it. A task reserves $0.25.
fn with_prices(here: &Machine) {
    here.set("models.prices", &json!({SONNET: {"input": 0, "output": 20_000}}).to_string());
    here.set("budget.taskUsd", "0.25");
}

/// Asks until it is refused.
fn spend() -> String {
    format!(
        "run: while {} | grep -q message_stop; do :; done",
        asking(json!({"max_tokens": 5, "inference_geo": "global"}))
    )
}

#[test]
fn a_task_asks_for_more_twice_and_is_settled_once() {
    let (here, model, mut mcp) = delegating();
    with_prices(&here);
    let task = mcp.start(&spend(), json!({}));
    for (number, spent) in [(1, 0.2), (2, 0.5)] {
        let question = mcp.wait_for(&task, "INPUT_REQUIRED")["question"].take();
        assert_has(&question, json!({"kind": "budget_extension", "question_id": format!("budget-{number}")}));
        wait_until_stopped(&here, &task);
        wait::until_has(|| mcp.ok("budget_status", json!({})), json!({"spent_usd": spent, "running_tasks": 1}));
        mcp.fails("task_answer", with(&task, json!({"answer": "perhaps"})), "invalid_input");
        let yes = with(&task, json!({"answer": "Yes", "idempotency_key": format!("yes-{number}")}));
        for _ in 0..2 {
            assert_has(&mcp.ok("task_answer", yes.clone()), json!({"budget_extension": "extended"}));
        }
    }
    let result = mcp.result(&task, "BUDGET_EXCEEDED");
    assert_has(
        &result,
        json!({"error": {"reason": "limit_reached"}, "cost_usd": 0.7, "usage": {"input": 70, "output": 35, "requests": 7, "estimated_requests": 0}}),
    );
    assert_eq!(model.heads().len(), 7);
    for _ in 0..2 {
        let books = json!({"spent_usd": 0.7, "reserved_usd": 0.0, "remaining_usd": 99.3, "running_tasks": 0, "max_concurrent_tasks": 397});
        assert_has(&mcp.ok("budget_status", json!({})), books);
        process::kill(here.pid("daemonPid"));
    }
    assert_has(&here.audited("budget_settled"), json!([{"spent_usd": 0.7}]));
}

#[test]
fn an_extension_can_be_declined_and_never_passes_the_allowance() {
    let (here, _, mut mcp) = delegating();
    with_prices(&here);
    here.set("budget.monthlyUsd", "0.6");
    for (answer, ruling) in [("no", "declined"), ("yes", "monthly_limit")] {
        let task = mcp.start(&spend(), json!({}));
        mcp.wait_for(&task, "INPUT_REQUIRED");
        assert_has(&mcp.ok("task_answer", with(&task, json!({"answer": answer}))), json!({"budget_extension": ruling}));
        assert_has(&mcp.result(&task, "BUDGET_EXCEEDED"), json!({"error": {"reason": ruling}, "cost_usd": 0.2}));
    }
    let refusal = mcp.fails("task_start", json!({"repo": ".", "instructions": "More"}), "budget_exceeded");
    assert!(refusal.get("retry_after_seconds").is_none());
}

#[test]
fn the_node_holds_a_task_to_its_reservation_while_the_hub_is_off() {
    let (here, model, mut mcp) = delegating();
    with_prices(&here);
    let other_model = script::ask_model().replace("$ROVE_MODEL", "unheard-of");
    let instructions = format!("run: until [ -e ~/go ]; do sleep 0.05; done; {other_model}\n{}", spend());
    let task = mcp.start(&instructions, json!({"budget_policy": "stop"}));
    let child = as_task(&here, &task);
    child.wait_for_entry("prompt", 1);
    process::kill(here.pid("daemonPid"));
    here.sandbox_of(&child.id).write("home/go", "");
    wait::until_has(|| here.audited("task_summary"), json!([{"status": "BUDGET_EXCEEDED", "cost_usd": 0.2}]));
    assert_eq!((Daemon::Hub.pid(&rove_runtime::Home::at(here.home())), model.heads().len()), (None, 2));
    assert_mentions(&child.diary("ran")[0]["stdout"], "no price for the model unheard-of");
    assert_has(&mcp.ok("budget_status", json!({})), json!({"spent_usd": 0.2, "reserved_usd": 0.0}));
}

#[test]
fn twenty_starts_at_once_pass_neither_limit() {
    let (here, _, mut mcp) = delegating();
    here.set("budget.monthlyUsd", "35");
    let race = |code: &str| {
        let calls: Vec<_> = (0..20).map(|_| here.api("task-start --repo . --instructions hold:").spawn()).collect();
        let (started, refused): (Vec<_>, Vec<_>) =
            calls.into_iter().map(Running::finish).partition(|it| it.exit == Some(0));
        refused.into_iter().for_each(|output| drop(output.fails(code)));
        started.iter().map(|output| json!({"task_id": output.json()["taskId"]})).collect::<Vec<_>>()
    };
    let first = race("CONCURRENCY_LIMIT");
    assert_eq!(first.len(), 2);
    mcp.fails("task_start", json!({"repo": ".", "instructions": "More"}), "concurrency_limit");
    here.set("budget.maxConcurrentTasks", "20");
    assert_eq!((race("BUDGET_EXCEEDED").len(), here.listed("").items().len()), (1, 3));
    assert_has(
        &mcp.ok("budget_status", json!({})),
        json!({"reserved_usd": 30.0, "remaining_usd": 5.0, "max_concurrent_tasks": 0}),
    );

    mcp.ok("task_cancel", first[0].clone());
    mcp.fails("task_start", json!({"repo": ".", "instructions": "More", "sandbox_instance": "lite"}), "invalid_input");
    assert_has(&mcp.ok("budget_status", json!({})), json!({"remaining_usd": 15.0, "running_tasks": 2}));
}

#[test]
fn a_machine_is_asked_what_its_tasks_cost_before_it_is_removed() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (_model, mut mcp) = (far.sandboxes(), here.mcp(""));
    far.rove("add .").succeeds();
    let task = mcp.start(&work("a.txt"), json!({}));
    mcp.wait_for(&task, "COMPLETED");
    here.rove("machine remove b").succeeds();
    assert_has(&mcp.ok("budget_status", json!({})), json!({"remaining_usd": 100.0}));
}

#[test]
fn a_key_that_the_provider_refuses_ends_the_task_and_an_ended_task_takes_no_prompt() {
    let (here, _, mut mcp) = delegating();
    here.set("sandbox.anthropic.baseUrl", &MockSite::start(|_| Response::json(401, &json!({}))).url);
    let task = mcp.start(&format!("run: {}\nhold:", script::ask_model()), json!({}));
    assert_has(&mcp.result(&task, "FAILED"), json!({"error": {"reason": "key_rejected"}, "cost_usd": 0.0}));
    as_task(&here, &task).api("send --prompt More --respawn --tab tab-1").fails("WRONG_STATE");
}
