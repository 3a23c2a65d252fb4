//! What a removal keeps and what it lets go, and the verbs that list, restore and drop what was kept.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rove_tests::*;

use crate::moving::{picture, scatter_work};

/// A mount namespace with a machine's daemons in it, in which a test can mount without privilege.
pub(crate) struct Mounts {
    machine: Machine,
    holder: Running,
}

impl Mounts {
    /// Call it before anything starts a daemon there.
    pub(crate) fn around(machine: &Machine) -> Self {
        let unshare = machine.command(tool("unshare")).words("--user --map-root-user --mount sh -ec");
        let holder = unshare.args(["rove api list; echo entered; exec sleep 86400"]).spawn();
        holder.wait_for_output("entered");
        Self { machine: machine.clone(), holder }
    }

    pub(crate) fn bind(&self, source: &Path, point: &Path) {
        fs::create_dir_all(point).unwrap();
        let enter = format!("-t {} --user --mount --preserve-credentials mount --bind", self.holder.pid());
        self.machine.command(tool("nsenter")).words(enter).args([source, point]).succeeds();
    }
}

/// Pads a file with a hole, which takes no space.
pub(crate) fn enlarge(file: &Path, mebibytes: u64) {
    fs::File::options().write(true).open(file).unwrap().set_len(mebibytes << 20).unwrap();
}

/// The text of all the files in a repository's objects, whether or not a ref leads to them.
pub(crate) fn objects(machine: &Machine, repo: &Checkout) -> String {
    let script = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'";
    machine.command("sh").args(["-c", script]).cwd(&repo.path).succeeds()
}

pub(crate) fn listed(here: &Machine) -> Value {
    here.api("salvage-list").ok()["salvage"].take()
}

pub(crate) fn restore(here: &Machine, name: &Value) -> Checkout {
    here.checkout(here.api("salvage-restore").flag("id", name.text()).ok()["path"].text())
}

fn wait_for_empty_trash(machine: &Machine) {
    wait::until("the trash is empty", || fs::read_dir(machine.home().join(".rove/trash")).unwrap().count() == 0);
}

#[test]
fn ignored_work_of_any_size_is_refused_and_then_kept_outside_git() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\n*.sqlite\ndata/\n");
    let task = here.bare_task("Data");
    let tree = task.worktree();
    tree.commit("work.txt", "done");
    for file in [".env", "db/dev.sqlite", "data/notes.md", "data/node_modules/left-pad.js"] {
        tree.write(file, "hush-hush");
    }
    enlarge(&tree.path.join("db/dev.sqlite"), 70);

    let files = [".env", "data/notes.md", "db/dev.sqlite"];
    assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"reason": "ignored", "files": files}));
    assert_has(&task.api("land").ok(), json!({"worktree": {"removed": false}}));
    let reply = task.api("delete --force").ok();

    assert_has(&reply, json!({"status": "queued", "discarded": [tree.path.join("data/node_modules/")]}));
    let kept = here.checkout(reply["salvaged"][0].text());
    assert!(files.iter().all(|file| kept.read(file).starts_with("hush-hush")) && !kept.has("data/node_modules"));
    assert_eq!(fs::metadata(&kept.path).unwrap().permissions().mode() & 0o077, 0);
    assert!(!tree.exists() && !objects(&here, &here.repo()).contains("hush-hush"));
    assert_has(
        &listed(&here),
        json!([{"kind": "folder", "name": kept.path, "repo": here.repo().path, "branch": "data"}]),
    );
}

