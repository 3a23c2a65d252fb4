//! How the two queues show: in `digest`, the metrics, `context`, `events`, hooks, MCP and both front ends.

use rove_tests::*;

use crate::metrics::scrape;
use crate::queues::{
    commit_then_remove, ids, machine_with_check, situation, task_with, three_machines, wait_for_phase, wait_for_reason,
    wait_until_landed,
};

const TO_APPROVE: &str = "run: echo true >.rove/init.sh && git add . && git commit -qm Plant";

fn queued(here: &Machine, flags: &str) -> Task {
    here.add(format!("--queue {flags}"), "Say hello")
}

/// A task whose agent stops with nothing to land.
fn stuck_task(here: &Machine) -> Task {
    let task = here.add("--land --title Empty", "Say hello");
    wait_for_reason(&task, "stuck", "nothing to land");
    task
}

fn run_next(here: &Machine, wait: &Value) -> Call {
    here.rove("").args(wait["nextCommandArgs"].items().iter().map(|word| word.text()))
}

#[test]
fn a_digest_tells_what_has_landed_and_was_sent_back_on_every_machine_once() {
    let [here, b, _c] = three_machines();
    let early = task_with(&here, "early");
    early.api("land").ok();
    let good = here.add("--land --machine b --title Good", &script::commit("a")).on(&b);
    let bad = here.add("--land --machine c --title Bad", &commit_then_remove("bad"));
    wait_until_landed(&here, [&good, &bad]);
    let there = task_with(&b, "there");
    let by_hand = there.api("land").ok();
    let commit = good.record()["landed"]["commit"].take();

    let digest = here.api("digest --since 1h").ok();

    let landed = &digest["landed"]["tasks"];
    assert_has(&digest, json!({"landed": {"total": 4}, "tasks": {"total": 4}, "spent": {"turns": 0, "costUsd": 0.0}}));
    assert_has(&landed[0], json!({"taskId": there.id, "commit": by_hand["commit"], "machine": "b"}));
    let row = landed.row("taskId", &good.id);
    assert_has(row, json!({"title": "Good", "landedOn": "main", "commit": commit, "repo": here.repo().path}));
    assert_eq!((row.get("machine"), digest["repo"].text(), digest.get("unreachable")), (None, "", None));
    let sent_back = json!({"total": 1, "tasks": [{"taskId": bad.id, "times": 1, "hasLanded": true}]});
    assert_has(&digest["sentBack"], sent_back.clone());
    assert_mentions(&digest["sentBack"]["tasks"][0]["reason"], "bad is here");

    let short = here.api("digest --repo . --limit 1").ok();
    assert_has(&short["landed"], json!({"total": 4, "tasks": [{"taskId": there.id}], "omitted": 3}));
    assert_has(&short["tasks"], json!({"total": 4, "touched": [{}], "omitted": 3}));
    let latest = here.api("digest").flag("since", landed[0]["at"].text()).ok();
    assert_has(&latest, json!({"since": landed[0]["at"], "landed": {"total": 1}, "sentBack": {"total": 0}}));
    let other = here.new_repo("other", "");
    assert_has(&here.api(format!("digest --repo {other}")).ok(), json!({"landed": {"total": 0}}));

    here.api("delete --force --wait").flag("task-ids", ids([&good, &bad])).ok();
    let later = here.api("digest --repo .").ok();
    assert_eq!(later["landed"]["tasks"].row("taskId", &good.id), row);
    assert_has(&later["sentBack"], sent_back);
}

#[test]
fn a_pull_request_has_landed_when_its_merge_was_first_seen() {
    let (here, github) = crate::pulls::hosted(GhBuild::Newest);
    let task = task_with(&here, "a");
    github.open_pull("acme/app", "acme", &task.branch());
    wait::until_has(|| task.record(), json!({"prStatus": {"lifecycle": "open"}}));
    assert_eq!(here.api("digest").ok()["landed"]["total"], 0);

    github.update_pull(1, &json!({"state": "MERGED"}));

    let url = task.record()["prStatus"]["url"].take();
    let row = json!({"taskId": task.id, "landedOn": "main", "commit": null, "pullRequest": url});
    let first = wait::until_has(|| here.api("digest").ok()["landed"].take(), json!({"tasks": [row]}));
    github.update_pull(1, &json!({"title": "Renamed"}));
    wait::until_has(|| task.record(), json!({"prStatus": {"title": "Renamed"}}));
    assert_eq!(here.api("digest").ok()["landed"], first);
}

