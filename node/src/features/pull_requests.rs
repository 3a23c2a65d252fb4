//! Follows the pull requests of this machine's tasks. It starts no process while none of them is on GitHub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rove_git::github::lookup::{self, BATCH, Wanted};
use rove_git::github::{Gh, GithubRepo, Refusal, Remotes};
use rove_proto::ids::TaskId;
use rove_proto::pb::{PrLifecycle, PrStatus};
use rove_proto::time;
use rove_runtime::{Settings, settings};
use tokio::time::{sleep, timeout};

use crate::model::supervision::Supervision;
use crate::model::{Task, TaskRepo};
use crate::tasks::{Core, session};

/// How often the setting is read again while polling is off.
const INTERVAL_WHILE_OFF: Duration = Duration::from_secs(60);
/// Each write is an event, so a status that has not changed is written only this often.
const RENEWAL_MS: i64 = 5 * 60_000;
/// GitHub asks for this much after a limit whose end it does not give.
const SHORTEST_PAUSE_MS: i64 = 60_000;
const LONGEST_PAUSE_MS: i64 = 60 * 60_000;
/// A burst of changes costs one look.
const DEBOUNCE: Duration = Duration::from_millis(500);

/// Where a status is kept.
#[derive(Clone, PartialEq)]
enum Slot {
    TaskRepo(usize),
    Attached(String),
}

struct Followed {
    task: TaskId,
    slot: Slot,
    wanted: Wanted,
}

/// A server's rate limit.
#[derive(Default)]
struct Pause {
    until: i64,
    /// How many in a row there have been.
    strikes: u32,
}

impl Pause {
    fn extend(&mut self, end: Option<i64>, now: i64) {
        let doubled = SHORTEST_PAUSE_MS << self.strikes.min(6);
        self.until = now + end.filter(|end| *end > now).map_or(doubled, |end| end - now).min(LONGEST_PAUSE_MS);
        self.strikes += 1;
    }
}

pub(crate) async fn follow_pulls(core: &'static Core) {
    let (mut changes, mut pauses) = (core.store.changes(), BTreeMap::new());
    loop {
        let interval = Duration::from_secs(Settings::read_unattended(&core.home, settings::GITHUB_POLL_SECONDS).await);
        let asked = unseen_attachments(core);
        if !interval.is_zero() {
            poll(core, &mut pauses).await;
        }
        let attachment = async {
            while unseen_attachments(core).is_subset(&asked) && changes.changed().await.is_ok() {
                sleep(DEBOUNCE).await;
            }
        };
        let _ = timeout(if interval.is_zero() { INTERVAL_WHILE_OFF } else { interval }, attachment).await;
    }
}

/// A new one of these is looked up at once.
fn unseen_attachments(core: &Core) -> BTreeSet<(TaskId, String)> {
    let mut unseen = BTreeSet::new();
    for task in core.store.tasks() {
        let urls = task.pulls.iter().map(|pull| pull.url.to_string());
        let urls = urls.filter(|url| !task.supervision.pulls.attached.contains_key(url));
        unseen.extend(urls.map(|url| (task.id.clone(), url)));
    }
    unseen
}

async fn poll(core: &Core, pauses: &mut BTreeMap<String, Pause>) {
    for (place, followed) in followed(core).await {
        let gh = Gh::in_repo(core.environment(&[]).await, "/".as_ref());
        for batch in followed.chunks(BATCH) {
            let outcome = match pauses.get(&place.host) {
                Some(pause) if time::left(pause.until, LONGEST_PAUSE_MS).is_some() => {
                    record_refusal(core, batch, &Refusal::RateLimited(None)).await;
                    continue;
                }
                _ => attend(core, &gh, &place, batch).await,
            };
            match outcome {
                Ok(()) => drop(pauses.remove(&place.host)),
                Err(Refusal::RateLimited(end)) => {
                    pauses.entry(place.host.clone()).or_default().extend(end, time::now())
                }
                Err(refusal) => tracing::debug!(repo = place.name, "cannot follow pull requests: {refusal}"),
            }
        }
    }
}

async fn attend(core: &Core, gh: &Gh, place: &GithubRepo, batch: &[Followed]) -> Result<(), Refusal> {
    let wanted: Vec<_> = batch.iter().map(|one| one.wanted.clone()).collect();
    let statuses = match lookup::statuses(gh, place, &wanted).await {
        Ok(statuses) => statuses,
        Err(refusal) => {
            record_refusal(core, batch, &refusal).await;
            return Err(refusal);
        }
    };
    for (one, status) in batch.iter().zip(statuses) {
        record(core, one, move |known| renewed(known, status)).await;
    }
    let mut outcome = Ok(());
    for one in batch {
        if let Ok(task) = core.store.task(one.task.as_str())
            && task.supervision.pulls.to_fix().is_some_and(|(part, _)| one.slot == Slot::TaskRepo(*part))
            && !matches!(outcome, Err(Refusal::RateLimited(_)))
        {
            outcome = session::fix_if_due(core, gh, place, &task).await.and(outcome);
        }
    }
    outcome
}

