//! How long whole `rove` processes take, each beside the cheapest program that does a like job.
//!
//! Run with `cargo bench -p rove-tests [-- GROUP...]`. Only the ratios carry over from one machine to another.

mod calls;
mod delay;
mod fleet;
mod idle;
mod queues;
mod reading;
mod row;
mod scale;
mod soak;
mod socket;
mod team;
mod terminal;
mod tmux;
mod tui;
mod usage;
mod workspaces;

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rove_tests::*;
use row::{Row, Target};

const WARM_UP: usize = 20;
const SAMPLES: usize = 300;

type Group = (&'static str, fn() -> Vec<Row>);

const GROUPS: &[Group] = &[
    ("calls", calls::rows),
    ("socket", socket::rows),
    ("team", team::rows),
    ("delay", delay::rows),
    ("workspaces", workspaces::rows),
    ("terminal", terminal::rows),
    ("tui", tui::rows),
    ("idle", idle::rows),
    ("reading", reading::rows),
    ("fleet", fleet::rows),
    ("queues", queues::rows),
    ("scale", scale::rows),
    ("soak", soak::rows),
];

fn main() -> ExitCode {
    // `cargo test --benches` runs this too, without optimization, where the figures would mean nothing.
    if !std::env::args().any(|arg| arg == "--bench") {
        return ExitCode::SUCCESS;
    }
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let groups = GROUPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|wanted| wanted == name));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("On {cores} cores:\n\n{}", Row::HEADING);
    let rows = groups.flat_map(|(_, rows)| rows()).inspect(|row| println!("{row}"));
    ExitCode::from(u8::from(rows.filter(|row| !row.is_met()).count() > 0))
}

/// The median time of each call. They take turns, so that a change in the machine's load hits both alike.
fn race(calls: [Call; 2]) -> [Duration; 2] {
    let mut runners = calls.map(|call| (call.into_command(), Vec::new()));
    for _ in 0..WARM_UP + SAMPLES {
        for (command, times) in &mut runners {
            times.push(time(command));
        }
    }
    runners.map(|(_, mut times)| median(times.split_off(WARM_UP)))
}

fn median(mut times: Vec<Duration>) -> Duration {
    let middle = times.len() / 2;
    *times.select_nth_unstable(middle).1
}

fn time(command: &mut Command) -> Duration {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let status = command.status().expect("the program starts");
    let took = start.elapsed();
    assert!(status.success(), "{command:?} failed");
    took
}
