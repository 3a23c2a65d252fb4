//! Picking the best attempt by test, and knowing of conflicts early.

use rove_tests::*;

#[test]
fn a_round_is_tested_on_its_own_machines_and_ranked() {
    let [here, ..] = Machine::trio();
    let round = here.api("add --machine auto --repo . --count 5 --prompt Hello").ok();
    let tasks: Vec<_> = round["tasks"].items().iter().map(|row| here.task(row)).collect();
    let work = |task: &Task, text: &str| {
        task.run_inside(&format!("printf '{text}' > a.txt; git add .; git commit -qm A")).exits(0)
    };
    work(&tasks[0], "bad");
    work(&tasks[1], "long\\nand\\nwinding");
    work(&tasks[3], "short");
    tasks[4].api("remove-worktree").ok();

    let verify = here.api("verify").flag("group", round["groupId"].text()).flag("command", "echo out; echo err >&2");
    let results = verify.flag("command", "! grep -s bad a.txt || exit 7").ok()["results"].take();

    assert_eq!(results.each("taskId"), [3, 1, 0, 2, 4].map(|index| tasks[index].id.as_str()));
    assert_has(&results[0], json!({"passed": true, "dirty": false, "ahead": 1, "tail": ["out", "err"]}));
    assert_has(&results[2], json!({"passed": false, "exitCode": 7, "tail": ["out", "err", "bad"]}));
    assert!(results[4]["passed"].is_null() && results[4]["error"].is_string());
    assert_has(&tasks[3].collect()["verdict"], json!({"passed": true, "commit": results[0]["commit"], "stale": false}));
    tasks[0].api("land --here --verified").fails("NOT_VERIFIED");
    work(&tasks[1], "changed");
    assert_eq!(tasks[1].collect()["verdict"]["stale"], true);
    tasks[1].api("land --here --verified").fails("NOT_VERIFIED");
    tasks[3].api("land --here --verified --delete-branch").ok();
    assert_eq!(here.repo().read("a.txt"), "short");
}

#[test]
fn only_a_commit_that_was_tested_by_itself_counts_as_verified() {
    let here = Machine::new();
    let task = here.bare_task("Work");
    let verify = |line: &str| task.api("verify").flag("command", line).ok()["results"][0].take();
    task.worktree().commit("a.txt", "Half");
    assert_eq!(task.api("land --verified --dry-run").ok()["refusal"], "NOT_VERIFIED");

    assert_has(&verify("echo rest >> a.txt"), json!({"passed": true, "dirty": true}));
    task.api("land --verified").fails("NOT_VERIFIED");
    task.worktree().commit("a.txt", "Whole");
    verify("touch report.xml");

    task.api("land --verified").ok();
}

#[test]
fn tasks_that_pass_alone_and_fail_together_do_not_both_land_as_verified() {
    let here = Machine::new();
    let (remover, user) = (here.bare_task("Remover"), here.bare_task("User"));
    remover.worktree().git("rm --quiet README.md");
    remover.worktree().git("commit --quiet -m Remove");
    user.worktree().commit("needs-readme", "");
    let verify = |task: &Task| {
        task.api("verify --command 'test ! -e needs-readme || test -e README.md'").ok()["results"][0].take()
    };
    for task in [&remover, &user] {
        let trial = verify(task);
        assert_eq!((&trial["passed"], trial.get("stale")), (&json!(true), None));
    }
    remover.api("land --verified").ok();

    assert_has(&remover.collect()["verdict"], json!({"stale": false}));
    assert_has(&user.collect()["verdict"], json!({"passed": true, "stale": true}));
    assert_has(&verify(&user), json!({"passed": true, "stale": true}));
    here.follow(&user.api("land --verified").fails("NOT_VERIFIED")).ok();
    user.api("land --verified").fails("NOT_VERIFIED");
    assert_has(&verify(&user), json!({"passed": false}));

    user.worktree().commit("README.md", "Back");
    verify(&user);
    here.repo().git("commit --quiet --allow-empty -m 'No file changes'");
    user.api("land --verified").ok();
}

