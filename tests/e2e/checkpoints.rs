//! Checkpoints, rewinding, and forks.

use rove_tests::*;

use crate::salvage::{enlarge, objects};

const PENDING: &str = ".rove/pending-checkpoints";

fn list(task: &Task) -> Value {
    task.api("checkpoint-list").ok()["checkpoints"].take()
}

#[test]
fn each_turn_that_changes_files_leaves_a_checkpoint_and_a_rewind_can_be_undone() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.add_on(&far, "run: echo one > a.txt; echo .env > .gitignore");
    task.wait_for_turns(1);
    list(&task);
    task.send("Change nothing");
    task.wait_for_turns(2);
    list(&task);
    task.send("run: echo two > a.txt; echo new > b.txt; git add b.txt; rm README.md; echo key > .env");
    task.wait_for_turns(3);
    let (folder, head) = (task.worktree(), task.worktree().head());
    let first = format!("refs/rove/checkpoints/{task}/1");
    assert_has(&list(&task), json!([{"n": 1, "ref": first, "tabId": "tab-1"}, {"n": 2}]));
    assert_has(&task.api("checkpoint").ok(), json!({"created": false, "checkpoint": {"n": 2}}));
    assert_mentions(folder.status(), "A  b.txt");
    folder.write("a.txt", "three");

    let rewound = task.api("rewind --to 1").ok();

    assert_has(&rewound, json!({"workspaceTaskId": task.id, "target": {"n": 1}, "undo": {"n": 3}, "uncaptured": []}));
    assert_eq!([folder.read("a.txt"), folder.read(".env"), folder.head()], ["one\n", "key\n", &head]);
    assert_eq!(folder.status(), "?? .gitignore\n?? a.txt");
    task.api("rewind --to 3").ok();
    assert!(folder.read("a.txt") == "three" && folder.has("b.txt") && !folder.has("README.md"));
    task.api("rewind --to 9").fails("CHECKPOINT_NOT_FOUND");
    task.api("delete --force --wait").ok();
    assert_eq!(far.repo().git("for-each-ref refs/rove/checkpoints"), "");
}

#[test]
fn checkpoints_belong_to_the_folder_and_pass_to_its_heir() {
    let here = Machine::new();
    let owner = here.bare_task("Owner");
    let child = here.add_under(&owner, "--no-worktree --prompt 'run: echo one > a.txt'");
    child.wait_for_turns(1);
    child.send("hold:");
    owner.worktree().git("init --quiet nested");

    assert_mentions(owner.api("rewind --to 1").fails("TASK_BUSY"), &child.id);
    assert_has(
        &child.api("rewind --to 1 --force").ok(),
        json!({"workspaceTaskId": owner.id, "uncaptured": ["nested/"]}),
    );
    owner.api("delete --wait").ok();

    assert_has(&list(&child), json!([{"ref": format!("refs/rove/checkpoints/{child}/1")}]));
    let main = here.api("list").ok()["tasks"].row("kind", "main").clone();
    here.api("checkpoint").flag("task-id", main["id"].text()).fails("NOT_CHECKPOINTABLE");
}

#[test]
fn the_newest_hundred_are_kept_and_a_setting_stops_the_automatic_ones() {
    let here = Machine::new();
    here.set("worktree.checkpoints", "false");
    let task = here.task_at_rest();
    assert_eq!(list(&task), json!([]));
    let head = task.worktree().head();
    let refs: String = (1..=100).map(|n| format!("create refs/rove/checkpoints/{task}/{n} {head}\n")).collect();
    here.command("git").words("update-ref --stdin").stdin(refs).succeeds();
    task.worktree().write("a.txt", "New");

    assert_eq!(task.api("checkpoint").ok()["checkpoint"]["n"], 101);

    assert_eq!((list(&task).items().len(), list(&task)[0]["n"].number()), (100, 2));
}

