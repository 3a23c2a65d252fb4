//! The inbound policy: what a machine lets others do to it.

use rove_tests::*;

use crate::move_faults::hold_git;

fn deny(machine: &Machine, class: &str) {
    machine.rove("machine inbound deny").args([class]).succeeds();
}

#[test]
fn a_denied_class_is_refused_to_other_machines_and_to_nobody_else() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let task = here.add_on(&far, &script::commit("a.txt"));
    task.wait_for_turns(1);
    here.repo().commit("unpushed.txt", "only here");
    assert_eq!(far.rove("machine inbound --json").ok()["deny"], json!([]));

    for (class, call) in [
        ("discover", here.api("engine-list --machine b")),
        ("read", task.api("read-output")),
        ("create", here.add_call_on(&far).words("--start")),
        ("drive", task.api("send --prompt Hello")),
        ("edit", task.api("update --title New")),
        ("lifecycle", task.api("delete")),
        ("worktree", task.api("ensure-worktree")),
        ("land", task.api("land --dry-run")),
        ("transfer", task.api("land --here")),
        ("transfer", here.api("add --machine b --repo . --worktree-only --carry")),
    ] {
        deny(&far, class);
        let refusal = call.fails("INBOUND_DENIED");
        assert_has(&refusal, json!({"machine": "b"}));
        assert_mentions(&refusal["hint"], &format!("On b, run: rove machine inbound allow {class}"));
        far.rove("machine inbound allow").args([class]).succeeds();
    }

    deny(&far, "all");
    far.api(format!("send --task-id {task} --prompt 'From home'")).ok();
    assert_eq!(task.prompts(2)[1], "From home");
    assert_eq!(far.listed("").each("title").len(), 1);
    assert_mentions(far.rove("machine inbound deny nonsense").output().exits(2).stderr, "transfer");
}

#[test]
fn an_open_stream_passes_nothing_more_and_ends_when_its_class_is_denied() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.add_on(&far, "hold:");
    let watch = task.watch("turn_complete").spawn();
    watch.wait_for_output("running");
    let mut terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for("heard");

    deny(&far, "terminal");
    terminal.press("Too late\r");
    assert_eq!(terminal.wait_for_exit(), 1);
    Terminal::open(here.rove(format!("attach {task}"))).wait_for("denies the class terminal");

    let there = far.task(&json!({"taskId": task.id}));
    deny(&far, "read");
    there.report("turn-complete");
    watch.finish().fails("INBOUND_DENIED");
    wait::until_has(|| here.api("list").ok(), json!({"deniedMachines": ["b"]}));
    assert_has(&here.listed(""), json!([{"stale": true}]));
    task.send("It can still be driven");
    assert_eq!(there.prompts(2)[1], "It can still be driven");

    far.rove("machine inbound allow all").succeeds();
    wait::until("the rows are fresh again", || here.listed("")[0].get("stale").is_none());
}

#[test]
fn a_denial_ends_a_verify_and_what_it_started() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (task, gate) = (here.add_on(&far, &script::commit("a.txt")), here.gate());
    task.wait_for_turns(1);
    let verify = task.api("verify").flag("command", format!("echo $$ > pid; {gate}")).flag("command", "touch second");
    let verify = verify.spawn();
    gate.wait_until_reached();

    deny(&far, "exec");

    verify.finish().fails("INBOUND_DENIED");
    process::wait_gone(task.worktree().read("pid").trim().parse().unwrap());
    assert!(!task.worktree().has("second"));
}

#[test]
fn commits_that_are_on_their_way_in_are_cut_off_by_a_denial() {
    let here = Machine::new();
    let far = here.neighbour("b");
    let gate = hold_git(&far, "index-pack");
    far.rove("add .").succeeds();
    here.rove("machine add b --via").args([far.entry_command()]).succeeds();
    // More than the node takes in while its git is held.
    here.command("sh").args(["-c", "head -c 4000000 /dev/urandom >large.bin && git add large.bin"]).succeeds();
    let base = here.repo().commit("spike.txt", "unpushed");
    let add = here.api("add --machine b --repo . --worktree-only --carry").spawn();
    gate.wait_until_reached();

    deny(&far, "transfer");
    gate.open();

    add.finish().fails("INBOUND_DENIED");
    far.repo().try_git(format!("cat-file -e {base}")).exits(1);
    assert_eq!(far.listed(""), json!([]));
}

#[test]
fn a_policy_that_cannot_be_read_lets_nothing_in() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");

    far.set("machineInbound", r#"{"deny": "create"}"#);

    assert_mentions(here.add_call_on(&far).words("--start").fails("BAD_SETTINGS"), "machineInbound");
    far.assert_untouched();
}
