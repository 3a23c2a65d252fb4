//! The names that many verbs use. Protobuf types keep their `pb::` prefix, since some share a name with a stored type.

pub(super) use std::path::{Path, PathBuf};
pub(super) use std::sync::Arc;
pub(super) use std::time::Duration;

pub(super) use rove_engines::Catalog;
pub(super) use rove_git::{Git, Repo};
pub(super) use rove_proto::ids::{self, LeafId, TabId, TaskId};
pub(super) use rove_proto::table::Named;
pub(super) use rove_proto::{Code, Error, Result, blocking, is_blank, pb, time};
pub(super) use rove_runtime::{Home, Settings, audit, fail_point};
pub(super) use serde_json::json;

pub(super) use super::{
    Call, check_length, check_prompt, find_tab, one_line_title, stays_inside, tab_not_found, target_task,
};
pub(super) use crate::api::server::Origin;
pub(super) use crate::features::front_ends::FrontEnds;
pub(super) use crate::model::{Address, Backend, Prompt, Tab, TabKey, TabKind, Task};
pub(super) use crate::store::{RetryNote, Tx};
pub(super) use crate::tasks::{self, Core, repos, session, title, tree, workspace};
