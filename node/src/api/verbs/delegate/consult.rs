use rove_proto::consult::Question;

use crate::api::verbs::prelude::*;
use crate::features::research::model;

/// Shorter than the 10 minutes that a mutating call may take.
const CONSULT_TIMEOUT: Duration = Duration::from_mins(9);

pub(crate) async fn consult(Call { core, .. }: Call, request: pb::ConsultRequest) -> Result<pb::ConsultReply> {
    let question = Question::of(&request)?;
    let settings = Settings::read(&core.home).await?;
    let model::ModelReply { text, bill, is_cut, is_declined } =
        model::ask(core, &settings, request.model(), &question, CONSULT_TIMEOUT).await?;
    Ok(pb::ConsultReply {
        text,
        model: request.model().into(),
        usage: bill.as_ref().map(Into::into),
        truncated: is_cut,
        declined: is_declined,
        cost_usd: 0.0,
    })
}
