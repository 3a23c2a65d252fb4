//! The OAuth endpoints that a client calls itself: discovery, registration, tokens and revocation.

use axum::extract::rejection::{FormRejection, JsonRejection};
use axum::response::Response;
use axum::{Form, Json};
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use rove_proto::{fresh_secret, is_longer_than};
use rove_runtime::https;

use super::server::TeamServer;
use crate::api::prelude::*;
use crate::features::team::config::Config;
use crate::store::{CodeBinding, OauthClient, TokenKind};

pub(crate) const SCOPE: &str = "tasks";
const REFRESH_SECONDS: u32 = 30 * 24 * 3_600;
const MAX_REDIRECTS: usize = 10;
const MAX_URI_BYTES: usize = 1_000;
const MAX_NAME_CHARS: usize = 100;
const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// An error in the form of RFC 6749.
pub(crate) struct OauthError {
    pub status: StatusCode,
    error: &'static str,
    pub words: String,
}

impl OauthError {
    pub(crate) fn new(error: &'static str, words: impl ToString) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error, words: words.to_string() }
    }
}

impl From<Error> for OauthError {
    fn from(cause: Error) -> Self {
        let (status, error) = match cause.code() {
            Code::MemberForbidden => (StatusCode::FORBIDDEN, "access_denied"),
            Code::GithubUnavailable | Code::GithubRejected | Code::GithubSignedOut | Code::MachineUnreachable => {
                (StatusCode::BAD_GATEWAY, "temporarily_unavailable")
            }
            // The message is about this machine, and a stranger may be asking.
            _ => {
                tracing::warn!("the team's server has failed: {cause}");
                let words = "Rove has failed, or its settings are wrong. Its log says why.".into();
                return Self { status: StatusCode::SERVICE_UNAVAILABLE, error: "server_error", words };
            }
        };
        Self { status, error, words: cause.message.clone() }
    }
}

impl IntoResponse for OauthError {
    fn into_response(self) -> Response {
        uncached(self.status, json!({"error": self.error, "error_description": self.words}))
    }
}

fn uncached(status: StatusCode, body: Value) -> Response {
    (status, [(header::CACHE_CONTROL, "no-store")], Json(body)).into_response()
}

pub(crate) fn challenge(server: &TeamServer, has_token: bool) -> Response {
    let error = if has_token { r#"error="invalid_token", "# } else { "" };
    let metadata = format!("{}/.well-known/oauth-protected-resource/mcp", server.url);
    let challenge = format!(r#"Bearer {error}resource_metadata="{metadata}", scope="{SCOPE}""#);
    let refusal = OauthError { status: StatusCode::UNAUTHORIZED, ..OauthError::new("invalid_token", "Sign in first.") };
    ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
}

pub(crate) async fn describe_resource(State(server): State<TeamServer>) -> Json<Value> {
    Json(json!({
        "resource": server.resource(), "resource_name": "Rove", "authorization_servers": [server.url],
        "scopes_supported": [SCOPE], "bearer_methods_supported": ["header"],
    }))
}

pub(crate) async fn describe_server(State(TeamServer { url, .. }): State<TeamServer>) -> Json<Value> {
    Json(json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"),
        "revocation_endpoint": format!("{url}/revoke"),
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "authorization_response_iss_parameter_supported": true,
    }))
}

#[derive(Deserialize)]
pub(crate) struct Registration {
    redirect_uris: Vec<String>,
    client_name: Option<String>,
}

/// Every client is a public one. A secret that anyone can get by asking would prove nothing.
pub(crate) async fn register(
    State(server): State<TeamServer>,
    given: Result<Json<Registration>, JsonRejection>,
) -> Result<Response, OauthError> {
    let Json(Registration { mut redirect_uris, client_name }) =
        given.map_err(|why| OauthError::new("invalid_client_metadata", why))?;
    if client_name.as_deref().is_some_and(|name| is_longer_than(name, MAX_NAME_CHARS)) {
        let words = format!("client_name is over {MAX_NAME_CHARS} characters");
        return Err(OauthError::new("invalid_client_metadata", words));
    }
    let is_fit = |uri: &String| {
        let is_plain =
            |url: url::Url| url.fragment().is_none() && url.username().is_empty() && url.password().is_none();
        uri.len() <= MAX_URI_BYTES && https::private_url(uri).is_some_and(is_plain)
    };
    // Some clients offer a scheme of their own as well. The reply says which were taken.
    redirect_uris.retain(is_fit);
    if !(1..=MAX_REDIRECTS).contains(&redirect_uris.len()) {
        let words =
            format!("give up to {MAX_REDIRECTS}, each https or else http on loopback, with no user and no fragment");
        return Err(OauthError::new("invalid_redirect_uri", words));
    }
    let client = OauthClient { id: fresh_secret()?, name: client_name, redirect_uris };
    server.team.fleet.store.register_client(&client).await?;
    let mut registered = json!({
        "client_id": client.id, "client_id_issued_at": time::now() / 1_000, "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": "none", "grant_types": GRANT_TYPES, "response_types": ["code"], "scope": SCOPE,
    });
    if let Some(name) = client.name {
        registered["client_name"] = name.into();
    }
    Ok(uncached(StatusCode::CREATED, registered))
}

