//! Runs a page's scripts in a sandboxed Chromium, whose only network is a proxy that refuses private addresses.

use std::sync::atomic::{AtomicBool, Ordering};

use rove_os::command;
use rove_os::sandbox::BwrapArgs;
use rove_os::sandbox::inside::{self, MODEL_ORIGIN};
use rove_runtime::daemon::SANDBOX_VARIABLE;
use tokio::net::UnixListener;
use url::Url;

use super::fetch::{MAX_PAGE_BYTES, NoPage, PageBody};
use crate::features::prelude::*;
use crate::features::proxy::{self, SandboxClient};
use crate::tasks::sandbox::{require_sandbox, tools};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Chromium's own sandbox cannot start inside ours. Without the bypass rule, loopback would not go through the proxy.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync --disable-breakpad \
    --disable-background-networking --disable-component-update --blink-settings=imagesEnabled=false \
    --user-data-dir=/tmp/profile --proxy-bypass-list=<-loopback> --virtual-time-budget=5000 --dump-dom";
/// Debian's launcher for Chromium reads this folder.
const CHROMIUM_SETTINGS: &str = "/etc/chromium.d";
/// Drops Chromium's log, and cuts the page to `$0` bytes.
const LIMIT_OUTPUT: &str = r#""$@" 2>/dev/null | head -c "$0""#;
/// Marks the page that Chromium shows when loading has failed.
const ERROR_PAGE: &str = r#"id="main-frame-error""#;

/// `plain` is the page as it was fetched.
pub(super) async fn render(
    core: &'static Core,
    settings: &Settings,
    url: &Url,
    plain: PageBody,
) -> Result<Result<PageBody, NoPage>> {
    require_sandbox(core, settings).await?;
    let login = core.environment(&[]).await;
    let name = settings.get(settings::BROWSER)?.unwrap_or_default();
    let read_only = tools::read_only_paths(&core.home, settings, &login).await?;
    let home = core.home.clone();
    let set_up = move || {
        let missing = || Error::new(Code::WebUnavailable, "the program in the setting web.browser was not found");
        let found = which::which_in(&name, login.get("PATH"), "/").ok().and_then(|it| it.canonicalize().ok());
        let program = found.ok_or_else(missing)?;
        let mut bwrap = BwrapArgs::bare(login.get("PATH")).describe("set the browser up")?;
        let sockets = tempfile::tempdir_in(home.socket("")).describe("set the browser up")?;
        read_only.iter().map(PathBuf::as_path).chain([CHROMIUM_SETTINGS.as_ref()]).for_each(|path| bwrap.show(path));
        bwrap.show_as(&home.bin().join("rove"), inside::PROGRAM.as_ref());
        bwrap.show_as(sockets.path(), &Home::at(inside::HOME).state(""));
        bwrap.detach();
        Ok((program.to_string_lossy().into_owned(), bwrap, sockets))
    };
    let (program, bwrap, sockets) = blocking(set_up).await?;
    let listener = UnixListener::bind(sockets.path().join(inside::PROXY_SOCKET)).describe("listen for the browser")?;

    let max_bytes = (MAX_PAGE_BYTES + 1).to_string();
    let proxy = format!("--proxy-server={MODEL_ORIGIN}");
    let enter = [inside::PROGRAM, inside::ENTER, "/bin/sh", "-c", LIMIT_OUTPUT, &max_bytes, &program, &proxy];
    let words = enter.into_iter().chain(FLAGS.split(' ')).chain([url.as_str()]).map(String::from);
    let argv: Vec<_> = bwrap.prefix("/tmp".as_ref()).into_iter().chain(words).collect();
    let environment =
        Environment::default().with("PATH", "/usr/bin:/bin").with("HOME", "/tmp").with(SANDBOX_VARIABLE, "1");
    let was_refused = Arc::new(AtomicBool::new(false));
    let ended = tokio::select! {
        ended = command::run(&argv, "/".as_ref(), &environment, TIMEOUT, MAX_PAGE_BYTES + 1) => ended.describe("run the browser")?,
        () = proxy::serve(core, SandboxClient::Browser(was_refused.clone()), listener) => return Err(Error::internal("the proxy ended")),
    };
    let text = ended.output;
    Ok(if was_refused.load(Ordering::Relaxed) {
        Err(NoPage::blocked("the page reaches for a private address"))
    } else if ended.status.is_none() {
        Err(NoPage::unknown(&format!("it did not settle in {} s", TIMEOUT.as_secs())))
    } else if !text.contains("<html") || text.contains(ERROR_PAGE) {
        Err(NoPage::unknown("the browser could not show it"))
    } else {
        Ok(PageBody { is_cut: text.len() > MAX_PAGE_BYTES, text, ..plain })
    })
}
