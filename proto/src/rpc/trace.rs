//! The span of a call. Every line that a daemon logs while serving it names the request and the verb, and the machine
//! and the task once they are known.

use std::cell::Cell;

use tokio::time::Instant;
use tonic::{Request, Status};
use tracing::{Instrument, Span, field};

use super::{Context, Incoming, MACHINE, Outgoing, REQUEST_ID};
use crate::ids::{self, RequestId};
use crate::masking::Secrets;
use crate::table::Named;
use crate::{Error, Result, wire};

const MAX_LOGGED_CHARS: usize = 500;

/// The call that is being served.
struct Current {
    /// `None` for a call that is logged only if it fails.
    id: Option<RequestId>,
    // A field that is recorded twice is also printed twice.
    has_machine: Cell<bool>,
    has_task: Cell<bool>,
}

tokio::task_local!(static CURRENT: Current);

/// Serves a call inside its span, and logs how it ended. A call without a request id is given one.
///
/// Reads are polled all night, so one that succeeds is logged only at the debug level, unless its caller chose its id.
pub async fn traced<F>(mut incoming: Incoming, serve: impl FnOnce(Incoming) -> F) -> Result<Outgoing>
where
    F: Future<Output = Result<Outgoing>>,
{
    let verb = incoming.verb;
    let id = incoming.context.request_id.get_or_insert_with(ids::fresh);
    let is_notable = verb.mutates || id.as_str().split('/').next().is_some_and(|id| id.parse::<ulid::Ulid>().is_err());
    let span = span(id, verb.name);
    let current = Current { id: is_notable.then(|| id.clone()), has_machine: false.into(), has_task: false.into() };
    let logged = async move {
        if let Some(alias) = incoming.context.machine.as_deref().filter(|alias| *alias != "auto") {
            record_machine(alias);
        }
        if let Some(task) = verb.flag("task-id").and_then(|flag| wire::text(&incoming.request, flag.tag)) {
            record_task(task);
        }
        if verb.mutates {
            tracing::info!("began");
        }
        let began = Instant::now();
        let outcome = serve(incoming).await;
        log_end(began, outcome.as_ref().err(), is_notable);
        outcome
    };
    CURRENT.scope(current, logged).instrument(span).await
}

/// Serves an RPC that is no verb. If it is a step of a call, it is logged under that call's id, with its own name.
pub(super) async fn traced_step<Q, R, F>(
    request: http::Request<Q>,
    serve: impl FnOnce(http::Request<Q>) -> F,
) -> F::Output
where
    F: Future<Output = Result<http::Response<R>, std::convert::Infallible>>,
{
    let (path, headers) = (request.uri().path(), request.headers());
    let header = |name| headers.get(name)?.to_str().ok();
    let Some(id) = header(REQUEST_ID) else { return serve(request).await };
    let span = span(&id.into(), path.rsplit('.').next().unwrap_or_default());
    span.record("machine", header(MACHINE).unwrap_or("local"));
    let began = Instant::now();
    let Ok(response) = serve(request).instrument(span.clone()).await;
    let error = Status::from_header_map(response.headers()).and_then(|status| Error::carried_by(&status));
    span.in_scope(|| log_end(began, error.as_ref(), true));
    Ok(response)
}

/// The span has the highest level, so that warnings keep it under `ROVE_LOG=warn`.
fn span(id: &RequestId, verb: &str) -> Span {
    tracing::error_span!("call", request = id.as_str(), verb, machine = field::Empty, task = field::Empty)
}

fn log_end(began: Instant, error: Option<&Error>, is_notable: bool) {
    let ms = began.elapsed().as_millis();
    match error {
        None if is_notable => tracing::info!(ms, "answered"),
        None => tracing::debug!(ms, "answered"),
        Some(error) => {
            let message = Secrets::default().mask(&error.message);
            tracing::info!(ms, code = error.code().name(), "failed: {message:.MAX_LOGGED_CHARS$}");
        }
    }
}

fn current_id() -> Option<RequestId> {
    CURRENT.try_with(|call| call.id.clone()).ok()?
}

/// A request id that has never been used, and that the logs count as part of the current call.
pub fn fresh_step_id() -> RequestId {
    let fresh: RequestId = ids::fresh();
    current_id().map(|call| format!("{call}/{fresh}").into()).unwrap_or(fresh)
}

/// Marks an RPC to `machine` as a step of the current call, if there is one.
pub fn as_step<Q>(message: Q, machine: Option<String>) -> Request<Q> {
    let mut request = Request::new(message);
    // An id that fits no header was refused when its call came in.
    let _ = Context { machine, request_id: current_id(), ..Default::default() }.write(request.metadata_mut());
    request
}

/// Names the task in the current call's later lines, unless they name one already.
pub fn record_task(task: &str) {
    if !CURRENT.try_with(|call| call.has_task.replace(true)).unwrap_or(false) {
        Span::current().record("task", task);
    }
}

/// Names the machine in the current call's later lines, unless they name one already.
pub fn record_machine(alias: &str) {
    if CURRENT.try_with(|call| !call.has_machine.replace(true)).unwrap_or(false) {
        Span::current().record("machine", alias);
    }
}
