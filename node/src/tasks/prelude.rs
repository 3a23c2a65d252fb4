//! The names that most of this layer uses.

pub(super) use rove_engines::{Protocol, Run, RunPhase};
pub(super) use rove_git::worktree::{self, Checkout};
pub(super) use rove_git::{Git, Repo};
pub(super) use rove_os::Environment;
pub(super) use rove_os::sandbox::SandboxDir;
pub(super) use rove_proto::pb::{Signal, State, TaskKind};
pub(super) use rove_proto::states::{Readiness, UnavailableReason};
pub(super) use rove_runtime::locks::Guard;
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::model::{Backend, Merged, Prompt, Tab, TabKey, TabKind, Task, TaskRepo};
pub(super) use crate::store::{Request, Tx};
pub(super) use crate::tasks::Core;
