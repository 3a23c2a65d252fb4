//! Searches the web through a SearXNG server or Brave's API.

use std::net::IpAddr;

use rove_proto::research::is_of_the_web;
use rove_runtime::https;
use rove_runtime::settings::SearchProvider;
use url::{Host, Url};

use crate::features::prelude::*;
use crate::tasks::sandbox::allowlist::is_public;
use crate::tasks::sandbox::provider;

const BRAVE: &str = "https://api.search.brave.com";
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: u64 = 4 << 20;
const MAX_TITLE_CHARS: usize = 300;
const MAX_DESCRIPTION_CHARS: usize = 1_000;
const LOCAL_DOMAINS: [&str; 5] = [".localhost", ".local", ".internal", ".lan", ".home.arpa"];

pub(super) struct SearchHit {
    pub url: String,
    pub title: String,
    pub description: String,
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(Code::WebUnavailable, format!("cannot search: {why}"))
}

pub(super) async fn ask(core: &Core, settings: &Settings, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
    let engine = settings.get(settings::SEARCH_PROVIDER)?.unwrap_or(SearchProvider::Searxng);
    let base = settings.get(settings::SEARCH_URL)?;
    let agent = https::direct(TIMEOUT).new_agent();
    let bad_settings = |why: &str| Error::new(Code::BadSettings, why);
    let under = |base: Url, path| format!("{}/{path}", base.as_str().trim_end_matches('/'));
    let (request, list, description) = match engine {
        SearchProvider::Searxng => {
            let base = base.and_then(|base| Url::parse(&base).ok());
            let base =
                base.ok_or_else(|| bad_settings("the setting web.searchUrl has to be the address of a SearXNG"))?;
            (agent.get(under(base, "search")).query("format", "json"), "/results", "content")
        }
        SearchProvider::Brave => {
            let base = https::private_url(base.as_deref().unwrap_or(BRAVE));
            let base =
                base.ok_or_else(|| bad_settings("web.searchUrl has to be an https URL, or an http one on loopback"))?;
            let key = provider::key(core, settings, settings::SEARCH_KEY_FILE, settings::SEARCH_KEY_ENV).await?;
            let key =
                key.map_err(|why| unavailable(format!("Brave needs a key in web.keyFile or web.keyEnv, and {why}")))?;
            let request = agent.get(under(base, "res/v1/web/search")).header("x-subscription-token", key);
            let request = request.query("count", limit.to_string()).query("text_decorations", "false");
            (request, "/web/results", "description")
        }
    };
    let request = request.header("accept", "application/json").query("q", query);
    let reply: Value = blocking(move || {
        let mut response = request.call().map_err(unavailable)?;
        match response.status().as_u16() {
            200 => {}
            403 if engine == SearchProvider::Searxng => {
                return Err(unavailable("the SearXNG needs `json` in its search.formats"));
            }
            status => return Err(unavailable(format!("the provider answered {status}"))),
        }
        let reply = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(unavailable)?;
        serde_json::from_slice(&reply).map_err(|_| unavailable("the provider's answer is not JSON"))
    })
    .await?;
    let results = match reply.pointer(list).and_then(Value::as_array) {
        Some(results) if !results.is_empty() => results,
        // An empty list would wrongly say that nothing was found.
        _ if reply["unresponsive_engines"].get(0).is_some() => return Err(unavailable("the SearXNG's engines failed")),
        None if reply["type"] != "search" => return Err(unavailable("the provider's answer has no results")),
        _ => return Ok(Vec::new()),
    };
    let hit = |result: &Value| {
        let text = |key, most| result[key].as_str().unwrap_or_default().chars().take(most).collect();
        let url = Url::parse(result["url"].as_str()?).ok().filter(looks_public)?.into();
        Some(SearchHit {
            url,
            title: text("title", MAX_TITLE_CHARS),
            description: text(description, MAX_DESCRIPTION_CHARS),
        })
    };
    Ok(results.iter().filter_map(hit).take(limit).collect())
}

/// Judges by the URL's text alone. The name is looked up only if the page is fetched.
fn looks_public(url: &Url) -> bool {
    is_of_the_web(url)
        && url.host().is_some_and(|host| match host {
            Host::Ipv4(address) => is_public(IpAddr::V4(address)),
            Host::Ipv6(address) => is_public(IpAddr::V6(address)),
            Host::Domain(name) => {
                let name = name.trim_end_matches('.');
                name.contains('.') && !LOCAL_DOMAINS.iter().any(|local| name.ends_with(local))
            }
        })
}

#[cfg(test)]
#[test]
fn results_that_point_inwards_are_told_by_any_spelling() {
    let looks_public = |url| looks_public(&Url::parse(url).unwrap());
    assert!(["https://example.com/a", "http://93.184.216.34:8080"].into_iter().all(looks_public));
    for url in [
        "http://2130706433",
        "http://0x7f.1",
        "http://[::ffff:10.0.0.1]",
        "http://LOCALHOST.",
        "http://wiki",
        "http://db.internal",
        "https://me@example.com",
        "file:///etc/passwd",
    ] {
        assert!(!looks_public(url), "{url}");
    }
}
