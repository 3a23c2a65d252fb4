//! Three machines take verbs from several callers while faults rain on them. Afterwards the books have to balance.
//!
//! `ROVE_CHAOS_SEED` and `ROVE_CHAOS_FAULTS` choose the run. The seed fixes the faults and each caller's dice, but
//! not how the system interleaves them.

mod audit;
mod caller;
mod faults;
mod ledger;
mod queued;
mod race;
mod routines;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use rove_tests::*;

const CALLERS: u64 = 4;
const HOOKS: [&str; 5] = ["post-checkout", "reference-transaction", "pre-merge-commit", "commit-msg", "post-merge"];
const ALIASES: [&str; 3] = ["local", "b", "c"];

struct World {
    /// Under `b`. First, so that its daemons have stopped when the fleet looks for leftovers.
    disk: SmallDisk,
    machines: [Machine; 3],
    /// The faults have ended, or a thread has failed.
    is_calm: AtomicBool,
    has_failed: AtomicBool,
    tally: Mutex<BTreeMap<String, u32>>,
}

impl World {
    fn new() -> Self {
        let here = Machine::new();
        let machines = [here.clone(), here.neighbour("b"), here.neighbour("c")];
        queued::prepare(&machines);
        let disk = machines[1].small_disk(48);
        let world = Self { disk, machines, is_calm: false.into(), has_failed: false.into(), tally: Mutex::default() };
        for (index, machine) in world.machines.iter().enumerate() {
            world.command(index, "rove").arg_path("add", &machine.repo().path).succeeds();
            if index > 0 {
                here.introduce(machine, "");
                here.rove("machine add").args([machine.name()]).succeeds();
            }
        }
        for machine in 0..3 {
            let hook = format!("#!/bin/sh\n[ ! -e {} ] || sleep 0.3\n", quote(world.slow_hooks()));
            let install = r#"for name; do printf %s "$0" >"$name" && chmod +x "$name"; done"#;
            let hooks = HOOKS.map(|name| world.machines[machine].repo().path.join(".git/hooks").join(name));
            world.command(machine, "sh").args(["-c", install, &hook]).args(hooks).succeeds();
        }
        world
    }

    /// While this file exists, git's hooks take long enough for a fault to come in the middle of one.
    fn slow_hooks(&self) -> PathBuf {
        self.here().home().join("slow-hooks")
    }

    fn here(&self) -> &Machine {
        &self.machines[0]
    }

    fn command(&self, machine: usize, program: &str) -> Call {
        if machine == 1 { self.disk.command(program) } else { self.machines[machine].command(program) }
    }

    /// In the machine's repository.
    fn git(&self, machine: usize, line: &str) -> String {
        self.command(machine, "git").arg_path("-C", &self.machines[machine].repo().path).words(line).succeeds()
    }

    /// A path below a machine's home, as the test can open it.
    fn path(&self, machine: usize, below: &str) -> PathBuf {
        let path = self.machines[machine].home().join(below);
        if machine == 1 { self.disk.seen(&path) } else { path }
    }

    fn count(&self, what: impl Into<String>) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    /// Has the other threads stop if this one fails.
    fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            self.has_failed.store(true, Ordering::Relaxed);
            self.is_calm.store(true, Ordering::Relaxed);
            std::panic::resume_unwind(panic)
        })
    }
}

trait ArgPath {
    fn arg_path(self, word: &str, path: &Path) -> Self;
}

impl ArgPath for Call {
    fn arg_path(self, word: &str, path: &Path) -> Self {
        self.args([Path::new(word), path])
    }
}

/// The machine of a row of `list`, or of a reply.
fn machine_of(row: &Value) -> usize {
    ALIASES.iter().position(|alias| row["machine"] == *alias).unwrap_or(0)
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn every_change_happens_once_whatever_fails() {
    let (seed, faults) = (setting("ROVE_CHAOS_SEED", 1), setting("ROVE_CHAOS_FAULTS", 40));
    println!("ROVE_CHAOS_SEED={seed} ROVE_CHAOS_FAULTS={faults}");
    let (world, mut dice) = (&World::new(), fastrand::Rng::with_seed(seed));
    let (start, routines) = (Instant::now(), routines::Routines::start(world));
    let mut steps = 0;

    let ledgers: Vec<_> = thread::scope(|scope| {
        let start = |number| {
            let dice = dice.fork();
            scope.spawn(move || world.watch(|| caller::run(world, number, dice)))
        };
        let callers: Vec<_> = (0..CALLERS).map(start).collect();
        steps = world.watch(|| faults::rain(world, faults, dice));
        world.is_calm.store(true, Ordering::Relaxed);
        callers.into_iter().map(|caller| caller.join().expect("a caller found a fault")).collect()
    });
    routines.balance(world, steps);
    let (ledgers, queued): (Vec<_>, Vec<_>) = ledgers.into_iter().unzip();
    let queued = queued::balance(world, queued.into_iter().flatten().collect());
    audit::balance(world, ledgers.into_iter().flatten().chain(queued).collect());

    println!("{faults} faults in {:.0?}", start.elapsed());
    world.tally.lock().unwrap().iter().for_each(|(what, count)| println!("{count:6} {what}"));
}
