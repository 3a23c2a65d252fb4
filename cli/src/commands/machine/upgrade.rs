use super::{aliases, connect};
use crate::commands::prelude::*;
use crate::support::output::report;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// The machine.
    alias: Option<String>,
    /// Every machine, one after another. One that fails does not stop the rest.
    #[arg(long)]
    all: bool,
}

pub(crate) async fn run(mut client: HubClient<Channel>, args: Args) -> Result<()> {
    let install = Some(this_executable()?);
    let request = |alias| pb::ConnectRequest { alias: Some(alias), install: install.clone(), ..Default::default() };
    if let Some(alias) = args.alias {
        return connect(client, request(alias), true).await;
    }
    let (aliases, mut failed) = (aliases(&mut client).await?, Vec::new());
    for alias in aliases {
        if let Err(error) = connect(client.clone(), request(alias.clone()), true).await {
            report(Err(error));
            failed.push(alias);
        }
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(Error::new(Code::InstallFailed, format!("not upgraded: {}", failed.join(", "))))
}

pub(crate) fn this_executable() -> Result<pb::Executable> {
    let path = std::env::current_exe().describe("find this executable")?;
    Ok(pb::Executable { path: path.to_string_lossy().into_owned(), version: rove_proto::VERSION.to_owned() })
}
