//! The dashboard's files, which are part of the executable and hold nothing of the fleet.

use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

macro_rules! files {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!("../../../dashboard/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files!(
    "index.html" "style.css" "vendor/xterm.css" "vendor/xterm.mjs" "src/actions.js" "src/bridge.js" "src/change.js"
    "src/charts.js" "src/diff.js" "src/dom.js" "src/fleet.js" "src/main.js" "src/overview.js" "src/panel.js"
    "src/poll.js" "src/round.js" "src/task.js" "src/terminal.js"
);

/// xterm.js writes its own styles. Frames are for the Browser panel.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; \
    connect-src 'self'; frame-src https: http://localhost:* http://*.localhost:* http://127.0.0.1:*; \
    frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-cache"),
];

pub(crate) async fn file(uri: Uri) -> Response {
    let wanted = uri.path().strip_prefix('/').filter(|path| !path.is_empty()).unwrap_or("index.html");
    let Some((path, text)) = FILES.iter().find(|(path, _)| *path == wanted) else {
        return (StatusCode::NOT_FOUND, HEADERS).into_response();
    };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    (HEADERS, [(header::CONTENT_TYPE, kind)], *text).into_response()
}
