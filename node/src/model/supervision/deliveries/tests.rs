use proptest::prelude::*;
use rove_proto::pb::Signal;
use serde_json::json;

use super::*;

#[derive(Debug, Clone, Copy)]
enum Step {
    Arm,
    Skip,
    Take,
    Enter(State),
    Report(usize),
    Dismiss(usize),
    Restart,
}

#[derive(Default)]
struct World {
    deliveries: Deliveries,
    made: usize,
    run: u32,
}

fn entered(state: State) -> EngineEvent {
    EngineEvent::Entered(Activity { state, at: 0, source: Signal::Hook, detail: None })
}

impl World {
    fn after(steps: &[Step]) -> Self {
        let mut world = Self::default();
        steps.iter().for_each(|step| world.take(*step));
        world
    }

    fn enter(&mut self, status: Status) {
        let (id, tab) = (format!("d-{}", self.made).into(), TabId::first());
        self.deliveries.enter(Delivery {
            id,
            source: DeliverySource::Send,
            tab,
            prompt_head: String::new(),
            at: 0,
            status,
        });
        self.made += 1;
    }

    fn take(&mut self, step: Step) {
        let (tab, run) = (TabId::first(), self.run.to_string());
        match step {
            Step::Arm => self.enter(Status::Awaiting { run, begun: false }),
            Step::Skip => self.enter(Status::Skipped { verdict: Default::default(), times: 1 }),
            Step::Take => self.deliveries.observe(&tab, &run, &EngineEvent::TookPrompt),
            Step::Enter(state) => self.deliveries.observe(&tab, &run, &entered(state)),
            Step::Report(number) => self.deliveries.report(&format!("d-{number}")),
            Step::Dismiss(number) => drop(self.deliveries.dismiss(&format!("d-{number}"))),
            Step::Restart => self.run += 1,
        }
    }

    fn statuses(&self) -> Vec<String> {
        let name = |delivery: &Delivery| match delivery.status {
            Status::Awaiting { .. } => "awaiting".to_owned(),
            Status::Reported => "reported".to_owned(),
            Status::Quiet => "quiet".to_owned(),
            Status::Missing { cause, .. } => variant_name(cause),
            Status::Skipped { .. } => "skipped".to_owned(),
        };
        self.deliveries.0.iter().map(name).collect()
    }
}

#[test]
fn starts_and_stops_need_not_pair() {
    use Step::*;
    let (stop, fail) = (Enter(State::TurnComplete), Enter(State::Error));
    for (steps, statuses) in [
        (&[Arm, stop][..], &["awaiting"][..]),
        (&[Arm, Arm, Take, stop], &["turn-complete", "awaiting"]),
        (&[Arm, Take, Arm, Take, stop], &["turn-complete", "turn-complete"]),
        (&[Arm, Take, Report(0), Arm, stop, stop], &["reported", "awaiting"]),
        (&[Arm, Take, Enter(State::PermissionNeeded)], &["awaiting"]),
        (&[Arm, Arm, fail], &["turn-failed", "awaiting"]),
        (&[Arm, Take, Arm, Enter(State::Dead)], &["engine-dead", "engine-dead"]),
        (&[Arm, Restart, Arm, Take], &["engine-dead", "awaiting"]),
        (&[Arm, Take, Enter(State::Idle), Skip, Skip, Report(0)], &["reported", "skipped"]),
    ] {
        assert_eq!(World::after(steps).statuses(), statuses, "{steps:?}");
    }
}

#[test]
fn a_failure_keeps_its_kind_and_words() {
    let mut world = World::after(&[Step::Arm]);
    let detail = Some(json!({"failure": "transient", "note": "502"}));
    let failed = Activity { state: State::Error, at: 7, source: Signal::Hook, detail };
    world.deliveries.observe(&TabId::first(), "0", &EngineEvent::Entered(failed));
    let (cause, note) = (MissingCause::TransientFailure, Some("502".to_owned()));
    assert_eq!(world.deliveries.0[0].status, Status::Missing { cause, note, at: 7, dismissed: false });
}