#[test]
fn a_landing_stays_in_the_digest_after_its_task_is_deleted() {
    let here = machine_with_check();
    let [by_hand, by_queue] = ["a", "b"].map(|file| crate::queues::task_with(&here, file));
    let commit = by_hand.api("land").ok()["commit"].clone();
    by_queue.api("land --queue").ok();
    wait_until_landed(&here, [&by_queue]);

    for task in [&by_hand, &by_queue] {
        task.api("delete --wait").ok();
    }

    let landed = here.api("digest --since 1h").ok()["landed"]["tasks"].take();
    assert_eq!(landed.items().len(), 2);
    assert_has(landed.row("taskId", by_hand.id.as_str()), json!({"commit": commit, "landedOn": "main"}));
}

#[test]
fn since_is_read_in_the_callers_zone_and_nonsense_is_refused() {
    let here = Machine::new();
    let _far = here.link_by_pipe("b");
    let since = |flags: &str, zone: &str| here.api(format!("digest {flags}")).env("TZ", zone).ok()["since"].take();

    assert_eq!(since("--since 2020-06-01", "JST-9"), "2020-05-31T15:00:00.000Z");
    assert_eq!(since("--since 2020-06-01T18:00 --machine b", "EST5"), "2020-06-01T23:00:00.000Z");
    assert_eq!(since("--since 2020-06-01T18:00+02:00", "EST5"), "2020-06-01T16:00:00.000Z");
    assert!(since("--since 18:00", "IST-5:30").text().ends_with("T12:30:00.000Z"));
    here.api("digest --since 12h --since-days 2").fails("CONFLICTING_FLAGS");
    assert_mentions(here.api("digest --since teatime").fails("BAD_FLAG"), "such as 12h");
    assert_mentions(here.api("digest --since 9000-01-01").fails("BAD_FLAG"), "in the future");
    assert_mentions(here.api("digest --since 18:00").env("TZ", "No/Where").fails("BAD_FLAG"), "No/Where");
}

