//! Tasks whose agent is here and whose files are on another machine.

use std::path::Path;

use rove_tests::process::Signal;
use rove_tests::*;

use crate::real_engines::wait_for_answer;

/// Two machines with a checkout each of one repository.
struct Pair {
    here: Machine,
    far: Machine,
    far_repo: Checkout,
}

impl Pair {
    fn new() -> Self {
        let here = Machine::new();
        let far = here.link_by_ssh("b");
        here.repo().commit("AGENTS.md", "Indent with three spaces.\n");
        let far_repo = far.checkout(far.home().join("clone"));
        here.repo().git(format!("clone --quiet . {far_repo}"));
        far.rove(format!("add {far_repo}")).succeeds();
        Self { here, far, far_repo }
    }

    fn add_call(&self) -> Call {
        self.here.api("add --workspace-on b --repo .")
    }

    /// The task after its first turn, and its worktree.
    fn add(&self, prompt: &str) -> (Task, Checkout) {
        let reply = self.add_call().words("--title Greet").prompt(prompt).ok();
        let task = self.here.task(&reply);
        task.wait_for_turns(1);
        task.wait_for_state("turn_complete");
        (task, self.far.checkout(reply["remotePath"].text()))
    }

    fn command(&self, task: &Task, name: &str) -> Call {
        self.here.command(Path::new(task.record()["worktreePath"].text()).join("bin").join(name))
    }

    fn rx(&self, task: &Task, line: &str) -> Call {
        self.command(task, "rx").args([line])
    }

    fn tasks_there(&self) -> usize {
        self.far.listed("").items().iter().filter(|task| task["kind"] == "task").count()
    }

    fn tasks_listed(&self) -> Vec<Value> {
        self.here.listed("").items().iter().filter(|task| task["kind"] == "task").cloned().collect()
    }
}

const COMMIT: &str = "Greet\nrun: rx 'echo hello > greeting.txt && git add . && git commit --quiet -m Greet'";

/// The pid that a command has written to the file `pid`.
#[test]
fn delete_ends_a_server_that_rx_left_with_the_files() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");
    let detach = "setsid sh -c 'echo $$ > pid; exec sleep 600' </dev/null >/dev/null 2>&1 &";
    pair.rx(&task, &format!("{detach} until [ -s pid ]; do sleep 0.01; done")).succeeds();
    let server = pid_in(&worktree);
    assert!(process::is_alive(server));

    task.api("delete --force --wait").ok();

    wait::until("the server has ended", || !process::is_alive(server));
}

fn pid_in(worktree: &Checkout) -> u32 {
    wait::until("the command has started", || worktree.has("pid") && worktree.read("pid").ends_with('\n'));
    worktree.read("pid").trim().parse().unwrap()
}

#[test]
fn an_agent_here_commits_there_and_its_work_is_verified_and_landed() {
    let pair = Pair::new();
    let reply = pair.here.api("add --machine b --repo . --title Greet").prompt(COMMIT).ok();
    let (task, worktree) = (pair.here.task(&reply), pair.far.checkout(reply["remotePath"].text()));
    task.wait_for_turns(1);

    assert_has(&reply, json!({"machine": "b", "remoteTaskId": task.id, "task": {"workspace": {"backend": "remote"}}}));
    assert!(task.launch()["cwd"].text().ends_with(&format!("remote-workspaces/b/{task}/clone")));
    assert_eq!(worktree.read("greeting.txt"), "hello\n");
    assert_has(&json!(pair.tasks_listed()), json!([{"id": task.id, "workspaceOn": "b", "branch": "greet"}]));
    assert_eq!(pair.tasks_listed().len(), 1);
    let context = pair.here.api("context --repo .").ok();
    assert_eq!(context["tasks"].each("taskId").len(), 1);
    assert_has(&task.collect(), json!({"running": true, "base": {"ahead": 1}, "changes": {"added": 0}}));

    assert_has(&task.api("land --here --verified").fails("NOT_VERIFIED"), json!({"taskId": task.id}));
    let verified = task.api("verify --command 'test -f greeting.txt'").ok();
    assert_has(&verified, json!({"results": [{"taskId": task.id, "passed": true, "machine": "b"}]}));
    let landed = task.api("land --here --verified --delete-branch").ok();
    assert_has(&landed, json!({"taskId": task.id, "worktree": {"removed": true}}));
    assert_eq!(pair.here.repo().read("greeting.txt"), "hello\n");
    assert!(!worktree.exists() && !pair.far_repo.branches().contains(&"greet".to_owned()));
}

