//! Carries the tasks' commits to their landing queue, and the queue's verdicts back to them.

use rove_proto::pb::EntryStatus;
use tokio::time::Instant;

use super::{Queues, Scene, is_outage};
use crate::features::prelude::*;
use crate::features::remote_workspace::agent_at_rest::ask_for_rest;

/// An errand is not repeated sooner, since the mirror may not show its effect yet.
const REPEAT_PAUSE: Duration = Duration::from_secs(1);

/// The errands of the last moments. A task has one of each kind at a time, so that its notices arrive in order.
#[derive(Default)]
pub(super) struct Errands(HashMap<(Kind, String), Errand>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Offer,
    Notice,
}

struct Errand {
    /// The offer's number, or the notice's revision.
    about: String,
    ended: Option<Instant>,
}

impl Errands {
    /// Returns whether the errand may begin.
    fn begin(&mut self, kind: Kind, task: &str, about: String) -> bool {
        let key = (kind, task.to_owned());
        let is_in_the_way =
            |last: &Errand| last.ended.is_none_or(|at| last.about == about && at.elapsed() < REPEAT_PAUSE);
        !self.0.get(&key).is_some_and(is_in_the_way) && (self.0.insert(key, Errand { about, ended: None }), true).1
    }

    fn end<'a>(&mut self, kind: Kind, tasks: impl Iterator<Item = &'a String>) {
        self.0.retain(|_, errand| errand.ended.is_none_or(|at| at.elapsed() < REPEAT_PAUSE));
        for task in tasks {
            self.0.entry((kind, task.clone())).and_modify(|errand| errand.ended = Some(Instant::now()));
        }
    }
}

/// Whether trying again later may help.
fn is_passing(cause: &Error) -> bool {
    use Code::*;
    is_outage(cause)
        || matches!(cause.code(), TaskMoving | TaskNotFound | TaskDeleting)
        || cause.code() == TransferFailed && cause.machine.is_none()
}

/// The checkout that has a task's branch.
fn checkout_of(link: &Arc<Link>, task: &str) -> Result<Checkout> {
    let row = link.task(task).ok_or_else(|| Error::task_not_found(task))?;
    Ok(Checkout { link: link.clone(), path: row.git_repo.unwrap_or(row.repo) })
}

impl Queues {
    pub(super) fn carry_offers(&'static self, scene: &Scene) {
        for link in scene.links.iter().filter(|link| !link.is_stale()) {
            let new = |(task, job): (&String, &pb::Job)| {
                Some((task.clone(), job.offer.clone().filter(|it| it.is_new && it.home == scene.home)?))
            };
            let mut offers: Vec<_> = link.read_mirror(|mirror| mirror.jobs().filter_map(new).collect());
            offers.retain(|(task, offer)| self.errands.lock().begin(Kind::Offer, task, offer.number.to_string()));
            if offers.is_empty() {
                continue;
            }
            let (link, needs) = (link.clone(), scene.needs.clone());
            self.in_background(async move {
                if let Err(cause) = self.carry(&link, &needs, &offers).await {
                    tracing::debug!(machine = link.alias, "its commits have to wait: {cause}");
                }
                self.errands.lock().end(Kind::Offer, offers.iter().map(|(task, _)| task));
            });
        }
    }

    async fn carry(&self, link: &Arc<Link>, needs: &pb::QueueNeeds, wanted: &[(String, pb::OfferState)]) -> Result<()> {
        let call = Call::own(self.fleet, &pb::LandQueueRequest::default()).await?;
        let brought = join_all(
            wanted.iter().map(|(task, state)| self.bring(&call, link, needs, task, state)).collect::<Vec<_>>(),
        )
        .await;
        let (mut offers, mut refused) = (Vec::new(), Vec::new());
        for ((task, _), outcome) in wanted.iter().zip(brought) {
            match outcome {
                Ok(offer) => offers.push(offer),
                Err(cause) if is_passing(&cause) => tracing::debug!(task, "its commit has to wait: {cause}"),
                Err(cause) => refused.push(pb::RefusedOffer { task_id: task.clone(), reason: cause.message.clone() }),
            }
        }
        fail_point!("hub.carried");
        let taken =
            self.fleet.local().rpc(pb::Offers { offers }, async |to, it| to.queues().take_offers(it).await).await?;
        let notice = |refusal: &pb::RefusedOffer| {
            let (_, state) = wanted.iter().find(|(task, _)| *task == refusal.task_id)?;
            Some(pb::Notice {
                task_id: refusal.task_id.clone(),
                revision: ids::fresh(),
                offer: state.number,
                status: EntryStatus::GivenUp.into(),
                reason: format!("its commit cannot join the landing queue: {}", refusal.reason),
                next_command_args: ["api", "land", "--queue", "--task-id", &refusal.task_id].map(String::from).into(),
                ..Default::default()
            })
        };
        let notices: Vec<_> = refused.iter().chain(&taken.refused).filter_map(notice).collect();
        if !notices.is_empty() {
            link.rpc(pb::Notices { notices }, async |to, it| to.queues().tell(it).await).await?;
        }
        Ok(())
    }