#[test]
fn a_fork_has_all_of_its_originals_files_and_leaves_those_alone() {
    let here = Machine::new();
    let original = here.add_on(&here.link_by_pipe("b"), "Say hello");
    let from = original.worktree();
    let head = from.commit(".gitignore", "build\n");
    from.write("staged é.txt", "Staged");
    from.git("add .");
    from.write("README.md", "Edited");
    from.write_script("build/run", "true");
    std::os::unix::fs::symlink("/nowhere", from.path.join("link")).unwrap();
    let status = from.status();

    let reply = here.api("add --worktree-only").flag("fork", &original).ok();

    let workspace = json!({"backend": "cow-clone", "ref": original.id});
    assert_has(
        &reply["task"],
        json!({"title": "Say hello (fork)", "baseRef": head, "machine": "b", "workspace": workspace}),
    );
    let fork = here.task(&reply).worktree();
    assert_eq!([fork.status(), from.status(), fork.head()], [status.clone(), status, head]);
    here.command(fork.path.join("build/run")).succeeds();
    fork.commit("README.md", "Forked");
    assert_eq!(from.read("README.md"), "Edited");

    here.api("add --start --repo .").flag("fork", &original).fails("CONFLICTING_FLAGS");
    original.api("remove-worktree --force").ok();
    here.api("add --start").flag("fork", &original).fails("FORK_UNSUPPORTED");
}

#[test]
fn a_large_file_is_named_left_out_and_left_alone() {
    let here = Machine::new();
    let task = here.bare_task("Training");
    let tree = task.worktree();
    task.api("checkpoint").ok();
    let model = tree.write("model.bin", "weights-one");
    enlarge(&model, 500);

    assert_has(&task.api("checkpoint").ok(), json!({"created": true, "uncaptured": ["model.bin"]}));
    assert_has(&list(&task), json!([{"n": 1}, {"n": 2, "uncaptured": ["model.bin"]}]));
    assert_has(&task.api("rewind --to 1").ok(), json!({"uncaptured": ["model.bin"]}));

    assert_eq!(model.metadata().unwrap().len(), 500 << 20);
    assert!(!objects(&here, &here.repo()).contains("weights-one"));
    // It existed at the second checkpoint, though that does not hold it.
    tree.write("model.bin", "pruned");
    task.api("rewind --to 2").ok();
    assert_eq!(tree.read("model.bin"), "pruned");
}

#[test]
fn each_turn_keeps_its_own_files_however_slowly_they_are_stored() {
    let here = Machine::new();
    let (gate, repo) = (here.gate(), here.repo());
    repo.commit("filter.sh", "cat");
    repo.commit("tracked.slow", "nil\n");
    repo.commit(".gitattributes", "*.slow filter=slow\n");
    let task = here.add("", "run: true");
    task.wait_for_state("turn_complete");
    let start = task.worktree().head();
    let count = list(&task).as_array().unwrap().len();
    repo.git(format!("config filter.slow.clean {}", quote(format!("{gate}; sh ./filter.sh"))));
    repo.git("config filter.slow.required true");
    repo.git("config filter.slow.smudge cat");

    // The tracked file keeps its size, so git would run the filter just to list it.
    task.send("run: echo one | tee tracked.slow > new.slow");
    gate.wait_until_reached();
    let next = "run: echo two > tracked.slow; rm new.slow; echo two > plain; git -c filter.slow.clean=cat add plain";
    assert_has(&task.api("send").flag("prompt", next).ok(), json!({"delivered": true}));
    wait::until("the second turn has edited", || task.worktree().has("plain"));
    task.wait_for_state("turn_complete");
    task.send("run: echo six > tracked.slow");
    wait::until("the third turn has edited", || task.worktree().read("tracked.slow").starts_with("six"));
    task.wait_for_state("turn_complete");
    gate.open();

    let taken = list(&task);
    let differences = |checkpoint: &Value| {
        assert_eq!(checkpoint["overlapped"], Value::Null);
        let commit = checkpoint["commit"].text();
        let names = repo.git(format!("diff --name-only {start} {commit}")).replace('\n', " ");
        format!("{}: {}", repo.git(format!("show {commit}:tracked.slow")), names)
    };
    assert_eq!(
        taken.as_array().unwrap()[count..].iter().map(differences).collect::<Vec<_>>(),
        ["one: new.slow tracked.slow", "two: plain tracked.slow", "six: plain tracked.slow"]
    );
}

#[test]
fn turns_that_wait_to_be_stored_outlast_a_restart_and_a_crash() {
    let here = Machine::new();
    let (gate, repo) = (here.gate(), here.repo());
    repo.git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    repo.write(".git/info/attributes", "*.slow filter=slow\n");
    let task = here.add("", "run: echo one > a.slow; echo odd > \"$(printf 'caf\\351')\"");
    gate.wait_until_reached();
    let turn = |word: &str| {
        task.send(&format!("run: echo {word} > a.slow"));
        wait::until("the turn has edited", || task.worktree().read("a.slow").starts_with(word));
        task.wait_for_state("turn_complete");
    };

    // A prompt goes in only when the files of the turn before it have been copied.
    turn("two");
    turn("three");
    here.rove("daemon restart").succeeds();
    turn("four");
    process::kill(here.pid("nodePid"));
    gate.open();

    let taken = list(&task);
    let held = |checkpoint: &Value| repo.git(format!("show {}:a.slow", checkpoint["commit"].text()));
    assert_eq!(taken.items().iter().map(held).collect::<Vec<_>>(), ["one", "two", "three", "four"]);
    assert_mentions(repo.git(format!("ls-tree {}", taken[0]["commit"].text())), r"caf\351");
    assert_eq!(std::fs::read_dir(here.home().join(PENDING)).unwrap().count(), 0);
}

