//! The real engines, as the parent and as the child.

use rove_tests::*;

use super::*;

#[test]
fn claude_hands_a_task_to_claude_and_merges_its_pull_request() {
    let here = Machine::new();
    let (parent, child) = (here.real_engines(), here.sandboxes());
    here.set("delegation.engine.anthropic", &cached("engines/node_modules/.bin/claude").to_string_lossy());
    let (github, hosted) = on_github(&here, GhBuild::Newest);
    let mut last = "";
    parent.direct(move |result| {
        let result: Value = serde_json::from_str(result.lines().next().unwrap_or_default()).unwrap_or_default();
        let task = json!({"task_id": result["task_id"]});
        let input;
        (last, input) = match last {
            "" => ("task_start", json!({"repo": ".", "instructions": work("a.txt"), "verification_commands": ["test -f a.txt"], "merge_policy": "agent_merge"})),
            "task_wait" if ["COMPLETED", "FAILED"].iter().any(|status| result["status"] == *status) => ("task_result", task),
            "task_start" | "task_wait" if result["task_id"].is_string() => ("task_wait", with(&task, json!({"cursor": result["cursor"]}))),
            "task_result" => ("task_pr_ready", task),
            "task_pr_ready" => ("task_pr_merge", task),
            _ => return None,
        };
        Some((format!("mcp__rove__{last}"), input))
    });
    let servers =
        json!({"mcpServers": {"rove": {"command": here.home().join("bin/rove"), "args": ["mcp"]}}}).to_string();
    let flags = "--print Delegate --permission-mode manual --allowedTools=mcp__rove --output-format stream-json --verbose --mcp-config";
    let said = here.command(here.home().join("bin/claude")).words(flags).args([servers]).succeeds();

    assert!(github.pulls()[0]["state"] == "MERGED", "{said}");
    assert_eq!(hosted.git("show main:a.txt"), "hello");
    assert_has(&child.wait_for_prompt("Write a.txt"), json!({"model": "claude-sonnet-5-5", "effort": "high"}));
    let task = here.task(&json!({"taskId": here.listed("")[0]["id"]}));
    // At the list price, for 10 tokens in and 5 out.
    let result = task.api("task-result").ok();
    assert_eq!(result["costUsd"], json!((result["usage"]["requests"].number() * 70) as f64 / 1e6), "{result}");

    assert_has(
        &task.api("agent-turns").ok(),
        json!({"turns": [{"costUsd": null}], "totals": {"costUsd": null, "unpricedTurns": 1}}),
    );
    here.set("models.prices", r#"{"anthropic/mock": {"input": 1000, "output": 2000}}"#);
    assert_has(
        &task.api("agent-turns").ok(),
        json!({"turns": [{"costUsd": 0.04}], "totals": {"costUsd": 0.04, "unpricedTurns": 0}}),
    );
}

/// With no report, a last message that asks is a question. The budget then runs out, and the conversation is resumed.
fn asks_runs_short_and_goes_on(model_id: &str) {
    let here = Machine::new();
    let (model, mut mcp) = (here.sandboxes_with_real_engines(), here.mcp(""));
    // A request is estimated at $0.41, and the mock's reply costs $0.0005. Anthropic's may cost a tenth more.
    here.set("models.prices", &json!({model_id: {"input": 0, "output": 100}}).to_string());
    here.set("budget.taskUsd", if model_id == SONNET { "0.453" } else { "0.412" });
    let task = mcp.start("Which colour?", json!({"model": model_id}));
    let mut question = mcp.wait_for(&task, "INPUT_REQUIRED")["question"].take();
    assert_eq!(unmarked(&question["text"]), "Heard: Which colour?\n");
    model.always(&format!("run: {}", script::report("blocked", "Sure?")));
    while question["kind"] == "child" {
        mcp.ok("task_answer", with(&task, json!({"answer": "Red"})));
        question = mcp.wait_for(&task, "INPUT_REQUIRED")["question"].take();
    }
    model.always("");
    mcp.ok("task_steer", with(&task, json!({"instructions": work("a.txt")})));
    mcp.ok("task_answer", with(&task, json!({"answer": "yes"})));
    assert_mentions(&model.wait_for_prompt("Write a.txt")["earlier"], "Which colour?");
    let result = mcp.result(&task, "COMPLETED");
    assert_eq!(unmarked(&result["summary"]), "Wrote a.txt\n");
}

#[test]
fn claude_asks_runs_short_and_goes_on() {
    asks_runs_short_and_goes_on("anthropic/claude-sonnet-5-5");
}

#[test]
fn codex_asks_runs_short_and_goes_on() {
    asks_runs_short_and_goes_on("openai/gpt-6-sol");
}
