//! Files whose standing with git's ignore rules changes while a task runs.

use std::fs;

use rove_tests::*;

use crate::remote_landing::pair;
use crate::salvage::{listed, objects, restore};

/// All that a push of every ref would publish.
fn published(repo: &Checkout) -> String {
    repo.git("log --all --patch --diff-merges=separate")
}

/// As an editor does it, with a new file in the old one's place.
fn save(tree: &Checkout, file: &str, text: &str) {
    tree.write("draft~", text);
    fs::rename(tree.path.join("draft~"), tree.path.join(file)).unwrap();
}

#[test]
fn a_file_of_a_folder_that_was_ignored_stays_out_when_it_is_saved_again() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "secrets/\n");
    let task = here.bare_task("Editing");
    let tree = task.worktree();
    ["secrets/a", "secrets/deep/b", "secrets/c"].iter().for_each(|file| drop(tree.write(file, "hush-hush")));
    task.api("checkpoint").ok();

    tree.commit(".gitignore", "");
    save(&tree, "secrets/a", "hush-hush, before the next checkpoint");
    task.api("checkpoint").ok();
    save(&tree, "secrets/deep/b", "hush-hush, after it");

    assert_mentions(&task.api("worktree-diff").ok()["warnings"], "secrets/");
    assert_has(&task.api("checkpoint").ok(), json!({"uncaptured": ["secrets/"]}));
    let kept = here.checkout(task.api("delete --force --wait").ok()["salvaged"][0].text());
    assert_eq!(kept.read("secrets/deep/b"), "hush-hush, after it");
    assert!(!objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn an_ignored_file_stays_out_when_it_or_its_folder_is_renamed() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "/svc/conf.local\n/keys/\n.env\n");
    here.repo().commit("svc/main.rs", "code");
    let task = here.bare_task("Renaming");
    let tree = task.worktree();
    ["svc/conf.local", "keys/tls", ".env"].iter().for_each(|file| drop(tree.write(file, "hush-hush")));
    task.api("checkpoint").ok();

    tree.git("mv svc service");
    for (from, to) in [("keys", "keys.old"), (".env", ".env.bak")] {
        fs::rename(tree.path.join(from), tree.path.join(to)).unwrap();
    }
    ["service/conf.local", "keys.old/tls"].iter().for_each(|file| save(&tree, file, "hush-hush"));
    tree.write("service/new.rs", "ordinary");

    let taken = task.api("checkpoint").ok();
    assert_has(&taken, json!({"uncaptured": [".env.bak", "keys.old/", "service/conf.local"]}));
    assert_eq!(here.repo().git(format!("show {}:service/new.rs", taken["checkpoint"]["ref"].text())), "ordinary");
    let kept = here.checkout(task.api("delete --force --wait").ok()["salvaged"][1].text());
    assert_eq!([".env.bak", "keys.old/tls", "service/conf.local"].map(|file| kept.read(file)), ["hush-hush"; 3]);
    assert!(!objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn a_new_rule_takes_a_file_out_of_the_checkpoints_before_they_move_or_outlast_their_worktree() {
    let (here, far) = pair();
    for verb in ["move --to b", "remove-worktree --force", "land"] {
        let task = here.bare_task("Hasty");
        let tree = task.worktree();
        let (key, secret) = (format!("{task}.key"), format!("hush-hush {verb}"));
        tree.write(&key, &secret);
        task.api("checkpoint").ok();
        tree.commit(".gitignore", &key);

        task.api(verb).ok();

        assert!(!(published(&here.repo()) + &published(&far.repo())).contains(&secret), "{verb}");
    }
}

#[test]
fn a_new_rule_also_reaches_a_file_that_has_gone_and_the_salvage_of_a_rewind() {
    let here = Machine::new();
    let task = here.bare_task("Undone");
    let tree = task.worktree();
    task.api("checkpoint").ok();
    tree.write("tls.key", "hush-staged");
    tree.write("draft.txt", "staged");
    tree.git("add .");
    tree.write("tls.key", "hush-edited");
    tree.write("draft.txt", "edited");
    let salvaged = task.api("rewind --to 1").ok()["salvaged"][0].take();
    assert!(!tree.has("tls.key"));

    tree.write(".gitignore", "*.key\n");
    task.api("checkpoint").ok();

    assert!(!published(&here.repo()).contains("hush"));
    let reply = here.api("salvage-restore").flag("id", salvaged.text()).ok();
    assert_mentions(&reply["warnings"], "tls.key");
    let restored = here.checkout(reply["path"].text());
    assert_eq!([restored.git("show :draft.txt"), restored.read("draft.txt")], ["staged", "edited"]);
    let folders = listed(&here).items().iter().filter(|row| row["kind"] == "folder").cloned().collect::<Vec<_>>();
    let mut versions: Vec<_> = folders.iter().map(|row| restore(&here, &row["id"]).read("tls.key")).collect();
    versions.sort();
    assert_eq!(versions, ["hush-edited", "hush-staged"]);
}

#[test]
fn what_was_added_in_spite_of_its_rule_can_be_got_back() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "node_modules/\n*.json\n");
    let task = here.bare_task("Fixtures");
    let (tree, files) = (task.worktree(), ["fx/node_modules/p/i.js", "fx/data.json", "fx/own.log"]);
    tree.write(".gitignore", "node_modules/\n*.json\n*.log\n");
    task.api("checkpoint").ok();
    files.iter().for_each(|file| drop(tree.write(file, "precious")));
    tree.git("add --force fx .gitignore");
    let salvaged = task.api("rewind --to 1").ok()["salvaged"][0].take();
    tree.write("other.txt", "1");
    task.api("checkpoint").ok();

    task.api("rewind --to 2").ok();

    assert_eq!(files.map(|file| tree.read(file)), ["precious"; 3]);
    assert_eq!(files.map(|file| restore(&here, &salvaged).read(file)), ["precious"; 3]);
}

#[test]
fn a_file_that_comes_back_from_an_ignored_name_is_work_again() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "*.bak\n");
    let task = here.bare_task("Backups");
    let tree = task.worktree();
    let rename = |from, to| fs::rename(tree.path.join(from), tree.path.join(to)).unwrap();
    tree.write("new.py", "one");
    task.api("checkpoint").ok();
    rename("new.py", "new.py.bak");
    task.api("checkpoint").ok();

    rename("new.py.bak", "new.py");

    assert_has(&task.api("worktree-diff").ok()["files"], json!([{"path": "new.py"}]));
    let taken = task.api("checkpoint").ok();
    assert_eq!(here.repo().git(format!("show {}:new.py", taken["checkpoint"]["ref"].text())), "one");
}
