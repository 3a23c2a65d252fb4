//! A member's GitHub tokens: got by OAuth, kept under AES-256-GCM, and renewed before they run out.

use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, TokenResponse,
    TokenUrl,
};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use rove_runtime::https;
use sha2::{Digest, Sha256};
use url::Url;

use super::Team;
use super::config::Config;
use crate::features::prelude::*;
use crate::features::token_file;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Longer than any fetch or push that the token is got for.
const RENEWAL_MARGIN_MS: i64 = 10 * 60_000;

type GithubOauthClient = BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
type TokenRequestError = oauth2::basic::BasicRequestTokenError<ureq::Error>;

/// This is not `Debug`, because it holds tokens.
#[derive(Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub token: String,
    refresh_token: Option<String>,
    expires_at: Option<i64>,
}

impl From<BasicTokenResponse> for Credentials {
    fn from(response: BasicTokenResponse) -> Self {
        let life = response.expires_in().and_then(|life| i64::try_from(life.as_millis()).ok());
        Self {
            token: response.access_token().secret().clone(),
            refresh_token: response.refresh_token().map(|token| token.secret().clone()),
            expires_at: life.map(|life| time::now().saturating_add(life)),
        }
    }
}

fn app(config: &Config) -> Result<GithubOauthClient> {
    let url = |path| Url::parse(&format!("{}/login/oauth/{path}", config.github)).map_err(Error::internal);
    let app = BasicClient::new(ClientId::new(config.client_id.clone())).set_auth_type(AuthType::RequestBody);
    Ok(app.set_auth_uri(AuthUrl::from_url(url("authorize")?)).set_token_uri(TokenUrl::from_url(url("access_token")?)))
}

/// Where to send the browser, and what to show GitHub when it is back.
pub(crate) fn authorization(config: &Config, callback: Url, state: String) -> Result<(Url, PkceCodeVerifier)> {
    let app = app(config)?.set_redirect_uri(RedirectUrl::from_url(callback));
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    Ok((app.authorize_url(|| CsrfToken::new(state)).set_pkce_challenge(challenge).url().0, verifier))
}

pub(crate) async fn exchange(
    config: &Config,
    callback: Url,
    code: String,
    verifier: PkceCodeVerifier,
) -> Result<Credentials> {
    let app = app(config)?.set_client_secret(ClientSecret::new(config.client_secret().await?));
    let app = app.set_redirect_uri(RedirectUrl::from_url(callback));
    let ask = move || app.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier).request(&send);
    blocking(move || ask().map(Into::into).map_err(refusal)).await
}

fn send(request: HttpRequest) -> Result<HttpResponse, ureq::Error> {
    let (mut head, mut body) = https::direct(TIMEOUT).new_agent().run(request)?.into_parts();
    let body = body.read_to_vec()?;
    // GitHub refuses with 200.
    if serde_json::from_slice::<Value>(&body).is_ok_and(|body| body["error"].is_string()) {
        head.status = axum::http::StatusCode::BAD_REQUEST;
    }
    Ok(HttpResponse::from_parts(head, body))
}

/// The error quotes no body, which could hold a token.
fn refusal(failure: TokenRequestError) -> Error {
    match failure {
        RequestTokenError::ServerResponse(it) if it.error().as_ref() == "bad_refresh_token" => signed_out(),
        RequestTokenError::ServerResponse(it) => {
            Error::new(Code::GithubRejected, format!("GitHub gave no token: {:.100}", it.error().as_ref()))
        }
        _ => Error::new(Code::GithubUnavailable, "GitHub gave no usable answer to the request for a token"),
    }
}

pub(crate) fn signed_out() -> Error {
    Error::new(Code::GithubSignedOut, "the GitHub sign-in has run out or been revoked; sign in to Rove again")
}

pub(crate) async fn key(config: &Config) -> Result<LessSafeKey> {
    let secret = Sha256::digest(token_file::read_or_create(config.key_file.clone()).await?);
    UnboundKey::new(&AES_256_GCM, &secret).map(LessSafeKey::new).map_err(Error::internal)
}

/// Encrypts credentials bound to their account, so that one row cannot stand in for another.
fn seal(key: &LessSafeKey, account: Account, credentials: &Credentials) -> Result<Vec<u8>> {
    let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new()).map_err(Error::internal)?.expose();
    let (mut text, associated_data) = (json!(credentials).to_string().into_bytes(), Aad::from(account.0.to_be_bytes()));
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), associated_data, &mut text)
        .map_err(Error::internal)?;
    Ok([&nonce[..], &text].concat())
}

fn unseal(key: &LessSafeKey, account: Account, mut sealed: Vec<u8>) -> Option<Credentials> {
    let (nonce, text) = sealed.split_first_chunk_mut()?;
    let text = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(account.0.to_be_bytes()), text);
    serde_json::from_slice(text.ok()?).ok()
}

pub(crate) async fn save(team: &Team, config: &Config, account: Account, credentials: &Credentials) -> Result<()> {
    let sealed = seal(&key(config).await?, account, credentials)?;
    let _lock = team.refreshes.lock(&account).await;
    team.fleet.store.save_credentials(account, sealed).await
}

/// Returns a valid token and a guard. A renewal would end that token, so none is made while the guard is
/// held.
pub(crate) async fn token(team: &'static Team, config: &Config, account: Account) -> Result<(String, Arc<()>)> {
    let config = config.clone();
    // This goes on if the caller hangs up, since a new refresh token that is not stored is lost.
    let get = rove_runtime::background::detach(async move {
        let key = key(&config).await?;
        let _lock = team.refreshes.lock(&account).await;
        let kept = team.fleet.store.credentials(account).await?.and_then(|sealed| unseal(&key, account, sealed));
        let kept = kept.ok_or_else(signed_out)?;
        let in_use = team.token_uses.lock().entry(account).or_default().clone();
        // The map holds one clone, and this call another.
        let is_free = Arc::strong_count(&in_use) == 2;
        let is_due = is_free && kept.expires_at.is_some_and(|at| at - RENEWAL_MARGIN_MS < time::now());
        let Some(refresh_token) = kept.refresh_token.filter(|_| is_due) else { return Ok((kept.token, in_use)) };
        let app = app(&config)?.set_client_secret(ClientSecret::new(config.client_secret().await?));
        let ask = move || app.exchange_refresh_token(&RefreshToken::new(refresh_token)).request(&send).map_err(refusal);
        let renewed = Credentials::from(blocking(ask).await?);
        team.fleet.store.save_credentials(account, seal(&key, account, &renewed)?).await?;
        Ok((renewed.token, in_use))
    });
    get.await.map_err(Error::internal)?
}

#[cfg(test)]
#[test]
fn credentials_open_only_whole_with_their_key_and_for_their_account() {
    let key = |byte| LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[byte; 32]).unwrap());
    let credentials = Credentials { token: "made-up".into(), refresh_token: None, expires_at: None };
    let sealed = seal(&key(1), Account(7), &credentials).unwrap();
    let open = |byte, account, sealed: &[u8]| unseal(&key(byte), Account(account), sealed.to_vec()).map(|it| it.token);
    assert_eq!(open(1, 7, &sealed).as_deref(), Some("made-up"));
    assert_eq!(
        [open(2, 7, &sealed), open(1, 8, &sealed), open(1, 7, &sealed[..20]), open(1, 7, &[])],
        [const { None }; 4]
    );
    assert_ne!(sealed, seal(&key(1), Account(7), &credentials).unwrap());
}
