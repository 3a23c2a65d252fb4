//! The errors of a SQLite store that callers can act on: damage, and a full disk.

use std::fmt::Display;

use rusqlite::{ErrorCode, ffi};

use crate::Error;

/// Values of an error's `reason`.
pub const DAMAGED: &str = "store-damaged";
pub const FULL: &str = "disk-full";

/// For a record that cannot be read.
pub fn damaged(cause: impl Display) -> Error {
    Error::internal(cause).with(|error| error.reason = Some(DAMAGED.to_owned()))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, SqliteFailure, Utf8Error};
        match &error {
            SqliteFailure(it, _)
                if it.code == ErrorCode::DiskFull || it.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE =>
            {
                Self::internal("the disk is full").with(|error| error.reason = Some(FULL.to_owned()))
            }
            SqliteFailure(it, _) if matches!(it.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                damaged(error)
            }
            FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..) => damaged(error),
            _ => Self::internal(format!("the store failed: {error}")),
        }
    }
}

impl Error {
    /// Whether a store or a program has run out of disk space.
    pub fn lacks_space(&self) -> bool {
        self.reason() == FULL || self.cause() == crate::pb::Cause::DiskFull
    }
}
