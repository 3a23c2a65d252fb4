//! Repository ids: one name for all the spellings of a remote URL.

use crate::pb::RepoIdentity;

/// Host and path, which are the same over every protocol. A relative path identifies nothing.
pub fn of_url(url: &str) -> Option<String> {
    let url = without_credentials(url.trim()).to_lowercase();
    let without_user = |rest: &str| {
        rest.split_once('@').filter(|(user, _)| !user.contains('/')).map_or(rest, |(_, rest)| rest).to_owned()
    };
    let id = match url.split_once("://") {
        Some(("file", path)) => path.to_owned(),
        Some((_, rest)) => {
            let rest = without_user(rest);
            let (authority, path) = rest.split_once('/').unwrap_or((&rest, ""));
            let port = authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
            format!("{}/{path}", port.map_or(authority, |(host, _)| host))
        }
        None if url.starts_with('/') => url,
        None => {
            let rest = without_user(&url);
            let (host, path) = rest.split_once(':').filter(|(host, _)| !host.contains('/'))?;
            format!("{host}/{}", path.trim_start_matches('/'))
        }
    };
    // The forges' other names for themselves: for the web, and for ssh on port 443.
    let is_forge = |id: &&str| ["github.com/", "gitlab.com/", "bitbucket.org/"].iter().any(|host| id.starts_with(host));
    let id =
        ["www.", "ssh.", "altssh."].iter().find_map(|alias| id.strip_prefix(alias).filter(is_forge)).unwrap_or(&id);
    let id = id.trim_end_matches('/');
    Some(id.strip_suffix(".git").unwrap_or(id).trim_end_matches('/').to_owned()).filter(|id| !id.is_empty())
}

/// A URL without its password, token or query. An ssh user stays, since it is part of the address. Anything that is
/// not a URL is returned as it is.
pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| *scheme != "file" && !scheme.contains('/'))
    else {
        return url.to_owned();
    };
    // Everything up to the last `@` goes, since a password may hold any character.
    let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#']).next().unwrap_or(place);
    match user.split(':').next().filter(|user| scheme.contains("ssh") && !user.is_empty()) {
        Some(user) => format!("{scheme}://{user}@{place}"),
        None => format!("{scheme}://{place}"),
    }
}

/// A program's output, without the credentials of any URL in it.
pub fn scrub_urls(text: &str) -> String {
    let scrub = |word: &str| {
        // What leads up to the scheme may hold a slash, which would hide the URL.
        let start = word.find("://").and_then(|end| word[..end].rfind('/')).map_or(0, |slash| slash + 1);
        let end = word.trim_end().len();
        [&word[..start], &without_credentials(&word[start..end]), &word[end..]].concat()
    };
    text.split_inclusive(char::is_whitespace).map(scrub).collect()
}

/// Reads `owner/name`, `host/owner/name`, `root:SHA` or a remote URL.
pub fn parse(value: &str) -> Option<RepoIdentity> {
    let is_commit = |text: &&str| text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if let Some(root) = value.strip_prefix("root:").filter(is_commit) {
        return Some(RepoIdentity { root: Some(root.to_lowercase()), ..Default::default() });
    }
    let segments: Vec<_> = value.trim_end_matches('/').split('/').collect();
    let url = match segments[..] {
        _ if value.starts_with(['-', '.', '~']) || value.contains(char::is_whitespace) && !value.starts_with('/') => {
            return None;
        }
        [first, ..] if first.is_empty() || first.contains(':') => without_credentials(value),
        [owner, name] => format!("https://github.com/{owner}/{name}"),
        [_, _, _, ..] => format!("https://{value}"),
        _ => return None,
    };
    Some(RepoIdentity { origin: Some(of_url(&url)?), url: Some(without_credentials(&url)), root: None })
}

/// Whether it is two names of GitHub's, which can go into a URL's path as they are.
pub fn is_pair_of_names(text: &str) -> bool {
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..") && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
}

impl RepoIdentity {
    /// The id that replies show as `repoId`.
    pub fn id(&self) -> Option<String> {
        self.origin.clone().or_else(|| Some(format!("root:{}", self.root.as_ref()?)))
    }

    /// Whether a checkout of `other` is one of this repository, and not merely of a fork.
    pub fn matches(&self, other: &Self) -> bool {
        match (&self.origin, &other.origin) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.shares_history_with(other),
        }
    }

    pub fn shares_history_with(&self, other: &Self) -> bool {
        self.root.as_ref().zip(other.root.as_ref()).is_some_and(|(ours, theirs)| theirs.starts_with(ours))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_repo_ids() {
        let samples = ["https://me:pw@GitHub.com:8443/a/b.git?x#y", "git@host:a/b", "root:abcdef12", "/srv/app/.git"];
        let words = ["://", "ssh", "file", "@", ":", "/", ".git", "www.", "github.com/", "root:", "?", "İ", " ", "-"];
        rove_fuzz::check(&samples, &words, |bytes| {
            let text = String::from_utf8_lossy(bytes);
            assert!(of_url(&text).is_none_or(|id| !id.is_empty() && !id.ends_with('/')));
            assert_eq!(scrub_urls(&text).lines().count(), text.lines().count());
            if let Some(identity) = parse(&text) {
                assert!(identity.id().is_some() && identity.matches(&identity));
                assert!(!identity.url().starts_with('-'), "git would take it for an option");
            }
            // Whatever a password holds, none of it is left.
            let url = format!("https://me:{text}@host/a/b");
            assert_eq!(without_credentials(&url), "https://host/a/b");
            assert_eq!(of_url(&url).as_deref(), Some("host/a/b"));
        });
    }

    #[test]
    fn output_keeps_its_words_and_loses_its_credentials() {
        let said = "no Password for 'https://secret@host': é\n a/b=http://me:secret@host/x?secret\nme@host";
        assert_eq!(scrub_urls(said), "no Password for 'https://host': é\n a/b=http://host/x\nme@host");
    }

    #[test]
    fn every_spelling_of_a_remote_gives_one_id_and_no_secret() {
        for url in [
            "https://GitHub.com/Acme/App.git",
            "https://github.com/acme/app/",
            "https://secret@github.com/acme/app",
            "https://me:p@ss/secret@github.com:8443/acme/app.git?token=secret",
            "ssh://git:secret@github.com:2222/acme/app.git/",
            "git@github.com:acme/app.git",
            "github.com:/acme/app",
            "github.com/acme/app",
            "Acme/App",
        ] {
            let identity = parse(url).unwrap();
            assert_eq!(identity.origin(), "github.com/acme/app", "{url}");
            assert!(!identity.url().contains("secret"), "{url}");
        }
        assert_eq!(of_url("file:///srv/app/.git"), of_url("/srv/app"));
        assert_eq!((of_url("../app"), parse("app"), parse("--upload-pack=x/y")), (None, None, None));
    }
}
