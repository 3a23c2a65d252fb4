//! The records that a node stores, and the rules about them that need no I/O.
//!
//! Records are stored as JSON, so a new field needs `#[serde(default)]` or a migration, and a renamed one needs
//! `#[serde(rename)]`. A task's "parts" are its repositories, numbered as in [`Task::parts`].

pub(crate) mod delegation;
mod event;
pub(crate) mod job;
mod landed;
pub(crate) mod landing_queue;
pub(crate) mod meter;
mod moves;
mod note;
pub(crate) mod prompt;
mod queue_step;
mod routine;
pub(crate) mod split;
pub(crate) mod supervision;
mod tab;
pub(crate) mod tally;
mod task;
mod turn;
pub(crate) mod untrusted;
mod workspace;

pub(crate) use event::Event;
pub(crate) use landed::{Landed, Merged};
pub(crate) use moves::{MoveHistory, Moving};
pub(crate) use note::Note;
pub(crate) use prompt::{HeldPrompt, OutboxEntry, OutboxMessage, Prompt, PromptWrapper};
pub(crate) use queue_step::{QueueStep, QueueStepKind};
pub(crate) use routine::{BriefedConversation, Routine, RoutineNotice, RoutineRun, WebhookEvent};
pub(crate) use tab::{Address, Tab, TabKey, TabKind};
pub(crate) use task::{
    AttachedPull, Checklist, DeleteScope, Deletion, Report, Task, VerifyResult, is_child_of, worktree_parts,
};
pub(crate) use turn::{TURNS_KEPT, TabConversation, Turn};
pub(crate) use workspace::{Backend, ExtraRepo, Remote, Sandbox, TaskRepo, Workspace, WorkspaceState};
