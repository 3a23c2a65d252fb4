//! Which machine gets each attempt: a pure function of a snapshot.

use std::fmt::{self, Display};

use rove_proto::round::MAX_PER_MACHINE;

/// Another machine has to be this much less loaded, per core, to be worth leaving this one for.
const HOME_ADVANTAGE: f64 = 0.25;

#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub is_local: bool,
    /// Why the machine can take no task, whatever its load.
    pub obstacle: Option<String>,
    pub load_average: f64,
    pub cores: u32,
    /// Tasks sent there too lately for its load average to show them.
    pub recent: u32,
    /// How many more engines it would start. `None` is no limit.
    pub free_slots: Option<u32>,
    pub missing_engines: Vec<String>,
    /// `None` when there is no repository to go by.
    pub has_repo: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Decision {
    /// For each attempt, the index of its candidate. Empty if any attempt has no place.
    pub chosen: Vec<usize>,
    /// Candidates that were ruled out for some attempt, with the reason.
    pub skipped: Vec<(usize, Refusal)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Refusal {
    Obstacle(String),
    NoCheckout,
    /// The name is empty for the machine's default engine.
    LacksEngine(String),
    SessionLimit,
    AttemptLimit,
}

impl Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Obstacle(words) => write!(out, "{words}"),
            Self::NoCheckout => write!(out, "no checkout of the repository"),
            Self::LacksEngine(engine) if engine.is_empty() => write!(out, "lacks its default engine"),
            Self::LacksEngine(engine) => write!(out, "lacks the engine {engine}"),
            Self::SessionLimit => write!(out, "at its session limit"),
            Self::AttemptLimit => write!(out, "takes {MAX_PER_MACHINE} attempts at most"),
        }
    }
}

/// `engines` has an entry for each attempt: its engine, or `None` for a call that starts none.
pub(crate) fn place(candidates: &[Candidate], engines: &[Option<&str>], together: bool) -> Decision {
    let mut decision = Decision { chosen: Vec::new(), skipped: Vec::new() };
    let some_have_repo = some_have_repo(candidates);
    let mut given = vec![0; candidates.len()];
    for batch in engines.chunks(if together { engines.len().max(1) } else { 1 }) {
        let mut best: Option<(usize, f64)> = None;
        for (index, candidate) in candidates.iter().enumerate() {
            match candidate.refusal(batch, given[index], some_have_repo) {
                Some(_) if decision.skipped.iter().any(|(skipped, _)| *skipped == index) => {}
                Some(reason) => decision.skipped.push((index, reason)),
                None => {
                    let load = candidate.load(given[index]) - if candidate.is_local { HOME_ADVANTAGE } else { 0.0 };
                    // The margin has to be exceeded, not just met.
                    if best.is_none_or(|(_, least)| load < least || load == least && candidate.is_local) {
                        best = Some((index, load));
                    }
                }
            }
        }
        let Some((index, _)) = best else { return Decision { chosen: Vec::new(), ..decision } };
        given[index] += batch.len() as u32;
        decision.chosen.extend(batch.iter().map(|_| index));
    }
    decision
}

#[derive(Debug, PartialEq)]
pub(crate) struct Shortage {
    pub needed: u32,
    pub free: u32,
}

/// The session slots that the attempts need, and those that they could have had, if the limits are what is in the way.
pub(crate) fn shortage(candidates: &[Candidate], engines: &[Option<&str>], together: bool) -> Option<Shortage> {
    let unlimited: Vec<_> = candidates.iter().map(|it| Candidate { free_slots: None, ..it.clone() }).collect();
    if place(&unlimited, engines, together).chosen.is_empty() {
        return None;
    }
    let some_have_repo = some_have_repo(candidates);
    let is_fit = |it: &Candidate| engines.chunks(1).any(|attempt| it.refusal(attempt, 0, some_have_repo).is_none());
    let most = MAX_PER_MACHINE as u32;
    let slots = candidates.iter().filter(|it| is_fit(it)).map(|it| it.free_slots.map_or(most, |free| free.min(most)));
    let free = if together { slots.max().unwrap_or(0) } else { slots.sum() };
    Some(Shortage { needed: engines.iter().flatten().count() as u32, free })
}

fn some_have_repo(candidates: &[Candidate]) -> bool {
    candidates.iter().any(|candidate| candidate.obstacle.is_none() && candidate.has_repo == Some(true))
}

impl Candidate {
    /// The load per core, where each recent task counts as 1.0.
    fn load(&self, given: u32) -> f64 {
        (self.load_average + f64::from(self.recent + given)) / f64::from(self.cores.max(1))
    }

