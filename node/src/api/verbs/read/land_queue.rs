use crate::api::verbs::prelude::*;
use crate::features::landing_queue::LandingQueues;
use crate::model::landing_queue::{Entry, EntryState};

pub(crate) async fn land_queue(
    call: Call,
    request: pb::LandQueueRequest,
    all: &LandingQueues,
) -> Result<pb::LandQueueReply> {
    let root = match &request.repo {
        Some(repo) => Some(call.project(repo).await?.root),
        None => None,
    };
    let is_shown = |entry: &Entry| {
        let is_in_repo = root.as_ref().is_none_or(|root| *root == entry.queue.repo);
        is_in_repo && entry.state != EntryState::Expected && !entry.status().is_over()
    };
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    for entry in call.core.store.entries(is_shown) {
        queues.entry(entry.queue.clone()).or_default().push(entry.view());
    }
    let queues = queues.into_iter().map(|(key, entries)| pb::LandingQueue {
        checks: all.checks.view(&key),
        repo: key.repo.to_string_lossy().into_owned(),
        branch: key.branch,
        entries,
        machine: call.machine.clone(),
    });
    Ok(pb::LandQueueReply { queues: queues.collect(), unreachable: Vec::new() })
}
