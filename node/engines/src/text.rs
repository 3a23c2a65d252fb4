//! Makes text safe to give to an engine. Text is cleaned before it is escaped, so that escaping sees what the engine
//! will see.

use std::borrow::Cow;

use regex::Regex;
use rove_runtime::prelude::*;

const QUIT_WORDS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    /// Text given to a verb from outside any task. Only this text may make an engine attach a file.
    Person,
    /// Another task, a routine, a webhook, a check, an issue, or Rove itself.
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PromptRoute {
    Argument,
    Paste,
}

/// The input that an engine's composer treats specially, and how to escape it.
pub(crate) struct Syntax {
    /// Goes before a leading `!`, which runs a shell command.
    pub(super) before_shell: Escape,
    /// Goes before a leading `/word`. An engine that ignores a leading space also quits on a word such as `exit`.
    pub(super) before_slash: Escape,
    /// The engine treats a pasted line of paths as dropped files, and attaches them.
    pub(super) drops_paths: bool,
    pub(super) mentions: Mentions,
    pub(super) images: Images,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    Space,
    /// For an engine that ignores leading spaces.
    Backslash,
}

/// Where an `@path` attaches that file.
#[derive(Clone, Copy)]
pub(super) enum Mentions {
    Nowhere,
    /// A backslash before the `@` escapes it.
    AtStartOfWord,
    /// Even inside a word. A backslash before the `@` escapes it.
    Anywhere,
    /// Anywhere but after a letter or a digit. Only a space after the `@` escapes it.
    AfterAnySign,
}

/// Where a pasted path of an image is taken for a dropped file, and replaced by the picture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Images {
    Nowhere,
    OnALoneLine,
    OnAnyLine,
}

/// Joins the paragraphs, with each escaped as far as its author calls for.
pub(crate) fn escape_prompt(syntax: Option<&Syntax>, paragraphs: &[(Author, String)], route: PromptRoute) -> String {
    let safe = |(author, text): &(Author, String)| match (syntax, author) {
        (Some(syntax), Author::Other) => syntax.mentions.escape(&clean(text)),
        _ => clean(text),
    };
    let mut text = paragraphs.iter().map(safe).collect::<Vec<_>>().join("\n\n");
    if route == PromptRoute::Paste {
        text.truncate(text.trim_end_matches('\n').len());
    }
    match syntax {
        Some(syntax) => syntax.escape(text, route),
        None => text,
    }
}

/// Drops escape sequences, control characters other than newline and tab, and invisible characters at the start.
pub fn clean(text: &str) -> String {
    // An ESC that begins none of these sequences is dropped alone, so that the next word keeps its first letter.
    static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| {
        let control = r"(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]";
        let string = r"\x1b[\]PX^_][^\x07\x1b\n]*(\x07|\x1b\\)";
        let short = r"\x1b([()*+][0-9A-Z]|[78=>M])";
        Regex::new(&[control, string, short].join("|")).expect("the pattern is valid")
    });
    let plain = if text.contains(['\x1b', '\u{9b}']) { SEQUENCE.replace_all(text, "") } else { Cow::from(text) };
    let mut text = plain.replace("\r\n", "\n").replace('\r', "\n");
    let mut has_begun = false;
    text.retain(|character| {
        let is_written_by_rove = match character {
            '\n' | '\t' => true,
            _ => !character.is_control() && (has_begun || !is_invisible(character)),
        };
        has_begun |= is_written_by_rove && !character.is_whitespace();
        is_written_by_rove
    });
    text
}

/// Unicode's format and default-ignorable characters, and the blank braille cell. An engine may drop any of them.
fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f
            | 0x600..=0x605
            | 0x61c
            | 0x6dd
            | 0x70f
            | 0x890..=0x891
            | 0x8e2
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x202a..=0x202e
            | 0x2060..=0x206f
            | 0x2800
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff0..=0xfffb
            | 0x110bd
            | 0x110cd
            | 0x13430..=0x1343f
            | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

fn visible(text: &str) -> String {
    text.chars().filter(|character| !is_invisible(*character)).collect()
}

impl Syntax {
    /// What most engines do.
    pub(super) const COMMON: Self = Self {
        before_shell: Escape::Space,
        before_slash: Escape::Backslash,
        drops_paths: false,
        mentions: Mentions::Nowhere,
        images: Images::OnAnyLine,
    };

