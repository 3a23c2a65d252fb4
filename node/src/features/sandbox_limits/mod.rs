//! Holds sandboxes to their CPU, memory and disk.

pub(crate) mod disk;
pub(crate) mod size;
