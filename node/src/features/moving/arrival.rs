//! The target machine's steps in a move: stage a copy that no verb can see, then activate or discard it.

use rove_git::worktree::packed_checkout::TargetPath;
use rove_runtime::operations::Operation;

use super::manifest::{Manifest, MovingTask};
use super::{MoveTicket, engines, move_group, target_paths, transfer_file};
use crate::features::prelude::*;
use crate::model::TabConversation;
use crate::store::MoveRecord;
use crate::tasks::repos::project;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Arrival {
    ticket: MoveTicket,
    epoch: u32,
    /// Each path with the task that owns it, in the order of that task's repositories.
    #[serde(rename = "berths")]
    target_paths: Vec<(TaskId, TargetPath)>,
    phase: ArrivalPhase,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ArrivalPhase {
    Staging,
    Staged,
    /// The tasks are listed, and these engines have yet to be started.
    Listed {
        arrived: pb::Arrived,
        engines: Vec<TaskId>,
    },
    Active(pb::Arrived),
    Discarded,
}

impl Operation for Arrival {
    const KIND: &'static str = "arrival";

    fn key(&self) -> String {
        self.ticket.id.to_string()
    }
}

impl MoveRecord for Arrival {
    const SIDE: &'static str = "target";

    fn has_ended(&self) -> bool {
        matches!(self.phase, ArrivalPhase::Active(_) | ArrivalPhase::Discarded)
    }
}

impl Arrival {
    fn is_hidden(&self) -> bool {
        matches!(self.phase, ArrivalPhase::Staging | ArrivalPhase::Staged)
    }

    async fn undo_unpack(&self, core: &Core) -> Result<()> {
        if self.phase == ArrivalPhase::Staging {
            core.wait_for_old_git().await;
        }
        let git = core.git(&[]).await;
        for (_, target_path) in &self.target_paths {
            target_path.undo_unpack(&Repo::open(&git, &target_path.checkout.repo).await?).await?;
        }
        Ok(())
    }
}

pub(crate) async fn stage(core: &Core, ticket: MoveTicket, repos: Vec<String>) -> Result<pb::StepTaken> {
    match core.store.move_record::<Arrival>(&ticket.id).await? {
        Some(earlier) if earlier.phase == ArrivalPhase::Staging => earlier.undo_unpack(core).await?,
        Some(earlier) if earlier.phase == ArrivalPhase::Discarded => return Err(ticket.called_off()),
        Some(_) => return Ok(pb::StepTaken {}),
        None => {}
    }
    let manifest = Manifest::read(core, &ticket).await?;
    if let Some(existing) = core.store.tasks().iter().find(|task| manifest.has(&task.id)) {
        existing.refuse_if_moving()?;
        return Err(Error::new(Code::TaskNotMovable, format!("the machine has a task {} already", existing.id)));
    }
    let epoch = manifest.epoch(&ticket.leader);
    for other in core.store.open_operations::<Arrival>().await? {
        // A task is in one move at a time, so the older of two moves was cancelled.
        if other.is_hidden() && other.ticket.leader == ticket.leader && other.ticket.id != ticket.id {
            if (other.epoch, &other.ticket.id) > (epoch, &ticket.id) {
                return Err(ticket.called_off());
            }
            discard(core, other.ticket).await?;
        }
    }

    let git = core.git(&[]).await;
    let mut repos = repos.into_iter();
    let clones_ignored = Settings::read(&core.home).await?.get(settings::CLONE_IGNORED)?;
    let mut arrival = Arrival { ticket, epoch, target_paths: Vec::new(), phase: ArrivalPhase::Staging };
    for MovingTask { task, packed, transcript, .. } in &manifest.members {
        let file = transcript.as_ref().map(|it| transfer_file::file(core, &arrival.ticket, it.file_number));
        if let Some(file) = file
            && !tokio::fs::try_exists(file).await.unwrap_or(false)
        {
            return Err(Error::new(Code::TransferFailed, "the task's transcript has not arrived"));
        }
        for (part, packed) in move_group::own_parts(task).into_iter().zip(packed) {
            let root = repos.next().ok_or_else(|| Error::internal("a checkout of the task has no repository here"))?;
            let repo = Repo::open(&git, root.as_ref()).await?;
            let (target_path, _reservation) = target_paths::choose(core, &repo, task, part, packed).await?;
            arrival.target_paths.push((task.id.clone(), target_path.clone()));
            core.store.save_move(arrival.clone()).await?;
            fail_point!("move.places-chosen");
            packed.unpack(&repo, &target_path).await?;
            fail_point!("move.unpacked");
            if clones_ignored && packed.has_worktree() {
                let cloned = worktree::clone_ignored(&repo, &target_path.checkout).await;
                worktree::inventory::copies::record(&repo, &target_path.checkout, cloned).await;
            }
        }
    }
    core.store.save_move(Arrival { phase: ArrivalPhase::Staged, ..arrival }).await.map(|()| pb::StepTaken {})
}

pub(crate) async fn discard(core: &Core, ticket: MoveTicket) -> Result<pb::StepTaken> {
    match core.store.move_record::<Arrival>(&ticket.id).await? {
        Some(arrival) if arrival.is_hidden() => arrival.undo_unpack(core).await?,
        Some(arrival) if arrival.phase != ArrivalPhase::Discarded => {
            return Err(Error::internal("the task has arrived"));
        }
        _ => {}
    }
    transfer_file::clear(core, &ticket).await;
    fail_point!("move.vacated");
    let discarded = Arrival { ticket, epoch: 0, target_paths: Vec::new(), phase: ArrivalPhase::Discarded };
    core.store.save_move(discarded).await.map(|()| pb::StepTaken {})
}

pub(crate) async fn activate(
    core: &'static Core,
    ticket: MoveTicket,
    workers: Vec<pb::WorkerLink>,
) -> Result<pb::Arrived> {
    let unstaged = || Error::new(Code::TransferFailed, "the machine has no staged copy of the task");
    let arrival: Arrival = core.store.move_record(&ticket.id).await?.ok_or_else(unstaged)?;
    let (mut arrived, engines) = match arrival.phase.clone() {
        ArrivalPhase::Staging | ArrivalPhase::Discarded => return Err(unstaged()),
        ArrivalPhase::Active(arrived) => return Ok(arrived),
        ArrivalPhase::Listed { arrived, engines } => (arrived, engines),
        ArrivalPhase::Staged => list(core, arrival.clone(), workers).await?,
    };
    fail_point!("move.listed");
    for id in &engines {
        match engines::restart(core, &ticket, id).await {
            Ok(resumed) => {
                let rows = arrived.tasks.iter_mut().filter(|row| row.task_id == id.as_str());
                rows.for_each(|row| (row.started, row.resumed) = (true, resumed));
            }
            Err(cause) => arrived.warnings.push(format!("the engine of {id} was not started: {cause}")),
        }
    }
    transfer_file::clear(core, &ticket).await;
    fail_point!("move.restarted");
    core.store.save_move(Arrival { phase: ArrivalPhase::Active(arrived.clone()), ..arrival }).await.map(|()| arrived)
}

/// Adds the moved tasks to this node in one transaction. Returns the tasks whose engines have to be started.
async fn list(
    core: &'static Core,
    arrival: Arrival,
    workers: Vec<pb::WorkerLink>,
) -> Result<(pb::Arrived, Vec<TaskId>)> {
    let Manifest { from, mut members, warnings, .. } = Manifest::read(core, &arrival.ticket).await?;
    let mut arrived = pb::Arrived { epoch: arrival.epoch, tasks: Vec::new(), warnings };
    let git = core.git(&[]).await;
    let ids: Vec<_> = members.iter().map(|member| member.task.id.clone()).collect();
    let mut pinned: Vec<TabConversation> = Vec::new();
    for member in &mut members {
        let task = &mut member.task;
        task.workspace.record_departure(&from);
        localize(task, &arrival, &ids, &mut arrived.warnings);
        task.workspace.record_arrival(core.store.node_id());
        for link in workers.iter().filter(|link| link.dispatcher == task.id.as_str()) {
            let tab = TabKey { task: link.worker.as_str().into(), tab: TabId::first() };
            task.move_history.add_distant_worker(Address { node: from.clone(), tab });
        }
        let repo = Repo::open(&git, &task.checkout().repo).await?;
        task.repo_id = repo.id().await;
        if !project::is_scratch(&core.home, repo.root())
            && let Err(cause) = project::save(core, &repo).await
        {
            arrived.warnings.push(format!("the repository was not saved as a project: {cause}"));
        }
        arrived.tasks.push(pb::MovedTask {
            task_id: task.id.to_string(),
            branch: task.checkout().branch.clone(),
            worktree_path: task.folder().map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default(),
            ..Default::default()
        });
        pinned.extend(engines::bring_conversation(core, &arrival.ticket, &from, member).await?);
    }
    arrived.tasks.sort_by_key(|row| row.task_id != arrival.ticket.leader.as_str());
    let engines: Vec<_> = members.iter().filter(|it| it.engine_was_running).map(|it| it.task.id.clone()).collect();
    let listed =
        Arrival { phase: ArrivalPhase::Listed { arrived: arrived.clone(), engines: engines.clone() }, ..arrival };
    let write = move |tx: &mut Tx<'_>| {
        for MovingTask { task, tab, held, reports, .. } in members {
            let key = task.first_tab();
            tx.put_task(task)?;
            tab.into_iter().try_for_each(|tab| tx.put_tab(tab))?;
            held.iter().try_for_each(|prompt| tx.hold(&key, prompt))?;
            tx.restore_reports(&key.task, &reports)?;
        }
        pinned.iter().try_for_each(|pinned| tx.put_turns(pinned, &[]))?;
        update_dispatchers(tx, &ids, core.store.node_id(), &from)?;
        tx.put_move(&listed)
    };
    core.store.write(write).await.map(|()| (arrived, engines))
}