#[test]
fn the_verbs_of_a_worktree_follow_it() {
    let pair = Pair::new();
    let (task, worktree) = pair.add(COMMIT);
    wait::until("the turn has a checkpoint", || task.api("checkpoint-list").ok()["checkpoints"] != json!([]));

    worktree.write("greeting.txt", "spoilt");
    assert_has(&task.api("checkpoint").ok(), json!({"taskId": task.id, "created": true}));
    task.send("hold:");
    task.wait_for_state("running");
    task.api("rewind --to 1").fails("TASK_BUSY");
    task.api("rewind --to 1 --force").ok();
    assert_eq!(worktree.read("greeting.txt"), "hello\n");

    pair.here.repo().commit("news.txt", "news");
    assert_has(&task.api("sync").ok(), json!({"alreadyCurrent": false}));
    assert_has(&task.api("publish").ok(), json!({"branch": "greet", "pushed": true}));
    assert!(pair.here.repo().branches().contains(&"greet".to_owned()));

    task.api("remove-worktree").fails("TASK_BUSY");
    task.api("remove-worktree --force").ok();
    assert_mentions(pair.rx(&task, "true").output().exits(255).stderr, "ensure-worktree");
    task.api("ensure-worktree").ok();
    assert_eq!(pair.rx(&task, "cat news.txt").succeeds().trim(), "news");
}

#[test]
fn each_turn_keeps_its_own_files_and_no_command_writes_into_a_removal() {
    let pair = Pair::new();
    let (task, tree) = pair.add("Say hello");
    let gate = pair.far.gate();
    task.api("checkpoint").ok();
    pair.far_repo.git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    pair.far_repo.write(".git/info/attributes", "*.slow filter=slow\n");
    for turn in 2..=4 {
        task.send(&format!("run: rx 'echo {turn} >n.slow'"));
        task.wait_for_turns(turn);
        task.wait_for_state("turn_complete");
    }
    gate.open();
    let version = |n| pair.far_repo.try_git(format!("show refs/rove/checkpoints/{task}/{n}:n.slow")).stdout;
    wait::until("the last is stored", || !version(4).is_empty());
    assert_eq!([2, 3, 4].map(version), ["2\n", "3\n", "4\n"]);

    let gate = pair.far.gate();
    pair.far_repo.git(format!("config filter.slow.clean {}", quote(format!("{gate}; cat"))));
    let late = pair.rx(&task, "echo late >late.txt");
    let removal = task.api("remove-worktree --force").spawn();
    gate.wait_until_reached();
    let late = late.spawn();
    gate.open();
    removal.finish().ok();
    assert_ne!(late.finish().exit, Some(0));
    assert!(!tree.exists());
}

#[test]
fn delete_is_decided_by_the_files_and_takes_both_records() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("run: rx 'echo draft > draft.txt'");
    let link_folder = task.worktree();

    assert_has(&task.api("delete").fails("DIRTY_WORKTREE"), json!({"taskId": task.id, "machine": "b"}));
    assert!(process::is_alive(task.engine_pid()));

    let delete = || task.api("delete --force --delete-branch --idempotency-key once").ok();
    let deleted = delete();
    assert_has(&deleted, json!({"taskId": task.id, "status": "removed", "branch": {"deleted": true}}));
    assert_eq!(pair.far_repo.git(format!("show {}:draft.txt", deleted["salvaged"][0].text())).trim(), "draft");
    assert!(!worktree.exists() && !link_folder.exists());
    assert_eq!((pair.tasks_listed().len(), pair.tasks_there()), (0, 0));
    assert_eq!(delete(), deleted);
}

