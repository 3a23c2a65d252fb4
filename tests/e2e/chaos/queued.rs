//! Tasks that land through the queue of a branch that nothing else moves.

use rove_tests::*;

use super::caller::Caller;
use super::ledger::Entry;
use super::{ALIASES, World, machine_of};

const BRANCH: &str = "queued";
/// Where the branch is checked out, from the first machine's home.
const CHECKOUT: &str = "queued";
const CHECK: &str = "! ls | grep ^bad-\n";
const MOST_OPEN: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Queued {
    entry: Entry,
    /// The one file that its landing adds.
    file: String,
    /// The file of the task that it has waited for, which its own file names if its base had it.
    after: Option<String>,
    has_engine: bool,
    is_bad_at_first: bool,
    is_squashed: bool,
}

pub(super) fn prepare(machines: &[Machine; 3]) {
    let tree = machines[0].checkout(CHECKOUT);
    machines[0].repo().git(format!("worktree add --quiet -b {BRANCH} {tree}"));
    tree.commit(".rove/check.sh", CHECK);
    // The other callers' engines cannot sleep, and would hold all the slots that a small machine has by default.
    machines.iter().for_each(|machine| machine.set("engine.maxLiveSessions", "100"));
}

/// An agent's own git fails on a full disk too, so it tries until `is_done` holds.
fn commit_until(is_done: &str, change: &str) -> String {
    format!("until {is_done}; do {change} && git add . && git commit --quiet -m Work || sleep 0.2; done")
}

/// Deletes the caller's tasks that have landed, and adds one unless too many are open.
pub(super) fn add(caller: &mut Caller, verb: &str, own: &mut Vec<Queued>) {
    own.iter_mut().filter(|task| !task.entry.is_deleted).for_each(|task| drop(task.delete_if_landed(caller)));
    let open: Vec<_> = own.iter().filter(|task| !task.entry.is_deleted).collect();
    if open.len() >= MOST_OPEN {
        return caller.world.count("queued: no room for another");
    }
    let (title, file) = (caller.word(), caller.word());
    let task = Queued {
        entry: Entry { title, ..Entry::default() },
        file,
        is_squashed: caller.dice.u8(..3) == 0,
        ..Queued::default()
    };
    let after = caller.dice.choice(open).filter(|_| caller.dice.bool());
    let task = if verb == "add --queue" { task.add(caller, after) } else { task.enqueue(caller) };
    own.extend(task);
}

impl Queued {
    fn strategy(&self) -> &str {
        if self.is_squashed { "--strategy squash" } else { "" }
    }

