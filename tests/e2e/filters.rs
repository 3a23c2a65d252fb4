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
