//! Takes commits into the landing queues, and entries out of them.

use rove_git::Git;
use rove_git::worktree::{Target, candidate};
use rove_proto::targets::is_commit_id;

use super::advance::Advance;
use super::{LandingQueues, held_refs, order, rounds, step};
use crate::features::prelude::*;
use crate::model::QueueStepKind;
use crate::model::landing_queue::{Entry, EntryState, QueueKey};
use crate::store::Request;

/// Opens each repository once for a call that has many tasks in it.
struct OpenRepos<'a>(&'a Git, BTreeMap<PathBuf, Repo>);

impl OpenRepos<'_> {
    async fn get(&mut self, root: &Path) -> Result<Repo> {
        if !self.1.contains_key(root) {
            self.1.insert(root.to_owned(), Repo::open(self.0, root).await?);
        }
        Ok(self.1[root].clone())
    }

    async fn hold(&mut self, commits: Vec<(&Entry, Option<&str>)>) -> Result<()> {
        for root in commits.iter().map(|(entry, _)| &entry.queue.repo).collect::<BTreeSet<_>>() {
            let own = commits.iter().filter(|(entry, _)| entry.queue.repo == *root);
            let own: Vec<_> = own.map(|(entry, commit)| (&entry.task, *commit)).collect();
            candidate::hold(&self.get(root).await?, &own).await?;
        }
        Ok(())
    }
}

fn commit_of(offer: &pb::Offer) -> Result<&str> {
    let commit = offer.branch.as_ref().and_then(|it| it.branch.as_ref()).map_or("", |branch| &branch.commit);
    match is_commit_id(commit) && ids::is_ulid(&offer.task_id) {
        true => Ok(commit),
        false => Err(Error::new(Code::BadRef, format!("{commit:?} is not a commit of a task"))),
    }
}

async fn is_empty(repo: &Repo, branch: &str, commit: &str) -> Result<bool> {
    let tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
    candidate::has_nothing_for(repo, &tip, commit).await
}