fn renewed(known: Option<PrStatus>, seen: Option<PrStatus>) -> Option<PrStatus> {
    let seen = seen?;
    let still_holds = |known: &PrStatus| {
        known.last_checked_at > time::iso(time::now() - RENEWAL_MS)
            && *known == PrStatus { last_checked_at: known.last_checked_at.clone(), ..seen.clone() }
    };
    known.filter(still_holds).or(Some(seen))
}

async fn record_refusal(core: &Core, batch: &[Followed], refusal: &Refusal) {
    for one in batch {
        let last_error = Some(refusal.to_string());
        record(core, one, move |known| Some(PrStatus { last_error, ..known? })).await;
    }
}

async fn record(
    core: &Core,
    one: &Followed,
    next: impl FnOnce(Option<PrStatus>) -> Option<PrStatus> + Clone + Send + 'static,
) {
    let Ok(task) = core.store.task(one.task.as_str()) else { return };
    let (slot, urls) = (one.slot.clone(), task.pulls.iter().map(|pull| pull.url.to_string()).collect::<Vec<_>>());
    let change = move |Supervision { pulls, .. }: &mut Supervision| {
        match slot {
            Slot::TaskRepo(index) => replace(&mut pulls.of_parts, index, next),
            Slot::Attached(url) => replace(&mut pulls.attached, url, next),
        }
        pulls.attached.retain(|url, _| urls.contains(url));
        pulls.settle(time::now());
    };
    // Tried on a copy first, since even an empty write wakes all who wait for the store.
    let mut trial = task.supervision.clone();
    change.clone()(&mut trial);
    if trial != task.supervision
        && let Err(cause) = core.store.supervise(&task.id, change).await
    {
        tracing::warn!(task = %task.id, "cannot store a pull request's status: {cause}");
    }
}

fn replace<K: Ord>(all: &mut BTreeMap<K, PrStatus>, key: K, next: impl FnOnce(Option<PrStatus>) -> Option<PrStatus>) {
    let status = next(all.remove(&key));
    all.extend(status.map(|status| (key, status)));
}

/// What there is to ask, by the repository to ask it of.
async fn followed(core: &Core) -> BTreeMap<GithubRepo, Vec<Followed>> {
    let mut tasks: Vec<Arc<Task>> = core.store.tasks();
    tasks.retain(|task| !task.archived && !task.is_being_deleted());
    let (mut all, mut remotes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<PathBuf, Option<Remotes>>::new());
    for task in tasks {
        let mut follow = |place, slot, wanted| {
            all.entry(place).or_default().push(Followed { task: task.id.clone(), slot, wanted });
        };
        let mut hosts = BTreeSet::new();
        for part in task.parts() {
            let root = &part.checkout.repo;
            if !remotes.contains_key(root) {
                let found = match &task.workspace.remote {
                    Some(files) => files.repo_id.as_deref().and_then(Remotes::of_id),
                    None => Remotes::of(root).await,
                };
                remotes.insert(root.clone(), found);
            }
            let Some((remotes, place)) = remotes[root].as_ref().and_then(|it| Some((it, it.base()?))) else { continue };
            hosts.insert(place.host.clone());
            if may_change(&task, part) {
                follow(place, Slot::TaskRepo(part.index), of_branch(&task, part, remotes));
            }
        }
        for pull in &task.pulls {
            let url = pull.url.to_string();
            let is_merged = task.supervision.pulls.attached.get(&url).is_some_and(is_merged);
            // Anyone in the task can attach a URL, and gh would take a token to whichever server it names.
            let is_trusted = |(place, _): &(GithubRepo, _)| place.is_on_github_com() || hosts.contains(&place.host);
            if let Some((place, number)) = GithubRepo::of_pull(&pull.url).filter(is_trusted).filter(|_| !is_merged) {
                follow(place, Slot::Attached(url), Wanted::Number(number));
            }
        }
    }
    all
}

pub(crate) fn of_branch(task: &Task, part: TaskRepo<'_>, remotes: &Remotes) -> Wanted {
    let own = &part.checkout.branch;
    let name = remotes.fork_of(own, &part.checkout.base_ref).map_or_else(|| own.clone(), |fork| fork.branch);
    Wanted::Branch { owners: remotes.owners_of(own), name, since: task.created_at }
}

/// Once the worktree is gone, only a pull request that is still open is followed.
fn may_change(task: &Task, part: TaskRepo<'_>) -> bool {
    let is_open = task.supervision.pulls.of_parts.get(&part.index).is_some_and(PrStatus::is_open);
    task.has_own_branch() && (is_open || part.folder().is_some())
}

fn is_merged(status: &PrStatus) -> bool {
    status.lifecycle() == PrLifecycle::Merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_lasts_as_long_as_github_says_or_else_doubles() {
        let mut pause = Pause::default();
        for (end, until) in [(None, 60_010), (Some(3), 120_010), (Some(500), 500), (Some(i64::MAX), 3_600_010)] {
            pause.extend(end, 10);
            assert_eq!(pause.until, until);
        }
    }
}
