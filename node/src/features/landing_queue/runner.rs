//! Works one landing queue until nothing waits in it.

use rove_git::worktree::{candidate, merge_commit, merge_message, some_of};
use rove_runtime::background::Pauses;
use tokio::time::Instant;

use super::advance::{Advance, Outcome};
use super::candidates::{self, Candidates, Obstacle};
use super::{LandingQueues, order, step};
use crate::features::prelude::*;
use crate::model::QueueStepKind;
use crate::model::job::Explanation;
use crate::model::landing_queue::search::{Search, Step};
use crate::model::landing_queue::{Entry, EntryState, Failure, QueueKey};
use crate::tasks::check::{self, CheckJob};

/// A person's commit and their uncommitted files raise no event.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_WITH_REMOTE: Duration = Duration::from_secs(60);
/// A branch may fail for a cause that passes with no commit, such as a registry that is down.
const RED_BASE_PAUSE: Duration = Duration::from_secs(5 * 60);
/// A lock that git holds for a moment, or one failed push, is no reason to call a person.
const TRIES_BEFORE_HOLD: u32 = 3;

/// Stands for one offer of one task.
type Place = String;

struct Runner {
    queues: &'static LandingQueues,
    core: &'static Core,
    key: QueueKey,
    /// The commit that `search` is about, and the id of its check.
    start: Option<Start>,
    search: Search<Place, pb::CheckResult>,
    candidates: Candidates,
    refused_pushes: u32,
}

#[derive(Clone)]
struct Start {
    /// The branch's commit, and that of its remote if anything is to be pushed.
    tip: String,
    remote: Option<String>,
    /// What the entries are merged onto, which holds both.
    commit: String,
    script: Option<String>,
}

/// One look at the queue.
struct Batch {
    repo: Repo,
    start: Start,
    entries: Vec<Arc<Entry>>,
}

enum Progress {
    Made,
    Idle,
    RedBase,
}

pub(super) async fn run(queues: &'static LandingQueues, key: QueueKey) {
    let core = queues.core;
    drop(core.locks.unfinished_merges.write().await);
    let (search, candidates) = Default::default();
    let mut runner = Runner { queues, core, key, start: None, search, candidates, refused_pushes: 0 };
    let (mut failures, mut pauses, mut red_since) = (0, None, None);
    loop {
        let seen = runner.waiting();
        let hold = match runner.take_a_step().await {
            Ok(Progress::Idle) => return,
            Ok(Progress::Made) => {
                (failures, pauses, red_since) = (0, None, None);
                continue;
            }
            Ok(Progress::RedBase) if red_since.get_or_insert_with(Instant::now).elapsed() > RED_BASE_PAUSE => {
                (runner.search, red_since) = Default::default();
                continue;
            }
            Ok(Progress::RedBase) => Some(runner.red_base()),
            Err(cause) => {
                failures += 1;
                tracing::debug!(branch = runner.key.branch, "the landing queue cannot go on: {cause}");
                let hint = cause.hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
                (failures >= TRIES_BEFORE_HOLD).then(|| format!("{}{hint}", cause.message))
            }
        };
        if let Some(reason) = hold {
            runner.hold(reason).await;
        }
        let longest = if seen.iter().any(|it| it.wishes.push) { LONGEST_PAUSE_WITH_REMOTE } else { LONGEST_PAUSE };
        let pause = pauses.get_or_insert_with(|| Pauses::new(Duration::from_millis(100), longest)).next_pause();
        let has_changed = |(): &()| places(&runner.waiting()) != places(&seen);
        let _ = timeout(pause, async { core.store.changes().wait_for(has_changed).await.map(drop) }).await;
    }
}

fn places(entries: &[Arc<Entry>]) -> Vec<Place> {
    entries.iter().map(|entry| entry.place.clone()).collect()
}

impl Batch {
    fn entries_at(&self, places: &[Place]) -> Vec<&Entry> {
        let by_place: HashMap<_, _> = self.entries.iter().map(|entry| (&entry.place, &**entry)).collect();
        places.iter().filter_map(|place| by_place.get(place).copied()).collect()
    }

