//! Ten times as much of a thing: the time of the call that goes over all of it, and the daemons' memory.

use rove_tests::*;

use crate::usage::{daemons, private_mb};
use crate::{Row, Target, race};

const TASKS_A_REPO: usize = 100;
const MOST: f64 = 12.0;

pub(crate) fn rows() -> Vec<Row> {
    [
        tenfold("tasks", 200, "list", tasks),
        tenfold("sessions", 20, "pty-list", sessions),
        tenfold("machines", 5, "machines", machines),
        tenfold("events", 1_000, "events", events),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// `fill` returns the other machines that it has made.
fn tenfold(things: &str, few: usize, verb: &str, fill: fn(&Machine, usize) -> Vec<Machine>) -> [Row; 2] {
    let sides = [few * 10, few].map(|count| {
        let here = Machine::new();
        let others = fill(&here, count);
        (here, others)
    });
    let times = race(sides.each_ref().map(|(here, _)| here.api(verb)));
    // The executable's pages are shared with every other daemon of the run, so they would only blur this.
    let memory = sides.each_ref().map(|(here, _)| private_mb(&daemons(here)));
    let case = format!("{} {things}", few * 10);
    [
        Row::timed(format!("`{verb}`, {case}"), "With a tenth as many", times, MOST),
        Row::new(format!("Memory, {case}"), "With a tenth as many", memory, "MB", Target::Ratio(MOST)),
    ]
}

pub(crate) fn tasks(here: &Machine, count: usize) -> Vec<Machine> {
    for number in 0..count / TASKS_A_REPO {
        let repo = here.new_repo(&format!("app{number}"), "");
        (0..TASKS_A_REPO).for_each(|_| drop(here.api(format!("add --repo {repo} --worktree-only")).ok()));
    }
    Vec::new()
}

fn sessions(here: &Machine, count: usize) -> Vec<Machine> {
    (0..count / 10).for_each(|_| drop(here.round("--count 10", "Say hello")));
    Vec::new()
}

fn machines(here: &Machine, count: usize) -> Vec<Machine> {
    (0..count).map(|number| here.link_by_pipe(&format!("n{number}"))).collect()
}

fn events(here: &Machine, count: usize) -> Vec<Machine> {
    let task = here.bare_task("Busy");
    (0..count).for_each(|number| drop(task.api("update").flag("title", number).ok()));
    Vec::new()
}
