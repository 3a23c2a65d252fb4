//! What most verbs import.

pub(crate) use bytes::Bytes;
pub(crate) use prost::Message;
pub(crate) use rove_proto::table;
pub(crate) use rove_runtime::prelude::*;
pub(crate) use std::cmp::Reverse;

pub(crate) use super::fleet_read::{FleetRead, fleet_read};
pub(crate) use super::split::{MachineTasks, gather, split_group, split_ids, split_many};
pub(crate) use crate::call::Call;
pub(crate) use crate::features::delegation::budget::Budget;
pub(crate) use crate::features::repos::{identify_repo, narrow_by_repo};
pub(crate) use crate::features::routing::{machine_of, machine_with_repo, named_machine, pass_on, plan_by_repo};
pub(crate) use crate::fleet::{AUTO, LOCAL, Link};
pub(crate) use crate::store::Allowance;
