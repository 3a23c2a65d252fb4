//! Fetches one page, within limits of time and size, if robots.txt allows and its address is public. Blocks.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8};
use http::{Response, Uri, header};
use rove_proto::VERSION;
use rove_proto::pb::PageStatus;
use rove_proto::research::is_of_the_web;
use rove_runtime::https;
use texting_robots::Robot;
use ureq::config::Config;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

use crate::tasks::sandbox::allowlist::Allowlist;

/// Rove's name in a robots.txt.
const ROBOT: &str = "Rove";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
pub(super) const MAX_PAGE_BYTES: usize = 5 << 20;
/// The least that RFC 9309 asks for.
const MAX_ROBOTS_BYTES: usize = 500 << 10;
const NOT_TEXT: [&str; 6] = ["image/", "audio/", "video/", "font/", "application/pdf", "application/zip"];

pub(super) struct PageBody {
    pub text: String,
    pub is_html: bool,
    pub is_cut: bool,
    pub http_status: u32,
}

/// Whether the text is binary data, or not in the encoding that its server named. A few stray bytes are allowed.
pub(super) fn is_garbled(text: &str) -> bool {
    let odd = text.matches(['\0', char::REPLACEMENT_CHARACTER]).count();
    odd > 2 && odd * 100 > text.len()
}

/// Why there is no text. The reason quotes nothing that the server sent.
pub(super) struct NoPage {
    pub status: PageStatus,
    pub reason: String,
    pub http_status: Option<u32>,
}

impl NoPage {
    pub(super) fn blocked(reason: &str) -> Self {
        Self { status: PageStatus::Blocked, reason: reason.into(), http_status: None }
    }

    pub(super) fn unknown(reason: &str) -> Self {
        Self { status: PageStatus::Unknown, ..Self::blocked(reason) }
    }
}

impl From<ureq::Error> for NoPage {
    fn from(cause: ureq::Error) -> Self {
        match cause {
            ureq::Error::Other(cause) if cause.is::<PrivateAddress>() => {
                Self::blocked("the host has a private address")
            }
            ureq::Error::Timeout(_) => Self::unknown(&format!("it did not answer in {} s", TIMEOUT.as_secs())),
            ureq::Error::Io(cause) => Self::unknown(&format!("the connection failed: {}", cause.kind())),
            ureq::Error::HostNotFound => Self::unknown("the host was not found"),
            _ => Self::unknown("its answer cannot be read"),
        }
    }
}

#[derive(Debug, derive_more::Display)]
#[display("a private address")]
struct PrivateAddress;

impl std::error::Error for PrivateAddress {}

/// Resolves only allowed hosts. The connection uses these addresses, so a second lookup cannot return others.
#[derive(Debug)]
struct AllowlistResolver(Allowlist);

impl Resolver for AllowlistResolver {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout).map_err(|cause| match cause {
            ureq::Error::Io(_) => ureq::Error::HostNotFound,
            other => other,
        })?;
        let access = self.0.judge(uri.host().unwrap_or_default(), addresses.first().map_or(0, |it| it.port()));
        if access.admits(&addresses) { Ok(addresses) } else { Err(ureq::Error::Other(Box::new(PrivateAddress))) }
    }
}

struct Fetcher {
    allowlist: Allowlist,
    deadline: Instant,
}

/// Updates `url` to where the redirects led.
pub(super) fn get(url: &mut Url, allowlist: Allowlist) -> Result<PageBody, NoPage> {
    let fetcher = Fetcher { allowlist, deadline: Instant::now() + TIMEOUT };
    let response = fetcher.follow(url, &|url| fetcher.consult_robots(url))?;
    let http_status = response.status().as_u16().into();
    let kind = response.body().mime_type().unwrap_or_default().to_lowercase();
    let failure = |failure: NoPage| NoPage { http_status: Some(http_status), ..failure };
    if response.headers().get("cf-mitigated").is_some_and(|how| how == "challenge") {
        return Err(failure(NoPage::blocked("the site challenges bots")));
    }
    if !response.status().is_success() {
        let reason = format!("the server answered {http_status}");
        return Err(NoPage { status: PageStatus::HttpError, reason, http_status: Some(http_status) });
    }
    if NOT_TEXT.iter().any(|start| kind.starts_with(start)) {
        return Err(failure(NoPage::unknown("it is not text")));
    }
    let (text, is_cut) = read(response, MAX_PAGE_BYTES).map_err(failure)?;
    Ok(PageBody { text, is_html: kind.contains("html"), is_cut, http_status })
}

