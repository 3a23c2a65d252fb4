//! Tells a task's machines that `land --here` has merged it, and has them clear up. The merge stands whatever happens
//! there. The news is written down before the merge, and stays until they have heard it.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use rove_proto::ids::RequestId;
use rove_proto::pb::land_reply::Outcome;
use rove_proto::pb::{self, LandReply, LandRequest};
use rove_proto::{Code, Error, Result, rpc};
use rove_runtime::fail_point;
use serde::{Deserialize, Serialize};

use crate::Hub;
use crate::call::Call;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend;
use crate::verbs::lifecycle::land::ask_for_rest;

/// The store never prunes these, however long a machine stays away.
pub(crate) const KEY_PREFIX: &str = "landings/untold/";
/// Also the time that the node has to take up a merge which it was sent just before the hub died.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct News {
    /// Of the call that lands it.
    id: RequestId,
    task: String,
    /// The machine with the task's files, and that of its agent if it is another.
    files: String,
    agent: Option<String>,
    wants_removal: bool,
    delete_branch: bool,
    /// Its worktrees held no work besides what has landed.
    is_finished: bool,
    /// The node's [`pb::Landed`], encoded, once that is known. The node itself keeps it only for a week.
    landed: Option<Vec<u8>>,
}

/// Takes up what the last hub left.
pub(crate) async fn recover(hub: &'static Hub) -> Result<()> {
    let left = hub.store.plans_under(KEY_PREFIX).await?.into_iter();
    left.filter_map(|plan| serde_json::from_str::<News>(&plan).ok()).for_each(|news| news.tell_later(hub));
    Ok(())
}

impl News {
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

    /// Has this machine's node make the `merge`, and tells of it.
    pub(crate) async fn land(mut self, call: &Call, merge: &LandRequest) -> Result<LandReply> {
        self.record(call.hub).await?;
        let mut reply = call.ask(call.hub.local(), merge).await;
        let is_settled = match &mut reply {
            Ok(LandReply { outcome: Some(Outcome::Landed(landed)) }) => {
                fail_point!("hub.visitor-landed");
                self.landed = Some(landed.encode_to_vec());
                self.tell(call, landed).await
            }
            Ok(_) => true,
            Err(cause) => !cause.is_in_doubt(),
        };
        if !is_settled || self.forget(call.hub).await.is_err() {
            self.tell_later(call.hub);
        }
        reply
    }

    fn key(&self, stage: &str) -> RequestId {
        format!("{KEY_PREFIX}{}/{stage}", self.id).into()
    }

    async fn record(&self, hub: &Hub) -> Result<()> {
        let key = self.key(if self.landed.is_some() { "merged" } else { "asked" });
        hub.store.plan(&key, b"", Some(serde_json::json!(self))).await.map(drop)
    }

    async fn forget(&self, hub: &Hub) -> Result<()> {
        hub.store.forget_plan(&self.key("asked")).await?;
        hub.store.forget_plan(&self.key("merged")).await
    }

    fn tell_later(self, hub: &'static Hub) {
        rove_runtime::background::spawn("landings", move || self.clone().keep_trying(hub));
    }

    async fn keep_trying(mut self, hub: &'static Hub) {
        loop {
            tokio::time::sleep(PAUSE).await;
            if self.try_again(hub).await.is_ok_and(|is_settled| is_settled) && self.forget(hub).await.is_ok() {
                return;
            }
        }
    }

    /// Returns whether nothing is left to tell.
    async fn try_again(&mut self, hub: &'static Hub) -> Result<bool> {
        if self.landed.is_none() {
            let request = &pb::EarlierReplyRequest { request_id: self.id.to_string() };
            let ask = |local: Arc<Connection>| async move { local.repos().earlier_reply(request.clone()).await };
            let reply = resend::read(hub.local(), ask).await?.into_inner().reply.unwrap_or_default();
            let Some(Outcome::Landed(landed)) = rpc::decode::<LandReply>(&reply)?.outcome else { return Ok(true) };
            self.landed = Some(landed.encode_to_vec());
        }
        self.record(hub).await?;
        for alias in [&self.files].into_iter().chain(&self.agent) {
            // A machine that is down is dialled at the link's own pace.
            if hub.machine(alias).await.is_ok_and(|link| link.status().connection.is_none()) {
                return Ok(false);
            }
        }
        let request = LandRequest { task_id: self.task.clone(), ..Default::default() };
        let call = Call::own(hub, &request).await?.under(self.id.clone());
        Ok(self.tell(&call, &mut rpc::decode(self.landed.as_deref().unwrap_or_default())?).await)
    }

    /// Adds to `landed` what was cleared away. Returns false if a machine has yet to hear of it.
    async fn tell(&self, call: &Call, landed: &mut pb::Landed) -> bool {
        let (task, merges) = (&self.task, std::mem::take(&mut landed.merges));
        let strategy = Some(landed.strategy);
        let tell = async |alias: &str, removes: bool| {
            let news = LandRequest {
                task_id: task.clone(),
                landed_there: merges.clone(),
                strategy,
                remove_worktree: Some(removes),
                delete_branch: self.delete_branch,
                ..Default::default()
            };
            let link = call.hub.machine(alias).await?;
            // A retry may find the agent in another state, and a node takes only one request under an id.
            match call.ask_as_step(&link, if removes { "clear" } else { "keep" }, &news).await?.outcome {
                Some(Outcome::Landed(cleared)) => Ok((link, cleared)),
                _ => Err(Error::internal("the node did not say what it cleared away")),
            }
        };
        let mut is_settled = true;
        let mut untold = |alias: &str, cause: &Error| {
            if cause.code() != Code::MachineUnreachable && !cause.is_in_doubt() {
                return format!("the task is not marked as landed on {alias}: {cause}");
            }
            is_settled = false;
            format!("the task will be marked as landed, and cleared up, once {alias} answers: {}", cause.message)
        };
        let in_use = match self.agent.as_ref().filter(|_| self.wants_removal) {
            Some(_) if call.caller.verified.as_ref().is_some_and(|own| own.task_id == *task) => {
                Some("the command was run from inside it".to_owned())
            }
            Some(agent) => {
                let at_rest = async { ask_for_rest(&*call.hub.machine(agent).await?, task, None, false).await };
                at_rest.await.map_or_else(|busy| Some(busy.message.clone()), |rest| rest.engine_kept)
            }
            None => None,
        };
        let kept = |reason: String| Some(pb::WorktreeRemoval { reason: Some(reason), ..Default::default() });
        let removes = self.wants_removal && in_use.is_none();
        let mut has_newer_commits = false;
        match tell(&self.files, removes).await {
            Ok((files, cleared)) => {
                has_newer_commits = files.read_mirror(|mirror| mirror.task(task)).is_some_and(|it| it.landed.is_none());
                for row in &mut landed.repos {
                    row.cleanup = cleared.repos.iter().find(|it| it.name == row.name).and_then(|it| it.cleanup.clone());
                }
                landed.cleanup = cleared.cleanup;
            }
            Err(cause) => {
                landed.warnings.push(untold(&self.files, &cause));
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
        // Uncommitted files are a job for the engine to finish. Ignored ones may keep the worktree, but not the engine.
        if let Some(agent) = self.agent.as_ref().filter(|_| !has_newer_commits)
            && let Err(cause) = tell(agent, removes && self.is_finished).await
        {
            landed.warnings.push(untold(agent, &cause));
        }
        is_settled
    }
}
