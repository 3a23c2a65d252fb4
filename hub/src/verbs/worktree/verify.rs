use crate::verbs::prelude::*;
use crate::verbs::split::unanswered_rows;

pub(crate) async fn verify(call: Arc<Call>, request: pb::VerifyRequest) -> Result<pb::VerifyReply> {
    let Some(parts) = split_many(&call, &[], request.group.as_deref()).await? else {
        return rpc::decode(&pass_on(&call).await?);
    };
    let gathered = gather(&call, parts, |_| request.clone()).await?;
    let unreachable = unanswered_rows(gathered.unanswered);
    let mut results: Vec<_> = gathered.replies.into_iter().flat_map(|reply| reply.results).collect();
    results.sort_by_key(pb::VerifyResult::rank);
    Ok(pb::VerifyReply { results, unreachable })
}
