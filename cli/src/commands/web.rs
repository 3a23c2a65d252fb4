//! `rove --web`: has the hub serve the dashboard, the bridge and webhooks, for as long as this process stays.

use std::net::SocketAddr;

use rove_proto::pb::web_update::Update;
use rove_runtime::daemon;
use tonic::{Response, Status, Streaming};

use crate::commands::prelude::*;

/// How many hubs in a row may die before they listen.
const MAX_FAILED_STARTS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Web {
    /// The address to listen on. The default is one that only this machine can reach.
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on, or 0 for any that is free.
    #[arg(long, value_name = "N", default_value_t = 7878)]
    port: u16,
    /// Let the dashboard send prompts, answer gates, type into terminals and land.
    #[arg(long)]
    allow_write: bool,
}

pub(crate) fn address(host: &str, port: u16) -> String {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(crate) async fn run(home: &Home, Web { host, port, allow_write }: Web) -> Result<()> {
    let open = async |mut hub: HubClient<_>, address| hub.serve_web(pb::ServeWebRequest { address, allow_write }).await;
    let gone = Error::new(Code::DaemonGone, "the hub stopped, and its web server with it").next(["--web"]);
    let serving = keep_serving(home, address(&host, port), open, |address| announce(home, address, allow_write));
    until_interrupted(serving, gone).await
}

/// Fails with `gone` if `serving` ends first.
pub(crate) async fn until_interrupted(serving: impl Future<Output = Result<()>>, gone: Error) -> Result<()> {
    tokio::select! {
        // This branch comes first, so that signals are handled by the time the address is printed.
        biased;
        stopped = daemon::terminated() => stopped,
        ended = serving => ended.and(Err(gone)),
    }
}

/// Has the hub run a server, and each later hub run it again at the same address. Returns once no hub comes back.
pub(crate) async fn keep_serving(
    home: &Home,
    mut address: String,
    open: impl AsyncFn(HubClient<Channel>, String) -> Result<Response<Streaming<pb::WebUpdate>>, Status>,
    announce: impl FnOnce(&str),
) -> Result<()> {
    let mut announce = Some(announce);
    let mut failed_starts = 0;
    loop {
        match open(HubClient::new(hub::reach(home).await?), address.clone()).await {
            Err(status) if !hub::has_broken(&status) => return Err(hub::explain(status)),
            Err(_) => failed_starts += 1,
            Ok(mut updates) => {
                failed_starts = 0;
                while let Ok(Some(pb::WebUpdate { update: item })) = updates.get_mut().message().await {
                    match item {
                        Some(Update::Listening(bound)) => {
                            match announce.take() {
                                Some(announce) => announce(&bound),
                                None => _ = say(format_args!("The hub was restarted, and serves http://{bound} again")),
                            }
                            address = bound;
                        }
                        Some(Update::Line(line)) => _ = say(line),
                        None => {}
                    }
                }
            }
        }
        if failed_starts == MAX_FAILED_STARTS || !hub::comes_back(home).await {
            return Ok(());
        }
    }
}

fn announce(home: &Home, address: &str, may_write: bool) {
    if address.parse::<SocketAddr>().is_ok_and(|address| !address.ip().is_loopback()) {
        warn("rove: other machines can reach this address, and nothing sent to it is encrypted");
    }
    say(format_args!("Listening on http://{address}"));
    // The token is printed only on a terminal, since anywhere else it would end up in a log.
    let file = home.page_token_file(may_write);
    match fs::read_to_string(&file).ok().filter(|_| io::stdout().is_terminal()) {
        Some(token) => say(format_args!("The dashboard: http://{address}/#token={}", token.trim())),
        None => say(format_args!("The dashboard asks for the token in {}", file.display())),
    };
    say(format_args!("The bridge's token is in {}", home.token_file().display()));
}
