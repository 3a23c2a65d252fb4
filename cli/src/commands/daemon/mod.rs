pub(crate) mod logs;

use rove_runtime::daemon::{Inherit, link_executable};
use tonic::{Response, Status};

use crate::commands::prelude::*;
use crate::support::output::message_json;

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the daemons' process ids and sockets as JSON. Exits 1 if the hub is not running.
    Status {
        /// On one line.
        #[arg(long)]
        json: bool,
    },
    /// Print calls, latencies, sessions and links as Prometheus text. Exits 1 if the hub is not running.
    Metrics,
    /// Print what the hub, the node and the PTY host have logged, oldest first.
    Logs(logs::Args),
    /// Start the hub and the node in the background.
    Start,
    /// Stop the hub and the node. Engines go on running.
    Stop {
        /// Also end every engine and terminal of this machine.
        #[arg(long)]
        end_sessions: bool,
    },
    /// Stop the hub and the node, and start them from this executable. Engines go on running.
    Restart,
}

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    match args.command.unwrap_or(Command::Status { json: false }) {
        Command::Status { json } => say(message_json(&status(home).await?, !json)),
        Command::Metrics => {
            say(ask(home, async |mut hub| hub.get_metrics(pb::MetricsRequest {}).await).await?.text.trim_end())
        }
        Command::Logs(args) => return logs::run(home, args).await,
        Command::Start => say(start(home).await?),
        Command::Stop { end_sessions } => {
            say(if stop(home, end_sessions).await? { "Stopped." } else { "Not running." })
        }
        Command::Restart => {
            link_and_stop(home).await?;
            say(start(home).await?)
        }
    };
    Ok(())
}

async fn status(home: &Home) -> Result<pb::DaemonStatus> {
    ask(home, async |mut hub| hub.status(pb::StatusRequest {}).await).await
}

/// Calls the hub if it is running, and never starts it.
async fn ask<T>(home: &Home, call: impl AsyncFnOnce(HubClient<Channel>) -> Result<Response<T>, Status>) -> Result<T> {
    let asked = async {
        let socket = Daemon::Hub.dial_when_ready(home).await.ok()?;
        call(HubClient::new(rpc::channel(socket, rpc::Dialled::Locally).await.ok()?)).await.ok()
    };
    if let Ok(Some(answer)) = timeout(STATUS_TIMEOUT, asked).await {
        return Ok(answer.into_inner());
    }
    let Some(pid) = Daemon::Hub.pid(home) else {
        let running = |daemon: Daemon| Some(format!("; {} is (pid {})", daemon.program(), daemon.pid(home)?));
        let others: String = Daemon::ALL.into_iter().filter_map(running).collect();
        return Err(Error::internal(format!("the hub is not running{others}")).next(["daemon", "start"]));
    };
    Err(Error::internal(format!("the hub (pid {pid}) does not answer")).next(["daemon", "restart"]))
}

async fn start(home: &Home) -> Result<String> {
    // The node starts first, so that its own error is shown if it will not start.
    Daemon::Node.reach(home, Inherit::LoginOnly).await?;
    hub::reach(home).await?;
    let status = status(home).await?;
    Ok(format!("Running: hub {}, node {}.", status.daemon_pid, status.node_pid()))
}

/// The last step of an upgrade, run by the new executable. A hub is started only if one was running.
pub(crate) async fn renew(home: &Home) -> Result<()> {
    let had_hub = Daemon::Hub.pid(home).is_some();
    link_and_stop(home).await?;
    Daemon::Node.reach(home, Inherit::AllButMarkers).await?;
    if had_hub {
        hub::reach(home).await?;
    }
    Ok(())
}

/// Links this executable before the daemons stop, since a call in flight starts them again at once.
async fn link_and_stop(home: &Home) -> Result<()> {
    let own = home.clone();
    blocking(move || own.prepare().and_then(|()| link_executable(&own)).describe("link this executable")).await?;
    stop(home, false).await.map(drop)
}

/// Returns whether anything was running.
pub(crate) async fn stop(home: &Home, end_sessions: bool) -> Result<bool> {
    // The hub stops first, or it would start the node again.
    let mut stopped = Daemon::Hub.stop(home).await? | Daemon::Node.stop(home).await?;
    if end_sessions {
        let had_host = Daemon::PtyHost.stop(home).await?;
        stopped |= had_host;
        let home = home.clone();
        blocking(move || end_orphans(&home, had_host)).await?;
    }
    Ok(stopped)
}

/// Ends what a killed daemon left running, unless a call has started the next one meanwhile.
fn end_orphans(home: &Home, had_host: bool) -> Result<()> {
    if Daemon::Node.pid(home).is_none() {
        rove_node::sweep::end_orphans(home)?;
    }
    if !had_host && Daemon::PtyHost.pid(home).is_none() {
        rove_node::pty::end_orphans(home)?;
    }
    Ok(())
}
