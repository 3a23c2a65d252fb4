//! The two queues: landing against the check that it has to run, and waiting tasks against plain ones.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use rove_tests::*;

use crate::{Row, median, race, scale, time};

const CHECK: &str = "sleep 2\n[ ! -e bad ]\n";
const BATCH: usize = 24;
/// The search takes more rounds for some places than for others.
const BAD_PLACES: [usize; 5] = [0, 5, 11, 16, 23];
const STARTS: usize = 31;
const WAITING: usize = 1_000;
const SHORT_QUEUES: usize = 5;

pub(crate) fn rows() -> Vec<Row> {
    [land_clean(), land_with_one_bad()].into_iter().chain(freed_slot()).chain(long_queue()).collect()
}

fn machine_with_check() -> Machine {
    let here = Machine::new();
    here.repo().commit(".rove/check.sh", CHECK);
    here
}

/// The time until every task of a batch has landed or been blamed, and the time of one check.
fn land_batch(here: &Machine, bad: Option<usize>) -> [Duration; 2] {
    let task = |place| {
        let task = here.bare_task(&format!("Change {place}"));
        task.worktree().commit(if Some(place) == bad { "bad" } else { &task.id }, "changed\n");
        task
    };
    let ids = |tasks: &[Task]| tasks.iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(",");
    let mut tasks: Vec<_> = (0..BATCH).map(task).collect();
    let land = here.api("land --queue").flag("task-ids", ids(&tasks));
    let bad = bad.map(|place| tasks.remove(place));

    let start = Instant::now();
    land.succeeds();
    here.api("watch --until landed --every --timeout 60000").flag("task-ids", ids(&tasks)).succeeds();
    bad.iter().for_each(|bad| drop(wait::until_has(|| bad.record(), json!({"job": {"phase": "stuck"}}))));
    let took = start.elapsed();

    bad.iter().for_each(|bad| drop(bad.api("delete --force --wait").ok()));
    wait::until_has(|| here.api("land-queue").ok(), json!({"queues": []}));
    [took, time(&mut here.command("sh").args([".rove/check.sh"]).into_command())]
}

fn medians<const SIDES: usize>(samples: Vec<[Duration; SIDES]>) -> [Duration; SIDES] {
    std::array::from_fn(|side| median(samples.iter().map(|sample| sample[side]).collect()))
}

fn land_clean() -> Row {
    let here = machine_with_check();
    let times = medians(BAD_PLACES.map(|_| land_batch(&here, None)).into());
    Row::timed(format!("`land --queue` of {BATCH} clean tasks"), "one check of 2 s", times, 1.75)
}

fn land_with_one_bad() -> Row {
    let here = machine_with_check();
    let others = ["b", "c"].map(|alias| here.link_by_pipe(alias));
    others.iter().for_each(|far| drop(far.rove("add .").succeeds()));
    let slowest = BAD_PLACES.map(|place| land_batch(&here, Some(place))).into_iter().max().expect("there are places");
    Row::timed("The same with one bad task, on three machines, at worst", "one check of 2 s", slowest, 6.0)
}

/// An engine makes its diary first of all, so no polling is part of the figure.
fn started_after(here: &Machine, task: &Task, start: SystemTime) -> Duration {
    task.prompts(1);
    let made = fs::metadata(script::diary_path(here.home(), &task.id)).and_then(|diary| diary.created());
    made.expect("the file system knows when a file was made").duration_since(start).expect("the clock runs forwards")
}

/// Adds a task that has to wait, since the only slot is taken.
fn add_waiting(here: &Machine) -> Task {
    let task = here.add("--queue", "hold:");
    let is_full = || task.record()["job"]["reason"].as_str().is_some_and(|reason| reason.contains("no free slot"));
    wait::until("the task waits for a slot", is_full);
    task
}

fn freed_slot() -> [Row; 2] {
    let here = Machine::new();
    here.rove("config unset engine.cgroup").succeeds();
    here.set("engine.maxLiveSessions", "1");
    let sample = |_| {
        let (add, start) = (here.api("add --repo .").prompt("hold:"), SystemTime::now());
        let added = add.ok();
        let (whole, holder) = (start.elapsed().expect("the clock runs forwards"), here.task(&added));
        let plain = started_after(&here, &holder, start);

        let (next, engine) = (add_waiting(&here), holder.engine_pid());
        let start = SystemTime::now();
        process::signal(engine, process::Signal::KILL);
        let queued = started_after(&here, &next, start);
        for task in [holder, next] {
            task.api("delete --force --wait --delete-branch").ok();
        }
        [queued, whole, plain]
    };
    let [queued, whole, plain] = medians((0..STARTS).map(sample).collect());
    assert_eq!(fs::read_dir(here.home().join(".rove/cgroups")).into_iter().flatten().count(), 0, "a cgroup is left");
    [
        Row::timed("From a freed slot to the next engine's start", "a plain `add`", [queued, whole], 1.2),
        Row::timed("The same", "a plain `add`, only as far as its engine's start", [queued, plain], 2.0),
    ]
}

fn long_queue() -> [Row; 2] {
    let fill = |count| {
        let here = Machine::new();
        here.set("engine.maxLiveSessions", "1");
        here.add("", "hold:");
        let mut add = here.api("add --repo . --queue --prompt 'Fix the next test'").into_command();
        let took: Duration = (0..count).map(|_| time(&mut add)).sum();
        assert_eq!(here.api("work-queue").ok()["queues"][0]["tasks"].items().len(), count);
        (here, took)
    };
    let few = median((0..SHORT_QUEUES).map(|_| fill(WAITING / 10).1).collect());
    let (full, many) = fill(WAITING);
    let plain = Machine::new();
    scale::tasks(&plain, WAITING);
    let lists = race([full.api("list"), plain.api("list")]);
    [
        Row::timed(format!("`add --queue` of {WAITING} tasks that wait"), "With a tenth as many", [many, few], 12.0),
        Row::timed(format!("`list`, {WAITING} waiting tasks"), "`list`, as many plain tasks", lists, 1.5),
    ]
}