#[test]
fn what_waits_is_in_the_digest_the_metrics_and_context_with_the_command_that_goes_on() {
    let here = machine_with_check();
    let far = here.link_by_pipe("b");
    let (asking, dialog) = (here.add_on(&far, "Say hello"), here.task_at_rest());
    asking.wait_for_state("turn_complete");
    asking.api("gate-raise --question Which? --option a=Left --option b=Right").ok();
    dialog.report("awaiting-input");
    let (empty, guarded) = (stuck_task(&here), here.add("--land", TO_APPROVE));
    wait_for_reason(&guarded, "stuck", "only a person");
    here.set("engine.maxLiveSessions", "1");
    let (roomless, blocked) = (queued(&here, "--title Roomless"), queued(&here, &format!("--after {empty}")));
    let follower = queued(&here, &format!("--after {roomless}"));
    wait_for_phase(&blocked, "blocked");

    let waiting = here.api("digest").ok()["waiting"].take();

    let asked = &waiting["forPerson"]["tasks"];
    let lists = json!({
        "forPerson": {"total": 5, "tasks": [{}, {}, {}, {}, {"taskId": blocked.id}]},
        "forTasks": {"tasks": [{"taskId": follower.id}]},
        "forRoom": {"tasks": [{"taskId": roomless.id}]},
        "forLanding": {"total": 0},
    });
    assert_has(&waiting, lists);
    assert_mentions(&waiting["forTasks"]["tasks"][0]["reason"], "Roomless");
    assert_has(asked.row("taskId", &dialog.id), json!({"nextCommandArgs": ["attach", dialog.id, "--tab", "tab-1"]}));
    assert_eq!(asked.row("taskId", &empty.id)["nextCommandArgs"], json!(["api", "work-retry", "--task-id", empty.id]));
    let gate = asked.row("taskId", &asking.id);
    assert_has(gate, json!({"machine": "b", "gate": {"question": "Which?", "options": [{}, {}]}}));

    let jobs = json!({
        "rove_jobs local waiting": 2.0,
        "rove_jobs local blocked": 1.0,
        "rove_jobs local stuck": 2.0,
        "rove_jobs local landing": 0.0,
        "rove_jobs b waiting": 0.0,
    });
    wait::until_has(|| scrape(&here), jobs);
    assert_has(&situation(&here, &roomless), json!({"group": "idle", "job": {"phase": "waiting"}}));
    assert_has(&situation(&here, &empty), json!({"group": "waiting-on-you", "job": {"phase": "stuck"}}));
    let text = here.api("context --repo . --text").ok().to_string();
    assert_mentions(&text, &format!(r#"idle {roomless} \"Roomless\", job waiting, \"it waits"#));
    assert_mentions(&text, &format!("go on with `rove api work-retry --task-id {empty}`"));

    here.api("work-pause").ok();
    let paused = here.api("digest").ok()["waiting"].take();
    assert_has(&paused, json!({"forPerson": {"total": 6}, "forRoom": {"total": 0}}));
    run_next(&here, paused["forPerson"]["tasks"].row("taskId", &roomless.id)).ok();
    run_next(&here, gate).words("--option a").ok();
    run_next(&here, asked.row("taskId", &guarded.id)).ok();
    let after = json!({"landed": {"total": 1}, "waiting": {"forPerson": {"total": 3}, "forRoom": {"total": 1}}});
    wait::until_has(|| here.api("digest").ok(), after);
}

#[test]
fn a_commit_that_is_being_checked_waits_for_landing_once_even_if_its_machine_is_silent() {
    let here = Machine::new();
    here.repo().commit(".rove/check.sh", "until [ -e \"$HOME/go\" ]; do sleep 0.05; done\n");
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let task = here.add("--land --machine b", &script::commit("a"));
    wait_for_reason(&task, "landing", "in the landing queue of main");

    let waits = json!({"waiting": {"forLanding": {"total": 1, "tasks": [{"taskId": task.id, "machine": "b"}]}}});
    assert_has(&here.api("digest").ok(), waits);
    wait::until_has(|| scrape(&here), json!({"rove_jobs b landing": 1.0, "rove_jobs local landing": 0.0}));
    assert_has(&situation(&here, &task), json!({"group": "landing"}));

    far.sshd().go_down();
    let waits = json!({"waiting": {"forLanding": {"tasks": [{"taskId": task.id}]}}, "unreachable": [{"machine": "b"}]});
    wait::until_has(|| here.api("digest").ok(), waits);
    wait::until("its jobs are left out", || scrape(&here).get("rove_jobs b landing").is_none());
    here.write("go", "");
    wait::until_has(|| here.api("digest").ok(), json!({"landed": {"tasks": [{"taskId": task.id}]}}));
}

#[test]
fn a_digest_adds_up_every_machines_turns_and_counts_those_without_a_price() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let _models = [&here, &far].map(Machine::real_engines);
    far.set("models.prices", r#"{"anthropic/mock": {"input": 1000, "output": 2000}}"#);
    here.add("--command claude", "Say hello").wait_for_state("turn_complete");
    let unpriced = json!({"turns": 1, "costUsd": null, "unpricedTurns": 1, "truncated": false});
    wait::until_has(|| here.api("digest").ok()["spent"].take(), unpriced);

    here.task(&here.add_call_on(&far).flag("command", "claude").prompt("Say hello").ok());

    let both = json!({"turns": 2, "costUsd": 0.02, "unpricedTurns": 1, "inputTokens": 20});
    let spent = wait::until_has(|| here.api("digest --repo . --since 1h").ok()["spent"].take(), both);
    assert_has(&spent, here.api("agent-turns").ok()["totals"].take());
}

#[test]
fn each_step_reaches_the_event_log_and_the_hooks_and_a_choice_is_in_the_digest() {
    let here = machine_with_check();
    let hook = "[[events]]\non = '*'\ncommand = ['sh', '-c', 'printf \"%s\\n\" \"$ROVE_PLUGIN_EVENT_JSON\" >>heard']";
    here.write("probe/rove-plugin.toml", format!("id = 'probe'\nname = 'Probe'\nversion = '1'\n{hook}\n"));
    here.write("probe/heard", "");
    here.rove("plugin link ../probe").succeeds();

    let mended = here.add("--queue --land", &commit_then_remove("bad"));
    wait_until_landed(&here, [&mended]);
    let (_, round) = here.round("--count 2 --land", &script::commit("a"));
    for attempt in &round {
        wait_for_reason(attempt, "stuck", "one has to be chosen");
    }
    round[1].api("land --queue").ok();
    wait_until_landed(&here, [&round[1]]);

    let events = here.api("events").output().exits(0).json_lines();
    let of = |task: &Task, event: &str| -> Value {
        events.iter().filter(|line| line["taskId"] == *task.id && line["event"] == event).cloned().collect()
    };
    let steps = ["queued", "started", "joined", "sent_back", "joined", "landed"];
    assert_eq!(of(&mended, "queue_step").each("kind"), steps);
    assert_has(&of(&mended, "task_landed"), json!([{}]));
    assert_mentions(&of(&round[0], "task_stuck")[0]["note"], "has to be chosen");

    for (event, task, detail) in [
        ("queue.queued", &mended, ""),
        ("queue.started", &mended, ""),
        ("queue.joined", &mended, "main"),
        ("queue.sent-back", &mended, "bad is here"),
        ("task.landed", &mended, "main"),
        ("task.stuck", &round[0], "has to be chosen"),
        ("queue.chosen", &round[1], "a person has chosen it"),
    ] {
        let is_it = |line: Value| {
            line["event"] == event && line["taskId"] == *task.id && line["detail"].to_string().contains(detail)
        };
        let heard = || here.checkout("probe").read("heard").lines().flat_map(serde_json::from_str).any(is_it);
        wait::until(&format!("the hook has heard {event}"), heard);
    }
    let landed = json!([{"taskId": round[1].id, "chosenBecause": "a person has chosen it"}, {"taskId": mended.id}]);
    assert_has(&here.api("digest").ok()["landed"]["tasks"], landed);
}

#[test]
fn the_queues_verbs_are_tools_but_for_the_approval() {
    let here = machine_with_check();
    let mut mcp = here.mcp("--verbs");
    let tools = mcp.ask("listTools", json!({}));
    let names = tools["tools"].each("name");
    let verbs = "add_batch work_queue work_edit work_pause work_resume work_retry land_queue land_cancel land_pull";
    assert!(verbs.split(' ').all(|name| names.contains(&name)), "{names:?}");
    assert!(!names.contains(&"land_approve"));
    assert_mentions(mcp.ask("callTool", json!({"name": "land_approve"})), "there is no tool land_approve");

    let file = here.write("backlog.md", format!("## Write a\n{}\n", script::commit("a")));
    let added = mcp.ok("add_batch", json!({"repo": ".", "file": file, "land": true}));
    let task = here.task(&added["tasks"][0]);
    wait_until_landed(&here, [&task]);
    assert_has(&mcp.ok("digest", json!({"since": "1h"})), json!({"landed": {"tasks": [{"taskId": task.id}]}}));
}

#[test]
fn the_terminal_ui_says_why_a_task_waits_or_is_stuck() {
    let here = machine_with_check();
    stuck_task(&here);
    here.api("work-pause").ok();
    wait_for_reason(&queued(&here, "--title Later"), "waiting", "paused");
    let mut tui = crate::tui::open(&here);

    tui.press(":Later\r");
    ["It is queued", "waiting: the queue is paused"].iter().for_each(|part| tui.wait_for(part));
    tui.press(":Empty\r");
    ["stuck: its agent has stopped", "Go on with: rove api work-retry"].iter().for_each(|part| tui.wait_for(part));
}

#[test]
fn the_dashboard_says_why_a_task_waits_or_is_stuck_and_follows_its_start() {
    let here = machine_with_check();
    let empty = stuck_task(&here);
    here.api("work-pause").ok();
    queued(&here, "--title Later");
    here.round("--queue --count 2", "Say hello");
    let (web, mut page) = (here.web_with("--allow-write"), here.browser());
    page.sign_in(&web);

    page.wait_for("the queue is paused");
    page.wait_for(&format!("nothing to land. Go on with rove api work-retry --task-id {empty}"));
    page.use_control("round");
    page.wait_until("[...document.querySelectorAll('article')].filter((it) => /It is queued/.test(it.innerText))[1]");
    page.use_control("Rove");
    page.use_control("Later");
    page.wait_until("!document.querySelector('.overview')");
    ["the queue is paused", "It is queued"].iter().for_each(|part| page.wait_for(part));
    let text = page.text();
    assert!(!text.contains("has not started") && !text.contains("TERMINAL"), "{text}");

    here.api("work-resume").ok();
    page.wait_for("✓ Started");
    page.wait_until("document.querySelector('.xterm')?.innerText.includes('heard:')");
}

#[test]
fn every_command_of_the_manual_works_in_the_order_given() {
    let manual = include_str!("../../docs/queues.md");
    let here = machine_with_check();
    here.real_engines();
    let far = here.link_by_pipe("build1");
    far.rove("add .").succeeds();
    here.repo().write("backlog.md", manual.split("```").nth(1).unwrap().strip_prefix("md").unwrap());
    let ready = ["a", "b"].map(|file| task_with(&here, file));
    let (mut last, mut ran) = (String::new(), 0);

    for line in manual.lines().filter_map(|line| line.strip_prefix("rove ")) {
        let line = line.replace("A,B", &ids(&ready)).replace("--after A", &format!("--after {last}"));
        let reply = here.rove(line).output().exits(0).json_lines().pop().unwrap();
        last = reply["taskId"].as_str().unwrap_or_default().to_owned();
        ran += 1;
    }

    assert!(ran > 10 && here.repo().has("a") && far.repo().has("b"));
}
