//! Lists salvaged work. It belongs to no task, so every machine is asked.

use rove_proto::pb::{SalvageListReply, SalvageListRequest};

use crate::verbs::prelude::*;

pub(crate) async fn salvage_list(call: Arc<Call>, _: SalvageListRequest) -> Result<SalvageListReply> {
    let mut all = list_everywhere(&call).await?;
    all.salvage.sort_by(|one, other| (&other.at, &one.name).cmp(&(&one.at, &other.name)));
    Ok(SalvageListReply { bytes: all.salvage.iter().map(|row| row.bytes).sum(), ..all })
}

/// `call` is one of `salvage-list`.
async fn list_everywhere(call: &Call) -> Result<SalvageListReply> {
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
pub(super) async fn locate(
    call: &Call,
    given: &str,
    repo: Option<String>,
) -> Result<(Arc<Link>, String, Option<String>)> {
    let decide = async {
        let mut search = Call::own(call.fleet, &SalvageListRequest { repo, id: Some(given.to_owned()) }).await?;
        (search.machine, search.caller) = (call.machine.clone(), call.caller.clone());
        let found = list_everywhere(&search).await?;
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
    Ok((call.fleet.machine(&alias).await?, id, repo))
}