#[test]
fn a_file_that_has_left_the_index_to_be_ignored_stays_out_of_git() {
    let here = Machine::new();
    here.repo().commit(".env", "KEY=");
    here.repo().commit("secrets", "none yet");
    let task = here.bare_task("Untracking");
    let tree = task.worktree();
    tree.git("rm --quiet --cached .env");
    fs::remove_file(tree.path.join("secrets")).unwrap();
    tree.write(".gitignore", ".env\nsecrets/\n");
    [".env", "secrets/key"].iter().for_each(|file| drop(tree.write(file, "hush-hush")));

    task.api("checkpoint").ok();
    let kept = here.checkout(task.api("delete --force --wait").ok()["salvaged"][1].text());

    assert_eq!([kept.read(".env"), kept.read("secrets/key")], ["hush-hush"; 2]);
    assert!(!objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn what_is_disposable_holds_nothing_up_and_is_not_kept() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "*.pyc\nnode_modules/\nenv/\ntarget/\ndist/\nlink\n");
    here.repo().commit("Cargo.toml", "");
    here.repo().commit(".rove/disposable", "# Built by make\r\n/dist/\r\n");
    let task = here.bare_task("Caches");
    let tree = task.worktree();
    tree.commit("src/work.py", "done");
    let made =
        ["src/__pycache__/work.pyc", "web/node_modules/a.js", "env/pyvenv.cfg", "target/app", "dist/deep/app.js"];
    made.iter().for_each(|file| drop(tree.write(file, "made")));
    tree.write(".cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    tree.write(".cache/.gitignore", "*");
    symlink(here.write("elsewhere/notes.md", "mine").parent().unwrap(), tree.path.join("link")).unwrap();

    let reply = task.api("land").ok();

    let discarded = [".cache/", "dist/", "env/", "link", "src/__pycache__/", "target/", "web/node_modules/"];
    assert_has(&reply["worktree"], json!({"removed": true, "discarded": discarded.map(|it| tree.path.join(it))}));
    assert_eq!(here.api("salvage-list").ok(), json!({"salvage": [], "bytes": 0}));
    wait_for_empty_trash(&here);
    assert_eq!(here.checkout("elsewhere").read("notes.md"), "mine");
}

#[test]
fn a_copy_that_rove_made_is_disposable_until_it_changes() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\ndata/\n");
    let original = here.bare_task("Original");
    [".env", "data/one", "data/two"].iter().for_each(|file| drop(original.worktree().write(file, "first")));
    let [untouched, changed] =
        [(); 2].map(|()| here.task(&here.api("add --worktree-only").flag("fork", &original).ok()));
    changed.worktree().write("data/two", "other");

    assert_has(&untouched.api("delete --wait").ok(), json!({"status": "removed"}));
    assert_has(&changed.api("delete").fails("DIRTY_WORKTREE"), json!({"files": ["data/"]}));
    original.api("delete").fails("DIRTY_WORKTREE");
    // The copy is now the only one.
    original.worktree().write(".env", "second");
    assert_has(&changed.api("delete").fails("DIRTY_WORKTREE"), json!({"files": [".env", "data/"]}));
    assert_eq!(listed(&here), json!([]));
}

