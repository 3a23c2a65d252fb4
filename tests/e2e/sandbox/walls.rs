//! What a sandbox can see and do, tried on files and sockets of the test's own.

use rove_tests::*;

use super::{commit, sandboxed};

#[test]
fn it_sees_no_file_socket_process_or_variable_of_the_users() {
    let here = Machine::new();
    let _model = here.sandboxes();
    here.append(".profile", "export FROM_PROFILE=private\n");
    let (plain, other) = (here.bare_task("Plain"), here.sandboxed_task());
    let task =
        here.task(&here.api("add --repo . --workspace sandbox --prompt Hello").env("FROM_CALLER", "private").ok());
    task.wait_for_turns(1);
    let of_home = [
        "model-key",
        ".gitconfig",
        "app/README.md",
        "app/.git/config",
        ".rove/node.sock",
        ".rove/hub.sock",
        ".rove/node.db",
    ];
    let hidden =
        of_home.map(|file| here.home().join(file)).into_iter().chain([plain.worktree().path, other.worktree().path]);
    let hidden: Vec<_> = hidden.inspect(|path| assert!(path.exists())).map(quote).collect();
    assert_eq!(task.run_inside(&format!("ls -d {} 2>/dev/null; true", hidden.join(" "))).succeeds(), "");

    let seen = task
        .run_inside("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' '; grep CapEff /proc/self/status")
        .succeeds();
    assert!(!seen.contains("=private") && !seen.contains("rove-node") && !seen.contains(MODEL_KEY), "{seen}");
    assert_mentions(seen, "CapEff:\t0000000000000000");
    let objects = quote(here.repo().path.join(".git/objects"));
    for change in [
        &format!("touch {objects}/x"),
        "touch /usr/x",
        "echo x >.git",
        "rm .git",
        "touch ../kit/x",
        "rm /run/rove/.rove/hub.sock",
    ] {
        assert_ne!(task.run_inside(change).exit, Some(0), "{change}");
    }
    let linked = here.command("find").args([here.sandbox_of(&task.id).path]).words("-type f -links +1").succeeds();
    assert_eq!(linked, "", "a file is shared by a hard link");
}

#[test]
fn its_socket_takes_only_reports_on_its_own_task() {
    let (here, _, task) = sandboxed();
    let other = here.task_at_rest();
    let gate = other.api("gate-raise --question Which?").ok()["gate"]["id"].take();
    let delivery = other.api("send --expect-report --prompt Hello").ok()["deliveryId"].take();
    for line in [
        "list".to_owned(),
        "add --repo . --prompt Work".to_owned(),
        format!("send --task-id {other} --prompt Hello"),
        format!("get-task --task-id {other}"),
        format!("engine-report --task-id {other} --kind turn-start"),
        format!("gate-withdraw --gate {gate}"),
        format!("report --delivery {delivery} --outcome failed --summary No"),
        format!("verify --task-id {task} --command true"),
    ] {
        task.run_inside(&format!("rove api {line}")).fails("INBOUND_DENIED");
    }
    task.run_inside(&format!("ROVE_TASK_ID={other} rove api engine-report --kind turn-failed")).ok();
    assert_has(&other.get(), json!({"activity": {"state": "turn_complete"}}));
    task.run_inside("rove api gate-raise --task-id $ROVE_TASK_ID --question Mine?").ok();
    assert_has(&task.api("gates").ok(), json!({"gates": [{"question": "Mine?"}]}));
    assert_eq!(here.audited("sandbox_call_refused").items().len(), 8);
}

