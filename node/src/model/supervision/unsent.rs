//! The prompts that have not been delivered, as the Inbox shows them. The store has their texts.

use rove_proto::ids::DeliveryId;
use rove_proto::pb::InboxItem;
use rove_proto::states::InboxCause;
use rove_runtime::prelude::*;

use super::inbox;
use crate::model::Tab;

/// A prompt that has been held for this long is in the Inbox.
const LATE_MS: i64 = 30_000;
/// Older prompts that were set aside leave the Inbox, but their files stay.
const SET_ASIDE_KEPT: usize = 20;

/// Why a prompt cannot be pasted now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Obstacle {
    Starting,
    Dialog,
    Draft,
    EarlierPrompts,
    Checkpoint,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unsent {
    held: Vec<HeldRow>,
    set_aside: Vec<SetAside>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct HeldRow {
    prompt: String,
    tab: TabId,
    since: i64,
    obstacle: Option<Obstacle>,
    is_late: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetAside {
    /// The id that `attention-dismiss` takes.
    pub id: DeliveryId,
    pub tab: TabId,
    pub at: i64,
    pub why: String,
    pub file: PathBuf,
}

impl Obstacle {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Dialog => {
                "the engine shows a dialog, or no composer that Rove knows; the prompt goes in once it shows one"
            }
            Self::Starting => "the engine is not reading yet; the prompt goes in once it is",
            Self::Draft => "text has been typed in the tab; the prompt goes in once that is submitted or cleared",
            Self::EarlierPrompts => "earlier prompts are waiting for the tab; this one goes in after them",
            Self::Checkpoint => {
                "the last turn's files are being copied for its checkpoint; the prompt goes in after that"
            }
        }
    }
}

impl Unsent {
    /// Notes that a prompt is held, and why.
    pub(crate) fn hold(&mut self, prompt: &str, tab: &TabId, obstacle: Option<Obstacle>, since: i64) {
        match self.held.iter_mut().find(|held| held.prompt == prompt) {
            Some(held) => held.obstacle = obstacle.or(held.obstacle),
            None => {
                self.held.push(HeldRow { prompt: prompt.into(), tab: tab.clone(), since, obstacle, is_late: false })
            }
        }
    }

    pub(crate) fn holds_for(&self, tab: &TabId) -> bool {
        self.held.iter().any(|held| held.tab == *tab)
    }

    pub(crate) fn obstacle_of(&self, prompt: &str) -> Option<Obstacle> {
        self.held.iter().find(|held| held.prompt == prompt)?.obstacle
    }

    /// The engine has taken a prompt, so the obstacles are gone. A queued prompt now only waits its turn.
    pub(super) fn clear_obstacles(&mut self, tab: &TabId) {
        self.held.retain(|held| held.tab != *tab || held.obstacle.is_none());
    }

    pub(crate) fn release(&mut self, prompt: &str) {
        self.held.retain(|held| held.prompt != prompt);
    }

    pub(crate) fn set_aside(&mut self, prompt: SetAside) {
        self.set_aside.push(prompt);
        self.set_aside.drain(..self.set_aside.len().saturating_sub(SET_ASIDE_KEPT));
    }

    /// Returns whether there was such a row.
    pub(crate) fn dismiss(&mut self, id: &str) -> bool {
        self.set_aside.extract_if(.., |prompt| prompt.id.as_str() == id).count() > 0
    }

    pub(crate) fn handles(&self) -> impl Iterator<Item = String> {
        self.set_aside.iter().map(|prompt| prompt.id.to_string())
    }

    /// When the next prompt becomes late.
    pub(crate) fn late_time(&self) -> Option<i64> {
        self.held.iter().filter(|held| !held.is_late).map(|held| held.since + LATE_MS).min()
    }

    pub(crate) fn mark_late(&mut self, now: i64) {
        self.held.iter_mut().for_each(|held| held.is_late |= time::age(held.since, now) >= LATE_MS);
    }

    /// Whether a prompt cannot be delivered without a person's help.
    pub(crate) fn needs_a_person(&self) -> bool {
        let is_stuck =
            |held: &HeldRow| held.is_late && matches!(held.obstacle, Some(Obstacle::Dialog | Obstacle::Draft));
        !self.set_aside.is_empty() || self.held.iter().any(is_stuck)
    }

    /// A row for each tab with late prompts, and one for each prompt that was set aside.
    pub(crate) fn inbox(&self, task: &TaskId, tabs: &[Tab]) -> Vec<InboxItem> {
        let row = |tab: &TabId, state, at, note| inbox::row(task, tab, state, at, Some(note));
        let mut rows: Vec<InboxItem> = Vec::new();
        for held in self.held.iter().filter(|held| held.is_late) {
            let tab = tabs.iter().find(|tab| tab.key.tab == held.tab);
            let why = match (tab.filter(|tab| tab.has_engine()), held.obstacle) {
                (None, _) if tab.is_some_and(Tab::is_asleep) => "the engine sleeps, and wakes when a slot is free",
                (None, _) => "no engine runs in the tab; the prompt goes in when one is started",
                (Some(_), obstacle) => obstacle.unwrap_or(Obstacle::EarlierPrompts).reason(),
            };
            if rows.iter().all(|row| row.tab_id != held.tab.as_str()) {
                rows.push(row(&held.tab, InboxCause::PromptHeld, held.since, why.to_owned()));
            }
        }
        rows.extend(self.set_aside.iter().map(|SetAside { id, tab, at, why, file }| InboxItem {
            delivery_id: Some(id.to_string()),
            ..row(tab, InboxCause::PromptUndelivered, *at, format!("{why}; its text is in {}", file.display()))
        }));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TabKey;
    use rove_engines::{Protocol, Run};

    #[test]
    fn held_prompts_have_one_row_from_when_they_are_late_until_they_go_in() {
        let key = TabKey { task: "t".into(), tab: TabId::first() };
        let tabs = [Tab { run: Some(Run::sample(Protocol::Generic)), ..Tab::new(key.clone()) }];
        let mut unsent = Unsent::default();
        unsent.hold("a", &key.tab, Some(Obstacle::Draft), 0);
        unsent.hold("b", &key.tab, None, 0);

        unsent.mark_late(LATE_MS - 1);
        assert_eq!((unsent.inbox(&key.task, &tabs), unsent.late_time()), (vec![], Some(LATE_MS)));
        unsent.mark_late(LATE_MS);
        let notes: Vec<_> = unsent.inbox(&key.task, &tabs).into_iter().filter_map(|row| row.note).collect();
        assert_eq!(notes, [Obstacle::Draft.reason()]);
        assert!(unsent.needs_a_person() && unsent.late_time().is_none());

        unsent.clear_obstacles(&key.tab);
        assert!(!unsent.needs_a_person());
        unsent.release("b");
        assert_eq!(unsent, Unsent::default());
    }
}
