//! Plugins: the example, installing one, and hooks that misbehave.

use rove_tests::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/logbook");
const HEAD: &str = "id = 'probe'\nname = 'Probe'\nversion = '1'\n";

fn with_example() -> Machine {
    let here = Machine::new();
    here.rove("plugin link").args([EXAMPLE]).succeeds();
    here
}

fn link(here: &Machine, tables: &str) {
    here.write("probe/rove-plugin.toml", format!("{HEAD}{tables}"));
    here.rove("plugin link ../probe").succeeds();
}

fn wait_for_log(here: &Machine, part: &str) {
    wait::until(&format!("the log has {part:?}"), || here.rove("plugin log probe").succeeds().contains(part));
}

#[test]
fn the_example_hears_events_labels_tasks_and_has_an_action_and_a_pane() {
    let here = with_example();
    here.rove("plugin config logbook unit laps").succeeds();
    let task = here.add("--title '$(Odd) title'", "Hello");
    wait::until_has(|| task.get(), json!({"rowTokens": [{"source": "logbook", "text": "laps: 1"}]}));
    assert_mentions(here.rove("plugin action logbook.show").succeeds(), &format!("turn.completed {task} $(Odd) title"));

    assert_has(
        &task.api("tab-new --kind pane --pane logbook.follow").ok(),
        json!({"tabId": "tab-1", "leaf": "leaf-2"}),
    );
    Terminal::open(here.rove(format!("attach {task} --tab tab-1::leaf-2"))).wait_for("task.created");
    let bare = here.bare_task("Bare");
    assert_eq!(bare.api("tab-new --kind pane --pane logbook.follow").ok()["tabId"], "tab-2");
    assert_has(&bare.get()["tabs"], json!([{"title": "Logbook", "alive": true}]));

    task.api("tab-new --kind pane --pane logbook.other").fails("PANE_NOT_FOUND");
    here.rove("plugin disable logbook").succeeds();
    task.api("tab-new --kind pane --pane logbook.follow").fails("PANE_NOT_FOUND");
    assert_mentions(here.rove("plugin list").succeeds(), "logbook: 1.0.0, disabled");
}

#[test]
fn a_plugins_engine_is_read_off_its_screen() {
    let here = with_example();
    assert_eq!(here.api("engine-list").ok()["engines"].row("id", "scribe")["name"], "Scribe");
    let task = here.add("--command scribe", "Buy milk");
    task.wait_for_state("permission_needed");
    let mut terminal = Terminal::open(here.rove(format!("attach {task}")));
    terminal.wait_for("(y/n)");
    terminal.press("y\r");
    task.wait_for_state("turn_complete");
    assert_mentions(here.rove("plugin action logbook.show").succeeds(), &format!("scribe {task} Buy milk"));
}

#[test]
fn a_plugin_is_cloned_built_and_removed_and_a_failed_build_installs_nothing() {
    let (here, hooks) =
        (Machine::new(), "[[startup]]\ncommand = ['cat', 'built']\n[[shutdown]]\ncommand = ['echo', 'bye']\n");
    let source = here.new_repo("source", "");
    let install = || here.rove(format!("plugin install {source}"));
    source.commit("rove-plugin.toml", &format!("{HEAD}[[build]]\ncommand = ['false']\n"));
    assert_mentions(install().output().exits(2).stderr, "--yes");
    assert_mentions(install().words("--yes").output().exits(1).stderr, "Nothing was installed");
    assert!(!here.rove("plugin list").succeeds().contains("probe"));

    let manifest = format!("\u{feff}{HEAD}[[build]]\ncommand = ['sh', '-c', 'echo déjà >built']\n{hooks}");
    source.commit("rove-plugin.toml", &manifest.replace('\n', "\r\n"));
    here.rove("daemon start").succeeds();
    install().words("--yes").succeeds();
    wait_for_log(&here, "startup exited with code 0\n    déjà");
    here.rove("daemon stop").succeeds();
    assert_mentions(here.rove("plugin log probe").succeeds(), "shutdown exited with code 0\n    bye");
    here.rove("plugin uninstall probe").succeeds();
    assert!(!here.checkout(".rove/plugins.d/probe").has("checkout") && source.has("rove-plugin.toml"));
}

#[test]
fn a_hook_that_hangs_or_crashes_holds_up_nothing() {
    let here = Machine::new();
    link(
        &here,
        "[[startup]]\ncommand = ['sleep', '600']\ntimeout_ms = 600000\n\
         [[events]]\non = '*'\ncommand = ['sleep', '600']\ntimeout_ms = 600000\n\
         [[events]]\non = 'task.created'\ncommand = ['sh', '-c', 'kill -SEGV $$']\n\
         [[events]]\non = 'task.created'\ncommand = ['./gone']\n\
         [[events]]\non = 'task.deleted'\ncommand = ['sh', '-c', 'sleep 600 & sleep 600']\ntimeout_ms = 100\n",
    );
    here.task_at_rest().api("delete").ok();
    for line in
        ["on task.created was ended by signal", "on task.created could not start", "on task.deleted was ended after"]
    {
        wait_for_log(&here, line);
    }
    here.write("probe/rove-plugin.toml", "not = [toml");
    here.task_at_rest();
    assert_mentions(here.rove("plugin list").succeeds(), "probe: broken");
}

