//! `--machine auto`: a snapshot of the fleet from what the hub already knows, and the rule applied to it.

pub(crate) mod rule;

use rove_proto::pb::{RepoIdentity, SandboxRequirements};

use self::rule::{Candidate, Refusal};
use crate::features::prelude::*;
use crate::fleet::VitalsReading;
use crate::fleet::bookings::Resources;

const LEAST_MEMORY_BYTES: u64 = 512 << 20;
const VITALS_TIMEOUT: Duration = Duration::from_secs(2);
const EXAMINE_TIMEOUT: Duration = Duration::from_secs(15);

/// The fleet as one call sees it. What the call learns on the way is added, and it places again.
pub(crate) struct FleetSnapshot {
    fleet: &'static Fleet,
    links: Vec<Arc<Link>>,
    candidates: Vec<Candidate>,
    /// The reading that each candidate was made from.
    readings: Vec<Option<Arc<VitalsReading>>>,
}

pub(crate) struct Placed {
    /// One booking for each attempt.
    pub bookings: Vec<Booking>,
    /// The chosen machines and the skipped ones, for stderr.
    pub summary: String,
}

/// Why the attempts could not be placed.
pub(crate) struct Unplaced {
    pub error: Error,
    /// Some machine was skipped because it lacks an engine.
    pub lacks_engine: bool,
}

impl From<Error> for Unplaced {
    fn from(error: Error) -> Self {
        Self { error, lacks_engine: false }
    }
}

impl From<Unplaced> for Error {
    fn from(unplaced: Unplaced) -> Self {
        unplaced.error
    }
}

impl FleetSnapshot {
    /// With a `repo`, machines that have it are preferred.
    pub(crate) async fn take(fleet: &'static Fleet, repo: Option<&RepoIdentity>, allow_fork: bool) -> Result<Self> {
        fleet.local().first_attempt().await;
        let links = fleet.own_machines().await?;
        let _ = timeout(VITALS_TIMEOUT, join_all(links.iter().map(|link| current_vitals(link)))).await;
        let drained = fleet.store.drained().await?;
        let describe = |link: &Arc<Link>| candidate(link, drained.contains(&link.alias), repo, allow_fork);
        let (candidates, readings) = links.iter().map(describe).unzip();
        Ok(Self { fleet, links, candidates, readings })
    }

    pub(crate) fn size(&self) -> usize {
        self.links.len()
    }

    fn candidate(&mut self, link: &Link) -> Option<&mut Candidate> {
        self.candidates.get_mut(self.links.iter().position(|known| known.alias == link.alias)?)
    }

    pub(crate) fn require_accepting_tasks(&mut self) {
        for (link, candidate) in self.links.iter().zip(&mut self.candidates) {
            if link.vitals().is_some_and(|reading| reading.vitals.refuses_tasks) {
                candidate.obstacle.get_or_insert_with(|| "denies the class create".to_owned());
            }
        }
    }

    /// Rules out the machines with no fit sandbox. If that leaves none, the first machine's own refusal is
    /// returned.
    pub(crate) async fn require_sandbox(&mut self, requirements: &SandboxRequirements) -> Result<()> {
        let answers = join_all(self.links.iter().map(|link| examine_sandbox(link, requirements))).await;
        for (candidate, refusal) in self.candidates.iter_mut().zip(&answers) {
            candidate.obstacle = candidate.obstacle.take().or(refusal.clone().err().map(|it| it.message.clone()));
        }
        answers.into_iter().reduce(|first, next| if next.is_ok() { next } else { first }).unwrap_or(Ok(()))
    }

    pub(crate) fn rule_out(&mut self, link: &Link, reason: String) {
        if let Some(candidate) = self.candidate(link) {
            candidate.obstacle = Some(reason);
        }
    }

    pub(crate) fn learn_engines(&mut self, link: &Link, missing: &[String]) {
        if let Some(candidate) = self.candidate(link) {
            candidate.missing_engines = missing.to_vec();
        }
    }

