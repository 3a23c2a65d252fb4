//! How a prompt tells the scripted engine, or the mock model behind a real engine, what to do.
//!
//! A line of the form `word: argument` is a step; all other text is ignored.

use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    /// `run: COMMAND` runs a shell command.
    Run(&'a str),
    /// `ask: COMMAND` stops at an approval menu.
    Ask(&'a str),
    /// `hold:` leaves the turn running.
    Hold,
    /// `fail: STATUS` fails the turn, as that HTTP status from the model would.
    Fail(u16),
    /// `exit: CODE` ends the scripted engine.
    Exit(u8),
}

pub fn steps(prompt: &str) -> impl Iterator<Item = Step<'_>> {
    prompt.lines().filter_map(|line| {
        let (word, argument) = line.split_once(':')?;
        let argument = argument.trim();
        match word.trim() {
            "run" => Some(Step::Run(argument)),
            "ask" => Some(Step::Ask(argument)),
            "hold" => Some(Step::Hold),
            "fail" => argument.parse().ok().map(Step::Fail),
            "exit" => argument.parse().ok().map(Step::Exit),
            _ => None,
        }
    })
}

/// The commands of `mend: COMMAND` lines. An engine runs them each time that a queue prompts it later, with that
/// prompt in `$PROMPT`. The mock model runs only the first, and keeps only the prompt's letters and digits.
pub fn mends(prompt: &str) -> impl Iterator<Item = &str> {
    prompt.lines().filter_map(|line| line.strip_prefix("mend:"))
}

/// A prompt that makes any test engine write `file` and commit it.
pub fn commit(file: &str) -> String {
    format!("Write {file}\nrun: echo hello > {file} && git add {file} && git commit --quiet -m 'Write {file}'")
}

/// Where a task's scripted engine records what happened to it, one JSON object a line.
pub fn diary_path(home: &Path, task_id: &str) -> PathBuf {
    home.join(format!(".diary-{task_id}.jsonl"))
}

/// A command with which a sandboxed task reports on its latest prompt.
pub fn report(outcome: &str, summary: &str) -> String {
    let delivery = "$(rove api deliveries --task-id $ROVE_TASK_ID --limit 1 | grep -o 'd-[0-9]*' | head -n 1)";
    format!("rove api report --delivery {delivery} --outcome {outcome} --summary {}", crate::quote(summary))
}

/// A command that asks the model for one reply, as an engine in a sandbox would. The mock counts 10 tokens in and 5 out.
pub fn ask_model() -> &'static str {
    r#"curl -sS "$ANTHROPIC_BASE_URL/v1/messages" -d "{\"model\": \"$ROVE_MODEL\"}""#
}
