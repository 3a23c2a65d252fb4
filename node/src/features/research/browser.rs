//! Has Chromium run a page's scripts, between a sandbox's walls. Its only way out is a proxy that refuses private addresses.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rove_os::sandbox::BwrapArgs;
use rove_os::sandbox::inside::{self, MODEL_ORIGIN};
use rove_os::{Environment, command};
use rove_proto::{Code, Describe, Error, Result, blocking};
use rove_runtime::daemon::SANDBOX_VARIABLE;
use rove_runtime::{Home, Settings, settings};
use tokio::net::UnixListener;
use url::Url;

use super::fetch::{Body, MAX_PAGE_BYTES, Miss};
use crate::features::proxy::{self, SandboxClient};
use crate::tasks::Core;
use crate::tasks::sandbox::{require_sandbox, tools};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Its own sandbox cannot start inside another. Without the bypass rule, it would not send loopback to the proxy.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync --disable-breakpad \
    --disable-background-networking --disable-component-update --blink-settings=imagesEnabled=false \
    --user-data-dir=/tmp/profile --proxy-bypass-list=<-loopback> --virtual-time-budget=5000 --dump-dom";
/// Debian's launcher reads these.
const OWN_SETTINGS: &str = "/etc/chromium.d";
/// Keeps its chatter out of the page, and all but the page's start out of the node.
const QUIETLY: &str = r#""$@" 2>/dev/null | head -c "$0""#;
/// Of the page that Chromium shows in place of one that it could not load.
const ERROR_PAGE: &str = r#"id="main-frame-error""#;

/// `plain` is the page as it was fetched.
pub(super) async fn render(
    core: &'static Core,
    settings: &Settings,
    url: &Url,
    plain: Body,
) -> Result<Result<Body, Miss>> {
    require_sandbox(core, settings).await?;
    let (login, name) = (core.environment(&[]).await, settings.get(settings::BROWSER)?.unwrap_or_default());
    let (read_only, home) = (tools::read_only_paths(&core.home, settings, &login).await?, core.home.clone());
    let set_up = move || {
        let missing = || Error::new(Code::WebUnavailable, "the program in the setting web.browser was not found");
        let found = which::which_in(&name, login.get("PATH"), "/").ok().and_then(|it| it.canonicalize().ok());
        let (program, mut walls) =
            (found.ok_or_else(missing)?, BwrapArgs::bare(login.get("PATH")).describe("set the browser up")?);
        let sockets = tempfile::tempdir_in(home.socket("")).describe("set the browser up")?;
        read_only.iter().map(PathBuf::as_path).chain([OWN_SETTINGS.as_ref()]).for_each(|path| walls.show(path));
        walls.show_as(&home.bin().join("rove"), inside::PROGRAM.as_ref());
        walls.show_as(sockets.path(), &Home::at(inside::HOME).state(""));
        walls.detach();
        Ok((program.to_string_lossy().into_owned(), walls, sockets))
    };
    let (program, walls, sockets) = blocking(set_up).await?;
    let listener = UnixListener::bind(sockets.path().join(inside::PROXY_SOCKET)).describe("listen for the browser")?;

    let (most, proxy) = ((MAX_PAGE_BYTES + 1).to_string(), format!("--proxy-server={MODEL_ORIGIN}"));
    let enter = [inside::PROGRAM, inside::ENTER, "/bin/sh", "-c", QUIETLY, &most, &program, &proxy];
    let words = enter.into_iter().chain(FLAGS.split(' ')).chain([url.as_str()]).map(String::from);
    let argv: Vec<_> = walls.prefix("/tmp".as_ref()).into_iter().chain(words).collect();
    let environment =
        Environment::default().with("PATH", "/usr/bin:/bin").with("HOME", "/tmp").with(SANDBOX_VARIABLE, "1");
    let has_strayed = Arc::new(AtomicBool::new(false));
    let ended = tokio::select! {
        ended = command::run(&argv, "/".as_ref(), &environment, TIMEOUT, MAX_PAGE_BYTES + 1) => ended.describe("run the browser")?,
        () = proxy::serve(core, SandboxClient::Browser(has_strayed.clone()), listener) => return Err(Error::internal("the proxy ended")),
    };
    Ok(match ended.output {
        _ if has_strayed.load(Ordering::Relaxed) => Err(Miss::blocked("the page reaches for a private address")),
        _ if ended.status.is_none() => Err(Miss::unknown(&format!("it did not settle in {} s", TIMEOUT.as_secs()))),
        text if !text.contains("<html") || text.contains(ERROR_PAGE) => {
            Err(Miss::unknown("the browser could not show it"))
        }
        text => Ok(Body { is_cut: text.len() > MAX_PAGE_BYTES, text, ..plain }),
    })
}