#[test]
fn removal_checkpoints_and_rewind_stop_at_a_mount_point() {
    let here = Machine::new();
    let mounts = Mounts::around(&here);
    here.repo().commit(".gitignore", "node_modules/\n");
    let dataset = here.write("dataset/notes.md", "hush-hush");
    for point in ["node_modules/shared data", "untracked"] {
        let task = here.bare_task("Mounted");
        let tree = task.worktree();
        task.api("checkpoint").ok();
        tree.write("node_modules/junk", "made");
        mounts.bind(dataset.parent().unwrap(), &tree.path.join(point));

        assert_has(&task.api("rewind --to 1").ok(), json!({"uncaptured": [point]}));
        assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"reason": "mounted", "files": [point]}));
        let left = here.checkout(task.api("delete --force").ok()["residue"]["path"].text());

        wait::until("all but the mount is deleted", || !left.has("README.md") && !left.has("node_modules/junk"));
        assert!(!tree.exists() && left.has(point) && dataset.exists());
    }
    assert!(!objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn commits_that_only_the_reflog_holds_are_kept_without_being_asked() {
    let here = Machine::new();
    let task = here.bare_task("Wanderer");
    let tree = task.worktree();
    let lost = ["one", "two"].map(|file| {
        tree.git("switch --quiet --detach");
        let commit = tree.commit(file, "precious");
        tree.git("switch --quiet wanderer");
        commit
    });

    let salvaged = task.api("delete --wait").ok()["salvaged"].take();

    here.api("salvage-restore").flag("id", salvaged[0].text()).ok();
    here.api("salvage-drop").flag("id", salvaged[0].text()).ok();
    assert!(lost.iter().all(|commit| !here.repo().git(format!("branch --contains {commit}")).is_empty()));
}

#[test]
fn the_staged_changes_of_a_vanished_folder_are_kept() {
    let here = Machine::new();
    let task = here.bare_task("Vanishing");
    let tree = task.worktree();
    tree.write("staged.txt", "precious");
    tree.git("add .");
    fs::remove_dir_all(&tree.path).unwrap();

    let salvaged = task.api("delete --wait").ok()["salvaged"].take();

    assert_eq!(restore(&here, &salvaged[0]).read("staged.txt"), "precious");
}

#[test]
fn salvage_on_another_machine_is_listed_restored_and_dropped() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.task(&here.add_call_on(&far).words("--worktree-only --title Far").ok()).on(&far);
    scatter_work(&task.worktree());
    let before = picture(&task.worktree());
    let salvaged = task.api("delete --force --wait").ok()["salvaged"].take();
    let of_repo = here.api("salvage-list --repo .").ok()["salvage"].take();
    far.rove("remove .").succeeds();

    let rows = listed(&here);
    let (in_git, folder) = (rows.row("kind", "ref"), rows.row("kind", "folder"));
    assert_has(in_git, json!({"name": salvaged[0], "machine": "b", "repo": far.repo().path, "branch": "far"}));
    assert!(in_git["bytes"].number() > 0 && folder["bytes"].number() > 0 && folder["name"] == salvaged[1]);
    assert_eq!(of_repo, rows);
    assert_eq!(here.api("salvage-list --machine local").ok()["salvage"], json!([]));

    let tree = restore(&here, &in_git["id"]);
    let without_machine =
        || here.api("salvage-restore").flag("id", folder["id"].text()).flag("to", tree.path.display());
    assert_eq!(without_machine().output().error()["code"], "BAD_FLAG");
    let put_back = || without_machine().flag("machine", "b");
    assert_has(&put_back().ok(), json!({"machine": "b", "path": tree.path}));
    assert_eq!((picture(&tree), tree.read(".env").as_str()), (before, "LOCAL=1\n"));
    tree.write(".env", "newer");
    assert_has(&put_back().fails("WORKTREE_NAME_TAKEN"), json!({"files": [tree.path.join(".env")]}));
    assert_eq!((tree.read(".env").as_str(), listed(&here).items().len()), ("newer", 2));

    for name in salvaged.items() {
        let drop = || here.api("salvage-drop").flag("id", name.text());
        assert_has(&drop().flag("idempotency-key", name.text().len()).ok(), json!({"dropped": true}));
        assert_has(&drop().flag("idempotency-key", name.text().len()).ok(), json!({"dropped": true}));
        drop().fails("SALVAGE_NOT_FOUND");
    }
    here.api("salvage-drop").flag("id", far.repo().path.display()).fails("SALVAGE_NOT_FOUND");
    assert_eq!(listed(&here), json!([]));
}

#[test]
fn salvage_that_nothing_has_a_record_of_is_found() {
    let here = Machine::new();
    let (repo, unknown) = (here.repo(), here.new_repo("unknown", ""));
    here.rove("add .").succeeds();
    let name = "refs/rove/salvage/fix/login-20260102T030405Z-2";
    [&repo, &unknown].iter().for_each(|repo| drop(repo.git(format!("update-ref {name} HEAD"))));
    here.write(".rove/salvage/old-20250102T030405Z-otter/notes", "sheltered");
    here.write(".rove/worktrees/app-1/.otter.salvage/older-20240102T030405Z-otter/notes", "beside");
    repo.write(".git/rove-salvage/oldest-20230102T030405Z-modules/notes", "in git's folder");
    here.write(".rove/salvage/talk.jsonl", "transcript");

    let rows = listed(&here);

    let old_ref = json!({"name": name, "branch": "fix/login", "at": "2026-01-02T03:04:05.000Z", "bytes": 0});
    assert_has(
        &rows,
        json!([{"kind": "file", "bytes": 10}, old_ref, {"branch": "old"}, {"branch": "older"}, {"branch": "oldest"}]),
    );
    assert_eq!(restore(&here, &rows[0]["id"]).read("talk.jsonl"), "transcript");
    assert_eq!(restore(&here, &rows[3]["id"]).read("notes"), "beside");
    here.api(format!("salvage-drop --id {name} --repo {unknown}")).ok();
    assert_eq!((unknown.git("for-each-ref refs/rove").as_str(), listed(&here)), ("", rows));
}

#[test]
fn the_next_node_deletes_what_a_crash_left_in_the_trash() {
    let here = Machine::new();
    here.write(".rove/trash/half-deleted/node_modules/a.js", "made");
    let elsewhere = here.write("disk/.otter.1.removing/a.js", "made");
    here.write(".rove/trash/on-another-disk", elsewhere.parent().unwrap().to_str().unwrap());
    here.write(".rove/trash/half-written", here.home().join("disk").to_str().unwrap());
    let bystander = here.write("disk/notes.md", "mine");

    here.api("list").ok();

    wait_for_empty_trash(&here);
    assert!(!elsewhere.exists() && bystander.exists());
}

