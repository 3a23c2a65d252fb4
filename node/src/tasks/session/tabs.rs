//! Looks up a tab's or pane's terminal by name, closes tabs and panes, and stops engines.

use rove_proto::ids::LeafId;

use super::held::set_tab_aside;
use super::{readings, rest};
use crate::tasks::prelude::*;

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

/// The session behind `tab-N` or `tab-N::leaf-N`, which for a viewport is another task's.
pub(crate) fn find_terminal(core: &Core, task: &TaskId, name: &str) -> Option<TabKey> {
    let (tab, leaf) = name.split_once("::").map_or((name, None), |(tab, leaf)| (tab, Some(LeafId::from(leaf))));
    let tab = core.store.tab(&TabKey { task: task.clone(), tab: tab.into() }).filter(Tab::is_listed)?;
    match leaf {
        Some(leaf) => tab.split.leaves().contains(&leaf).then(|| tab.shown().pane(&leaf)),
        None => Some(tab.shown()),
    }
}

/// Ends a tab's processes and drops it. Returns the files to which its stored prompts were saved. `conclude` runs in
/// the transaction that drops the tab. The caller holds the task's lock.
pub(crate) async fn close(
    core: &Core,
    tab: &Tab,
    conclude: impl FnOnce(&mut Tx<'_>, &[PathBuf]) -> Result<()> + Clone + Send + 'static,
) -> Result<Vec<PathBuf>> {
    let key = tab.key.clone();
    // The next pane is included, since a crash may have left it running before it was recorded.
    let leaves = tab.split.leaves().into_iter().chain([LeafId::own(), tab.split.next_leaf()]);
    core.host.end_only(&leaves.map(|leaf| key.pane(&leaf)).collect::<Vec<_>>()).await?;
    // The lock is taken only now, since a prompt that waits for the engine holds it.
    let _lock = core.locks.tabs.lock(&key).await;
    let files = set_tab_aside(core, &key, "its tab was closed").await?;
    let remove = move |tx: &mut Tx<'_>| {
        record_end(tx, &key)?;
        tx.remove_tab(&key)?;
        conclude(tx, &files).map(|()| files)
    };
    core.store.write(remove).await
}

/// Ends an engine that is no longer needed. Its tab keeps its last state. The caller holds the task's lock.
pub(crate) async fn stop(core: &Core, key: &TabKey) -> Result<()> {
    // The run is closed first, so that the observer has stopped by the time the engine exits.
    core.store.update_run(key, |run| (run.phase, run.asleep) = (RunPhase::Closed, false)).await?;
    core.host.hang_up(std::slice::from_ref(key)).await
}

/// Calls [`stop`] for every tab of a task, and ends their panes.
pub(crate) async fn stop_all(core: &Core, task: &TaskId) -> Result<()> {
    for tab in core.store.tabs(task) {
        stop(core, &tab.key).await?;
        core.host.hang_up(&tab.split.leaves().iter().map(|leaf| tab.key.pane(leaf)).collect::<Vec<_>>()).await?;
    }
    Ok(())
}

/// Ends all of a task's sessions. An engine that sleeps is ended too, so that no message wakes it.
pub(crate) async fn end_all(core: &Core, task: &TaskId) -> Result<()> {
    for tab in core.store.tabs(task).iter().filter(|tab| tab.is_asleep()) {
        core.store.update_run(&tab.key, |run| run.asleep = false).await?;
    }
    core.host.end(task).await
}

/// Calls [`stop`] if the tab passes `test`, no prompt waits for it, and its engine is at rest and unused.
pub(crate) async fn stop_if(core: &Core, key: &TabKey, test: impl Fn(&Tab) -> bool) -> Result<()> {
    let _lock = core.locks.tabs.lock(key).await;
    let Some(tab) = core.store.tab(key) else { return Ok(()) };
    let is_wanted = !rest::is_engine_unused(core, &tab).await? || core.store.held_count(key).await? > 0;
    if !is_wanted && core.store.tab(key).is_some_and(|tab| test(&tab)) { stop(core, key).await } else { Ok(()) }
}

/// Ends a pane's processes. The caller removes the pane from the tab.
pub(crate) async fn close_pane(core: &Core, key: &TabKey, leaf: &LeafId) -> Result<()> {
    core.host.end_only(&[key.pane(leaf)]).await?;
    let key = key.clone();
    if *leaf == LeafId::own() { core.store.write(move |tx| record_end(tx, &key)).await } else { Ok(()) }
}

/// Ends a pane and drops its place, or its tab if it was the last. The caller holds the task's lock.
pub(crate) async fn drop_pane(core: &Core, key: &TabKey, leaf: LeafId) -> Result<()> {
    let Some(tab) = core.store.tab(key).filter(|tab| tab.split.leaves().contains(&leaf)) else { return Ok(()) };
    if tab.split.leaves().len() == 1 {
        return close(core, &tab, |_, _| Ok(())).await.map(drop);
    }
    close_pane(core, key, &leaf).await?;
    core.store.update_tab(key, move |tab| tab.split.close(&leaf)).await
}

pub(crate) async fn drop_pane_at_exit(core: &Core, key: TabKey, leaf: LeafId) {
    let is_there = || core.store.tab(&key).is_some_and(|tab| tab.split.fleeting.contains(&leaf));
    let is_open = |info: &pb::SessionInfo| info.stage() != pb::Stage::Ended;
    let pane = key.pane(&leaf);
    while is_there() {
        let _ = core.host.wait_while(&pane, is_open).await;
        let lock = core.locks.tasks.lock(&key.task).await;
        let has_ended = core.host.session(&pane).await.is_ok_and(|info| !info.as_ref().is_some_and(is_open));
        if !has_ended || drop_pane(core, &key, leaf.clone()).await.is_err() {
            drop(lock);
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Records the engine's end for watchers and deliveries, since the observer may see it too late.
fn record_end(tx: &mut Tx<'_>, key: &TabKey) -> Result<()> {
    let Some(tab) = tx.tab(key) else { return Ok(()) };
    let mut reading = readings::begin(&tab);
    reading.phase = Some(RunPhase::Closed);
    if tab.has_engine() || tab.state().is_some_and(|state| state != State::Dead) {
        reading.enter(State::Dead, Signal::Process);
    }
    readings::save(reading, tx, tab)
}
