//! The names that most files use, whatever their layer: errors, ids, files, times, collections, JSON and settings.

pub use crate::basics::*;
pub use crate::{Settings, audit, settings};
