//! The verbs of the group `read`.

pub(crate) mod agent_turns;
pub(crate) mod collect;
pub(crate) mod context;
pub(crate) mod deliveries;
pub(crate) mod digest;
pub(crate) mod get_task;
pub(crate) mod github_status;
pub(crate) mod inspect;
pub(crate) mod list;
pub(crate) mod ports;
pub(crate) mod pty_list;
pub(crate) mod read_output;
pub(crate) mod review_comments;
pub(crate) mod search;
pub(crate) mod should_run;
pub(crate) mod viewers;
pub(crate) mod worktree_diff;
pub(crate) mod worktree_diff_file;
pub(crate) mod worktree_file;
pub(crate) mod worktree_files;
pub(crate) mod worktree_refs;
pub(crate) mod worktree_views;
