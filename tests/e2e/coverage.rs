//! Reads cover the fleet, batches that fail say so, and streams outlast restarts and moves.

use rove_tests::*;

const NOTICE: &str = "rove: this covers this machine only; --machine asks b\n";

/// A call of each verb that declares `coverage`, with no task and no machine named.
fn calls(here: &Machine, coverage: &str) -> Vec<String> {
    let call = |verb: &Value| {
        let mut line = verb["name"].text().to_owned();
        let is_change = ["interrupt", "resume-quota"].contains(&verb["name"].text());
        for flag in verb["flags"].items() {
            match flag["name"].text() {
                "repo" => line += " --repo .",
                "all" if is_change || verb["name"] == "ports" => line += " --all",
                name if flag["required"] == true => line += &format!(" --{name} x"),
                _ => {}
            }
        }
        line
    };
    here.api("schema --all").ok()["verbs"].items().iter().filter(|verb| verb["covers"] == coverage).map(call).collect()
}

#[test]
fn every_read_of_the_fleet_names_a_silent_machine_and_every_other_says_what_it_leaves_out() {
    let here = Machine::new();
    assert_eq!(here.api("interrupt --all").output().exits(0).stderr, "");
    let far = here.link_by_ssh("b");
    here.task_at_rest();
    here.add_on(&far, "Say hello");
    far.sshd().go_down();
    here.wait_until_lost(&far);

    // These three have a form of their own, which their areas' tests cover.
    let is_plain = |line: &&String| !["machines", "models-list", "budget-status"].contains(&line.as_str());
    let reads = calls(&here, "fleet");
    assert!(reads.len() >= 16, "{reads:?}");
    for line in reads.iter().filter(is_plain) {
        let reply = here.api(line).output().exits(0).json_lines().pop().unwrap();
        let named = reply.get("unreachableMachines").map_or(&reply["unreachable"][0]["machine"], |names| &names[0]);
        assert_eq!(named, "b", "{line}: {reply}");
    }
    let parts = calls(&here, "local_part");
    assert!(parts.len() >= 4, "{parts:?}");
    for line in parts {
        assert_eq!(here.api(&line).output().exits(0).stderr, NOTICE, "{line}");
        assert_eq!(here.api(format!("{line} --machine local")).output().exits(0).stderr, "", "{line}");
    }
}

#[test]
fn the_rows_of_every_machine_are_joined() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let (near, distant) = (here.add("", "hold:"), here.add_on(&far, "hold:"));
    for task in [&near, &distant] {
        task.wait_for_state("running");
        task.api("send --queue --prompt Later").ok();
    }
    for (name, flags) in [("Far", "--machine b"), ("Near", "")] {
        here.api(format!("routine-create --name {name} --schedule '0 0 29 2 *' --repo . --script pwd {flags}")).ok();
    }
    distant.worktree().write("large", vec![1; 1 << 20]);

    let both = json!([{"taskId": near.id}, {"taskId": distant.id, "machine": "b"}]);
    assert_has(&here.api("queue-list").ok()["items"], both);
    assert_has(
        &here.api("routine-list").ok()["automations"],
        json!([{"name": "Far", "machine": "b"}, {"name": "Near"}]),
    );
    let usage = here.api("worktree-usage").ok();
    assert_has(&usage["tasks"], json!([{"taskId": distant.id, "machine": "b"}, {"taskId": near.id}]));
    assert_eq!(usage["bytes"].number(), usage["tasks"][0]["bytes"].number() + usage["tasks"][1]["bytes"].number());
    assert_has(here.api("collect --repo .").ok()["tasks"].row("taskId", &distant.id), json!({"machine": "b"}));
    assert_eq!(here.listed("--activity running").each("id"), [&near.id, &distant.id]);
    assert_has(here.listed("--repo .").row("id", &distant.id), json!({"origin": {"machineId": "b"}}));
    let rows = here.listed("--fields id,activity");
    assert_has(rows.row("id", &distant.id), json!({"activity": {"state": "running"}}));
    let digest = here.api("digest --repo .").ok();
    assert_eq!(digest["tasks"]["total"], 2);
    assert_has(digest["tasks"]["touched"].row("taskId", &distant.id), json!({"machine": "b"}));
    let sessions = here.api("pty-list").ok();
    assert_has(sessions["sessions"].row("key", &format!("{distant}::tab-1")), json!({"machine": "b"}));
    assert_eq!(here.api("queue-list --machine local").ok()["items"].each("taskId"), [&near.id]);

    far.sshd().go_down();
    here.wait_until_lost(&far);
    assert_has(here.listed("--repo .").row("id", &distant.id), json!({"stale": true}));
    assert_has(here.api("collect --repo .").ok()["unreachable"].row("taskId", &distant.id), json!({"machine": "b"}));
    here.rove("daemon stop").succeeds();
    assert_eq!(here.api("pty-list").output().exits(0).stderr, NOTICE);
}

