//! Admission over time, on a made-up fleet whose machines fail and return.

use super::*;

const TASKS: usize = 10_000;
const MACHINES: usize = 50;
const KINDS: usize = 12;
/// The first kinds fit on no machine.
const HOPELESS_KINDS: usize = 2;
/// The fleet gets through all the work in less than half of this.
const MOST_TICKS: usize = 2_000;

struct Machine {
    slots: usize,
    cores: u32,
    /// The tick at which each of its tasks ends.
    running: Vec<usize>,
    down_until: usize,
}

fn host(index: usize, free_slots: usize, cores: u32, load_average: f64) -> Host {
    let candidate = Candidate {
        is_local: index == 0,
        obstacle: None,
        load_average,
        cores,
        recent: 0,
        free_slots: Some(free_slots as u32),
        missing_engines: Vec::new(),
        has_repo: None,
    };
    Host { alias: format!("m{index}"), candidate, has_resting_engines: false }
}

/// How a kind fits each machine while that is up.
fn any_kind(dice: &mut fastrand::Rng, kind: usize) -> Vec<Fit> {
    let (never, own) = (Fit::Never("lacks the engine".to_owned()), dice.usize(..MACHINES));
    let fit = |machine| match kind {
        _ if kind < HOPELESS_KINDS => never.clone(),
        2..4 if machine != own => Fit::NotAsked,
        4..8 if machine != own && dice.u8(..4) > 0 => never.clone(),
        _ => Fit::Fits,
    };
    (0..MACHINES).map(fit).collect()
}

/// Goes through the tasks by priority and then age. Each has to start if, and only if, a slot that fits is left for it.
fn assert_fair(wants: &[Want], verdicts: &[Verdict], kinds: &[Vec<Fit>], mut free: Vec<usize>) {
    assert_eq!(verdicts.len(), wants.len());
    let mut order: Vec<_> = (0..wants.len()).collect();
    order.sort_unstable_by_key(|age| (u32::MAX - wants[*age].priority, *age));
    let mut is_shut_out = [false; KINDS];
    for (want, verdict) in order.into_iter().map(|index| (wants[index], &verdicts[index])) {
        let has_room = |machine: usize| free[machine] > 0 && kinds[want.kind][machine] == Fit::Fits;
        match verdict {
            Verdict::Start(machine) => {
                assert!(has_room(*machine), "{want:?} starts on {machine}, which is full or does not fit");
                free[*machine] -= 1;
            }
            Verdict::Wait { needs_a_person, .. } => {
                assert!(is_shut_out[want.kind] || !(0..MACHINES).any(has_room), "{want:?} waits beside a free slot");
                assert_eq!(*needs_a_person, want.kind < HOPELESS_KINDS, "{verdict:?}");
                is_shut_out[want.kind] = true;
            }
        }
    }
}

fn simulate(seed: u64) {
    let mut dice = fastrand::Rng::with_seed(seed);
    let kinds: Vec<_> = (0..KINDS).map(|kind| any_kind(&mut dice, kind)).collect();
    let machine = |_| Machine { slots: dice.usize(1..8), cores: dice.u32(1..32), running: Vec::new(), down_until: 0 };
    let mut machines: Vec<_> = (0..MACHINES).map(machine).collect();
    let (mut waiting, mut added, mut started, mut taken_back, mut longest) = (Vec::<Want>::new(), 0, 0, 0, 0);

    for tick in 0.. {
        assert!(tick < MOST_TICKS, "tasks starve, with the seed {seed}");
        for _ in 0..dice.usize(..100).min(TASKS - added) {
            // The kinds that fit on one machine or on none are rare.
            let kind = if dice.u8(..25) == 0 { dice.usize(..4) } else { dice.usize(4..KINDS) };
            waiting.push(Want { priority: [0, 0, 0, 1, 5, u32::MAX][dice.usize(..6)], kind });
            added += 1;
        }
        for machine in &mut machines {
            machine.running.retain(|end| *end > tick);
            if dice.u8(..100) == 0 {
                machine.down_until = tick + dice.usize(1..30);
            }
        }

        let fit_now = |(fit, machine): (&Fit, &Machine)| match fit {
            Fit::Fits if machine.down_until > tick => Fit::NotYet("does not answer".to_owned()),
            fit => fit.clone(),
        };
        let now: Vec<Vec<_>> = kinds.iter().map(|fits| fits.iter().zip(&machines).map(fit_now).collect()).collect();
        let free: Vec<_> = machines.iter().map(|machine| machine.slots - machine.running.len()).collect();
        let hosts = machines.iter().enumerate().map(|(at, it)| host(at, free[at], it.cores, dice.f64() * 40.0));
        let verdicts = admit(&waiting, &now, hosts.collect());
        assert_fair(&waiting, &verdicts, &now, free);

        longest = longest.max(waiting.len());
        let mut verdicts = verdicts.into_iter();
        waiting.retain(|_| {
            let Some(Verdict::Start(machine)) = verdicts.next() else { return true };
            // A machine may fail before the start reaches it, and the task then keeps its place.
            if dice.u8(..50) == 0 {
                taken_back += 1;
                return true;
            }
            machines[machine].running.push(tick + dice.usize(1..10));
            started += 1;
            false
        });
        assert!(machines.iter().all(|machine| machine.running.len() <= machine.slots));
        if added == TASKS && waiting.iter().all(|want| want.kind < HOPELESS_KINDS) {
            println!("{started} started in {tick} ticks, {taken_back} taken back, {longest} waiting at most");
            break;
        }
    }
    assert_eq!(started + waiting.len(), TASKS);
    assert!(!waiting.is_empty() && taken_back > 0 && longest > TASKS / 20, "the fleet was never pressed");
}

#[test]
fn no_slot_is_overfilled_and_nothing_that_fits_starves() {
    (0..3).for_each(simulate);
}

#[test]
fn the_order_is_priority_and_then_age_and_what_fits_nowhere_holds_up_nothing() {
    let kinds = [vec![Fit::Fits], vec![Fit::Never("drained".to_owned())]];
    let wants = [(9, 1), (0, 0), (0, 0), (1, 0)].map(|(priority, kind)| Want { priority, kind });

    let verdicts = admit(&wants, &kinds, vec![host(0, 2, 4, 0.0)]);

    let wait = |reason: &str, needs_a_person| Verdict::Wait { reason: reason.to_owned(), needs_a_person };
    let full = wait("it waits for a machine with room (m0: no free slot)", false);
    let hopeless = wait("no machine can start it (m0: drained)", true);
    assert_eq!(verdicts, [hopeless, Verdict::Start(0), full, Verdict::Start(0)]);
}
