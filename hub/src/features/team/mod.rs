//! Delegation for several people, over HTTP: who they are, and doing their work on GitHub as them.
//!
//! A member's GitHub token is decrypted only here. It goes to GitHub, and to no node.

pub(crate) mod config;
pub(crate) mod credentials;
pub(crate) mod git;
pub(crate) mod github;
pub(crate) mod github_relay;
pub(crate) mod start;

use std::collections::HashMap;
use std::sync::Arc;

use rove_proto::ids::TaskId;
use rove_proto::pb;
use rove_runtime::locks::Locks;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::features::delegation::budget::Account;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub account: Account,
    /// As of the sign-in. It can change hands, so it decides nothing.
    pub login: String,
}

/// All that the hub goes by when a node asks a favour for this task.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MembersTask {
    pub id: TaskId,
    pub member: Member,
    pub at: i64,
    pub title: String,
    pub model: String,
    /// `OWNER/NAME` on GitHub.
    pub repo: String,
    pub branch: String,
    pub base_branch: String,
    pub machine: String,
    pub copy: pb::MembersRepo,
    /// Of that copy, on the task's machine.
    pub path: String,
}

#[derive(Default)]
pub(crate) struct Shared {
    /// GitHub takes a refresh token once.
    refreshes: Locks<Account>,
    /// Each request to GitHub that is under way holds a clone.
    token_uses: parking_lot::Mutex<HashMap<Account, Arc<()>>>,
    fetches: Locks<String>,
    couriers: Locks<TaskId>,
    /// When GitHub last said that a member is in a team.
    memberships: parking_lot::Mutex<HashMap<(Account, String), Instant>>,
}