#[test]
fn only_an_old_delivery_whose_engine_is_not_at_work_has_stalled() {
    let mut world = World::after(&[Step::Arm]);
    world.deliveries.end_stalled(STALL_MS, |_| Some(State::Idle));
    world.deliveries.end_stalled(STALL_MS + 1, |_| Some(State::Running));
    world.deliveries.end_stalled(STALL_MS + 1, |_| Some(State::PermissionNeeded));
    assert_eq!(world.deliveries.stall_time(), Some(STALL_MS));
    world.deliveries.end_stalled(STALL_MS + 1, |_| None);
    assert_eq!((world.statuses(), world.deliveries.stall_time()), (vec!["stalled".to_owned()], None));
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use State::*;
    let state = prop::sample::select(&[Idle, Running, TurnComplete, RateLimited, PermissionNeeded, Error, Dead][..]);
    let step = prop_oneof![
        4 => Just(Step::Arm),
        2 => Just(Step::Skip),
        4 => Just(Step::Take),
        4 => state.prop_map(Step::Enter),
        2 => (0..80usize).prop_map(Step::Report),
        1 => (0..80usize).prop_map(Step::Dismiss),
        1 => Just(Step::Restart),
    ];
    prop::collection::vec(step, 0..300)
}

proptest! {
    #[test]
    fn a_settled_delivery_changes_only_by_a_report_or_a_dismissal(steps in steps()) {
        let mut world = World::default();
        for step in steps {
            let before = world.deliveries.clone();
            world.take(step);
            prop_assert!(world.deliveries.0.len() <= KEPT);
            for (old, new) in before.0.iter().filter_map(|old| Some((old, world.deliveries.get(old.id.as_str())?))) {
                let is_allowed = match (&old.status, &new.status, step) {
                    (old, new, _) if old == new => true,
                    (_, Status::Reported, Step::Report(_)) => true,
                    (Status::Missing { .. }, Status::Missing { dismissed: true, .. }, Step::Dismiss(_)) => true,
                    (Status::Skipped { .. }, Status::Skipped { .. }, Step::Skip) => true,
                    (Status::Awaiting { begun: false, .. }, Status::Awaiting { .. }, Step::Take) => true,
                    (Status::Awaiting { .. }, Status::Missing { .. }, Step::Enter(_) | Step::Arm) => true,
                    _ => false,
                };
                prop_assert!(is_allowed, "{step:?} made {old:?} into {new:?}");
            }
        }
    }

    #[test]
    fn a_prompt_that_is_taken_and_finished_is_never_left_awaiting(steps in steps(), strays in 0..3usize) {
        let mut world = World::after(&steps);
        world.take(Step::Arm);
        let awaited = |world: &World| world.deliveries.0.iter().filter(|delivery| delivery.is_awaited()).count();
        let newest = format!("d-{}", world.made - 1);
        (0..strays).for_each(|_| world.take(Step::Enter(State::TurnComplete)));
        prop_assert!(world.deliveries.get(&newest).unwrap().is_awaited(), "an earlier turn's end settled it");

        (0..awaited(&world)).for_each(|_| world.take(Step::Take));
        world.take(Step::Enter(State::TurnComplete));

        prop_assert_eq!(awaited(&world), 0);
    }

    #[test]
    fn another_tab_or_an_earlier_run_settles_nothing(steps in steps()) {
        let mut world = World::after(&steps);
        let before = world.deliveries.clone();
        for event in [EngineEvent::TookPrompt, entered(State::Error), entered(State::Dead)] {
            world.deliveries.observe(&"tab-2".into(), &world.run.to_string(), &event);
            world.deliveries.observe(&TabId::first(), "earlier", &event);
        }
        prop_assert_eq!(world.deliveries, before);
    }
}
