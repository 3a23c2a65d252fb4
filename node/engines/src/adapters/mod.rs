//! One adapter for each engine. Everything specific to an engine is in its adapter.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod copilot;
pub(crate) mod gemini;
pub(crate) mod generic;
pub(crate) mod kimi;
pub(crate) mod opencode;
pub(crate) mod pi;
pub(crate) mod plugin;
mod prelude;
pub(crate) mod untested;
