//! The names from the standard library and the lower layers that most features use.

pub(super) use std::path::{Path, PathBuf};
pub(super) use std::sync::Arc;
pub(super) use std::time::Duration;

pub(super) use rove_git::Repo;
pub(super) use rove_proto::ids::{self, TabId, TaskId};
pub(super) use rove_proto::table::Named;
pub(super) use rove_proto::{Code, Describe, Error, Result, blocking, pb, time};
pub(super) use rove_runtime::{Settings, audit, fail_point, settings};
pub(super) use serde_json::{Value, json};

pub(super) use crate::model::{Tab, TabKey, Task};
pub(super) use crate::store::Tx;
pub(super) use crate::tasks::{self, Core, session};
