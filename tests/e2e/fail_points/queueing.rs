//! The queue for work, and the queue for landing.

use rove_tests::*;

use super::{Case, live_engines};
use crate::queues::{CHECK, assert_never_red, commit_check};

const AFAR: &str = "--machine b";

/// Returns the commit that the case's landing has to follow.
fn prepare(case: &Case) -> String {
    if !case.here.repo().has(".rove/check.sh") {
        commit_check(case.here, CHECK);
    }
    case.here.repo().head()
}

fn add(case: &Case, flags: &str, prompt: &str) -> Task {
    let host: &Machine = if flags.contains(AFAR) { case.far } else { case.here };
    let add = || case.here.api("add --repo . --queue").words(flags).flag("title", &case.name).prompt(prompt);
    case.here.task(&case.crash(add).ok()).on(host)
}

/// It makes no call before the branch has moved, since a call would start a daemon that has to come back by itself.
fn assert_lands_once(case: &Case, task: &Task, before: &str, parents: usize) {
    let repo = case.here.repo();
    wait::until("the point is reached, and the branch moves", || !case.trap().exists() && repo.head() != before);
    let landed = json!({"status": "done", "job": {"phase": "landed"}, "landed": {"commit": repo.head()}});
    wait::until_has(|| task.record(), landed);
    wait::until_has(|| case.here.api("land-queue").ok(), json!({"queues": []}));
    wait::until("the entry's ref has gone", || repo.git("for-each-ref refs/rove/landing").is_empty());

    assert_eq!(repo.git(format!("rev-list --first-parent --count {before}..main")), "1");
    assert_eq!(repo.git("log -1 --format=%P").split_whitespace().count(), parents);
    assert_eq!(repo.git(format!("diff --name-only {before} main")), case.name);
    assert!(repo.has(&case.name) && repo.status().is_empty());
    assert_eq!((case.rows().len(), live_engines(task)), (1, 0));
    assert_never_red(case.here);
}

/// Also asserts that the engine's worktree has gone.
fn assert_started_once(case: &Case, task: &Task, prompts: usize) {
    assert_eq!((task.diary("start").len(), task.diary("prompt").len()), (1, prompts), "{:?}", task.diary("prompt"));
    assert!(!case.here.checkout(task.launch()["cwd"].text()).exists());
}

fn land_with(case: &Case, flags: &str, parents: usize) {
    let before = prepare(case);
    // An engine that a crash has kept from starting is told to go on, which makes the scripted one run only this line.
    let prompt =
        format!("{}\nmend: touch {} && git add . && git commit -qm Late", script::commit(&case.name), case.name);
    let task = add(case, &format!("--land {flags}"), &prompt);
    assert_lands_once(case, &task, &before, parents);
    assert_started_once(case, &task, 1);
    assert_eq!(
        case.here.repo().branches().contains(&task.branch()),
        !flags.contains(AFAR),
        "cut in the wrong checkout"
    );
}

pub(super) fn queue_and_land(case: &Case) {
    land_with(case, "", 2);
}

pub(super) fn queue_and_land_from_afar(case: &Case) {
    land_with(case, AFAR, 2);
}

pub(super) fn queue_and_squash(case: &Case) {
    land_with(case, "--strategy squash", 1);
}

pub(super) fn queue_and_squash_from_afar(case: &Case) {
    land_with(case, &format!("--strategy squash {AFAR}"), 1);
}

fn push_with(case: &Case, flags: &str, parents: usize) {
    let (repo, remote) = (case.here.repo(), case.here.checkout("remote.git"));
    if !remote.exists() {
        prepare(case);
        repo.git(format!("clone --quiet --bare --config core.logAllRefUpdates=true . {remote}"));
        repo.git(format!("remote add upstream {remote}"));
        repo.git("push --quiet --set-upstream upstream main");
    }
    let pushes = || remote.git("reflog --format=%H main").lines().count();
    let before = pushes();

    land_with(case, &format!("--push {flags}"), parents);

    assert_eq!((remote.git("rev-parse main"), pushes()), (repo.head(), before + 1));
}

pub(super) fn queue_and_push(case: &Case) {
    push_with(case, "", 2);
}

pub(super) fn queue_and_push_from_afar(case: &Case) {
    push_with(case, &format!("--strategy squash {AFAR}"), 1);
}

fn send_back_with(case: &Case, flags: &str) {
    let (before, file) = (prepare(case), &case.name);
    let prompt = format!("{}\nmend: git mv bad {file} && git commit -qm Mend", script::commit("bad"));
    let task = add(case, &format!("--land {flags}"), &prompt);
    assert_lands_once(case, &task, &before, 2);
    assert_started_once(case, &task, 2);
}

pub(super) fn send_back(case: &Case) {
    send_back_with(case, "");
}

pub(super) fn send_back_afar(case: &Case) {
    send_back_with(case, AFAR);
}

fn enqueue_from(case: &Case, task: &Task, before: &str) {
    let tree = task.worktree();
    tree.commit(&case.name, "done\n");

    assert_has(&case.crash(|| task.api("land --queue")).ok(), json!({"queued": [{"taskId": task.id}]}));

    assert_lands_once(case, task, before, 2);
    assert!(!tree.exists());
}

pub(super) fn enqueue(case: &Case) {
    let before = prepare(case);
    enqueue_from(case, &case.here.bare_task(&case.name), &before);
}

pub(super) fn enqueue_from_afar(case: &Case) {
    let before = prepare(case);
    let add = case
        .here
        .api("add --repo . --engine-there --worktree-only")
        .flag("machine", case.far.name())
        .flag("title", &case.name);
    enqueue_from(case, &case.here.task(&add.ok()), &before);
}

pub(super) fn queue_and_publish(case: &Case) {
    let (here, github) = (case.here, FakeGithub::start(case.here));
    here.use_github(&github, GhBuild::Debian);
    here.sign_in(&github, "ada");
    here.set("github.pollSeconds", "1");
    let hosted = github.host("acme/app", &here.repo());
    here.repo().git("remote add origin https://github.com/acme/app.git");

    let task = add(case, "--publish", &script::commit(&case.name));

    wait::until("the merge is left to GitHub", || !github.pulls().items().is_empty() && github.auto_merge(1).is_some());
    let merge = github.finish_auto_merge(1);
    wait::until_has(|| task.record(), json!({"job": {"phase": "landed"}, "landed": {"commit": merge}}));
    assert_eq!((github.pulls().items().len(), hosted.git("rev-parse main")), (1, merge));
    assert_started_once(case, &task, 1);
}
