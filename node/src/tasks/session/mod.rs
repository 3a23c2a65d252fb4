//! Engines in terminals: starting them, following what they do, and getting prompts and keys to them.

mod ci_fix;
mod claim;
mod clock;
mod delivery;
pub(crate) mod dispatcher;
mod held;
pub(crate) mod init;
mod interrupt;
mod launch;
pub(crate) mod memory;
mod missing_reports;
mod observer;
pub(crate) mod queue;
pub(crate) mod quota;
pub(crate) mod readings;
mod repos;
pub(crate) mod rest;
pub(crate) mod room;
mod tabs;
mod target;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
mod wrapper;

use crate::tasks::prelude::*;

pub(crate) use self::ci_fix::fix_if_due;
pub(crate) use self::claim::claim;
pub(crate) use self::delivery::{WhenBlocked, deliver, deliver_answers, hold, queued};
pub(crate) use self::held::{set_all_aside, spawn_hand_over};
pub(crate) use self::init::{forget_init, init_prompt, skip_init};
pub(crate) use self::interrupt::interrupt;
pub(crate) use self::launch::{Started, await_start, launch, launch_afresh, require_folder};
pub(crate) use self::repos::{repos_line, with_repos};
pub(crate) use self::tabs::{
    close, close_pane, drop_pane, drop_pane_at_exit, end_all, find_terminal, stop, stop_all, stop_if,
};
pub(crate) use self::target::note_closed_dialog;
pub(crate) use self::terminal::{TerminalOpener, task_environment, type_into_shell, unattended_environment};
pub(crate) use self::wrapper::delivery_of;

/// Picks up the sessions that an earlier node left running.
pub(crate) fn follow_running(core: &'static Core) {
    rove_runtime::background::spawn("clock", move || clock::watch_deadlines(core));
    rove_runtime::background::spawn("room", move || room::keep_up(core));
    for task in core.store.tasks() {
        for tab in core.store.tabs(&task.id) {
            for leaf in &tab.split.fleeting {
                tokio::spawn(drop_pane_at_exit(core, tab.key.clone(), leaf.clone()));
            }
            follow_run(core, &tab.key);
            init::follow(core, &task);
        }
    }
}

/// Starts the background loops of the tab's run, unless its terminal has closed.
fn follow_run(core: &'static Core, key: &TabKey) {
    let Some(run) = core.store.tab(key).and_then(|tab| Some(tab.open_run()?.generation.clone())) else { return };
    // The observer follows only this run. The next run is stored before its session starts, so it would look ended.
    let observed = run.clone();
    once_per_run("observer", key, &run, move |key| observer::observe(core, key, observed.clone()));
    once_per_run("held prompts", key, &run, move |key| held::hand_over(core, key));
    once_per_run("queue", key, &run, move |key| queue::hand_over(core, key));
    once_per_run("turns", key, &run, move |key| crate::tasks::turns::follow(core, key));
}

/// Starts a loop unless it already runs. After a refused start, the earlier run's loops may still be running.
fn once_per_run<F>(name: &'static str, key: &TabKey, generation: &str, follow: impl Fn(TabKey) -> F + Send + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (run, key) = (format!("{} {generation}", key.session()), key.clone());
    rove_runtime::background::spawn_one(name, run, move || follow(key.clone()));
}
