//! The machines, the links to them, and the mirrors of their tasks.

pub(crate) mod bookings;
mod connection;
mod link;
mod link_loop;
mod lookup;
mod mirror;
mod passage;
pub(crate) mod registry;
mod repo_ids;
pub(crate) mod resend;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rove_runtime::prelude::*;
use tokio::sync::{Mutex, watch};

use self::bookings::Bookings;
pub(crate) use self::connection::Connection;
pub(crate) use self::link::{LINK_TIMEOUT, Link, MIRROR_TIMEOUT, VitalsReading};
pub(crate) use self::mirror::Side;
use crate::dial::{DialOptions, LinkError};
use crate::store::Store;

/// What `--machine` calls this machine.
pub(crate) const LOCAL: &str = "local";
/// The value of `--machine` that leaves the choice to the hub.
pub(crate) const AUTO: &str = "auto";

/// Opens a connection for a link. Tests give one that starts no process.
type Dialer = Box<dyn Fn(&Link) -> BoxFuture<'static, Result<Connection, LinkError>> + Send + Sync>;
type Subscriber = Box<dyn Fn(Arc<Link>, Arc<Connection>) -> BoxFuture<'static, tonic::Status> + Send + Sync>;

pub(crate) struct Fleet {
    pub home: Home,
    pub store: Store,
    pub bookings: Bookings,
    /// Marked when a mirror, a link or the active task has changed.
    pub changed: watch::Sender<()>,
    /// Marked when a machine's vitals have been read.
    pub measured: watch::Sender<()>,
    local: OnceLock<Arc<Link>>,
    /// The other machines by alias, or `None` until the settings have been read.
    remotes: Mutex<Option<BTreeMap<String, Arc<Link>>>>,
    dialer: Dialer,
    subscribers: parking_lot::Mutex<Vec<Subscriber>>,
}

impl Fleet {
    pub(crate) fn new(home: Home, store: Store) -> Self {
        let dial_from = home.clone();
        let dial = move |link: &Link| {
            let (home, route) = (dial_from.clone(), link.route.clone());
            let options = DialOptions { alias: Some(link.alias.clone()), ..Default::default() };
            async move { Connection::open(&home, route.as_ref(), options).await }.boxed()
        };
        Self::with_dialer(home, store, Box::new(dial))
    }

    fn with_dialer(home: Home, store: Store, dialer: Dialer) -> Self {
        Self {
            home,
            store,
            bookings: Default::default(),
            changed: Default::default(),
            measured: Default::default(),
            local: OnceLock::new(),
            remotes: Default::default(),
            dialer,
            subscribers: Default::default(),
        }
    }

    /// Runs `follow` on every later connection, until that is lost. If `follow` returns, the link counts as lost.
    pub(crate) fn subscribe<F>(&self, follow: impl Fn(Arc<Link>, Arc<Connection>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = tonic::Status> + Send + 'static,
    {
        self.subscribers.lock().push(Box::new(move |link, connection| follow(link, connection).boxed()));
    }

    /// The link to this machine's node, which the first call starts.
    pub(crate) fn local(&'static self) -> &'static Arc<Link> {
        self.local.get_or_init(|| Link::new(LOCAL, None, None, Vec::new()).start(self, None))
    }

    /// The active task, unless it has since been deleted.
    pub(crate) async fn active_task(&'static self) -> Result<Option<String>> {
        let Some(task) = self.store.active_task().await? else { return Ok(None) };
        Ok(self.holder(&task).await?.map(|_| task))
    }

    pub(crate) async fn set_active_task(&self, task: Option<String>) -> Result<()> {
        self.store.set_active_task(task).await.map(|()| self.changed.send_replace(()))
    }
}
