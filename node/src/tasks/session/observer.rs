//! Follows one session, and turns what its engine signals into the tab's activity.

use rove_engines::{Bookmark, Reading, SessionSnapshot, Tracker};
use rove_proto::pb::Stage;
use tokio::time::Instant;

use super::{note_closed_dialog, readings};
use crate::tasks::prelude::*;

/// When to look again after output, since an engine may write its files later. After that, a quiet session is not
/// polled.
const LOOKS_AFTER_OUTPUT: [Duration; 3] =
    [Duration::from_millis(60), Duration::from_millis(400), Duration::from_secs(2)];
/// An engine whose signals have been turned off counts as ready when it has shown no dialog for this long.
const UNSIGNALLED_START: Duration = Duration::from_secs(12);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// Runs until this run of the tab has closed, been replaced or been deleted.
pub(super) async fn observe(core: &'static Core, key: TabKey, generation: String) {
    let mut observer =
        Observer { core, key, generation, tracker: None, bookmark: Bookmark::default(), calm_since: None };
    while let Some((_, run)) = observer.current() {
        // Whatever was read and not saved is read again.
        observer.bookmark = run.bookmark;
        if let Err(cause) = observer.follow().await {
            tracing::warn!(session = observer.key.session(), "cannot follow the session: {cause}");
            sleep(RECONNECT_PAUSE).await;
        }
    }
}

struct Observer {
    core: &'static Core,
    key: TabKey,
    generation: String,
    tracker: Option<Box<dyn Tracker>>,
    bookmark: Bookmark,
    calm_since: Option<Instant>,
}

impl Observer {
    fn current(&self) -> Option<(Tab, Run)> {
        let tab = self.core.store.tab(&self.key)?;
        let run = tab.open_run().filter(|run| run.generation == self.generation)?.clone();
        Some((tab, run))
    }

    async fn follow(&mut self) -> Result<()> {
        let mut updates = match self.core.host.follow(&self.key, self.bookmark.hook).await {
            Err(refusal) if refusal.code() == Code::TabNotFound => {
                let record = self.core.host.session(&self.key).await?;
                let ended = pb::SessionInfo { stage: Stage::Ended.into(), ..record.unwrap_or_default() };
                return self.look(ended, Vec::new()).await.map(drop);
            }
            updates => updates?,
        };
        let mut info = pb::SessionInfo::default();
        let mut pause = None;
        let mut spare_looks = [].iter();
        while self.current().is_some() {
            let hooks = match timeout(pause.unwrap_or(Duration::MAX), updates.message()).await {
                Ok(update) => {
                    let update = update?.ok_or_else(|| Error::internal("its stream ended early"))?;
                    (info, spare_looks) = (update.info.unwrap_or_default(), LOOKS_AFTER_OUTPUT.iter());
                    update.hooks
                }
                Err(_) => Vec::new(),
            };
            pause = self.look(info.clone(), hooks).await?.or_else(|| spare_looks.next().copied());
        }
        Ok(())
    }

    /// Returns how soon another look is wanted.
    async fn look(&mut self, mut info: pb::SessionInfo, mut hooks: Vec<pb::HookEvent>) -> Result<Option<Duration>> {
        let Some((tab, run)) = self.current() else { return Ok(None) };
        if info.generation != run.generation {
            // This run never got as far as the host.
            (info, hooks) = (pb::SessionInfo { stage: Stage::Ended.into(), ..Default::default() }, Vec::new());
        }
        let mut reading = readings::begin(&tab);
        reading.bookmark =
            Bookmark { hook: hooks.last().map_or(self.bookmark.hook, |last| last.number), ..self.bookmark };
        let (mut announced, hooks): (Vec<_>, _) = hooks.into_iter().partition(|event| event.announcement.is_some());
        let signals = run.protocol.facts().signals;
        // An adapter is more reliable. Codex, for one, announces `idle` before it takes the prompt among its arguments.
        announced.retain(|_| !signals);
        if signals && run.prompted && reading.state().is_none() {
            // This keeps a `watch` straight after `add` from seeing the engine at rest before its first turn.
            reading.enter(State::Running, Signal::Launch);
        }

        let is_new = run.phase == RunPhase::Starting || signals && run.prompts_taken == 0;
        let mut screen = None;
        let needs_screen = is_new || !run.rules.is_empty() || reading.source() == Some(Signal::Screen);
        if info.stage() == Stage::Engine && needs_screen {
            let (lines, now) = self.core.host.screen(&self.key).await?;
            (screen, info.raw_mode, info.bracketed_paste) = (Some(lines), now.raw_mode, now.bracketed_paste);
        }
        if info.stage() != Stage::Init && run.phase < RunPhase::Exited {
            let taken = self.others_conversations(&run);
            reading =
                self.track(SessionSnapshot { run: run.clone(), info: info.clone(), hooks, taken }, reading).await?;
        }
        if let Some(read_jobs) = run.protocol.facts().jobs_on_screen
            && info.stage() == Stage::Engine
            && reading.activity().is_some_and(|now| !now.is_mid_turn())
        {
            reading.show_jobs(read_jobs(&self.core.host.screen(&self.key).await?.0));
        }
        match screen {
            Some(screen) if !signals => readings::apply_screen_rules(&run.rules, &screen, &mut reading),
            Some(screen) if reading.prompts_taken == 0 => self.read_start_up_screen(&screen, &run, &mut reading),
            _ => {}
        }
        read_exit(&info, &run, &mut reading);

        let again_in = reading.again_in;
        self.bookmark = reading.bookmark.clone();
        if readings::changes(&reading, &tab) || !announced.is_empty() {
            let is_finished = is_finished(&tab, &info) && self.core.store.held_count(&self.key).await? == 0;
            self.save(reading, announced, is_finished).await?;
            note_closed_dialog(self.core, &tab).await;
        }
        Ok(again_in)
    }

