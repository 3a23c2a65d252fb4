//! A task, seen from both sides: through `rove api`, and through the diary that its scripted engine keeps.

use std::fmt;

use serde_json::{Value, json};

use crate::call::{Call, Output, quote};
use crate::checkout::Checkout;
use crate::json::Json;
use crate::machine::Machine;
use crate::{script, wait};

/// Displays as its id.
pub struct Task {
    pub id: String,
    caller: Machine,
    host: Machine,
}

impl Task {
    pub(crate) fn new(id: &str, caller: &Machine, host: &Machine) -> Self {
        Self { id: id.into(), caller: caller.clone(), host: host.clone() }
    }

    /// The same task, known to live on `host`. Calls are still made from where it was added.
    pub fn on(self, host: &Machine) -> Self {
        Self { host: host.clone(), ..self }
    }

    /// The task that a reply of this one names in `childTaskId`.
    #[track_caller]
    pub fn child(&self, reply: &Value) -> Self {
        Self::new(reply["childTaskId"].text(), &self.caller, &self.host)
    }

    /// A verb and its flags, aimed at this task.
    pub fn api(&self, line: impl AsRef<str>) -> Call {
        self.caller.api(line).flag("task-id", &self.id)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.api("get-task").ok()
    }

    /// The task's own fields.
    #[track_caller]
    pub fn record(&self) -> Value {
        self.get()["task"].take()
    }

    /// Its row of `collect`.
    #[track_caller]
    pub fn collect(&self) -> Value {
        self.caller.api("collect").flag("task-ids", &self.id).ok()["tasks"][0].take()
    }

    #[track_caller]
    pub fn branch(&self) -> String {
        self.record()["branch"].text().into()
    }

    #[track_caller]
    pub fn worktree(&self) -> Checkout {
        let record = self.record();
        assert_ne!(record["worktreePath"], "", "task {self} has no worktree");
        self.host.checkout(record["worktreePath"].text())
    }

    #[track_caller]
    pub fn send(&self, prompt: &str) -> Value {
        self.api("send").prompt(prompt).ok()
    }

    #[track_caller]
    pub fn report(&self, kind: &str) {
        self.api("engine-report --tab tab-1").flag("kind", kind).ok();
    }

    /// Fails its turn with this `detail`.
    #[track_caller]
    pub fn fail_with(&self, detail: Value) {
        self.api("engine-report --kind turn-failed").flag("detail", detail).ok();
    }

    #[track_caller]
    pub fn deliveries(&self) -> Value {
        self.api("deliveries").ok()["deliveries"].take()
    }

    /// Why `should-run` refuses, with these flags. `None` if it agrees.
    #[track_caller]
    pub fn hindrance(&self, flags: &str) -> Option<String> {
        let output = self.api("should-run").words(flags).output();
        let reason = output.json()["reason"].as_str().map(String::from);
        assert_eq!(output.exits(if reason.is_some() { 3 } else { 0 }).json()["run"], reason.is_none());
        reason
    }

    /// Has the task add another, and waits for that one's first turn.
    #[track_caller]
    pub fn dispatch(&self, flags: &str) -> Task {
        let worker = self.caller.task(&self.run_inside(&format!("rove api add --prompt Work {flags}")).ok());
        worker.wait_for_state("turn_complete");
        self.wait_for_state("turn_complete");
        worker
    }

    pub fn watch(&self, until: &str) -> Call {
        self.caller.api("watch").flag("task-ids", &self.id).flag("until", until)
    }

    /// Blocks in `watch`. If the state never comes, the failure shows the engine's terminal.
    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        let watch = self.watch(state).flag("timeout", (wait::DEADLINE * 3 / 4).as_millis()).output();
        assert!(watch.exit == Some(0), "{watch}\nterminal:\n{}", self.terminal_text());
    }

    #[track_caller]
    pub fn terminal_text(&self) -> String {
        let page = self.api("read-output --source terminal --limit 200").ok();
        page["terminal"]["tail"].items().iter().map(Json::text).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn wait_for_text(&self, part: &str) {
        wait::until_ok(|| {
            let text = self.terminal_text();
            text.contains(part).then_some(()).ok_or_else(|| format!("no {part:?} on the terminal:\n{text}"))
        });
    }

    #[track_caller]
    pub fn wait_for_engine_exit(&self) -> Value {
        // The PTY host knows first, and the node's record follows.
        wait::until_has(|| self.get(), json!({"tabs": [{"engineAlive": false}], "activity": {"state": "dead"}}))
    }

    /// The diary entries of one kind, oldest first.
    pub fn diary(&self, event: &str) -> Vec<Value> {
        let homes = [self.host.home().to_owned(), self.host.sandbox_of(&self.id).path.join("home")];
        let text: String =
            homes.iter().flat_map(|home| std::fs::read_to_string(script::diary_path(home, &self.id))).collect();
        // The last line may be half written.
        let entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["event"] == event).collect()
    }

    /// Waits for the `count`th diary entry of one kind, and returns it.
    #[track_caller]
    pub fn wait_for_entry(&self, event: &str, count: usize) -> Value {
        wait::until_ok(|| {
            let entries = self.diary(event);
            let seen = entries.len();
            entries.into_iter().nth(count - 1).ok_or_else(|| format!("the engine has {seen} of {count} {event:?}"))
        })
    }

    #[track_caller]
    pub fn wait_for_turns(&self, count: usize) {
        self.wait_for_entry("turn-ended", count);
    }

    /// Every prompt that the engine was given, once it has `count` of them.
    #[track_caller]
    pub fn prompts(&self, count: usize) -> Vec<String> {
        self.wait_for_entry("prompt", count);
        self.diary("prompt").iter().map(|entry| entry["text"].text().into()).collect()
    }

    /// How the engine was first started: `pid`, `cwd`, `args` and `env`.
    #[track_caller]
    pub fn launch(&self) -> Value {
        self.wait_for_entry("start", 1)
    }

    #[track_caller]
    pub fn engine_pid(&self) -> u32 {
        self.launch()["pid"].number().try_into().expect("a pid fits")
    }

    /// Has the engine run a shell command, which makes the command a true descendant of the tab.
    #[track_caller]
    pub fn run_inside(&self, command: &str) -> Output {
        let before = self.diary("ran").len();
        // By way of a file, so that the prompt stays one short line.
        let sandbox_home = Some(self.host.sandbox_of(&self.id).subfolder("home")).filter(Checkout::exists);
        let file = sandbox_home.unwrap_or(self.host.checkout("")).write(&format!("commands/{self}-{before}"), command);
        self.send(&format!("run: sh {}", quote(file)));
        let ran = self.wait_for_entry("ran", before + 1);
        Output {
            line: command.into(),
            exit: ran["exit"].as_i64().and_then(|code| code.try_into().ok()),
            stdout: ran["stdout"].text().into(),
            stderr: ran["stderr"].text().into(),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}
