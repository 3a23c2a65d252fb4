//! `publish`, `pr-attach`, and the `land` of a remote task.

use rove_tests::*;

const ORIGIN: &str = "https://github.com/acme/app.git";

/// A machine whose repository is on the fake GitHub, and the repository there.
fn hosted(build: GhBuild) -> (Machine, FakeGithub, Checkout) {
    let here = Machine::new();
    let github = FakeGithub::start(&here);
    here.use_github(&github, build);
    let origin = github.host("acme/app", &here.repo());
    here.repo().git(format!("remote add --fetch origin {ORIGIN}"));
    (here, github, origin)
}

fn pull_url(number: u32) -> String {
    format!("https://github.com/acme/app/pull/{number}")
}

with_each_gh!(
    publish_opens_one_pull_request_and_attaches_it,
    a_remote_task_lands_as_a_pull_request_of_the_synced_account,
    a_task_attaches_a_number_to_itself,
    a_fork_gets_the_branch_and_its_upstream_the_pull_request,
);

fn publish_opens_one_pull_request_and_attaches_it(build: GhBuild) {
    let (here, github, origin) = hosted(build);
    here.sign_in(&github, "octo");
    let task = here.bare_task("Tidy up");
    github.open_pull("acme/app", "stranger", &task.branch());

    let empty = task.api("publish").ok();
    assert_has(&empty, json!({"pushed": true, "pr": null}));
    assert_mentions(&empty["prError"], "no commits");

    task.worktree().commit("a.txt", "a");
    let expected = json!({"branch": task.branch(), "pushed": true, "pr": {"url": pull_url(2)}});
    assert_eq!(task.api("publish").ok(), expected);
    let opened = json!({"title": "Write a.txt", "headRefName": task.branch(), "baseRefName": "main"});
    assert_has(&github.pulls(), json!([{}, opened]));

    let tip = task.worktree().commit("b.txt", "b");
    task.worktree().write("unsaved.txt", "c");
    let again = task.api("publish").ok();
    assert_has(&again, expected);
    assert_mentions(&again["warnings"], "uncommitted");
    assert_eq!(origin.git(format!("rev-parse {}", task.branch())), tip);
    assert_eq!(github.pulls().items().len(), 2);
    assert_has(&here.listed("--fields kind,sessionPrs"), json!([{"sessionPrs": [{"url": pull_url(2)}]}]));
}

fn a_remote_task_lands_as_a_pull_request_of_the_synced_account(build: GhBuild) {
    let (here, github, origin) = hosted(build);
    let far = here.neighbour("far");
    far.use_github(&github, build);
    far.repo().git(format!("remote set-url origin {ORIGIN}"));
    here.rove("machine add far --via").args([far.entry_command()]).succeeds();
    let task = here.task(&here.add_call_on(&far).words("--title Both --start").ok()).on(&far);
    task.worktree().commit("a.txt", "a");
    let tip = task.worktree().commit("b.txt", "b");
    assert_has(&task.api("land").fails("PUSH_FAILED"), json!({"machine": "far"}));

    here.sign_in(&github, "octo");
    here.api("github-sync --to far").ok();
    assert_has(&task.api("land").ok(), json!({"pushed": true, "pr": {"url": pull_url(1)}}));

    let opened = json!({"title": "Both", "body": "- Write a.txt\n- Write b.txt\n", "author": {"login": "octo"}});
    assert_has(&github.pulls(), json!([opened]));
    assert_eq!(origin.git(format!("rev-parse {}", task.branch())), tip);
    assert!(task.worktree().exists() && !far.repo().has("a.txt"));

    // A number is one of the caller's repository, not of the task's.
    let other = here.new_repo("other", "");
    other.git("remote add origin https://github.com/acme/other");
    let url = github.open_pull("acme/other", "acme", "fix");
    assert_has(&task.api("pr-attach --url 2").cwd(&other.path).ok(), json!({"url": url}));
    assert_has(&here.listed(""), json!([{"sessionPrs": [{"url": pull_url(1)}, {"url": url}]}]));
}

fn a_task_attaches_a_number_to_itself(build: GhBuild) {
    let (here, github, _origin) = hosted(build);
    here.sign_in(&github, "octo");
    let url = github.open_pull("acme/app", "acme", "by-hand");
    let task = here.task_at_rest();

    assert_eq!(task.run_inside("rove api pr-attach --url 1").ok(), json!({"taskId": task.id, "url": url}));
    assert_mentions(&task.api("pr-attach --url 9").fails("BAD_FLAG")["message"], "no pull request 9");
}

