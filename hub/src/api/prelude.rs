//! The names that most of the servers use.

pub(super) use async_stream::stream;
pub(super) use axum::Router;
pub(super) use axum::extract::State;
pub(super) use axum::http::{HeaderMap, StatusCode, Uri, header};
pub(super) use axum::response::IntoResponse;
pub(super) use bytes::Bytes;
pub(super) use futures_util::stream::BoxStream;
pub(super) use rove_proto::invocation::Invocation;
pub(super) use rove_proto::json::value;
pub(super) use rove_runtime::prelude::*;
pub(super) use std::net::SocketAddr;
pub(super) use subtle::ConstantTimeEq;
pub(super) use tokio_stream::wrappers::ReceiverStream;
pub(super) use tokio_util::sync::CancellationToken;
pub(super) use tokio_util::task::AbortOnDropHandle;

pub(super) use crate::api::Hub;
pub(super) use crate::api::json::client::Client;
pub(super) use crate::fleet::Link;
pub(super) use crate::store::Member;
