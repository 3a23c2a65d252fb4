//! `move`: what travels, what is refused, and who can still be reached.

use rove_tests::*;

use crate::real_engines::said;

fn link(here: &Machine, alias: &str) -> Machine {
    let far = here.link_by_pipe(alias);
    far.rove("add .").succeeds();
    far
}

/// Leaves one of each kind of work in a worktree.
pub(crate) fn scatter_work(tree: &Checkout) {
    tree.commit(".gitignore", ".env\n");
    tree.commit("doomed.txt", "old\n");
    tree.write("both.txt", "staged\n");
    tree.git("add both.txt");
    tree.write("both.txt", "staged\nand then changed\n");
    tree.write("README.md", "unstaged\n");
    std::fs::remove_file(tree.path.join("doomed.txt")).unwrap();
    tree.write_script("new folder/run.sh", "true");
    tree.write(".env", "LOCAL=1\n");
}

/// All that git can say of a worktree's commits, index and files.
pub(crate) fn picture(tree: &Checkout) -> [String; 5] {
    [tree.head(), tree.status(), tree.git("diff --cached"), tree.git("diff"), tree.read("new folder/run.sh")]
}

fn moved(task: Task, to: &Machine, alias: &str) -> Task {
    assert_has(&task.api("move").flag("to", alias).ok(), json!({"moved": true, "to": alias}));
    task.on(to)
}

#[track_caller]
fn wait_to_hear(task: &Task, words: &str) {
    wait::until(words, || task.diary("prompt").iter().any(|entry| entry["text"].text().contains(words)));
    task.wait_for_state("turn_complete");
}

#[test]
fn files_travel_as_they_are_and_ignored_ones_are_named_and_salvaged() {
    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.task_at_rest();
    task.wait_for_state("turn_complete");
    let (old, engine, branch) = (task.worktree(), task.engine_pid(), task.branch());
    scatter_work(&old);
    // Larger than any one message may be.
    here.command("sh").cwd(&old.path).args(["-c", "head -c 10000000 /dev/urandom >large.bin"]).succeeds();
    let (before, large) = (picture(&old), old.git("hash-object large.bin"));

    let reply = task.api("move --to b").ok();

    let (task, ignored) = (task.on(&far), json!([old.path.join(".env")]));
    let row = json!({"taskId": task.id, "branch": branch, "started": true, "resumed": false});
    assert_has(&reply, json!({"from": "local", "to": "b", "epoch": 1, "ignored": ignored, "tasks": [row]}));
    assert_has(&task.get(), json!({"task": {"machine": "b", "epoch": 1, "leftBehind": ignored}, "running": true}));
    let new = task.worktree();
    assert!(new.path.starts_with(far.home()) && !new.has(".env") && !old.exists() && !process::is_alive(engine));
    assert_eq!((picture(&new), new.git("hash-object large.bin")), (before, large));
    assert_eq!(here.checkout(reply["salvaged"][1].text()).read(".env"), "LOCAL=1\n");
    assert_eq!(here.listed("").each("id"), [task.id.as_str()]);
    assert_has(&task.api("move --to b").ok(), json!({"moved": false, "epoch": 1}));

    new.commit("on-b.txt", "more");
    let before = picture(&new);
    let task = moved(task, &here, "local");
    assert_has(&task.record(), json!({"epoch": 2, "branch": branch}));
    assert_eq!(picture(&task.worktree()), before);
}

