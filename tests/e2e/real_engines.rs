//! The real Claude Code and the real Codex, against a mock model.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use rove_tests::*;

/// Makes a test for each engine from each function that takes the engine's id.
macro_rules! for_each_engine {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            #[test]
            fn claude() {
                super::$story("claude");
            }

            #[test]
            fn codex() {
                super::$story("codex");
            }
        }
    )*};
}
pub(crate) use for_each_engine;

for_each_engine!(
    composer_syntax_in_a_prompt_stays_text,
    a_first_prompt_too_long_for_an_argument_arrives_whole,
    an_interrupt_stops_the_turn_and_keeps_the_conversation,
    a_send_never_answers_an_approval_menu,
    a_trust_dialog_is_left_to_the_person_when_pre_trust_is_off,
    a_failed_turn_says_what_kind_of_failure_it_was,
    a_usage_limit_says_when_it_resets,
    an_engine_that_is_killed_mid_turn_reads_dead,
    a_conversation_survives_the_daemons_and_then_the_engine,
    history_is_paged_both_ways,
);

fn start(here: &Machine, engine: &str, prompt: &str) -> Task {
    here.add(format!("--command {engine}"), prompt)
}

/// The text of each message of a page, in order.
pub(crate) fn said(page: &Value) -> Vec<&str> {
    let blocks = page["history"]["messages"].items().iter().flat_map(|message| message["blocks"].items());
    blocks.filter_map(|block| block["text"].as_str()).map(str::trim).collect()
}

/// Waits for the turn that ends with this answer, and returns the newest page.
#[track_caller]
pub(crate) fn wait_for_answer(task: &Task, answer: &str) -> Value {
    let page = wait::until_ok(|| match task.api("read-output --source history").ok() {
        page if said(&page).last() == Some(&answer) => Ok(page),
        page => Err(format!("no answer {answer:?} in {:.2000}\n{}", page.to_string(), task.terminal_text())),
    });
    task.wait_for_state("turn_complete");
    page
}

fn fan_out_and_compare(here: &Machine, host: &Machine, add: Call) -> (String, Vec<Task>) {
    host.real_engines();
    host.set("codex.allowGitWrites", "true");

    let round = add.words("--agents claude:2,codex:1").prompt(script::commit("greeting.txt")).ok();
    assert_eq!(round["tasks"].each("vendor"), ["claude", "claude", "codex"]);
    let group = round["groupId"].text();
    let tasks: Vec<_> = round["tasks"].items().iter().map(|row| here.task(row).on(host)).collect();

    here.api(format!("watch --group {group} --until turn_complete --every")).succeeds();
    for task in &tasks {
        // The answer has to be readable as soon as the turn is said to be over.
        let page = task.api("read-output").ok();
        assert_has(&page, json!({"source": "history", "fallbackReason": null, "running": true}));
        assert_eq!(said(&page), [script::commit("greeting.txt").as_str(), "Done."]);
        let blocks: Value =
            page["history"]["messages"].items().iter().flat_map(|m| m["blocks"].items()).cloned().collect();
        assert_mentions(&blocks.row("type", "tool_call")["input"], "git commit");
        let result = json!({"callId": blocks.row("type", "tool_call")["callId"], "isError": false});
        assert_has(blocks.row("type", "tool_result"), result);
    }
    let attempt = json!({"activity": {"state": "turn_complete"}, "changes": {"added": 0}, "base": {"ahead": 1}});
    assert_has(&here.api(format!("collect --group {group}")).ok(), json!({"tasks": [attempt, attempt, attempt]}));
    (group.into(), tasks)
}

#[test]
fn the_main_loop_works_on_this_machine() {
    let here = Machine::new();
    let (group, tasks) = fan_out_and_compare(&here, &here, here.api("add --repo ."));

    tasks[2].api("land").ok();
    assert_eq!(here.repo().read("greeting.txt"), "hello\n");

    assert_has(&here.api(format!("delete --group {group} --wait")).ok(), json!({"count": 3, "failures": 0}));
    assert_eq!(here.api("pty-list").ok()["sessions"], json!([]));
}

