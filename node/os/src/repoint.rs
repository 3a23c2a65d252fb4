//! Rewrites paths in one checkout into the same paths in another, anywhere in a text.

use std::cmp::Reverse;

use memchr::memmem;
use rove_runtime::prelude::*;

/// Pairs of a folder and its replacement. If two folders contain a path, the inner one counts.
#[derive(Default)]
pub struct Repointing(Vec<(PathBuf, PathBuf)>);

impl Repointing {
    /// Replaces `from` by `to`. If `from` goes through a link, its real path is replaced too. Blocks.
    pub fn between(from: &Path, to: &Path) -> Self {
        let mut moves = Self::default();
        // The new folder may lie inside the old one.
        for folder in [from, &from.canonicalize().unwrap_or_else(|_| from.to_owned()), to] {
            moves.add(folder, to);
        }
        moves
    }

    pub fn add(&mut self, from: &Path, to: &Path) {
        if from.parent().is_some() && self.0.iter().all(|(known, _)| known != from) {
            self.0.push((from.to_owned(), to.to_owned()));
        }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|(from, _)| path.starts_with(from))
    }

    /// `None` if nothing changes.
    pub fn apply(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut found = Vec::new();
        for (from, to) in &self.0 {
            let from = from.as_os_str().as_bytes();
            let places = memmem::find_iter(text, from).map(|start| (start, start + from.len()));
            found.extend(places.filter(|(start, end)| is_whole(&text[..*start], &text[*end..])).map(|at| (at, to)));
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|((start, end), _)| (*start, Reverse(*end)));
        let (mut changed, mut done) = (Vec::new(), 0);
        for ((start, end), to) in found {
            if start >= done {
                changed.extend([&text[done..start], to.as_os_str().as_bytes()].concat());
                done = end;
            }
        }
        changed.extend(&text[done..]);
        (changed != text).then_some(changed)
    }
}

/// Whether a match between `before` and `after` starts a path and ends at the end of a name. A flag may come first, as
/// in `-I/usr`.
fn is_whole(before: &[u8], after: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_.+@~".contains(byte);
    let word = before.rsplit(|byte| !is_in_name(byte)).next().unwrap_or_default();
    let is_flag = word.starts_with(b"-") && !before[..before.len() - word.len()].ends_with(b"/");
    (word.is_empty() || is_flag) && !after.first().is_some_and(is_in_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move() {
        let mut moves = Repointing::default();
        for (from, to) in [("/src/app", "/src/app/.trees/own"), ("/src/app/.trees/own", "/src/app/.trees/own")] {
            moves.add(from.as_ref(), to.as_ref());
        }
        let moved = |text: &str| moves.apply(text.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap());
        for text in ["@", "#!@/bin/python\n", "/bin:@/bin:@", "x='file://@/db'", "cc -I@/include"] {
            assert_eq!(moved(&text.replace('@', "/src/app")), Some(text.replace('@', "/src/app/.trees/own")));
        }
        for text in ["/src/app2", "/src/app-old/x", "/mnt/src/app", "./src/app", "/-a/src/app", "/src/app/.trees/own/x"]
        {
            assert_eq!(moved(text), None, "{text}");
        }
    }
}