#[test]
fn a_sandbox_keeps_its_ignored_work_and_its_reflog_in_the_same_way() {
    let here = Machine::new();
    let _model = here.sandboxes();
    here.repo().commit(".gitignore", ".env\nnode_modules/\n");
    let task = here.sandboxed_task();
    let adrift = "git switch -q --detach; echo precious > a; git add a; git commit -qm adrift; git switch -q -";
    task.run_inside(&format!("{adrift}; mkdir node_modules; touch node_modules/a; echo hush-hush > .env")).succeeds();

    assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"files": [".env"]}));
    let salvaged = task.api("delete --force --wait").ok()["salvaged"].take();

    assert_eq!(restore(&here, &salvaged[0]).read("a"), "precious\n");
    assert_eq!(restore(&here, &salvaged[1]).read(".env"), "hush-hush\n");
    assert!(!objects(&here, &here.repo()).contains("hush-hush") && !here.sandbox_of(&task.id).exists());
}

#[test]
fn salvage_is_synced_before_the_files_go() {
    let here = Machine::new();
    let (task, trace) = (here.bare_task("Draft"), here.home().join("trace"));
    task.worktree().write("draft.txt", "precious");

    task.api("delete --force --wait").env("GIT_TRACE2_EVENT", &trace).ok();

    let events = fs::read_to_string(trace).unwrap();
    for command in ["update-index", "update-ref"] {
        assert!(events.lines().any(|line| line.contains(command) && line.contains("core.fsync=")), "{command}");
    }
}

#[test]
fn a_cache_tag_without_its_signature_marks_nothing() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "data/\n");
    let task = here.bare_task("Data");
    task.worktree().write("data/CACHEDIR.TAG", "");

    assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"files": ["data/"]}));
}

#[test]
fn a_file_stays_out_of_git_when_its_ignore_rule_is_taken_away() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\n");
    here.repo().commit("web/.gitignore", "*.key\n!public.key\n");
    let task = here.bare_task("Scaffold");
    let (tree, secrets) = (task.worktree(), [".env", "web/deep/tls.key"]);
    tree.write("web/deep/public.key", "plain");
    secrets.iter().for_each(|file| drop(tree.write(file, "hush-hush")));
    tree.commit(".gitignore", "dist\n");
    fs::remove_file(tree.path.join("web/.gitignore")).unwrap();

    assert_has(&task.api("checkpoint").ok(), json!({"uncaptured": secrets}));
    let kept = here.checkout(task.api("delete --force --wait").ok()["salvaged"][1].text());

    assert_eq!(secrets.map(|file| kept.read(file)), ["hush-hush"; 2]);
    assert!(!objects(&here, &here.repo()).contains("hush-hush"));
}

#[test]
fn a_file_that_comes_to_be_ignored_leaves_the_earlier_checkpoints() {
    let here = Machine::new();
    let task = here.bare_task("Hasty");
    let tree = task.worktree();
    tree.write(".secrets", "hush-hush");
    tree.write("draft.txt", "precious");
    let first = task.api("checkpoint").ok()["checkpoint"].take();
    tree.commit(".gitignore", ".secrets\n");

    task.api("checkpoint").ok();

    assert!(!here.repo().git("log --all --patch").contains("hush-hush"));
    assert_eq!(here.repo().git(format!("show {}:draft.txt", first["ref"].text())), "precious");
    assert_eq!(task.api("checkpoint-list").ok()["checkpoints"][0]["at"], first["at"]);
}

#[test]
fn not_even_force_takes_the_worktree_of_another_task_along() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "trees/\n");
    let outer = here.bare_task("Outer");
    outer.worktree().git("worktree add --quiet -b inner trees/inner");
    let folder = outer.worktree().path.join("trees/inner");
    let adopted = here.api("adopt --repo .").flag("worktree", folder.display()).ok();

    let refusal = outer.api("delete --force").fails("DIRTY_WORKTREE");
    outer.api("remove-worktree --force").fails("DIRTY_WORKTREE");

    assert_mentions(&refusal["message"], adopted["task"]["id"].text());
    assert!(folder.exists());
    here.follow(&refusal).ok();
    assert_has(&outer.api("delete --wait").ok(), json!({"status": "removed"}));
}

