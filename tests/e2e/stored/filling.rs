//! Has the executable write every kind of record, on a small fleet.

use std::fs;
use std::path::Path;

use rove_tests::*;

use super::STORES;
use super::dump::{dump, open, texts};
use crate::{delegation, queues, routines, webhooks};

pub(super) fn fill(fixture: &Path) {
    let here = Machine::new();
    let (github, _model) = (FakeGithub::start(&here), here.real_engines());
    here.use_github(&github, GhBuild::Newest);
    here.sign_in(&github, "octo");
    here.set("github.pollSeconds", "1");
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    here.link_by_pipe("c");
    here.rove("machine drain c").succeeds();

    add_each_backend(&here);
    follow_a_pull(&here, &github);
    work_unattended(&here);
    work_the_queues(&here);
    delegate(&here);
    let talker = here.add("--title Talker --command claude --model sonnet", "Say hello");
    talker.wait_for_state("turn_complete");
    wait::until_has(|| talker.api("agent-turns").ok(), json!({"turns": [{}]}));
    let boss = supervise(&here);
    leave_a_letter(&boss, &far);
    let busy = here.add("--title Busy", "hold:");
    busy.wait_for_state("running");
    busy.api("send --queue --expect-report --prompt Later").ok();
    // So that the deaths are on record, and whoever reads the fixture has nothing to find out.
    for machine in [&here, &far] {
        let is_host = |&pid: &u32| process::command_line(pid).ends_with("rove-pty");
        process::rooted_in(machine.home()).into_iter().filter(is_host).for_each(process::kill);
    }
    busy.wait_for_state("dead");

    let moved = here.bare_task("Moved");
    moved.api("move --to b").ok();
    // A removal, a land, an add and a move are each stopped half-way.
    let (third, third_gate) = (here.new_repo("third", ""), here.gate());
    let removing = here.task(&here.api("add --repo ../third --worktree-only --title Removing").ok());
    removing.worktree().write("unsaved.txt", "work\n");
    third.write_script(".git/hooks/reference-transaction", &third_gate);
    let removal = removing.api("remove-worktree --force").spawn();
    third_gate.wait_until_reached();
    let (landing, moving) = (here.bare_task("Landing"), here.bare_task("Moving"));
    landing.worktree().commit("feature.txt", "done\n");
    let other = here.new_repo("other", "");
    let (gate, far_gate) = (here.gate(), far.gate());
    here.repo().write_script(".git/hooks/commit-msg", &gate);
    other.write_script(".git/hooks/post-checkout", &gate);
    far.repo().write_script(".git/hooks/reference-transaction", &far_gate);
    let moves = moving.api("move --to b").spawn();
    far_gate.wait_until_reached();
    let calls =
        [moves, landing.api("land").spawn(), here.api("add --repo ../other --worktree-only --title Adding").spawn()];
    let unfinished = "SELECT key FROM operations WHERE kind IN ('add', 'land')";
    wait::until("both are open", || texts(&open(&here, "node"), unfinished).len() == 2);

    let mut all = String::new();
    for (name, store) in STORES {
        let text = dump(if name == "here" { &here } else { &far }, store);
        fs::write(fixture.join(format!("{name}-{store}.sql")), &text).unwrap();
        all += &text.replace("INSERT INTO ", &format!("INSERT INTO {store}."));
    }
    for store in ["hub", "node"] {
        for table in texts(&open(&here, store), "SELECT name FROM sqlite_schema WHERE type = 'table'") {
            let is_filled = all.contains(&format!("INSERT INTO {store}.{table} "));
            assert!(is_filled || table.starts_with("sqlite_"), "nothing here fills the {store}'s table {table}");
        }
    }
    drop((gate, far_gate, third_gate));
    calls.into_iter().chain([removal]).for_each(|call| drop(call.finish()));
}

fn add_each_backend(here: &Machine) {
    here.new_repo("lib", "");
    let owner = here.task(&here.api("add --repo . --repo ../lib --worktree-only --title Owner --pin").ok());
    owner.api("todo --add Read --notes Mine").ok();
    owner.api("update --status in_review --report-summary Half --report-pr 7 --report-branch b").ok();
    owner.api("verify --command true").ok();
    owner.api("note --text 'Tests need TZ=UTC' --idempotency-key noted").ok();
    owner.api("set-active").ok();
    here.add_under(&here.bare_task("Parent"), "--no-worktree --start --title Sharer").wait_for_entry("ready", 1);
    here.api("open-dir --scratch").ok();
    here.add("--workspace-on b --title Linked", "Say hello").wait_for_turns(1);
    let archived = here.bare_task("Archived");
    archived.api("remove-worktree").ok();
    archived.api("archive").ok();

    let imported = json!({"id": "01JAAAAAAAAAAAAAAAAAAAAAAA", "title": "Imported", "kind": "dir", "repo": here.home()});
    here.write(".rove/tasks.json", json!({"version": 3, "tasks": [imported]}).to_string());
    here.rove("import").succeeds();
}