    /// The groups that are searched one after another, oldest first. An attempt on trial is a group of its own.
    fn lanes(&self) -> Vec<Vec<Place>> {
        let mut together = Some(self.entries.iter().filter(|entry| !entry.is_on_trial()));
        let lane = |entry: &Arc<Entry>| match entry.is_on_trial() {
            true => Some(vec![entry.place.clone()]),
            false => Some(together.take()?.map(|entry| entry.place.clone()).collect()),
        };
        self.entries.iter().filter_map(lane).collect()
    }
}

impl Runner {
    fn waiting(&self) -> Vec<Arc<Entry>> {
        self.core.store.entries(|entry| entry.queue == self.key && entry.is_queued())
    }

    async fn take_a_step(&mut self) -> Result<Progress> {
        let open = self.core.store.open_operations::<Advance>().await?;
        if let Some(advance) = open.iter().find(|advance| advance.is_of(&self.key)) {
            advance.settle(self.core).await?;
        }
        let entries = self.waiting();
        if entries.is_empty() {
            return Ok(Progress::Idle);
        }
        let repo = Repo::open(&self.core.git(&[]).await, &self.key.repo).await?;
        let start = self.find_start(&repo, entries.iter().any(|entry| entry.wishes.push)).await?;
        let present: HashSet<_> = places(&entries).into_iter().collect();
        self.search.keep(|place| present.contains(place));
        self.candidates.keep(|place| present.contains(place));
        let batch = Batch { repo, start, entries };

        let unchecked: Vec<_> = batch.entries.iter().filter(|it| !it.wishes.no_check).map(|it| &**it).collect();
        if batch.start.script.is_none() && !unchecked.is_empty() {
            return self.give_up(&unchecked, order::lacks_check(&self.key.branch)).await;
        }
        let lenders = self.queues.checks.lenders(&self.key);
        for lane in batch.lanes() {
            return match self.search.next(&lane, 1 + lenders.len()) {
                Step::Check(lists) => self.check(&batch, lists, &lenders).await,
                Step::Pass(list) => self.land(&batch, list).await,
                Step::Blame(place) => {
                    let list = [place];
                    let pb::CheckResult { timed_out, tail, .. } =
                        self.search.last_failure(&list).cloned().unwrap_or_default();
                    self.send_back(&batch, batch.entries_at(&list)[0], Failure::Check { timed_out, tail }).await
                }
                Step::RedBase => continue,
            };
        }
        Ok(Progress::RedBase)
    }

    /// Begins the search again if the branch or its remote has moved.
    async fn find_start(&mut self, repo: &Repo, pushes: bool) -> Result<Start> {
        let branch = &self.key.branch;
        let tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
        let (mut remote, mut name) = (None, String::new());
        if pushes {
            let target = repo.push_target_of(branch).await?;
            (remote, name) = (repo.fetch_branch(&target).await?, target.tracking_name());
        }
        if let Some(known) = self.start.as_ref().filter(|known| known.tip == tip && known.remote == remote) {
            return Ok(known.clone());
        }
        let commit = match &remote {
            Some(theirs) if repo.reaches(theirs, &tip).await => theirs.clone(),
            Some(theirs) if !repo.reaches(&tip, theirs).await => {
                let plan = candidates::plan(repo, branch, &tip, theirs, None).await?;
                if let Some(files) = &plan.conflicts {
                    let message = format!("{branch} conflicts with {name} in {}", some_of(files));
                    return Err(Error::new(Code::LandConflict, message).hint(format!("Merge {name} into {branch}.")));
                }
                merge_commit(repo, &plan.tree, [&tip, theirs], &merge_message(&name, branch)).await?
            }
            _ => tip.clone(),
        };
        let start = Start { script: check::script_id(repo, &commit).await?, tip, remote, commit };
        if self.start.as_ref().is_none_or(|known| known.commit != start.commit || known.script != start.script) {
            (self.search, self.candidates, self.refused_pushes) = Default::default();
        }
        Ok(self.start.insert(start).clone())
    }

