//! What a diff or a dry run says still holds when the merge is made.

use rove_tests::*;

use super::finished_task;

#[test]
fn a_base_that_has_lost_commits_is_refused_and_one_that_has_gained_some_is_not() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let repo = here.repo();
    for (index, machine) in ["local", "b"].into_iter().enumerate() {
        let (dropped, own) = (format!("dropped-{index}.txt"), format!("own-{index}.txt"));
        let seen = repo.commit(&dropped, "regretted");
        let flags = if machine == "b" { "--machine b --carry" } else { "" };
        let task = here.task(&here.api("add --repo . --worktree-only --title Fix").words(flags).ok());
        let task = if machine == "b" { task.on(&far) } else { task };
        task.worktree().commit(&own, "mine");
        for read in ["worktree-diff", "land --here --dry-run"] {
            assert_eq!(task.api(read).ok()["baseTip"], seen, "{read}");
        }

        repo.git("reset --quiet --hard HEAD~1");
        let land = |flags| task.api("land --here").words(flags).flag("expect-base", &seen);
        assert_eq!(land("--dry-run").ok()["refusal"], "HEAD_MOVED");
        assert_mentions(land("").fails("HEAD_MOVED"), &format!("no longer has {seen}"));
        task.api("land --here --expect-base main").fails("BAD_FLAG");
        assert!(!repo.has(&dropped) && !repo.has(&own));

        repo.git(format!("reset --quiet --hard {seen}"));
        repo.commit(&format!("later-{index}.txt"), "later");
        land("").ok();
        assert!(repo.has(&own));
    }
}

#[test]
fn each_repository_is_held_to_its_own_base_though_they_share_their_history() {
    let here = Machine::new();
    let (repo, lib) = (here.repo(), here.checkout("lib"));
    repo.git(format!("clone --quiet . {lib}"));
    let (of_app, of_lib) = (repo.head(), lib.commit("dropped.txt", "regretted"));
    let task = here.add("--repo ../lib", "Say hello");
    task.wait_for_state("turn_complete");
    task.worktree().commit("a.txt", "mine");
    assert_eq!(task.api("land --dry-run").ok()["repos"].each("baseTip"), [&of_app, &of_lib]);
    let land = || task.api(format!("land --expect-base app={of_app},lib={of_lib}"));

    lib.git("reset --quiet --hard HEAD~1");
    assert_has(&land().fails("HEAD_MOVED"), json!({"failedRepo": "lib"}));
    assert_mentions(task.api(format!("land --expect-base app={of_app}")).fails("HEAD_MOVED"), "no commit for lib");
    assert!(!repo.has("a.txt"));

    lib.git(format!("reset --quiet --hard {of_lib}"));
    assert_eq!(land().ok()["repos"].each("status"), ["landed", "skipped"]);
}

#[test]
fn the_summary_says_truly_whether_the_engine_ends() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let remote = here.add("--machine b --engine-there", &script::commit("b.txt")).on(&far);
    for task in [here.add("", &script::commit("a.txt")), remote] {
        task.wait_for_state("turn_complete");
        let last = || task.api("land --here --dry-run").ok()["summary"].items().last().cloned().unwrap();
        assert_mentions(last(), "Its engine then ends");

        let loose = task.worktree().write("loose.txt", "");
        assert_eq!(last(), "Its engine then stays: its worktree has work that would not land.");
        std::fs::remove_file(loose).unwrap();

        let mut person = Terminal::open(here.rove(format!("attach {task}")));
        person.wait_for("heard:");
        person.press("half a li");
        person.wait_for("half a li");
        let why = "a person has typed something in its engine, and has not sent it";
        assert_eq!(last(), format!("Its engine then stays: {why}."));
        assert_has(&task.api("land --here").ok(), json!({"worktree": {"removed": false, "reason": why}}));
    }
}

#[test]
fn the_diff_says_what_kind_of_change_each_file_has() {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    let here = Machine::new();
    for (file, text) in [("gone.bin", "\0old"), ("mode.sh", "true\n"), ("turned", "a file\n")] {
        here.repo().commit(file, text);
    }
    let task = finished_task(&here);
    let worktree = task.worktree();
    worktree.git("rm --quiet gone.bin turned");
    worktree.write("empty", "");
    worktree.write("new.bin", "\0 and nothing like the other");
    ["link", "turned"].iter().for_each(|name| symlink("README.md", worktree.path.join(name)).unwrap());
    std::fs::write(worktree.path.join(std::ffi::OsStr::from_bytes(b"z\xff")), "text\n").unwrap();
    worktree.git("add --all");
    worktree.git("update-index --chmod=+x mode.sh");
    worktree.git("commit --quiet -m Kinds");
    worktree.git("reset --quiet --hard");

    let changes = json!([
        {"path": "empty", "change": "new empty file"},
        {"path": "feature.txt", "change": "new file"},
        {"path": "gone.bin", "change": "deleted binary file"},
        {"path": "link", "change": "new symbolic link"},
        {"path": "mode.sh", "change": "changed file, now executable"},
        {"path": "new.bin", "change": "new binary file"},
        {"path": "turned", "change": "file replaced by a symbolic link"},
        {"path": "z\u{fffd}", "change": "new file", "garbled": true},
    ]);
    assert_has(&task.api("worktree-diff").ok()["files"], changes);
    assert_mentions(&task.api("worktree-diff-file --path . --scope branch").ok()["text"], "+text");
}

#[test]
fn an_engine_that_stays_for_a_half_typed_line_keeps_its_files_on_another_machine() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    let reply = here.api("add --workspace-on b --repo .").prompt("Say hello").ok();
    let (task, worktree) = (here.task(&reply), far.checkout(reply["remotePath"].text()));
    task.wait_for_state("turn_complete");
    worktree.commit("a.txt", "mine");
    let mut person = Terminal::open(here.rove(format!("attach {task}")));
    person.wait_for("heard:");
    person.press("half a li");
    person.wait_for("half a li");

    let why = "a person has typed something in its engine, and has not sent it";
    assert_eq!(task.api("land --here --dry-run").ok()["engineKept"], why);
    assert_has(&task.api("land --here").ok(), json!({"worktree": {"removed": false, "reason": why}}));
    assert!(worktree.exists());
}
