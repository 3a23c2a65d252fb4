//! The names that many verbs use. Protobuf types keep their `pb::` prefix, since some share a name with a stored type.

pub(super) use rove_engines::{Catalog, EnginePin};
pub(super) use rove_git::github::{DeviceFlow, Gh};
pub(super) use rove_git::{Git, Repo, worktree};
pub(super) use rove_proto::ids::LeafId;
pub(super) use rove_proto::is_blank;
pub(super) use rove_runtime::prelude::*;

pub(super) use super::{
    Call, check_length, check_prompt, find_tab, one_line_title, stays_inside, tab_not_found, target_task,
};
pub(super) use crate::api::server::Origin;
pub(super) use crate::features::front_ends::FrontEnds;
pub(super) use crate::model::{Address, Backend, Prompt, Tab, TabKey, TabKind, Task, Workspace, WorkspaceState};
pub(super) use crate::store::{RetryNote, Tx};
pub(super) use crate::tasks::{self, Core, notes, repos, session, title, tree, workspace};
