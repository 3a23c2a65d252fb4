//! The names that most services use.

pub(super) use rove_runtime::inbound::Class;
pub(super) use rove_runtime::prelude::*;
pub(super) use tonic::{Request, Response, Streaming};

pub(super) use crate::api::server::{Replies, Reply, Server, replies};
