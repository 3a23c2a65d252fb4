//! The names that most worktree code uses.

pub(super) use rove_runtime::prelude::*;
pub(super) use rove_runtime::replace_durably;

pub(super) use crate::repo::{Command, Lock, nul_separated, path_from};
pub(super) use crate::worktree::disk;
pub(super) use crate::{Git, Repo};
