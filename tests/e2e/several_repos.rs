//! One task over several repositories.

use rove_tests::*;

/// A task in `app` and `lib`, with its two worktrees.
fn pair(here: &Machine, flags: &str) -> (Task, Checkout, Checkout) {
    here.new_repo("lib", "");
    let task = here.add(format!("--repo ../lib {flags}"), "Say hello");
    task.wait_for_state("turn_complete");
    let extra = here.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    let own = task.worktree();
    (task, own, extra)
}

#[test]
fn each_repository_gets_a_worktree_and_the_engine_is_told_of_them() {
    let here = Machine::new();
    let twin = here.new_repo("other/lib", "");
    twin.git("branch say-hello");
    twin.git("branch old");
    twin.commit("new.txt", "New");

    let (task, own, _) = pair(&here, "--repo ../other/lib --base-for lib-2=old");

    assert_eq!(task.record()["repoCount"], 3);
    let record = task.record();
    assert_eq!(record["extraRepos"].each("name"), ["lib", "lib-2"]);
    assert_has(&record["extraRepos"], json!([{"branch": "say-hello"}, {"branch": "say-hello-2", "baseRef": "old"}]));
    let (environment, path) = (task.launch()["env"].take(), record["extraRepos"][1]["worktreePath"].text());
    assert_eq!(environment["ROVE_REPO_LIB_2"], path);
    let listed: Value = environment["ROVE_TASK_REPOS"].text().parse().unwrap();
    assert_has(
        &listed,
        json!([{"name": "app", "path": own.path, "primary": true}, {"primary": false}, {"path": path}]),
    );
    assert_mentions(&task.prompts(1)[0], path);
    assert_eq!(record["prompt"], "Say hello");
    assert_eq!(task.collect()["repos"].each("name"), ["app", "lib", "lib-2"]);
    assert_eq!(here.api("list").ok()["tasks"].items().len(), 2, "only the first becomes a project");
    assert_eq!(task.dispatch("--repo .").launch()["env"].get("ROVE_REPO_LIB"), None);
}

#[test]
fn a_failure_in_one_repository_leaves_nothing_in_any() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    lib.write("src/a.txt", "");
    let add = |flags: &str| here.api("add --worktree-only --repo .").words(flags);

    add("--repo ../lib --repo ../lib/src").fails("REPO_DUPLICATE");
    add("--repo /").fails("NOT_A_GIT_REPO");
    add(&"--repo ../lib ".repeat(8)).fails("TOO_MANY_REPOS");
    add("--repo ../lib --base-for nope=main").fails("BAD_FLAG");
    add("--repo ../lib --base-for lib=nope").fails("BAD_REF");
    add("--repo ../lib --machine auto").fails("REMOTE_EXTRA_UNSUPPORTED");
    lib.write_script(".git/hooks/post-checkout", "echo no room >&2; exit 1");
    assert_mentions(add("--repo ../lib").fails("GIT_COMMAND_FAILED"), "no room");

    here.assert_untouched();
    assert_eq!((lib.branches(), lib.worktree_count()), (vec!["main".to_owned()], 1));
}

#[test]
fn land_stops_at_a_conflict_and_goes_on_once_that_is_resolved() {
    let here = Machine::new();
    let (task, own, extra) = pair(&here, "");
    let lib = here.checkout("lib");
    own.commit("a.txt", "Mine");
    extra.commit("b.txt", "Mine");
    lib.commit("b.txt", "Theirs");
    lib.write("b.txt", "Unsaved");
    let refused = task.api("land").fails("MAIN_CHECKOUT_DIRTY");
    assert_has(&refused, json!({"failedRepo": "lib", "repos": [{"status": "pending"}, {"status": "refused"}]}));
    assert!(!here.repo().has("a.txt"));
    lib.git("restore b.txt");
    let probe = json!({"refusal": "LAND_CONFLICT", "repos": [{"status": "ready"}, {"status": "refused", "conflicts": ["b.txt"]}]});
    assert_has(&task.api("land --dry-run").ok(), probe);

    let stopped = task.api("land").fails("LAND_CONFLICT");

    assert_has(
        &stopped,
        json!({"failedRepo": "lib", "repos": [{"status": "landed", "ahead": 1}, {"status": "conflict"}]}),
    );
    assert!(here.repo().has("a.txt") && own.exists() && lib.status().is_empty());
    let conflict = task.api("sync").fails("SYNC_CONFLICT");
    assert_has(&conflict, json!({"failedRepo": "lib", "files": ["b.txt"], "repos": [{"ok": true}, {"ok": false}]}));
    extra.commit("b.txt", "Both");
    let landed = task.api("land --delete-branch").ok();
    assert_has(&landed, json!({"worktree": {"removed": true}, "repos": [{"status": "skipped"}, {"status": "landed"}]}));
    assert!(lib.read("b.txt") == "Both" && !own.exists() && !extra.exists());
    assert_eq!([lib.branches(), here.repo().branches()], [["main"], ["main"]]);
}