#[test]
fn the_record_travels_with_children_gates_reports_queued_prompts_and_checkpoints() {
    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.task_at_rest();
    let delivery = task.api("send --expect-report").prompt(script::commit("one.txt")).ok()["deliveryId"].take();
    task.wait_for_turns(2);
    here.api("report --outcome done --summary 'All of it'").flag("delivery", delivery.text()).ok();
    let child = |flags: &str| here.task(&here.api(format!("add --parent {task} {flags}")).ok());
    let (own, sharing) = (child("--repo . --worktree-only"), child("--no-worktree --prompt Review"));
    sharing.wait_for_state("turn_complete");
    own.worktree().write("child.txt", "mine");
    task.send("hold:");
    task.api("send --queue --prompt Later").ok();
    task.api("move --to b").fails("TASK_BUSY");
    task.fail_with(json!({"failure": "auth"}));
    let gate = task.api("gate-raise --question Which").ok()["gate"]["id"].take();
    let lists = || ["deliveries", "checkpoint-list"].map(|verb| task.api(verb).ok());
    let before = lists();
    sharing.api("move --to b").fails("TASK_NOT_MOVABLE");

    let reply = task.api("move --to b").ok();

    assert_eq!(reply["tasks"].items().len(), 3);
    assert_eq!(lists(), before);
    assert_mentions(&before[0], "All of it");
    assert_mentions(&before[1], "refs/rove/checkpoints");
    let (task, own) = (task.on(&far), own.on(&far));
    assert_has(&own.record(), json!({"machine": "b", "parentTaskId": task.id}));
    assert_eq!(own.worktree().read("child.txt"), "mine");
    assert_has(&sharing.record(), json!({"machine": "b", "worktreePath": task.worktree().path}));
    here.api("gate-answer --text This").flag("gate", gate.text()).ok();
    wait_to_hear(&task, "Later");
    assert_eq!(here.repo().git("for-each-ref refs/rove/checkpoints"), "");
}

#[test]
fn every_repository_of_a_task_travels() {
    let here = Machine::new();
    let far = link(&here, "b");
    let library = here.new_repo("library", "");
    library.git("commit --quiet --amend -m 'Begin the library'");
    let task = here.task(&here.api(format!("add --repo . --repo {library} --worktree-only")).ok());
    let extra = |host: &Machine| host.checkout(task.record()["extraRepos"][0]["worktreePath"].text());
    scatter_work(&extra(&here));
    let before = picture(&extra(&here));

    task.api("move --to b").fails("NO_REMOTE_CHECKOUT");
    far.checkout("").git(format!("clone --quiet {library} library"));
    far.rove("add ../library").succeeds();
    task.api("move --to b").ok();

    assert!(extra(&far).path.starts_with(far.home()));
    assert_eq!(picture(&extra(&far)), before);
}

#[test]
fn a_branch_of_the_same_name_with_other_work_is_left_alone() {
    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.bare_task("Fix");
    let (branch, ours) = (task.branch(), task.worktree().commit("ours.txt", "1"));
    let theirs = far.repo().commit("theirs.txt", "2");
    far.repo().git(format!("branch {branch}"));

    let reply = task.api("move --to b").ok();

    assert_mentions(&reply["warnings"], "holds other work");
    assert_eq!(far.repo().git(format!("rev-parse {branch}")), theirs);
    assert_eq!(task.on(&far).worktree().head(), ours);
}

#[test]
fn what_cannot_be_moved_is_refused_before_anything_changes() {
    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.task_at_rest();
    task.wait_for_state("turn_complete");
    let main = here.api("list").ok()["tasks"].items().iter().find(|row| row["kind"] == "main").cloned().unwrap();
    let folder = here.api("open-dir").flag("path", here.home().join("bin").display()).ok();
    for id in [main["id"].text(), folder["taskId"].text()] {
        assert_mentions(here.api("move --to b").flag("task-id", id).fails("TASK_NOT_MOVABLE"), "stands for");
    }
    here.api("move --to b").flag("task-id", crate::UNKNOWN_ID).fails("TASK_NOT_FOUND");
    task.api("move --to nowhere").fails("UNKNOWN_MACHINE");
    task.api("move --to b").cwd(task.worktree().path).fails("CALLER_WORKTREE");
    far.rove("machine inbound deny create").succeeds();
    task.api("move --to b").fails("INBOUND_DENIED");
    task.api("move --to auto").fails("NO_MACHINE_AVAILABLE");
    far.rove("machine inbound allow create").succeeds();
    task.worktree().git("switch --quiet --detach");
    assert_mentions(task.api("move --to b").fails("TASK_NOT_MOVABLE"), "is not on the task's branch");

    assert!(process::is_alive(task.engine_pid()));
    far.assert_untouched();
}