#[test]
fn a_verified_merge_that_a_hook_changes_is_taken_back() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), here.bare_task("Work"));
    task.worktree().commit("a.txt", "Work");
    task.api("verify --command true").ok();
    let head = repo.head();
    repo.write("mine.txt", "precious");
    repo.write_script(".git/hooks/pre-commit", "git add --all");

    assert_has(&task.api("land --verified --strategy squash").fails("NOT_VERIFIED"), json!({"files": ["mine.txt"]}));

    assert_eq!((repo.head(), repo.status().as_str()), (head, "?? mine.txt"));
    assert_eq!((repo.read("mine.txt").as_str(), task.record().get("landed")), ("precious", None));
}

#[test]
fn a_verdict_tells_of_files_that_differ_from_those_that_would_land() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "generated.txt\n");
    let task = here.bare_task("Work");
    let verify = || task.api("verify --command true").ok()["results"][0].take();
    task.worktree().commit("hidden/a.txt", "Work");
    task.worktree().write("generated.txt", "By hand");
    assert_mentions(&verify()["warnings"], "would not land: generated.txt");

    task.worktree().git("sparse-checkout set src");

    let trial = verify();
    assert_has(&trial, json!({"passed": true, "dirty": true}));
    assert_mentions(&trial["warnings"], "hidden/a.txt");
    task.api("land --verified").fails("NOT_VERIFIED");
}

#[test]
fn an_attempt_that_changes_nothing_never_wins() {
    let here = Machine::new();
    let (group, round) = here.round("--count 2", "Say hello");
    for task in &round {
        task.worktree().commit("a.txt", "Work");
    }
    round[0].worktree().git("revert --no-edit HEAD");

    for command in ["true", "test ! -e a.txt"] {
        let results = here.api(format!("verify --group {group}")).flag("command", command).ok()["results"].take();
        assert_eq!(results.each("taskId"), [&round[1].id, &round[0].id]);
    }
    round[0].wait_for_turns(1);
    round[0].api("land").fails("EMPTY_BRANCH");
}

#[test]
fn a_test_that_hangs_or_floods_is_cut_off_with_all_that_it_started() {
    let here = Machine::new();
    let task = here.bare_task("Work");

    let hung = task.api("verify --timeout 3000 --command 'sleep 600 & echo $!; wait'").ok()["results"][0].take();
    let flood = task.api("verify --command 'seq 300000'").ok()["results"][0]["tail"].take();

    assert_has(&hung, json!({"passed": false, "timedOut": true}));
    wait::until("the child is gone", || !process::is_alive(hung["tail"][0].text().parse().unwrap()));
    assert_eq!((flood.items().len(), flood[39].text()), (40, "300000"));
    here.api("verify --command true").fails("MISSING_FLAG");
}

#[test]
fn conflicts_are_named_without_touching_a_checkout() {
    let here = Machine::new();
    let (clashing, clean) = (here.bare_task("Clashing"), here.bare_task("Clean"));
    clashing.worktree().commit("a.txt", "Mine");
    clean.worktree().commit("b.txt", "Mine");
    here.repo().commit("a.txt", "Theirs");
    here.repo().write("unsaved.txt", "");

    let attempts = here.api(format!("collect --conflicts --task-ids {clashing},{clean}")).ok()["tasks"].take();

    assert_has(&attempts, json!([{"conflicts": ["a.txt"]}, {"conflicts": []}]));
    assert_has(&clashing.api("land --dry-run").ok(), json!({"refusal": "LAND_CONFLICT", "conflicts": ["a.txt"]}));
    assert_eq!((clashing.worktree().status(), clean.collect().get("conflicts")), (String::new(), None));
}

#[test]
fn an_edit_that_the_index_hides_makes_a_verdict_dirty() {
    let here = Machine::new();
    let task = here.bare_task("Hidden");
    task.worktree().git("update-index --assume-unchanged README.md");
    task.worktree().write("README.md", "fix");
    assert_has(
        &task.api("verify --command 'grep fix README.md'").ok()["results"],
        json!([{"passed": true, "dirty": true}]),
    );
}
