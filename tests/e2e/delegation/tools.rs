//! The tools as a client sees them.

use rove_tests::*;

use super::*;

#[test]
fn the_tools_have_their_names_and_refuse_bad_input_before_anything_is_made() {
    let (here, _, mut mcp) = delegating();
    let tools = mcp.ask("listTools", json!({}))["tools"].take();
    let names = "task_start task_status task_console task_wait task_result task_cancel task_answer task_steer task_pr_ready \
                 task_pr_merge models_list sandbox_instances_list budget_status consult web_search web_fetch";
    assert_eq!(tools.each("name").join(" "), names);
    let start = json!({"required": ["repo", "instructions"], "properties": {"merge_policy": {"enum": ["human_review", "agent_merge"]}}});
    assert_has(tools.row("name", "task_start"), json!({"inputSchema": start, "annotations": {"readOnlyHint": false}}));
    assert_has(tools.row("name", "task_wait"), json!({"annotations": {"readOnlyHint": true}}));
    assert_mentions(mcp.ask("getInstructions", json!({})), "task_pr_ready");
    assert_mentions(mcp.ask("callTool", json!({"name": "list"})), "there is no tool list");

    for (key, value, code, words) in [
        ("instructions", json!(" \n"), "invalid_input", "blank"),
        ("instructions", json!("x".repeat(100_000)), "invalid_input", "96000"),
        ("instructions_file", json!("/etc/hostname"), "invalid_input", "no input"),
        ("verification_commands", json!([1]), "invalid_input", "list of strings"),
        ("merge_policy", json!("always"), "invalid_input", "merge_policy cannot be"),
        ("effort", json!("off"), "invalid_input", "low, medium, high, xhigh, max"),
        ("model", json!("anthropic/nothing"), "invalid_input", "not among"),
        ("base_sha", json!("f".repeat(40)), "invalid_input", "no commit"),
        ("repo", json!("/"), "not_found", "git repository"),
    ] {
        let mut arguments = json!({"repo": ".", "instructions": "Work"});
        arguments[key] = value;
        assert_mentions(&mcp.fails("task_start", arguments, code)["message"], words);
    }
    here.assert_untouched();
    assert_has(
        &mcp.ok("budget_status", json!({})),
        json!({"monthly_budget_usd": 100.0, "remaining_usd": 100.0, "task_budget_usd": 10.0, "concurrency_limit": 2}),
    );
    for task in [crate::UNKNOWN_ID, &here.bare_task("Plain").id] {
        mcp.fails("task_status", json!({"task_id": task}), "not_found");
    }
    mcp.fails("task_wait", json!({"task_id": crate::UNKNOWN_ID, "timeout_seconds": 61}), "invalid_input");
}

#[test]
fn a_model_without_a_price_or_a_key_is_said_to_be_so() {
    let (here, _, mut mcp) = delegating();
    here.set("delegation.models", r#"["anthropic/claude-sonnet-5-5", "openai/new", "openai/gpt-6-sol"]"#);
    here.rove("config unset sandbox.anthropic.keyFile").succeeds();
    let models = json!([
        {"input_per_mtok": 2.0, "context_window": 1_000_000, "available": false, "unavailable_reason": "no_provider_key", "default": false},
        {"id": "openai/new", "input_per_mtok": null, "available": false, "unavailable_reason": "no_price"},
        {"api": "openai-responses", "available": true, "default": true, "effort": "medium", "tiers": [{"input_tokens_above": 272_000}]},
    ]);
    assert_has(&mcp.ok("models_list", json!({})), json!({"models": models, "prices_as_of": "2026-12-21"}));
    for (model, words) in [("anthropic/claude-sonnet-5-5", "subscription login"), ("openai/new", "no price")] {
        assert_mentions(
            mcp.fails("task_start", json!({"repo": ".", "instructions": "Work", "model": model}), "model_unavailable"),
            words,
        );
    }
    let task = mcp.start("Work", json!({"effort": "off", "sandbox_instance": "standard-1"}));
    assert_has(
        &mcp.ok("task_status", task.clone()),
        json!({"model": "openai/gpt-6-sol", "effort": "off", "sandbox_instance": "standard-1"}),
    );
    assert_has(&as_task(&here, &task).launch(), json!({"env": {"ROVE_MODEL": "gpt-6-sol", "ROVE_EFFORT": "none"}}));
}

#[test]
fn with_verbs_each_of_roves_own_is_a_tool() {
    let here = Machine::new();
    let mut mcp = here.mcp("--verbs");
    let tools = mcp.ask("listTools", json!({}))["tools"].take();
    let names = tools.each("name");
    assert!(["task_start", "get_task", "export_branch"].iter().all(|name| names.contains(name)));
    assert!(!names.contains(&"watch") && !names.contains(&"issue_list"));
    let task = here.task(&mcp.ok("add", json!({"repo": ["."], "prompt": "Hello", "worktree_name": "named"})));
    assert_eq!(task.prompts(1), ["Hello"]);
    assert_has(&mcp.ok("get_task", json!({"task_id": task.id})), json!({"task": {"worktreeName": "named"}}));
    let output = mcp.ok("read_output", json!({"task_id": task.id}));
    let refusal = mcp.fails("get_task", json!({"task_id": crate::UNKNOWN_ID}), "TASK_NOT_FOUND");
    [output, refusal].iter().for_each(|result| assert_mentions(&result["untrusted"], "<<<UNTRUSTED_RESULT"));
}
