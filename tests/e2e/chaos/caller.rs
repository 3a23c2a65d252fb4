//! One caller. It has tasks of its own, repeats each call under its key until the outcome is known, and notes that.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rove_tests::*;

use super::ledger::Entry;
use super::queued::{self, Queued};
use super::{ALIASES, World, machine_of};

const VERBS: [&str; 11] =
    ["add", "round", "send", "queue", "update", "land", "move", "delete", "race", "add --queue", "land --queue"];
const MOST_TASKS: usize = 4;
const PASSING: [&str; 5] = ["MACHINE_UNREACHABLE", "BAD_DAEMON", "DAEMON_UNREACHABLE", "RPC_TIMEOUT", "TASK_MOVING"];
/// An engine's report is lost if its daemons are down for long, and its queue then waits for the next.
const REPORT_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Caller<'a> {
    pub world: &'a World,
    name: String,
    calls: u32,
    pub dice: fastrand::Rng,
    nudged: Instant,
}

pub(super) fn run(world: &World, number: u64, dice: fastrand::Rng) -> (Vec<Entry>, Vec<Queued>) {
    let (mut caller, mut ledger) = (Caller::new(world, format!("c{number}"), dice), Vec::<Entry>::new());
    let unproven =
        || VERBS.into_iter().find(|verb| !world.tally.lock().unwrap().contains_key(&format!("done: {verb}")));
    let (mut calm_since, mut queued) = (None, Vec::new());
    while !world.has_failed.load(Ordering::Relaxed) {
        let live: Vec<_> = (0..ledger.len()).filter(|index| !ledger[*index].is_deleted).collect();
        let verb = match (world.is_calm.load(Ordering::Relaxed), unproven()) {
            (true, None) => break,
            (true, Some(verb)) => {
                assert!(calm_since.get_or_insert_with(Instant::now).elapsed() < wait::DEADLINE, "no {verb} succeeds");
                verb
            }
            // These come more often, so that several are under way at once and can wait for one another.
            (false, _) if caller.dice.u8(..4) == 0 => "add --queue",
            (false, _) => VERBS[caller.dice.usize(..VERBS.len())],
        };
        match (verb, caller.dice.choice(&live).map(|index| &mut ledger[*index])) {
            ("add --queue" | "land --queue", _) => queued::add(&mut caller, verb, &mut queued),
            ("add" | "round", Some(entry)) if live.len() >= MOST_TASKS => caller.end(entry, "delete"),
            ("add" | "round", _) | (_, None) => ledger.extend(caller.add(verb == "round")),
            ("send" | "queue", Some(entry)) => caller.send(entry, verb),
            ("update", Some(entry)) => caller.update(entry),
            (_, Some(entry)) => caller.end(entry, verb),
        }
    }
    (ledger, queued)
}

impl<'a> Caller<'a> {
    pub(super) fn new(world: &'a World, name: String, dice: fastrand::Rng) -> Self {
        Self { world, name, calls: 0, dice, nudged: Instant::now() }
    }

    /// A word that is no part of any other.
    pub(super) fn word(&mut self) -> String {
        self.calls += 1;
        format!("{}n{}x", self.name, self.calls)
    }

    pub(super) fn settled(&self, line: &str) -> Output {
        wait::until_ok(|| {
            let output = self.world.here().api(line).output();
            let said = format!("{}{}", output.stdout, output.stderr);
            if output.exit == Some(0) || !PASSING.iter().any(|code| said.contains(&format!("\"{code}\""))) {
                return Ok(output);
            }
            self.world.count("calls repeated");
            Err(output.to_string())
        })
    }

    pub(super) fn change(&mut self, verb: &str, line: String) -> Output {
        let line = format!("{line} --idempotency-key {}", self.word());
        let output = self.settled(&line);
        if output.exit != Some(0) {
            let reply = if output.exit == Some(3) { output.json() } else { output.error() };
            // A round has its errors in `failures`, and a `delete` that has failed has its own code.
            let error = reply.pointer("/failures/0/error").unwrap_or(&reply);
            println!("{line}: {:.600}", error.to_string());
            self.world.count(format!("refused: {verb}, {}", error["code"].text()));
            return output;
        }
        self.world.count(format!("done: {verb}"));
        // As if the answer had been lost.
        if verb != "move" && self.dice.u8(..4) == 0 {
            // After a `land`, a repeat also tidies a machine that the first call could not reach.
            let gist = |mut reply: Value| {
                // This names the machines that are silent at the time of each call.
                reply.as_object_mut().unwrap().remove("unreachableMachines");
                if verb == "land" { reply["commit"].take() } else { reply }
            };
            assert_eq!(gist(self.settled(&line).ok()), gist(output.json()), "a repeat of {line}");
        }
        output
    }

    pub(super) fn record(&self, entry: &Entry) -> Value {
        self.settled(&format!("get-task --task-id {}", entry.id)).ok()["task"].take()
    }

