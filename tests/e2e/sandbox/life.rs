//! The verbs, on a task whose files are a sandbox's.

use rove_tests::*;

use super::{commit, sandboxed};

#[test]
fn commits_come_out_only_when_asked_for_and_never_by_force() {
    let (here, _, task) = sandboxed();
    let (repo, branch, first) = (here.repo(), task.branch(), commit(&task, "one.txt"));
    assert_has(
        &task.record(),
        json!({"workspace": {"backend": "sandbox", "instance": "standard-2", "limitsEnforced": false}}),
    );
    assert_eq!(repo.git(format!("rev-parse {branch}")), repo.head());
    assert_has(
        &task.collect(),
        json!({"base": {"ahead": 1, "behind": 0, "diff": {"files": 1}}, "changes": {"added": 0}}),
    );
    assert_has(&task.api("worktree-diff").ok(), json!({"base": "main", "files": [{"path": "one.txt"}]}));

    task.run_inside("echo loose >loose.txt").succeeds();
    let exported = task.api("export-branch").ok();
    assert_has(&exported, json!({"taskId": task.id, "workspaceTaskId": task.id, "branch": branch, "commit": first}));
    assert_mentions(&exported["warnings"], "uncommitted");
    assert_eq!(repo.git(format!("show {branch}:one.txt")), "hello");

    let theirs = repo.git(format!("commit-tree -p {first} -m Theirs {first}^{{tree}}"));
    repo.git(format!("branch --force {branch} {theirs}"));
    commit(&task, "two.txt");
    assert_mentions(&task.api("export-branch").fails("EXPORT_REFUSED")["hint"], &theirs);
    assert_eq!(repo.git(format!("rev-parse {branch}")), theirs);
    task.run_inside(&format!("git merge --quiet --no-edit {theirs}")).succeeds();
    task.api("export-branch").ok();
    here.bare_task("Plain").api("export-branch").fails("EXPORT_UNSUPPORTED");
}

#[test]
fn checkpoints_rewind_sync_verify_and_land_work() {
    let (here, _, task) = sandboxed();
    task.run_inside("echo first >notes.txt").succeeds();
    task.wait_for_state("turn_complete");
    let asked = task.api("checkpoint").ok();
    // The turn's own checkpoint has these files already.
    assert_has(&asked, json!({"created": false, "checkpoint": {"tabId": "tab-1"}}));
    let first = asked["checkpoint"]["n"].number();
    task.run_inside("echo second >notes.txt; echo more >more.txt").succeeds();
    task.wait_for_state("turn_complete");
    task.api("rewind").flag("to", first).ok();
    assert_eq!((task.worktree().read("notes.txt").as_str(), task.worktree().has("more.txt")), ("first\n", false));

    commit(&task, "work.txt");
    here.repo().commit("theirs.txt", "new\n");
    assert_has(&task.api("sync").ok(), json!({"alreadyCurrent": false}));
    assert_has(&task.api("worktree-diff").ok(), json!({"files": [{"path": "notes.txt"}, {"path": "work.txt"}]}));
    let test = format!("test -f theirs.txt && test ! -e {}", quote(here.settings_file()));
    assert_has(&task.api("verify").flag("command", test).ok(), json!({"results": [{"passed": true, "dirty": false}]}));
    assert_has(&task.api("land --verified").ok(), json!({"worktree": {"removed": true}}));
    assert_eq!(here.repo().read("work.txt"), "hello\n");

    task.api("ensure-worktree").ok();
    assert!(task.worktree().has("work.txt"));
    task.api("delete --wait").ok();
    assert!(!here.sandbox_of(&task.id).exists());
}

#[test]
fn deleting_loses_no_commit_stash_or_file() {
    let (here, _, task) = sandboxed();
    let (repo, branch, kept) = (here.repo(), task.branch(), commit(&task, "kept.txt"));
    let side = "git switch -qc side && echo s >side.txt && git add -A && git commit -qm Side && git switch -q -";
    task.run_inside(&format!("{side} && echo t >kept.txt && git stash -q && echo u >loose.txt")).succeeds();
    assert_has(&task.api("delete --wait").fails("DIRTY_WORKTREE"), json!({"files": ["loose.txt"]}));

    let salvaged = task.api("delete --wait --force").ok()["salvaged"].take();
    assert_eq!(repo.git(format!("rev-parse {branch}")), kept);
    let is_kept = |file: &str, text: &str| {
        salvaged.items().iter().any(|name| repo.try_git(format!("show {}:{file}", name.text())).stdout == text)
    };
    assert!(is_kept("side.txt", "s\n") && is_kept("kept.txt", "t\n") && is_kept("loose.txt", "u\n"), "{salvaged}");
    assert_has(
        &here.audited("destructive_verb"),
        json!([{"error": "DIRTY_WORKTREE"}, {"verb": "delete", "flags": {"task-id": task.id, "force": true}, "error": null}]),
    );
}

