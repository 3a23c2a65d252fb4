//! The draft pull request, and the way from there to a merge.

use rove_tests::*;

use super::*;

with_each_gh!(a_merge_needs_the_policy_a_ready_pull_request_and_the_verified_head);

fn a_merge_needs_the_policy_a_ready_pull_request_and_the_verified_head(build: GhBuild) {
    let (here, _, mut mcp) = delegating();
    let (github, hosted) = on_github(&here, build);
    let instructions = format!("run: {}", script::report("blocked", "Go on?"));
    let task = mcp.start(
        &instructions,
        json!({"merge_policy": "agent_merge", "title": "Greet", "verification_commands": ["test -f a.txt"]}),
    );
    let (url, branch) = ("https://github.com/acme/app/pull/1", format!("agent/task-{}", task["task_id"].text()));
    assert_eq!(mcp.wait_for(&task, "INPUT_REQUIRED")["events"].row("type", "draft_pr_created")["message"], url);
    assert_has(
        &github.pulls(),
        json!([{"isDraft": true, "title": "Greet", "headRefName": branch, "baseRefName": "main"}]),
    );
    assert_has(&mcp.ok("task_status", task.clone()), json!({"draft_pr_url": url}));
    mcp.fails("task_pr_ready", task.clone(), "not_ready");
    github.update_pull(1, &json!({"body": format!("A person's words\n{}", github.pulls()[0]["body"].text())}));

    mcp.ok("task_answer", with(&task, json!({"answer": work("a.txt")})));
    let result = mcp.result(&task, "COMPLETED");
    assert_has(
        &result,
        json!({"pr": {"url": url, "draft": true, "merged": false}, "head_matches_verified": true, "warnings": []}),
    );
    let body = github.pulls()[0]["body"].text().to_owned();
    assert!(
        body.starts_with("A person's words")
            && body.contains("    Wrote a.txt")
            && !body.contains("at work")
            && !body.contains('$'),
        "{body}"
    );

    assert_mentions(mcp.fails("task_pr_merge", task.clone(), "conflict"), "draft");
    for _ in 0..2 {
        assert_has(&mcp.ok("task_pr_ready", task.clone()), json!({"pr": {"draft": false}}));
    }
    let head = result["head_sha"].text();
    let later = hosted.git(format!("commit-tree -p {head} -m Later {head}^{{tree}}"));
    hosted.git(format!("update-ref refs/heads/{branch} {later}"));
    assert_has(&mcp.ok("task_result", task.clone()), json!({"head_matches_verified": false}));
    mcp.fails("task_pr_merge", task.clone(), "head_moved");
    hosted.git(format!("update-ref refs/heads/{branch} {head}"));
    github.update_pull(1, &json!({"protection": "At least 1 approving review is required"}));
    assert_mentions(mcp.fails("task_pr_merge", task.clone(), "merge_blocked"), "approving review");
    github.update_pull(1, &json!({"protection": null}));
    let run = |name, conclusion| json!({"name": name, "conclusion": conclusion});
    let mut runs = vec![run("lint", "SUCCESS")];
    for conclusion in ["FAILURE", "CANCELLED"] {
        runs.push(run("slow tests", conclusion));
        github.update_pull(1, &json!({"checks": runs}));
        assert_mentions(mcp.fails("task_pr_merge", task.clone(), "merge_blocked"), "slow tests");
    }
    runs.push(run("slow tests", "SUCCESS"));
    github.update_pull(1, &json!({"checks": runs}));

    let merged = mcp.ok("task_pr_merge", with(&task, json!({"delete_branch": true})));
    assert_has(&merged, json!({"pr": {"merged": true}, "merge_commit_sha": hosted.head(), "branch_deleted": true}));
    assert_eq!((hosted.git("show main:a.txt").as_str(), hosted.branches()), ("hello", vec!["main".to_owned()]));
    assert_eq!(mcp.ok("task_pr_merge", with(&task, json!({"delete_branch": true}))), merged);

    let reviewed = mcp.start(&work("b.txt"), json!({}));
    mcp.wait_for(&reviewed, "COMPLETED");
    mcp.ok("task_pr_ready", reviewed.clone());
    mcp.fails("task_pr_merge", reviewed.clone(), "forbidden");
    github.break_path("/repos/acme/app/pulls/2");
    mcp.fails("task_pr_ready", reviewed.clone(), "upstream_unavailable");
    assert_has(&mcp.ok("task_result", reviewed.clone()), json!({"pr": {"draft": null}, "head_matches_verified": null}));
    github.revoke(&here.gh("auth token").succeeds());
    mcp.fails("task_pr_ready", task, "reauth_required");
}

