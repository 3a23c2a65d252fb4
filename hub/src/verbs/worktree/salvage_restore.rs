use super::salvage_list::locate;
use crate::verbs::prelude::*;

pub(crate) async fn salvage_restore(
    call: Arc<Call>,
    request: pb::SalvageRestoreRequest,
) -> Result<pb::SalvageRestoreReply> {
    let (link, id, repo) = locate(&call, &request.id, request.repo.clone()).await?;
    if request.to.is_some() && call.machine.is_none() && !link.is_local() {
        let alias = &link.alias;
        let message = format!("that salvage is on {alias} and can be restored only there, but --to is a path here");
        return Err(Error::new(Code::BadFlag, message)
            .hint(format!("Pass --machine {alias} for a path there, or leave --to out and copy the files from there."))
            .next(["api", "salvage-restore", "--id", id.as_str()]));
    }
    call.ask(&link, &pb::SalvageRestoreRequest { id, repo, ..request }).await
}
