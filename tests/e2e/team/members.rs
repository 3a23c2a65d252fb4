//! What a member can do, and with whose token.

use rove_tests::*;

use super::{assert_nowhere, start};
use crate::delegation::with;

#[test]
fn the_hub_pushes_and_merges_as_the_member_for_a_task_on_another_machine() {
    let here = Machine::new();
    let (team, far) = (here.team(), here.link_by_pipe("b"));
    let _model = far.sandboxes();
    // Each is due for renewal as soon as it is issued.
    team.github.let_tokens_last(1);
    here.append(".gitconfig", &format!("[url \"/nowhere/\"]\ninsteadOf = {}\n", team.github.url()));
    let mut alice = team.mcp_of("alice");
    let task = start(&mut alice, json!({"merge_policy": "agent_merge", "verification_commands": ["test -f a.txt"]}));
    let result = alice.result(&task, "COMPLETED");
    let (id, pull) =
        (task["task_id"].text(), json!({"url": "https://github.com/acme/app/pull/1", "draft": true, "merged": false}));
    let dashboard_url = format!("{}/dashboard/tasks/{id}", team.url);
    assert_has(
        &result,
        json!({"pr": pull, "head_matches_verified": true, "warnings": [], "machine": "b", "dashboard_url": dashboard_url}),
    );
    assert_has(
        &team.github.pulls(),
        json!([{"author": {"login": "alice"}, "baseRefName": "main", "title": "Write a.txt"}]),
    );
    assert_mentions(&team.github.pulls()[0]["body"], "Verification passed");
    assert_eq!(team.github.pushers(), ["alice", "alice"]);
    let author = format!("alice {}+alice@users.noreply.github.com", FakeGithub::user_id("alice"));
    assert_eq!(team.hosted.git(format!("log -1 '--format=%an %ae' agent/task-{id}")), author);

    wait::until("the sandbox has gone", || far.listed("") == json!([]));
    assert_eq!(far.api("repo-list").ok()["repos"], json!([]));
    alice.fails("task_pr_merge", task.clone(), "conflict");
    here.api("task-pr-ready").flag("task-id", id).fails("MEMBER_FORBIDDEN");
    alice.ok("task_pr_ready", task.clone());
    assert_has(
        &alice.ok("task_pr_merge", with(&task, json!({"delete_branch": true}))),
        json!({"branch_deleted": true}),
    );
    assert_eq!(team.hosted.git("show main:a.txt"), "hello");
    assert_has(&alice.ok("task_result", task), json!({"pr": {"merged": true}, "next_steps": []}));
    assert!(team.github.app_tokens().len() > 2);
    [&here, &far].into_iter().for_each(|machine| assert_nowhere(machine, team.github.app_tokens()));

    team.github.revoke_app();
    alice.fails("task_start", json!({"repo": "acme/app", "instructions": "Work"}), "reauth_required");
}

#[test]
fn members_share_no_task_key_budget_or_quota_and_need_the_right_to_push() {
    let here = Machine::new();
    let (team, _model) = (here.team(), here.sandboxes());
    let unpushed = here.repo().commit("private.txt", "The owner's alone\n");
    here.rove("add .").succeeds();
    here.set("budget.maxConcurrentTasks", "1");
    let (mut alice, mut bob) = (team.mcp_of("alice"), team.mcp_of("bob"));
    let work = |repo: &str| json!({"repo": repo, "instructions": "hold:", "idempotency_key": "same"});
    let unseen = bob.fails("task_start", work("acme/app"), "forbidden");
    team.github.let_in("acme/app", "bob", false);
    assert_eq!(bob.fails("task_start", work("acme/app"), "forbidden"), unseen);
    for repo in [&here.repo().to_string(), ".", "~/app", "https://other.test/acme/app", "acme/..", "acme/app?x"] {
        alice.fails("task_start", work(repo), "invalid_input");
    }
    for (key, value) in [
        ("machine", "local"),
        ("base_branch", "a:b"),
        ("base_branch", "none"),
        ("base_sha", &unpushed),
        ("base_sha", "--all"),
    ] {
        let mut arguments = work("acme/app");
        arguments[key] = json!(value);
        alice.fails("task_start", arguments, "invalid_input");
    }
    assert_mentions(alice.ask("callTool", json!({"name": "list"})), "there is no tool list");

    let task = json!({"task_id": alice.ok("task_start", work("acme/app"))["task_id"]});
    assert_eq!(alice.ok("task_start", work("acme/app"))["task_id"], task["task_id"]);
    alice.fails("task_start", json!({"repo": "acme/app", "instructions": "More"}), "concurrency_limit");
    team.github.let_in("acme/app", "bob", true);
    assert_has(&bob.ok("budget_status", json!({})), json!({"remaining_usd": 100.0, "running_tasks": 0}));
    assert_ne!(bob.ok("task_start", work(&format!("{}/acme/app.git", team.github.url())))["task_id"], task["task_id"]);
    let owners = json!({"task_id": here.api("task-start --repo . --instructions hold:").ok()["taskId"]});
    for other in [&task, &owners] {
        for tool in ["status", "console", "wait", "result", "cancel", "pr_ready", "pr_merge"] {
            bob.fails(&format!("task_{tool}"), other.clone(), "not_found");
        }
        bob.fails("task_answer", with(other, json!({"answer": "yes"})), "not_found");
        bob.fails("task_steer", with(other, json!({"instructions": "Stop"})), "not_found");
    }
    alice.wait_for(&task, "RUNNING");
    let sandboxed = here.task(&json!({"taskId": task["task_id"]}));
    assert_has(
        &sandboxed.api("verify").flag("command", format!("git log -1 && ! git cat-file -e {unpushed}")).ok(),
        json!({"results": [{"passed": true}]}),
    );

    here.set("web.safetyModel", "anthropic/claude-haiku-5-5");
    here.set("web.perDay.fetch", "1");
    let page = json!({"url": team.url});
    for member in [&mut alice, &mut bob] {
        assert_eq!(member.ok("web_fetch", page.clone())["status"], "blocked");
        member.fails("web_fetch", page.clone(), "quota_exceeded");
    }
}

