//! `--publish`, and tasks that begin with a GitHub issue.

use rove_tests::*;

use super::*;

fn on_github() -> (Machine, FakeGithub, Checkout) {
    let here = machine_with_check();
    let github = FakeGithub::start(&here);
    crate::pulls::join(&here, &github, GhBuild::Debian);
    let hosted = github.host("acme/app", &here.repo());
    here.repo().git("config remote.origin.fetch +refs/heads/*:refs/remotes/origin/*");
    (here, github, hosted)
}

#[test]
fn a_published_task_lands_when_github_merges_it_and_only_then_its_dependant_starts() {
    let (here, github, _) = on_github();
    here.repo().commit("unpushed", "mine");
    let task = here.add("--queue --publish --strategy squash", &script::commit("a"));
    let dependant = here.add(format!("--publish --after {task}"), "run: git mv a b && git commit -qm B");

    wait_for_reason(&task, "landing", "is left to GitHub");
    assert_eq!(github.auto_merge(1).as_deref(), Some("SQUASH"));
    assert!(!task.worktree().has("unpushed"));
    wait_for_phase(&dependant, "waiting");
    let merged = github.finish_auto_merge(1);

    wait_until_landed(&here, [&task]);
    assert_has(&task.record(), json!({"landed": {"on": "main", "commit": merged}}));
    wait_for_phase(&dependant, "landing");
    assert!(dependant.worktree().has("b"));
    github.close_pull(2);
    wait_for_reason(&dependant, "stuck", "closed without a merge");
    let digest = here.api("digest").ok();
    assert_has(&digest["landed"], json!({"total": 1, "tasks": [{"taskId": task.id, "commit": merged}]}));
    assert_has(&digest["waiting"]["forPerson"], json!({"total": 1, "tasks": [{"taskId": dependant.id}]}));
}

#[test]
fn a_change_of_roves_own_files_is_published_only_with_approval_and_a_refusal_is_shown() {
    let (here, github, _) = on_github();
    github.set_merge_rules(MergeRules { allows_auto_merge: false, ..MergeRules::default() });
    let task = here.add("--publish", &script::commit(".rove/init.sh"));

    let job = wait_for_reason(&task, "stuck", "only a person may let land");
    assert_eq!(github.pulls(), json!([]));
    here.follow(&job).ok();

    let job = wait_for_reason(&task, "stuck", "Auto merge is not allowed");
    github.set_merge_rules(MergeRules::default());
    here.follow(&job).ok();
    wait_for_phase(&task, "landing");
    assert!(github.auto_merge(1).is_some());
}

#[test]
fn a_pull_request_that_conflicts_or_is_behind_goes_back_to_its_agent_until_a_turn_adds_no_commit() {
    let (here, github, hosted) = on_github();
    let merge = r#"mend: $(echo "$PROMPT" | grep -o 'git merge [0-9a-f]*') -X ours --no-edit; until [ -e "$HOME/go" ]; do sleep 0.1; done; rm "$HOME/go""#;
    let task = here.add("--publish", &format!("{}\n{merge}", script::commit("same")));
    let send_back = |file: Option<&str>, state: Value, turn| {
        wait_for_reason(&task, "landing", "is left to GitHub");
        if let Some(file) = file {
            here.repo().commit(file, "theirs");
            here.repo().git(format!("push -q {hosted} main"));
        }
        github.update_pull(1, &state);
        let prompt = task.prompts(turn).pop().unwrap();
        github.update_pull(1, &json!({"mergeable": "MERGEABLE", "mergeStateStatus": "BLOCKED"}));
        here.write("go", "");
        prompt
    };

    let prompt = send_back(Some("same"), json!({"mergeable": "CONFLICTING"}), 2);
    assert!(prompt.contains("| same\n") && prompt.contains(&here.repo().head()), "{prompt}");
    send_back(Some("other"), json!({"mergeStateStatus": "BEHIND"}), 3);
    send_back(None, json!({"mergeStateStatus": "BEHIND"}), 4);
    wait_for_reason(&task, "landing", "is left to GitHub");
    assert!(task.worktree().has("other"));
    github.update_pull(1, &json!({"mergeStateStatus": "BEHIND"}));

    wait_for_reason(&task, "stuck", "is behind main, and its agent's turn added no commit");
    github.finish_auto_merge(1);
    wait_until_landed(&here, [&task]);
}

#[test]
fn a_pull_request_that_github_will_no_longer_merge_waits_for_a_person() {
    let (here, github, _) = on_github();
    let task = here.add("--publish", &script::commit("a"));
    wait_for_reason(&task, "landing", "is left to GitHub");

    github.update_pull(1, &json!({"autoMergeRequest": null}));

    here.follow(&wait_for_reason(&task, "stuck", "auto-merge was turned off")).ok();
    wait_for_reason(&task, "landing", "is left to GitHub");
    github.finish_auto_merge(1);
    wait_until_landed(&here, [&task]);
}

#[test]
fn publishing_outlasts_an_outage_of_github() {
    let (here, github, _) = on_github();
    let gate = here.gate();
    let task = here.add("--publish", &format!("run: {gate}\n{}", script::commit("a")));
    github.break_path("/graphql");
    gate.open();

    wait_for_reason(&task, "landing", "once GitHub answers again");
    github.mend_paths();

    wait_for_reason(&task, "landing", "is left to GitHub");
}

#[test]
fn an_issue_can_be_queued_and_landed() {
    let (here, github, _) = on_github();
    here.rove("plugin install issues").succeeds();
    github.open_issue("acme/app", "stranger", "It is broken", "Please mend it.");
    let agent = here.write_script("agent", "echo \"$1\" >a; git add a; git commit -qm Mend");
    here.set("engineCommand.scripted", &quote(agent));

    let task = here.task(&here.api("workitem-start --repo . --number 1 --queue --land").ok());

    wait_until_landed(&here, [&task]);
    assert_mentions(here.repo().read("a"), "> Please mend it.");
    assert_has(&task.record(), json!({"title": "It is broken", "linkedWorkItem": {"number": 1}}));
}

#[test]
fn a_remote_that_is_not_on_github_is_refused_before_any_work() {
    let here = machine_with_check();
    here.repo().git(format!("remote add origin {}", here.new_repo("origin", "")));

    let refusal = here.api("add --repo . --queue --publish").prompt("Hello").fails("UNSUPPORTED");

    assert_mentions(&refusal["message"], "is not on GitHub");
}
