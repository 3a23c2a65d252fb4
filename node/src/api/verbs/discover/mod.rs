pub(crate) mod engine_list;
pub(crate) mod repo_list;
pub(crate) mod repo_match;
pub(crate) mod schema;