#[test]
fn a_round_of_real_engines_spreads_over_three_machines_and_one_is_landed_here() {
    let here = Machine::new();
    let fleet = [here.clone(), here.link_by_ssh("b"), here.link_by_ssh("c")];
    let _models = fleet.each_ref().map(|machine| {
        machine.set("codex.allowGitWrites", "true");
        machine.set("engine.maxLiveSessions", "1");
        machine.rove("add .").succeeds();
        machine.real_engines()
    });
    here.vitals();

    let add = here.api("add --machine auto --repo . --agents claude:2,codex:1").prompt(script::commit("greeting.txt"));
    let round = add.output().exits(0).json();

    let on_group = |line: &str| here.api(line).flag("group", round["groupId"].text());
    on_group("watch --until turn_complete --every").succeeds();
    let attempt = |machine| json!({"machine": machine, "base": {"ahead": 1}});
    assert_has(&on_group("collect").ok(), json!({"tasks": [attempt("local"), attempt("b"), attempt("c")]}));
    here.task(round["tasks"].row("machine", "c")).api("land --here").ok();
    assert_eq!(here.repo().read("greeting.txt"), "hello\n");
}

#[test]
fn the_main_loop_works_behind_sshd() {
    let here = Machine::new();
    let far = here.link_by_ssh("build1");
    let (group, tasks) = fan_out_and_compare(&here, &far, here.add_call_on(&far));

    for task in &tasks[1..] {
        assert_has(&task.send("One more thing"), json!({"turnStarted": true}));
        wait_for_answer(task, "Heard: One more thing");
        assert_has(&task.api("land --dry-run").ok(), json!({"ahead": 1}));
    }

    assert_has(&here.api(format!("delete --group {group} --wait")).ok(), json!({"count": 3, "failures": 0}));
    assert_eq!(far.repo().worktree_count(), 1);
}

fn composer_syntax_in_a_prompt_stays_text(engine: &str) {
    let here = Machine::new();
    let model = here.real_engines();
    let task = start(&here, engine, "!touch ran-first");
    wait_for_answer(&task, "Heard: !touch ran-first");

    let completions = ["ends with @READ", "ask me@READ", "/no/such/file"];
    for prompt in ["!touch ran-later", "/clear", "ends with \\", "--help", "exit", ":q"].into_iter().chain(completions)
    {
        assert_has(&task.send(prompt), json!({"turnStarted": true}));
        wait_for_answer(&task, &format!("Heard: {prompt}"));
    }
    assert_eq!(task.worktree().status(), "");

    let image = here.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    for prompt in [format!("{}", image.display()), format!("Delete:\n{}\nplease", image.display())] {
        task.send(&prompt);
        model.wait_for_prompt(prompt.lines().last().unwrap());
        task.wait_for_state("turn_complete");
    }
    assert_mentions(&model.wait_for_prompt("Delete:")["prompt"], "dot.gif");
    assert_eq!(task.send("all:\n\tmake").get("warnings").is_some(), engine == "claude");

    let refusal = here.api(format!("add --repo . --command '{engine} --no-such-flag' --prompt Go"));
    assert_mentions(&refusal.fails("SESSION_FAILED")["reason"], "--no-such-flag");
}

fn a_first_prompt_too_long_for_an_argument_arrives_whole(engine: &str) {
    let here = Machine::new();
    let model = here.real_engines();
    let prompt = "it's \"quoted\" ".repeat(22_000) + "the very end";

    here.api(format!("add --repo . --command {engine} --prompt-file -")).stdin(prompt.as_str()).ok();

    assert!(model.wait_for_prompt("the very end")["prompt"].text().contains(&prompt), "the prompt was cut");
    assert!(!here.api("pty-list").ok()["sessions"][0]["command"].to_string().contains("quoted"));
}