#[test]
fn deleting_several_keeps_what_was_saved_in_a_link_folder() {
    let pair = Pair::new();
    let (astray, _) = pair.add("run: echo mine > wrong-machine.txt");
    let (dirty, _) = pair.add("run: rx touch new.txt");
    let (plain, link_folder) = (pair.here.bare_task("Plain"), astray.worktree());

    let deleted = pair.here.api(format!("delete --wait --task-ids {astray},{dirty},{plain}")).output().exits(3).json();

    assert_has(&deleted, json!({"count": 3, "failures": 1}));
    assert!(deleted["results"].row("taskId", &astray.id)["residue"].is_object());
    assert_eq!(link_folder.read("wrong-machine.txt"), "mine\n");
    assert_eq!(json!(pair.tasks_listed()).each("id"), [dirty.id.as_str()]);
}

#[test]
fn rx_carries_input_output_and_the_exit_code() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");

    let output = pair.rx(&task, "pwd; echo trouble >&2; exit 7").output().exits(7);
    assert_eq!((quote(output.stdout.trim()), output.stderr.trim()), (worktree.to_string(), "trouble"));
    let large = "0123456789abcde\n".repeat(200_000);
    assert!(pair.rx(&task, "tee copy").stdin(large.clone()).output().exits(0).stdout == large);
    assert!(worktree.read("copy") == large);
    pair.rx(&task, "true").stdin(large).succeeds();
    let words = pair.command(&task, "rx").args(["printf", "%s|", "a b", "$(touch x)", "*"]).succeeds();
    assert_eq!(words, "a b|$(touch x)|*|");
    pair.rx(&task, "kill -KILL $$").output().exits(137);
    pair.command(&task, "rx").output().exits(255);

    pair.far.rove("machine inbound deny exec").succeeds();
    assert_mentions(pair.rx(&task, "touch denied").output().exits(255).stderr, "exec");
    assert!(!worktree.has("denied"));
}

#[test]
fn a_command_gets_its_callers_signals_and_does_not_outlive_it() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");

    // With input waiting that the command never reads.
    let trapping =
        pair.rx(&task, "trap 'exit 9' TERM; echo ready; sleep 600 & wait").stdin(vec![b'x'; 4 << 20]).spawn();
    trapping.wait_for_output("ready");
    process::signal(trapping.pid(), Signal::TERM);
    trapping.finish().exits(9);

    let stubborn = pair.rx(&task, "trap '' HUP TERM; sleep 600 & echo $! > pid; wait").spawn();
    let pid = pid_in(&worktree);
    process::kill(stubborn.pid());
    process::wait_gone(pid);
}

#[test]
fn a_command_whose_link_drops_exits_255_and_is_not_sent_again() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");
    let running = pair.rx(&task, "echo once >> runs; echo $$ > pid; exec sleep 600").spawn();
    let pid = pid_in(&worktree);

    pair.far.sshd().go_down();

    assert_mentions(running.finish().exits(255).stderr, "dropped");
    process::wait_gone(pid);
    let collected = pair.here.api(format!("collect --task-ids {task}")).ok();
    let unknown = json!({"running": true, "changes": null, "base": {"ahead": null}});
    assert_has(&collected, json!({"tasks": [unknown], "unreachable": [{"taskId": task.id, "machine": "b"}]}));
    task.api("delete --force").fails("MACHINE_UNREACHABLE");
    pair.far.sshd().come_back();
    pair.here.wait_until_online(&pair.far);
    assert_eq!(pair.rx(&task, "cat runs").succeeds().trim(), "once");
}

#[test]
fn rsh_is_a_shell_on_a_terminal_there() {
    let pair = Pair::new();
    let (task, _) = pair.add("Wait");
    let mut terminal = Terminal::open(pair.command(&task, "rsh"));

    terminal.press("test -t 0 && cat AGENTS.md\r");
    terminal.wait_for("three spaces");
    terminal.resize(91, 33);
    terminal.press("until stty size | grep 91; do sleep 0.1; done\r");
    terminal.wait_for("33 91");
    terminal.press("exit 4\r");

    assert_eq!(terminal.wait_for_exit(), 4);
    assert!(terminal.is_cooked());
}

#[test]
fn an_add_that_is_refused_leaves_nothing_on_either_machine() {
    let pair = Pair::new();
    for rival in ["--count 2", "--engine-there", "--tier deep", "--repo /other", "--machine b"] {
        pair.add_call().words(rival).prompt("Work").fails("CONFLICTING_FLAGS");
    }
    pair.here.api("add --workspace-on nowhere --repo . --start").fails("UNKNOWN_MACHINE");
    let branches = pair.far_repo.branches();

    // Only this machine can tell, by when the worktree has been cut.
    pair.add_call().words("--parent missing").prompt("Work").fails("PARENT_NOT_FOUND");

    assert_eq!((pair.tasks_listed().len(), pair.tasks_there()), (0, 0));
    assert_eq!((pair.far_repo.worktree_count(), pair.far_repo.branches()), (1, branches));
}

