use std::sync::Arc;
use std::time::Duration;

use rove_proto::{Code, pb};
use tokio::time::{Instant, sleep};

use super::resend::{SendFailure, SendProgress};
use super::testing::{FakeFleet, Step};
use super::{Connection, Link};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

async fn examine(link: &Link) -> Result<(), SendFailure> {
    link.resend(async |to: Arc<Connection>| to.node().examine(pb::ExamineRequest {}).await.map(drop)).await
}

fn examinations(fake: &FakeFleet) -> usize {
    fake.node("b").calls("Node").iter().filter(|method| *method == "Examine").count()
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_down_is_dialled_ever_more_slowly_but_at_once_for_a_call() {
    let fake = FakeFleet::new(&["b"]);
    fake.node("b").set_down(true);
    let link = fake.link("b").await;
    sleep(seconds(120)).await;
    let pauses: Vec<_> =
        fake.node("b").dials.lock().windows(2).map(|two| (two[1] - two[0]).as_millis() / 100).collect();
    assert_eq!(pauses, [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);

    fake.node("b").set_down(false);
    let asked = Instant::now();
    examine(&link).await.unwrap();
    assert_eq!(asked.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_call_to_a_machine_that_is_down_names_it_and_is_known_to_be_unsent() {
    let fake = FakeFleet::new(&["b"]);
    fake.node("b").set_down(true);
    let SendFailure { error, delivery } = examine(&*fake.link("b").await).await.unwrap_err();
    assert_eq!((delivery, error.code(), error.machine()), (SendProgress::Unsent, Code::MachineUnreachable, "b"));
    assert_eq!(error.message, "cannot reach b: it is down");
}

#[tokio::test(start_paused = true)]
async fn a_call_is_sent_again_after_a_drop_but_not_after_a_refusal() {
    let fake = FakeFleet::new(&["b"]);
    let link = fake.link("b").await;
    fake.node("b").script("Examine", [Step::Drop, Step::Drop, Step::Refuse(Code::InboundDenied)]);
    let SendFailure { error, delivery } = examine(&link).await.unwrap_err();
    assert_eq!((delivery, error.code(), error.machine()), (SendProgress::Answered, Code::InboundDenied, "b"));
    assert_eq!((examinations(&fake), link.status().drops), (3, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_sent_and_never_answered_is_reported_as_lost() {
    for (steps, sends) in [(vec![Step::Crash], 1), ((0..9).map(|_| Step::Drop).collect(), 4)] {
        let fake = FakeFleet::new(&["b"]);
        fake.node("b").script("Examine", steps);
        let failure = examine(&*fake.link("b").await).await.unwrap_err();
        assert_eq!((failure.delivery, examinations(&fake)), (SendProgress::Lost, sends));
    }
}

#[tokio::test(start_paused = true)]
async fn the_mirror_outlasts_the_link_and_is_replaced_when_that_returns() {
    let fake = FakeFleet::new(&["b"]);
    let task = |id: &str| pb::Task { id: id.into(), ..Default::default() };
    *fake.node("b").tasks.lock() = vec![task("old")];
    let link = fake.link("b").await;
    fake.node("b").set_down(true);
    sleep(seconds(1)).await;
    assert!(link.is_stale());
    assert_eq!(fake.fleet.holder("old").await.unwrap().unwrap().alias, "b");
    assert_eq!(fake.fleet.store.mirror("b").await.unwrap(), [task("old")]);

    *fake.node("b").tasks.lock() = vec![task("new")];
    fake.node("b").set_down(false);
    sleep(seconds(2)).await;
    assert!(!link.is_stale() && link.task("old").is_none() && link.task("new").is_some());
    assert_eq!(fake.fleet.store.mirror("b").await.unwrap(), [task("new")]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_hides_its_tasks_is_stale_but_takes_calls() {
    let fake = FakeFleet::new(&["b"]);
    fake.node("b").script("FollowTasks", [Step::Refuse(Code::InboundDenied)]);
    let link = fake.link("b").await;
    examine(&link).await.unwrap();
    assert!(link.is_online() && link.is_stale());
    sleep(seconds(2)).await;
    assert_eq!((link.is_stale(), link.status().drops), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_runs_on_each_connection_and_its_return_drops_the_link() {
    let fake = FakeFleet::new(&["b"]);
    fake.fleet.subscribe(async |_, _| {
        sleep(seconds(10)).await;
        tonic::Status::unavailable("it failed")
    });
    let link = fake.link("b").await;
    sleep(seconds(25)).await;
    assert_eq!((link.is_online(), link.status().drops), (true, 2));
}

#[tokio::test(start_paused = true)]
async fn a_removed_machine_is_never_dialled_again() {
    let fake = FakeFleet::new(&["b"]);
    let link = fake.link("b").await;
    fake.fleet.unregister("b".into()).await.unwrap();
    assert_eq!(examine(&link).await.unwrap_err().error.code(), Code::UnknownMachine);
    sleep(seconds(120)).await;
    assert_eq!(fake.node("b").dials.lock().len(), 1);
}
