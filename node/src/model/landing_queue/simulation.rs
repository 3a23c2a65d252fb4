//! Drives the search as the runner does, on a made-up branch whose every check is known.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::search::{Search, Step};

const ENTRIES: usize = 10_000;
/// One look at the queue after another, with no check between them, ends well before this.
const MOST_STEPS_A_ROUND: usize = 2_000;
/// No entry waits for more rounds than this, with the arrivals and the faults below.
const LONGEST_WAIT: usize = 600;
/// The runner begins again after it has been held by a red base for this many rounds.
const RED_BASE_PAUSE: usize = 10;

/// An index into [`Queue::changes`], so a lower one is older.
type Place = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    Clean,
    Bad,
    /// Fails together with the other side of its pair.
    Half(usize, bool),
    /// Conflicts with any other change of this file.
    Edit(usize),
    /// Mends a red base.
    Fix,
}

#[derive(Clone, Default)]
struct Commit {
    id: u64,
    is_broken: bool,
    has_fault: bool,
    marks: Vec<Change>,
}

impl Commit {
    /// `None` for a conflict.
    fn with(mut self, place: Place, change: Change) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        (self.id, place).hash(&mut hasher);
        self.id = hasher.finish();
        match change {
            Change::Clean => {}
            Change::Bad => self.has_fault = true,
            Change::Fix => self.is_broken = false,
            Change::Edit(_) if self.marks.contains(&change) => return None,
            Change::Edit(_) => self.marks.push(change),
            Change::Half(pair, side) => {
                self.has_fault |= self.marks.contains(&Change::Half(pair, !side));
                self.marks.push(change);
            }
        }
        Some(self)
    }

    fn is_green(&self) -> bool {
        !self.is_broken && !self.has_fault
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Landed,
    Blamed,
    Conflicted,
    Withdrawn,
}

#[derive(Default)]
struct Queue {
    search: Search<Place, ()>,
    branch: Commit,
    /// Each with the round in which it joined.
    changes: Vec<(Change, usize)>,
    waiting: Vec<Place>,
    ends: BTreeMap<Place, End>,
    passed: HashSet<u64>,
    failures: HashMap<u64, u32>,
    rounds: usize,
}

impl Queue {
    fn of(changes: impl IntoIterator<Item = Change>) -> Self {
        let mut queue = Self::default();
        changes.into_iter().for_each(|change| queue.join(change));
        queue
    }

    fn join(&mut self, change: Change) {
        self.waiting.push(self.changes.len());
        self.changes.push((change, self.rounds));
    }

    fn end(&mut self, place: Place, end: End) {
        assert_eq!(self.ends.insert(place, end), None, "{place} has ended twice");
        self.waiting.retain(|it| *it != place);
    }

    fn count(&self, end: End) -> usize {
        self.ends.values().filter(|it| **it == end).count()
    }

    /// The candidate's commit, or the index of the entry that conflicts.
    fn build(&self, list: &[Place]) -> Result<Commit, usize> {
        let merge =
            |commit: Commit, (index, place): (_, &Place)| commit.with(*place, self.changes[*place].0).ok_or(index);
        list.iter().enumerate().try_fold(self.branch.clone(), merge)
    }

    /// Takes steps until checks are due, and returns those. There are none if the queue is empty or its base is red.
    fn plan(&mut self, runners: usize) -> Vec<(Vec<Place>, Commit)> {
        for _ in 0..MOST_STEPS_A_ROUND {
            if self.waiting.is_empty() {
                self.search = Search::default();
                return Vec::new();
            }
            self.search.keep(|place| self.waiting.binary_search(place).is_ok());
            match self.search.next(&self.waiting, runners) {
                Step::Check(lists) => {
                    assert!((1..=runners).contains(&lists.len()), "{lists:?} for {runners} runners");
                    let is_new = |list: &Vec<Place>| self.search.last_failure(list).is_none();
                    assert!(lists[1..].iter().all(is_new), "a failure is run again on a lent machine: {lists:?}");
                    let build = |list: Vec<Place>| match self.build(&list) {
                        Ok(commit) => Ok((list, commit)),
                        Err(index) => Err((index, list[index])),
                    };
                    match lists.into_iter().map(build).collect() {
                        Ok(checks) => return checks,
                        Err((0, place)) => self.end(place, End::Conflicted),
                        Err((_, place)) => self.search.defer(place),
                    }
                }
                Step::Pass(list) => self.land(&list),
                Step::Blame(place) => self.blame(place),
                Step::RedBase => {
                    assert!(self.failures[&self.branch.id] >= 2, "the base is called red after one failure");
                    return Vec::new();
                }
            }
        }
        panic!("the search loops: {:?}", self.search);
    }