#[test]
fn hooks_hear_a_tasks_whole_life() {
    let here = Machine::new();
    link(
        &here,
        "[[events]]\non = '*'\ncommand = ['sh', '-c', 'printf \"%s\\n\" \"$ROVE_PLUGIN_EVENT_JSON\" >>heard']\n",
    );
    here.write("probe/heard", "");
    let heard = |pattern: Value| {
        let is_it = |line: &str| serde_json::from_str::<Value>(line).ok().filter(|it| it["event"] == pattern["event"]);
        wait::until_has(
            || here.checkout("probe").read("heard").lines().rev().find_map(is_it).unwrap_or_default(),
            pattern.clone(),
        );
    };
    let task = here.add("--title Life", &script::commit("a.txt"));
    task.wait_for_turns(1);
    task.send("fail: 500");
    heard(json!({"event": "turn.failed", "tabId": "tab-1", "detail": {"note": "the model answered 500"}}));
    task.fail_with(json!({"failure": "rate_limit"}));
    ["turn-start", "tool-pre", "turn-interrupted"].into_iter().for_each(|kind| task.report(kind));
    task.api("update --title Later").ok();
    heard(json!({"event": "task.changed", "detail": {"fields": ["title"]}}));
    task.api("note --text Careful").ok();
    task.api("land").ok();
    task.api("delete").ok();
    let events = "worktree.created session.start turn.started turn.completed message.delivered quota.exhausted \
                  quota.resumed tool.pre turn.interrupted note.filed task.landed session.end";
    events.split(' ').for_each(|event| heard(json!({"event": event, "taskId": task.id})));
    heard(json!({"event": "task.deleted", "task": {"title": "Later"}}));

    here.rove("plugin install kanban").succeeds();
    here.api("issue-create --repo . --title One").ok();
    here.api("issue-update --repo . --id 1 --status done").ok();
    heard(json!({"event": "issue.changed", "detail": {"op": "setStatus", "issue": {"id": 1, "status": "done"}}}));
    let run = crate::routines::Routine::new(&here, "--no-repo --script false").run_now();
    heard(json!({"event": "automation.failed", "detail": {"runId": run["id"]}}));
}

#[test]
fn a_source_has_two_labels_on_a_task_and_they_lapse() {
    let here = Machine::new();
    let task = here.bare_task("Labelled");
    let token = |flags: &str| task.api("row-token").words(flags).env("ROVE_PLUGIN_ID", "ci");
    token("").fails("MISSING_TEXT");
    task.api("row-token --text Mine").ok();
    token("--key a --text First").ok();
    token("--key b --text Second --tone error").ok();
    let three = token("--key c").flag("text", "é".repeat(30)).ok();
    assert_eq!(three["tokens"].each("text"), ["Mine", "Second", &"é".repeat(24)]);
    assert_eq!(token("--clear --key c").ok()["tokens"].each("text"), ["Mine", "Second"]);

    let mut socket = here.socket();
    socket.call("subscribe", json!({"channels": ["task.tokens"]}));
    token("--key b --text Brief --ttl 1").ok();
    socket.event("task.tokens", json!({"tokens": {&task.id: [{"text": "Mine"}]}}));
}

#[test]
fn what_a_manifest_asks_for_in_vain_is_named() {
    let here = with_example();
    let engine = |id| format!("[[engines]]\nid = '{id}'\nname = 'E'\ncommand = ['e']\n");
    link(&here, &format!("{}{}[[startup]]\ncommand = ['true']\ntimeout = 1\n", engine("scribe"), engine("claude")));
    let listed = here.rove("plugin list").output();
    assert_mentions(&listed.stdout, "\"timeout\" is not supported");
    assert_mentions(&listed.stderr, "scribe of probe is not used: logbook has that id");
    assert_mentions(&listed.stderr, "claude of probe is not used: Rove has that id");
}

#[test]
fn a_hook_hears_every_event_in_order_though_the_node_is_stopped_or_killed() {
    let here = Machine::new();
    let gate = here.gate();
    let hook = here.write_script("hook", &format!("{gate}; echo \"$ROVE_PLUGIN_TASK_TITLE\" >>~/heard"));
    link(&here, &format!("[[events]]\non = 'task.created'\ncommand = [{hook:?}]\n"));
    let open =
        |name: &str| crate::folders::open(&here, here.write(&format!("{name}/file"), "").parent().unwrap().display());
    here.write("heard", "");

    open("one");
    gate.wait_until_reached();
    open("two");
    here.rove("daemon stop").succeeds();
    open("three");
    process::kill(here.pid("nodePid"));
    open("four");
    gate.open();

    wait::until_has(|| json!(here.checkout("").read("heard")), json!("one\ntwo\nthree\nfour\n"));
}