fn an_interrupt_stops_the_turn_and_keeps_the_conversation(engine: &str) {
    let here = Machine::new();
    let model = here.real_engines();
    let task = start(&here, engine, "hold:");
    assert_eq!(task.collect()["activity"]["state"], "running");
    model.wait_for_prompt("hold:");

    assert_has(&task.api("interrupt").ok(), json!({"tabId": "tab-1", "vendor": engine, "interrupted": true}));
    task.wait_for_state("idle");
    assert_has(&task.api("interrupt").ok(), json!({"interrupted": false}));

    task.send("Something else");
    wait_for_answer(&task, "Heard: Something else");

    task.send("hold: again");
    model.wait_for_prompt("hold: again");
    assert_has(&here.api("interrupt --all").ok(), json!({"interrupted": 1, "failures": 0}));
    task.wait_for_state("idle");
}

fn a_send_never_answers_an_approval_menu(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    here.set("engineCommand.claude", "claude --permission-mode manual");
    let task = start(&here, engine, "ask: touch approved");
    task.wait_for_state("permission_needed");

    task.api("send --prompt 'Never mind'").fails("AWAITING_PERMISSION");

    let mut person = Terminal::open(here.rove(format!("attach {task}")));
    person.wait_for("1. Yes");
    assert!(!task.worktree().has("approved"));
    // A menu may ignore keys for a moment after it appears, and gives no sign when that is over.
    wait::until("the menu takes the key", || {
        person.press("\r");
        task.worktree().has("approved")
    });
    wait_for_answer(&task, "Done.");
    assert_has(&task.send("Thank you"), json!({"turnStarted": true}));
}

fn a_trust_dialog_is_left_to_the_person_when_pre_trust_is_off(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    here.set("engine.preTrust", "false");
    let task = here.task(&here.api(format!("add --repo . --start --command {engine}")).ok());
    task.wait_for_state("permission_needed");

    task.api("send --prompt hello").fails("AWAITING_PERMISSION");

    assert_mentions(task.terminal_text(), "Trust this");
    assert_eq!(task.get()["running"], true);
}

fn a_failed_turn_says_what_kind_of_failure_it_was(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    let task = start(&here, engine, "fail: 400");

    task.wait_for_state("error");
    assert_mentions(&task.collect()["activity"]["detail"]["note"], "the mock model refuses");
    assert_mentions(&task.api("read-output").ok()["engineError"], "the mock model refuses");

    assert_has(&task.send("fail: 429"), json!({"targetState": "error"}));
    task.wait_for_state("rate_limited");
    // With no known time for the quota to reset, the next prompt is the retry.
    assert_has(&task.get(), json!({"runnability": {"run": true}}));
    let detail = task.collect()["activity"]["detail"].take();
    assert_eq!((detail["failure"].text(), detail.get("resetsAt")), ("rate_limit", None));

    for (status, failure) in [(500, "transient"), (402, "billing"), (0, "transient"), (400, "other"), (401, "auth")] {
        assert_has(&task.send(&format!("fail: {status}")), json!({"turnStarted": true}));
        task.wait_for_state("error");
        assert_has(&task.collect()["activity"], json!({"detail": {"failure": failure}}));
    }
}

fn a_usage_limit_says_when_it_resets(engine: &str) {
    let here = Machine::new();
    let resets_at = UNIX_EPOCH.elapsed().unwrap().as_secs() + 7200;
    here.real_engines().limit_resets_at(resets_at);
    here.set("engineCommand.claude", "CLAUDE_CODE_OAUTH_TOKEN=made-up claude --permission-mode manual");
    let task = start(&here, engine, "fail: 429");

    task.wait_for_state("rate_limited");

    assert_has(&task.collect()["activity"], json!({"detail": {"failure": "rate_limit", "resetsAt": resets_at * 1000}}));
    // Claude offers to cancel its own wait, in words that a menu also uses.
    assert_has(&task.send("Try now"), json!({"turnStarted": true}));
}

