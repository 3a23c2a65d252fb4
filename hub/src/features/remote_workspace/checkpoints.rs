//! After each turn of a local agent, takes a checkpoint on the machine that has its files.

use rove_proto::pb::State;

use crate::features::prelude::*;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Runs for as long as the hub does.
pub(crate) async fn checkpoint_each(fleet: &'static Fleet) {
    let mut after = None;
    loop {
        // The link logs its own failures.
        let _ = follow(fleet, &mut after).await;
        sleep(RETRY_PAUSE).await;
    }
}

async fn follow(fleet: &'static Fleet, after: &mut Option<u64>) -> Result<()> {
    // The log is not worth following until there is such an agent.
    fleet.local().until_mirror(|mirror| !mirror.agents().is_empty()).await;
    let mut node = fleet.local().connect().await?.node();
    let start = *after.get_or_insert(fleet.local().read_mirror(|mirror| mirror.seq));
    let mut log = node.follow_events(pb::FollowEventsRequest { after: Some(start), follow: true }).await?.into_inner();
    let mut at_work = HashSet::new();
    while let Some(batch) = log.message().await? {
        for event in batch.events {
            *after = Some(event.seq);
            let tab = (event.task_id().to_owned(), event.tab_id().to_owned());
            let has_ended = match event.state() {
                State::Unspecified => false,
                State::Running | State::PermissionNeeded => {
                    at_work.insert(tab);
                    false
                }
                state => at_work.remove(&tab) && state != State::Dead || state == State::TurnComplete,
            };
            if has_ended {
                tokio::spawn(async move {
                    if let Err(cause) = take(fleet, &event).await {
                        tracing::warn!(task = event.task_id(), "cannot take a checkpoint: {cause}");
                    }
                });
            }
        }
    }
    Ok(())
}

async fn take(fleet: &'static Fleet, turn: &pb::Event) -> Result<()> {
    fleet.local().catch_up(turn.seq).await;
    let Some(files) = fleet.local().files_elsewhere(turn.task_id()) else { return Ok(()) };
    if !Settings::read_unattended(&fleet.home, settings::CHECKPOINTS).await {
        return Ok(());
    }
    fleet.machine_with(&files).await?.ask(&pb::CheckpointRequest { task_id: files.task }).await.map(drop)
}
