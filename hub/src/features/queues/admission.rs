//! Which waiting tasks start now, and where: a pure function of the waiting tasks and a snapshot of the fleet.

use std::cmp::Reverse;

use crate::features::placement::rule::{self, Candidate};

/// One machine. Its `free_slots` is never `None`.
#[derive(Debug, Clone)]
pub(super) struct Host {
    pub alias: String,
    pub candidate: Candidate,
    /// Some of its slots are held by engines at rest that cannot be put to sleep.
    pub has_resting_engines: bool,
}

/// Whether a machine could run some kind of task, if it had a free slot.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Fit {
    Fits,
    /// The task is meant for another machine.
    NotAsked,
    /// It cannot for now, for this reason.
    NotYet(String),
    /// It cannot until a person acts.
    Never(String),
}

/// A waiting task whose prerequisites have landed. `kind` is an index into the kinds, each a [`Fit`] for every host.
#[derive(Debug, Clone, Copy)]
pub(super) struct Want {
    pub priority: u32,
    pub kind: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Verdict {
    /// On the host with this index.
    Start(usize),
    Wait {
        reason: String,
        needs_a_person: bool,
    },
}

/// Returns a verdict for each of `wants`, which are oldest first. A task that fits nowhere holds up no other.
pub(super) fn admit(wants: &[Want], kinds: &[Vec<Fit>], mut hosts: Vec<Host>) -> Vec<Verdict> {
    let mut order: Vec<_> = (0..wants.len()).collect();
    order.sort_by_key(|index| Reverse(wants[*index].priority));
    // Slots only get fewer, so a kind that has found none finds none later either.
    let mut refused: Vec<Option<Verdict>> = vec![None; kinds.len()];
    let mut verdicts = vec![Verdict::Start(0); wants.len()];
    for index in order {
        let kind = wants[index].kind;
        verdicts[index] = refused[kind].clone().unwrap_or_else(|| match best_host(&kinds[kind], &hosts) {
            Some(chosen) => {
                let candidate = &mut hosts[chosen].candidate;
                (candidate.free_slots, candidate.recent) =
                    (candidate.free_slots.map(|free| free - 1), candidate.recent + 1);
                Verdict::Start(chosen)
            }
            None => refused[kind].insert(explain(&kinds[kind], &hosts)).clone(),
        });
    }
    verdicts
}

fn best_host(fits: &[Fit], hosts: &[Host]) -> Option<usize> {
    let has_room = |index: &usize| fits[*index] == Fit::Fits && hosts[*index].candidate.free_slots > Some(0);
    let open: Vec<_> = (0..hosts.len()).filter(has_room).collect();
    let candidates: Vec<_> = open.iter().map(|index| hosts[*index].candidate.clone()).collect();
    Some(open[*rule::place(&candidates, &[None], false).chosen.first()?])
}

fn explain(fits: &[Fit], hosts: &[Host]) -> Verdict {
    let why = |(fit, host): (&Fit, &Host)| {
        let why = match fit {
            Fit::NotAsked => return None,
            Fit::NotYet(why) | Fit::Never(why) => why,
            Fit::Fits if host.has_resting_engines => "no free slot, and engines at rest that cannot sleep hold some",
            Fit::Fits => "no free slot",
        };
        Some(format!("{}: {why}", host.alias))
    };
    let reasons = fits.iter().zip(hosts).filter_map(why).collect::<Vec<_>>().join("; ");
    let needs_a_person = fits.iter().all(|fit| matches!(fit, Fit::NotAsked | Fit::Never(_)));
    let lead = if needs_a_person { "no machine can start it" } else { "it waits for a machine with room" };
    Verdict::Wait { reason: format!("{lead} ({reasons})"), needs_a_person }
}

#[cfg(test)]
#[path = "admission_tests.rs"]
mod tests;
