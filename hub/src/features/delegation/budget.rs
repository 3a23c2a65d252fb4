//! Brings the budget's reservations up to date with what the nodes have metered.

use rove_proto::models::{Bill, dollars};

use crate::features::prelude::*;
use crate::store::{Account, HeldBudget, SpendKind};

const NODE_TIMEOUT: Duration = Duration::from_secs(3);
/// A start that was sent this long ago, and that its node has not heard of, is never going to arrive.
const LOST_START_MS: i64 = 60_000;

pub(crate) struct Budget {
    fleet: &'static Fleet,
    /// Held from a reservation until its node has answered.
    pub starts: Locks<TaskId>,
}

impl Budget {
    pub(crate) fn new(fleet: &'static Fleet) -> Self {
        Self { fleet, starts: Locks::default() }
    }

    /// Asks what each open reservation that can affect `account` has cost. Returns the machines that did not answer.
    pub(crate) async fn reconcile(&self, account: impl Into<Option<Account>>) -> Result<Vec<String>> {
        // Members share the team's budget, so what any of them has reserved may be in the way.
        let open = self.fleet.store.open_reservations(account.into().filter(|one| *one == Account::OWN)).await?;
        let settle = async |reservation: &HeldBudget| match reservation.kind {
            SpendKind::Task => self.settle_task(reservation).await,
            SpendKind::Consult => self.settle_consult(reservation).await,
        };
        let settling: Vec<_> = open.iter().map(settle).collect();
        let mut silent = Vec::new();
        for (reservation, has_answered) in open.iter().zip(join_all(settling).await) {
            if !has_answered? && !silent.contains(&reservation.machine) {
                silent.push(reservation.machine.clone());
            }
        }
        Ok(silent)
    }

    /// Settles a consult whose hub stopped while it waited for the answer. Returns whether the node answered.
    async fn settle_consult(&self, HeldBudget { task, machine, question, .. }: &HeldBudget) -> Result<bool> {
        if self.starts.is_held(task) {
            return Ok(true);
        }
        let mut spent = None;
        if let Some(question) = question {
            let request = pb::FindConsultRequest { request_id: question.request.to_string() };
            let asked = async {
                let link = self.fleet.machine(machine).await?;
                link.rpc(request, async |to, it| to.github_relay().find_consult(it).await).await
            };
            let usage = match timeout(NODE_TIMEOUT, asked).await {
                Ok(Ok(found)) if found.is_running => return Ok(true),
                Ok(Ok(found)) => found.usage,
                Ok(Err(gone)) if matches!(gone.code(), Code::UnknownMachine | Code::MachineVersionSkew) => None,
                _ => return Ok(false),
            };
            spent = Some(usage.map_or(question.estimate, |usage| Bill::from(&usage).cost(&question.price, &[])));
        }
        // A retry may have taken the consult up meanwhile.
        if !self.starts.is_held(task) && self.fleet.store.record_spending(task, spent, true).await? {
            let detail = json!({"consult_id": task, "spent_usd": spent.map(dollars)});
            audit::record(&self.fleet.home, "budget_settled", detail).await;
        }
        Ok(true)
    }

    /// Returns whether the node answered.
    async fn settle_task(&self, HeldBudget { task, machine, at, .. }: &HeldBudget) -> Result<bool> {
        let Fleet { home, store, .. } = self.fleet;
        let request = pb::TaskStatusRequest { task_id: task.to_string() };
        let was_starting = self.starts.is_held(task);
        let asked = timeout(NODE_TIMEOUT, async { self.fleet.machine(machine).await?.ask(&request).await }).await;
        let (spent, is_final) = match asked {
            Ok(Ok(status)) => (Some(status.spent), status.status().has_ended()),
            // The machine has been removed, so the whole reservation counts as spent.
            Ok(Err(gone)) if gone.code() == Code::UnknownMachine => (None, true),
            Ok(Err(busy)) if busy.code() == Code::TaskBusy => return Ok(true),
            Ok(Err(unknown)) if unknown.code() == Code::TaskNotFound => {
                if was_starting || self.starts.is_held(task) || time::age(*at, time::now()) < LOST_START_MS {
                    return Ok(true);
                }
                // A reservation that has spent something is not released: its node has lost its store.
                store.release(task).await?;
                (Some(0), true)
            }
            _ => return Ok(false),
        };
        if store.record_spending(task, spent, is_final).await? {
            audit::record(home, "budget_settled", json!({"task_id": task, "spent_usd": spent.map(dollars)})).await;
        }
        Ok(true)
    }
}
