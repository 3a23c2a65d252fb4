use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rove_engines::{Activity, EnginePin, Protocol, Run, RunPhase};
use rove_git::worktree::Checkout;
use rove_proto::ids::TaskId;
use rove_proto::pb::{self, Announcement, Stage, State};
use rove_proto::{Code, Result, ids, time};
use rove_runtime::{Home, Settings, settings};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::rest::{self, RestCheck};
use super::{WhenBlocked, claim, deliver, follow_run, room, spawn_hand_over};
use crate::model::supervision::{MissingCause, PromptScope, inbox};
use crate::model::{Backend, HeldPrompt, Prompt, Tab, TabKey, Task, Workspace, WorkspaceState};
use crate::tasks::Core;
use crate::tasks::testing::{FakeHost, OnPaste, core_with_host};

/// A task with one engine, which the node is following.
struct Session {
    core: &'static Core,
    host: Arc<FakeHost>,
    key: TabKey,
    _home: TempDir,
}

impl Session {
    async fn at_rest() -> Self {
        let home = tempfile::tempdir().unwrap();
        let host = Arc::new(FakeHost::default());
        let core = core_with_host(Home::at(home.path()), host.clone()).await;
        let engine = EnginePin { command: "engine".into(), protocol: Protocol::Generic, model: None, effort: None };
        let workspace = Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder(home.path().into()));
        let task = Task::new(ids::fresh(), "title".into(), workspace, engine);
        let key = task.first_tab();
        let run = Run { generation: "run".into(), phase: RunPhase::Ready, ..Run::sample(Protocol::Generic) };
        let tab = Tab { run: Some(run), ..Tab::new(key.clone()) };
        core.store.write(|tx| tx.put_task(task).and_then(|_| tx.put_tab(tab))).await.unwrap();
        host.change(|info| {
            info.key = key.session();
            info.generation = "run".into();
            info.set_stage(Stage::Engine);
        });
        follow_run(core, &key);
        let session = Self { core, host, key, _home: home };
        session.announce(Announcement::Idle).await;
        session
    }

    async fn announce(&self, state: Announcement) {
        self.host.announce(state);
        let_the_node_act().await;
    }

    async fn change(&self, change: impl FnOnce(&mut pb::SessionInfo)) {
        self.host.change(change);
        let_the_node_act().await;
    }

    async fn deliver(&self, prompt: Prompt) -> Result<pb::SendReply> {
        deliver(self.core, &self.key, prompt, WhenBlocked::Refuse).await
    }

    fn pasted(&self) -> Vec<String> {
        self.host.pastes.lock().iter().map(|paste| paste.text.clone()).collect()
    }

    fn task(&self) -> Arc<Task> {
        self.core.store.task(self.key.task.as_str()).unwrap()
    }

    fn state(&self) -> Option<State> {
        self.core.store.tab(&self.key).unwrap().state()
    }

    async fn stored_prompts(&self) -> u32 {
        self.core.store.held_count(&self.key).await.unwrap()
    }
}

/// The paused clock moves on only while every task waits, so the background loops have caught up after this.
async fn let_the_node_act() {
    sleep(Duration::from_secs(5)).await;
}

/// A prompt whose id is its text.
fn prompt(text: &str) -> Prompt {
    Prompt::plain(text, text.to_owned())
}

fn queued(text: &str) -> Prompt {
    Prompt { waits_for_rest: true, ..prompt(text) }
}

fn draft() -> Option<pb::Typing> {
    Some(pb::Typing { keys: 1, draft: Some(pb::TypedText::default()), ..Default::default() })
}

