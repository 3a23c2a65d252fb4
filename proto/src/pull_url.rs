//! The two ways to name a pull request.

use serde::{Deserialize, Serialize};

use crate::repo_id::without_credentials;
use crate::{Code, Error, Result};

/// `https://HOST/OWNER/NAME/pull/N`, and nothing more.
#[derive(Debug, Clone, Serialize, Deserialize, derive_more::Display)]
#[serde(transparent)]
pub struct PullUrl(String);

impl PullUrl {
    /// Takes the address of any of the pull request's pages.
    pub fn parse(text: &str) -> Option<Self> {
        let url = without_credentials(text.trim());
        let place = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
        let [host, owner, name, "pull", number, ..] = place.split('/').collect::<Vec<_>>()[..] else { return None };
        let is_plain = |part: &&str| {
            !part.is_empty()
                && part.len() <= 255
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let (host, number) = (host.strip_prefix("www.").unwrap_or(host).to_lowercase(), parse_number(number)?);
        let is_valid = [host.as_str(), owner, name].iter().all(is_plain);
        is_valid.then(|| Self(format!("https://{host}/{owner}/{name}/pull/{number}")))
    }
}

/// GitHub ignores the case of owners and repositories.
impl PartialEq for PullUrl {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

/// What `pr-attach --url` says.
#[derive(Debug, PartialEq)]
pub enum PullRef {
    Url(PullUrl),
    /// A bare number, whose repository is not known yet.
    Number(u32),
}

impl PullRef {
    pub fn parse(text: &str) -> Result<Self> {
        let number = parse_number(text.trim().trim_start_matches('#')).map(Self::Number);
        number.or_else(|| PullUrl::parse(text).map(Self::Url)).ok_or_else(|| {
            let message = "--url takes a pull request's number, or its URL: https://github.com/OWNER/NAME/pull/N";
            Error::usage(Code::BadFlag, "pr-attach", message)
        })
    }
}

fn parse_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| *number > 0 && !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_of_a_pull_request_gives_one_url() {
        for page in [
            "https://github.com/acme/app/pull/7/",
            "http://www.github.com/acme/app/pull/7/files?w=1",
            "https://me:secret@GitHub.com/acme/app/pull/07#issuecomment-1",
        ] {
            assert_eq!(PullUrl::parse(page).unwrap().to_string(), "https://github.com/acme/app/pull/7", "{page}");
        }
        assert_eq!(PullRef::parse("#7").unwrap(), PullRef::Number(7));
        for other in
            ["0", "-7", "99999999999", "https://github.com/acme/app/issues/7", "https://github.com//app/pull/7"]
        {
            assert_eq!(PullRef::parse(other).unwrap_err().code(), Code::BadFlag, "{other}");
        }
    }
}
