//! Delegation for several people, over HTTP: who they are, and doing their work on GitHub as them.
//!
//! A member's GitHub token is decrypted only here. It goes to GitHub, and to no node.

pub(crate) mod config;
pub(crate) mod credentials;
pub(crate) mod git;
pub(crate) mod github;
pub(crate) mod github_relay;
pub(crate) mod start;

use tokio::time::Instant;

use super::delegation::budget::Budget;
use crate::features::prelude::*;

pub(crate) struct Team {
    pub fleet: &'static Fleet,
    pub budget: &'static Budget,
    /// GitHub accepts each refresh token only once.
    refreshes: Locks<Account>,
    /// Each request to GitHub that is under way holds a clone.
    token_uses: Mutex<HashMap<Account, Arc<()>>>,
    fetches: Locks<String>,
    relays: Locks<TaskId>,
    /// When GitHub last said that a member is in a team.
    memberships: Mutex<HashMap<(Account, String), Instant>>,
}

impl Team {
    pub(crate) fn new(fleet: &'static Fleet, budget: &'static Budget) -> Self {
        Self {
            fleet,
            budget,
            refreshes: Locks::default(),
            token_uses: Mutex::default(),
            fetches: Locks::default(),
            relays: Locks::default(),
            memberships: Mutex::default(),
        }
    }
}
