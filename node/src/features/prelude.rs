//! The names from the standard library and the lower layers that most features use.

pub(super) use rove_git::Repo;
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::model::{Tab, TabKey, Task};
pub(super) use crate::store::Tx;
pub(super) use crate::tasks::{self, Core, session};
