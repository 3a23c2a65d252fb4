//! Lets the tasks that move go on exchanging messages with the dispatchers and workers that stay.

use super::steps::MoveSteps;
use crate::features::prelude::*;

/// Allows each machine to send to the other's tab. Returns the workers that the moved tasks leave behind.
///
/// A machine's claim that its task has a dispatcher elsewhere never gives access to that dispatcher's tab.
pub(crate) async fn keep_open(steps: &MoveSteps<'_>, moved: &[String]) -> Result<Vec<pb::WorkerLink>> {
    let MoveSteps { call: Call { fleet, .. }, from, to, .. } = steps;
    from.refresh_mirror().await?;
    let (source, target) = &tokio::try_join!(from.node_id(), to.node_id())?;
    let tab = |task: &str, tab: &str| pb::Address { task_id: task.into(), tab_id: tab.into(), ..Default::default() };
    let mut workers = Vec::new();
    for link in fleet.machines().await {
        let is_source = link.alias == from.alias;
        for task in link.tasks() {
            let Some(home) = task.dispatcher else { continue };
            let (dispatcher, worker) = (tab(&home.task_id, &home.tab_id), tab(&task.id, TabId::first().as_str()));
            match (moved.contains(&home.task_id), moved.contains(&task.id)) {
                (true, false) => {
                    fleet.store.record_dispatch(&worker, target).await?;
                    if is_source {
                        fleet.store.record_dispatch(&dispatcher, source).await?;
                    }
                    workers.push(pb::WorkerLink { dispatcher: home.task_id, worker: task.id });
                }
                (false, true) if is_source => {
                    let is_beside = from.read_mirror(|mirror| mirror.holds(&home.task_id));
                    if is_beside || fleet.store.has_dispatched(&dispatcher, source).await? {
                        fleet.store.record_dispatch(&dispatcher, target).await?;
                    }
                    if is_beside {
                        fleet.store.record_dispatch(&worker, source).await?;
                    }
                }
                _ => {}
            }
        }
    }
    // A routine stays, and goes on answering the tab that made it. A machine that hides its routines is
    // skipped.
    let routines = from.ask(&pb::RoutineListRequest {}).await.unwrap_or_default().automations;
    for owner in routines.into_iter().filter_map(|routine| routine.notify_tab) {
        if moved.contains(&owner.task_id) {
            fleet.store.record_dispatch(&tab(&owner.task_id, &owner.tab_id), source).await?;
        }
    }
    Ok(workers)
}
