//! Tasks that wait on a machine that stays on, and start on machines that only it has linked.

use rove_tests::*;

use super::*;

/// A laptop that has linked a server, which has linked a worker. The last two have one slot each.
fn chain() -> [Machine; 3] {
    let laptop = Machine::new();
    let (server, worker) = (laptop.link_by_ssh("server"), laptop.neighbour("worker"));
    server.rove("machine add worker --via").args([worker.entry_command()]).succeeds();
    for machine in [&server, &worker] {
        machine.rove("add .").succeeds();
        machine.set("engine.maxLiveSessions", "1");
    }
    [laptop, server, worker]
}

fn aliases(machine: &Machine) -> Vec<String> {
    machine.api("machines").ok()["machines"].items().iter().map(|row| row["alias"].text().to_owned()).collect()
}

#[test]
fn a_night_goes_on_with_the_laptop_shut_and_one_verb_brings_it_home() {
    let [laptop, server, _worker] = chain();
    // Only the laptop has this commit.
    commit_check(&laptop, CHECK);
    let gate = laptop.gate();
    let section = |file: &str| format!("## Write {file}\nrun: {gate}\n{}\n\n", commit_then_remove(file));
    let text = ["left", "right", "a"].map(section).concat()
        + "## Use it\nAfter: Write a\n\nrun: git mv a b && git commit -qm B\n";
    let batch = || {
        laptop
            .api("add-batch --repo . --queue-on server --land")
            .flag("file", laptop.write("backlog.md", &text).display())
    };
    assert_has(&batch().words("--dry-run").ok(), json!({"added": 4, "machine": "server"}));
    assert!(!server.repo().has(".rove/check.sh"));
    let tasks: Vec<_> = batch().ok()["tasks"].items().iter().map(|row| laptop.task(row)).collect();
    wait::until_ok(|| {
        let rows = laptop.listed("");
        let is_beyond = |row: &Value| row["machine"] == "server/worker" && row["job"]["phase"] == "working";
        if rows.items().iter().any(is_beyond) { Ok(()) } else { Err(format!("none works on the worker: {rows}")) }
    });

    laptop.rove("daemon stop").succeeds();
    gate.open();
    wait_until_landed(&server, &tasks);

    let landed = |row: &&Value| row["landed"].is_object() && row["job"]["phase"] == "landed";
    wait::until("the laptop lists all as landed", || laptop.listed("").items().iter().filter(landed).count() == 4);
    wait_until_landed(&laptop, &tasks);
    tasks.iter().for_each(|task| assert_has(&situation(&laptop, task), json!({"landed": {"on": "main"}})));
    tasks.iter().for_each(|task| assert_has(&task.record(), json!({"landed": {"on": "main"}})));
    assert_has(&batch().ok(), json!({"added": 0}));
    assert_has(
        &laptop.api("land-pull").ok(),
        json!({"branch": "main", "commit": server.repo().head(), "from": "server"}),
    );
    assert!(laptop.repo().has("b") && laptop.repo().status().is_empty());
    assert_never_red(&server);

    laptop.repo().commit("mine", "x");
    server.repo().commit("theirs", "x");
    let refusal = laptop.api("add --repo . --queue-on server --land").prompt("Hello").fails("BRANCH_DIVERGED");
    assert_mentions(
        &laptop.follow(&refusal).fails("BRANCH_DIVERGED")["hint"],
        &format!("git merge {}", server.repo().head()),
    );
    laptop.repo().git(format!("merge -q --no-edit {}", server.repo().head()));
}

