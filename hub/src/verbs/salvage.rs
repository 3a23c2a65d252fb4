//! The salvage verbs. Salvage belongs to no task, so every machine is asked for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::pb::{self, SalvageListReply, SalvageListRequest, SilentMachine};
use rove_proto::{Code, Error, Result};
use tokio::time::timeout;

use crate::call::Call;
use crate::link::{LOCAL, Link};

/// Longer than for other reads, since a machine has to measure its folders.
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn list(call: Arc<Call>, request: SalvageListRequest) -> Result<SalvageListReply> {
    let mut all = gather(&call, request).await?;
    all.salvage.sort_by(|one, other| (&other.at, &one.name).cmp(&(&one.at, &other.name)));
    Ok(SalvageListReply { bytes: all.salvage.iter().map(|row| row.bytes).sum(), ..all })
}

pub(super) async fn restore(call: Arc<Call>, request: pb::SalvageRestoreRequest) -> Result<pb::SalvageRestoreReply> {
    let (link, id, repo) = locate(&call, &request.id, request.repo.clone()).await?;
    call.ask(&link, &pb::SalvageRestoreRequest { id, repo, ..request }).await
}

pub(super) async fn destroy(call: Arc<Call>, request: pb::SalvageDropRequest) -> Result<pb::SalvageDropReply> {
    let (link, id, repo) = locate(&call, &request.id, request.repo).await?;
    call.ask(&link, &pb::SalvageDropRequest { id, repo }).await
}

/// Asks the machine that `--machine` names, and else all.
async fn gather(call: &Call, request: SalvageListRequest) -> Result<SalvageListReply> {
    let (first, repo) = call.machine_with_repo(request.repo.as_deref()).await?;
    let others = if call.machine.is_none() { call.hub.warm_machines().await? } else { Vec::new() };
    let identity = match request.repo.as_deref().filter(|_| !others.is_empty()) {
        Some(given) => Some(call.identify(given).await.unwrap_or_default()),
        None => None,
    };
    let (own, theirs) =
        (SalvageListRequest { repo, ..request.clone() }, SalvageListRequest { repo: None, identity, ..request });
    let ask = async |link: &Arc<Link>| {
        let silence = || Error::new(Code::MachineUnreachable, format!("{} does not answer", link.alias));
        link.status().connection.ok_or_else(silence)?;
        timeout(TIMEOUT, call.ask(link, &theirs)).await.map_err(|_| silence())?
    };
    let (own, answers) = tokio::join!(call.ask(&first, &own), join_all(others.iter().map(ask).collect::<Vec<_>>()));
    let mut all = match own {
        Err(error) if error.code() == Code::NoLocalCheckout && !others.is_empty() => SalvageListReply::default(),
        own => own?,
    };
    for (link, answer) in others.iter().zip(answers) {
        let machine = link.alias.clone();
        match answer {
            Ok(reply) => {
                all.salvage.extend(reply.salvage);
                all.unreadable.extend(reply.unreadable.iter().map(|place| format!("{machine}:{place}")));
            }
            Err(error) => {
                all.unreachable.push(SilentMachine { machine, code: error.code, error: error.message.clone() })
            }
        }
    }
    Ok(all)
}

/// The machine with the salvage that an id or a name stands for, its id, and the repository of a ref.
async fn locate(call: &Call, given: &str, repo: Option<String>) -> Result<(Arc<Link>, String, Option<String>)> {
    let decide = async {
        let found = gather(call, SalvageListRequest { repo, id: Some(given.to_owned()), identity: None }).await?;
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
