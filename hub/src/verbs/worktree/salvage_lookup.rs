//! The salvage verbs. Salvage belongs to no task, so every machine is asked for it.

use std::sync::Arc;

use rove_proto::pb::{self, SalvageListReply, SalvageListRequest};
use rove_proto::{Code, Error, Result};

use crate::call::Call;
use crate::fleet::link::{LOCAL, Link};
use crate::verbs::fleet_read::{FleetRead, fleet_read};

pub(crate) async fn list(call: Arc<Call>, _: SalvageListRequest) -> Result<SalvageListReply> {
    let mut all = gather(&call).await?;
    all.salvage.sort_by(|one, other| (&other.at, &one.name).cmp(&(&one.at, &other.name)));
    Ok(SalvageListReply { bytes: all.salvage.iter().map(|row| row.bytes).sum(), ..all })
}

pub(crate) async fn restore(call: Arc<Call>, request: pb::SalvageRestoreRequest) -> Result<pb::SalvageRestoreReply> {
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

pub(crate) async fn destroy(call: Arc<Call>, request: pb::SalvageDropRequest) -> Result<pb::SalvageDropReply> {
    let (link, id, repo) = locate(&call, &request.id, request.repo).await?;
    call.ask(&link, &pb::SalvageDropRequest { id, repo }).await
}

/// `call` is one of `salvage-list`.
async fn gather(call: &Call) -> Result<SalvageListReply> {
    let FleetRead { replies, gaps } = fleet_read::<SalvageListReply>(call).await?;
    let mut all = SalvageListReply { unreachable: gaps.silent, ..Default::default() };
    for (link, reply) in replies {
        let prefix = if link.is_local() { String::new() } else { format!("{}:", link.alias) };
        all.unreadable.extend(reply.unreadable.iter().map(|place| format!("{prefix}{place}")));
        all.salvage.extend(reply.salvage);
    }
    Ok(all)
}

/// The machine with the salvage that an id or a name stands for, its id, and the repository of a ref.
async fn locate(call: &Call, given: &str, repo: Option<String>) -> Result<(Arc<Link>, String, Option<String>)> {
    let decide = async {
        let mut search = Call::own(call.hub, &SalvageListRequest { repo, id: Some(given.to_owned()) }).await?;
        (search.machine, search.caller) = (call.machine.clone(), call.caller.clone());
        let found = gather(&search).await?;
        let unasked: Vec<_> = found.unreachable.into_iter().map(|silent| silent.machine).collect();
        match &found.salvage[..] {
            [one] => {
                let repo = one.repo.clone().filter(|_| one.kind() == pb::SalvageKind::Ref);
                Ok((one.machine.clone().unwrap_or_else(|| LOCAL.to_owned()), one.id.clone(), repo))
            }
            [] if unasked.is_empty() => Err(Error::salvage_not_found(given)),
            [] => {
                let mut error = Error::salvage_not_found(given);
                error.message += &format!(", unless it is on {}, which could not be asked", unasked.join(", "));
                Err(error.with(|error| error.unreachable_machines = unasked))
            }
            _ => Err(Error::salvage_is_ambiguous(given)),
        }
    };
    let (alias, id, repo): (String, String, Option<String>) = call.plan(decide).await?;
    Ok((call.hub.machine(&alias).await?, id, repo))
}
