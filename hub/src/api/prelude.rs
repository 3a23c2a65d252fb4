//! The names that most of the servers use.

pub(super) use axum::extract::State;
pub(super) use axum::http::{HeaderMap, StatusCode, Uri, header};
pub(super) use axum::response::IntoResponse;
pub(super) use futures_util::stream::BoxStream;
pub(super) use rove_proto::invocation::Invocation;
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::api::Hub;
pub(super) use crate::fleet::Link;
pub(super) use crate::store::Member;
