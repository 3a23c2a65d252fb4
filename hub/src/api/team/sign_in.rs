//! Signs a person in through their browser: asks for consent, sends them to GitHub, and checks the allowlist.
//!
//! Anyone can register a client, so no code is issued unless a person has seen where it will go and has agreed.

use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderName};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use oauth2::PkceCodeVerifier;
use rove_proto::fresh_secret;
use tokio::time::Instant;
use url::Url;

use super::oauth::{self, SCOPE};
use super::pages::{ErrorPage, PageResult, cookie, is_from, page, set_cookie};
use super::server::TeamServer;
use crate::api::prelude::*;
use crate::features::team::config::Config;
use crate::features::team::credentials;
use crate::features::team::github::{Github, admit};
use crate::store::{CodeBinding, Grant, Member, TokenKind};

pub(crate) const SESSION_COOKIE: &str = "__Host-rove-session";
const BROWSER_COOKIE: &str = "__Host-rove-browser";
const STEP_SECONDS: u32 = 600;
const SESSION_SECONDS: u32 = 8 * 3_600;
const MAX_PENDING: usize = 2_000;
const MAX_STATE_BYTES: usize = 2_000;
/// The length of a SHA-256 hash in base64url.
const CHALLENGE_CHARS: usize = 43;
const STALE: &str = "This sign-in has run out, has been used, or began in another browser. Start it again.";

/// Where a sign-in leads.
pub(crate) enum AfterSignIn {
    OauthClient {
        terms: CodeBinding,
        back: Url,
    },
    /// The path of a page.
    Dashboard(String),
}

enum SignInStep {
    Consent(AfterSignIn),
    AtGithub(AfterSignIn, PkceCodeVerifier),
}

struct PendingSignIn {
    handle: String,
    browser: String,
    at: Instant,
    step: SignInStep,
}

/// The sign-ins under way, oldest first. A step is taken once, and only by the browser that took the one before.
#[derive(Default)]
pub(crate) struct PendingSignIns(parking_lot::Mutex<VecDeque<PendingSignIn>>);

impl PendingSignIns {
    /// Returns the cookie that ties the step to this browser.
    fn put(&self, headers: &HeaderMap, handle: String, step: SignInStep) -> Result<[(HeaderName, String); 1]> {
        let fresh = fresh_secret()?;
        // An existing cookie is kept, so that two sign-ins can be under way in one browser.
        let browser = cookie(headers, BROWSER_COOKIE).filter(|it| it.len() == fresh.len()).unwrap_or(fresh);
        let mut all = self.0.lock();
        if all.len() >= MAX_PENDING {
            all.pop_front();
        }
        all.push_back(PendingSignIn { handle, browser: browser.clone(), at: Instant::now(), step });
        Ok(set_cookie(BROWSER_COOKIE, browser, STEP_SECONDS))
    }

    fn take(&self, headers: &HeaderMap, handle: &str) -> Option<SignInStep> {
        let (browser, mut all) = (cookie(headers, BROWSER_COOKIE)?, self.0.lock());
        all.retain(|entry| entry.at.elapsed() < Duration::from_secs(STEP_SECONDS.into()));
        let is_it = |it: &PendingSignIn| {
            it.handle.as_bytes().ct_eq(handle.as_bytes()) & it.browser.as_bytes().ct_eq(browser.as_bytes())
        };
        let place = all.iter().position(|entry| is_it(entry).into())?;
        all.remove(place).map(|entry| entry.step)
    }
}

#[derive(Deserialize)]
pub(crate) struct Authorization {
    client_id: String,
    redirect_uri: Option<String>,
    response_type: Option<String>,
    code_challenge: Option<String>,
    code_challenge_method: Option<String>,
    scope: Option<String>,
    state: Option<String>,
    resource: Option<String>,
}

/// Compares exactly, except for the port on loopback, which by RFC 8252 a program picks anew each time.
fn is_registered(registered: &str, given: &str) -> bool {
    let portless = |uri| {
        let mut url = Url::parse(uri).ok().filter(|url| url.scheme() == "http")?;
        url.set_port(None).ok().map(|()| url)
    };
    registered == given || portless(registered).is_some_and(|url| Some(url) == portless(given))
}