fn an_engine_that_is_killed_mid_turn_reads_dead(engine: &str) {
    let here = Machine::new();
    let model = here.real_engines();
    let task = start(&here, engine, "hold:");
    model.wait_for_prompt("hold:");
    assert_eq!(task.collect()["activity"]["state"], "running");

    process::kill(here.api("pty-list").ok()["sessions"][0]["pid"].number().try_into().unwrap());

    task.wait_for_state("dead");
    assert_has(
        &task.collect(),
        json!({"running": false, "activity": {"source": "process", "detail": {"signal": "SIGKILL"}}}),
    );
}

#[test]
fn engine_list_asks_the_real_engines_whether_they_are_signed_in() {
    let here = Machine::new();
    here.real_engines();
    let ready = |id| here.api("engine-list --status").ok()["engines"].row("id", id)["ready"].clone();
    assert_eq!([ready("claude"), ready("codex")], [true, true]);

    // Without a provider of its own, Codex needs an account.
    here.write(".codex/config.toml", "");
    assert_eq!(ready("codex"), false);
}

fn a_conversation_survives_the_daemons_and_then_the_engine(engine: &str) {
    let here = Machine::new();
    let model = here.real_engines();
    let task = here.add(format!("--command {engine} --model chosen-model --effort high"), "First");
    let conversation = wait_for_answer(&task, "Heard: First")["history"]["sessionId"].take();
    let session = here.api("pty-list").ok()["sessions"][0]["generation"].take();

    [here.pid("daemonPid"), here.pid("nodePid")].into_iter().for_each(process::kill);
    assert_has(&task.send("Second"), json!({"started": false, "turnStarted": true}));
    wait_for_answer(&task, "Heard: Second");
    assert_has(&here.api("pty-list").ok(), json!({"sessions": [{"generation": session}]}));

    here.rove("daemon stop --end-sessions").succeeds();
    assert_has(&task.send("Third"), json!({"started": true, "resumed": true}));
    let page = wait_for_answer(&task, "Heard: Third");

    assert_eq!(said(&page), ["First", "Heard: First", "Second", "Heard: Second", "Third", "Heard: Third"]);
    assert_has(&task.get(), json!({"tabs": [{"sessionId": conversation, "liveVendor": engine}]}));
    let request = model.wait_for_prompt("Third");
    assert_eq!(request["model"], "chosen-model");
    assert_eq!(request["effort"], "high");
}

fn history_is_paged_both_ways(engine: &str) {
    let here = Machine::new();
    here.real_engines();
    let task = here.task(&here.api(format!("add --repo . --start --command {engine}")).ok());
    assert_has(&task.api("read-output").ok(), json!({"source": "terminal", "fallbackReason": "history_missing"}));
    task.send("First");
    let first = wait_for_answer(&task, "Heard: First");
    task.send("Second");
    wait_for_answer(&task, "Heard: Second");
    let read = |cursor: &Value| task.api("read-output --limit 3").flag("cursor", cursor.text());

    assert_eq!(said(&read(&first["cursor"]).ok()), ["Second", "Heard: Second"]);

    let newest = task.api("read-output --limit 3").ok();
    assert_has(&newest["history"], json!({"returnedMessageCount": 3, "totalMessages": 4, "firstIndex": 1}));
    assert_eq!(newest["history"]["messages"].each("role"), ["assistant", "user", "assistant"]);
    assert_eq!(said(&read(&newest["cursor"]).ok()), [""; 0]);
    let oldest = read(&newest["olderCursor"]).ok();
    assert_eq!((said(&oldest), &oldest["olderCursor"]), (vec!["First"], &Value::Null));
    read(&newest["cursor"]).words("--source terminal").fails("SOURCE_CHANGED");
}