    fn land(&mut self, list: &[Place]) {
        self.branch = self.build(list).expect("what has passed can be merged");
        assert!(self.passed.contains(&self.branch.id) && self.branch.is_green(), "{list:?} lands without a pass");
        self.search.note_landed(list);
        list.iter().for_each(|place| self.end(*place, End::Landed));
    }

    fn blame(&mut self, place: Place) {
        assert!(self.branch.is_green() && self.passed.contains(&self.branch.id), "a red base blames {place}");
        let alone = self.build(&[place]).expect("what has failed can be merged");
        assert!(self.failures[&alone.id] >= 2, "{place} is blamed after one failure");
        self.end(place, End::Blamed);
    }

    /// `judge` is given each runner's number and the true result, and returns what the runner says, if anything.
    fn run(&mut self, checks: Vec<(Vec<Place>, Commit)>, mut judge: impl FnMut(usize, bool) -> Option<bool>) {
        self.rounds += 1;
        for (runner, (list, commit)) in checks.into_iter().enumerate() {
            let Some(has_passed) = judge(runner, commit.is_green()) else { continue };
            match has_passed {
                true => drop(self.passed.insert(commit.id)),
                false => *self.failures.entry(commit.id).or_default() += 1,
            }
            self.search.record(list, has_passed.then_some(()).ok_or(()));
        }
    }

    /// Runs until the queue is empty or held. `judge` is given the round, too.
    fn drain_with(&mut self, runners: usize, judge: impl Fn(usize, usize, bool) -> bool) {
        loop {
            let (checks, round) = (self.plan(runners), self.rounds);
            if checks.is_empty() {
                return;
            }
            assert!(round < LONGEST_WAIT, "the search loops: {:?}", self.search);
            self.run(checks, |runner, is_green| Some(judge(round, runner, is_green)));
        }
    }

    fn drain(&mut self, runners: usize) {
        self.drain_with(runners, |_, _, is_green| is_green);
    }

    fn commit_as_a_person(&mut self, id: u64, is_broken: bool) {
        (self.branch.id, self.branch.is_broken, self.search) = (id, is_broken, Search::default());
    }
}

fn any_change(dice: &mut fastrand::Rng, place: Place) -> Change {
    // Only neighbours clash, so that they often wait together.
    let neighbourhood = place / 40;
    match dice.u8(..100) {
        0..3 => Change::Bad,
        3..7 => Change::Half(neighbourhood, dice.bool()),
        7..12 => Change::Edit(neighbourhood),
        _ => Change::Clean,
    }
}

fn simulate(seed: u64, most_runners: usize) {
    let (mut dice, mut queue) = (fastrand::Rng::with_seed(seed), Queue::default());
    let (mut held_for, mut holds, mut broken_lender, mut outage_until) = (0, 0, None, 0);
    while queue.changes.len() < ENTRIES || !queue.waiting.is_empty() {
        let is_lull = (queue.rounds / 200).is_multiple_of(3);
        let arrivals = match dice.u8(..100) {
            luck if is_lull => usize::from(luck < 15),
            0 => 40,
            _ => dice.usize(..3),
        };
        for _ in 0..arrivals.min(ENTRIES.saturating_sub(queue.changes.len())) {
            queue.join(any_change(&mut dice, queue.changes.len()));
        }
        match dice.u16(..1_000) {
            0..15 => queue.commit_as_a_person(dice.u64(..), queue.branch.is_broken),
            15..18 => queue.commit_as_a_person(dice.u64(..), true),
            18..38 if queue.branch.is_broken => queue.commit_as_a_person(dice.u64(..), false),
            38..78 if queue.branch.is_broken => queue.join(Change::Fix),
            78..88 => broken_lender = dice.bool().then(|| dice.usize(1..4)),
            88..91 => outage_until = queue.rounds + dice.usize(1..20),
            _ => {}
        }

        let checks = queue.plan(dice.usize(1..=most_runners));
        held_for = if checks.is_empty() && !queue.waiting.is_empty() { held_for + 1 } else { 0 };
        holds += usize::from(held_for == 1);
        if held_for == RED_BASE_PAUSE {
            queue.search = Search::default();
        }
        // This happens while the checks run, so their results are about an entry that has gone.
        if let Some(place) = dice.choice(&queue.waiting).copied().filter(|_| dice.u8(..30) == 0) {
            queue.end(place, End::Withdrawn);
        }
        let is_out = queue.rounds < outage_until;
        queue.run(checks, |runner, is_green| {
            let is_lost = dice.u8(..100) < if runner == 0 { 1 } else { 10 };
            (!is_lost).then(|| is_green && !is_out && broken_lender != Some(runner) && dice.u8(..100) >= 3)
        });
        if let Some(oldest) = queue.waiting.first() {
            assert!(queue.rounds - queue.changes[*oldest].1 < LONGEST_WAIT, "{oldest} starves, with the seed {seed}");
        }
    }

    assert_eq!(queue.ends.len(), queue.changes.len());
    let ends = [End::Landed, End::Blamed, End::Conflicted, End::Withdrawn].map(|end| queue.count(end));
    let is_wronged = |(place, end): &(&Place, &End)| **end == End::Blamed && queue.changes[**place].0 == Change::Clean;
    let wronged = queue.ends.iter().filter(is_wronged).count();
    println!("{most_runners} runners: {} rounds, {holds} holds, {ends:?} ends, {wronged} wronged", queue.rounds);
    assert!(holds > 0 && !ends.contains(&0), "the run has left something untried: {ends:?}");
    // It takes two false failures to blame a clean entry.
    assert!(wronged < ENTRIES / 200, "{wronged} clean entries were blamed");
}