    /// Returns whether this differs from what was known.
    pub(crate) fn learn_repo(&mut self, link: &Link, has_it: bool) -> bool {
        let known = self.candidate(link).and_then(|candidate| candidate.has_repo.as_mut());
        known.is_some_and(|known| std::mem::replace(known, has_it) != has_it)
    }

    /// Decides and books in one step, so that calls which come together do not all see the same idle machine.
    pub(crate) fn place(&self, engines: &[Option<&str>], together: bool) -> Result<Placed, Unplaced> {
        let mut entries = self.fleet.bookings.lock();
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
            let error = no_room(&skipped.join("; "), rule::shortage(&candidates, engines, together));
            let lacks_engine = decision.skipped.iter().any(|(_, why)| matches!(why, Refusal::LacksEngine(_)));
            return Err(Unplaced { error, lacks_engine });
        }
        let mut chosen: Vec<_> = decision.chosen.iter().map(|index| alias(*index)).collect();
        if together {
            chosen.dedup();
        }
        let skipped = if skipped.is_empty() { String::new() } else { format!(" (skipped {})", skipped.join("; ")) };
        let book = |(index, engine): (&usize, &Option<&str>)| {
            entries.book(&self.links[*index], if engine.is_some() { Resources::LoadAndSlot } else { Resources::Load })
        };
        Ok(Placed {
            bookings: decision.chosen.iter().zip(engines).map(book).collect(),
            summary: chosen.join(", ") + &skipped,
        })
    }
}

/// Takes a slot on this machine, for an agent whose files may go elsewhere.
pub(crate) async fn book_engine_here(fleet: &'static Fleet) -> Result<Booking> {
    let local = fleet.local();
    // Without a reading, the node still enforces its own limit.
    let reading = local.resend(async |connection| local.read_vitals(&connection).await).await.ok();
    let mut entries = fleet.bookings.lock();
    match reading.and_then(|reading| entries.free_slots(local, &reading)) {
        Some(0) => Err(no_room("local: at its session limit", Some(rule::Shortage { needed: 1, free: 0 }))),
        _ => Ok(entries.book(local, Resources::Slot)),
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

pub(crate) fn candidate(
    link: &Link,
    is_drained: bool,
    repo: Option<&RepoIdentity>,
    allow_fork: bool,
) -> (Candidate, Option<Arc<VitalsReading>>) {
    let reading = link.vitals();
    let vitals = reading.as_ref().map(|reading| reading.vitals.clone()).unwrap_or_default();
    let obstacle = if is_drained {
        Some("drained".to_owned())
    } else if !link.is_online() {
        Some("does not answer".to_owned())
    } else if vitals.load_average.is_none() {
        Some("reports no load".to_owned())
    } else {
        let too_little = vitals.available_memory_bytes.filter(|bytes| *bytes < LEAST_MEMORY_BYTES);
        too_little.map(|bytes| format!("short of memory, with {} MiB free", bytes >> 20))
    };
    let has = |repo: &RepoIdentity| {
        let mut known = reading.iter().flat_map(|reading| reading.repos());
        // A repository that has just been saved reaches the mirror before it reaches the vitals.
        known.any(|known| repo.matches(&known) || allow_fork && repo.shares_history_with(&known))
            || repo.id().is_some_and(|id| link.read_mirror(|mirror| mirror.repo_ids().any(|own| own == id)))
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

/// Fails with the error that the machine would give for a sandboxed task.
pub(crate) async fn examine_sandbox(link: &Link, requirements: &SandboxRequirements) -> Result<()> {
    let silent = || Error::new(Code::MachineUnreachable, format!("{} does not answer", link.alias));
    if !link.is_local() && !link.is_online() {
        return Err(silent());
    }
    let answer = link.rpc(requirements.clone(), async |to, it| to.node().examine_sandbox(it).await);
    timeout(EXAMINE_TIMEOUT, answer).await.map_err(|_| silent())?.map(drop)
}
