//! The names that most features use.

pub(super) use rove_proto::pb::LocateRequest;
pub(super) use rove_proto::pb::locate_request::Repo;
pub(super) use rove_runtime::locks::Locks;
pub(super) use rove_runtime::operations::Operation;
pub(super) use rove_runtime::prelude::*;
pub(super) use tonic::Status;

pub(super) use crate::call::{Call, Checkout};
pub(super) use crate::fleet::bookings::Booking;
pub(super) use crate::fleet::{AUTO, Connection, Fleet, LOCAL, Link};
pub(super) use crate::store::Account;
