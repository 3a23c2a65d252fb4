//! The source machine's steps in a move: freeze the tasks, then either commit and release them, or abort.

use rove_engines::Run;
use rove_git::Git;
use rove_git::worktree::checkpoint;
use rove_runtime::operations::Operation;

use super::manifest::{self, PackedMove};
use super::{MoveTicket, engines, move_group, transfer_file};
use crate::features::prelude::*;
use crate::model::Moving;
use crate::store::MoveRecord;
use crate::tasks::checkpoints;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Departure {
    ticket: MoveTicket,
    to: NodeId,
    #[serde(rename = "party")]
    group: Vec<TaskId>,
    /// The tasks whose engines the freeze ended. An abort starts them again.
    running: Vec<TaskId>,
    shipment: Option<PackedMove>,
    phase: DeparturePhase,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DeparturePhase {
    Frozen,
    Committed,
    Released(pb::Released),
    Aborted,
}

impl Operation for Departure {
    const KIND: &'static str = "departure";

    fn key(&self) -> String {
        self.ticket.id.to_string()
    }
}

impl MoveRecord for Departure {
    const SIDE: &'static str = "source";

    fn has_ended(&self) -> bool {
        matches!(self.phase, DeparturePhase::Released(_) | DeparturePhase::Aborted)
    }
}

async fn find(core: &Core, ticket: &MoveTicket) -> Result<Departure> {
    let found: Option<Departure> = core.store.move_record(&ticket.id).await?;
    found.filter(|it| it.phase != DeparturePhase::Aborted).ok_or_else(|| ticket.called_off())
}

pub(crate) async fn freeze(
    core: &'static Core,
    ticket: MoveTicket,
    request: pb::Departure,
) -> Result<pb::TransferSummary> {
    if core.store.move_record::<Departure>(&ticket.id).await?.is_none() {
        mark(core, ticket.clone(), request).await?;
        fail_point!("move.marked");
    }
    let departure = find(core, &ticket).await?;
    if let Some(PackedMove { summary, .. }) = departure.shipment {
        return Ok(pb::TransferSummary { committed: departure.phase != DeparturePhase::Frozen, ..summary });
    }
    for id in &departure.group {
        core.host.end(id).await?;
    }
    fail_point!("move.engines-ended");
    let shipment = manifest::pack(core, &ticket, &departure.group, &departure.running).await?;
    fail_point!("move.packed");
    let summary = shipment.summary.clone();
    core.store.save_move(Departure { shipment: Some(shipment), ..departure }).await.map(|()| summary)
}

/// Waits for running changes and pastes to finish, then marks the tasks as moving if they are idle.
async fn mark(core: &'static Core, ticket: MoveTicket, request: pb::Departure) -> Result<()> {
    let first_seen = move_group::gather(core, &ticket.leader)?;
    let ids: Vec<_> = first_seen.iter().map(|task| task.id.clone()).collect();
    for id in &ids {
        checkpoints::take_owed(core, id.as_str()).await;
    }
    let mut locks = tasks::workspace::lock_all(core, &first_seen).await;
    for id in &ids {
        locks.push(core.locks.checkpoints.lock(id).await);
    }
    for task in &first_seen {
        locks.push(core.locks.tabs.lock(&task.first_tab()).await);
    }
    move_group::require_rest(core, &move_group::gather(core, &ticket.leader)?, request.unattended).await?;

    let to = NodeId::from(request.to_node);
    let moving = Moving { id: ticket.id.clone(), leader: ticket.leader.clone(), to: to.clone(), committed: false };
    let write = move |tx: &mut Tx<'_>| {
        // No other transaction can run now, so the group cannot change before it is marked.
        let group = move_group::gather(core, &ticket.leader)?;
        if !group.iter().map(|task| &task.id).eq(&ids) {
            let message = "the task's children changed as the move began";
            return Err(Error::new(Code::TaskBusy, message).task(&ticket.leader));
        }
        let mut running = Vec::new();
        for id in &ids {
            tx.amend_for_move(id, |task| task.move_history.moving = Some(moving.clone()))?;
            for tab in core.store.tabs(id) {
                running.extend(move_group::has_live_engine(&tab).then(|| id.clone()));
                // The run is closed before its engine is ended, so that the exit is not reported as a crash.
                let run = tab.run.clone().map(|run| Run { phase: RunPhase::Closed, ..run });
                tx.put_tab(Tab { run, ..tab })?;
            }
        }
        tx.put_move(&Departure { ticket, to, group: ids, running, shipment: None, phase: DeparturePhase::Frozen })
    };
    core.store.write(write).await
}

pub(crate) async fn file_to_send(core: &Core, ticket: &MoveTicket, number: u32) -> Result<PathBuf> {
    let files = find(core, ticket).await?.shipment.map(|shipment| shipment.files).unwrap_or_default();
    files.into_iter().nth(number as usize).ok_or_else(|| Error::internal(format!("the move has no file {number}")))
}

