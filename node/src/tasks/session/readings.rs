//! Saves what has been read from an engine's signals in the tab's record.

use rove_engines::{Activity, Reading};
use rove_proto::Result;
use rove_proto::pb::State;

use crate::model::Tab;
use crate::store::Tx;

pub(crate) fn begin(tab: &Tab) -> Reading {
    Reading::on_top_of(tab.run.as_ref(), tab.conversation.clone(), tab.activity.clone())
}

/// Whether the reading is worth saving. A later position in the signals is not, by itself.
pub(crate) fn changes(reading: &Reading, tab: &Tab) -> bool {
    let Some(run) = &tab.run else { return true };
    !reading.transitions.is_empty()
        || reading.prompts_taken > 0
        || reading.at_menu.is_some_and(|at_menu| at_menu != run.at_menu)
        || reading.phase.is_some_and(|phase| phase > run.phase)
        || reading.conversation != tab.conversation
        || reading.bookmark.stopping_since != run.bookmark.stopping_since
}

/// Saves the transitions and the counts. The bookmark and the conversation are the observer's to save.
pub(crate) fn save(reading: Reading, tx: &mut Tx<'_>, mut tab: Tab) -> Result<()> {
    let run = tab.run.as_ref().map_or("", |run| &run.generation);
    tx.supervise(&tab.key.task, |supervision| {
        if reading.prompts_taken > 0 && tab.prompted_at.is_some() {
            supervision.observe_sent_prompt();
        }
        reading.signs.iter().for_each(|sign| supervision.observe(&tab.key.tab, run, sign));
        if let Some(last) = reading.transitions.last() {
            supervision.observe_jobs(run, last);
        }
    })?;
    // A turn that fails or is interrupted does not go on to a prompt that was waiting in the engine.
    let is_cut_short = |next: &Activity| match next.state {
        State::Idle => reading.known.as_ref().is_some_and(Activity::is_mid_turn),
        state => matches!(state, State::Error | State::RateLimited | State::Dead),
    };
    if reading.prompts_taken > 0 || reading.transitions.iter().any(is_cut_short) {
        tab.prompted_at = None;
    }
    for activity in reading.transitions {
        tx.transition(&mut tab, activity)?;
    }
    if let Some(run) = &mut tab.run {
        run.phase = run.phase.max(reading.phase.unwrap_or(run.phase));
        run.prompts_taken += reading.prompts_taken;
        run.at_menu = reading.at_menu.unwrap_or(run.at_menu);
        run.composer_dirty = reading.composer_dirty.unwrap_or(run.composer_dirty);
    }
    tx.put_tab(tab)
}