#[test]
fn the_branch_stays_green_and_every_entry_ends_whatever_fails() {
    for (seed, most_runners) in [1, 2, 3, 8, 50].into_iter().enumerate() {
        simulate(seed as u64, most_runners);
    }
}

#[test]
fn clean_entries_take_one_round_of_checks() {
    let mut queue = Queue::of([Change::Clean; 24]);
    queue.drain(3);
    assert_eq!((queue.rounds, queue.passed.len(), queue.count(End::Landed)), (1, 1, 24));
}

#[test]
fn one_bad_entry_takes_five_rounds_at_most_on_three_runners() {
    for bad in 0..24 {
        let mut queue = Queue::of((0..24).map(|place| if place == bad { Change::Bad } else { Change::Clean }));
        queue.drain(3);
        assert_eq!((queue.ends[&bad], queue.count(End::Landed)), (End::Blamed, 23));
        assert!(queue.rounds <= 5, "{} rounds with the bad entry at {bad}", queue.rounds);
    }
}

#[test]
fn of_two_that_fail_only_together_the_older_lands() {
    let mut queue = Queue::of([Change::Half(0, true), Change::Clean, Change::Half(0, false)]);
    queue.drain(1);
    assert_eq!(Vec::from_iter(queue.ends.into_values()), [End::Landed, End::Landed, End::Blamed]);
}

#[test]
fn a_spell_in_which_every_check_fails_blames_no_clean_entry() {
    for (runners, from, length) in (0..3 * 8 * 8).map(|case| (1 + case % 3, case / 3 % 8, 1 + case / 24)) {
        let mut queue = Queue::of([Change::Bad, Change::Clean, Change::Clean]);
        queue.drain_with(runners, |round, _, is_green| is_green && !(from..from + length).contains(&round));
        let is_blamed = |place| queue.ends.get(&place) == Some(&End::Blamed);
        assert!(!is_blamed(1) && !is_blamed(2), "{runners} runners, {length} rounds from {from}");
    }
}

#[test]
fn a_lent_machine_on_which_every_check_fails_blames_no_clean_entry() {
    for (runners, bad) in (0..3 * 8).map(|case| (2 + case % 3, case / 3)) {
        let mut queue = Queue::of((0..8).map(|place| if place == bad { Change::Bad } else { Change::Clean }));
        queue.drain_with(runners, |_, runner, is_green| is_green && runner != 1);
        assert_eq!((queue.ends[&bad], queue.count(End::Landed)), (End::Blamed, 7));
    }
}

#[test]
fn a_fix_of_a_red_base_lands_although_entries_keep_joining() {
    let mut queue = Queue::of([Change::Bad, Change::Fix]);
    queue.commit_as_a_person(1, true);
    while !queue.ends.contains_key(&1) {
        assert!(queue.rounds < 20, "the fix starves");
        queue.join(Change::Clean);
        let checks = queue.plan(1);
        queue.run(checks, |_, is_green| Some(is_green));
    }
    assert_eq!(queue.ends[&1], End::Landed);
}