pub(crate) async fn commit(core: &Core, ticket: MoveTicket) -> Result<pb::StepTaken> {
    let departure = find(core, &ticket).await?;
    let shipment =
        departure.shipment.as_ref().ok_or_else(|| Error::internal("nothing of the task has been sent yet"))?;
    if departure.phase == DeparturePhase::Frozen {
        shipment.require_current(core, &departure.group).await?;
        let give_up = |task: &mut Task| {
            task.move_history.epoch = task.move_history.epoch.saturating_add(1);
            if let Some(moving) = &mut task.move_history.moving {
                moving.committed = true;
            }
        };
        let write = move |tx: &mut Tx<'_>| {
            departure.group.iter().try_for_each(|id| tx.amend_for_move(id, give_up))?;
            tx.put_move(&Departure { phase: DeparturePhase::Committed, ..departure })
        };
        core.store.write(write).await?;
        fail_point!("move.committed");
    }
    Ok(pb::StepTaken {})
}

pub(crate) async fn abort(core: &'static Core, ticket: MoveTicket) -> Result<pb::Aborted> {
    // A move that never began is recorded too, so that a freeze that arrives late is refused.
    let departure = core.store.move_record(&ticket.id).await?.unwrap_or_else(|| Departure {
        ticket: ticket.clone(),
        to: "".into(),
        group: Vec::new(),
        running: Vec::new(),
        shipment: None,
        phase: DeparturePhase::Aborted,
    });
    match departure.phase {
        DeparturePhase::Committed | DeparturePhase::Released(_) => return Ok(pb::Aborted { committed: true }),
        DeparturePhase::Aborted => {}
        DeparturePhase::Frozen => {
            // A crash right after the mark may have left engines running that nothing watches.
            for id in &departure.group {
                core.host.end(id).await?;
            }
            let thawed = Departure { phase: DeparturePhase::Aborted, ..departure.clone() };
            let write = move |tx: &mut Tx<'_>| {
                thawed.group.iter().try_for_each(|id| tx.amend_for_move(id, |task| task.move_history.moving = None))?;
                tx.put_move(&thawed)
            };
            core.store.write(write).await?;
        }
    }
    fail_point!("move.thawed");
    for id in &departure.running {
        if let Err(cause) = engines::restart(core, &ticket, id).await {
            tracing::warn!(task = %id, "cannot start the engine again after a move was called off: {cause}");
        }
    }
    transfer_file::clear(core, &ticket).await;
    let aborted = Departure { running: Vec::new(), shipment: None, phase: DeparturePhase::Aborted, ..departure };
    core.store.save_move(aborted).await?;
    Ok(pb::Aborted { committed: false })
}

pub(crate) async fn release(core: &Core, ticket: MoveTicket) -> Result<pb::Released> {
    let departure = find(core, &ticket).await?;
    match departure.phase {
        DeparturePhase::Released(released) => return Ok(released),
        DeparturePhase::Committed => {}
        DeparturePhase::Frozen | DeparturePhase::Aborted => {
            return Err(Error::internal("the task has not been handed over"));
        }
    }
    let git = core.git(&[]).await;
    let mut released = pb::Released::default();
    for id in &departure.group {
        let task = core.store.task(id.as_str())?;
        if let Err(cause) = remove_files(core, &git, &task, &mut released).await {
            released.warnings.push(format!("some of {id} is still on the old machine: {cause}"));
        }
    }
    transfer_file::clear(core, &ticket).await;
    fail_point!("move.cleared");
    tracing::info!(salvaged = released.salvaged.join(" "), "moved away");
    let departure = Departure { phase: DeparturePhase::Released(released.clone()), ..departure };
    let routines = core.store.routines();
    core.store.write(move |tx| forget(tx, &departure, &routines)).await.map(|()| released)
}

async fn remove_files(core: &Core, git: &Git, task: &Task, released: &mut pb::Released) -> Result<()> {
    session::forget_init(&core.home, task).await;
    for part in move_group::own_parts(task) {
        if part.folder().is_some() {
            let removal = worktree::remove(git, part.checkout, true).await?;
            released.salvaged.extend(removal.salvaged);
            released.discarded.extend(removal.discarded);
            released.warnings.extend(removal.residue.map(|it| format!("cannot delete {}: {}", it.path, it.reason)));
        }
        checkpoint::transfer_or_delete(&Repo::open(git, &part.checkout.repo).await?, &task.id, None).await?;
    }
    Ok(())
}

/// Removes the moved tasks, and gives their new address to the dispatchers, workers and routines on this node.
fn forget(tx: &mut Tx<'_>, departure: &Departure, routines: &[Arc<crate::model::Routine>]) -> Result<()> {
    for routine in routines {
        let owner = routine.owner.clone().filter(|owner| departure.group.contains(&owner.tab.task));
        if let Some(owner) = owner.filter(|_| tx.routine(&routine.id).is_ok()) {
            tx.update_routine(&routine.id, |it| it.owner = Some(Address { node: departure.to.clone(), ..owner }))?;
        }
    }
    for id in &departure.group {
        let task = tx.task(id)?;
        tx.remove_task(id)?;
        let is_its_worker = |other: &Task| other.dispatcher.as_ref().is_some_and(|home| home.tab.task == *id);
        for worker in tx.tasks_where(is_its_worker) {
            let redirect = |home: &mut Address| home.node = departure.to.clone();
            tx.amend_for_move(&worker.id, |worker| worker.dispatcher.iter_mut().for_each(redirect))?;
        }
        if let Some(dispatcher) = task.dispatcher.as_ref().and_then(|home| tx.task(&home.tab.task).ok()) {
            let worker = Address { node: departure.to.clone(), tab: task.first_tab() };
            tx.amend_for_move(&dispatcher.id, |dispatcher| dispatcher.move_history.add_distant_worker(worker))?;
        }
    }
    tx.put_move(departure)
}
