use std::sync::Arc;

use rove_proto::pb::{VerifyReply, VerifyRequest, VerifyResult};
use rove_proto::{Result, rpc};

use crate::call::Call;
use crate::verbs::{gather, split_many};

pub(crate) async fn verify(call: Arc<Call>, request: VerifyRequest) -> Result<VerifyReply> {
    let Some(parts) = split_many(&call, &[], request.group.as_deref()).await? else {
        return rpc::decode(&call.pass_on().await?);
    };
    let gathered = gather(&call, parts, |_| request.clone()).await?;
    let unreachable = gathered.unreachable();
    let mut results: Vec<_> = gathered.replies.into_iter().flat_map(|reply| reply.results).collect();
    results.sort_by_key(VerifyResult::rank);
    Ok(VerifyReply { results, unreachable })
}