    fn add(mut self, caller: &mut Caller, after: Option<&Self>) -> Option<Self> {
        (self.has_engine, self.is_bad_at_first) = (true, caller.dice.u8(..4) == 0);
        self.after = after.map(|after| after.file.clone());
        let (file, seen) = (&self.file, self.after.as_deref().unwrap_or(".rove"));
        let bad = if self.is_bad_at_first { format!("&& touch bad-{file}") } else { String::new() };
        let work = commit_until(&format!("git cat-file -e HEAD:{file}"), &format!("ls -d {seen} >{file} {bad}"));
        let mend = commit_until(&format!("! git ls-tree HEAD | grep bad-{file}"), &format!("rm -f bad-{file}"));
        // An engine that a fault has kept from starting is told to go on, and still has its work to do.
        let mend = format!(r#"case "$PROMPT" in *could\ not\ land*) {mend};; *) {work};; esac"#);
        let line = format!(
            "add --repo . --queue --land --base-branch {BRANCH} --machine {} --title {} {} {} --command {} --prompt {}",
            ALIASES.get(caller.dice.usize(..5)).unwrap_or(&"auto"),
            self.entry.title,
            self.strategy(),
            after.map(|after| format!("--after {}", after.entry.id)).unwrap_or_default(),
            quote("scripted-engine insistent"),
            quote(format!("Write {file}\nrun: {work}\nmend: {mend}")),
        );
        let output = caller.change("add --queue", line);
        self.entry.id = (output.exit == Some(0)).then(|| output.json()["taskId"].text().to_owned())?;
        Some(self)
    }

    fn enqueue(mut self, caller: &mut Caller) -> Option<Self> {
        self.entry.machine = caller.dice.usize(..3);
        let place = if self.entry.machine > 0 {
            format!("--machine {} --engine-there --carry", ALIASES[self.entry.machine])
        } else {
            "".into()
        };
        let line = format!("add --repo . --worktree-only --base-branch {BRANCH} {place} --title {}", self.entry.title);
        let output = caller.change("add to be queued", line);
        let reply = if output.exit == Some(0) { output.json() } else { output.error() };
        self.entry.id = reply["taskId"].as_str()?.to_owned();
        let file = (output.exit == Some(0)).then(|| caller.commit(&self.entry)).flatten();
        let line = format!("land --queue --task-id {} {}", self.entry.id, self.strategy());
        // A task that is refused must not land, which the count of the branch's commits shows.
        match file.filter(|_| caller.change("land --queue", line).exit == Some(0)) {
            Some(file) => self.file = file,
            None => {
                self.file.clear();
                caller.delete(&mut self.entry);
            }
        }
        Some(self)
    }

    fn delete_if_landed(&mut self, caller: &mut Caller) -> Result<(), String> {
        let record = caller.record(&self.entry);
        if record["job"]["phase"] != "landed" {
            return Err(format!("{self:?} has not landed: {}", record["job"]));
        }
        self.entry.machine = machine_of(&record);
        self.entry.released.extend(self.entry.engines(caller.world));
        caller.delete(&mut self.entry);
        Ok(())
    }

    fn audit(&self, world: &World, landings: &[(&str, usize)]) {
        let own: Vec<_> = landings.iter().filter(|(files, _)| files.contains(&self.file)).collect();
        assert_eq!(own, [&(self.file.as_str(), if self.is_squashed { 1 } else { 2 })], "{self:?}");
        if let Some(after) = &self.after {
            assert_eq!(world.git(0, &format!("show {BRANCH}:{}", self.file)), *after, "{self:?}");
        }
        let heard = |words: &str| self.entry.times_heard(world, words);
        let counts = [self.entry.engines(world).len(), heard(&format!("Write {}", self.file)), heard("could not land")];
        let expected = [self.has_engine, self.has_engine, self.is_bad_at_first].map(usize::from);
        assert_eq!(counts, expected, "starts, first prompts and returns of {self:?}");

        let traits = [
            ("landed", true),
            ("started", self.has_engine),
            ("landed from another machine", self.entry.machine > 0),
            ("waited for another", self.after.is_some()),
            ("sent back", self.is_bad_at_first),
            ("squashed", self.is_squashed),
        ];
        traits.iter().filter(|(_, has)| *has).for_each(|(what, _)| world.count(format!("queued: {what}")));
    }
}

/// Checks that each task has started once and landed once, and that the branch was never red. Returns their entries.
pub(super) fn balance(world: &World, mut tasks: Vec<Queued>) -> Vec<Entry> {
    let mut caller = Caller::new(world, "queues".into(), fastrand::Rng::with_seed(0));
    for task in tasks.iter_mut().filter(|task| !task.entry.is_deleted) {
        wait::until_ok(|| task.delete_if_landed(&mut caller));
    }
    wait::until_has(|| caller.settled("land-queue").ok(), json!({"queues": []}));
    wait::until_has(|| caller.settled("work-queue").ok(), json!({"queues": []}));
    wait::until("the entries' refs have gone", || world.git(0, "for-each-ref refs/rove/landing").is_empty());

    let log = world.git(0, &format!("log --first-parent -m --format=@%P --name-only main..{BRANCH}"));
    let commits = log.split('@').filter_map(|commit| commit.split_once('\n'));
    let landings = commits.map(|(parents, files)| (files.trim(), parents.split(' ').count()));
    let landings: Vec<_> = landings.filter(|(files, _)| *files != ".rove/check.sh").collect();
    let queued = || tasks.iter().filter(|task| !task.file.is_empty());
    queued().for_each(|task| task.audit(world, &landings));
    assert_eq!(landings.len(), queued().count(), "{landings:?}");

    let (here, tree) = (world.here(), world.here().checkout(CHECKOUT));
    assert_eq!((tree.status(), tree.git("branch --show-current")), (String::new(), BRANCH.to_owned()));
    let tips = world.git(0, &format!("reflog --format=%H {BRANCH}"));
    // The oldest is the commit that the branch was cut from, which has no check yet.
    for tip in tips.lines().rev().skip(1) {
        tree.git(format!("checkout --quiet --detach {tip}"));
        here.command("sh").args([".rove/check.sh"]).cwd(&tree.path).succeeds();
        world.count("queued: tips that pass the check");
    }
    here.repo().git(format!("worktree remove {tree}"));
    here.repo().git(format!("branch --quiet --delete --force {BRANCH}"));
    (0..3).for_each(|machine| remove_check_worktree(world, machine));
    tasks.into_iter().map(|task| task.entry).collect()
}

/// A machine that has run a check keeps one worktree for the next.
fn remove_check_worktree(world: &World, machine: usize) {
    let listed = world.git(machine, "worktree list --porcelain");
    let mut paths = listed.lines().filter_map(|line| line.strip_prefix("worktree "));
    if let Some(path) = paths.find(|path| path.ends_with("/rove-check")) {
        world.git(machine, &format!("worktree remove --force {}", quote(path)));
    }
}