impl LandingQueues {
    /// Serves `land --queue`: all of the request's commits join their queues, or none does.
    pub(crate) async fn enqueue(
        &'static self,
        git: &Git,
        record: &Request,
        request: &pb::LandRequest,
    ) -> Result<pb::LandReply> {
        let mut repos = OpenRepos(git, BTreeMap::new());
        let (mut joining, mut warnings, mut landable) = (Vec::new(), Vec::new(), Vec::new());
        for offer in &request.offers {
            let prepared = async {
                let entry = self.entry_for(&mut repos, request, offer).await?;
                let (repo, branch) = (repos.get(&entry.queue.repo).await?, &entry.queue.branch);
                let terms = (entry.queue.clone(), entry.wishes.clone());
                if !landable.contains(&terms) {
                    warnings.extend(order::require_landable(&repo, branch, &entry.wishes, None).await?);
                    landable.push(terms);
                }
                if is_empty(&repo, branch, commit_of(offer)?).await? {
                    return Err(Error::new(Code::EmptyBranch, format!("the task has no change that {branch} lacks")));
                }
                Ok(entry)
            };
            let explain = |error: Error| match error.code() {
                Code::MissingRef if error.hint.is_none() => error.hint("Name another branch with --onto."),
                _ => error,
            };
            joining.push((prepared.await.map_err(|error| explain(error).task(&offer.task_id))?, offer.clone()));
        }
        rounds::refuse_two_of_one(joining.iter().map(|(entry, _)| entry))?;
        repos.hold(joining.iter().map(|(entry, offer)| (entry, commit_of(offer).ok())).collect()).await?;
        fail_point!("queue.held");

        let record = record.clone();
        let write = move |tx: &mut Tx<'_>| {
            let mut queued = Vec::new();
            for (mut entry, offer) in joining {
                refuse_if_landed(tx, &entry.task)?;
                rounds::refuse_if_lost(tx, &entry)?;
                let number = offer.number.max(entry.offer_number() + 1);
                entry.join(pb::Offer { number, is_retry: true, ..offer });
                tx.log_step(&step(&entry, QueueStepKind::Joined, &entry.queue.branch))?;
                rounds::choose(tx, &mut entry, "a person has chosen it")?;
                queued.push(entry.view());
                tx.put_entry(entry)?;
            }
            let outcome = Some(pb::land_reply::Outcome::Enqueued(pb::Enqueued { queued, warnings }));
            tx.answer(&record, pb::LandReply { outcome })
        };
        self.core.store.write(write).await.inspect(|_| self.wake())
    }

    /// A task that is queued again keeps its queue and its flags, and gains those that are given now.
    async fn entry_for(
        &self,
        repos: &mut OpenRepos<'_>,
        request: &pb::LandRequest,
        offer: &pb::Offer,
    ) -> Result<Entry> {
        let offered = offer.branch.clone().unwrap_or_default();
        let repo = repos.get(offered.repo.as_ref()).await?;
        let earlier = self.core.store.entry(&offer.task_id).filter(|entry| !entry.status().is_over());
        let is_local = offer.node_id == self.core.store.node_id().as_str();
        let own = offered.branch.as_ref().filter(|_| is_local).map_or("", |branch| &branch.name);
        let branch = match (&request.onto, &earlier) {
            (Some(onto), _) => Target::chosen(&repo, onto).await?.branch,
            (None, Some(earlier)) => Some(earlier.queue.branch.clone()),
            (None, None) => Target::find(&repo, offered.base_ref(), offered.base_commit(), own).await?.branch,
        };
        let branch = branch.filter(|branch| branch != own).ok_or_else(|| {
            Error::new(Code::BaseMismatch, "the task has no branch to land on").hint("Name one with --onto.")
        })?;
        let queue = QueueKey { repo: repo.root().to_owned(), branch };
        let mut entry = match earlier {
            Some(earlier) => Entry { queue, ..Entry::clone(&earlier) },
            None => Entry::new(offer.task_id.as_str().into(), String::new(), queue, Default::default()),
        };
        let wishes = &mut entry.wishes;
        wishes.squash = request.strategy.map_or(wishes.squash, |_| request.strategy() == pb::Strategy::Squash);
        wishes.keep_worktree = request.remove_worktree.map_or(wishes.keep_worktree, |removes| !removes);
        wishes.message = request.message.clone().or(wishes.message.take());
        wishes.push |= request.push;
        wishes.no_check |= request.no_check;
        wishes.delete_branch |= request.delete_branch;
        Ok(entry)
    }

    /// Takes the commits of agents that have come to rest. Returns the tasks whose offer cannot be taken, and why.
    pub(crate) async fn take_offers(&'static self, offers: Vec<pb::Offer>) -> Result<Vec<pb::RefusedOffer>> {
        let git = self.core.git(&[]).await;
        let mut repos = OpenRepos(&git, BTreeMap::new());
        let (mut taken, mut refused) = (Vec::new(), Vec::new());
        for offer in offers {
            let examined = async {
                let entry = self.core.store.entry(&offer.task_id);
                let entry =
                    entry.ok_or_else(|| Error::new(Code::WrongState, "its landing queue does not expect it"))?;
                let (repo, commit) = (repos.get(&entry.queue.repo).await?, commit_of(&offer)?);
                // A queue whose branch is gone takes the commit all the same, and says how to go on.
                let own_base =
                    offer.branch.as_ref().and_then(|it| it.base_commit.clone()).filter(|it| is_commit_id(it));
                let base = repo.branch_tip(&entry.queue.branch).await?.or(own_base);
                let base = base.ok_or_else(|| repo.missing_branch(&entry.queue.branch))?;
                let is_empty = candidate::has_nothing_for(&repo, &base, commit).await?;
                repos.hold(vec![(&entry, Some(commit))]).await.map(|()| is_empty)
            };
            match examined.await {
                Ok(is_empty) => taken.push((offer, is_empty)),
                // The hub brings it again.
                Err(cause) if cause.lacks_space() => {
                    tracing::debug!(task = offer.task_id, "its commit has to wait: {cause}")
                }
                Err(cause) => refused.push(pb::RefusedOffer { task_id: offer.task_id, reason: cause.message.clone() }),
            }
        }
        let write = move |tx: &mut Tx<'_>| {
            for (offer, is_empty) in taken {
                let Some(mut entry) = tx.entry(&offer.task_id.as_str().into()) else { continue };
                let is_new = offer.number > entry.offer_number();
                entry.take_offer(offer, is_empty);
                if is_new && entry.is_queued() {
                    tx.log_step(&step(&entry, QueueStepKind::Joined, &entry.queue.branch))?;
                }
                tx.put_entry(entry)?;
            }
            Ok(refused)
        };
        self.core.store.write(write).await.inspect(|_| self.wake())
    }

    /// Applies what the hub has seen of the entries' tasks. An entry that has changed since is left alone.
    pub(crate) async fn take_advice(&'static self, advice: &pb::QueueAdvice) -> Result<()> {
        let pb::QueueAdvice { ended, resumed, abandoned, told, .. } = advice.clone();
        if ended.is_empty() && resumed.is_empty() && abandoned.is_empty() && told.is_empty() {
            return Ok(());
        }
        let write = move |tx: &mut Tx<'_>| {
            let as_seen = |tx: &Tx<'_>, seen: &pb::EntrySummary| {
                tx.entry(&seen.task_id.as_str().into()).filter(|entry| entry.offer_number() == seen.offer)
            };
            let mut closed: Vec<_> = ended.iter().filter_map(|seen| as_seen(tx, seen)).collect();
            for seen in &resumed {
                if let Some(mut entry) = as_seen(tx, seen).filter(|entry| entry.status().ends_when_agent_resumes()) {
                    entry.resume();
                    tx.put_entry(entry)?;
                }
            }
            for pb::Abandoned { entry: seen, reason } in abandoned {
                let entry = as_seen(tx, &seen.unwrap_or_default());
                // The task knows already, so it gets no notice.
                if let Some(entry) = entry.filter(|entry| entry.status().waits_for_agent() && entry.is_told) {
                    tx.put_entry(Entry { state: EntryState::GivenUp { reason, needs_prompt: true }, ..entry })?;
                }
            }
            for notice in &told {
                match tx.entry(&notice.task_id.as_str().into()).filter(|entry| entry.revision == notice.revision) {
                    Some(entry) if entry.status().is_over() => closed.push(entry),
                    Some(entry) => tx.put_entry(Entry { is_told: true, ..entry })?,
                    None => {}
                }
            }
            closed.iter().try_for_each(|entry| held_refs::remove_entry(tx, entry)).map(|()| !closed.is_empty())
        };
        // The sweep has to follow even if the hub has hung up.
        let taking = tokio::spawn(async move {
            if self.core.store.write(write).await? {
                held_refs::sweep(self.core);
            }
            Ok(())
        });
        taking.await.describe("take the hub's advice")?
    }
}

/// Once the branch has begun to move, its entries land whatever becomes of them.
pub(crate) fn refuse_if_landed(tx: &Tx<'_>, task: &TaskId) -> Result<()> {
    let Some(entry) = tx.entry(task) else { return Ok(()) };
    let advance = tx.operation::<Advance>(&Advance::key_of(&entry.queue))?;
    if matches!(entry.state, EntryState::Landed { .. }) || advance.is_some_and(|advance| advance.lands(task)) {
        let message = format!("the task is landing on {} at this moment, or just has", entry.queue.branch);
        return Err(Error::new(Code::WrongState, message).task(task));
    }
    Ok(())
}