#[test]
fn a_title_is_added_once_whichever_machine_it_waits_on() {
    let [laptop, server, _worker] = chain();
    commit_check(&laptop, CHECK);
    let batch = |text: &str, flags: &str| {
        let file = laptop.write("backlog.md", text);
        laptop.api("add-batch --repo . --land").words(flags).flag("file", file.display()).ok()
    };
    assert_mentions(&laptop.api("work-pause").output().stderr, "this covers this machine only");
    let text = format!("## Here\n\n## There\n{}\n", script::commit("a"));
    let here = laptop.task(&batch("## Here\n", "")["tasks"][0]);

    let reply = batch(&text, "--queue-on server");
    assert_has(&reply, json!({"added": 1, "tasks": [{"taskId": here.id}, {"isNew": true}]}));
    let there = laptop.task(&reply["tasks"][1]);
    assert_has(&batch(&text, ""), json!({"added": 0, "tasks": [{"taskId": here.id}, {"taskId": there.id}]}));

    wait_until_landed(&laptop, [&there]);
    wait::until_has(|| laptop.api("land-queue").ok(), json!({"queues": []}));
    [here, there].iter().for_each(|task| drop(task.api("delete --force --wait").ok()));
    let again = batch(&text, "--dry-run");
    assert_has(&again, json!({"added": 1, "tasks": [{"isNew": true}, {"isNew": false}]}));

    server.sshd().go_down();
    laptop.rove("daemon stop").succeeds();
    assert_mentions(&batch(&text, "--dry-run")["warnings"], "server may have some of these titles already");
}

#[test]
fn a_task_beyond_the_server_is_driven_from_the_laptop_as_any_other() {
    let [laptop, server, worker] = chain();
    commit_check(&laptop, CHECK);
    assert_eq!(aliases(&laptop), ["local", "server"]);
    let task = laptop.add("--queue-on server --machine worker --land", "Think first").on(&worker);

    wait_for_phase(&task, "stuck");
    assert_has(&task.record(), json!({"machine": "server/worker"}));
    assert_has(&situation(&laptop, &task), json!({"group": "waiting-on-you"}));
    task.send(&script::commit("a"));

    wait_until_landed(&laptop, [&task]);
    assert!(server.repo().has("a"));
    assert_eq!(aliases(&laptop), ["local", "server", "server/worker"]);
    assert_mentions(&laptop.rove("machine remove server/worker").output().exits(1).stderr, "registered on server");
}

#[test]
fn the_laptop_gives_a_machine_beyond_the_server_nothing_unasked() {
    let [laptop, _server, worker] = chain();
    wait_for_phase(&laptop.add("--queue-on server --machine server", "hold:"), "working");
    laptop.rove("machine drain local").succeeds();
    laptop.rove("machine drain server").succeeds();

    laptop.api("add --repo . --machine auto").prompt("Hello").fails("NO_MACHINE_AVAILABLE");
    wait_for_reason(&laptop.add("--machine auto --queue", "Hello"), "blocked", "local: drained; server: drained");

    worker.assert_untouched();
}

#[test]
fn a_machine_beyond_the_server_is_linked_once_and_its_tasks_stay_listed_while_the_server_is_down() {
    let [laptop, server, worker] = chain();
    let task = laptop.add("--queue-on server --machine worker", "hold:");
    wait_for_phase(&task, "working");
    let row =
        || laptop.listed("").items().iter().filter(|row| row["id"] == task.id.as_str()).cloned().collect::<Value>();

    server.sshd().go_down();
    laptop.rove("daemon stop").succeeds();
    wait::until_has(row, json!([{"machine": "server/worker", "stale": true}]));

    laptop.rove("machine add direct --via").args([worker.entry_command()]).succeeds();
    assert_has(&row(), json!([{"machine": "direct"}]));
    assert_eq!(aliases(&laptop), ["local", "direct", "server"]);
}

#[test]
fn a_server_that_denies_exec_closes_the_way_to_its_machines() {
    let [laptop, server, _worker] = chain();
    wait_for_phase(&laptop.add("--queue-on server --machine worker", "hold:"), "working");

    server.rove("machine inbound deny exec").succeeds();

    wait::until_ok(|| {
        let row = laptop.api("machines").ok()["machines"].row("alias", "server/worker").clone();
        let is_denied = row["error"].as_str().is_some_and(|error| error.contains("denies the class exec"));
        if is_denied && row["state"] == "offline" { Ok(()) } else { Err(row.to_string()) }
    });
}