/// Returns the text, and whether it was cut at `max_bytes`.
fn read(response: Response<ureq::Body>, max_bytes: usize) -> Result<(String, bool), NoPage> {
    let label = response.body().charset().unwrap_or_default().trim_matches('"');
    let encoding = Encoding::for_label(label.as_bytes()).unwrap_or(UTF_8);
    let mut bytes = Vec::new();
    let read: io::Result<_> = response.into_body().into_reader().take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    let is_cut = read.map_err(ureq::Error::from)? > max_bytes;
    Ok((encoding.decode(&bytes).0.into_owned(), is_cut))
}

impl Fetcher {
    /// `admit` is asked before each request.
    fn follow(
        &self,
        url: &mut Url,
        admit: &dyn Fn(&Url) -> Result<(), NoPage>,
    ) -> Result<Response<ureq::Body>, NoPage> {
        for _ in 0..=MAX_REDIRECTS {
            admit(url)?;
            let config = https::direct(self.deadline.saturating_duration_since(Instant::now()));
            let agent =
                ureq::Agent::with_parts(config, DefaultConnector::new(), AllowlistResolver(self.allowlist.clone()));
            let request =
                agent.get(&url[..url::Position::AfterQuery]).header("user-agent", format!("{ROBOT}/{VERSION}"));
            let response = request.header("accept", "text/markdown, text/html, text/*, */*;q=0.1").call()?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            match location {
                Some(location) => *url = redirect(url, &String::from_utf8_lossy(location.as_bytes()))?,
                None => return Ok(response),
            }
        }
        Err(NoPage::unknown(&format!("it redirects over {MAX_REDIRECTS} times")))
    }

    /// Follows RFC 9309: a missing file allows everything, and a server error allows nothing.
    fn consult_robots(&self, page: &Url) -> Result<(), NoPage> {
        let mut file = page.join("/robots.txt").map_err(|_| NoPage::unknown("it has no host"))?;
        let response = self.follow(&mut file, &|_| Ok(()))?;
        let rules = match response.status().as_u16() {
            200..300 => read(response, MAX_ROBOTS_BYTES)?.0,
            429 | 500.. => return Err(NoPage::blocked("the site's robots.txt cannot be read")),
            _ => return Ok(()),
        };
        match Robot::new(ROBOT, rules.as_bytes()).is_ok_and(|robot| robot.allowed(page.as_str())) {
            true => Ok(()),
            false => Err(NoPage::blocked("the site's robots.txt disallows it")),
        }
    }
}

fn redirect(from: &Url, location: &str) -> Result<Url, NoPage> {
    match from.join(location).ok().filter(is_of_the_web) {
        Some(to) if from.scheme() == "https" && to.scheme() == "http" => {
            Err(NoPage::blocked("it redirects to plain http"))
        }
        to => to.ok_or_else(|| NoPage::blocked("it redirects to something that is no web page")),
    }
}

#[cfg(test)]
#[test]
fn a_redirect_stays_on_the_web_and_keeps_its_encryption() {
    let from = Url::parse("https://example.com/a/b").unwrap();
    assert_eq!(redirect(&from, "../é").ok().unwrap().as_str(), "https://example.com/%C3%A9");
    for location in ["http://example.com", "file:///etc/passwd", "https://me:secret@example.com", "https://"] {
        assert_eq!(
            redirect(&from, location).err().map(|failure| failure.status),
            Some(PageStatus::Blocked),
            "{location}"
        );
    }
}
