//! The one executable: `rove`, and each of its daemons when called by that name.

mod api;
mod commands;
mod support;
mod tui;

use rove_node::{in_sandbox, markdown};
use rove_runtime::daemon::{Daemon, is_in_sandbox};
use rove_runtime::prelude::*;

use self::support::output::{Exit, report};

fn main() {
    let mut args = std::env::args_os();
    let called = args.next().unwrap_or_default();
    let args: Vec<_> = args.collect();
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    support::static_glibc::load_no_modules(&args);
    if let Some((_, argv)) = args.split_first().filter(|(first, _)| *first == in_sandbox::ENTER && is_in_sandbox()) {
        support::output::warn(format_args!("rove: {}", in_sandbox::enter(argv)));
        std::process::exit(127)
    }
    // A runtime with one thread starts fastest. Blocking work runs on other threads.
    let exit = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let name = Path::new(&called).file_name().and_then(OsStr::to_str);
            let exit = match name.and_then(commands::rx::Mode::named) {
                Some(mode) => runtime.block_on(commands::rx::run(mode, called.as_ref(), args)),
                None => runtime.block_on(run(name, args)) as i32,
            };
            // Waiting would hang on a thread that is still reading stdin.
            runtime.shutdown_background();
            exit
        }
        Err(cause) => report(Err(Error::internal(cause))) as i32,
    };
    std::process::exit(exit)
}

async fn run(name: Option<&str>, args: Vec<OsString>) -> Exit {
    match (name, args.first().and_then(|first| first.to_str())) {
        (Some("rove-hub"), None) => report(run_daemon(Daemon::Hub, rove_hub::run).await),
        (Some("rove-node"), None) => report(run_daemon(Daemon::Node, rove_node::run).await),
        (Some("rove-pty"), None) => report(run_daemon(Daemon::PtyHost, rove_node::pty::run).await),
        (Some("rove-askpass"), _) => report(commands::askpass::run(&args).await),
        _ if args.is_empty() => report(async { tui::run(&Home::from_env()?).await }.await),
        // These two are called often, and parse their own arguments.
        (_, Some("api")) => api::run(&args[1..]).await,
        (_, Some("hook")) => commands::hook::run().await,
        (_, Some(markdown::ROLE)) => report(markdown::convert(args.len() > 1).describe("convert the page")),
        (_, Some(in_sandbox::RELAY)) if is_in_sandbox() => report(in_sandbox::relay().await.describe("relay")),
        (name, _) => {
            let role = name.and_then(|name| name.strip_prefix("rove-")).filter(|role| ["hub", "node"].contains(role));
            report(commands::run(role.map(OsString::from).into_iter().chain(args)).await)
        }
    }
}

async fn run_daemon(daemon: Daemon, run: impl AsyncFnOnce(Home) -> Result<()>) -> Result<()> {
    let home = Home::from_env()?;
    run(home.clone()).await.inspect_err(|error| daemon.leave_error(&home, error))
}
