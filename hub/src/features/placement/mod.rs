//! `--machine auto`: a snapshot of the fleet from what the hub already knows, and the rule applied to it.

pub(crate) mod bookings;
pub(crate) mod rule;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::pb::{RepoIdentity, SandboxRequirements};
use rove_proto::{Code, Error, Result};
use tokio::time::timeout;

use self::bookings::Claim;
pub(crate) use self::bookings::{Booking, Ledger};
use self::rule::Candidate;
use crate::Hub;
use crate::fleet::connection::Connection;
use crate::fleet::link::{Link, Reading};
use crate::fleet::resend;

pub(crate) const AUTO: &str = "auto";

const LEAST_MEMORY_BYTES: u64 = 512 << 20;
const VITALS_TIMEOUT: Duration = Duration::from_secs(2);
const EXAMINE_TIMEOUT: Duration = Duration::from_secs(15);

/// The fleet as one call sees it. What the call learns on the way is added, and it places again.
pub(crate) struct Fleet {
    hub: &'static Hub,
    links: Vec<Arc<Link>>,
    candidates: Vec<Candidate>,
    /// What each candidate was made from.
    readings: Vec<Option<Arc<Reading>>>,
}

pub(crate) struct Placed {
    /// One for each attempt.
    pub bookings: Vec<Booking>,
    /// For stderr.
    pub notice: String,
}

impl Fleet {
    /// With a `repo`, machines that have it are preferred.
    pub(crate) async fn snapshot(hub: &'static Hub, repo: Option<&RepoIdentity>, allow_fork: bool) -> Result<Self> {
        hub.local().settled().await;
        let links: Vec<_> = [hub.local().clone()].into_iter().chain(hub.warm_machines().await?).collect();
        let _ = timeout(VITALS_TIMEOUT, join_all(links.iter().map(|link| current_vitals(link)))).await;
        let drained = hub.store.drained().await?;
        let describe = |link: &Arc<Link>| candidate(link, drained.contains(&link.alias), repo, allow_fork);
        let (candidates, readings) = links.iter().map(describe).unzip();
        Ok(Self { hub, links, candidates, readings })
    }

    pub(crate) fn size(&self) -> usize {
        self.links.len()
    }

    fn candidate(&mut self, link: &Link) -> Option<&mut Candidate> {
        self.links
            .iter()
            .zip(&mut self.candidates)
            .find(|(known, _)| known.alias == link.alias)
            .map(|(_, candidate)| candidate)
    }

    pub(crate) fn rule_out_those_that_refuse_tasks(&mut self) {
        for (link, candidate) in self.links.iter().zip(&mut self.candidates) {
            if link.vitals().is_some_and(|reading| reading.vitals.refuses_tasks) {
                candidate.obstacle.get_or_insert_with(|| "denies the class create".to_owned());
            }
        }
    }

    /// If that leaves none, the first machine's own refusal says more than a list of reasons would.
    pub(crate) async fn rule_out_those_without_sandbox(&mut self, wish: &SandboxRequirements) -> Result<()> {
        let answers = join_all(self.links.iter().map(|link| examine_sandbox(link, wish))).await;
        for (candidate, refusal) in self.candidates.iter_mut().zip(&answers) {
            candidate.obstacle = candidate.obstacle.take().or(refusal.clone().err().map(|it| it.message.clone()));
        }
        answers.into_iter().reduce(|first, next| if next.is_ok() { next } else { first }).unwrap_or(Ok(()))
    }

    pub(crate) fn rule_out(&mut self, link: &Link, reason: String) {
        self.candidate(link).into_iter().for_each(|candidate| candidate.obstacle = Some(reason.clone()));
    }

    pub(crate) fn learn_engines(&mut self, link: &Link, missing: &[String]) {
        self.candidate(link).into_iter().for_each(|candidate| candidate.missing_engines = missing.to_vec());
    }

    /// Returns whether that is news.
    pub(crate) fn learn_repo(&mut self, link: &Link, has_it: bool) -> bool {
        let known = self.candidate(link).and_then(|candidate| candidate.has_repo.as_mut());
        known.is_some_and(|known| std::mem::replace(known, has_it) != has_it)
    }

