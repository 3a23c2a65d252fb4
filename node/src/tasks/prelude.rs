//! The names that most of this layer uses.

pub(super) use rove_git::{Git, Repo, worktree};
pub(super) use rove_os::Environment;
pub(super) use rove_proto::pb::State;
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::model::{Backend, Prompt, Tab, TabKey, Task, TaskRepo};
pub(super) use crate::store::Tx;
pub(super) use crate::tasks::Core;
