//! `search`, `agent-turns`, `digest`, `inspect` and `ports`.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use rove_tests::*;

use crate::UNKNOWN_ID;

fn words_and_turns_are_read_from_another_machine(engine: &str) {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.real_engines();
    // Never fetched. By it, a read of the fleet knows the two checkouts for one repository.
    for machine in [&here, &far] {
        machine.repo().git("config remote.origin.url https://localhost/team/app");
    }
    let unreadable = here.bare_task("Scripted");
    let add = here.add_call_on(&far).flag("command", engine).prompt("Find the Walrus\nrun: printf 'tool%s' only");
    let task = here.task(&add.ok()).on(&far);
    task.wait_for_state("turn_complete");

    // The mock charges 10 and 5 for an answer, and a command takes two.
    let first = json!({"tabId": "tab-1", "vendor": engine, "usage": {"inputTokens": 20, "outputTokens": 10}});
    wait::until_has(|| task.api("agent-turns").ok(), json!({"turns": [first], "machine": "b"}));
    far.rove("daemon restart").succeeds();
    task.send("Feed the walrus");
    let second = json!({"taskId": task.id, "usage": {"inputTokens": 10, "outputTokens": 5}});
    let both = json!({"turns": [second, first], "totals": {"turns": 2, "inputTokens": 30}, "truncated": false});
    let turns = wait::until_has(|| here.api("agent-turns --machine b --repo .").ok(), both.clone());
    assert_eq!(turns["totals"]["byModel"][turns["turns"][0]["model"].text()], 2);
    assert!(turns["turns"][1]["startedAt"].number() <= turns["turns"][1]["endedAt"].number());
    assert_has(&task.api("agent-turns --limit 1").ok(), json!({"turns": [second], "truncated": true}));
    assert_has(&here.api("agent-turns").ok(), both.clone());
    assert_has(
        &here.api("agent-turns --repo . --limit 1").ok(),
        json!({"turns": [{"machine": "b"}], "totals": {"turns": 1}}),
    );
    assert_eq!(here.api("agent-turns --machine local").ok()["turns"], json!([]));
    let usage = json!({format!("{task}::tab-1"): {"contextTokens": 10, "inputTokens": 30, "outputTokens": 15}});
    assert_has(&task.api("inspect").ok(), json!({"daemon": {"contextUsage": usage}}));

    let found = here.api("search --query WALRUS --repo .").ok();
    let answer = json!({"taskId": task.id, "tabId": "tab-1", "machine": "b", "snippet": "Heard: Feed the walrus"});
    let skipped = json!([{"taskId": unreadable.id, "reason": "engine-unsupported"}]);
    assert_has(&found, json!({"matches": [answer, {}, {}], "skipped": skipped, "truncated": false}));
    assert_eq!(found["matches"].each("role"), ["assistant", "user", "user"]);
    assert_has(&here.api("search --query walrus --limit 1").ok(), json!({"matches": [answer], "truncated": true}));
    assert_eq!(here.api("search --query toolonly").ok()["matches"], json!([]));

    task.api("delete --force --wait").ok();
    far.rove("daemon restart").succeeds();
    assert_has(&task.api("agent-turns").ok(), both);
}

#[test]
fn words_and_turns_of_claude() {
    words_and_turns_are_read_from_another_machine("claude");
}

#[test]
fn words_and_turns_of_codex() {
    words_and_turns_are_read_from_another_machine("codex");
}

#[test]
fn a_conversation_of_no_tab_is_credited_only_to_a_task_that_has_the_folder_to_itself() {
    let here = Machine::new();
    let task = here.bare_task("By hand");
    let cwd = task.worktree().path.display().to_string();
    let project = cwd.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    let claude = json!({"type": "user", "cwd": cwd, "message": {"content": "an otter"}});
    here.write(&format!(".claude/projects/{project}/one.jsonl"), format!("{claude}\n"));
    let header = json!({"type": "session_meta", "payload": {"cwd": cwd, "source": "cli"}});
    let codex = json!({"type": "event_msg", "payload": {"type": "user_message", "message": "two otters"}});
    here.write(".codex/sessions/2030/01/02/rollout-two.jsonl", format!("{header}\n{codex}\n"));

    let matches = here.api("search --query otter").ok()["matches"].take();
    assert_eq!(matches.each("taskId"), [&task.id, &task.id]);
    assert_eq!(matches.row("snippet", "an otter").get("tabId"), None);

    here.api(format!("add --parent {task} --no-worktree --start")).ok();
    assert_eq!(here.api("search --query otter").ok()["matches"], json!([]));
    here.api("search --query ' '").fails("BAD_FLAG");
}