/// A bad request is shown here and never sent on, since the client's address is any stranger's choice.
pub(crate) async fn ask_consent(
    State(server): State<TeamServer>,
    headers: HeaderMap,
    given: Result<Query<Authorization>, QueryRejection>,
) -> PageResult {
    let Query(request) = given.map_err(ErrorPage::new)?;
    let client = server.team.fleet.store.client(&request.client_id).await?;
    let client = client
        .ok_or_else(|| ErrorPage::new("This app is not registered here. Remove Rove from it, and add it again."))?;
    let only = client.redirect_uris.first().filter(|_| client.redirect_uris.len() == 1);
    let is_known = |uri: &String| client.redirect_uris.iter().any(|registered| is_registered(registered, uri));
    let redirect_uri = request.redirect_uri.or(only.cloned()).filter(is_known);
    let redirect_uri = redirect_uri.ok_or_else(|| ErrorPage::new("The app has not registered that redirect_uri."))?;
    let is_s256 = request.code_challenge_method.as_deref() == Some("S256");
    let challenge = request.code_challenge.filter(|challenge| is_s256 && challenge.len() == CHALLENGE_CHARS);
    let challenge = challenge.filter(|_| request.response_type.as_deref() == Some("code"));
    let challenge =
        challenge.ok_or_else(|| ErrorPage::new("The app has to ask for a code, with an S256 code_challenge."))?;
    if !oauth::is_own_resource(&server, request.resource.as_deref()) {
        return Err(ErrorPage::new(format!("The only resource here is {}.", server.resource())));
    }
    if request.state.as_ref().is_some_and(|state| state.len() > MAX_STATE_BYTES) {
        return Err(ErrorPage::new(format!("The state is over {MAX_STATE_BYTES} bytes.")));
    }
    let (shown, handle) = (Url::parse(&redirect_uri).map_err(ErrorPage::new)?, fresh_secret()?);
    let asked = request.scope.filter(|scope| !scope.is_empty() && scope != SCOPE);
    let body = html! {
        div.card.stack {
            p { "It calls itself “" bdi { (client.name.as_deref().unwrap_or("an app with no name")) } "”. Nobody has checked that." }
            p { "If you allow it, access in your name goes to" }
            p.prominent { (shown.host_str().unwrap_or_default()) }
            p.faint { (shown) }
            p {
                "Scope: " (SCOPE) ". It can spend your budget, and push, open and merge pull requests as you."
                @if let Some(asked) = asked { " It asked for “" bdi { (format!("{asked:.200}")) } "”." }
            }
            p { "Deny it unless you have just started this yourself, and know that host." }
            form.row method="post" action="/authorize" {
                input type="hidden" name="handle" value=(handle);
                button name="decision" value="deny" { "Deny" }
                button name="decision" value="allow" { "Allow" }
            }
        }
    };
    let mut back = shown;
    back.query_pairs_mut().extend_pairs(request.state.map(|state| ("state", state))).append_pair("iss", &server.url);
    let purpose = AfterSignIn::OauthClient { terms: CodeBinding { client: client.id, redirect_uri, challenge }, back };
    let cookie = server.pending.put(&headers, handle, SignInStep::Consent(purpose))?;
    Ok((cookie, page("Allow this app to create and operate your Rove tasks?", html! {}, body)).into_response())
}

#[derive(Deserialize)]
pub(crate) struct Consent {
    handle: String,
    decision: String,
}

pub(crate) async fn take_consent(
    State(server): State<TeamServer>,
    headers: HeaderMap,
    given: Result<Form<Consent>, FormRejection>,
) -> PageResult {
    let Form(consent) = given.ok().filter(|_| is_from(&server.url, &headers)).ok_or_else(|| ErrorPage::new(STALE))?;
    match server.pending.take(&headers, &consent.handle) {
        Some(SignInStep::Consent(purpose)) if consent.decision == "allow" => {
            go_to_github(&server, &headers, purpose).await
        }
        Some(SignInStep::Consent(purpose)) => deny(purpose),
        _ => Err(ErrorPage::new(STALE)),
    }
}

