//! Helpers that the commands, `rove api` and the terminal UI share.

pub(crate) mod hub;
pub(crate) mod output;
pub(crate) mod progress_line;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub(crate) mod static_glibc;
pub(crate) mod terminal;
