//! The faults. Frozen links, slow hooks and a full disk last while others come, so they overlap.

use std::sync::atomic::Ordering;
use std::time::Duration;

use rove_tests::process::{self, Signal};

use super::{World, routines};

/// Lengths, in faults.
const SHORT_SPELL: std::ops::Range<u64> = 1..4;
/// Longer than a hub takes to give a silent link up.
const LONG_SPELL: u64 = 40;

/// Returns whether there was a process to kill. The argument is a path in the test's own scratch folder.
fn kill(machine: &rove_tests::Machine, argument: &str, pick: usize) -> bool {
    let mut pids = process::with_argument(machine.home().join(argument).to_str().unwrap());
    pids.sort_unstable();
    pids.get(pick % pids.len().max(1)).map(|&pid| process::signal(pid, Signal::KILL)).is_some()
}

/// Only faults that hit something count. Returns how many were tried.
pub(super) fn rain(world: &World, faults: u64, mut dice: fastrand::Rng) -> u64 {
    let (mut dealt, mut step) = (0, 0);
    let (mut frozen_until, mut full_until, mut slow_until) = ([None; 3], None, None);
    while dealt < faults && !world.has_failed.load(Ordering::Relaxed) {
        // The pace of the faults, and no wait for anything.
        std::thread::sleep(Duration::from_millis(dice.u64(20..500)));
        step += 1;
        for (frozen_until, machine) in frozen_until.iter_mut().zip(&world.machines) {
            if frozen_until.take_if(|until| *until <= step).is_some() {
                machine.sshd().come_back();
            }
        }
        if full_until.take_if(|until| *until <= step).is_some() {
            world.disk.make_room();
        }
        if slow_until.take_if(|until| *until <= step).is_some() {
            std::fs::remove_file(world.slow_hooks()).unwrap();
        }
        routines::set_clocks(world, step);

        let (any, far, pick) = (dice.usize(0..3), dice.usize(1..3), dice.usize(..));
        let (until, is_long) = (step + dice.u64(SHORT_SPELL), dice.u8(..25) == 0);
        let fault = match dice.u8(..22) {
            0..3 => kill(world.here(), ".rove/bin/rove-hub", pick).then_some("hub killed"),
            // Engines report through the hub of their own machine.
            3 => kill(&world.machines[far], ".rove/bin/rove-hub", pick).then_some("hub killed"),
            4..11 => kill(&world.machines[any], ".rove/bin/rove-node", pick).then_some("node killed"),
            11..14 => kill(world.here(), "ssh/config", pick).then_some("ssh killed"),
            14..17 => frozen_until[far].is_none().then(|| {
                world.machines[far].sshd().freeze();
                frozen_until[far] = Some(if is_long { step + LONG_SPELL } else { until });
                if is_long { "link frozen for long" } else { "link frozen" }
            }),
            17..19 => slow_until.is_none().then(|| {
                std::fs::write(world.slow_hooks(), "").unwrap();
                slow_until = Some(until + SHORT_SPELL.end);
                "hooks slowed"
            }),
            _ => full_until.is_none().then(|| {
                world.disk.fill();
                full_until = Some(until);
                "disk filled"
            }),
        };
        if let Some(fault) = fault {
            world.count(format!("fault: {fault}"));
            dealt += 1;
        }
    }
    world.machines[1..].iter().for_each(|far| far.sshd().come_back());
    world.disk.make_room();
    if slow_until.is_some() {
        std::fs::remove_file(world.slow_hooks()).unwrap();
    }
    step
}
