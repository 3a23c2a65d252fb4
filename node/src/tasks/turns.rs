//! Keeps a record of the conversations that tabs have held, and of the turns completed in them.

use futures_util::stream;
use rove_engines::history;

use crate::model::tally::{self, Tally};
use crate::model::{TURNS_KEPT, TabConversation, Turn};
use crate::tasks::prelude::*;

/// How long a call waits for transcripts to be read.
const TIMEOUT: Duration = Duration::from_secs(2);
const PARALLELISM: usize = 4;

/// Records new turns whenever the tab's state or conversation changes, until its run is over. This is separate from the
/// observer, so that a long transcript never delays a change of state.
pub(crate) async fn follow(core: &'static Core, key: TabKey) {
    let generation = |tab: &Tab| tab.open_run().map(|run| run.generation.clone());
    let Some(mut seen) = core.store.tab(&key) else { return };
    let followed = generation(&seen);
    loop {
        record_or_warn(core, &seen).await;
        if followed.is_none() || generation(&seen) != followed {
            return;
        }
        let has_changed = |tab: &Tab| {
            tab.activity != seen.activity || tab.conversation != seen.conversation || generation(tab) != followed
        };
        let Some(now) = core.store.until(&key, has_changed).await else { return };
        if now.conversation != seen.conversation {
            record_or_warn(core, &seen).await;
        }
        seen = now;
    }
}

/// Records these tasks' latest turns, including any that `watch` has reported. Returns false if that takes too long,
/// and then goes on in the background.
pub(crate) async fn catch_up(core: &'static Core, tasks: impl IntoIterator<Item = &TaskId>) -> bool {
    let tabs: Vec<_> = tasks.into_iter().flat_map(|task| core.store.tabs(task)).collect();
    let all =
        stream::iter(tabs).for_each_concurrent(PARALLELISM, move |tab| async move { record_or_warn(core, &tab).await });
    timeout(TIMEOUT, rove_runtime::background::detach(all)).await.is_ok()
}

async fn record_or_warn(core: &Core, tab: &Tab) {
    if let Err(cause) = record(core, tab).await {
        tracing::warn!(session = tab.key.session(), "cannot record turns: {cause}");
    }
}

async fn record(core: &Core, tab: &Tab) -> Result<()> {
    let Some(conversation) = tab.conversation.clone() else { return Ok(()) };
    let Some(transcript) = conversation.transcript else { return Ok(()) };
    let _reading = core.locks.transcripts.lock(&transcript).await;
    let Ok(task) = core.store.task(tab.key.task.as_str()) else { return Ok(()) };
    let stored = core.store.conversation(&task.id, &transcript).await?;
    let tally = stored.as_ref().map(|stored| stored.tally.clone()).unwrap_or_default();
    let mut pinned = TabConversation { tab: tab.key.clone(), protocol: conversation.protocol, transcript, tally };

    let read = move || {
        let mut turns = VecDeque::new();
        // A conversation that was resumed here may be older than the task.
        read_new_turns(&mut pinned, |turn| {
            turns.extend((turn.progress.started_at >= task.created_at).then_some(turn));
            turns.drain(..turns.len().saturating_sub(TURNS_KEPT));
        });
        let describe = |tally::CompletedTurn { id, ended_at, progress }| Turn {
            id: id.unwrap_or_else(|| format!("{}/{ended_at}", conversation.id)),
            tab: pinned.tab.clone(),
            repo: task.project().to_owned(),
            repo_id: task.repo_id.clone(),
            vendor: pinned.protocol.name().to_owned(),
            model: progress.model,
            conversation: conversation.id.clone(),
            started_at: progress.started_at,
            ended_at,
            usage: progress.usage,
        };
        let turns: Vec<_> = turns.into_iter().map(describe).collect();
        Ok((pinned, turns))
    };
    let (pinned, turns) = blocking(read).await?;
    if stored.as_ref() == Some(&pinned) {
        return Ok(());
    }
    core.store.write(move |tx| tx.put_turns(&pinned, &turns)).await
}

/// Reads what has been added to the transcript. Blocks.
fn read_new_turns(
    TabConversation { protocol, transcript, tally, .. }: &mut TabConversation,
    mut on_turn: impl FnMut(tally::CompletedTurn),
) {
    let Some(records) = protocol.facts().records else { return };
    // There is no transcript before the first prompt.
    let Ok(file) = transcript.metadata() else { return };
    if file.len() < tally.offset {
        // The transcript has been rewritten. The ids of its turns keep them from being stored again.
        *tally = Tally::default();
    }
    let mut next = tally.clone();
    let read = history::records_after(transcript, tally.offset, records.needles, |record| {
        if let Some(turn) = (records.mark)(&record).and_then(|mark| next.take(mark)) {
            on_turn(turn);
        }
    });
    match read {
        Ok(end) => {
            next.offset = end;
            *tally = next;
        }
        Err(cause) => tracing::warn!(file = %transcript.display(), %cause, "cannot read turns"),
    }
}
