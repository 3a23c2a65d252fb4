//! The layout, headers and cookies of the team server's pages. They have no script, and maud escapes all their text.

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{Html, IntoResponse, Response};
use cookie::{Cookie, SameSite};
use maud::{DOCTYPE, Markup, html};

use super::oauth::OauthError;

/// There is no `form-action`, because Chrome would also apply it to the redirect after the consent.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// `corner` goes into the header.
pub(crate) fn page(title: &str, corner: Markup, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Rove" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/style.css";
            }
            body {
                header { a.brand href="/dashboard" { "Rove" } (corner) }
                main { h1 { (title) } (body) }
            }
        }
    };
    (HEADERS, Html(page.into_string())).into_response()
}

pub(crate) type PageResult = Result<Response, ErrorPage>;

/// A refusal, for a person to read.
pub(crate) struct ErrorPage(pub OauthError);

impl ErrorPage {
    pub(crate) fn new(words: impl ToString) -> Self {
        Self(OauthError::new("invalid_request", words))
    }
}

impl From<rove_proto::Error> for ErrorPage {
    fn from(cause: rove_proto::Error) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let OauthError { status, words, .. } = self.0;
        (status, page(status.canonical_reason().unwrap_or_default(), html! {}, html! { p { (words) } })).into_response()
    }
}

pub(crate) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name).map(|it| it.value().to_owned())
}

pub(crate) fn set_cookie(name: &'static str, value: String, seconds: u32) -> [(HeaderName, String); 1] {
    let cookie = Cookie::build((name, value)).path("/").secure(true).http_only(true).same_site(SameSite::Lax);
    [(header::SET_COOKIE, cookie.max_age(cookie::time::Duration::seconds(seconds.into())).to_string())]
}

/// A cookie that is `SameSite` still comes along from another port, or another name in the same domain.
pub(crate) fn is_from(origin: &str, headers: &HeaderMap) -> bool {
    headers.get(header::ORIGIN).is_none_or(|given| given == origin)
}