    fn others_conversations(&self, run: &Run) -> Vec<String> {
        let store = &self.core.store;
        let task = store.task(self.key.task.as_str()).ok();
        let Some(own) = task.filter(|_| run.protocol.facts().shares_conversation_folder) else { return Vec::new() };
        let mut neighbours = store.tasks();
        neighbours.retain(|task| task.id != own.id && task.checkout().path == own.checkout().path);
        let tabs = neighbours.iter().flat_map(|task| store.tabs(&task.id));
        tabs.filter_map(|tab| Some(tab.conversation?.id)).collect()
    }

    async fn track(&mut self, snapshot: SessionSnapshot, mut reading: Reading) -> Result<Reading> {
        let mut tracker = self.tracker.take().unwrap_or_else(|| snapshot.run.protocol.adapter().tracker());
        let (tracker, mut reading) = blocking(move || {
            tracker.look(&snapshot, &mut reading);
            Ok((tracker, reading))
        })
        .await?;
        self.tracker = Some(tracker);
        // A sandbox may name any file as its transcript.
        let sandbox_dir = self.core.store.task(self.key.task.as_str()).ok().and_then(|task| task.sandbox_dir());
        if let Some((sandbox_dir, conversation)) = sandbox_dir.zip(reading.conversation.as_mut()) {
            conversation.transcript.take_if(|file| !sandbox_dir.is_in_home(file));
        }
        Ok(reading)
    }

    /// Sign-in, trust and consent dialogs come before any hook or transcript, so only the screen shows them.
    fn read_start_up_screen(&mut self, screen: &[String], run: &Run, reading: &mut Reading) {
        let is_starting = reading.phase.unwrap_or(run.phase) == RunPhase::Starting;
        let shows_menu = is_starting && screen.iter().any(|line| is_menu_choice(line));
        if run.protocol.adapter().shows_dialog(screen) || shows_menu {
            self.calm_since = None;
            let question = screen.iter().find(|line| line.trim_end().ends_with('?'));
            let detail = json!({"waiting": "start-up dialog", "note": question});
            return reading.enter_at(time::now(), State::PermissionNeeded, Signal::Screen, Some(detail));
        }
        if reading.source() == Some(Signal::Screen) {
            let state = if run.prompted && run.prompts_taken == 0 { State::Running } else { State::Idle };
            reading.enter(state, Signal::Launch);
        }
        if is_starting {
            let time_limit = run.protocol.adapter().startup_timeout(screen).unwrap_or(UNSIGNALLED_START);
            match time_limit.checked_sub(self.calm_since.get_or_insert_with(Instant::now).elapsed()) {
                Some(left) => reading.again_in = reading.again_in.or(Some(left.min(LOOKS_AFTER_OUTPUT[1]))),
                None => reading.become_ready(run, Signal::Launch),
            }
        }
    }

    async fn save(&self, reading: Reading, announced: Vec<pb::HookEvent>, is_finished: bool) -> Result<()> {
        let (key, generation) = (self.key.clone(), self.generation.clone());
        let save = move |tx: &mut Tx<'_>| {
            if tx.tab(&key).is_none_or(|tab| tab.open_run().is_none_or(|run| run.generation != generation)) {
                return Ok(());
            }
            announced.iter().try_for_each(|event| readings::record_announcement(tx, &key, event))?;
            let Some(mut tab) = tx.tab(&key) else { return Ok(()) };
            if let Some(run) = &mut tab.run {
                run.bookmark = reading.bookmark.clone();
            }
            let drops_tab = is_finished && !tab.split.is_divided();
            tab.conversation = reading.conversation.clone();
            readings::save(reading, tx, tab)?;
            if drops_tab { tx.remove_tab(&key) } else { Ok(()) }
        };
        self.core.store.write(save).await
    }
}

/// Whether a person has left the tab's program. One that was killed, or an editor that failed, stays to be read.
fn is_finished(tab: &Tab, info: &pb::SessionInfo) -> bool {
    let code = info.exit.as_ref().and_then(|exit| exit.code).filter(|_| !info.frozen);
    matches!(
        (&tab.kind, code),
        (TabKind::Shell | TabKind::Command { .. }, Some(_)) | (TabKind::Editor { .. } | TabKind::Pane { .. }, Some(0))
    )
}

/// A highlighted, numbered line, such as `❯ 1. Sign in`.
fn is_menu_choice(line: &str) -> bool {
    let choice = line.trim_start().strip_prefix(['❯', '›', '>']).and_then(|rest| rest.trim_start().split_once(". "));
    choice.is_some_and(|(number, _)| number.parse::<u8>().is_ok())
}

fn read_exit(info: &pb::SessionInfo, run: &Run, reading: &mut Reading) {
    reading.phase = match info.stage() {
        Stage::Shell => Some(RunPhase::Exited),
        Stage::Ended => Some(RunPhase::Closed),
        _ => return,
    };
    reading.again_in = None;
    let has_announced = reading.source() == Some(Signal::Osc) && info.stage() == Stage::Ended;
    if run.phase < RunPhase::Exited || has_announced {
        let exit = info.engine_exit.as_ref().or(info.exit.as_ref());
        let at = exit.and_then(|exit| exit.at.parse().ok()).map_or_else(time::now, jiff::Timestamp::as_millisecond);
        let detail = exit
            .map(|exit| json!({"code": exit.code, "signal": exit.signal, "note": super::launch::exit_reason(exit)}));
        reading.enter_at(at, State::Dead, Signal::Process, detail);
    }
}
