//! Polls GitHub for the pull requests of this machine's tasks. It starts no process unless a task is on GitHub.

use rove_git::github::lookup::{self, BATCH, PullSelector};
use rove_git::github::{ApiError, Gh, GithubRepo, Remotes};
use rove_proto::pb::{PrLifecycle, PrStatus};
use rove_runtime::background::Pauses;

use crate::features::prelude::*;
use crate::model::TaskRepo;
use crate::model::supervision::Supervision;

/// How often the setting is read again while polling is off.
const INTERVAL_WHILE_OFF: Duration = Duration::from_secs(60);
/// Each write is an event, so a status that has not changed is written only this often.
const RENEWAL_MS: i64 = 5 * 60_000;
/// GitHub asks for this pause after a rate limit that names no end.
const SHORTEST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE_MS: i64 = 60 * 60_000;
/// A burst of changes causes only one check.
const DEBOUNCE: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq)]
enum StatusSlot {
    TaskRepo(usize),
    Attached(String),
}

struct FollowedPull {
    task: TaskId,
    slot: StatusSlot,
    wanted: PullSelector,
}

struct RateLimit {
    until: i64,
    pauses: Pauses,
}

impl RateLimit {
    fn new() -> Self {
        Self { until: 0, pauses: Pauses::new(SHORTEST_PAUSE, Duration::from_millis(LONGEST_PAUSE_MS.unsigned_abs())) }
    }

    fn extend(&mut self, end: Option<i64>, now: i64) {
        let doubled = self.pauses.next_pause().as_millis() as i64;
        self.until = now + end.filter(|end| *end > now).map_or(doubled, |end| end - now).min(LONGEST_PAUSE_MS);
    }
}