    /// The commit of each entry. `None` once an entry that cannot be merged has been dealt with.
    async fn build(&mut self, batch: &Batch, entries: &[&Entry]) -> Result<Option<Vec<String>>> {
        let (place, obstacle) = match self.candidates.build(&batch.repo, &batch.start.commit, entries).await? {
            Ok(commits) => return Ok(Some(commits)),
            Err(stopped) => stopped,
        };
        let entry = entries[place];
        match obstacle {
            Obstacle::Conflict(files) if place == 0 => {
                _ = self.send_back(batch, entry, Failure::Conflict { files }).await?
            }
            Obstacle::Conflict(_) => self.search.defer(entry.place.clone()),
            Obstacle::NeedsApproval(files) => _ = self.enter(&[entry], EntryState::NeedsApproval { files }).await?,
            Obstacle::Broken(cause) => _ = self.give_up(&[entry], cause.message.clone()).await?,
        }
        Ok(None)
    }

    async fn check(&mut self, batch: &Batch, lists: Vec<Vec<Place>>, lenders: &[String]) -> Result<Progress> {
        let mut jobs = Vec::new();
        for list in &lists {
            let entries = batch.entries_at(list);
            let Some(mut commits) = self.build(batch, &entries).await? else { return Ok(Progress::Made) };
            let commit = commits.pop().unwrap_or_else(|| batch.start.commit.clone());
            // If the branch has their changes already, it does not move, and there is nothing to check.
            let stays = !list.is_empty() && commit == batch.start.tip && entries.iter().all(|it| !it.wishes.push);
            if stays || batch.start.script.is_none() {
                self.search.record(list.clone(), Ok(()));
                return Ok(Progress::Made);
            }
            let is_sandboxed = entries.iter().any(|entry| entry.offered_branch().is_some_and(|it| it.sandboxed()));
            let tasks = entries.iter().map(|entry| entry.task.clone()).collect();
            jobs.push((tasks, CheckJob { commit, base: batch.start.commit.clone(), is_sandboxed }));
        }
        let is_held = |entry: &&Entry| matches!(entry.state, EntryState::Held(_));
        // After a check that could not be run, the hold stays until one can.
        let held: Vec<_> = batch.entries.iter().map(|entry| &**entry).filter(is_held).collect();

        let machines = [None].into_iter().chain(lenders.iter().map(Some));
        let (checks, place) = (&self.queues.checks, (&batch.repo, &self.key));
        let runs =
            jobs.into_iter().zip(machines).map(|((tasks, job), on)| checks.run(self.core, place, tasks, job, on));
        let runs = join_all(runs.collect::<Vec<_>>());
        let release = async {
            sleep(POLL_INTERVAL).await;
            let _ = self.enter(&held, EntryState::Queued).await;
            self.until_outdated(batch, &lists).await
        };
        let results = tokio::select! {
            results = runs => results,
            () = release => return Ok(Progress::Made),
        };
        for (list, result) in lists.into_iter().zip(results) {
            let Some(result) = result? else { continue };
            self.search.record(list, if result.passed() { Ok(()) } else { Err(result) });
        }
        Ok(Progress::Made)
    }