    fn escape(&self, text: String, route: PromptRoute) -> String {
        let is_one_line = !text.trim().contains('\n');
        let drops_images = self.images == Images::OnAnyLine || self.images == Images::OnALoneLine && is_one_line;
        let mut text = if route == PromptRoute::Paste && drops_images { quote_image_paths(&text) } else { text };

        let start = text.trim_start();
        let may_be_path = start.trim_start_matches(['"', '\'', '\\', ' ']).starts_with(['/', '~', '.']);
        if self.drops_paths && route == PromptRoute::Paste && is_one_line && may_be_path {
            // The engine reads the line as a shell would, which leaves one of the two backslashes.
            text.insert_str(0, "\\\\");
        }
        let start = text.trim_start();
        let is_quit_word = || QUIT_WORDS.iter().any(|word| visible(start).trim_end().eq_ignore_ascii_case(word));
        let escape = match start.chars().next() {
            Some('!') => Some(self.before_shell),
            Some('/') if !begins_with_path(start) => Some(self.before_slash),
            Some('/') => Some(Escape::Space),
            _ => (self.before_slash == Escape::Backslash && is_quit_word()).then_some(Escape::Backslash),
        };
        match escape {
            Some(Escape::Backslash) => text.insert(0, '\\'),
            Some(Escape::Space) if !text.starts_with(' ') => text.insert(0, ' '),
            _ => {}
        }
        // After a backslash, the first space is a part of the word.
        while route == PromptRoute::Paste && swallows_enter(&text) {
            text.push(' ');
        }
        text
    }
}

/// No slash command has a second slash in its name.
fn begins_with_path(text: &str) -> bool {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    text.strip_prefix('/').is_some_and(|rest| rest.trim_start_matches(is_in_name).starts_with('/'))
}

/// Whether Enter would complete the last word or break the line, instead of submitting the text.
fn swallows_enter(text: &str) -> bool {
    let last_line = visible(text.rsplit('\n').next().unwrap_or_default());
    let joined = last_line.replace("\\ ", "_");
    let last_word = joined.rsplit(' ').next().unwrap_or_default();
    last_word.ends_with('\\') || last_word.contains(['@', '$', '#'])
}

impl Mentions {
    fn escape(self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        let mut characters = text.chars().peekable();
        let mut previous = ' ';
        while let Some(character) = characters.next() {
            let is_mention = character == '@' && characters.peek().is_some_and(|next| !matches!(next, ' ' | '\n'));
            match self {
                Self::AtStartOfWord if is_mention && !previous.is_ascii_graphic() => escaped.push_str("\\@"),
                Self::Anywhere if is_mention && previous != '\\' => escaped.push_str("\\@"),
                Self::AfterAnySign if is_mention && !previous.is_ascii_alphanumeric() => escaped.push_str("@ "),
                _ => escaped.push(character),
            }
            previous = character;
        }
        escaped
    }
}

/// Puts image paths in backticks, so that the engine does not replace them with the pictures.
fn quote_image_paths(text: &str) -> String {
    let is_image = |path: &str| {
        let extension = path.rsplit_once('.').map(|(_, end)| visible(end).to_lowercase());
        extension.is_some_and(|end| IMAGE_EXTENSIONS.contains(&end.trim_end().trim_end_matches(['"', '\''])))
    };
    let quote = |piece: &str| match is_image(piece) {
        true => {
            let (path, gap) = piece.split_at(piece.trim_end().len());
            let (before, name) = path.split_at(path.rfind([' ', '\t']).map_or(0, |space| space + 1));
            format!("{before}`{name}`{gap}")
        }
        false => piece.to_owned(),
    };
    // Dropped files come a line each, or with a space between one path and the next.
    let line = |line: &str| line.split(" /").map(quote).collect::<Vec<_>>().join(" /").replace(" /`", " `/");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Keeps a prompt among the arguments from passing for an option, a file to attach or a subcommand.
pub(super) fn pad_argument(text: &str) -> String {
    let before = if text.starts_with(['-', '@']) { " " } else { "" };
    let after = if text.contains(char::is_whitespace) { "" } else { " " };
    format!("{before}{text}{after}")
}

#[cfg(test)]
mod tests;
