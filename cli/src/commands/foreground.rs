//! Running a daemon in the foreground, as a service manager does.

use crate::commands::prelude::*;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// If one is running already, stop it and take its place. Engines go on running.
    #[arg(long)]
    take_over: bool,
}

impl Args {
    pub(crate) async fn run(self, daemon: Daemon, home: Home, run: impl AsyncFnOnce(Home) -> Result<()>) -> Result<()> {
        let _held = if self.take_over { Some(daemon.displace(&home).await?) } else { None };
        run(home).await
    }
}
