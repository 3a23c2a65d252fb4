//! Describes the kind of change that a file has had, which its changed lines alone do not show.

/// A record of `git diff --raw`, such as `:100644 100755 1a2b3c4 5d6e7f8 M`.
pub(super) struct RawChange<'a> {
    modes: [&'a str; 2],
    pub(super) letter: char,
}

const EXECUTABLE: &str = "100755";

impl<'a> RawChange<'a> {
    pub(super) fn parse(record: &'a [u8]) -> Option<Self> {
        let fields: Vec<_> = str::from_utf8(record).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old, new, _, _, status] = fields[..] else { return None };
        Some(Self { modes: [old, new], letter: status.chars().next()? })
    }

    /// `counts` are the lines added and deleted, if they are known. A binary file has neither.
    pub(super) fn summary(&self, counts: Option<[Option<u32>; 2]>, old_path: Option<&str>) -> String {
        let noun = |mode| match (mode, counts) {
            ("120000", _) => "symbolic link",
            ("160000", _) => "submodule",
            (_, Some([None, None])) => "binary file",
            (_, Some([Some(0), Some(0)])) if matches!(self.letter, 'A' | 'D') => "empty file",
            _ => "file",
        };
        let [old, new] = self.modes;
        let words = match (self.letter, old_path) {
            ('D', _) => return format!("deleted {}", noun(old)),
            ('A', _) => format!("new {}", noun(new)),
            ('T', _) => format!("{} replaced by a {}", noun(old), noun(new)),
            (_, Some(old_path)) => format!("{} renamed from {old_path}", noun(new)),
            _ => format!("changed {}", noun(new)),
        };
        match (old == EXECUTABLE, new == EXECUTABLE, self.letter) {
            (false, true, 'A') => words + ", executable",
            (false, true, _) => words + ", now executable",
            (true, false, 'M' | 'R') => words + ", no longer executable",
            _ => words,
        }
    }
}
