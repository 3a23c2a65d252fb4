//! `verify` without a command runs `.rove/check.sh`, as the target branch has it.

use rove_tests::*;

const CHECK: &str = ".rove/check.sh";

fn verify(task: &Task) -> Value {
    task.api("verify").ok()["results"][0].take()
}

#[test]
fn a_task_cannot_weaken_its_own_check() {
    let here = Machine::new();
    let task = here.bare_task("Work");
    task.worktree().commit(CHECK, "true\n");
    assert_mentions(&task.api("verify").fails("MISSING_FLAG")["message"], "verify needs --command");
    here.repo().commit(CHECK, " \n");
    task.api("verify").fails("MISSING_FLAG");

    here.repo()
        .commit(CHECK, "\u{feff}cd \"$(dirname \"$0\")/..\"\r\ngit status --porcelain\r\ncat done || exit 7\r\n");
    here.repo().write(CHECK, "true\n");
    assert_has(&verify(&task), json!({"passed": false, "exitCode": 7, "failedCommand": CHECK, "dirty": false}));

    task.worktree().git("rm --quiet -r .rove");
    task.worktree().commit("done", "yes\n");
    assert_has(&verify(&task), json!({"passed": true, "tail": ["yes"], "dirty": false}));
    assert_has(&task.collect()["verdict"], json!({"passed": true, "commands": [CHECK]}));
    assert_eq!(task.worktree().status(), "");
}

#[test]
fn the_check_is_that_of_the_tasks_own_base() {
    let here = Machine::new();
    here.repo().commit(CHECK, "#!/usr/bin/awk -f\nBEGIN { print \"release\" }\n");
    here.repo().git("branch release");
    here.repo().commit(CHECK, "echo main\n");
    let task = here.bare_task("Work");
    assert_has(&verify(&task), json!({"passed": true, "tail": ["main"]}));

    task.api("update --base-branch release").ok();
    assert_has(&verify(&task), json!({"passed": true, "tail": ["release"]}));
    assert_eq!(task.worktree().status(), "");
}

#[test]
fn a_hung_check_gets_the_time_that_the_landing_queue_gives_it() {
    let here = Machine::new();
    here.set("land.checkSeconds", "1");
    here.repo().commit(CHECK, "sleep 600\n");
    assert_has(&verify(&here.bare_task("Work")), json!({"passed": false, "timedOut": true}));
}

#[test]
fn a_round_on_several_machines_runs_the_check_that_the_branch_has_here() {
    let [here, ..] = Machine::trio();
    let round = here.api("add --machine auto --repo . --count 3 --prompt Hello").ok();
    let verify_round = || here.api("verify").flag("group", round["groupId"].text());
    verify_round().fails("MISSING_FLAG");

    here.repo().commit(CHECK, "echo checked; test -e done\n");
    let best = here.task(&round["tasks"][2]);
    best.run_inside("touch done; git add .; git commit -qm Done").exits(0);

    let results = verify_round().ok()["results"].take();
    let failed = json!({"passed": false, "tail": ["checked"]});
    assert_has(&results[0], json!({"taskId": best.id, "passed": true, "tail": ["checked"]}));
    assert_has(&results, json!([{"passed": true}, failed, failed]));
}

#[test]
fn a_remote_workspace_is_checked_where_its_files_are() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let clone = far.checkout(far.home().join("clone"));
    here.repo().git(format!("clone --quiet . {clone}"));
    far.rove(format!("add {clone}")).succeeds();
    let added = here.api("add --workspace-on b --repo . --prompt Hello").ok();
    here.repo().commit(CHECK, "pwd\n");

    assert_has(&verify(&here.task(&added)), json!({"passed": true, "machine": "b", "tail": [added["remotePath"]]}));
}

#[test]
fn a_sandboxed_task_is_checked_inside_its_sandbox() {
    let here = Machine::new();
    let _model = here.sandboxes();
    let task = here.sandboxed_task();
    task.run_inside("mkdir .rove; echo false >.rove/check.sh; git add .; git commit -qm Weaken").succeeds();
    here.repo().commit(CHECK, &format!("uname -n; test ! -e {}\n", quote(here.settings_file())));

    assert_has(&verify(&task), json!({"passed": true, "tail": ["sandbox"], "dirty": false}));
}