fn a_fork_gets_the_branch_and_its_upstream_the_pull_request(build: GhBuild) {
    let (here, github, origin) = hosted(build);
    here.sign_in(&github, "octo");
    let fork = github.host("octo/app", &here.repo());
    here.repo().git("remote add mine https://github.com/octo/app");
    origin.git("branch release");
    here.repo().git("fetch --quiet origin");
    let task = here.task(&here.api("add --repo . --worktree-only --base-branch origin/release").ok());
    task.worktree().commit("a.txt", "a");

    assert_has(&task.api("publish --remote mine").ok(), json!({"pr": {"url": pull_url(1)}}));

    assert_has(&github.pulls(), json!([{"headRepositoryOwner": {"login": "octo"}, "baseRefName": "release"}]));
    assert!(fork.branches().contains(&task.branch()) && !origin.branches().contains(&task.branch()));
}

#[test]
fn the_push_stands_when_there_can_be_no_pull_request() {
    let (here, github, origin) = hosted(GhBuild::Newest);
    here.repo().git(format!("remote add disk {origin}"));
    here.repo().git(format!("remote set-url origin https://x:{}@github.com/acme/app", github.token_for("octo")));
    let task = here.bare_task("Work");

    for (remote, reason) in [("disk", "not on GitHub"), ("origin", "gh auth login")] {
        let tip = task.worktree().commit(remote, "text");
        let reply = task.api("publish").flag("remote", remote).ok();
        assert_has(&reply, json!({"pushed": true, "pr": null}));
        assert_mentions(&reply["prError"], reason);
        assert_eq!(origin.git(format!("rev-parse {}", task.branch())), tip);
    }
    assert_eq!(task.record().get("sessionPrs"), None);
}

#[test]
fn a_branch_that_tracks_a_fork_goes_there_and_any_other_to_origin() {
    let (here, github, origin) = hosted(GhBuild::Newest);
    here.sign_in(&github, "octo");
    let (repo, fork, url) = (here.repo(), github.host("guest/app", &here.repo()), "https://github.com/guest/app.git");
    repo.git(format!("remote add guest {url}"));
    let publish = |branch: &str, remote: &str, tracked: &str, flags: &str| {
        let task =
            here.task(&here.api(format!("add --repo . --worktree-only --title Work --branch {branch} {flags}")).ok());
        repo.git(format!("config branch.{branch}.remote {remote}"));
        repo.git(format!("config branch.{branch}.merge refs/heads/{tracked}"));
        match flags.is_empty() {
            true => drop(task.worktree().commit("a.txt", branch)),
            false => drop(task.run_inside("echo a >a.txt && git add a.txt && git commit -qm Work").succeeds()),
        }
        (task.api("publish").ok(), repo.git(format!("rev-parse {branch}")), task)
    };
    here.set("sandbox.cgroup", "off");
    for (branch, remote, tracked, flags) in
        [("typo", "guest", "typo", ""), ("pr-2", url, "theirs", ""), ("boxed", "guest", "boxed", "--workspace sandbox")]
    {
        let pull = github.open_pull("acme/app", "guest", tracked);
        let (published, tip, task) = publish(branch, remote, tracked, flags);
        assert_has(&published, json!({"pr": {"url": pull}, "pushedTo": format!("{remote} {tracked}")}));
        assert_eq!((fork.git(format!("rev-parse {tracked}")), origin.branches()), (tip, vec!["main".to_owned()]));
        task.api("publish --remote origin").ok();
        origin.git(format!("branch -D {branch}"));
        assert_eq!(repo.git(format!("config branch.{branch}.remote")), remote);
    }

    // It only follows the base that it was cut from.
    let (_, tip, _) = publish("mine", "guest", "main", "");
    assert_eq!((origin.git("rev-parse mine"), fork.git("rev-parse main")), (tip, repo.head()));
    repo.git("config branch.chosen.pushRemote origin");
    for (branch, tracked) in [("fix-1", "release"), ("fix-2", "release/2.1"), ("fix-3", "master"), ("chosen", "chosen")]
    {
        let (_, tip, _) = publish(branch, "guest", tracked, "");
        assert_eq!(origin.git(format!("rev-parse {branch}")), tip);
        assert!(!fork.branches().iter().any(|name| name == tracked));
    }
}