#[test]
fn what_git_does_not_list_and_what_lies_beside_a_tools_marker_are_work() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "*.db\n");
    let task = here.bare_task("Unlisted");
    let files = ["src/.git/hooks/pre-commit", "tool/my.db"];
    files.into_iter().chain(["tool/pyvenv.cfg", "tool/main.py"]).for_each(|it| drop(task.worktree().write(it, "mine")));

    let salvaged = task.api("delete --force --wait").ok()["salvaged"].take();

    let folder = here.checkout(salvaged[1].text());
    assert_eq!(files.map(|file| folder.read(file)), ["mine"; 2]);
}

#[test]
fn a_task_cannot_make_its_own_files_disposable_by_landing() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "data/\n");
    let task = here.bare_task("Widening");
    let tree = task.worktree();
    tree.write("data/db", "precious");
    tree.commit(".rove/disposable", "data/\n");

    assert_has(&task.api("land").ok(), json!({"worktree": {"removed": false}}));

    assert_eq!(tree.read("data/db"), "precious");
}

/// File times move in ticks, and a file of the same tick as the change of a rule counts as older.
fn write_in_a_later_tick(tree: &Checkout, file: &str) {
    let rules = tree.path.join(".gitignore").metadata().unwrap().modified().unwrap();
    wait::until("the clock has moved on", || {
        let _ = fs::remove_file(tree.path.join(file));
        tree.write(file, "source").metadata().unwrap().created().unwrap() > rules
    });
}

#[test]
fn files_that_are_made_after_their_rule_has_gone_are_ordinary_work() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "lib/\n.env*\n");
    let task = here.bare_task("Unignoring");
    let tree = task.worktree();
    ["src/lib/old.key", ".env.example"].iter().for_each(|file| drop(tree.write(file, "old")));
    task.api("checkpoint").ok();
    tree.commit(".gitignore", "/lib/\n.env*\n!.env.example\n");
    ["src/lib/api.ts", "web/lib/page.ts"].iter().for_each(|file| write_in_a_later_tick(&tree, file));

    // A later change of the rules makes no difference.
    for rules in [None, Some("/lib/\n.env*\n!.env.example\n*.o\n")] {
        rules.iter().for_each(|rules| drop(tree.commit(".gitignore", rules)));
        let diff = task.api("worktree-diff").ok();
        let listed: Vec<_> = diff["files"].items().iter().map(|file| file["path"].text()).collect();
        assert_eq!(listed, [".gitignore", ".env.example", "src/lib/api.ts", "web/lib/page.ts"]);
        assert_mentions(&diff["warnings"], "src/lib/old.key");
        assert_has(&task.api("checkpoint").ok(), json!({"uncaptured": ["src/lib/old.key"]}));
    }
}

#[test]
fn a_rewind_that_takes_a_rule_away_says_so_and_nobody_is_told_to_commit_the_file() {
    let here = Machine::new();
    let task = here.bare_task("Exposed");
    let tree = task.worktree();
    task.api("checkpoint").ok();
    tree.write(".gitignore", "creds.json\ncache/\n");
    ["creds.json", "d/cache/a"].iter().for_each(|file| drop(tree.write(file, "hush-hush")));

    assert_mentions(&task.api("rewind --to 1").ok()["warnings"], "creds.json");

    here.repo().commit("other.txt", "1");
    task.api("sync").ok();
    fs::remove_dir_all(tree.path.join("d")).unwrap();
    std::os::unix::fs::symlink("elsewhere", tree.path.join("d")).unwrap();
    assert_has(&task.api("worktree-diff").ok()["files"], json!([{"path": "d"}]));
}

#[test]
fn what_a_new_rule_takes_out_of_the_checkpoints_becomes_salvage() {
    let here = Machine::new();
    let task = here.bare_task("Too broad");
    let tree = task.worktree();
    tree.write("data/loader.py", "good");
    tree.write("node_modules/a.js", "made");
    task.api("checkpoint").ok();
    tree.write(".gitignore", "data/\nnode_modules/\n");
    tree.write("data/loader.py", "broken");
    task.api("checkpoint").ok();

    assert_mentions(&task.api("rewind --to 1").ok()["uncaptured"], "data/loader.py");

    let kept = restore(&here, &listed(&here).row("kind", "folder")["id"]);
    assert_eq!((kept.read("data/loader.py").as_str(), kept.has("node_modules")), ("good", false));
}