#[test]
fn a_clone_that_cannot_be_read_is_unknown_and_is_kept() {
    let (_here, _, task) = sandboxed();
    commit(&task, "work.txt");
    task.run_inside("echo '[' >>\"$(git rev-parse --git-dir)/config\"").succeeds();
    assert_has(&task.collect(), json!({"changes": null, "base": {"ahead": null}}));
    assert_has(&task.api("delete --wait").fails("DIRTY_WORKTREE"), json!({"reason": "unreadable"}));
    let salvaged = task.api("delete --wait --force").ok()["salvaged"].take();
    assert!(
        salvaged.items().iter().any(|folder| std::path::Path::new(folder.text()).join("work.txt").exists()),
        "{salvaged}"
    );
}

#[test]
fn where_no_sandbox_can_start_nothing_is_made() {
    let here = Machine::new();
    here.write_script("bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
    let add = |flags: &str| here.api("add --repo . --prompt Work").words(flags);
    assert_mentions(&add("--workspace sandbox").fails("SANDBOX_UNAVAILABLE")["message"], "No permissions");
    add("--workspace layerfs").fails("LAYERFS_UNAVAILABLE");
    add("--workspace sandbox --machine auto").fails("SANDBOX_UNAVAILABLE");
    for flags in ["layerfs --count 2", "sandbox --repo ../other", "sandbox --workspace-on b"] {
        add(&format!("--workspace {flags}")).fails("CONFLICTING_FLAGS");
    }
    std::fs::remove_file(here.home().join("bin/bwrap")).unwrap();
    assert_mentions(
        &add("--workspace sandbox --command claude").fails("MODEL_UNAVAILABLE")["message"],
        "subscription login",
    );
    here.set("sandbox.anthropic.keyFile", &here.write("token", "sk-ant-oat01-made-up").to_string_lossy());
    assert_mentions(
        &add("--workspace sandbox --command claude").fails("MODEL_UNAVAILABLE")["message"],
        "subscription's token",
    );
    add("--workspace sandbox --command gemini").fails("SANDBOX_UNAVAILABLE");
    add("--workspace sandbox --sandbox-instance huge").fails("BAD_FLAG");
    here.set("sandbox.readOnlyPaths", r#"["~"]"#);
    add("--workspace sandbox").fails("BAD_SETTINGS");
    here.assert_untouched();
}

#[test]
fn layerfs_rounds_other_formats_and_other_machines_are_served() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let _models = (here.sandboxes(), far.sandboxes());
    let task = here.task(&here.api("add --repo . --workspace layerfs --worktree-only").ok());
    assert_has(&task.record(), json!({"workspace": {"backend": "layerfs"}}));
    task.api("move --to b").fails("TASK_NOT_MOVABLE");
    here.api("add --worktree-only").flag("fork", &task).fails("FORK_UNSUPPORTED");
    let (_, round) = here.round("--workspace sandbox --count 2", &script::commit("work.txt"));
    round.iter().for_each(|task| task.wait_for_turns(1));
    assert_ne!(round[0].branch(), round[1].branch());

    here.new_repo("long", "--object-format=sha256");
    here.repo().commit("second.txt", "2\n");
    here.checkout("").git(format!("clone --quiet --depth 1 file://{} shallow", here.repo()));
    here.checkout("").git("clone --quiet --shared app borrower");
    for repo in ["long", "shallow", "borrower"] {
        let task = here
            .task(&here.api(format!("add --repo ../{repo} --workspace sandbox")).prompt(script::commit("a.txt")).ok());
        task.wait_for_turns(1);
        task.api("land").ok();
        assert!(here.checkout(repo).has("a.txt"), "{repo}");
    }
    here.repo().git("reset --quiet --hard HEAD~");
    let remote =
        here.task(&here.add_call_on(&far).words("--workspace sandbox").prompt(script::commit("far.txt")).ok()).on(&far);
    remote.wait_for_turns(1);
    remote.api("land --here").ok();
    assert!(here.repo().has("far.txt"));
}

#[test]
fn an_engine_goes_on_across_a_restart_and_its_tab_can_be_revived() {
    let (here, model, task) = sandboxed();
    process::kill(here.pid("nodePid"));
    let reply = task.run_inside(r#"curl -sS "$ANTHROPIC_BASE_URL/v1/messages" -d '{"model": "m"}'"#).succeeds();
    assert!(reply.contains("message_stop") && model.heads().len() == 1, "{reply}");
    task.send("exit: 3");
    task.wait_for_engine_exit();
    task.api("tab-revive --tab tab-1 --restart-exited").ok();
    task.wait_for_entry("ready", 2);
}

fn a_real_engine_works(command: &str, header: &str) {
    let here = Machine::new();
    let model = here.sandboxes_with_real_engines();
    let task = here.add(format!("--workspace sandbox --command {}", quote(command)), &script::commit("work.txt"));
    task.wait_for_state("turn_complete");
    assert_has(&task.collect(), json!({"base": {"ahead": 1}}));
    assert_mentions(task.api("read-output --source history").ok(), "Done.");
    assert!(
        model
            .heads()
            .iter()
            .all(|head| head.contains(&format!("{header}{MODEL_KEY}")) && !head.contains("added-outside"))
    );

    task.send("hold:");
    model.wait_for_prompt("hold:");
    task.api("interrupt").ok();
    task.wait_for_state("idle");
    let found = here.command("grep").args(["-r", MODEL_KEY]).args([here.home().join(".rove")]).output();
    assert_eq!(found.stdout, "", "the key is in Rove's files or the sandbox's");
}

#[test]
fn claude_works_in_a_sandbox() {
    let claude = cached("engines/node_modules/.bin/claude");
    a_real_engine_works(&format!("{} --permission-mode manual --allowedTools=Bash", quote(claude)), "x-api-key: ");
}

#[test]
fn codex_works_in_a_sandbox() {
    a_real_engine_works("codex", "authorization: bearer ");
}

#[test]
fn a_base_that_a_sandbox_has_synced_outlasts_its_branch() {
    let here = Machine::new();
    let (_model, repo) = (here.sandboxes(), here.repo());
    let task = here.sandboxed_task();
    repo.commit("later.txt", "later\n");
    task.api("sync").ok();
    for line in ["reset --quiet --hard HEAD~1", "reflog expire --expire=now --all", "gc --quiet --prune=now"] {
        repo.git(line);
    }
    let branch = task.branch();
    task.api("delete --wait").ok();
    assert_eq!(
        [repo.git(format!("show {branch}:later.txt")), repo.git("for-each-ref refs/rove/borrowed")],
        ["later", ""]
    );
}

#[test]
fn work_in_its_home_and_large_files_are_moved_to_safety() {
    let (here, _, task) = sandboxed();
    let steps = "git worktree add -q -b side ~/.engine/tree && echo precious | tee ~/.engine/tree/f.py ~/results.csv \
        && mkdir -p ~/.cache ~/node_modules && touch ~/.cache/a ~/node_modules/a && head -c 17000000 /dev/urandom >big";
    task.run_inside(steps).succeeds();

    let deleted = task.api("delete --force").ok();

    let folders = deleted["salvaged"].items().iter().filter(|name| name.text().starts_with('/'));
    let folders: Vec<_> = folders.map(|name| here.checkout(name.text())).collect();
    let kept = |file: &str| folders.iter().any(|folder| folder.has(file));
    assert_eq!(["big", "results.csv", ".engine/tree/f.py"].map(kept), [true; 3], "{deleted}");
    assert_eq!([".cache", "node_modules"].map(kept), [false; 2]);
    assert_eq!(here.repo().git("log --glob=refs/rove/salvage --format=%H -- big"), "");
}

#[test]
fn a_replaced_commit_hides_nothing_that_would_land() {
    let (_here, _, task) = sandboxed();
    let shown = commit(&task, "shown.txt");
    let steps = "touch hidden.txt && git add -A && git commit -q --amend -m Both";
    task.run_inside(&format!("{steps} && git replace HEAD {shown} && git reset -q --hard")).succeeds();

    assert_mentions(&task.api("worktree-diff").ok()["files"], "hidden.txt");
    task.api("verify --command true").ok();
    task.api("land --verified").fails("NOT_VERIFIED");
}
