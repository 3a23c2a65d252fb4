//! Budgets and models for delegated tasks.

pub(crate) mod budget;
pub(crate) mod model_catalog;