    /// Returns once no result of these checks could be used.
    async fn until_outdated(&self, batch: &Batch, lists: &[Vec<Place>]) {
        loop {
            let present: HashSet<_> = places(&self.waiting()).into_iter().collect();
            let has_moved =
                batch.repo.branch_tip(&self.key.branch).await.is_ok_and(|tip| tip.as_ref() != Some(&batch.start.tip));
            if has_moved || lists.iter().all(|list| list.iter().any(|place| !present.contains(place))) {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn land(&mut self, batch: &Batch, list: Vec<Place>) -> Result<Progress> {
        let entries = batch.entries_at(&list);
        if entries.iter().any(|entry| entry.is_on_trial()) {
            let reason = "it has passed the check, and waits for the other attempts of its round".to_owned();
            return self.enter(&entries, EntryState::Passed { reason }).await;
        }
        let Some(commits) = self.build(batch, &entries).await? else { return Ok(Progress::Made) };
        match Advance::plan(&batch.repo, &batch.start.tip, &entries, &commits).await?.make(self.core).await? {
            Outcome::Landed => {
                self.search.note_landed(&list);
                let commit = commits.last().cloned().unwrap_or_default();
                // The next look compares the branch with this, and the check with the one that was run.
                self.start = Some(Start { tip: String::new(), commit, ..batch.start.clone() });
            }
            Outcome::Outdated => {}
            Outcome::PushRefused(refusal) => {
                self.refused_pushes += 1;
                if self.refused_pushes < TRIES_BEFORE_HOLD {
                    return Err(refusal);
                }
                self.refused_pushes = 0;
                let pushing: Vec<_> = entries.into_iter().filter(|entry| entry.wishes.push).collect();
                return self.give_up(&pushing, format!("the remote refuses the push: {}", refusal.message)).await;
            }
        }
        Ok(Progress::Made)
    }

    async fn send_back(&self, batch: &Batch, entry: &Entry, failure: Failure) -> Result<Progress> {
        // The agent is asked to merge this commit, which need not be on any branch.
        let base = batch.start.commit.clone();
        if base != batch.start.tip {
            candidate::hold(&batch.repo, &[(&entry.task, Some(&base))]).await?;
        }
        let failure = Arc::new(failure);
        self.change(&[entry], move |tx, entry| {
            entry.fail(&failure, &base);
            match &entry.state {
                EntryState::SentBack { reason, .. } => tx.log_step(&step(entry, QueueStepKind::SentBack, reason)),
                _ => Ok(()),
            }
        })
        .await
    }

    async fn give_up(&self, entries: &[&Entry], reason: String) -> Result<Progress> {
        self.enter(entries, EntryState::GivenUp { reason, needs_prompt: false }).await
    }

    fn red_base(&self) -> String {
        let tail = self.search.last_failure(&[]).into_iter().flat_map(|result| result.tail.iter().rev());
        let last = tail.map(|line| line.trim()).find(|line| !line.is_empty());
        let last = last.map(|line| format!(" ({line:.200})")).unwrap_or_default();
        format!("{} fails its own check{last}. Commit a fix there, or queue a task that makes one.", self.key.branch)
    }

    /// The branch that is checked out, if the queue's own is gone, as after a rename.
    async fn successor(&self) -> Option<String> {
        let repo = Repo::open(&self.core.git(&[]).await, &self.key.repo).await.ok()?;
        let is_gone = !repo.has_branch(&self.key.branch).await.ok()?;
        repo.head().await.ok()?.branch.filter(|_| is_gone)
    }

    async fn hold(&self, cause: String) {
        let reason = format!("the landing queue waits, and goes on by itself once this is mended: {cause}");
        let waiting = self.waiting();
        let mut next = vec!["api".to_owned(), "land-queue".to_owned()];
        if let Some(branch) = self.successor().await {
            let ids = waiting.iter().map(|entry| entry.task.as_str()).collect::<Vec<_>>().join(",");
            next = ["api", "land", "--queue", "--task-ids", &ids, "--onto", &branch].map(String::from).into();
        }
        let held = EntryState::Held(Explanation { reason, next });
        if let Err(cause) = self.enter(&waiting.iter().map(|entry| &**entry).collect::<Vec<_>>(), held).await {
            tracing::warn!(branch = self.key.branch, "cannot say why the landing queue waits: {cause}");
        }
    }

    async fn enter(&self, entries: &[&Entry], state: EntryState) -> Result<Progress> {
        let others: Vec<_> = entries.iter().copied().filter(|entry| entry.state != state).collect();
        self.change(&others, move |_, entry| {
            entry.enter(state.clone());
            Ok(())
        })
        .await
    }

    /// Changes the entries, except those that have left the queue or have a new commit by now.
    async fn change(
        &self,
        entries: &[&Entry],
        change: impl Fn(&mut Tx<'_>, &mut Entry) -> Result<()> + Clone + Send + 'static,
    ) -> Result<Progress> {
        let seen: Vec<_> = entries.iter().map(|entry| (entry.task.clone(), entry.place.clone())).collect();
        if seen.is_empty() {
            return Ok(Progress::Made);
        }
        let write = move |tx: &mut Tx<'_>| {
            for (task, place) in &seen {
                let Some(mut entry) = tx.entry(task).filter(|now| now.is_queued() && now.place == *place) else {
                    continue;
                };
                change(tx, &mut entry)?;
                tx.put_entry(entry)?;
            }
            Ok(Progress::Made)
        };
        self.core.store.write(write).await
    }
}