#[test]
fn a_task_waits_for_its_hub_and_a_secret_is_not_pushed() {
    let here = Machine::new();
    let (mut team, _model) = (here.team(), here.sandboxes());
    team.github.refuse_drafts();
    here.set("delegation.draftFallback", "ready");
    let token = team.sign_in("alice")["access_token"].take();
    let mut alice = team.mcp_with(&token);
    let leak = format!("run: echo AKIA{} >key\n{}", "B".repeat(16), crate::delegation::work("b.txt"));
    let leaky = alice.start(&leak, json!({"repo": "acme/app", "title": "Leaky"}));
    assert_has(&alice.result(&leaky, "FAILED"), json!({"error": {"reason": "secret_found"}, "pr": {"draft": true}}));
    assert_eq!((team.github.pulls().each("title"), team.github.pushers().len()), (vec!["[WIP] Leaky"], 1));

    let task = start(&mut alice, json!({"verification_commands": ["until test -e ~/go; do sleep 0.05; done"]}));
    alice.wait_for(&task, "VERIFYING");
    drop(alice);
    process::kill(here.pid("daemonPid"));
    here.sandbox_of(task["task_id"].text()).write("home/go", "");
    wait::until("it has been verified", || here.audited("verified").items().len() == 2);
    assert_eq!(team.github.pushers().len(), 2);
    team.serve_again();
    assert_has(&team.mcp_with(&token).result(&task, "COMPLETED"), json!({"head_matches_verified": true}));
}

#[test]
fn verified_work_waits_for_a_new_sign_in_and_a_member_who_is_shut_out_stops_spending() {
    let here = Machine::new();
    let (team, _model) = (here.team(), here.sandboxes());
    let mut alice = team.mcp_of("alice");
    let task = start(&mut alice, json!({"verification_commands": ["until test -e ~/go; do sleep 0.05; done"]}));
    let endless = alice.start("hold:", json!({"repo": "acme/app"}));
    alice.wait_for(&task, "VERIFYING");
    alice.wait_for(&endless, "RUNNING");
    team.github.revoke_app();
    team.github.rename("acme/app", "acme/moved");
    here.sandbox_of(task["task_id"].text()).write("home/go", "");
    wait::until("it asks for a sign-in", || {
        alice.ok("task_wait", task.clone()).to_string().contains("sign in to Rove again")
    });
    team.sign_in("alice");
    assert_has(&alice.result(&task, "COMPLETED"), json!({"head_matches_verified": true}));
    alice.ok("task_pr_ready", task);

    here.set("team.allowedUserIds", "[]");
    wait::until_has(
        || here.api("task-status").flag("task-id", endless["task_id"].text()).ok(),
        json!({"status": "CANCELLED"}),
    );
}

#[test]
fn a_member_who_loses_a_repository_gets_nothing_more_of_it() {
    let here = Machine::new();
    let (team, _model) = (here.team(), here.sandboxes());
    let mut alice = team.mcp_of("alice");
    let done = start(&mut alice, json!({}));
    let asking =
        alice.start(&format!("run: {}", script::report("blocked", "Private words")), json!({"repo": "acme/app"}));
    alice.wait_for(&done, "COMPLETED");
    alice.wait_for(&asking, "INPUT_REQUIRED");

    // With a token that GitHub no longer takes, nobody can tell.
    team.github.revoke_app();
    alice.fails("task_result", done.clone(), "reauth_required");
    let unsure = alice.ok("task_wait", asking.clone()).to_string();
    assert!(unsure.contains("withheld") && !unsure.contains("Private words"), "{unsure}");

    team.github.shut_out("acme/app", "alice");
    team.sign_in("alice");
    for tool in ["status", "console", "wait", "result", "pr_ready"] {
        alice.fails(&format!("task_{tool}"), done.clone(), "forbidden");
    }
    wait::until_has(
        || here.api("task-status").flag("task-id", asking["task_id"].text()).ok(),
        json!({"status": "CANCELLED"}),
    );
}

#[test]
fn all_members_together_keep_to_the_teams_budget() {
    let here = Machine::new();
    let (team, _model) = (here.team(), here.sandboxes());
    team.github.let_in("acme/app", "bob", true);
    let (mut alice, mut bob) = (team.mcp_of("alice"), team.mcp_of("bob"));
    assert_has(&bob.ok("budget_status", json!({})), json!({"team_budget_usd": 500.0}));
    here.set("budget.teamMonthlyUsd", "15");
    let work = json!({"repo": "acme/app", "instructions": "hold:"});
    let first = json!({"task_id": alice.ok("task_start", work.clone())["task_id"]});
    assert_mentions(bob.fails("task_start", work.clone(), "budget_exceeded"), "budget.teamMonthlyUsd");
    assert_has(&bob.ok("budget_status", json!({})), json!({"remaining_usd": 5.0, "reserved_usd": 0.0}));
    assert_has(&here.api("budget-status").ok(), json!({"remainingUsd": 100.0}));
    alice.ok("task_cancel", first);
    bob.ok("task_start", work);
}