/// Whether a client's `resource` is this server, as its endpoint or as its origin.
pub(crate) fn is_own_resource(server: &TeamServer, resource: Option<&str>) -> bool {
    let is_own =
        |given: &str| [server.resource(), server.url.clone()].iter().any(|own| own.eq_ignore_ascii_case(given));
    resource.is_none_or(|given| is_own(given.trim_end_matches('/')))
}

#[derive(Deserialize)]
pub(crate) struct TokenRequest {
    grant_type: String,
    client_id: String,
    code: Option<String>,
    code_verifier: Option<String>,
    redirect_uri: Option<String>,
    refresh_token: Option<String>,
    resource: Option<String>,
}

impl TokenRequest {
    fn meets(&self, kind: TokenKind, terms: &CodeBinding) -> bool {
        let verifier =
            self.code_verifier.clone().filter(|it| (43..=128).contains(&it.len())).map(PkceCodeVerifier::new);
        let challenge = verifier.as_ref().map(PkceCodeChallenge::from_code_verifier_sha256);
        let is_proven = challenge.is_some_and(|it| it.as_str().as_bytes().ct_eq(terms.challenge.as_bytes()).into());
        // OAuth 2.1 lets a client leave it out here.
        let is_same_place = self.redirect_uri.as_ref().is_none_or(|uri| *uri == terms.redirect_uri);
        self.client_id == terms.client && (kind == TokenKind::Refresh || is_proven && is_same_place)
    }
}

pub(crate) async fn token(
    State(server): State<TeamServer>,
    given: Result<Form<TokenRequest>, FormRejection>,
) -> Result<Response, OauthError> {
    let (hub, Form(mut request)) = (server.hub, given.map_err(|why| OauthError::new("invalid_request", why))?);
    let (kind, shown) = match request.grant_type.as_str() {
        "authorization_code" => (TokenKind::Code, request.code.take()),
        "refresh_token" => (TokenKind::Refresh, request.refresh_token.take()),
        _ => return Err(OauthError::new("unsupported_grant_type", GRANT_TYPES.join(" and ") + " are all there are")),
    };
    let shown = shown.ok_or_else(|| OauthError::new("invalid_request", "the code or the refresh token is missing"))?;
    if hub.fleet.store.client(&request.client_id).await?.is_none() {
        return Err(OauthError::new("invalid_client", "no client has that id; register again"));
    }
    if !is_own_resource(&server, request.resource.as_deref()) {
        return Err(OauthError::new("invalid_target", format!("the only resource is {}", server.resource())));
    }
    let seconds = Config::read(&hub.fleet.home).await?.token_seconds;
    let grant = hub.fleet.store.grant_of(kind, &shown).await?;
    let next = [(TokenKind::Access, seconds), (TokenKind::Refresh, REFRESH_SECONDS)];
    let Some([access, refresh]) =
        hub.fleet.store.redeem((kind, &shown), move |terms| request.meets(kind, terms), next).await?
    else {
        if let Some(grant) = grant {
            audit::record(&hub.fleet.home, "grant_revoked", json!({"member": grant.member, "reason": "misused"})).await;
        }
        let words = "it is unknown, has run out, has been used, or came on other terms";
        return Err(OauthError::new("invalid_grant", words));
    };
    let tokens = json!({
        "access_token": access, "token_type": "Bearer", "expires_in": seconds, "refresh_token": refresh, "scope": SCOPE,
    });
    Ok(uncached(StatusCode::OK, tokens))
}

#[derive(Deserialize)]
pub(crate) struct Revocation {
    token: String,
}

/// Whoever has a token may end it. By RFC 7009 an unknown one is no error.
pub(crate) async fn revoke(
    State(server): State<TeamServer>,
    given: Result<Form<Revocation>, FormRejection>,
) -> Result<Response, OauthError> {
    let Form(Revocation { token }) = given.map_err(|why| OauthError::new("invalid_request", why))?;
    if let Some(grant) = server.team.fleet.store.revoke(&token).await? {
        audit::record(&server.team.fleet.home, "grant_revoked", json!({"member": grant.member, "reason": "asked"}))
            .await;
    }
    Ok(uncached(StatusCode::OK, json!({})))
}