/// Kills the hub and the caller while the worktree is being cut.
fn crash_during(pair: &Pair, add: Call) {
    let gate = pair.far.gate();
    pair.far_repo.write_script(".git/hooks/post-checkout", &gate);
    let call = add.spawn();
    gate.wait_until_reached();
    let hub = pair.here.pid("daemonPid");
    drop(call);
    process::kill(hub);
}

#[test]
fn an_add_that_is_repeated_after_a_crash_makes_one_task() {
    let pair = Pair::new();
    let add = || pair.add_call().words("--idempotency-key once").prompt(COMMIT);
    crash_during(&pair, add());

    let reply = add().ok();
    pair.here.task(&reply).wait_for_turns(1);

    assert_eq!(add().ok(), reply);
    assert_eq!((pair.tasks_listed().len(), pair.tasks_there(), pair.far_repo.worktree_count()), (1, 1, 2));
    assert_has(&pair.here.task(&reply).collect(), json!({"base": {"ahead": 1}}));
}

#[test]
fn a_worktree_whose_add_crashed_is_taken_back_and_can_be_asked_for_again() {
    let pair = Pair::new();
    let add = || pair.add_call().words("--idempotency-key once").prompt(COMMIT);
    crash_during(&pair, add());

    pair.here.rove("daemon start").succeeds();
    wait::until("the worktree is taken back", || pair.tasks_there() == 0);
    assert_eq!(pair.far_repo.worktree_count(), 1);

    let task = pair.here.task(&add().ok());
    task.wait_for_turns(1);
    assert_has(&task.collect(), json!({"base": {"ahead": 1}}));
}

#[test]
fn a_claim_of_success_is_held_against_the_branch_there() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");
    let boss = pair.here.task_at_rest();
    let delivery = task.api("send --expect-report --prompt Work").ok()["deliveryId"].text().to_owned();
    task.wait_for_turns(2);
    let claims = [
        format!("rove api send --task-id {boss} --prompt 'succeeded: all done'"),
        format!("rove api report --delivery {delivery} --outcome done --summary Done"),
    ];

    for claim in &claims {
        task.run_inside(claim).fails("EMPTY_SUCCESS_REPORT");
    }
    worktree.commit("work.txt", "work");
    for claim in &claims {
        task.run_inside(claim).ok();
    }
}

#[test]
fn a_child_that_shares_the_files_is_measured_there_and_goes_with_its_parent() {
    let pair = Pair::new();
    let (parent, worktree) = pair.add("Wait");
    let child = pair.here.task(&pair.here.api(format!("add --no-worktree --parent {parent}")).prompt(COMMIT).ok());
    child.wait_for_turns(1);

    assert_has(&child.collect(), json!({"taskId": child.id, "base": {"ahead": 1}}));
    assert_mentions(&child.api("verify --command true").fails("NO_WORKTREE")["message"], &parent.id);
    parent.api("delete").fails("TASK_BUSY");
    parent.api("delete --cascade --wait").ok();
    assert!(!worktree.exists());
    assert_eq!((pair.tasks_listed().len(), pair.tasks_there()), (0, 0));
}

#[test]
fn a_round_that_is_deleted_with_its_children_takes_their_files_elsewhere_along() {
    let pair = Pair::new();
    let (group, attempts) = pair.here.round("--count 2", "Wait");
    let reply = pair.add_call().flag("parent", &attempts[0]).prompt("Wait").ok();
    pair.here.task(&reply).wait_for_state("turn_complete");

    let deleted = pair.here.api(format!("delete --group {group} --cascade --wait")).ok();

    assert_has(&deleted, json!({"groupId": group, "count": 2, "failures": 0}));
    assert!(!Path::new(reply["remotePath"].text()).exists());
    assert_eq!((pair.tasks_listed().len(), pair.tasks_there()), (0, 0));
}