    async fn bring(
        &self,
        call: &Call,
        link: &Arc<Link>,
        needs: &pb::QueueNeeds,
        task: &str,
        state: &pb::OfferState,
    ) -> Result<pb::Offer> {
        let title = link.task(task).map(|row| row.title).unwrap_or_default();
        let node_id = link.node_id().await?;
        let offer = pb::Offer {
            task_id: task.to_owned(),
            title,
            number: state.number,
            branch: None,
            node_id,
            is_retry: state.is_retry,
        };
        // No commit is taken from a task that the queue does not expect, and the node refuses its offer.
        let Some(entry) = needs.entries.iter().find(|entry| entry.task_id == task) else {
            let is_outdated =
                self.needs.lock().as_ref().is_none_or(|now| now.entries.iter().any(|it| it.task_id == task));
            return if is_outdated { Err(Error::task_not_found(task)) } else { Ok(offer) };
        };
        let files = self.fleet.files_machine(link.clone(), task).await?;
        let request = pb::BranchesRequest { task_id: task.to_owned(), repo: None };
        let branches = files.rpc(request, async |to, it| to.repos().branches(it).await).await?.branches;
        let branch = branches.into_iter().find_map(|branch| branch.remote_branch).unwrap_or_default();
        if !files.is_local() || branch.repo != entry.repo {
            let (from, to) = (
                Checkout { link: files, path: branch.repo.clone() },
                Checkout { link: self.fleet.local().clone(), path: entry.repo.clone() },
            );
            call.send_if_missing(&from, &to, &branch.branch.clone().unwrap_or_default().commit).await?;
        }
        Ok(pb::Offer { branch: Some(branch), ..offer })
    }

    pub(super) fn tell(&'static self, scene: &Scene) {
        let mut by_machine = BTreeMap::<_, (Arc<Link>, Vec<_>)>::new();
        for notice in &scene.needs.notices {
            if let Some(link) = scene.holder(&notice.task_id).filter(|link| link.is_online())
                && self.errands.lock().begin(Kind::Notice, &notice.task_id, notice.revision.clone())
            {
                // Removing the worktrees of landed tasks holds up no other notice.
                let key = (&link.alias, notice.landed.is_some());
                by_machine.entry(key).or_insert_with(|| (link.clone(), Vec::new())).1.push(notice.clone());
            }
        }
        for (link, notices) in by_machine.into_values() {
            self.in_background(async move {
                if let Err(cause) = self.deliver(&link, &notices).await {
                    tracing::debug!(machine = link.alias, "its tasks hear from their landing queue later: {cause}");
                }
                self.errands.lock().end(Kind::Notice, notices.iter().map(|notice| &notice.task_id));
            });
        }
    }

    async fn deliver(&self, link: &Arc<Link>, notices: &[pb::Notice]) -> Result<()> {
        let call = Call::own(self.fleet, &pb::LandQueueRequest::default()).await?;
        let mut told = Vec::new();
        for notice in notices {
            match self.prepare(&call, link, notice.clone()).await {
                Ok(notice) => told.push(notice),
                Err(cause) if is_passing(&cause) => {}
                Err(cause) => {
                    tracing::warn!(
                        task = notice.task_id,
                        "its files cannot be prepared for its landing queue's verdict: {cause}"
                    );
                    told.push(notice.clone());
                }
            }
        }
        let taken = link.rpc(pb::Notices { notices: told.clone() }, async |to, it| to.queues().tell(it).await).await?;
        fail_point!("hub.told");
        told.retain(|notice| !taken.postponed.contains(&notice.task_id));
        self.advise(pb::QueueAdvice { told, ..Default::default() }).await
    }

    /// Does what a notice needs on the machine with the task's files.
    async fn prepare(&self, call: &Call, link: &Arc<Link>, mut notice: pb::Notice) -> Result<pb::Notice> {
        let task = notice.task_id.clone();
        let files = self.fleet.files_machine(link.clone(), &task).await?;
        if let Some(base) = &notice.base {
            let (here, there) =
                (Checkout { link: self.fleet.local().clone(), path: notice.repo.clone() }, checkout_of(&files, &task)?);
            call.send_if_missing(&here, &there, base).await?;
        }
        let Some(merge) = notice.landed.clone().filter(|_| files.alias != link.alias) else { return Ok(notice) };
        // The machine with the files cannot see whether the agent still needs them.
        let wishes = notice.wishes.get_or_insert_default();
        wishes.keep_worktree |=
            !ask_for_rest(link, &task, None, false).await.is_ok_and(|rest| rest.engine_kept.is_none());
        let request = pb::LandRequest {
            task_id: task.clone(),
            landed_there: vec![merge],
            strategy: Some(wishes.strategy().into()),
            remove_worktree: Some(!wishes.keep_worktree),
            delete_branch: wishes.delete_branch,
            ..Default::default()
        };
        files.ask(&request).await?;
        wishes.keep_worktree |= files.task(&task).is_some_and(|row| row.landed.is_none());
        Ok(notice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_waits_for_a_daemon_that_restarts_and_not_for_a_branch_that_is_gone() {
        let passes = |code| is_passing(&Error::new(code, "no"));

        assert!([Code::MachineUnreachable, Code::DaemonUnreachable, Code::BadDaemon].into_iter().all(passes));
        assert!(!passes(Code::MissingRef));
    }
}