#[test]
fn a_secret_is_never_pushed_even_if_a_later_commit_takes_it_out() {
    let (here, _, mut mcp) = delegating();
    let (_github, hosted) = on_github(&here, GhBuild::Newest);
    let leak = "echo '* -diff' >.gitattributes; echo AKIA$(printf %016d 7) >key.txt; git add -A; git commit -qm Key; git rm -q key.txt";
    let task = mcp.start(&format!("run: {leak}\n{}", work("a.txt")), json!({}));
    let result = mcp.result(&task, "FAILED");
    assert_has(&result, json!({"error": {"reason": "secret_found"}, "head_matches_verified": false}));
    assert_mentions(&result["error"]["message"], "an AWS key, in key.txt");
    assert_eq!(hosted.git(format!("rev-list --count main..{}", result["branch"].text())), "1");
    as_task(&here, &task).api("publish").fails("SECRET_FOUND");
    assert_eq!(here.audited("push_refused").items().len(), 2);

    let clean = here.add("--workspace sandbox", &script::commit("b.txt"));
    clean.wait_for_turns(1);
    assert_has(&clean.api("publish").ok(), json!({"pushed": true, "pr": {}}));
}

#[test]
fn a_repository_without_drafts_fails_the_task_unless_the_settings_allow_another_kind() {
    let (here, _, mut mcp) = delegating();
    let (github, _) = on_github(&here, GhBuild::Newest);
    github.refuse_drafts();
    let refused = mcp.start(&work("a.txt"), json!({}));
    assert_has(&mcp.result(&refused, "FAILED"), json!({"error": {"reason": "draft_pr_unsupported"}}));
    assert!(as_task(&here, &refused).diary("start").is_empty());

    here.set("delegation.draftFallback", "ready");
    let task = mcp.start(&work("a.txt"), json!({"merge_policy": "agent_merge"}));
    assert_mentions(&mcp.result(&task, "COMPLETED")["warnings"], "draft_pr_unavailable");
    assert_has(&github.pulls(), json!([{"title": "[WIP] Write a.txt", "isDraft": false}]));
    mcp.fails("task_pr_merge", task.clone(), "conflict");
    mcp.ok("task_pr_ready", task.clone());
    mcp.ok("task_pr_merge", with(&task, json!({"merge_method": "merge"})));
    assert_has(&github.pulls(), json!([{"title": "Write a.txt", "state": "MERGED"}]));
}

#[test]
fn whatever_the_child_does_to_its_branch_its_work_is_pushed_or_named() {
    let (here, _, mut mcp) = delegating();
    let (_github, hosted) = on_github(&here, GhBuild::Newest);
    here.set("budget.maxConcurrentTasks", "9");
    let commit = |file| format!("echo hello >{file} && git add {file} && git commit -qm Work");
    let cases = [
        (format!("{} --amend", commit("a")), "a", None),
        (format!("{} && git checkout -qb other HEAD~1 && {}", commit("b"), commit("a")), "a", Some("left its branch")),
        (
            format!("git checkout -qb other && {} && git checkout -q - && {}", commit("b"), commit("a")),
            "a",
            Some("on another branch"),
        ),
        (
            format!(
                "git init -q sub && git -C sub -c user.name=a -c user.email=a commit -q --allow-empty -m a && {}",
                commit("a")
            ),
            "a sub",
            Some("another git repository"),
        ),
        ("true".to_owned(), "", Some("changed nothing")),
    ];
    let tasks = cases
        .each_ref()
        .map(|(steps, ..)| mcp.start(&format!("run: {steps} && {}", script::report("done", "Done")), json!({})));
    for (task, (steps, files, warning)) in tasks.iter().zip(cases) {
        let result = mcp.result(task, "COMPLETED");
        assert_eq!(
            hosted.git(format!("diff --name-only main {}", result["branch"].text())).replace('\n', " "),
            files,
            "{steps}"
        );
        assert_eq!(result["warnings"].items().len(), warning.iter().count(), "{steps}: {result}");
        assert_mentions(&result["warnings"], warning.unwrap_or_default());
        assert_eq!(result["next_steps"].to_string().contains("task_pr_ready"), !files.is_empty());
    }
    let signed = format!(
        "run: git commit --allow-empty -qm Work --author 'AKIA{} <a@b>' && {}",
        "B".repeat(16),
        script::report("done", "Done")
    );
    let task = mcp.start(&signed, json!({}));
    let result = mcp.result(&task, "FAILED");
    assert_mentions(&result["error"]["message"], &format!("the commit {}", &result["head_sha"].text()[..7]));
}