#[test]
fn a_move_that_the_target_cannot_stage_is_called_off() {
    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.task_at_rest();
    task.wait_for_state("turn_complete");
    scatter_work(&task.worktree());
    let before = picture(&task.worktree());
    far.repo().write_script(".git/hooks/post-checkout", "echo no room >&2; exit 1");

    assert_mentions(task.api("move --to b").fails("GIT_COMMAND_FAILED"), "the task stays on local");

    far.assert_untouched();
    assert_eq!(picture(&task.worktree()), before);
    assert_has(&task.send("Go on"), json!({"started": false, "delivered": true}));
}

#[test]
fn a_worker_and_its_dispatcher_hear_each_other_wherever_either_goes() {
    let here = Machine::new();
    let (b, c) = (link(&here, "b"), link(&here, "c"));
    let mut boss = here.task_at_rest();
    let mut worker = boss.dispatch("--repo . --no-parent");

    let legs = [(false, &b, "b"), (true, &c, "c"), (false, &here, "local"), (false, &c, "c"), (true, &b, "b")];
    for (leg, (is_boss, machine, alias)) in legs.into_iter().enumerate() {
        if is_boss {
            boss = moved(boss, machine, alias);
        } else {
            worker = moved(worker, machine, alias);
        }
        worker.run_inside(&format!("rove api send --prompt 'Up {leg}'")).ok();
        wait_to_hear(&boss, &format!("Up {leg}"));
        boss.run_inside(&format!("rove api send --task-id {worker} --prompt 'Down {leg}'")).ok();
        wait_to_hear(&worker, &format!("Down {leg}"));
        boss.wait_for_state("turn_complete");
    }
}

#[test]
fn a_reply_to_a_dispatcher_that_is_on_its_way_waits_for_it() {
    let here = Machine::new();
    let far = link(&here, "b");
    let boss = here.task_at_rest();
    let worker = boss.dispatch("--repo . --no-parent");
    let gate = far.gate();
    far.repo().write_script(".git/hooks/post-checkout", &gate);
    let call = boss.api("move --to b").spawn();
    gate.wait_until_reached();

    assert_has(&worker.run_inside("rove api send --prompt Finished").ok(), json!({"queued": true}));
    for line in ["send --prompt Hello", "update --title Other", "delete --force", "gate-raise --question Why"] {
        boss.api(line).fails("TASK_MOVING");
    }
    here.api(format!("add --repo . --parent {boss} --worktree-only")).fails("TASK_MOVING");
    assert_has(&boss.record(), json!({"moving": {"committed": false}}));
    gate.open();
    call.finish().ok();

    wait_to_hear(&boss.on(&far), "Finished");
}

fn a_conversation_goes_there_and_back(engine: &str) {
    let here = Machine::new();
    let far = link(&here, "b");
    let (model_here, model_there) = (here.real_engines(), far.real_engines());
    let mut task = here.add(format!("--command {engine}"), "Remember the walrus");
    task.wait_for_state("turn_complete");
    let session = task.get()["tabs"][0]["sessionId"].take();

    for (machine, alias, model, prompt, earlier) in [
        (&far, "b", &model_there, "Remember the narwhal", "walrus"),
        (&here, "local", &model_here, "Name them both", "narwhal"),
    ] {
        let reply = task.api("move").flag("to", alias).ok();
        task = task.on(machine);
        assert_has(&reply, json!({"tasks": [{"started": true, "resumed": true}]}));
        task.send(prompt);
        assert_mentions(&model.wait_for_prompt(prompt)["earlier"], earlier);
        wait::until("the answer follows the prompt in the history", || {
            said(&task.api("read-output --source history").ok()).iter().rev().nth(1) == Some(&prompt)
        });
        task.wait_for_state("turn_complete");
        assert_eq!(task.get()["tabs"][0]["sessionId"], session);
    }
    let counted = |machine: &Machine| machine.api("agent-turns --machine local").ok()["turns"].items().len();
    wait::until("each turn is counted once, where it ran", || (counted(&here), counted(&far)) == (2, 1));
}

#[test]
fn claude_resumes_on_the_target() {
    a_conversation_goes_there_and_back("claude");
}

#[test]
fn codex_resumes_on_the_target() {
    a_conversation_goes_there_and_back("codex");
}

