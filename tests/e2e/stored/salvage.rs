//! What the forced deletions of an earlier build kept: three refs, and a worktree with a shallow clone in it.

use std::fs;

use rove_tests::*;

use super::in_checkout;

#[test]
fn the_salvage_of_the_last_release_is_listed_and_comes_back() {
    let (here, fixture) = (Machine::new(), in_checkout("tests/fixtures/stores/0.1.0-4f51192"));
    here.checkout("").git("init --quiet old");
    let (repo, history) = (here.checkout("old"), fs::read(fixture.join("salvage.fast-export")).unwrap());
    here.command("git").words("fast-import --quiet").cwd(&repo.path).stdin(history).succeeds();
    repo.git("reset --quiet --hard");
    here.command("tar")
        .words("--no-same-owner -xzf")
        .args([fixture.join("salvage.tar.gz")])
        .cwd(here.home())
        .succeeds();
    here.rove("add ../old").succeeds();

    let listed = here.api("salvage-list").ok()["salvage"].take();

    assert_eq!(listed.items().len(), 4, "{listed:#}");
    assert!(listed.items().iter().all(|row| row["bytes"].number() > 0), "{listed:#}");
    let restore = |part: &str| {
        let row = listed.items().iter().find(|row| row["name"].text().contains(part)).unwrap();
        here.checkout(here.api("salvage-restore").flag("id", row["id"].text()).ok()["path"].text())
    };
    let dirty = restore("refs/rove/salvage/dirty-");
    let texts = ["README.md", "staged.txt", "loose.txt", ".env"].map(|file| dirty.read(file));
    assert_eq!(texts, ["# App\nedited\n", "staged\n", "loose\n", "KEY=made-up\n"]);
    assert_eq!(dirty.git("diff --cached --name-only"), "staged.txt");
    assert_eq!(restore("refs/rove/salvage/unmerged-").git("log -1 --format=%s"), "Write committed.txt");
    assert_eq!(restore(".rove/salvage/nested-").read("inner/inside.txt"), "inside\n");
}