#[test]
fn a_pull_request_follows_a_base_that_has_been_renamed() {
    let (here, github, origin) = hosted(GhBuild::Newest);
    here.sign_in(&github, "octo");
    here.repo().git("branch next");
    let task = here.task(&here.api("add --repo . --worktree-only --title Work --base-branch next").ok());
    task.worktree().commit("a.txt", "a");
    here.repo().git("branch -m next release");
    origin.git("branch release main");
    here.repo().git("fetch --quiet origin");
    task.api("publish").ok();
    assert_has(&github.pulls(), json!([{"baseRefName": "release"}]));
}

#[test]
fn commits_that_were_carried_to_another_machine_are_not_published_unasked() {
    let (here, github, origin) = hosted(GhBuild::Newest);
    let far = here.neighbour("far");
    far.use_github(&github, GhBuild::Newest);
    far.repo().git(format!("remote set-url origin {ORIGIN}"));
    for machine in [&here, &far] {
        machine.sign_in(&github, "octo");
    }
    here.rove("machine add far --via").args([far.entry_command()]).succeeds();
    here.repo().commit("private.txt", "private");
    far.rove("add").succeeds();
    let task = here.task(&here.api("add --machine far --engine-there --repo . --title Work --start").ok()).on(&far);
    assert!(task.worktree().has("private.txt"));
    task.worktree().commit("a.txt", "a");
    for verb in ["publish", "land"] {
        task.api(verb).fails("UNPUSHED_BASE");
    }
    assert_eq!(origin.branches(), ["main"]);

    let local = here.bare_task("Local");
    local.worktree().commit("b.txt", "b");
    assert_mentions(&local.api("publish").ok()["warnings"], "1 commit(s) of the base");
    assert_eq!(task.api("publish").ok().get("warnings"), None);
}

#[test]
fn a_failed_push_forces_nothing_and_shows_no_credentials() {
    let (here, _github, origin) = hosted(GhBuild::Newest);
    here.repo().git(format!("remote add disk {origin}"));
    let task = here.bare_task("Work");
    let pushed = task.worktree().commit("a.txt", "a");
    task.api("publish --remote disk").ok();
    task.worktree().git("commit --quiet --amend -m Rewritten");
    assert_mentions(&task.api("publish --remote disk").fails("PUSH_FAILED")["message"], "rejected");
    assert_eq!(origin.git(format!("rev-parse {}", task.branch())), pushed);

    // Git names the user when it asks for a password, and a token often stands there.
    let url = "https://made-up-secret@github.com/acme/app";
    here.repo().git(format!("remote set-url origin {url}"));
    for remote in ["origin", url] {
        let error = task.api("publish").flag("remote", remote).fails("PUSH_FAILED").to_string();
        assert_mentions(&error, "https://github.com");
        assert!(!error.contains("made-up-secret"), "{error}");
    }
}

#[test]
fn publish_needs_a_worktree_of_the_tasks_own() {
    let here = Machine::new();
    let task = here.bare_task("Work");
    task.worktree().commit("a.txt", "a");
    task.api("land").ok();
    task.api("publish").fails("NO_WORKTREE");
    let main = here.api("list").ok()["tasks"].row("kind", "main")["id"].clone();
    here.api("publish").flag("task-id", main.text()).fails("MAIN_TASK");
}

#[test]
fn a_task_keeps_its_twenty_latest_pull_requests_once_each() {
    let here = Machine::new();
    let task = here.bare_task("Work");
    here.api("pr-attach").flag("url", pull_url(1)).fails("MISSING_TARGET");
    task.api("pr-attach --url https://github.com/acme/app/issues/1").fails("BAD_FLAG");
    for number in 1..=21 {
        task.api("pr-attach").flag("url", pull_url(number)).ok();
    }
    let attached = task.record()["sessionPrs"].take();
    assert_eq!(attached.each("url"), (2..=21).map(pull_url).collect::<Vec<_>>());

    let again = task.api("pr-attach --url https://me:secret@github.com/acme/app/pull/5/files#top").ok();
    assert_eq!(again["url"], pull_url(5));
    here.rove("daemon restart").succeeds();
    assert_eq!(task.record()["sessionPrs"], attached);
}