fn send_back(mut back: Url, key: &str, value: &str) -> Response {
    Redirect::to(back.query_pairs_mut().append_pair(key, value).finish().as_str()).into_response()
}

fn deny(purpose: AfterSignIn) -> PageResult {
    match purpose {
        AfterSignIn::OauthClient { back, .. } => Ok(send_back(back, "error", "access_denied")),
        AfterSignIn::Dashboard(_) => Err(ErrorPage::new("The sign-in was turned down at GitHub.")),
    }
}

fn callback_url(server: &TeamServer) -> Result<Url> {
    Url::parse(&format!("{}/callback", server.url)).map_err(Error::internal)
}

pub(crate) async fn go_to_github(server: &TeamServer, headers: &HeaderMap, purpose: AfterSignIn) -> PageResult {
    let (config, state) = (Config::read(&server.team.fleet.home).await?, fresh_secret()?);
    let (url, verifier) = credentials::authorization(&config, callback_url(server)?, state.clone())?;
    Ok((server.pending.put(headers, state, SignInStep::AtGithub(purpose, verifier))?, Redirect::to(url.as_str()))
        .into_response())
}

#[derive(Deserialize)]
pub(crate) struct Callback {
    state: String,
    code: Option<String>,
}

pub(crate) async fn callback(
    State(server): State<TeamServer>,
    headers: HeaderMap,
    given: Result<Query<Callback>, QueryRejection>,
) -> PageResult {
    let Query(Callback { state, code }) = given.map_err(|_| ErrorPage::new(STALE))?;
    let Some(SignInStep::AtGithub(purpose, verifier)) = server.pending.take(&headers, &state) else {
        return Err(ErrorPage::new(STALE));
    };
    let Some(code) = code else { return deny(purpose) };
    let grant = Grant { id: ids::fresh(), member: identify(&server, code, verifier).await?, terms: None };
    let store = &server.team.fleet.store;
    Ok(match purpose {
        AfterSignIn::OauthClient { terms, back } => {
            let code =
                store.begin_grant(Grant { terms: Some(terms), ..grant }, (TokenKind::Code, STEP_SECONDS)).await?;
            send_back(back, "code", &code)
        }
        AfterSignIn::Dashboard(path) => {
            let session = store.begin_grant(grant, (TokenKind::Session, SESSION_SECONDS)).await?;
            (set_cookie(SESSION_COOKIE, session, SESSION_SECONDS), Redirect::to(&path)).into_response()
        }
    })
}

/// An outsider's token is not kept.
async fn identify(server: &TeamServer, code: String, verifier: PkceCodeVerifier) -> Result<Member> {
    let team = server.team;
    let config = Config::read(&team.fleet.home).await?;
    let credentials = credentials::exchange(&config, callback_url(server)?, code, verifier).await?;
    let member = Github::with_token(&config, &credentials.token).user().await?;
    let admitted = admit(team, &config, member.account, Some(&credentials.token)).await;
    let detail = json!({"member": member, "error": admitted.as_ref().err().map(audit::failure)});
    audit::record(&team.fleet.home, if admitted.is_ok() { "signed_in" } else { "sign_in_refused" }, detail).await;
    admitted?;
    credentials::save(team, &config, member.account, &credentials).await.map(|()| member)
}

#[cfg(test)]
#[test]
fn only_a_loopback_port_may_differ_from_what_was_registered() {
    assert!(is_registered("http://127.0.0.1:1/back", "http://127.0.0.1:2/back"));
    for given in [
        "http://127.0.0.1:2/other",
        "http://127.0.0.1:1/back?a",
        "http://127.0.0.1:1@a.test/back",
        "http://localhost:1/back",
    ] {
        assert!(!is_registered("http://127.0.0.1:1/back", given), "{given}");
    }
    assert!(!is_registered("https://a.test/back", "https://a.test:8443/back"));
}