#[test]
fn the_first_read_waits_for_a_link_that_is_slow_to_open() {
    let here = Machine::new();
    let far = here.neighbour("b");
    let entry =
        here.write_script("enter", &format!("[ -e \"$0.slow\" ] && sleep 2.5\nexec {} \"$@\"", far.entry_command()));
    here.rove("machine add b --via").args([entry]).succeeds();
    here.add_on(&far, "Say hello").wait_for_state("turn_complete");
    here.write("enter.slow", "");
    here.rove("daemon stop").succeeds();

    assert_eq!(here.api("context --repo .").ok()["tasks"].each("group"), ["ready-for-review"]);
}

#[test]
fn the_selectors_of_collect_narrow_each_other_across_machines() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (group, attempts) = here.round("--count 2", "Say hello");
    let outside = here.add_on(&far, "Say hello");
    here.new_repo("other", "").git("commit --quiet --amend -m Other");
    let collect = |flags: String| here.api(format!("collect --task-ids {},{outside} {flags}", attempts[0]));

    assert_eq!(collect(format!("--group {group}")).ok()["tasks"].each("taskId"), [&attempts[0].id]);
    assert_eq!(collect("--repo .".into()).ok()["tasks"].each("taskId"), [&attempts[0].id, &outside.id]);
    assert_eq!(collect("--repo ../other".into()).ok()["tasks"], json!([]));
    here.api(format!("collect --task-ids {outside} --group {group}")).fails("TASK_NOT_FOUND");
}

#[test]
fn a_batch_exits_3_when_it_fails_for_some_or_for_all() {
    let here = Machine::new();
    let (group, tasks) = here.round("--count 2", "Say hello");
    tasks.iter().for_each(|task| task.wait_for_state("turn_complete"));
    tasks[0].worktree().write("unsaved", "work");

    let some = here.api(format!("delete --wait --group {group}")).output().exits(3).json();
    assert_has(&some, json!({"count": 2, "failures": 1}));
    let all = here.api(format!("delete --task-ids {}", tasks[0])).output().exits(3).json();
    assert_has(&all, json!({"results": [{"code": "DIRTY_WORKTREE"}]}));
    here.api(format!("delete --wait --force --group {group}")).ok();
}

#[test]
fn a_watch_and_a_terminal_follow_a_task_that_moves() {
    let [here, b, _] = Machine::trio();
    let task = here.task_at_rest();
    let watch = task.watch("running").spawn();
    watch.wait_for_output("turn_complete");
    let mut terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for("scripted engine is ready");

    task.api("move --to b").ok();
    let task = task.on(&b);
    task.send("Over there");

    let output = watch.finish().exits(0);
    assert_mentions(&output.stderr, "has moved to b");
    terminal.wait_for("heard: Over there");
    terminal.press("By hand\r");
    terminal.wait_for("heard: By hand");
}

#[test]
fn streams_go_on_after_the_daemons_restart_or_the_hub_is_killed() {
    let here = Machine::new();
    let task = here.idle_task("silent");
    let (watch, events, web) = (task.watch("rate_limited").spawn(), here.api("events --follow").spawn(), here.web());
    let mut terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for("scripted engine is ready");
    task.report("turn-failed");
    watch.wait_for_output("error");
    events.wait_for_output("error");
    // Stopped, so that these changes come while neither has a hub.
    let signal = |signal| [&watch, &events].into_iter().for_each(|it| process::signal(it.pid(), signal));
    signal(process::Signal::STOP);

    here.rove("daemon restart").succeeds();
    web.process.wait_for_output("again");
    task.report("turn-start");
    task.report("turn-complete");
    signal(process::Signal::CONT);
    watch.wait_for_output("turn_complete");
    process::kill(here.pid("daemonPid"));
    task.fail_with(json!({"failure": "rate_limit"}));

    let states = |lines: &str| {
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let states = lines.filter_map(|line| line["state"].as_str().map(String::from));
        states.skip_while(|state| state != "error").collect::<Vec<_>>()
    };
    let expected = ["error", "running", "turn_complete", "rate_limited"];
    let output = watch.finish().exits(0);
    assert_eq!(states(&output.stdout), expected);
    assert_mentions(&output.stderr, "the hub was restarted");
    events.wait_for_output("rate_limited");
    assert_eq!(states(&events.stdout()), expected);
    wait::until("the server is back", || web.process.stdout().matches("again").count() == 2);
    web.bridge();
    wait::until_has(|| here.rove("daemon status").ok(), json!({"attachedClients": 1}));
    terminal.press("Still here\r");
    terminal.wait_for("heard: Still here");
}

#[test]
fn a_routines_response_reaches_an_owner_that_has_moved() {
    let [here, b, _] = Machine::trio();
    let create =
        "rove api routine-create --name Where --schedule '0 0 29 2 *' --no-repo --script 'echo Found' --notify";
    for (owner, to, target) in [(here.task_at_rest(), "b", &b), (here.add_on(&b, "Say hello"), "local", &here)] {
        owner.wait_for_state("turn_complete");
        let routine = owner.run_inside(create).ok()["automation"]["id"].take();
        owner.wait_for_turns(2);
        owner.wait_for_state("turn_complete");
        owner.api("move").flag("to", to).ok();

        here.api("routine-run-now").flag("id", routine.text()).ok();

        owner.on(target).wait_for_text("ROVE ROUTINE RESPONSE");
    }
}
