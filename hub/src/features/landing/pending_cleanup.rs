//! Tells a task's machines that `land --here` has merged it, and has them clean up. The merge stands whatever
//! happens there. The clean-up is recorded before the merge, and stays open until both machines have been
//! told.

use prost::Message;
use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::{LandReply, LandRequest};
use rove_runtime::background;

use crate::features::prelude::*;
use crate::features::remote_workspace::agent_at_rest::ask_for_rest;

/// This also gives the node time to start a merge that it was sent just before the hub died.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingCleanup {
    /// The request id of the `land`.
    id: RequestId,
    task: String,
    /// The machine with the task's files, and that of its agent if it is another.
    files: String,
    agent: Option<String>,
    wants_removal: bool,
    delete_branch: bool,
    /// Whether the task's worktrees held no work besides what has landed.
    is_finished: bool,
    /// The node's [`pb::Landed`], encoded, once that is known. The node itself keeps it only for a week.
    landed: Option<Vec<u8>>,
}

impl Operation for PendingCleanup {
    const KIND: &'static str = "pending-cleanup";

    fn key(&self) -> String {
        self.id.to_string()
    }
}

impl PendingCleanup {
    pub(crate) fn of(
        call: &Call,
        files: &Link,
        agent: Option<&Link>,
        request: &LandRequest,
        is_finished: bool,
    ) -> Self {
        Self {
            id: call.id().clone(),
            task: request.task_id.clone(),
            files: files.alias.clone(),
            agent: agent.map(|agent| agent.alias.clone()),
            wants_removal: request.remove_worktree != Some(false),
            delete_branch: request.delete_branch,
            is_finished,
            landed: None,
        }
    }

    /// Has this machine's node make the `merge`, and then tells the task's machines.
    pub(crate) async fn land(mut self, call: &Call, merge: &LandRequest) -> Result<LandReply> {
        if !call.fleet.store.is_open(&self).await? {
            call.fleet.store.save_operation(&self).await?;
        }
        let mut reply = call.ask(call.fleet.local(), merge).await;
        let is_settled = match &mut reply {
            Ok(LandReply { outcome: Some(Outcome::Landed(landed)) }) => {
                fail_point!("hub.landed-here");
                self.landed = Some(landed.encode_to_vec());
                self.report(call, landed).await
            }
            Ok(_) => true,
            Err(cause) => !cause.is_in_doubt(),
        };
        let fleet = call.fleet;
        if !is_settled || fleet.store.close_operation(&self).await.is_err() {
            background::spawn(Self::KIND, move || self.clone().finish(fleet));
        }
        reply
    }

    /// Tries again and again until the task's machines have been told.
    pub(crate) async fn finish(mut self, fleet: &'static Fleet) {
        loop {
            sleep(PAUSE).await;
            if self.try_again(fleet).await == Ok(true) && fleet.store.close_operation(&self).await.is_ok() {
                return;
            }
        }
    }

    /// Returns whether the clean-up is finished.
    async fn try_again(&mut self, fleet: &'static Fleet) -> Result<bool> {
        if self.landed.is_none() {
            let request = pb::EarlierReplyRequest { request_id: self.id.to_string() };
            let earlier = fleet.local().rpc(request, async |to, it| to.repos().earlier_reply(it).await).await?;
            let reply = earlier.reply.unwrap_or_default();
            let Some(Outcome::Landed(landed)) = rpc::decode::<LandReply>(&reply)?.outcome else { return Ok(true) };
            self.landed = Some(landed.encode_to_vec());
        }
        fleet.store.save_operation(self).await?;
        for alias in [&self.files].into_iter().chain(&self.agent) {
            if fleet.is_offline(alias).await {
                return Ok(false);
            }
        }
        let request = LandRequest { task_id: self.task.clone(), ..Default::default() };
        let call = Call::own(fleet, &request).await?.under(self.id.clone());
        Ok(self.report(&call, &mut rpc::decode(self.landed.as_deref().unwrap_or_default())?).await)
    }

    /// Tells the machines, and adds to `landed` what they removed. Returns false if one has yet to be told.
    async fn report(&self, call: &Call, landed: &mut pb::Landed) -> bool {
        let (task, merges) = (&self.task, std::mem::take(&mut landed.merges));
        let strategy = Some(landed.strategy);
        let report = async |alias: &str, removes: bool| {
            let request = LandRequest {
                task_id: task.clone(),
                landed_there: merges.clone(),
                strategy,
                remove_worktree: Some(removes),
                delete_branch: self.delete_branch,
                ..Default::default()
            };
            let link = call.fleet.machine(alias).await?;
            // A retry may find the agent in another state, and a node takes only one request under an id.
            match call.ask_as_step(&link, if removes { "clear" } else { "keep" }, &request).await?.outcome {
                Some(Outcome::Landed(cleared)) => Ok((link, cleared)),
                _ => Err(Error::internal("the node did not say what it cleared away")),
            }
        };
        let mut is_settled = true;
        let mut warning = |alias: &str, cause: &Error| {
            if cause.code() != Code::MachineUnreachable && !cause.is_in_doubt() {
                return format!("the task is not marked as landed on {alias}: {cause}");
            }
            is_settled = false;
            format!("the task will be marked as landed, and cleared up, once {alias} answers: {}", cause.message)
        };
        let in_use = match self.agent.as_ref().filter(|_| self.wants_removal) {
            Some(_) if call.own_task() == Some(task) => Some("the command was run from inside it".to_owned()),
            Some(agent) => {
                let at_rest = async { ask_for_rest(&*call.fleet.machine(agent).await?, task, None, false).await };
                at_rest.await.map_or_else(|busy| Some(busy.message.clone()), |rest| rest.engine_kept)
            }
            None => None,
        };
        let kept = |reason: String| Some(pb::WorktreeRemoval { reason: Some(reason), ..Default::default() });
        let removes = self.wants_removal && in_use.is_none();
        let mut has_newer_commits = false;
        match report(&self.files, removes).await {
            Ok((files, cleared)) => {
                has_newer_commits = files.task(task).is_some_and(|it| it.landed.is_none());
                for row in &mut landed.repos {
                    row.cleanup = cleared.repos.iter().find(|it| it.name == row.name).and_then(|it| it.cleanup.clone());
                }
                landed.cleanup = cleared.cleanup;
            }
            Err(cause) => {
                landed.warnings.push(warning(&self.files, &cause));
                landed.cleanup = Some(pb::Cleanup {
                    worktree: kept(cause.message.clone()),
                    branch_kept: self.delete_branch.then(|| pb::BranchKept { reason: cause.message.clone() }),
                    branch_anchor: None,
                });
            }
        }
        if let Some(reason) = in_use {
            landed.cleanup.get_or_insert_default().worktree = kept(reason);
        }
        // Uncommitted files keep the engine running, so that it can finish them. Ignored files keep only the
        // worktree.
        if let Some(agent) = self.agent.as_ref().filter(|_| !has_newer_commits)
            && let Err(cause) = report(agent, removes && self.is_finished).await
        {
            landed.warnings.push(warning(agent, &cause));
        }
        is_settled
    }
}