    fn refusal(&self, batch: &[Option<&str>], given: u32, some_have_repo: bool) -> Option<Refusal> {
        let wanted = given + batch.len() as u32;
        if let Some(obstacle) = &self.obstacle {
            Some(Refusal::Obstacle(obstacle.clone()))
        } else if some_have_repo && self.has_repo == Some(false) {
            Some(Refusal::NoCheckout)
        } else if let Some(engine) = batch.iter().flatten().find(|it| self.missing_engines.contains(&it.to_string())) {
            Some(Refusal::LacksEngine(engine.to_string()))
        } else if batch.iter().any(Option::is_some) && self.free_slots.is_some_and(|free| wanted > free) {
            Some(Refusal::SessionLimit)
        } else {
            (wanted as usize > MAX_PER_MACHINE).then_some(Refusal::AttemptLimit)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn idle(is_local: bool, load_average: f64) -> Candidate {
        let missing_engines = Vec::new();
        Candidate {
            is_local,
            obstacle: None,
            load_average,
            cores: 4,
            recent: 0,
            free_slots: None,
            missing_engines,
            has_repo: None,
        }
    }

    fn fleets() -> impl Strategy<Value = Vec<Candidate>> {
        let limits = (prop::option::of(0..6u32), prop::option::of(any::<bool>()), prop::bool::weighted(0.2));
        let machine = (0..64u32, 1..9u32, 0..4u32, prop::bool::weighted(0.2), limits);
        prop::collection::vec(machine, 1..7).prop_map(|machines| {
            let candidate = |(index, (load, cores, recent, down, (free_slots, has_repo, lacks))): (
                usize,
                (u32, u32, u32, bool, (_, _, bool)),
            )| Candidate {
                obstacle: down.then(|| "down".into()),
                cores,
                recent,
                free_slots,
                has_repo,
                missing_engines: lacks.then(|| "a".to_owned()).into_iter().collect(),
                ..idle(index == 0, f64::from(load) / 4.0)
            };
            machines.into_iter().enumerate().map(candidate).collect()
        })
    }

    fn rounds() -> impl Strategy<Value = Vec<Option<&'static str>>> {
        prop::collection::vec(prop::sample::select(vec![Some("a"), Some("b")]), 1..25)
    }

    #[test]
    fn this_machine_is_left_only_for_one_that_is_lower_by_more_than_the_margin() {
        let choice = |here| place(&[idle(true, here), idle(false, 1.0)], &[None], false).chosen;
        assert_eq!((choice(2.0), choice(2.01)), (vec![0], vec![1]));
    }

    #[test]
    fn load_alone_decides_when_no_machine_has_the_repository() {
        let fleet = |far_has_it| {
            [
                Candidate { has_repo: Some(false), ..idle(true, 0.0) },
                Candidate { has_repo: Some(far_has_it), ..idle(false, 9.0) },
            ]
        };
        assert_eq!(place(&fleet(true), &[None], false).chosen, [1]);
        assert_eq!(place(&fleet(false), &[None], false).chosen, [0]);
    }

    proptest! {
        #[test]
        fn no_attempt_goes_where_it_cannot_run(fleet in fleets(), round in rounds(), together: bool) {
            let Decision { chosen, skipped } = place(&fleet, &round, together);
            prop_assert!(chosen.len() == round.len() || chosen.is_empty() && skipped.len() == fleet.len());
            for (&index, engine) in chosen.iter().zip(&round) {
                let (machine, share) = (&fleet[index], chosen.iter().filter(|other| **other == index).count());
                prop_assert!(machine.obstacle.is_none());
                prop_assert!(*engine != Some("a") || machine.missing_engines.is_empty());
                prop_assert!(share <= MAX_PER_MACHINE && machine.free_slots.is_none_or(|free| share as u32 <= free));
                prop_assert!(!together || share == round.len());
            }
        }

        #[test]
        fn a_round_is_placed_as_its_attempts_would_be_one_by_one(mut fleet in fleets(), size in 1..=MAX_PER_MACHINE) {
            let chosen = place(&fleet, &vec![Some("b"); size], false).chosen;
            for index in chosen {
                prop_assert_eq!(place(&fleet, &[Some("b")], false).chosen, [index]);
                fleet[index].recent += 1;
                fleet[index].free_slots = fleet[index].free_slots.map(|free| free - 1);
            }
        }

        #[test]
        fn more_load_never_wins_a_machine_the_work(mut fleet in fleets(), index: prop::sample::Index) {
            let (index, before) = (index.index(fleet.len()), place(&fleet, &[Some("a")], false).chosen);
            fleet[index].load_average += 1.0;
            prop_assert!(before == [index] || place(&fleet, &[Some("a")], false).chosen == before);
        }

        #[test]
        fn like_machines_share_a_round_evenly(count in 1..6usize, size in 1..=MAX_PER_MACHINE) {
            let fleet: Vec<_> = (0..count).map(|index| Candidate { cores: 2, ..idle(index == 0, 0.0) }).collect();
            let chosen = place(&fleet, &vec![Some("a"); size], false).chosen;
            let shares: Vec<_> = (0..count).map(|index| chosen.iter().filter(|other| **other == index).count()).collect();
            prop_assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1);
        }
    }
}
