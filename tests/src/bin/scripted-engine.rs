//! A stand-in for a coding agent: `scripted-engine QUIRK[,QUIRK…] [FIRST PROMPT]`.
//!
//! It has a composer, reports its turns with `rove api engine-report`, does what [`rove_tests::script`] describes, and
//! writes down every launch, paste, key and prompt. Each quirk copies a habit of some real engine:
//!
//! - `plain`: none.
//! - `silent`: reports nothing.
//! - `slow-start`: takes five seconds to start, and throws away what was typed meanwhile.
//! - `no-paste-mode`: never asks for bracketed paste.
//! - `misses-enter`: ignores the first Enter after each paste.
//! - `deaf`: ignores every Enter.
//! - `insistent`: repeats a report until Rove has taken it, which stands in for hooks whose events are kept.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rove_tests::script::{self, Step};
use rustix::termios::{self, OptionalActions, OutputModes, QueueSelector};
use serde_json::{Map, Value, json};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

struct Engine {
    quirks: String,
    diary: File,
    mends: Vec<String>,
}

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let variable = |name| std::env::var(name).map_err(|_| io::Error::other(format!("{name} is not set")));
    let diary = script::diary_path(Path::new(&variable("HOME")?), &variable("ROVE_TASK_ID")?);
    let diary = File::options().create(true).append(true).open(diary)?;
    let mut engine = Engine { quirks: args.first().cloned().unwrap_or_default(), diary, mends: Vec::new() };

    let env: Map<_, _> = std::env::vars().map(|(name, value)| (name, value.into())).collect();
    let cwd = std::env::current_dir()?;
    engine.note(json!({"event": "start", "pid": std::process::id(), "cwd": cwd, "args": args, "env": env}))?;
    engine.take_terminal()?;
    match args.iter().skip(1).next_back() {
        Some(prompt) => engine.turn(prompt)?,
        None => engine.report("session-start", &[])?,
    }
    engine.note(json!({"event": "ready"}))?;
    engine.compose()
}

impl Engine {
    fn has(&self, quirk: &str) -> bool {
        self.quirks.split(',').any(|given| given == quirk)
    }

    fn note(&mut self, entry: Value) -> io::Result<()> {
        self.diary.write_all(format!("{entry}\n").as_bytes())
    }

    fn report(&self, kind: &str, flags: &[&str]) -> io::Result<()> {
        let mut report = Command::new("rove");
        report.args(["api", "engine-report", "--kind", kind]).args(flags);
        if self.has("insistent") {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            report.arg(format!("--idempotency-key=report-{}-{}", std::process::id(), now.as_nanos()));
        }
        while !self.has("silent") && !report.output()?.status.success() && self.has("insistent") {
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    fn take_terminal(&self) -> io::Result<()> {
        if self.has("slow-start") {
            std::thread::sleep(Duration::from_secs(5));
            termios::tcflush(io::stdin(), QueueSelector::IFlush)?;
        }
        let mut modes = termios::tcgetattr(io::stdin())?;
        modes.make_raw();
        modes.output_modes |= OutputModes::OPOST | OutputModes::ONLCR;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        if !self.has("no-paste-mode") {
            show("\x1b[?2004h")?;
        }
        show("\x1b]0;Scripted\x07\x1b[1mscripted engine\x1b[0m is ready\n")
    }

    /// Reads keys and pastes until the terminal closes.
    fn compose(&mut self) -> io::Result<()> {
        let mut draft = Vec::new();
        let mut paste_from = None;
        let mut just_pasted = false;
        for byte in io::stdin().lock().bytes() {
            let byte = byte?;
            if byte == b'\r' && paste_from.is_none() {
                self.note(json!({"event": "enter"}))?;
                let missed = std::mem::take(&mut just_pasted) && self.has("misses-enter");
                if !missed && !self.has("deaf") && !draft.is_empty() {
                    self.turn(&String::from_utf8_lossy(&std::mem::take(&mut draft)))?;
                }
                continue;
            }
            draft.push(byte);
            match paste_from {
                Some(from) if draft.ends_with(PASTE_END) => {
                    draft.truncate(draft.len() - PASTE_END.len());
                    self.note(json!({"event": "paste"}))?;
                    show(&String::from_utf8_lossy(&draft[draft.len().saturating_sub(200).max(from)..]))?;
                    (paste_from, just_pasted) = (None, true);
                }
                Some(_) => {}
                None if draft.ends_with(PASTE_START) => {
                    draft.truncate(draft.len() - PASTE_START.len());
                    paste_from = Some(draft.len());
                }
                None if (1..PASTE_START.len()).any(|length| draft.ends_with(&PASTE_START[..length])) => {}
                None => {
                    self.note(json!({"event": "key", "byte": byte}))?;
                    show(&String::from_utf8_lossy(&[byte]))?;
                }
            }
        }
        Ok(())
    }

    fn turn(&mut self, prompt: &str) -> io::Result<()> {
        self.report("turn-start", &[])?;
        self.note(json!({"event": "prompt", "text": prompt}))?;
        show(&format!("\nheard: {:.60}\n", prompt.lines().next().unwrap_or_default()))?;
        self.mends.extend(script::mends(prompt).map(String::from));
        let is_from_queue = prompt.contains("[ROVE QUEUE]");
        for command in self.mends.clone().iter().filter(|_| is_from_queue) {
            self.run(command, prompt)?;
        }
        // A new conversation is told its first prompt again, whose steps are not meant to be repeated.
        for step in script::steps(prompt).filter(|_| !is_from_queue) {
            match step {
                Step::Run(command) => self.run(command, prompt)?,
                Step::Ask(command) => {
                    show(&format!("Run {command}?\n> approve\n  exit\n"))?;
                    return self.report("awaiting-input", &[]);
                }
                Step::Hold => return Ok(()),
                Step::Fail(status) => {
                    let detail = json!({"note": format!("the model answered {status}")});
                    return self.report("turn-failed", &["--detail", &detail.to_string()]);
                }
                Step::Exit(code) => {
                    show("goodbye\n")?;
                    std::process::exit(code.into());
                }
            }
        }
        self.report("turn-complete", &[])?;
        self.note(json!({"event": "turn-ended"}))
    }

    fn run(&mut self, command: &str, prompt: &str) -> io::Result<()> {
        let prompt = format!("{prompt:.20000}").replace('\0', "");
        let output = Command::new("sh").args(["-c", command]).env("PROMPT", prompt).stdin(Stdio::null()).output()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        show(&format!("{stdout}{stderr}"))?;
        self.note(json!({"event": "ran", "exit": output.status.code(), "stdout": stdout, "stderr": stderr}))
    }
}

fn show(text: &str) -> io::Result<()> {
    let mut screen = io::stdout();
    screen.write_all(text.as_bytes())?;
    screen.flush()
}
