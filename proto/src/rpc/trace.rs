//! The span of a call. Every line that a daemon logs while serving it names the request, the verb, the machine and
//! the task.

use tokio::time::Instant;
use tracing::{Instrument, Span, field};

use super::{Incoming, Outgoing};
use crate::masking::Secrets;
use crate::table::Named;
use crate::{Result, ids, wire};

const MAX_LOGGED_CHARS: usize = 500;

/// Serves a call inside its span, and logs how it ended. A call without a request id is given one.
///
/// Reads are polled all night, so one that succeeds is logged only at the debug level, unless its caller chose its id.
pub async fn traced<F>(mut incoming: Incoming, serve: impl FnOnce(Incoming) -> F) -> Result<Outgoing>
where
    F: Future<Output = Result<Outgoing>>,
{
    let verb = incoming.verb;
    let id = incoming.context.request_id.get_or_insert_with(ids::fresh).as_str();
    let is_notable = verb.mutates || id.split('/').next().is_some_and(|id| id.parse::<ulid::Ulid>().is_err());
    // The span has the highest level, so that warnings keep it under ROVE_LOG=warn.
    let span =
        tracing::error_span!("call", request = id, verb = verb.name, machine = field::Empty, task = field::Empty);
    span.record("machine", incoming.context.machine.as_deref());
    span.record("task", verb.flag("task-id").and_then(|flag| wire::text(&incoming.request, flag.tag)));
    let logged = async move {
        if verb.mutates {
            tracing::info!("began");
        }
        let began = Instant::now();
        let outcome = serve(incoming).await;
        let ms = began.elapsed().as_millis();
        match &outcome {
            Ok(_) if is_notable => tracing::info!(ms, "answered"),
            Ok(_) => tracing::debug!(ms, "answered"),
            Err(error) => {
                let message = Secrets::default().mask(&error.message);
                tracing::info!(ms, code = error.code().name(), "failed: {message:.MAX_LOGGED_CHARS$}");
            }
        }
        outcome
    };
    logged.instrument(span).await
}

/// Names the task in the current call's later lines, for a call that has made or found one.
pub fn record_task(task: &str) {
    Span::current().record("task", task);
}

/// Names the machine that the call has been routed to in its later lines.
pub fn record_machine(alias: &str) {
    Span::current().record("machine", alias);
}
