use crate::api::verbs::prelude::*;
use crate::features::row_tokens::RowTokens;

const MAX_CHARS: usize = 24;
const MAX_KEY_CHARS: usize = 64;
const DEFAULT_SECONDS: i32 = 60;
const MAX_SECONDS: i32 = 3_600;

pub(crate) async fn row_token(
    call: Call,
    request: pb::RowTokenRequest,
    tokens: &RowTokens,
) -> Result<pb::RowTokenReply> {
    let refusal = |code, message: &str| Error::usage(code, "row-token", message);
    check_length("row-token", "key", request.key.as_deref(), MAX_KEY_CHARS)?;
    let pb::RowTokenRequest { task_id, text, clear, key, tone, ttl, source } = request;
    let task = call.core.store.task(&task_id)?;
    if clear {
        if text.is_some() || tone.is_some() || ttl.is_some() {
            return Err(refusal(Code::ConflictingFlags, "--clear takes no --text, --tone or --ttl"));
        }
        tokens.clear(&task.id, &source, key.as_deref());
    } else {
        let text = text.as_deref().and_then(title::flatten);
        let text = text.ok_or_else(|| refusal(Code::MissingText, "row-token needs --text or --clear"))?;
        let expires_at = time::now() + i64::from(ttl.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS)) * 1_000;
        let key = key.unwrap_or_else(|| "default".to_owned());
        let text = text.chars().take(MAX_CHARS).collect();
        tokens.put(&task.id, pb::RowToken { source, key, text, tone, expires_at });
    }
    Ok(pb::RowTokenReply { ok: true, task_id, tokens: tokens.of(&task.id) })
}