pub(crate) async fn follow_pulls(core: &'static Core) {
    let mut changes = core.store.changes();
    let mut pauses = BTreeMap::new();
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

/// The attached pull requests that have no status yet. A new one is looked up at once.
fn unseen_attachments(core: &Core) -> BTreeSet<(TaskId, String)> {
    let mut unseen = BTreeSet::new();
    for task in core.store.tasks() {
        let urls = task.pulls.iter().map(|pull| pull.url.to_string());
        let urls = urls.filter(|url| !task.supervision.pulls.attached.contains_key(url));
        unseen.extend(urls.map(|url| (task.id.clone(), url)));
    }
    unseen
}

async fn poll(core: &Core, pauses: &mut BTreeMap<String, RateLimit>) {
    for (repo, followed) in followed(core).await {
        let gh = Gh::in_repo(core.environment(&[]).await, "/".as_ref());
        for batch in followed.chunks(BATCH) {
            let outcome = match pauses.get(&repo.host) {
                Some(pause) if time::left(pause.until, LONGEST_PAUSE_MS).is_some() => {
                    record_refusal(core, batch, &ApiError::RateLimited(None)).await;
                    continue;
                }
                _ => poll_batch(core, &gh, &repo, batch).await,
            };
            match outcome {
                Ok(()) => drop(pauses.remove(&repo.host)),
                Err(ApiError::RateLimited(end)) => {
                    pauses.entry(repo.host.clone()).or_insert_with(RateLimit::new).extend(end, time::now())
                }
                Err(refusal) => tracing::debug!(repo = repo.name, "cannot follow pull requests: {refusal}"),
            }
        }
    }
}

async fn poll_batch(core: &Core, gh: &Gh, repo: &GithubRepo, batch: &[FollowedPull]) -> Result<(), ApiError> {
    let wanted: Vec<_> = batch.iter().map(|one| one.wanted.clone()).collect();
    let statuses = match lookup::statuses(gh, repo, &wanted).await {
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
            && task.supervision.pulls.to_fix().is_some_and(|(part, _)| one.slot == StatusSlot::TaskRepo(*part))
            && !matches!(outcome, Err(ApiError::RateLimited(_)))
        {
            outcome = session::fix_if_due(core, gh, repo, &task).await.and(outcome);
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

async fn record_refusal(core: &Core, batch: &[FollowedPull], refusal: &ApiError) {
    for one in batch {
        let last_error = Some(refusal.to_string());
        record(core, one, move |known| Some(PrStatus { last_error, ..known? })).await;
    }
}

async fn record(
    core: &Core,
    one: &FollowedPull,
    next: impl FnOnce(Option<PrStatus>) -> Option<PrStatus> + Clone + Send + 'static,
) {
    let Ok(task) = core.store.task(one.task.as_str()) else { return };
    let slot = one.slot.clone();
    let urls = task.pulls.iter().map(|pull| pull.url.to_string()).collect::<Vec<_>>();
    let change = move |Supervision { pulls, .. }: &mut Supervision| {
        match slot {
            StatusSlot::TaskRepo(index) => replace(&mut pulls.of_parts, index, next),
            StatusSlot::Attached(url) => replace(&mut pulls.attached, url, next),
        }
        pulls.attached.retain(|url, _| urls.contains(url));
        pulls.settle(time::now());
    };
    // Try the change on a copy first, since even an empty write wakes everything that waits for the store.
    let mut changed = task.supervision.clone();
    change.clone()(&mut changed);
    if changed != task.supervision
        && let Err(cause) = core.store.supervise(&task.id, change).await
    {
        tracing::warn!(task = %task.id, "cannot store a pull request's status: {cause}");
    }
}

fn replace<K: Ord>(all: &mut BTreeMap<K, PrStatus>, key: K, next: impl FnOnce(Option<PrStatus>) -> Option<PrStatus>) {
    let status = next(all.remove(&key));
    all.extend(status.map(|status| (key, status)));
}

/// The pull requests to look up, by repository.
async fn followed(core: &Core) -> BTreeMap<GithubRepo, Vec<FollowedPull>> {
    let mut tasks: Vec<Arc<Task>> = core.store.tasks();
    tasks.retain(|task| !task.archived && !task.is_being_deleted());
    let (mut all, mut remotes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<PathBuf, Option<Remotes>>::new());
    for task in tasks {
        let mut follow = |repo, slot, wanted| {
            all.entry(repo).or_default().push(FollowedPull { task: task.id.clone(), slot, wanted });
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
            let Some((remotes, repo)) = remotes[root].as_ref().and_then(|it| Some((it, it.base()?))) else { continue };
            hosts.insert(repo.host.clone());
            if may_change(&task, part) {
                follow(repo, StatusSlot::TaskRepo(part.index), of_branch(&task, part, remotes));
            }
        }
        for pull in &task.pulls {
            let url = pull.url.to_string();
            let known = task.supervision.pulls.attached.get(&url);
            let is_merged = known.is_some_and(|status| status.lifecycle() == PrLifecycle::Merged);
            // Anyone in the task can attach a URL, and gh would take a token to whichever server it names.
            let is_trusted = |(repo, _): &(GithubRepo, _)| repo.is_on_github_com() || hosts.contains(&repo.host);
            if let Some((repo, number)) = GithubRepo::of_pull(&pull.url).filter(is_trusted).filter(|_| !is_merged) {
                let is_merging = task.job.as_ref().and_then(|job| job.published_at()) == Some(&url);
                let wanted = if is_merging { PullSelector::Merging(number) } else { PullSelector::Number(number) };
                follow(repo, StatusSlot::Attached(url), wanted);
            }
        }
    }
    all
}

pub(crate) fn of_branch(task: &Task, part: TaskRepo<'_>, remotes: &Remotes) -> PullSelector {
    let own = &part.checkout.branch;
    let name = remotes.fork_of(own, &part.checkout.base_ref).map_or_else(|| own.clone(), |fork| fork.branch);
    PullSelector::Branch { owners: remotes.owners_of(own), name, since: task.created_at }
}

/// Once the worktree is gone, only a pull request that is still open is followed.
fn may_change(task: &Task, part: TaskRepo<'_>) -> bool {
    let is_open = task.supervision.pulls.of_parts.get(&part.index).is_some_and(PrStatus::is_open);
    task.has_own_branch() && (is_open || part.folder().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_lasts_as_long_as_github_says_or_else_doubles() {
        let mut pause = RateLimit::new();
        for (end, until) in [(None, 60_010), (Some(3), 120_010), (Some(500), 500), (Some(i64::MAX), 3_600_010)] {
            pause.extend(end, 10);
            assert_eq!(pause.until, until);
        }
    }
}