/// Replaces everything in the task's record that refers to the source machine.
fn localize(task: &mut Task, arrival: &Arrival, group: &[TaskId], warnings: &mut Vec<String>) {
    let id = task.id.clone();
    let workspace = &mut task.workspace;
    let owner = workspace.owner.clone().unwrap_or_else(|| id.clone());
    let own: Vec<_> = arrival.target_paths.iter().filter(|(of, _)| *of == owner).map(|(_, it)| &it.checkout).collect();
    workspace.extras.truncate(own.len().saturating_sub(1));
    let extras = workspace.extras.iter_mut().map(|extra| &mut extra.checkout);
    for (checkout, here) in workspace.checkouts.iter_mut().chain(extras).zip(own) {
        if here.branch != checkout.branch && owner == id {
            let old = &checkout.branch;
            let new = &here.branch;
            warnings.push(format!("the branch {old} holds other work on the new machine, so {id} is now on {new}"));
        }
        checkout.clone_from(here);
    }
    workspace.named = false;
    if task.project.take().is_some() {
        warnings.push(format!("{id} is listed under its own repository again"));
    }
    if let Some(parent) = task.parent.take_if(|parent| !group.contains(parent)) {
        warnings.push(format!("{id} is no longer nested under {parent}, which stayed"));
    }
    (task.move_history.moving, task.move_history.epoch) = (None, task.move_history.epoch.saturating_add(1));
}

/// Updates dispatchers' addresses, so that an address names this node exactly when the dispatcher is here.
fn update_dispatchers(tx: &mut Tx<'_>, group: &[TaskId], here: &NodeId, elsewhere: &NodeId) -> Result<()> {
    for task in tx.tasks_where(|task| task.dispatcher.is_some()) {
        let Some(home) = task.dispatcher.clone() else { continue };
        let node = if group.contains(&home.tab.task) {
            here.clone()
        } else if group.contains(&task.id) && home.node == *here && tx.task(&home.tab.task).is_err() {
            elsewhere.clone()
        } else {
            continue;
        };
        tx.amend_for_move(&task.id, |task| task.dispatcher = Some(Address { node, ..home }))?;
    }
    Ok(())
}
