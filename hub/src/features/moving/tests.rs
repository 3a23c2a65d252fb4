use super::*;
use crate::fleet::testing::{FakeFleet, Step};

/// A move of the task `t` from the machine `a` to the machine `b`.
struct Moving {
    fake: FakeFleet,
    mover: &'static Mover,
}

impl Moving {
    fn new() -> Self {
        let fake = FakeFleet::new(&["a", "b"]);
        Self { mover: Box::leak(Box::new(Mover::new(fake.fleet))), fake }
    }

    async fn run(&self) -> Result<MoveReply> {
        let request = MoveRequest { task_id: "t".into(), to: "b".into(), clone: false };
        let plan = Move {
            id: ids::fresh(),
            task: "t".into(),
            from: "a".into(),
            to: "b".into(),
            clone: false,
            unattended: false,
        };
        self.mover.carry_out(&Call::own(self.fake.fleet, &request).await?, plan).await
    }

    fn steps(&self, alias: &str) -> String {
        self.fake.node(alias).calls("Handover").join(" ")
    }

    async fn is_open(&self) -> bool {
        !self.mover.open_moves().await.unwrap().is_empty()
    }

    /// Lets a machine that has crashed come back, and gives the hub time to notice.
    async fn bring_back(&self, alias: &str) {
        self.fake.node(alias).set_down(false);
        sleep(Duration::from_secs(60)).await;
    }
}

fn committed() -> Step {
    Step::reply(pb::TransferSummary { committed: true, ..Default::default() })
}

#[tokio::test(start_paused = true)]
async fn a_move_runs_its_steps_in_order_and_is_closed() {
    let moving = Moving::new();
    assert!(moving.run().await.unwrap().moved);
    assert_eq!([moving.steps("a"), moving.steps("b")], ["Freeze Commit Freeze Release", "StageCopy Activate"]);
    assert!(!moving.is_open().await);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_before_the_commit_gives_the_task_back_and_discards_the_copy() {
    let moving = Moving::new();
    moving.fake.node("b").script("StageCopy", [Step::Refuse(Code::TaskNotMovable)]);
    let refusal = moving.run().await.unwrap_err();
    assert_eq!((refusal.code(), &*refusal.message), (Code::TaskNotMovable, "refused; the task stays on a"));
    assert_eq!([moving.steps("a"), moving.steps("b")], ["Freeze Abort", "StageCopy Discard"]);
    assert!(!moving.is_open().await);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_seemed_to_fail_but_was_recorded_is_never_undone() {
    let moving = Moving::new();
    moving.fake.node("a").script("Commit", [Step::Refuse(Code::RpcError)]);
    moving.fake.node("a").script("Abort", [Step::reply(pb::Aborted { committed: true })]);
    assert!(moving.run().await.unwrap().moved);
    assert_eq!(moving.steps("b"), "StageCopy Activate");
}

#[tokio::test(start_paused = true)]
async fn the_source_keeps_its_copy_until_a_crashed_target_has_the_task() {
    let moving = Moving::new();
    moving.fake.node("b").script("Activate", [Step::Crash]);
    assert_eq!(moving.run().await.unwrap_err().code(), Code::TaskMoving);
    sleep(Duration::from_secs(3_600)).await;
    assert!(moving.is_open().await && !moving.steps("a").contains("Release"));

    moving.fake.node("a").script("Freeze", [committed()]);
    moving.bring_back("b").await;
    assert!(moving.steps("a").ends_with("Release") && !moving.is_open().await);
    assert_eq!(moving.steps("b"), "StageCopy Activate Activate");
}

#[tokio::test(start_paused = true)]
async fn a_source_that_crashes_at_the_end_is_released_when_it_returns() {
    let moving = Moving::new();
    moving.fake.node("a").script("Release", [Step::Crash]);
    let reply = moving.run().await.unwrap();
    assert!(reply.moved && reply.warnings[0].starts_with("a keeps its frozen copy") && moving.is_open().await);

    moving.fake.node("a").script("Freeze", [committed()]);
    moving.bring_back("a").await;
    assert!(moving.steps("a").ends_with("Release Freeze Freeze Release") && !moving.is_open().await);
}

#[tokio::test(start_paused = true)]
async fn removing_a_machine_closes_its_moves() {
    let moving = Moving::new();
    moving.fake.node("b").script("Activate", [Step::Crash]);
    moving.run().await.unwrap_err();
    moving.fake.fleet.unregister("b".into()).await.unwrap();
    sleep(RETRY_PAUSE * 2).await;
    assert!(moving.fake.fleet.store.operations::<Move>().await.unwrap().is_empty());
}
