//! Limits the CPU, memory and disk of sandboxes.

pub(crate) mod disk;
pub(crate) mod size;
