//! What a request is allowed to cost, and what it is charged.

use rove_tests::*;

use super::*;

/// A provider that counts 100 tokens of input. It answers with the usage in the request's `metadata`, or else uses all
/// the output that it is allowed.
fn provider(here: &Machine) -> MockSite {
    let server = MockSite::start(|request| {
        let asked = request.json();
        let all = json!({"input_tokens": 100, "output_tokens": asked["max_tokens"]});
        match request.path.as_str() {
            "/v1/messages" => Response::json(200, &json!({"usage": asked.get("metadata").unwrap_or(&all)})),
            _ => Response::json(200, &json!({"input_tokens": 100})),
        }
    });
    here.set("sandbox.anthropic.baseUrl", &server.url);
    server
}

fn replies_asked_of(server: &MockSite) -> Value {
    server.heard().iter().filter(|request| request.path == "/v1/messages").map(|request| request.json()).collect()
}

#[test]
fn requests_that_are_under_way_together_never_pass_the_budget() {
    let (here, _, mut mcp) = delegating();
    let server = provider(&here);
    here.set("models.prices", &json!({SONNET: {"input": 100, "output": 10}}).to_string());
    here.set("budget.taskUsd", "1");
    // By its size alone, the input could cost $0.50. It costs $0.01, and the longest reply $0.64.
    let thinking = json!({"type": "enabled", "budget_tokens": 60_000});
    let system = "a".repeat(5_000);
    let ask = asking(json!({"max_tokens": 64_000, "thinking": thinking, "system": system, "inference_geo": "global"}));
    let task =
        mcp.start(&format!("run: for n in 1 2 3 4 5 6; do {ask} & done; wait"), json!({"budget_policy": "stop"}));
    wait::until_has(|| mcp.ok("task_status", task.clone()), json!({"status": "BUDGET_EXCEEDED"}));
    assert_has(&mcp.ok("task_result", task), json!({"cost_usd": 1.0, "usage": {"estimated_requests": 0}}));
    let shortened = json!({"max_tokens": 34_000, "thinking": {"budget_tokens": 17_000}});
    assert_has(&replies_asked_of(&server), json!([{"max_tokens": 64_000}, shortened]));
}

#[test]
fn an_account_that_keeps_inference_in_a_region_does_not_pass_the_budget() {
    let (here, _, mut mcp) = delegating();
    let server = MockSite::start(|request| {
        let usage = json!({"output_tokens": request.json()["max_tokens"], "inference_geo": "us"});
        Response::json(200, &json!({"usage": usage}))
    });
    here.set("sandbox.anthropic.baseUrl", &server.url);
    here.set("models.prices", &json!({SONNET: {"input": 0, "output": 10}}).to_string());
    here.set("budget.taskUsd", "0.5");
    let ask = asking(json!({"max_tokens": 128_000}));

    let task = mcp.start(&format!("run: {ask}; {ask}"), json!({"budget_policy": "stop"}));

    let cost = mcp.result(&task, "BUDGET_EXCEEDED")["cost_usd"].as_f64().unwrap();
    assert!((0.49..=0.5).contains(&cost), "{cost}");
}

#[test]
fn a_reply_that_is_cut_short_is_charged_what_it_could_have_cost() {
    let (here, _, mut mcp) = delegating();
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}});
    let server = MockSite::start(move |_| Response::new(200, "text/event-stream", format!("data: {start}\n\n")));
    here.set("sandbox.anthropic.baseUrl", &server.url);
    let ask = asking(json!({"max_tokens": 64_000, "system": "a".repeat(500)}));
    let task = mcp.start(&format!("run: {ask}; {}", script::report("done", "Done")), json!({}));
    assert_has(&mcp.result(&task, "COMPLETED"), json!({"cost_usd": 0.6402, "usage": {"estimated_requests": 1}}));
}

#[test]
fn long_cache_writes_and_iterations_are_priced_and_faster_tiers_refused() {
    let (here, _, mut mcp) = delegating();
    let server = provider(&here);
    let hour = json!({"cache_creation_input_tokens": 1_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000}});
    let runs = json!([{"type": "compaction", "input_tokens": 10_000}, {"type": "message", "input_tokens": 500}]);
    let requests = [
        json!({"metadata": hour}),
        json!({"metadata": {"input_tokens": 500, "iterations": runs}, "service_tier": "auto"}),
        json!({"speed": "fast"}),
        json!({"service_tier": "priority"}),
    ];
    let steps = requests.map(asking).join("; ");
    let task = mcp.start(&format!("run: {steps}; {}", script::report("done", "Done")), json!({}));
    // At $2 a million: twice that for the cache, and all 10,500 tokens of both runs.
    assert_has(&mcp.result(&task, "COMPLETED"), json!({"cost_usd": 0.025, "usage": {"input": 10_500, "requests": 2}}));
    assert_eq!(replies_asked_of(&server).each("service_tier"), ["standard_only"; 2]);
    let refusals = here.audited("model_request_refused");
    ["speed", "service_tier"].iter().for_each(|option| assert_mentions(&refusals, &format!("no price for {option}")));
}
