//! Opening a byte stream to another machine's node: the one place where a remote link differs from the local one.

mod bootstrap;
mod failure;
mod install;
mod loader;
mod pipe;
mod process_group;
mod route;
mod ssh;
mod stderr_tail;
mod via;

use rove_runtime::prelude::*;
use rove_runtime::ssh_agent;

use failure::DialFailure;
pub(crate) use failure::{DialFault, LinkError};
pub(crate) use install::Install;
pub(crate) use pipe::Pipe;
pub(crate) use route::Route;

#[derive(Default, Clone)]
pub(crate) struct DialOptions {
    /// `None` for a machine that is being added.
    pub(crate) alias: Option<String>,
    /// For ssh's `-F`.
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) agent_socket: Option<OsString>,
    /// Set when a person is there to answer ssh's questions. `rove-askpass` uses it to reach that person.
    pub(crate) askpass_ticket: Option<String>,
    /// Set to install rove on the machine first, over the same ssh sign-in.
    pub(crate) install: Option<Install>,
}

impl DialOptions {
    fn script(&self) -> String {
        if self.install.is_some() { bootstrap::installer() } else { bootstrap::script() }
    }
}

/// Runs `rove node proxy` at the far end of a route. Dropping the future ends every process that it started.
/// The ssh config and agent in `options` are filled in here.
pub(crate) async fn dial(home: &Home, route: &Route, options: DialOptions) -> Result<Pipe, LinkError> {
    let config_file = Settings::read(home).await?.get(settings::SSH_CONFIG_FILE)?;
    let agent_socket = ssh_agent::choose(home, None, None, ssh_agent::Check::Answers).await;
    let options = DialOptions { config_file, agent_socket, ..options };
    let opened = match route {
        Route::Ssh(target) => ssh::open(home, target, &options).await,
        Route::Via { via } => via::open(via, &options).await,
        Route::Beyond { through, .. } => Err(DialFailure::CannotRun(format!("only {through} can dial it"))),
    };
    let mut pipe = opened.map_err(|failure| failure.into_error(route, &options))?;
    if let Some(install) = &options.install {
        install.run(&mut pipe, route).await?;
    }
    Ok(pipe)
}
