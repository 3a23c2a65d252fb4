//! All that the node needs from the operating system: the login environment, processes and their sweep, cgroups and
//! bubblewrap. Tasks and the store are unknown at this level.

pub mod command;
pub mod environment;
pub mod memory;
pub mod repoint;
pub mod sandbox;
pub mod sweep;

pub use environment::Environment;
