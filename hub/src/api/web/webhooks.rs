//! Passes a webhook's POST, unread, to the node of its routine.

use axum::body::{Body, to_bytes};
use axum::extract::Path;
use rove_proto::pb::WebhookVerdict as Verdict;

use super::WebState;
use crate::api::json::MAX_FRAME_BYTES;
use crate::api::prelude::*;

pub(super) async fn take(
    State(state): State<WebState>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> impl IntoResponse {
    let (status, body) = match pass_on(state.hub, &id, &headers, body).await {
        Ok(reply) => {
            // A stranger's guesses are not worth a line each.
            if reply.status() != Verdict::NotFound {
                state.log(format_args!("webhook {} {}", id.escape_debug(), reply.status().name()));
            }
            (status_of(reply.status()), value(&reply))
        }
        Err(error) if error.code() == Code::BadFrame => (StatusCode::PAYLOAD_TOO_LARGE, json!({"status": "too_large"})),
        // The sender is anybody, so only the log has the cause.
        Err(error) => {
            state.log(format_args!("webhook {:.64} unavailable: {error}", id.escape_debug().to_string()));
            (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "unavailable"}))
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
}

async fn pass_on(hub: &'static Hub, id: &str, headers: &HeaderMap, body: Body) -> Result<pb::WebhookReply> {
    let Some(link) = hub.fleet.holder(id).await? else {
        return match hub.fleet.remotes().await?.iter().chain([hub.fleet.local()]).find(|link| link.is_stale()) {
            Some(silent) => {
                Err(Error::internal(format!("the routine may be on {}, which is not linked", silent.alias)))
            }
            None => Ok(pb::WebhookReply { status: Verdict::NotFound.into(), run_id: None }),
        };
    };
    let text =
        |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into()).unwrap_or_default();
    let body = to_bytes(body, MAX_FRAME_BYTES).await.map_err(|cause| Error::new(Code::BadFrame, cause.to_string()))?;
    let webhook = pb::Webhook {
        routine_id: id.to_owned(),
        body: body.into(),
        signature: text("x-hub-signature-256"),
        delivery: text("x-github-delivery"),
        event: text("x-github-event"),
    };
    // The node drops a repeat, so it can be sent again like a read.
    link.rpc(webhook, async |to, it| to.node().take_webhook(it).await).await
}

fn status_of(verdict: Verdict) -> StatusCode {
    match verdict {
        Verdict::Accepted => StatusCode::ACCEPTED,
        Verdict::Duplicate | Verdict::Ping => StatusCode::OK,
        Verdict::NotFound => StatusCode::NOT_FOUND,
        Verdict::BadSignature => StatusCode::UNAUTHORIZED,
        Verdict::Disabled => StatusCode::CONFLICT,
        Verdict::Busy => StatusCode::TOO_MANY_REQUESTS,
        Verdict::Unspecified => StatusCode::BAD_GATEWAY,
    }
}
