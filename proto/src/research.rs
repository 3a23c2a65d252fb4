//! The web verbs' inputs and quotas. A hub counts a parent's calls, and a node its children's.

use url::Url;

use crate::pb::{WebSearchRequest, WebUses};
use crate::{Code, Error, Result, is_blank, is_longer_than};

const MAX_QUERY_CHARS: usize = 400;
const MAX_RESULTS: i32 = 20;
const USUAL_RESULTS: i32 = 10;
const MAX_URL_BYTES: usize = 2_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WebTool {
    Search,
    Fetch,
    Browse,
}

impl WebTool {
    pub const ALL: [Self; 3] = [Self::Search, Self::Fetch, Self::Browse];

    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Fetch => "fetch",
            Self::Browse => "browse",
        }
    }

    pub fn of_verb(verb: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| verb.strip_prefix("web-") == Some(tool.name()))
    }

    pub fn count_in(self, uses: &mut WebUses) -> &mut u32 {
        match self {
            Self::Search => &mut uses.search,
            Self::Fetch => &mut uses.fetch,
            Self::Browse => &mut uses.browse,
        }
    }
}

impl WebSearchRequest {
    /// How many results it asks for, if it can be asked.
    pub fn checked_limit(&self) -> Result<usize> {
        let bad = |why| Err(Error::usage(Code::BadFlag, "web-search", why));
        match self.limit.unwrap_or(USUAL_RESULTS) {
            _ if is_blank(&self.query) || is_longer_than(&self.query, MAX_QUERY_CHARS) => {
                bad(format!("--query is blank, or over {MAX_QUERY_CHARS} characters"))
            }
            limit @ ..=MAX_RESULTS => Ok(limit.unsigned_abs() as usize),
            _ => bad(format!("--limit is over {MAX_RESULTS}")),
        }
    }
}

pub fn is_of_the_web(url: &Url) -> bool {
    let has_credentials = !url.username().is_empty() || url.password().is_some();
    ["http", "https"].contains(&url.scheme()) && !has_credentials && url.as_str().len() <= MAX_URL_BYTES
}

pub fn page_url(text: &str) -> Result<Url> {
    Url::parse(text).ok().filter(is_of_the_web).ok_or_else(|| {
        let message =
            format!("--url takes an http or https address of up to {MAX_URL_BYTES} bytes, with no user in it");
        Error::usage(Code::BadFlag, "web-fetch", message)
    })
}
