//! Prepares tasks that are to wait: the machine that keeps them, its checkout, and what they wait for.

use rove_proto::pb::{AddRequest, LocateRequest};

use crate::call::Checkout;
use crate::features::add_tier;
use crate::features::queues::prerequisites;
use crate::features::repos::RepoSource;
use crate::verbs::prelude::*;

/// It is stored before it is sent, since a retry has to send the very same.
#[derive(Serialize, Deserialize)]
pub(super) struct QueuePlan {
    /// The machine that the tasks wait on, and its checkout.
    pub machine: String,
    pub repo: String,
    pub base_branch: Option<String>,
    pub queueing: pb::Queueing,
    pub tier: crate::features::add_plan::TierChoice,
}

impl QueuePlan {
    pub(super) async fn of(call: &Call, request: &AddRequest) -> Result<Self> {
        let link = call.fleet.machine(request.queue_on.as_deref().unwrap_or(LOCAL)).await?;
        if link.is_beyond() {
            let message = format!("--queue-on takes a machine that is registered here, which {} is not", link.alias);
            return Err(Error::usage(Code::BadFlag, call.verb.name, message));
        }
        let start_on = match call.machine.as_deref() {
            Some(alias) if alias == link.alias => LOCAL,
            Some(alias) if let Some(own) = alias.strip_prefix(&format!("{}/", link.alias)) => own,
            Some(LOCAL) => {
                let message =
                    format!("the tasks wait on {}, whose hub does not know this machine as local", link.alias);
                return Err(Error::usage(Code::ConflictingFlags, call.verb.name, message));
            }
            Some(alias) if alias != AUTO && link.is_local() => call.fleet.machine(alias).await.map(|_| alias)?,
            Some(alias) => alias,
            None if request.queue_on.is_some() => AUTO,
            None => LOCAL,
        };
        let after = prerequisites::find(call.fleet, &request.after).await?;
        let mut plan = Self {
            machine: link.alias.clone(),
            repo: request.repo[0].clone(),
            base_branch: request.base_branch.clone(),
            queueing: pb::Queueing { start_on: start_on.to_owned(), after, callers_tip: None },
            tier: add_tier::choose(call, request).await,
        };
        if !link.is_local() {
            plan.bring_base(call, &link, request).await?;
            if let Err(cause) = call.fleet.look_beyond(&link).await {
                call.notify(format!(
                    "tasks that {} starts on its other machines will not show here: {cause}",
                    link.alias
                ));
            }
        }
        Ok(plan)
    }

    /// Finds the other machine's checkout, and sends it the base as it stands here.
    async fn bring_base(&mut self, call: &Call, link: &Arc<Link>, request: &AddRequest) -> Result<()> {
        let revision = Some(request.base_branch.clone().unwrap_or_default());
        let source = RepoSource::read(call, &self.repo, LocateRequest { revision, ..Default::default() }).await?;
        let base = source.here.revision.clone();
        let question = LocateRequest {
            clone: request.clone,
            allow_fork: request.allow_fork,
            wanted: base.as_ref().map(|base| base.commit.clone()),
            ..Default::default()
        };
        let located = source.find_on(call, link, question).await?;
        self.repo = located.path().to_owned();
        let Some(base) = base else { return Ok(()) };
        let here = Checkout { link: call.fleet.local().clone(), path: source.here.path().to_owned() };
        call.transfer(&here, &Checkout { link: link.clone(), path: self.repo.clone() }, &base.commit, located.lacking)
            .await?;
        let as_branch = LocateRequest { branch: Some(base.name.clone()), ..Default::default() };
        let is_branch =
            RepoSource::read(call, &here.path, as_branch).await?.here.branch_tip.as_ref() == Some(&base.commit);
        self.queueing.callers_tip = is_branch.then_some(base.commit);
        self.base_branch = Some(base.name);
        Ok(())
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        let (machine, branch) = (self.machine.as_str(), self.base_branch.as_deref().unwrap_or_default());
        match error.code() {
            Code::BranchDiverged => error
                .hint(format!("Merge what {machine} has into {branch} here first. land-pull names the commit."))
                .next(["api", "land-pull", "--machine", machine, "--branch", branch]),
            _ => error,
        }
    }
}

pub(super) async fn add(call: &Call, request: AddRequest) -> Result<pb::AddReply> {
    let is_always_the_same = request.queue_on.is_none() && request.after.is_empty() && request.tier() != pb::Tier::Auto;
    let plan = QueuePlan::of(call, &request);
    let plan = if is_always_the_same { plan.await } else { call.plan(plan).await }?;
    let request = AddRequest {
        repo: vec![plan.repo.clone()],
        base_branch: plan.base_branch.clone(),
        queueing: Some(plan.queueing.clone()),
        tier: plan.tier.tier.map(Into::into),
        tier_is_advice: plan.tier.tier.is_some() && plan.tier.explanation.is_some(),
        queue: true,
        queue_on: None,
        ..request
    };
    let reply = call.ask(&*call.fleet.machine(&plan.machine).await?, &request).await.map_err(|it| plan.explain(it))?;
    Ok(pb::AddReply { tier_auto: plan.tier.explanation, ..reply })
}
