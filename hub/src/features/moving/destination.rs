//! Chooses the machine that a task moves to, and finds its checkouts there.

use rove_proto::pb::{Located, MoveRequest, TransferPack, TransferSummary};

use crate::call::targets::RemoteBase;
use crate::features::placement::FleetSnapshot;
use crate::features::prelude::*;
use crate::features::repos::no_checkout;
use crate::fleet::bookings::Resources;
use crate::fleet::resend::{from_machine, version_skew};

pub(crate) async fn choose(
    call: &Call,
    from: &Link,
    request: &MoveRequest,
    summary: &TransferSummary,
) -> Result<Booking> {
    if request.to != AUTO {
        let to = call.fleet.machine(&request.to).await?;
        check(call, &to, summary, request.clone).await?;
        return Ok(call.fleet.bookings.lock().book(&to, Resources::LoadAndSlot));
    }
    let repo = summary.packs.first().and_then(|pack| pack.identity.as_ref()).filter(|_| !request.clone);
    let mut snapshot = FleetSnapshot::take(call.fleet, repo, false).await?;
    snapshot.require_accepting_tasks();
    snapshot.rule_out(from, "holds the task".to_owned());
    // Each pass rules out one more machine, so the loop ends.
    loop {
        let mut placed = snapshot.place(&[summary.engines.first().map(String::as_str)], false)?;
        let booking = placed.bookings.swap_remove(0);
        match check(call, &booking.link, summary, request.clone).await {
            Ok(()) => {
                call.notify(format!("--to auto → {}", placed.summary));
                return Ok(booking);
            }
            Err(unfit) => snapshot.rule_out(&booking.link, unfit.message.clone()),
        }
    }
}

async fn check(call: &Call, to: &Link, summary: &TransferSummary, clone: bool) -> Result<()> {
    let connection = to.connect().await?;
    if let Some(lacking) = connection.lacks(call.verb, &[]) {
        return Err(version_skew(to, &connection, &lacking));
    }
    if to.read_vitals(&connection).await.is_ok_and(|reading| reading.vitals.refuses_tasks) {
        let refusal = Error::new(Code::InboundDenied, format!("{} denies the class create", to.alias));
        return Err(from_machine(to, refusal.next(["machine", "inbound", "allow", "create"])));
    }
    for pack in &summary.packs {
        let questions = LocateRequest { clone, engines: summary.engines.clone(), ..Default::default() };
        if let Some(engine) = locate(call, to, pack, questions).await?.missing_engines.first() {
            return Err(Error::new(Code::TaskNotMovable, format!("{} lacks the engine {engine}", to.alias)));
        }
    }
    Ok(())
}

/// Asks `questions` of the machine's checkout of a pack's repository, which has to exist.
pub(crate) async fn locate(call: &Call, to: &Link, pack: &TransferPack, questions: LocateRequest) -> Result<Located> {
    let repo = Some(Repo::Identity(pack.identity.clone().unwrap_or_default()));
    let came_from = former_checkouts(call, to, pack).await?;
    let located = call.locate(to, LocateRequest { repo, came_from, ..questions }).await?;
    if located.path.is_none() { Err(no_checkout(call, to, &located)) } else { Ok(located) }
}

/// The checkouts on `to` that the moving tasks came from, for a pack's repository.
async fn former_checkouts(call: &Call, to: &Link, pack: &TransferPack) -> Result<Vec<String>> {
    let Some(leader) = call.task_id() else { return Ok(Vec::new()) };
    let Some(from) = call.fleet.holder(leader).await? else { return Ok(Vec::new()) };
    let node = to.node_id().await?;
    let tasks: Vec<_> = from.read_mirror(|mirror| {
        [leader.to_owned()].into_iter().chain(mirror.children(leader)).filter_map(|id| mirror.task(&id)).collect()
    });
    let bases = tasks.iter().flat_map(|task| RemoteBase::all_of(task, &node));
    Ok(bases.filter(|base| base.repo_there == pack.repo).filter_map(|base| base.repo_here).collect())
}
