use crate::verbs::prelude::*;

const MAX_SOURCE_CHARS: usize = 64;

pub(crate) async fn row_token(call: Arc<Call>, request: pb::RowTokenRequest) -> Result<pb::RowTokenReply> {
    let plugin = call.caller.env.iter().find(|it| it.name == b"ROVE_PLUGIN_ID" && !it.value.is_empty());
    let source = plugin.map_or("cli".into(), |id| String::from_utf8_lossy(&id.value));
    let request = pb::RowTokenRequest { source: source.chars().take(MAX_SOURCE_CHARS).collect(), ..request };
    call.ask(&*machine_of(&call, Some(&request.task_id)).await?, &request).await
}
