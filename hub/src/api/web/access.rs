//! Checks the origin and the token of a WebSocket request.

use axum::http::uri::Authority;

use super::role::Role;
use crate::api::prelude::*;

pub(crate) fn check(
    tokens: &[(String, Role)],
    uri: &Uri,
    headers: &HeaderMap,
) -> Result<Role, (StatusCode, &'static str)> {
    let texts = |name| headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or_default());
    let is_own = |origin: &str| {
        let page = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        page.zip(texts(header::HOST).next()).is_some_and(|(page, host)| page.eq_ignore_ascii_case(host))
    };
    if !texts(header::ORIGIN).all(is_own) {
        return Err((StatusCode::FORBIDDEN, "a page of another origin may not use the bridge"));
    }
    if uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("token="))) {
        return Err((StatusCode::UNAUTHORIZED, "a token in the address would end up in logs; send it in a header"));
    }
    let bearers = texts(header::AUTHORIZATION).filter_map(|value| value.split_once(' '));
    let bearers = bearers.filter_map(|(scheme, given)| scheme.eq_ignore_ascii_case("bearer").then_some(given));
    let protocols = texts(header::SEC_WEBSOCKET_PROTOCOL).flat_map(|list| list.split(','));
    let mut given = bearers.chain(protocols.filter_map(|protocol| protocol.trim().strip_prefix("rove.bearer.")));
    let role = |given: &str| tokens.iter().find(|(token, _)| given.trim().as_bytes().ct_eq(token.as_bytes()).into());
    let found = given.find_map(role).map(|(_, role)| *role);
    found.ok_or((StatusCode::UNAUTHORIZED, "the bridge's token is missing or wrong"))
}

/// Whether the browser is on this machine. A tunnel connects from here too, but under its own name.
pub(crate) fn is_local(peer: SocketAddr, headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    let is_forwarded = ["forwarded", "x-forwarded-for"].iter().any(|name| headers.contains_key(*name));
    let is_own_name = host.is_some_and(|it| ["localhost", "127.0.0.1", "[::1]"].contains(&it.host()));
    peer.ip().to_canonical().is_loopback() && is_own_name && !is_forwarded
}
