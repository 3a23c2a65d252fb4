//! Delivers a worker's message to its dispatcher on this machine.

use super::{WhenBlocked, deliver};
use crate::tasks;
use crate::tasks::prelude::*;

/// A sleeping engine is woken by the stored message. No other engine is started.
pub(crate) async fn to_dispatcher(
    core: &'static Core,
    key: &TabKey,
    prompt: Prompt,
    when_blocked: WhenBlocked,
) -> Result<pb::SendReply> {
    let delivered = async {
        tasks::find(core, key.task.as_str())?;
        deliver(core, key, prompt, when_blocked).await
    };
    delivered.await.map_err(|error| match error.code() {
        Code::TaskNotFound | Code::TaskDeleting | Code::EngineNotRunning => {
            Error::new(Code::DispatcherUnreachable, format!("the dispatcher cannot be reached: {error}"))
                .with(|error| error.dispatcher = Some(key.into()))
                .next(["api", "pty-list"])
        }
        _ => error,
    })
}