#[test]
fn search_names_the_tasks_of_a_machine_that_does_not_answer() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let task = here.add_on(&far, "Say hello");
    far.rove("machine inbound deny read").succeeds();

    let skipped = json!([{"taskId": task.id, "reason": "other-machine"}]);
    assert_has(&here.api("search --query hello").ok(), json!({"skipped": skipped, "unreachable": [{"machine": "b"}]}));
}

#[test]
fn a_digest_has_one_repository() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (old, new, remote) = (here.bare_task("Old"), here.bare_task("New"), here.add_on(&far, "Say hello"));
    let other = here.new_repo("other", "");
    here.api(format!("add --repo {other} --worktree-only")).ok();
    std::fs::rename(&other.path, here.home().join("moved")).unwrap();

    let touched = json!({"total": 2, "touched": [{"taskId": new.id}, {"taskId": old.id}]});
    let own = here.api("digest --repo . --machine local").ok();
    assert_has(&own, json!({"tasks": touched, "unresolvableRepos": [other.path]}));
    assert_has(&here.api("digest --repo .").ok(), json!({"repo": own["repo"], "tasks": {"total": 3}}));
    let there = here.api("digest --repo . --machine b --since-days 2000000000").ok();
    assert_has(&there, json!({"since": "1970-01-01T00:00:00.000Z", "tasks": {"touched": [{"taskId": remote.id}]}}));
    here.api(format!("digest --repo {other}")).fails("REPO_UNRESOLVABLE");
    here.api("agent-turns").flag("task-id", UNKNOWN_ID).fails("TASK_NOT_FOUND");
}

#[test]
fn inspect_starts_nothing_and_shows_what_is_left_of_each_daemon() {
    let here = Machine::new();
    let nothing = json!({"daemon": null, "sessions": null, "sessionExits": [], "tabs": null});
    assert_eq!(here.api("inspect").ok(), nothing);
    assert!(!here.home().join(".rove").exists());

    let (task, other) = (here.task_at_rest(), here.task_at_rest());
    let session = json!({"stage": "engine", "processes": [{"pid": task.engine_pid()}]});
    let tabs = json!([{"taskId": task.id, "tabs": [{"id": "tab-1", "alive": true}], "unregistered": []}]);
    let daemon = json!({"activity": [{"state": "turn_complete", "tabs": [{"tabId": "tab-1"}]}], "contextUsage": {}});
    assert_has(&task.api("inspect").ok(), json!({"daemon": daemon, "sessions": [session], "tabs": tabs}));
    here.api("inspect").flag("task-id", UNKNOWN_ID).fails("TASK_NOT_FOUND");

    other.send("exit: 7");
    other.wait_for_engine_exit();
    here.rove("daemon stop").succeeds();
    let exit = json!({"key": format!("{other}::tab-1"), "layer": "engine", "code": 7, "parentAlive": true});
    assert_has(&here.api("inspect").ok(), json!({"daemon": null, "sessions": [{}, {}], "sessionExits": [exit]}));

    here.rove("daemon stop --end-sessions").succeeds();
    let left = other.api("inspect").ok();
    assert_eq!(left["sessions"], json!(null));
    assert_has(left["sessionExits"].row("layer", "engine"), json!({"code": 7, "parentAlive": false}));
}

#[test]
fn a_port_belongs_to_the_innermost_folder_that_holds_its_process() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.set("worktree.basePath", "$project_dir/trees");
    let (task, quiet) = (here.add_on(&far, "Say hello"), here.add_on(&far, "Say hello"));
    let serve_in = |folder: &std::path::Path| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut holder = far.command(tool("sleep")).words("600").cwd(folder).into_command();
        (port, holder.stdin(OwnedFd::from(listener)).spawn().unwrap())
    };
    let servers = [serve_in(&task.worktree().path), serve_in(far.home())];
    let [(port, server), (stray, _)] = &servers;

    let row = json!({
        "port": port, "host": "127.0.0.1", "url": format!("http://localhost:{port}"),
        "pid": server.id(), "command": "sleep", "cwd": task.worktree().path,
    });
    wait::until_has(|| task.api("ports").ok(), json!({"taskId": task.id, "ports": [row], "machine": "b"}));
    assert_eq!(quiet.api("ports").ok()["ports"], json!([]));
    let all = here.api("ports --all --machine b").ok();
    let on = |port: &u16| all["ports"].items().iter().find(|row| row["port"] == *port).unwrap();
    assert_has(on(port), json!({"taskId": task.id}));
    assert_has(on(stray), json!({"taskId": null}));
    assert_has(here.api("ports --all").ok()["ports"].row("taskId", &task.id), json!({"port": port, "machine": "b"}));
    here.api("ports").fails("MISSING_TARGET");
    task.api("ports --all").fails("CONFLICTING_FLAGS");
    for (_, mut server) in servers {
        server.kill().and_then(|()| server.wait()).unwrap();
    }
}
