//! `Core`: the store, the PTY host's client, the login environment and the locks, which all work on tasks needs.

use rove_os::environment::LoginEnvironment;
use rove_runtime::ssh_agent;

use super::host::PtyClient;
use super::locks::TaskLocks;
use super::occupancy::Occupancy;
use crate::store::Store;
use crate::tasks::prelude::*;

/// A node has one `Core`, which lives as long as the process. It does not depend on any feature.
pub(crate) struct Core {
    pub home: Home,
    pub store: Store,
    pub host: PtyClient,
    pub login: LoginEnvironment,
    pub locks: TaskLocks,
    pub(super) occupancy: Occupancy,
}

impl Core {
    pub(crate) fn new(home: Home, store: Store, host: PtyClient) -> Self {
        Self {
            home,
            store,
            host,
            login: LoginEnvironment::default(),
            locks: TaskLocks::default(),
            occupancy: Occupancy::default(),
        }
    }

    /// Git as a caller with these variables would run it.
    pub(crate) async fn git(&self, caller: &[pb::Variable]) -> Git {
        self.git_in(&self.environment(caller).await)
    }

    pub(crate) async fn environment(&self, caller: &[pb::Variable]) -> Environment {
        self.login.under(&self.home, Duration::MAX, caller, ssh_agent::Check::Listens).await
    }

    pub(crate) fn git_in(&self, environment: &Environment) -> Git {
        Git::new(environment.variables(), self.git_fence())
    }

    /// Waits for the git processes that a killed node left running.
    pub(crate) async fn wait_for_old_git(&self) {
        rove_git::repo::wait_for_orphans(&self.git_fence()).await;
    }

    fn git_fence(&self) -> PathBuf {
        self.home.state("git.lock")
    }
}