    fn add(&mut self, is_round: bool) -> Vec<Entry> {
        let (title, prompt, machine) = (self.word(), self.word(), self.dice.usize(..4));
        let place = match ALIASES.get(machine).copied().unwrap_or("auto") {
            "auto" if is_round => "--machine auto".to_owned(),
            "local" | "auto" => String::new(),
            far => format!("--machine {far} --engine-there"),
        };
        let (verb, count) = if is_round { ("round", "--count 2") } else { ("add", "") };
        let output = self.change(verb, format!("add --repo . {place} {count} --title {title} --prompt {prompt}"));

        let reply = if output.stdout.is_empty() { output.error() } else { output.json() };
        let made: Vec<_> = match reply.get("tasks") {
            None => vec![(&reply, output.exit == Some(0))],
            Some(tasks) => {
                let failures = reply["failures"].items().iter().map(|row| (row, false));
                tasks.items().iter().map(|row| (row, true)).chain(failures).collect()
            }
        };
        let entry = |(row, is_prompted): (&Value, bool)| {
            let entry = Entry { id: row["taskId"].as_str()?.into(), ..Entry::default() };
            let record = self.record(&entry);
            let (title, prompts) = (record["title"].text().into(), vec![(prompt.clone(), Some(is_prompted))]);
            Some(Entry { title, prompts, machine: machine_of(&record), ..entry })
        };
        made.into_iter().filter_map(entry).collect()
    }

    fn send(&mut self, entry: &mut Entry, verb: &str) {
        let (prompt, queue) = (self.word(), if verb == "queue" { "--queue" } else { "" });
        let output = self.change(verb, format!("send --task-id {} {queue} --prompt {prompt}", entry.id));
        let is_known = !output.stderr.contains("\"outcome\"");
        entry.prompts.push((prompt, is_known.then_some(output.exit == Some(0))));
    }

    fn update(&mut self, entry: &mut Entry) {
        let title = self.word();
        if self.change("update", format!("update --task-id {} --title {title}", entry.id)).exit == Some(0) {
            entry.title = title;
        }
        assert_eq!(self.record(entry)["title"], entry.title);
    }

    /// Whether the engine has had all its prompts. If not, it may need the end of a turn to be reported.
    pub(super) fn is_quiet(&mut self, entry: &Entry) -> bool {
        let is_quiet = entry.has_heard_all(self.world);
        if !is_quiet && self.nudged.elapsed() > REPORT_TIMEOUT {
            for kind in ["turn-start", "turn-complete"] {
                self.settled(&format!("engine-report --task-id {} --tab tab-1 --kind {kind}", entry.id));
            }
            self.nudged = Instant::now();
        }
        is_quiet
    }

    /// The verbs that end an engine, which could otherwise be just before it notes a prompt.
    fn end(&mut self, entry: &mut Entry, verb: &str) {
        match verb {
            _ if !self.is_quiet(entry) => self.update(entry),
            "move" => self.relocate(entry),
            "land" => self.land(entry),
            "race" => super::race::run(self, entry),
            _ => self.delete(entry),
        }
    }

    fn relocate(&mut self, entry: &mut Entry) {
        let (to, before) = ((entry.machine + self.dice.usize(1..3)) % 3, self.record(entry));
        let engine = entry.release_engine(self.world);
        if self.change("move", format!("move --task-id {} --to {}", entry.id, ALIASES[to])).exit == Some(0) {
            entry.kept_branches.push((entry.machine, before["branch"].text().into()));
            entry.machine = to;
        }
        assert_eq!(machine_of(&self.record(entry)), entry.machine, "{entry:?}");
        if engine.is_some() {
            let back = wait::until_ok(|| entry.running_engine(self.world).ok_or(format!("no engine in {entry:?}")));
            // A move that was called off, and whose answer was lost, has been tried again.
            entry.released = entry.engines(self.world).into_iter().filter(|pid| *pid != back).collect();
        }
    }

    /// Commits a new file in the task's worktree, and returns its name.
    pub(super) fn commit(&mut self, entry: &Entry) -> Option<String> {
        let (file, record) = (self.word(), self.record(entry));
        let commit = format!("cd \"$0\" && touch {file} && git add {file} && git commit --quiet -m {file}");
        // An agent's own git fails on a full disk too, which is not what is being tested.
        let commit = self.world.command(entry.machine, "sh").args(["-c", &commit, record["worktreePath"].text()]);
        (commit.output().exit == Some(0)).then_some(file)
    }

    fn land(&mut self, entry: &mut Entry) {
        if let Some(file) = self.commit(entry) {
            entry.release_engine(self.world);
            let output = self.change("land", format!("land --task-id {} --here --delete-branch", entry.id));
            entry.landings.push((file, output.exit == Some(0)));
        }
        self.delete(entry);
    }

    pub(super) fn delete(&mut self, entry: &mut Entry) {
        entry.release_engine(self.world);
        let line = format!("delete --task-id {} --force --wait --delete-branch", entry.id);
        let reply = wait::until_ok(|| {
            let output = self.change("delete", line.clone());
            let reply = Some(&output).filter(|output| output.exit == Some(0)).map(Output::json);
            reply.filter(|it| ["removed", "not_found"].contains(&it["status"].text())).ok_or(output.to_string())
        });
        if reply["branch"]["deleted"] == false {
            println!("{line}: {reply}");
            self.world.count("branches reported as kept");
            entry.kept_branches.push((entry.machine, reply["branch"]["branch"].text().into()));
        }
        entry.is_deleted = true;
    }
}
