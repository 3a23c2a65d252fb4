//! The real Copilot, Gemini, Kimi, OpenCode and pi, against a mock model. They are heavy, so each has one walk-through.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rove_tests::*;

use crate::real_engines::{said, wait_for_answer};
use crate::text::confirm_on_real_engine;

#[test]
fn copilot() {
    walk_through("copilot", "--model chosen-model --effort high");
}

#[test]
fn gemini() {
    walk_through("gemini", "--model chosen-model");
}

#[test]
fn kimi() {
    walk_through("kimi", "--model chosen-model");
}

#[test]
fn opencode() {
    walk_through("opencode", "--model mock/chosen-model");
}

#[test]
fn pi() {
    walk_through("pi", "--model mock/chosen-model --effort high");
}

#[test]
fn two_kimi_conversations_that_begin_alike_in_one_folder_are_told_apart() {
    let here = Machine::new();
    here.real_engine("kimi");
    let _alone = alone();
    let first = here.task(&here.api("add --repo . --start --command kimi").ok());
    let second = here.task(&here.api(format!("add --start --command kimi --no-worktree --parent {first}")).ok());
    let tasks = [(first, "one"), (second, "two")];
    tasks.iter().for_each(|(task, _)| task.wait_for_state("idle"));
    let prompt = |word| format!("Both begin with these very same words, {word}");

    let sends = tasks.each_ref().map(|(task, word)| task.api("send").prompt(prompt(word)).spawn());

    sends.into_iter().for_each(|send| drop(send.finish().ok()));
    for (task, word) in &tasks {
        assert_eq!(said(&wait_for_answer(task, &format!("Heard: {}", prompt(word))))[0], prompt(word));
    }
}

#[test]
fn a_background_job_of_copilots_is_seen() {
    let input = |command| json!({"command": command, "description": "The build", "mode": "async"});
    keeps_from_rest("copilot --allow-all", "bash", input);
}

#[test]
fn a_background_job_of_geminis_is_seen() {
    keeps_from_rest("gemini --yolo", "run_shell_command", |command| json!({"command": command, "is_background": true}));
}

#[test]
fn a_background_job_of_kimis_is_seen() {
    let input = |command| json!({"command": command, "description": "The build", "run_in_background": true});
    keeps_from_rest("kimi --yolo", "Bash", input);
}

#[test]
fn a_background_subagent_of_opencodes_is_seen() {
    let input = |command| {
        let prompt = format!("run: {command}");
        json!({"prompt": prompt, "description": "The build", "subagent_type": "general", "background": true})
    };
    keeps_from_rest("OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS=true opencode --auto", "task", input);
}

/// `input` has `tool` run a command in the background.
fn keeps_from_rest(command: &str, tool: &str, input: impl Fn(String) -> Value) {
    let (here, engine) = (Machine::new(), command.rsplit(' ').nth(1).unwrap());
    let gate = here.gate();
    here.real_engine(engine).use_tool_at("Begin the job", tool, input(gate.to_string()));
    here.set(&format!("engineCommand.{engine}"), command);
    let starting = alone();
    let task = here.add(format!("--command {engine}"), "Begin the job");
    gate.wait_until_reached();
    drop(starting);
    let jobs = || task.collect()["activity"]["detail"]["backgroundJobs"].take();

    wait::until("the job shows", || jobs().is_array());
    assert_mentions(task.api("rewind --to 1").fails("TASK_BUSY"), "in the background");

    gate.open();
    wait::until("the job goes", || jobs().is_null());
}

/// Several starting at once would starve each other, and the other tests.
fn alone() -> MutexGuard<'static, ()> {
    static STARTING: Mutex<()> = Mutex::new(());
    STARTING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn walk_through(engine: &str, flags: &str) {
    let here = Machine::new();
    let model = here.real_engine(engine);

    let starting = alone();
    let task = here.add(format!("--command {engine} {flags}"), "!touch ran-first");
    let conversation = wait_for_answer(&task, "Heard: !touch ran-first")["history"]["sessionId"].take();
    drop(starting);
    let request = model.wait_for_prompt("ran-first");
    assert_eq!(request["model"], "chosen-model");
    assert_eq!(request["effort"] == "high", flags.contains("--effort"));
    assert!(!here.api("pty-list").ok()["sessions"][0]["command"].to_string().contains("ran-first"));

    for prompt in
        ["!touch ran-later", "/new", "exit", "ends with \\", "ends with @nobody", "ask me@RDM", "/no/such/file"]
    {
        converse(&task, prompt);
    }
    assert_eq!(task.worktree().status(), "");
    let lines = "it's \"quoted\"\n".repeat(200) + "the very end";
    task.send(&format!("A long one\n{lines}"));
    wait_for_answer(&task, "Heard: A long one");
    assert_mentions(model.wait_for_prompt("A long one")["prompt"].text(), &lines);

    confirm_on_real_engine(&here, &task, &model, engine);
    runs_a_command(&here, &task, engine != "pi");

    // Stopped before the model's first word, some engines put the prompt back into the composer.
    for (hold, next) in [("hold: silently", "Never mind"), ("hold: aloud", "Something else")] {
        task.send(hold);
        model.wait_for_prompt(hold);
        task.wait_for_state("running");
        assert_has(&task.api("interrupt").ok(), json!({"vendor": engine, "interrupted": true}));
        task.wait_for_state("idle");
        converse(&task, next);
    }

    here.rove("daemon stop --end-sessions").succeeds();
    let starting = alone();
    assert_has(&task.send("Back again"), json!({"started": true, "resumed": true}));
    let page = wait_for_answer(&task, "Heard: Back again");
    drop(starting);
    assert_eq!(page["history"]["sessionId"], conversation);
    assert_eq!(said(&page).iter().filter(|text| **text == "Heard: Something else").count(), 1);
    assert_mentions(&model.wait_for_prompt("Back again")["earlier"], "Heard: Something else");

    task.send("fail: 401");
    task.wait_for_state("error");
    assert_has(&task.collect()["activity"], json!({"detail": {"failure": "auth"}}));
}

#[track_caller]
fn converse(task: &Task, prompt: &str) {
    assert_has(&task.send(prompt), json!({"delivered": true}));
    wait_for_answer(task, &format!("Heard: {}", prompt.trim()));
}

fn runs_a_command(here: &Machine, task: &Task, asks_first: bool) {
    task.send("run: touch approved");
    if asks_first {
        task.wait_for_state("permission_needed");
        task.api("send --prompt 'Never mind'").fails("AWAITING_PERMISSION");
        assert!(!task.worktree().has("approved"));
        let mut person = Terminal::open(here.rove(format!("attach {task}")));
        // A menu may ignore keys for a moment after it appears, and gives no sign when that is over.
        wait::until("the menu takes the key", || {
            person.press("\r");
            task.collect()["activity"]["state"] != "permission_needed"
        });
    }
    let page = wait_for_answer(task, "Done.");
    assert!(task.worktree().has("approved"));

    let messages = page["history"]["messages"].items();
    let blocks: Value = messages.iter().flat_map(|message| message["blocks"].items()).cloned().collect();
    let call = blocks.row("type", "tool_call");
    assert_mentions(&call["input"], "touch approved");
    assert_has(blocks.row("type", "tool_result"), json!({"callId": call["callId"], "isError": false}));
}
