//! The names from the standard library and the lower layers that most features use.

pub(super) use rove_engines::{Catalog, RunPhase};
pub(super) use rove_git::{Repo, worktree};
pub(super) use rove_os::Environment;
pub(super) use rove_os::sandbox::SandboxDir;
pub(super) use rove_proto::ids::NodeId;
pub(super) use rove_proto::pb::TaskKind;
pub(super) use rove_proto::states::StopReason;
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::model::delegation::{Delegation, Ending, EventKind, Stage};
pub(super) use crate::model::{Address, Backend, Routine, Tab, TabKey, Task, WorkspaceState, untrusted};
pub(super) use crate::store::Tx;
pub(super) use crate::tasks::{self, Core, session, title, workspace};
