//! What a node stores, with the pure rules about it. Each record is kept as JSON, so a new field needs
//! `#[serde(default)]` or a migration, and a renamed one `#[serde(rename)]`.

pub(crate) mod came_from;
pub(crate) mod delegation;
mod event;
pub(crate) mod landed;
pub(crate) mod meter;
mod moves;
mod note;
pub(crate) mod prompt;
mod routine;
pub(crate) mod split;
pub(crate) mod supervision;
mod tab;
pub(crate) mod tally;
mod task;
pub(crate) mod turn;
pub(crate) mod untrusted;
pub(crate) mod workspace;

pub(crate) use event::Event;
pub(crate) use landed::{Landed, Merged};
pub(crate) use moves::{Moving, Travels};
pub(crate) use note::Note;
pub(crate) use prompt::{Cover, HeldPrompt, Letter, Posted, Prompt};
pub(crate) use routine::{Briefing, Firing, Notice, Routine, WebhookEvent};
pub(crate) use tab::Address;
pub(crate) use tab::{Tab, TabKey, TabKind};
pub(crate) use task::{AttachedPull, Checklist, Deletion, Reach, Report, Task, Verdict};
pub(crate) use turn::{Pinned, Turn};
pub(crate) use workspace::{Backend, Extra, Part, Remote, Sandbox, Workspace, WorkspaceState};
pub(crate) use self::task::is_child_of;
