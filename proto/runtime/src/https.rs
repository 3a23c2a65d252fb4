//! The settings of the few web requests that Rove makes itself.

use ureq::config::Config;
use ureq::tls::TlsConfig;
use url::{Host, Url};

use crate::basics::*;

/// A client with no proxy and no redirects, either of which would send a request to a host that its URL does
/// not name.
pub fn direct(timeout: Duration) -> Config {
    #[expect(deprecated, reason = "the other provider has post-quantum key exchange, but is a long C build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        Config::builder().proxy(None).max_redirects(0).http_status_as_error(false).timeout_global(Some(timeout));
    config.tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build()).build()
}

/// Parses a URL that is safe to send a secret to: `https`, or `http` on loopback.
pub fn private_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_loopback).then_some(url)
}

/// Like [`private_url`], for a URL with nothing after its port. The result ends in no slash.
pub fn private_origin(text: &str) -> Option<String> {
    let url = private_url(text)?;
    Some(url.origin().ascii_serialization()).filter(|origin| url.as_str().trim_end_matches('/') == origin)
}