#[tokio::test(start_paused = true)]
async fn a_prompt_begins_a_turn_and_its_retry_is_not_pasted_again() {
    let session = Session::at_rest().await;

    let first = session.deliver(prompt("hello")).await.unwrap();
    assert_eq!((first.delivered, first.turn_started, session.state()), (true, Some(true), Some(State::Running)));

    // The first try may have led to a dialog, which must not refuse the retry.
    session.announce(Announcement::Blocked).await;
    let retry = session.deliver(prompt("hello")).await.unwrap();
    assert_eq!((retry.delivered, retry.turn_started), (true, None));
    assert_eq!(session.pasted(), ["hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_is_never_taken_gets_two_more_enters_and_no_second_paste() {
    let session = Session::at_rest().await;
    *session.host.on_paste.lock() = OnPaste::StaySilent;

    let reply = session.deliver(prompt("hello")).await.unwrap();

    assert_eq!((reply.turn_started, reply.prompt_echo()), (Some(false), pb::PromptEcho::Unconfirmed));
    assert_eq!(session.pasted(), ["hello"]);
    assert_eq!(*session.host.presses.lock(), [b"\r", b"\r"]);
}

#[tokio::test(start_paused = true)]
async fn a_dialog_refuses_a_prompt_or_holds_it_and_gets_no_key() {
    let session = Session::at_rest().await;
    session.announce(Announcement::Blocked).await;

    assert_eq!(session.deliver(prompt("refused")).await.unwrap_err().code(), Code::AwaitingPermission);
    let held = deliver(session.core, &session.key, prompt("held"), WhenBlocked::Hold).await.unwrap();
    let_the_node_act().await;
    assert_eq!(held.queued, Some(true));
    assert!(session.pasted().is_empty() && session.host.presses.lock().is_empty());

    session.announce(Announcement::Done).await;
    assert_eq!(session.pasted(), ["held"]);
}

#[tokio::test(start_paused = true)]
async fn prompts_wait_behind_a_draft_and_then_arrive_in_order() {
    let session = Session::at_rest().await;
    session.change(|info| info.typing = draft()).await;

    for text in ["one", "two", "three"] {
        assert!(!session.deliver(prompt(text)).await.unwrap().delivered);
    }
    let_the_node_act().await;
    assert_eq!((session.pasted().len(), session.stored_prompts().await), (0, 3));

    session.change(|info| info.typing = None).await;
    assert_eq!(session.pasted(), ["one", "two", "three"]);
    assert_eq!(session.stored_prompts().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_sender_waits_twenty_seconds_for_an_engine_to_read_and_then_the_prompt_is_held() {
    let session = Session::at_rest().await;
    let start = Instant::now();

    let reply = session.deliver(Prompt { needs_raw_mode: true, ..prompt("long") }).await.unwrap();
    assert_eq!((reply.queued, reply.engine_ready, start.elapsed().as_secs()), (Some(true), false, 20));

    session.change(|info| info.raw_mode = true).await;
    assert_eq!(session.pasted(), ["long"]);
}

#[tokio::test(start_paused = true)]
async fn queued_prompts_arrive_one_for_each_turn() {
    let session = Session::at_rest().await;
    session.announce(Announcement::Working).await;

    for (text, position) in [("one", 1), ("two", 2)] {
        assert_eq!(session.deliver(queued(text)).await.unwrap().place.unwrap().position, position);
    }
    let_the_node_act().await;
    assert!(session.pasted().is_empty());

    session.announce(Announcement::Done).await;
    assert_eq!(session.pasted(), ["one"]);
    session.announce(Announcement::Done).await;
    assert_eq!(session.pasted(), ["one", "two"]);
    assert!(session.task().supervision.queued.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_held_prompt_that_an_earlier_engine_may_have_had_is_saved_to_a_file() {
    let session = Session::at_rest().await;
    let held = HeldPrompt { tried_in: Some("earlier run".into()), ..HeldPrompt::new(prompt("once"), None) };
    session.core.store.hold(&session.key, held).await.unwrap();

    spawn_hand_over(session.core, session.key.clone());
    let_the_node_act().await;

    assert!(session.pasted().is_empty());
    let rows = inbox(&session.task(), &[]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row.state)), ["prompt_undelivered"]);
    let (_, file) = rows[0].note().split_once("its text is in ").unwrap();
    assert_eq!(std::fs::read_to_string(file).unwrap(), "once");
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_exits_misses_its_report_and_its_shell_gets_no_prompt() {
    let session = Session::at_rest().await;
    let reply = session.deliver(prompt("work").sent_to(&session.task(), true)).await.unwrap();

    session.change(|info| info.set_stage(Stage::Shell)).await;

    assert_eq!(session.state(), Some(State::Dead));
    let task = session.task();
    assert_eq!(
        task.supervision.deliveries.get(reply.delivery_id()).unwrap().unanswered(),
        Some(MissingCause::EngineDead)
    );
    assert_eq!(session.deliver(prompt("rm -r .")).await.unwrap_err().code(), Code::EngineNotRunning);
    assert_eq!(session.pasted().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_paste_that_the_host_never_answers_fails_in_doubt() {
    let session = Session::at_rest().await;
    *session.host.on_paste.lock() = OnPaste::Freeze;

    let error = session.deliver(prompt("hello")).await.unwrap_err();

    assert_eq!((error.code(), error.is_in_doubt()), (Code::EngineProbeFailed, true));
    assert_eq!(session.stored_prompts().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_task_has_one_claim_at_a_time_and_none_during_a_turn() {
    let session = Session::at_rest().await;
    let try_claim = || claim(session.core, &session.task(), &PromptScope::WholeTask).map_err(|refusal| refusal.reason);

    let first = try_claim().unwrap();
    assert_eq!(try_claim().err(), Some(Some("busy".into())));
    drop(first);
    assert!(try_claim().is_ok());

    session.announce(Announcement::Working).await;
    assert_eq!(try_claim().err(), Some(Some("busy".into())));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_rest_ends_with_the_turn_or_at_the_timeout() {
    let session = Session::at_rest().await;
    session.announce(Announcement::Working).await;
    let tasks = [session.key.task.clone()];
    let wait =
        || rest::require(session.core, &tasks, RestCheck { timeout: Duration::from_secs(15), ..RestCheck::default() });

    let start = Instant::now();
    assert_eq!((wait().await.unwrap_err().code(), start.elapsed().as_secs()), (Code::TaskBusy, 15));

    let end_turn = async {
        sleep(Duration::from_secs(10)).await;
        session.host.announce(Announcement::Done);
    };
    assert_eq!(tokio::join!(wait(), end_turn).0, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_of_roves_own_goes_into_a_live_engine_once() {
    let session = Session::at_rest().await;
    let give = || room::prompt_or_wake(session.core, &session.key.task, prompt("mend it"), prompt("start over"));
    session.change(|info| info.typing = draft()).await;
    give().await.unwrap();
    give().await.unwrap();
    assert_eq!((session.pasted().len(), session.stored_prompts().await), (0, 1));

    session.change(|info| info.typing = None).await;
    give().await.unwrap();

    assert_eq!((session.pasted(), session.stored_prompts().await), (vec!["mend it".to_owned()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_reserved_slot_goes_to_nobody_else_until_it_is_dropped() {
    let session = Session::at_rest().await;
    let (core, engine) = (session.core, &session.task().engine);
    Settings::edit(&core.home, |all| all.set(settings::MAX_LIVE_SESSIONS, &2)).await.unwrap();
    let tasks: [TaskId; 3] = std::array::from_fn(|_| ids::fresh());

    let mut slots = join_all(tasks.iter().map(|task| room::reserve_queued(core, task, engine))).await;

    let refusals = slots.iter().filter_map(|slot| slot.as_ref().err()).map(|it| (it.code(), it.live, it.limit));
    assert_eq!(Vec::from_iter(refusals), [(Code::EngineLimit, Some(2), Some(2)); 2]);
    let (winner, other) = (&tasks[slots.iter().position(Result::is_ok).unwrap()], ids::fresh());
    assert!(room::reserve_direct(core, winner, Some(2)).await.is_ok());
    assert!(room::reserve_queued(core, &session.key.task, engine).await.is_ok());
    assert!(room::reserve_direct(core, &other, Some(2)).await.is_err());
    slots.clear();
    assert!(room::reserve_direct(core, &other, Some(2)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_usage_limit_holds_back_only_queued_work_for_that_engine() {
    let session = Session::at_rest().await;
    let (core, engine, task) = (session.core, &session.task().engine, ids::fresh());
    let (at, reset) = (time::now(), time::now() + 3_600_000);
    let detail = Some(serde_json::json!({"resetsAt": reset}));
    let limited = Activity { state: State::RateLimited, at, source: pb::Signal::Report, detail };
    core.store.update_tab(&session.key, |tab| tab.activity = Some(limited)).await.unwrap();

    let refusal = room::reserve_queued(core, &task, engine).await.err().unwrap();

    assert_eq!((refusal.code(), refusal.reason()), (Code::EngineLimit, "usage_limit"));
    assert!(refusal.message.ends_with(&time::iso(reset)), "{refusal}");
    assert!(room::reserve_direct(core, &task, Some(2)).await.is_ok());
    assert!(
        room::reserve_queued(core, &task, &EnginePin { command: "another".into(), ..engine.clone() }).await.is_ok()
    );
}
