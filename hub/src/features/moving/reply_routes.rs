//! Keeps the way open between the tasks that move and the dispatchers and workers that stay.

use rove_proto::ids::TabId;
use rove_proto::{Result, pb};

use crate::Hub;
use crate::fleet::link::Link;
use crate::fleet::resend::LINK_TIMEOUT;

/// Lets each side's machine write to the other's tab. Returns the workers that the party leaves.
///
/// A machine's word that its task has a dispatcher elsewhere opens that dispatcher's tab to nobody new.
pub(crate) async fn keep_open(
    hub: &'static Hub,
    from: &Link,
    to: &Link,
    party: &[String],
) -> Result<Vec<pb::WorkerLink>> {
    let (source, target) = tokio::try_join!(from.connection(None, LINK_TIMEOUT), to.connection(None, LINK_TIMEOUT))?;
    let (source, target) = (&source.hello.node_id, &target.hello.node_id);
    let tab = |task: &str, tab: &str| pb::Address { task_id: task.into(), tab_id: tab.into(), ..Default::default() };
    let mut workers = Vec::new();
    for link in [hub.local().clone()].into_iter().chain(hub.machines().await?) {
        let is_source = link.alias == from.alias;
        for task in link.read_mirror(|mirror| mirror.tasks().collect::<Vec<_>>()) {
            let Some(home) = task.dispatcher else { continue };
            let (dispatcher, worker) = (tab(&home.task_id, &home.tab_id), tab(&task.id, TabId::first().as_str()));
            match (party.contains(&home.task_id), party.contains(&task.id)) {
                (true, false) => {
                    hub.store.record_dispatch(&worker, target).await?;
                    if is_source {
                        hub.store.record_dispatch(&dispatcher, source).await?;
                    }
                    workers.push(pb::WorkerLink { dispatcher: home.task_id, worker: task.id });
                }
                (false, true) if is_source => {
                    let is_beside = from.read_mirror(|mirror| mirror.holds(&home.task_id));
                    if is_beside || hub.store.has_dispatched(&dispatcher, source).await? {
                        hub.store.record_dispatch(&dispatcher, target).await?;
                    }
                    if is_beside {
                        hub.store.record_dispatch(&worker, source).await?;
                    }
                }
                _ => {}
            }
        }
    }
    // A routine stays, and goes on answering the tab that made it. A machine that hides its routines goes without.
    let routines =
        crate::features::remote_workspace::ask(from, &pb::RoutineListRequest {}).await.unwrap_or_default().automations;
    for owner in routines.into_iter().filter_map(|routine| routine.notify_tab) {
        if party.contains(&owner.task_id) {
            hub.store.record_dispatch(&tab(&owner.task_id, &owner.tab_id), source).await?;
        }
    }
    Ok(workers)
}
