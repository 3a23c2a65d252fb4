//! The tasks that this hub has placed lately, or is placing, which a machine's vitals may not show yet.

use std::sync::OnceLock;

use parking_lot::MutexGuard;
use rove_runtime::prelude::*;
use tokio::time::Instant;

use super::{Link, VitalsReading};

/// About as long as a load average takes to show a new task.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Bookings(Mutex<BookingTable>);

#[derive(Default)]
pub(crate) struct BookingTable(Vec<Arc<BookingRecord>>);

/// What a task takes from a machine. A task with its files elsewhere takes a slot on one machine and load on
/// the other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Resources {
    Load,
    Slot,
    LoadAndSlot,
}

struct BookingRecord {
    alias: String,
    claim: Resources,
    /// The call that starts its engine.
    request: OnceLock<RequestId>,
    /// When the task was started. Unset while the start is still under way.
    placed: OnceLock<Instant>,
}

/// A task that counts against its machine. If dropped without [`Booking::confirm`], it stops counting.
pub(crate) struct Booking {
    pub link: Arc<Link>,
    entry: Arc<BookingRecord>,
}

impl Booking {
    /// Lets the engine be recognised in its machine's vitals, so that it is not counted twice.
    pub(crate) fn started_by(&self, request: &RequestId) {
        self.entry.request.get_or_init(|| request.clone());
    }

    pub(crate) fn confirm(&self) {
        self.entry.placed.get_or_init(Instant::now);
    }
}

impl Bookings {
    pub(crate) fn lock(&self) -> MutexGuard<'_, BookingTable> {
        let mut entries = self.0.lock();
        entries.0.retain(|entry| entry.placed.get().map_or(Arc::strong_count(entry) > 1, |at| at.elapsed() < RECENT));
        entries
    }
}

impl BookingTable {
    pub(crate) fn book(&mut self, link: &Arc<Link>, claim: Resources) -> Booking {
        let entry = Arc::new(BookingRecord {
            alias: link.alias.clone(),
            claim,
            request: OnceLock::new(),
            placed: OnceLock::new(),
        });
        self.0.push(entry.clone());
        Booking { link: link.clone(), entry }
    }

    /// How many tasks the machine's load average may not show yet.
    pub(crate) fn recent(&self, link: &Link) -> u32 {
        self.0.iter().filter(|entry| entry.alias == link.alias && entry.claim != Resources::Slot).count() as u32
    }

    /// How many more engines the machine would start. `None` is no limit.
    pub(crate) fn free_slots(&self, link: &Link, reading: &VitalsReading) -> Option<u32> {
        let (vitals, mut uncounted) = (&reading.vitals, 0);
        let limit = vitals.max_live_engines?;
        // An engine that `add` starts has the generation `REQUEST/TASK`.
        let mut counted: Vec<_> =
            vitals.live_generations.iter().filter_map(|it| Some(it.rsplit_once('/')?.0)).collect();
        for entry in self.0.iter().filter(|entry| entry.alias == link.alias && entry.claim != Resources::Load) {
            let own = entry.request.get().and_then(|id| counted.iter().position(|request| *request == id.as_str()));
            match own {
                Some(index) => _ = counted.swap_remove(index),
                None => uncounted += u32::from(entry.placed.get().is_none_or(|at| *at > reading.asked)),
            }
        }
        let staying = vitals.live_engines.saturating_sub(vitals.sleepy_engines).saturating_add(vitals.reserved_slots);
        Some(limit.saturating_sub(staying).saturating_sub(uncounted))
    }
}
