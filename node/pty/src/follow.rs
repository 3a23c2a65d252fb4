//! Streams a session's changes to the node, without sending a message for every write.

use std::time::Instant;

use rove_runtime::prelude::*;

use crate::session::Session;
use crate::util::until;

/// The least time between two updates that report only output.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(50);

pub(super) fn follow(session: Arc<Session>, mut after_hook: u64) -> impl Stream<Item = pb::SessionUpdate> {
    let (mut changed, mut printed) = (session.changed.subscribe(), session.printed.subscribe());
    async_stream::stream! {
        loop {
            changed.mark_unchanged();
            printed.mark_unchanged();
            let info = session.info();
            let hooks: Vec<_> = session.state().hooks.iter().filter(|hook| hook.number > after_hook).cloned().collect();
            after_hook = hooks.last().map_or(after_hook, |hook| hook.number);
            let info = info.await;

            let (sent, ended) = (Instant::now(), info.stage() == pb::Stage::Ended);
            yield pb::SessionUpdate { info: Some(info), hooks };
            if ended {
                break;
            }
            let output = async {
                let _ = printed.changed().await;
                until(Some(sent + OUTPUT_INTERVAL)).await;
            };
            tokio::select! {
                _ = changed.changed() => {}
                () = output => {}
            }
        }
    }
}
