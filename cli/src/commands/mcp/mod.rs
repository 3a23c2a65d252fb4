//! `rove mcp`: the MCP server on stdin and stdout, or for a team over HTTP.

pub(crate) mod setup;

use futures_util::FutureExt;

use crate::commands::prelude::*;
use crate::commands::web;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    /// Also offer each of Rove's own verbs as a tool.
    #[arg(long)]
    verbs: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the settings given, and check all that delegation needs. It can be run again.
    Setup(Box<setup::Args>),
    /// Serve a team over HTTP, with GitHub sign-in and a dashboard, until interrupted.
    Serve {
        /// The address to listen on. The default is one that only this machine can reach.
        #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
        host: String,
        /// The port to listen on, or 0 for any that is free.
        #[arg(long, value_name = "N", default_value_t = 7879)]
        port: u16,
    },
}

pub(crate) async fn run(home: Home, args: Args) -> Result<()> {
    match args.command {
        Some(Command::Setup(args)) => setup::run(&home, *args).await,
        Some(Command::Serve { host, port }) => serve(&home, web::address(&host, port)).await,
        None => on_stdio(home, args.verbs).await,
    }
}

/// Each tool call is a call to the hub, as `rove api` would make it.
async fn on_stdio(home: Home, offers_all_verbs: bool) -> Result<()> {
    let own = home.clone();
    let call = move |invocation| {
        let home = own.clone();
        async move { crate::api::invoke(&home, invocation).await }.boxed()
    };
    rove_hub::serve_mcp_on_stdio(home, offers_all_verbs, Box::new(call)).await
}

async fn serve(home: &Home, address: String) -> Result<()> {
    let open = async |mut hub: HubClient<_>, address| hub.serve_team(pb::ServeTeamRequest { address }).await;
    let announce = |address: &str| _ = say(format_args!("Listening on http://{address}"));
    let gone = Error::new(Code::DaemonGone, "the hub stopped, and the team's server with it").next(["mcp", "serve"]);
    web::until_interrupted(web::keep_serving(home, address, open, announce), gone).await
}