    /// Decides and books in one step, so that calls which come together do not all see the same idle machine.
    pub(crate) fn place(&self, engines: &[Option<&str>], together: bool) -> Result<Placed> {
        let mut entries = self.hub.ledger.lock();
        let mut candidates = self.candidates.clone();
        for ((candidate, link), reading) in candidates.iter_mut().zip(&self.links).zip(&self.readings) {
            candidate.recent = entries.recent(link);
            candidate.free_slots = reading.as_ref().and_then(|reading| entries.free_slots(link, reading));
        }
        let decision = rule::place(&candidates, engines, together);
        let alias = |index: usize| self.links[index].alias.as_str();
        let skipped: Vec<_> =
            decision.skipped.iter().map(|(index, reason)| format!("{}: {reason}", alias(*index))).collect();
        if decision.chosen.is_empty() {
            return Err(no_room(&skipped.join("; "), rule::shortage(&candidates, engines, together)));
        }
        let mut chosen: Vec<_> = decision.chosen.iter().map(|index| alias(*index)).collect();
        if together {
            chosen.dedup();
        }
        let skipped = if skipped.is_empty() { String::new() } else { format!(" (skipped {})", skipped.join("; ")) };
        let book = |(index, engine): (&usize, &Option<&str>)| {
            entries.book(&self.links[*index], if engine.is_some() { Claim::LoadAndSlot } else { Claim::Load })
        };
        Ok(Placed {
            bookings: decision.chosen.iter().zip(engines).map(book).collect(),
            notice: format!("--machine auto → {}{skipped}", chosen.join(", ")),
        })
    }
}

/// Takes a slot on this machine, for an agent whose files may go elsewhere.
pub(crate) async fn book_engine_here(hub: &'static Hub) -> Result<Booking> {
    let local = hub.local();
    let read = |connection: Arc<Connection>| async move { local.read_vitals(&connection).await };
    // Without a reading, the node still enforces its own limit.
    let reading = resend::read(local, read).await.ok();
    let mut entries = hub.ledger.lock();
    match reading.and_then(|reading| entries.free_slots(local, &reading)) {
        Some(0) => Err(no_room("local: at its session limit", Some(rule::Shortage { needed: 1, free: 0 }))),
        _ => Ok(entries.book(local, Claim::Slot)),
    }
}

fn no_room(reasons: &str, shortage: Option<rule::Shortage>) -> Error {
    let mut error =
        Error::new(Code::NoMachineAvailable, format!("--machine auto found no room for the work ({reasons})"));
    if let Some(rule::Shortage { needed, free }) = shortage {
        error.message += &format!("; session slots needed: {needed}, free: {free}");
        (error.slots_needed, error.slots_free) = (Some(needed), Some(free));
    }
    error.next(["api", "machines"])
}

/// A load can be a few seconds old, but a count of engines that is held against a limit cannot.
async fn current_vitals(link: &Link) {
    let has_limit = link.vitals().is_some_and(|reading| reading.vitals.max_live_engines.is_some());
    match link.status().connection.filter(|_| has_limit) {
        Some(connection) => drop(link.read_vitals(&connection).await),
        None => link.first_vitals().await,
    }
}

fn candidate(
    link: &Link,
    is_drained: bool,
    repo: Option<&RepoIdentity>,
    allow_fork: bool,
) -> (Candidate, Option<Arc<Reading>>) {
    let reading = link.vitals();
    let vitals = reading.as_ref().map(|reading| reading.vitals.clone()).unwrap_or_default();
    let obstacle = match vitals.available_memory_bytes {
        _ if is_drained => Some("drained".to_owned()),
        _ if link.status().connection.is_none() => Some("does not answer".to_owned()),
        _ if vitals.load_average.is_none() => Some("reports no load".to_owned()),
        Some(bytes) if bytes < LEAST_MEMORY_BYTES => Some(format!("short of memory, with {} MiB free", bytes >> 20)),
        _ => None,
    };
    let has = |repo: &RepoIdentity| {
        let mut known = vitals.repos.iter().map(|known| RepoIdentity {
            origin: known.origin.clone(),
            root: known.root.clone(),
            url: None,
        });
        // The mirror hears of a repository that has just been saved before the vitals do.
        known.any(|known| repo.matches(&known) || allow_fork && repo.shares_history_with(&known))
            || repo.id().is_some_and(|id| link.read_mirror(|mirror| mirror.has_repo(&id)))
    };
    let candidate = Candidate {
        is_local: link.is_local(),
        obstacle,
        load_average: vitals.load_average.unwrap_or_default(),
        cores: vitals.cores,
        recent: 0,
        free_slots: None,
        has_repo: repo.map(has),
        missing_engines: vitals.missing_engines,
    };
    (candidate, reading)
}

/// Refuses as that machine would refuse a sandboxed task.
pub(crate) async fn examine_sandbox(link: &Link, wish: &SandboxRequirements) -> Result<()> {
    let silent = || Error::new(Code::MachineUnreachable, format!("{} does not answer", link.alias));
    if !link.is_local() && link.status().connection.is_none() {
        return Err(silent());
    }
    let ask = async |connection: Arc<Connection>| connection.node().examine_sandbox(wish.clone()).await;
    timeout(EXAMINE_TIMEOUT, resend::read(link, ask)).await.map_err(|_| silent())?.map(drop)
}