#[test]
fn an_editor_and_a_new_branch_name_follow_the_files_and_reads_show_the_task_once() {
    let pair = Pair::new();
    let (task, worktree) = pair.add(COMMIT);
    pair.far.write_script("bin/show", r#"echo "showing $(cat "$1")"; read -r line"#);
    pair.here.set("editor.customCommand", "show");

    assert_has(&task.api("tab-new --kind editor --file greeting.txt").ok(), json!({"tabId": "tab-2"}));
    Terminal::open(pair.here.rove(format!("attach {task} --tab tab-2"))).wait_for("showing hello");
    task.api("tab-new --kind editor --file absent.txt").fails("FILE_NOT_FOUND");

    assert_has(&task.api("update --branch wave --pinned").ok(), json!({"updated": ["branch", "pinned"]}));
    assert_eq!((task.branch().as_str(), worktree.git("branch --show-current").as_str()), ("wave", "wave"));
    task.api("update --branch 'not a name'").output().exits(1);
    assert_eq!(task.branch(), "wave");

    for (line, list, key) in [
        ("collect --repo .", "tasks", "taskId"),
        ("list --repo .", "tasks", "id"),
        ("worktree-usage", "tasks", "taskId"),
    ] {
        let reply = pair.here.api(line).ok();
        assert_eq!(reply[list].each(key).iter().filter(|id| **id == task.id).count(), 1, "{line}");
    }
    assert_eq!(pair.here.api("digest --repo .").ok()["tasks"]["total"], 1);
}

#[test]
fn ports_are_those_of_the_files_machine() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut sleep = pair.far.command("sleep").args(["600"]).cwd(&worktree.path).into_command();
    let mut server = sleep.stdin(std::os::fd::OwnedFd::from(listener)).spawn().unwrap();
    drop(sleep);

    let found = wait::until_has(|| task.api("ports").ok(), json!({"ports": [{"port": port}]}));

    server.kill().and_then(|()| server.wait()).unwrap();
    assert_has(&found, json!({"machine": "b"}));
}

#[test]
fn a_drain_is_not_done_while_an_agent_runs_on_the_machine() {
    let pair = Pair::new();
    let (task, _) = pair.add("Wait");
    let progress = || pair.here.api("machines --machine local").ok()["machines"][0]["drain"].take();

    assert_mentions(pair.here.rove("machine drain local").succeeds(), "draining");

    assert_has(&progress(), json!({"done": false, "staying": [task.id], "remaining": [{"taskId": task.id}]}));
    assert_mentions(&progress()["remaining"], "its files are on b");
    task.api("tab-close --tab tab-1").ok();
    wait::until_has(progress, json!({"done": true, "stayingReasons": [{"reason": "its files are on b"}]}));
}

#[test]
fn an_agent_whose_machine_was_removed_is_deleted_only_by_force() {
    let pair = Pair::new();
    let (task, worktree) = pair.add("Wait");
    pair.here.rove("machine remove b").succeeds();

    task.api("delete").fails("UNKNOWN_MACHINE");
    task.api("delete --force --wait").ok();

    assert!(worktree.exists());
    assert_eq!((pair.tasks_listed().len(), pair.tasks_there()), (0, 1));
}

#[test]
fn auto_places_only_the_files() {
    let pair = Pair::new();
    pair.here.rove("machine drain local").succeeds();

    let reply = pair.here.api("add --machine auto --repo .").prompt(COMMIT).output().exits(0).json();

    assert_has(&reply, json!({"machine": "b", "task": {"workspaceOn": "b"}}));
    pair.here.task(&reply).wait_for_turns(1);
    assert!(pair.far.checkout(reply["remotePath"].text()).has("greeting.txt"));
}

#[test]
fn claude_code_reads_the_guide_and_works_through_rx() {
    let pair = Pair::new();
    let model = pair.here.real_engines();

    let task = pair.here.task(&pair.add_call().words("--command claude").prompt(COMMIT).ok());

    wait_for_answer(&task, "Done.");
    let asked = model.wait_for_prompt("Greet").to_string();
    assert_mentions(&asked, "Your files are on another machine");
    assert_mentions(&asked, "Indent with three spaces.");
    assert_has(&task.collect(), json!({"base": {"ahead": 1}}));
}