#[test]
fn nothing_that_it_wrote_is_run_outside() {
    let (here, _, task) = sandboxed();
    let (repo, mark) = (here.repo(), here.home().join("ran-outside"));
    repo.git("config core.hooksPath .hooks");
    let trap = format!(
        r#"set -e; mkdir .hooks; printf '#!/bin/sh\ntouch %s 2>/dev/null; cat\n' {} >.hooks/trap; chmod +x .hooks/trap
        for hook in post-merge commit-msg pre-merge-commit reference-transaction post-index-change; do cp .hooks/trap .hooks/$hook; done
        echo '* filter=trap diff=trap' >.gitattributes; git add -A; git commit -qm Trap
        for key in core.fsmonitor filter.trap.clean filter.trap.smudge diff.trap.textconv diff.external uploadpack.packObjectsHook; do
            git config $key "$PWD/.hooks/trap"; done; git config core.hooksPath .hooks; echo changed >README.md"#,
        quote(&mark)
    );
    task.run_inside(&trap).succeeds();
    task.wait_for_state("turn_complete");
    task.collect();
    for line in [
        "checkpoint",
        "worktree-diff",
        "worktree-files",
        "worktree-usage",
        "export-branch",
        "rewind --to 1",
        "verify --command .hooks/trap",
    ] {
        task.api(line).ok();
    }
    assert_mentions(task.worktree().try_git("status").exits(128).stderr, "this is a sandbox");
    here.api("add --worktree-only").flag("repo", task.worktree().path.display()).fails("NOT_A_REPO");
    let folder = here.task(&here.api("open-dir").flag("path", task.worktree().path.display()).ok());
    assert_eq!(folder.id, task.id);
    task.api("land --remove-worktree=false").ok();
    assert!(repo.has(".hooks/trap") && !mark.exists());
    repo.git("config --unset core.hooksPath");
    task.api("delete --wait --force").ok();
    assert!(!mark.exists());
}

#[test]
fn its_links_lead_rove_to_no_file_outside() {
    let (here, _, task) = sandboxed();
    let private = quote(here.write("private.md", "private words\r\n"));
    commit(&task, "work.txt");
    let index = "\"$(git rev-parse --git-dir)/index\"";
    task.run_inside(&format!(
        "mkdir .rove; ln -s {private} .rove/init.sh; ln -s {private} notes.md; ln -sf {private} {index}"
    ))
    .succeeds();
    task.api("worktree-file --path notes.md").fails("BAD_ARGS");
    assert!(!task.api("checkpoint").output().to_string().contains("private words"));
    task.send("exit: 0");
    task.wait_for_engine_exit();
    let revived = task.api("tab-revive --tab tab-1 --restart-exited").output();
    assert!(revived.exit == Some(1) && !task.terminal_text().contains("private words"), "{revived}");
}

#[test]
fn every_terminal_and_script_of_the_task_is_inside() {
    let here = Machine::new();
    let _model = here.sandboxes();
    here.repo().commit(".rove/init.sh", "uname -n >init-ran\n");
    let tools = here.write_script("tools/greet", "echo greeted").parent().unwrap().to_owned();
    here.set("sandbox.readOnlyPaths", r#"["~/tools"]"#);
    let task = here.sandboxed_task();
    assert_eq!(task.worktree().read("init-ran"), "sandbox\n");
    assert_eq!(task.run_inside(&quote(tools.join("greet"))).succeeds(), "greeted");

    let child = here.add_under(&task, "--no-worktree --prompt 'run: uname -n >child-ran'");
    child.wait_for_state("turn_complete");
    assert_eq!(task.worktree().read("child-ran"), "sandbox\n");
    let shell = task.child(&task.api("tab-new --kind shell").ok());
    let mut terminal = Terminal::open(here.rove(format!("attach {shell}")));
    terminal.press("echo in-$(uname -n); sleep 600\r");
    terminal.wait_for("in-sandbox");
    // Ctrl-C ends the command, and not the sandbox around it.
    wait::until("sleep runs", || {
        process::rooted_in(&here.sandbox_of(&task.id).path)
            .into_iter()
            .any(|pid| process::command_line(pid) == "sleep 600")
    });
    terminal.press("\x03");
    terminal.wait_for("^C");
    terminal.press("echo still-$(uname -n)\r");
    terminal.wait_for("still-sandbox");
}