#[test]
fn a_slow_checkpoint_holds_up_no_prompt_and_is_taken_anew_if_its_copies_are_cut_short() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    here.repo().write(".git/info/attributes", "*.slow filter=slow\n");
    let task = here.add("", "run: echo one > a.slow");
    gate.wait_until_reached();

    task.send("hold:");
    assert_eq!(task.prompts(2)[1], "hold:");
    task.wait_for_state("running");
    // A power cut can leave a file that was never synced empty.
    let pending = std::fs::read_dir(here.home().join(PENDING)).unwrap().next().unwrap().unwrap().path();
    std::fs::write(pending.join("0/frozen/a.slow"), "").unwrap();
    process::kill(here.pid("nodePid"));
    gate.open();

    assert_has(&list(&task), json!([{"n": 1, "tabId": "tab-1", "overlapped": true}]));
    assert_eq!(here.repo().git(format!("show refs/rove/checkpoints/{task}/1:a.slow")), "one");
    assert_mentions(task.api("rewind --to 1 --force").output().exits(0).stderr, "overlapped");
    let scratch = || std::fs::read_dir(here.home().join(".rove/trash")).unwrap().count();
    wait::until("the dead node's index is deleted", || scratch() == 0);
}

#[test]
fn a_rewind_and_its_undoing_leave_what_was_ignored_alone_and_out_of_git() {
    let here = Machine::new();
    let task = here.bare_task("Secrets");
    let tree = task.worktree();
    tree.write("local.conf", "placeholder");
    task.api("checkpoint").ok();
    tree.write(".gitignore", ".env\nlocal.conf\n");
    let secrets = [".env", "local.conf"];
    secrets.iter().for_each(|file| drop(tree.write(file, "hush-hush")));

    let rewound = task.api("rewind --to 1").ok();
    assert_has(&rewound, json!({"undo": {"n": 2}, "uncaptured": ["local.conf"]}));
    assert_has(&task.api("checkpoint").ok(), json!({"uncaptured": secrets}));
    assert!(!tree.has(".gitignore"));
    task.api("rewind --to 2").ok();

    assert_eq!(secrets.map(|file| tree.read(file)), ["hush-hush"; 2]);
    assert!(tree.has(".gitignore") && !objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn a_rewind_writes_the_files_outside_a_sparse_checkout() {
    let here = Machine::new();
    for file in ["web/a", "docs/a", "docs/b", "ios/a"] {
        here.repo().commit(file, "old");
    }
    let task = here.bare_task("Sparse");
    let tree = task.worktree();
    tree.write("docs/a", "new");
    tree.write("docs/c", "new");
    std::fs::remove_file(tree.path.join("docs/b")).unwrap();
    let status = tree.status();
    task.api("checkpoint").ok();
    tree.git("stash --quiet --include-untracked");
    tree.git("sparse-checkout set --sparse-index web");

    task.api("rewind --to 1").ok();

    assert_eq!([tree.read("docs/a"), tree.read("docs/c"), tree.status()], ["new", "new", &status]);
    assert!(!tree.has("ios"));
}

#[test]
fn checkpoints_cover_every_repository_of_a_task() {
    let here = Machine::new();
    let lib = here.new_repo("lib", "");
    let task = here.task(&here.api("add --repo . --repo ../lib --worktree-only --title Both").ok());
    let extra = here.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    extra.write("a.txt", "one");
    task.api("checkpoint").ok();
    extra.write("a.txt", "two");

    assert_has(&task.api("rewind --to 1").ok(), json!({"undo": {"n": 2}, "uncaptured": []}));
    assert_eq!(extra.read("a.txt"), "one");
    task.api("rewind --to 2").ok();
    assert_eq!(extra.read("a.txt"), "two");

    task.api("delete --force --wait").ok();
    assert_eq!(lib.git("for-each-ref refs/rove/checkpoints"), "");
}

#[test]
fn a_turn_that_fails_gets_a_checkpoint_and_so_does_a_folder_that_became_a_link() {
    let here = Machine::new();
    here.repo().commit("src/a.txt", "one");
    let task = here.add("", "run: mv src lib; ln -s lib src\nfail: 400");

    task.wait_for_state("error");

    assert_has(&list(&task), json!([{"n": 1, "tabId": "tab-1"}]));
    let files = here.repo().git(format!("ls-tree -r --name-only refs/rove/checkpoints/{task}/1"));
    assert_eq!(files, "README.md\nlib/a.txt\nsrc");
}

#[test]
fn a_turn_that_can_get_no_checkpoint_says_why() {
    let here = Machine::new();
    here.repo().commit(".gitattributes", "*.txt working-tree-encoding=UTF-16\n");
    let task = here.add("", "run: echo plain >a.txt");
    task.wait_for_state("turn_complete");

    assert_mentions(&task.api("checkpoint-list").ok()["warnings"], "a.txt");

    task.send("run: rm a.txt");
    task.wait_for_turns(2);
    task.wait_for_state("turn_complete");
    let listed = task.api("checkpoint-list").ok();
    assert_has(&listed["checkpoints"], json!([{"n": 1}]));
    assert_eq!(listed["warnings"], Value::Null);
}

#[test]
fn a_file_that_is_saved_during_a_rewind_is_left_alone() {
    let here = Machine::new();
    let (task, gate) = (here.bare_task("Edited meanwhile"), here.gate());
    let tree = task.worktree();
    tree.write("a.txt", "one");
    task.api("checkpoint").ok();
    tree.write("a.txt", "two");
    tree.write("b.slow", "slow");
    here.repo().git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    here.repo().write(".git/info/attributes", "*.slow filter=slow\n");
    let rewind = task.api("rewind --to 1").spawn();
    gate.wait_until_reached();

    tree.write("a.txt", "three");
    gate.open();

    assert_has(&rewind.finish().ok(), json!({"uncaptured": ["a.txt"]}));
    assert_eq!((tree.read("a.txt").as_str(), tree.has("b.slow")), ("three", false));
}

#[test]
fn a_verify_that_a_rewind_overlaps_is_dirty() {
    let here = Machine::new();
    let (task, gate) = (here.bare_task("Flipped"), here.gate());
    task.worktree().write("v", "good");
    task.api("checkpoint").ok();
    task.worktree().commit("v", "bad");
    let verify = task.api("verify").flag("command", gate.to_string()).spawn();
    gate.wait_until_reached();

    task.api("rewind --to 1").ok();
    task.api("rewind --to 2").ok();
    gate.open();

    assert_has(&verify.finish().ok()["results"], json!([{"passed": true, "dirty": true}]));
}

#[test]
fn a_rewind_leaves_what_its_checkpoint_left_out_and_tells_of_a_merge() {
    let here = Machine::new();
    let task = here.bare_task("Nested");
    let tree = task.worktree();
    tree.commit("a.txt", "mine");
    tree.git("init --quiet lib");
    tree.write("lib/f", "precious");
    task.api("checkpoint").ok();
    std::fs::remove_dir_all(tree.path.join("lib/.git")).unwrap();
    here.repo().commit("a.txt", "theirs");
    tree.try_git("merge main").exits(1);

    let rewound = task.api("rewind --to 1").ok();

    assert_mentions(&rewound["warnings"], "merge");
    assert_eq!([tree.read("lib/f"), tree.read("a.txt")], ["precious", "mine"]);
}

#[test]
fn what_was_staged_or_ignored_by_an_uncommitted_rule_stays_out_of_every_ref() {
    let here = Machine::new();
    let task = here.bare_task("Secrets");
    let tree = task.worktree();
    tree.write("creds.json", "hush-staged");
    tree.git("add creds.json");
    tree.write("README.md", "more");
    task.api("checkpoint").ok();
    tree.git("rm --quiet --cached creds.json");
    tree.write(".gitignore", "creds.json\ntoken\n");
    tree.write("token", "hush-ruled");
    task.api("checkpoint").ok();
    std::fs::remove_file(tree.path.join(".gitignore")).unwrap();

    task.api("checkpoint").ok();
    task.api("rewind --to 2").ok();

    let reachable = here.repo().git("rev-list --objects --all");
    assert!(!reachable.contains("creds.json") && !reachable.contains("token"), "{reachable}");
    assert_eq!(tree.read("token"), "hush-ruled");
}
