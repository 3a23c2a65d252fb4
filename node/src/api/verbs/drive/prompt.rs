use crate::api::verbs::prelude::*;

const DEFAULT_TIMEOUT_MS: i32 = 120_000;

const MAX_TIMEOUT_MS: i32 = 600_000;

pub(crate) async fn prompt(_: Call, request: pb::PromptRequest, front_ends: &FrontEnds) -> Result<pb::PromptReply> {
    let limit = request.timeout.unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS).unsigned_abs();
    let question = pb::PromptRequest { title: one_line_title("prompt", &request.title)?, ..request };
    Ok(match front_ends.prompt(question, Duration::from_millis(limit.into())).await {
        Ok(value) => pb::PromptReply { value: Some(value), ..Default::default() },
        Err(reason) => pb::PromptReply { value: None, cancelled: Some(true), reason: Some(reason.to_owned()) },
    })
}
