//! Checks whether a web page can be shown in a frame. An agent chooses the URL, so only public addresses are contacted.

use std::net::SocketAddr;

use crate::tasks::sandbox::allowlist::is_public;
use rove_proto::pb::UrlVerdict;
use rove_runtime::prelude::*;
use ureq::http::{HeaderMap, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(3);
/// The most addresses that ureq can hold.
const MAX_ADDRESSES: usize = 16;

fn verdict(reachable: bool, obstacle: Option<String>) -> UrlVerdict {
    UrlVerdict { reachable, frameable: obstacle.is_none(), reason: obstacle }
}

/// `has_remote_viewer` means that a browser on another machine will show the page.
pub(crate) async fn check(url: &Url, has_remote_viewer: bool) -> UrlVerdict {
    if let Some(known) = without_asking(url, has_remote_viewer) {
        return known;
    }
    let asked = async {
        let addresses = resolve(url).await.map_err(|cause| format!("its host was not found: {cause}"))?;
        if !addresses.iter().all(|address| is_public(address.ip())) {
            return Ok(verdict(true, Some("its address is not a public one, so it was not asked".into())));
        }
        let url = url.clone();
        blocking(move || Ok(head(&url, addresses))).await.map_err(|cause| cause.to_string())?
    };
    let silent = |_| Err(format!("it did not answer in {} s", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, asked).await.unwrap_or_else(silent).unwrap_or_else(|why| verdict(false, Some(why)))
}

fn without_asking(url: &Url, has_remote_viewer: bool) -> Option<UrlVerdict> {
    let is_localhost = match url.host()? {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    match is_localhost {
        true if has_remote_viewer => {
            let reason = Some("a page that is to show it is on another machine, with its own localhost".into());
            Some(UrlVerdict { reachable: false, frameable: true, reason })
        }
        true => Some(verdict(true, None)),
        false => (url.scheme() == "http").then(|| verdict(true, Some("plain http is framed only on localhost".into()))),
    }
}

async fn resolve(url: &Url) -> std::io::Result<Vec<SocketAddr>> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    Ok(tokio::net::lookup_host(format!("{host}:{port}")).await?.take(MAX_ADDRESSES).collect())
}

/// Resolves to the addresses that were checked, since a second lookup might return others.
#[derive(Debug)]
struct CheckedAddresses(Vec<SocketAddr>);

impl Resolver for CheckedAddresses {
    fn resolve(&self, _: &Uri, _: &ureq::config::Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        self.0.iter().for_each(|address| addresses.push(*address));
        Ok(addresses)
    }
}

/// Blocks.
fn head(url: &Url, addresses: Vec<SocketAddr>) -> Result<UrlVerdict, String> {
    let config = rove_runtime::https::direct(TIMEOUT);
    let agent = ureq::Agent::with_parts(config, DefaultConnector::default(), CheckedAddresses(addresses));
    let response = agent.head(url.as_str()).call().map_err(|cause| format!("it could not be reached: {cause}"))?;
    Ok(verdict(true, frame_restriction(response.headers())))
}

fn frame_restriction(headers: &HeaderMap) -> Option<String> {
    let values = |name| headers.get_all(name).into_iter().filter_map(|it| it.to_str().ok()).map(str::to_lowercase);
    let policies = values("content-security-policy").collect::<Vec<_>>().join(";");
    let ancestors: Vec<_> =
        policies.split([';', ',']).filter_map(|it| it.trim().strip_prefix("frame-ancestors")).collect();
    if ancestors.iter().any(|sources| !sources.split_whitespace().any(|source| source == "*")) {
        return Some("its frame-ancestors does not allow this page".into());
    }
    // A browser goes by frame-ancestors alone if there is one.
    let forbids = values("x-frame-options").any(|value| value.contains("deny") || value.contains("sameorigin"));
    (forbids && ancestors.is_empty()).then(|| "its X-Frame-Options forbids a frame".into())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn localhost_and_plain_http_are_judged_without_asking() {
        for (url, is_afar, expected) in [
            ("http://localhost:3000", false, Some((true, true))),
            ("https://app.LOCALHOST", true, Some((false, true))),
            ("http://0x7f.1/", false, Some((true, true))),
            ("http://[::1]:80", true, Some((false, true))),
            ("http://localhost.example", false, Some((true, false))),
            ("https://localhost@example.test", false, None),
        ] {
            let found = without_asking(&url.parse().unwrap(), is_afar);
            assert_eq!(found.map(|it| (it.reachable, it.frameable)), expected, "{url}");
        }
    }

    #[test]
    fn one_head_goes_to_the_checked_address_and_its_headers_decide() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        for (answer, frameable) in [
            ("200 OK", true),
            ("302 Found\r\nLocation: /elsewhere", true),
            ("200 OK\r\nX-Frame-Options: SameOrigin", false),
            ("404 No\r\nContent-Security-Policy: img-src *; frame-ancestors 'self' *.example", false),
            ("200 OK\r\nContent-Security-Policy: frame-ancestors *\r\nX-Frame-Options: DENY", true),
        ] {
            let url = "http://never-resolved.invalid/page#part".parse().unwrap();
            let asked = std::thread::spawn(move || head(&url, vec![address]));
            let (mut stream, _) = server.accept().unwrap();
            let request: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            write!(stream, "HTTP/1.1 {answer}\r\nContent-Length: 0\r\n\r\n").unwrap();
            assert_eq!(
                (request[0].as_str(), asked.join().unwrap().unwrap().frameable),
                ("HEAD /page HTTP/1.1", frameable),
                "{answer}"
            );
        }
    }
}