#[test]
fn one_repository_can_land_by_itself() {
    let here = Machine::new();
    let (task, own, extra) = pair(&here, "");
    own.commit("a.txt", "Mine");
    extra.commit("b.txt", "Mine");
    task.api("land --repo nope").fails("UNKNOWN_REPO");

    assert_eq!(task.api("land --repo app").ok()["worktree"]["removed"], false);
    own.commit("c.txt", "More");
    task.api("land --repo lib --delete-branch").ok();

    assert!(own.exists() && !extra.exists());
    assert_eq!(task.record().get("landed"), None, "c.txt has not landed");
    task.api("ensure-worktree").ok();
    assert_eq!(task.api("land").ok()["repos"].each("status"), ["landed", "skipped"]);
    assert_has(&task.record(), json!({"landed": {"on": "main"}}));
}

#[test]
fn repositories_land_as_verified_only_as_they_were_tested_together() {
    let here = Machine::new();
    let (task, _, extra) = pair(&here, "");
    extra.commit("b.txt", "Mine");
    task.api("verify --command true").ok();
    here.repo().commit("later.txt", "Theirs");

    let attempts = json!([{"taskId": task.id, "verdict": {"stale": true}}]);
    assert_has(&here.api("collect --repo ../lib").ok()["tasks"], attempts);
    let refusal = task.api("land --verified").fails("NOT_VERIFIED");
    assert_has(&refusal, json!({"failedRepo": "app"}));

    here.follow(&refusal).ok();
    task.api("verify --command true").ok();
    assert_eq!(task.api("land --verified").ok()["repos"].each("status"), ["skipped", "landed"]);
}

#[test]
fn the_diff_covers_every_repository_and_none_lands_unseen() {
    let here = Machine::new();
    let (task, own, extra) = pair(&here, "");
    let first = own.commit("a.txt", "Mine");
    let second = extra.commit("b.txt", "Mine");

    let repos = json!([{"tip": first, "files": [{"path": "a.txt"}]}, {"tip": second, "files": [{"path": "b.txt"}]}]);
    assert_has(&task.api("worktree-diff").ok(), json!({"files": [{"path": "a.txt"}], "repos": repos}));
    assert_has(&task.api("land").flag("expect-tip", &first).fails("HEAD_MOVED"), json!({"failedRepo": "lib"}));
    assert!(!here.repo().has("a.txt"));

    here.checkout("lib").git("branch release");
    task.api("update --base-branch release --repo lib").ok();
    let refusal = task.api("land").fails("BASE_MISMATCH");
    here.follow(&refusal).ok();
    task.api("land").flag("expect-tip", &first).ok();
    assert_eq!(here.checkout("lib").git("show release:b.txt"), "Mine");
    assert!(here.repo().has("a.txt") && !here.checkout("lib").has("b.txt"));
}

#[test]
fn delete_answers_for_every_worktree_also_on_another_machine() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let lib = far.new_repo("lib", "");
    let task =
        here.task(&here.api(format!("add --machine b --repo {} --repo {lib} --start", far.repo())).ok()).on(&far);
    let extra = far.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    task.worktree().write("one.txt", "Work");
    extra.write("two.txt", "Work");

    let refusal = task.api("delete").fails("DIRTY_WORKTREE");
    assert!(["one.txt", "two.txt"].iter().all(|file| refusal["message"].text().contains(file)), "{refusal}");
    let reply = task.api("delete --force --delete-branch").ok();

    assert_has(
        &reply,
        json!({"status": "removed", "branch": {"deleted": true}, "otherBranches": [{"repo": "lib", "deleted": true}]}),
    );
    assert_eq!(
        lib.git(format!("show {}:two.txt", lib.git("for-each-ref --format=%(refname) refs/rove/salvage"))),
        "Work"
    );
}

#[test]
fn the_real_engines_can_commit_in_the_other_repository() {
    let here = Machine::new();
    here.real_engines();
    here.set("codex.allowGitWrites", "true");
    here.new_repo("lib", "");
    let work = r#"run: cd "$ROVE_REPO_LIB" && echo hi > b.txt && git add b.txt && git commit --quiet -m B"#;

    let (group, _) = here.round("--repo ../lib --agents claude,codex", work);

    here.api(format!("watch --group {group} --every --until turn_complete --timeout 50000")).succeeds();
    let attempt = json!({"repos": [{"base": {"ahead": 0}}, {"base": {"ahead": 1}}]});
    assert_has(&here.api(format!("collect --group {group}")).ok()["tasks"], json!([attempt, attempt]));
}

#[test]
fn verify_and_publish_count_the_work_in_every_repository() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    lib.git("clone --quiet --bare . ../lib.git");
    lib.git(format!("remote add origin {}", here.checkout("lib.git")));
    let task = here.task(&here.api(format!("add --repo . --repo {lib} --worktree-only --title Both")).ok());
    here.checkout(task.record()["extraRepos"][0]["worktreePath"].text()).commit("a.txt", "One\nTwo\n");

    let size = json!({"ahead": 1, "diff": {"files": 1, "insertions": 2}});
    assert_has(&task.api("verify --command true").ok()["results"][0], size);
    assert_has(&task.api("publish").ok(), json!({"pushed": true, "repos": [{"name": "lib", "branch": "both"}]}));
    assert_eq!(here.checkout("lib.git").branches(), ["both", "main"]);
}
