//! A core for unit tests, with its store in memory and no PTY host.

use rove_runtime::Home;

use super::Core;
use super::host::Host;
use crate::store::Store;

pub(crate) async fn core() -> &'static Core {
    let home = Home::at("/nonexistent");
    Box::leak(Box::new(Core::new(home.clone(), Store::in_memory().await, Host::new(&home))))
}
