//! One question to a model, and choosing a task's model by its tier.

use rove_tests::*;

use super::{asking, model_server};

const SONNET: &str = "anthropic/claude-sonnet-5-5";

#[test]
fn each_provider_is_asked_in_its_own_format_and_charged_what_it_counted() {
    let here = Machine::new();
    let (server, mut mcp) = (model_server(&here), here.mcp(""));
    let rates = json!({"input": 1_000, "output": 2_000, "cacheRead": 10, "cacheWrite": 100});
    here.set(
        "models.prices",
        &json!({SONNET: rates, "openai/gpt-6-sol": rates, "local/org/tiny": {"input": 0, "output": 0}}).to_string(),
    );
    let messages = json!([
        {"role": "user", "content": "Plan"}, {"role": "assistant", "content": "Which?"}, {"role": "user", "content": "Is \"é\" safe?"},
    ]);
    let mut question =
        json!({"system": "Be brief", "messages": messages, "max_output_tokens": 50, "idempotency_key": "once"});
    let answer = mcp.ok("consult", question.clone());
    let usage = json!({"input": 10, "output": 5, "cache_read": 1_000, "cache_write": 100});
    assert_eq!(
        answer,
        json!({"text": "It is safe.", "model": SONNET, "usage": usage, "cost_usd": 0.04, "truncated": false, "declined": false})
    );
    let cached = |text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let sent = json!([messages[0], {"role": "assistant", "content": cached("Which?")}, messages[2]]);
    assert_eq!(
        server.last().json(),
        json!({"model": "claude-sonnet-5-5", "max_tokens": 50, "messages": sent, "system": cached("Be brief")})
    );
    assert_eq!(
        [server.last().header("x-api-key"), server.last().header("anthropic-version")],
        [MODEL_KEY, "2023-06-01"]
    );
    assert_eq!((mcp.ok("consult", question.clone()), server.heard().len()), (answer, 1));

    (question["model"], question["idempotency_key"]) = (json!("openai/gpt-6-sol"), Value::Null);
    let counted = json!({"usage": {"input": 10, "cache_read": 100}, "cost_usd": 0.021, "truncated": true});
    assert_has(&mcp.ok("consult", question.clone()), counted);
    assert_has(
        &server.last().json(),
        json!({"max_completion_tokens": 50, "messages": [{"role": "system"}, {}, {}, {}]}),
    );
    assert_eq!(server.last().header("authorization"), format!("Bearer {MODEL_KEY}"));

    question["model"] = json!("local/org/tiny");
    assert_mentions(mcp.fails("consult", question.clone(), "model_unavailable"), "models.local.baseUrl");
    here.set("models.local.baseUrl", &format!("{}/v1/", server.url));
    assert_has(&mcp.ok("consult", question), json!({"text": "It is safe.", "cost_usd": 0.0}));
    assert_has(&server.last().json(), json!({"model": "org/tiny", "max_tokens": 50}));
    assert_eq!(server.last().header("authorization"), "");
    assert_has(
        mcp.ok("models_list", json!({}))["models"].row("id", "local/org/tiny"),
        json!({"available": true, "consult_only": true}),
    );
    mcp.fails(
        "task_start",
        json!({"repo": ".", "instructions": "Work", "model": "local/org/tiny"}),
        "model_unavailable",
    );
    assert_has(
        &mcp.ok("budget_status", json!({})),
        json!({"spent_usd": 0.061, "reserved_usd": 0.0, "consult_budget_usd": 0.5}),
    );
}

#[test]
fn a_refusal_costs_nothing_and_no_question_passes_the_allowance() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (server, mut mcp) = (model_server(&far), here.mcp(""));
    here.set("models.prices", &json!({SONNET: {"input": 0, "output": 100}}).to_string());
    here.set("consult.model", SONNET);
    let rejected = mcp.fails("consult", asking("fail 400"), "model_rejected");
    assert_eq!(rejected.get("retry_after_seconds"), None);
    assert_mentions(rejected, "400: no, [masked]");
    assert_has(&mcp.fails("consult", asking("fail 429"), "upstream_unavailable"), json!({"retry_after_seconds": 30}));
    for messages in [
        json!([]),
        json!([{"role": "assistant", "content": "Hi"}]),
        json!([{"role": "system", "content": "Hi"}]),
        json!("Hi"),
    ] {
        mcp.fails("consult", json!({"messages": messages}), "invalid_input");
    }
    assert_has(&mcp.ok("budget_status", json!({})), json!({"remaining_usd": 100.0}));

    // The provider may have charged for this one, so it counts with its longest answer.
    mcp.fails("consult", asking("fail garbled"), "upstream_unavailable");
    assert_has(&mcp.ok("budget_status", json!({})), json!({"spent_usd": 0.4096}));
    here.set("budget.monthlyUsd", "1");
    let file = here.write("messages.json", "\u{feff}[{\"role\": \"user\",\r\n\"content\": \"Hé\"}]\r\n");
    let ask = || here.api("consult").flag("messages-file", file.display());
    assert_eq!(ask().ok()["text"], "It is safe.");
    ask().flag("max-output-tokens", 6_000).fails("BUDGET_EXCEEDED");
    assert_eq!(server.heard().len(), 4);
}

#[test]
fn a_task_with_no_model_gets_that_of_its_tier() {
    let here = Machine::new();
    let (_model, mut mcp) = (here.sandboxes(), here.mcp(""));
    let classifier =
        MockSite::start(|request| Response::json(200, &json!({"tier": request.json()["text"], "confidence": 0.9})));
    for (key, value) in [
        ("classifier", classifier.url.as_str()),
        ("swift.engine", "codex"),
        ("swift.model", "gpt-6-luna"),
        ("swift.effort", "high"),
        ("standard.engine", "pi"),
    ] {
        here.set(&format!("autoRouting.{key}"), value);
    }
    here.set("budget.maxConcurrentTasks", "3");
    for (tier, model, source, effort) in [
        ("deep", "anthropic/claude-fable-5-2", "tier", "low"),
        ("swift", "openai/gpt-6-luna", "tier", "high"),
        ("standard", SONNET, "default", "high"),
    ] {
        let task = mcp.start(tier, json!({}));
        let status = mcp.ok("task_status", task);
        assert_has(
            &status,
            json!({"model": model, "model_selection": {"model": model, "source": source}, "effort": effort}),
        );
        assert_mentions(&status["model_selection"]["reason"], &format!("classifier chose {tier}"));
    }
}

#[test]
fn a_question_that_outlasts_its_hub_is_charged_what_it_cost() {
    let here = Machine::new();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    model_server(&here);
    let slow = MockSite::start(move |_| {
        let _ = released.lock().unwrap().recv();
        Response::json(200, &json!({"content": [], "usage": {"input_tokens": 1_000, "output_tokens": 100}}))
    });
    here.set("sandbox.anthropic.baseUrl", &slow.url);
    let asking = here.api("consult").flag("model", SONNET).flag("messages", &asking("Well?")["messages"]).spawn();
    wait::until("the model is asked", || !slow.heard().is_empty());
    // Or it would ask the next hub again.
    process::kill(asking.pid());
    process::kill(here.pid("daemonPid"));
    assert_has(&here.api("budget-status").ok(), json!({"spentUsd": 0.0, "reservedUsd": 0.5}));
    drop(release);
    wait::until_has(|| here.api("budget-status").ok(), json!({"spentUsd": 0.003, "reservedUsd": 0.0}));
}
