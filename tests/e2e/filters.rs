//! Files from which git's own conversions would drop bytes.

use rove_tests::*;

const FILES: [(&str, &str); 3] = [("x.nb", "code\nOUTPUT 3 hours\n"), ("-dos.txt", "a\r\n"), ("a.secret", "plain\n")];

fn with_filters(repo: &Checkout) {
    repo.git("config filter.strip.clean 'grep -v OUTPUT'");
    for way in ["clean", "smudge"] {
        repo.git(format!("config filter.rot13.{way} 'tr a-z n-za-m'"));
    }
}

#[test]
fn they_are_rewound_moved_and_salvaged_as_they_were() {
    let here = Machine::new();
    here.repo().commit(".gitattributes", "*.nb filter=strip\n*.txt text\n*.secret filter=rot13\n");
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    [here.repo(), far.repo()].iter().for_each(with_filters);
    let task = here.bare_task("Notebook");
    let assert_whole = |tree: Checkout| FILES.iter().for_each(|(file, text)| assert_eq!(tree.read(file), *text));
    FILES.iter().for_each(|(file, text)| drop(task.worktree().write(file, text)));

    task.api("checkpoint").ok();
    task.worktree().git("clean --force --quiet");
    task.api("rewind --to 1").ok();
    assert_whole(task.worktree());

    let salvaged = task.api("move --to b").ok()["salvaged"].take();
    assert_whole(task.on(&far).worktree());
    for (file, text) in &FILES[..2] {
        assert_eq!(here.repo().try_git(format!("cat-file blob {}:{file}", salvaged[0].text())).stdout, *text);
    }
}

#[test]
fn an_edit_that_a_filter_hides_from_git_is_work() {
    let here = Machine::new();
    here.repo().commit(".gitattributes", "*.nb filter=strip\n*.secret filter=rot13\n");
    with_filters(&here.repo());
    let task = here.bare_task("Notebook");
    let (tree, (file, text)) = (task.worktree(), FILES[0]);
    tree.commit("a.secret", "plain\n");
    tree.commit(file, text);
    assert_eq!(tree.status(), "");

    assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"files": [file]}));
    task.api("checkpoint").ok();
    tree.write(file, "code\n");
    task.api("rewind --to 1").ok();
    assert_eq!(tree.read(file), text);
    tree.git("add --all");
    let salvaged = task.api("delete --force --wait").ok()["salvaged"].take();

    let restored = here.api("salvage-restore").flag("id", salvaged[0].text()).ok();
    assert_eq!(here.checkout(restored["path"].text()).read(file), text);
}

#[test]
fn a_filter_that_gives_another_blob_each_time_leaves_no_plain_text_in_git() {
    let here = Machine::new();
    here.repo().commit(".gitattributes", "*.secret filter=salted\n");
    here.repo().git("config filter.salted.clean 'echo $$; tr a-z n-za-m'");
    here.repo().git("config filter.salted.smudge 'tail -n +2 | tr a-z n-za-m'");
    let task = here.bare_task("Salted");
    task.worktree().write("a.secret", "password\n");

    task.api("checkpoint").ok();
    task.worktree().write("a.secret", "other\n");
    task.api("rewind --to 1").ok();

    assert_eq!(task.worktree().read("a.secret"), "password\n");
    assert!(!crate::salvage::objects(&here, &here.repo()).contains("password"));
}

#[test]
fn a_slow_smudge_filter_holds_up_no_prompt() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().commit(".gitattributes", "*.secret filter=rot13\n");
    with_filters(&here.repo());
    here.repo().commit("a.secret", "plain\n");
    let task = here.task_at_rest();
    task.api("checkpoint-list").ok();
    here.repo().git(format!("config filter.rot13.smudge {}", quote(format!("{gate}; tr a-z n-za-m"))));
    task.send("Again");
    gate.wait_until_reached();

    assert_has(&task.send("And again"), json!({"delivered": true}));

    gate.open();
    assert_has(&task.api("checkpoint-list").ok()["checkpoints"], json!([{"n": 1}]));
}

#[test]
fn salvage_of_a_file_for_git_lfs_needs_nothing_that_a_prune_would_take() {
    let here = Machine::new();
    here.install("git-lfs", &tool("git-lfs"));
    here.repo().git("lfs install --local");
    here.repo().commit(".gitattributes", "*.bin filter=lfs -text\n");
    let task = here.bare_task("Model");
    task.worktree().write("m.bin", "weights");

    let salvaged = task.api("delete --force --wait").ok()["salvaged"].take();
    std::fs::remove_dir_all(here.repo().path.join(".git/lfs/objects")).unwrap();

    let restored = here.api("salvage-restore").flag("id", salvaged[0].text()).ok();
    assert_eq!(here.checkout(restored["path"].text()).read("m.bin"), "weights");
}