fn work_unattended(here: &Machine) {
    let reply = routines::create(here).words("--repo . --prompt Look --precheck true --webhook --notify").ok();
    webhooks::Sender::of(&here.web(), &reply).post("1", "push", b"{}");
    let routine = routines::Routine::of(here, &reply);
    let runs = routine.wait_for_runs(json!([{"deliveryStatus": "quiet"}]));
    here.api("routine-respond --text Fine").flag("run", runs[0]["id"].text()).ok();
    routine.api("routine-update --enabled false").ok();
    here.rove("plugin install kanban").succeeds();
    // A hook that does not end leaves its event waiting.
    let hook = "[[events]]\non = 'issue.changed'\ncommand = ['sleep', '600']\ntimeout_ms = 600000\n";
    here.write("probe/rove-plugin.toml", format!("id = 'probe'\nname = 'Probe'\nversion = '1'\n{hook}"));
    here.rove("plugin link ../probe").succeeds();
    here.api("issue-create --repo . --title Later --body Details").ok();
}

/// Leaves a task that has landed, one that awaits approval, and one that waits for that.
fn work_the_queues(here: &Machine) {
    here.new_repo("queued", "").commit(".rove/check.sh", "true\n");
    let (easy, risky) = (script::commit("a"), script::commit(".rove/init.sh"));
    let backlog = here.write("backlog.md", format!("## Easy\n{easy}\n\n## Risky\n{risky}\n\n## Last\nAfter: Risky\n"));
    let added = here.api("add-batch --repo ../queued --land").flag("file", backlog.display()).ok();
    for (row, phase) in added["tasks"].items().iter().zip(["landed", "stuck", "blocked"]) {
        queues::wait_for_phase(&here.task(row), phase);
    }
    here.api("work-pause").ok();
}

fn delegate(here: &Machine) {
    let (_model, team) = (here.sandboxes(), here.team());
    here.set("web.safetyModel", "anthropic/claude-haiku-5-5");
    let mut alice = team.mcp_of("alice");
    let members = crate::team::start(&mut alice, json!({}));
    alice.wait_for(&members, "COMPLETED");
    alice.ok("web_fetch", json!({"url": team.url}));
    wait::until("its sandbox has gone", || !here.listed("").to_string().contains(members["task_id"].text()));
    let start = here.api("task-start --repo . --title Delegated --verification-commands true");
    let task = here.task(&start.flag("instructions", delegation::work("delegated.txt")).ok());
    wait::until_has(|| task.api("task-status").ok(), json!({"status": "COMPLETED"}));
}

fn follow_a_pull(here: &Machine, github: &FakeGithub) {
    here.new_repo("hosted", "").git("config remote.origin.url https://github.com/acme/app.git");
    let task = here.task(&here.api("add --repo ../hosted --worktree-only --title Pulled").ok());
    github.open_pull("acme/app", "acme", &task.branch());
    task.api("pr-attach --url https://github.com/acme/app/pull/1").ok();
    wait::until_has(|| task.record(), json!({"prStatus": {"number": 1}}));
}

fn supervise(here: &Machine) -> Task {
    let task = here.round("--count 1 --title Boss", "Say hello").1.remove(0);
    task.wait_for_turns(1);
    let asked = task.api("send --expect-report --prompt hold:").ok();
    task.prompts(2);
    here.api("report --outcome partial --summary Half --evidence a --next More")
        .flag("delivery", asked["deliveryId"].text())
        .ok();
    task.report("turn-complete");
    let raise = || task.api("gate-raise --question Which? --option a=One --option b=Two --context Both").ok();
    here.api("gate-answer --text Neither").flag("gate", raise()["gate"]["id"].text()).ok();
    task.wait_for_turns(2);
    raise();
    task.api("tab-new --kind shell").ok();
    task.api("tab-split --tab tab-1 --action open").ok();
    task
}

fn leave_a_letter(boss: &Task, far: &Machine) {
    let worker = boss.dispatch(&format!("--title Worker --machine b --engine-there --repo {}", far.repo())).on(far);
    far.rove("machine inbound deny outbox").succeeds();
    worker.run_inside("rove api send --prompt Hello").ok();
    assert_eq!(texts(&open(far, "node"), "SELECT record FROM outbox").len(), 1);
}