#[test]
fn neither_half_of_a_task_with_its_files_elsewhere_moves() {
    let here = Machine::new();
    let (_files, _other) = (link(&here, "b"), link(&here, "c"));
    let task = here.add("--workspace-on b", "Say hello");
    task.wait_for_turns(1);

    task.api("move --to c").fails("TASK_NOT_MOVABLE");
    here.rove("machine drain b").succeeds();
    assert_has(
        &here.api("machines --machine b").ok()["machines"],
        json!([{"drain": {"done": true, "staying": [task.id]}}]),
    );
}

#[test]
fn a_change_from_outside_calls_a_move_off_and_the_tasks_figures_are_the_same_afterwards() {
    let here = Machine::new();
    let (far, gate) = (link(&here, "b"), here.gate());
    here.repo().commit("unpushed.txt", "Mine\n");
    let task = here.bare_task("Late");
    far.repo().write_script(".git/hooks/post-checkout", &gate);
    let call = task.api("move --to b").spawn();
    gate.wait_until_reached();

    task.worktree().commit("late.txt", "Late\n");
    gate.open();

    assert_mentions(&call.finish().fails("TASK_BUSY")["message"], "changed during the move");
    let task = moved(task, &far, "b");
    assert!(task.worktree().has("late.txt"));
    assert_has(&task.collect()["base"], json!({"ahead": 1, "diff": {"files": 1}}));
}

#[test]
fn a_worktree_that_is_being_made_on_the_target_is_in_nobodys_way() {
    let here = Machine::new();
    let (far, task) = (link(&here, "b"), here.bare_task("Mover"));
    far.repo().git("worktree add --quiet --detach ../half-made");
    let head = far.repo().write(".git/worktrees/half-made/HEAD", format!("{}\n", "0".repeat(40)));
    task.worktree().commit("a.txt", "Work");

    assert!(moved(task, &far, "b").worktree().has("a.txt") && head.exists());
}

#[test]
fn every_change_reaches_a_sparse_checkout_and_a_stash_is_named() {
    let here = Machine::new();
    here.repo().commit("web/a", "old");
    here.repo().commit("ios/a", "old");
    ["docs/changed", "docs/staged", "docs/deleted"].iter().for_each(|file| drop(here.repo().commit(file, "old")));
    let far = link(&here, "b");
    far.repo().git("sparse-checkout set --sparse-index web");
    let task = here.bare_task("Docs");
    let old = task.worktree();
    old.write("web/a", "an idea");
    old.git("stash push --quiet --message 'For later'");
    let changed = ["docs/changed", "docs/staged", "docs/new"];
    changed.iter().for_each(|file| drop(old.write(file, "new")));
    old.git("add docs/staged");
    std::fs::remove_file(old.path.join("docs/deleted")).unwrap();
    let status = old.status();

    let reply = task.api("move --to b").ok();

    let new = task.on(&far).worktree();
    assert_eq!((changed.map(|file| new.read(file)), new.status()), (["new"; 3].map(String::from), status));
    assert!(!new.has("ios"));
    assert_mentions(&reply["warnings"], "stash@{0} (On docs: For later)");
}

#[test]
fn a_private_file_arrives_private() {
    use std::os::unix::fs::PermissionsExt;

    let here = Machine::new();
    let far = link(&here, "b");
    let task = here.bare_task("Keys");
    std::fs::set_permissions(task.worktree().write("id.key", "key"), std::fs::Permissions::from_mode(0o600)).unwrap();

    let arrived = moved(task, &far, "b").worktree().path.join("id.key");

    assert_eq!(arrived.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_transcripts_of_subagents_are_named_as_staying() {
    let here = Machine::new();
    let far = link(&here, "b");
    let _models = (here.real_engines(), far.real_engines());
    let task = here.add("--command claude", "Remember the walrus");
    task.wait_for_state("turn_complete");
    let name = format!("{}.jsonl", task.get()["tabs"][0]["sessionId"].text());
    let transcript = here.command("find").args([here.home()]).args(["-name", name.as_str()]).succeeds();
    let subagents = std::path::Path::new(&transcript).with_extension("").join("subagents");
    std::fs::create_dir_all(&subagents).unwrap();

    assert_mentions(&task.api("move --to b").ok()["warnings"], subagents.to_str().unwrap());
}