#[test]
fn codex_keeps_its_sandbox_unless_a_setting_opens_it() {
    let here = Machine::new();
    here.real_engines();
    let prompt = "run: rove api update --title Reached; touch a && git add a && git commit --quiet -m a";

    let reply = here.api("add --repo . --command codex --title Closed").prompt(prompt).ok();
    assert_mentions(&reply["warnings"], "codex.allowGitWrites");
    assert_mentions(&reply["warnings"], "codex.allowRoveSocket");
    let closed = here.task(&reply);
    assert_mentions(wait_for_answer(&closed, "Done."), "codex.allowRoveSocket");
    assert_has(&closed.collect(), json!({"title": "Closed", "changes": {"added": 1}, "base": {"ahead": 0}}));

    here.set("codex.allowGitWrites", "true");
    here.set("codex.allowRoveSocket", "true");
    let hook = here.repo().path.join(".git/hooks/post-merge");
    let reply = here.api("add --repo . --command codex").prompt(format!("{prompt}; touch {}", quote(&hook))).ok();
    assert_eq!(reply.get("warnings"), None);
    let open = here.task(&reply);
    wait_for_answer(&open, "Done.");
    assert_has(&open.collect(), json!({"title": "Reached", "base": {"ahead": 1}}));

    assert!(!hook.exists(), "the sandbox lets hooks be written");
    assert!(!here.checkout(".codex").read("config.toml").contains("trust_level"), "the user's config was written");
}

#[test]
fn a_turn_that_ends_while_the_daemons_are_down_is_caught_up_with() {
    let here = Machine::new();
    here.real_engines();
    let gate = here.gate();
    let task = start(&here, "claude", &format!("run: {gate}"));
    gate.wait_until_reached();
    let is_busy = || !here.api("pty-list").ok()["sessions"][0]["title"].text().starts_with('✳');
    wait::until("Claude's title shows it busy", is_busy);

    here.rove("daemon stop").succeeds();
    gate.open();
    wait::until("Claude's title shows it at rest", || !is_busy());

    here.rove("daemon status").output().exits(1);
    wait_for_answer(&task, "Done.");
    assert!(!task.terminal_text().contains("hook error"));
    assert!(!here.home().join(".claude/settings.json").exists(), "the user's settings were written");
}

#[test]
fn a_nested_agent_does_not_pass_for_the_tab_that_it_runs_in() {
    let here = Machine::new();
    let model = here.real_engines();
    let task = start(&here, "claude", "First");
    let conversation = wait_for_answer(&task, "Heard: First")["history"]["sessionId"].take();
    let gate = here.gate();

    task.send(&format!("run: claude --print 'From the inside' </dev/null; {gate}"));
    gate.wait_until_reached();

    model.wait_for_prompt("From the inside");
    assert_has(&task.get(), json!({"activity": {"state": "running"}, "tabs": [{"sessionId": conversation}]}));
    gate.open();
    assert_eq!(said(&wait_for_answer(&task, "Done."))[0], "First");
}

#[test]
fn a_huge_or_damaged_transcript_is_read_as_far_as_it_can_be() {
    let here = Machine::new();
    here.real_engines();
    let task = start(&here, "claude", "First");
    let conversation = wait_for_answer(&task, "Heard: First")["history"]["sessionId"].take();
    here.rove("daemon stop --end-sessions").succeeds();
    let find = here.command("find").words(format!("../.claude/projects -name {}.jsonl", conversation.text()));
    let transcript: PathBuf = here.repo().path.join(find.succeeds());

    // Two gigabytes of lines that are mostly holes, and so take no disk.
    let file = File::options().write(true).open(&transcript).unwrap();
    (1..=2048).for_each(|megabyte| file.write_all_at(b"\n", (megabyte << 20) - 1).unwrap());
    let when = "2026-01-01T00:00:00.000Z";
    let line = |text: &str| json!({"type": "user", "timestamp": when, "message": {"role": "user", "content": text}});
    let end = format!("{}\n{}\n{}\n{{\"type\":\"us", line(&"x".repeat(20 << 20)), line("Newer"), line("Newest"));
    file.write_all_at(end.as_bytes(), 2 << 30).unwrap();
    assert_eq!(said(&task.api("read-output --limit 2").ok()), ["Newer", "Newest"]);

    fs::remove_file(&transcript).unwrap();
    fs::create_dir(&transcript).unwrap();
    task.api("read-output --source history").fails("HISTORY_UNREADABLE");
    assert_has(&task.api("read-output").ok(), json!({"source": "terminal", "fallbackReason": "history_unreadable"}));
}
