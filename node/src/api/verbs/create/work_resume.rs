use crate::api::verbs::prelude::*;

pub(crate) async fn work_resume(call: Call, _: pb::WorkResumeRequest) -> Result<pb::PauseReply> {
    super::work_pause::set_paused(call, false).await
}
