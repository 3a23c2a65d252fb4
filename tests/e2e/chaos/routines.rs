//! Routines that fire throughout, on a clock that gains a minute with each fault.

use std::collections::BTreeSet;

use rove_tests::*;

use super::World;
use crate::routines::Routine;
use crate::schedules::set_clock;

/// The clock could not be set on the disk that fills up.
const MACHINES: [usize; 2] = [0, 2];
const MOST_WORKTREES: usize = 30;

pub(super) struct Routines {
    script: Routine,
    prompt: Routine,
}

pub(super) fn set_clocks(world: &World, minutes: u64) {
    let (year, day, hour, minute) =
        (2030 + minutes / 40_320, 1 + minutes / 1_440 % 28, minutes / 60 % 24, minutes % 60);
    for machine in MACHINES {
        set_clock(&world.machines[machine], &format!("{year}-01-{day:02}T{hour:02}:{minute:02}:00Z"));
    }
}

impl Routines {
    pub(super) fn start(world: &World) -> Self {
        set_clocks(world, 0);
        let [here, far] = MACHINES.map(|machine| &world.machines[machine]);
        here.write("marks", "");
        Self {
            script: Routine::new(here, "--repo . --schedule '* * * * *' --script 'echo $ROVE_RUN_ID >>~/marks'"),
            prompt: Routine::new(far, "--repo . --schedule '*/8 * * * *' --prompt Tick"),
        }
    }

    /// Checks that each occurrence fired at most once and as its run says, and clears their tasks away.
    pub(super) fn balance(self, world: &World, minutes: u64) {
        let [here, far] = MACHINES.map(|machine| &world.machines[machine]);
        let marks = || here.checkout("").read("marks");
        let (before, mut minutes) = (marks(), minutes);
        wait::until("the script still fires", || {
            minutes += 1;
            set_clocks(world, minutes);
            marks() != before
        });
        let [script_runs, prompt_runs] = [&self.script, &self.prompt].map(|routine| stop(world, routine));

        let marks = marks();
        assert_eq!(marks.lines().collect::<BTreeSet<_>>().len(), marks.lines().count(), "a run was made twice");
        for run in script_runs.items().iter().filter(|run| run["status"] != "dispatch_failed") {
            assert_eq!(marks.contains(run["id"].text()), run["status"] == "dispatched", "{run}");
        }
        for run in prompt_runs.items().iter().filter(|run| run["status"] == "dispatched") {
            assert_eq!(far.task(run).prompts(1).len(), 1, "{run}");
        }

        let rows = far.listed("");
        let tasks: Vec<_> = rows.items().iter().filter(|row| row["routine"].is_object()).collect();
        assert!(tasks.len() <= MOST_WORKTREES, "{} tasks have piled up", tasks.len());
        for task in tasks {
            far.api("delete --force --wait --delete-branch").flag("task-id", task["id"].text()).ok();
        }
    }
}

/// Returns its runs, once all have ended.
fn stop(world: &World, routine: &Routine) -> Value {
    routine.api("routine-update --enabled false").ok();
    let runs = wait::until_ok(|| {
        let runs = routine.runs();
        if runs.each("status").contains(&"pending") { Err(format!("a run is pending: {runs:#}")) } else { Ok(runs) }
    });
    let occurrences: BTreeSet<_> = runs.each("scheduledFor").into_iter().collect();
    assert_eq!(occurrences.len(), runs.items().len(), "an occurrence has two runs: {runs:#}");
    for status in runs.each("status") {
        world.count(format!("routine runs: {status}"));
    }
    runs
}
