//! Passes a webhook's POST, unread, to the node of its routine.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use rove_proto::json::value;
use rove_proto::pb::{self, WebhookVerdict as Verdict};
use rove_proto::table::Named;
use rove_proto::{Code, Error, Result};
use serde_json::json;

use super::Visit;
use crate::Hub;
use crate::api::json::MAX_FRAME_BYTES;
use crate::fleet::connection::Connection;
use crate::fleet::resend;

pub(crate) async fn take(
    State(visit): State<Visit>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> impl IntoResponse {
    let (status, body) = match pass_on(visit.hub, &id, &headers, body).await {
        Ok(reply) => {
            // A stranger's guesses are not worth a line each.
            if reply.status() != Verdict::NotFound {
                visit.log(format_args!("webhook {} {}", id.escape_debug(), reply.status().name()));
            }
            (status_of(reply.status()), value(&reply))
        }
        Err(error) if error.code() == Code::BadFrame => (StatusCode::PAYLOAD_TOO_LARGE, json!({"status": "too_large"})),
        // The sender is anybody, so only the log has the cause.
        Err(error) => {
            visit.log(format_args!("webhook {:.64} unavailable: {error}", id.escape_debug().to_string()));
            (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "unavailable"}))
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
}

async fn pass_on(hub: &'static Hub, id: &str, headers: &HeaderMap, body: Body) -> Result<pb::WebhookReply> {
    let Some(link) = hub.holder(id).await? else {
        return match hub.machines().await?.iter().chain([hub.local()]).find(|link| link.is_stale()) {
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
    let send = |connection: Arc<Connection>| {
        let webhook = webhook.clone();
        async move { connection.node().take_webhook(webhook).await }
    };
    Ok(resend::read(&link, send).await?.into_inner())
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
