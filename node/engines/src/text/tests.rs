use proptest::prelude::*;

use super::*;
use crate::Protocol;

const PIECES: &[&str] = &[
    "!",
    "/",
    "@",
    "$",
    "\\",
    "`",
    "\"",
    "clear",
    "exit",
    "ex",
    "it",
    ":q",
    "a/b",
    "~/.ssh/config",
    "p.png",
    "é",
    "。",
    " ",
    "\t",
    "\n",
    "\r",
    "\u{a0}",
    "\u{3000}",
    "\u{2028}",
    "\u{85}",
    "\0",
    "\x03",
    "\x7f",
    "\x1b",
    "[",
    "\x1b[0m",
    "\x1b[201~",
    "\x1b]0;x\x07",
    "\u{9b}",
    "\u{feff}",
    "\u{200b}",
    "\u{200d}",
    "\u{ad}",
    "\u{3164}",
    "\u{fe0f}",
    "\u{e0041}",
];
/// The characters that an engine has been seen to drop, or could drop.
const IGNORED: [char; 7] = ['\u{feff}', '\u{200b}', '\u{200d}', '\u{ad}', '\u{3164}', '\u{fe0f}', '\u{e0041}'];

fn pasted(protocol: Protocol, author: Author, text: &str) -> String {
    protocol.prompt_text(&[(author, text.to_owned())], PromptRoute::Paste)
}

/// What the engine does with this text besides reading it, as measured on each engine. It is written independently of
/// the escaping code.
fn misreading(protocol: Protocol, text: &str, route: PromptRoute, author: Author) -> Option<&'static str> {
    use Protocol::*;
    let trimmed = text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    let for_shell = if matches!(protocol, Copilot | Pi | Untested(_)) { trimmed } else { text };
    let for_slash = if protocol == Codex { text } else { trimmed };
    let name = for_slash.strip_prefix('/').and_then(|rest| rest.split([' ', '\t', '\n', '\u{a0}', '\u{feff}']).next());
    let attaches = text.match_indices('@').any(|(at, _)| {
        let previous = text[..at].chars().next_back().unwrap_or(' ');
        let is_mention = match protocol {
            Claude => previous.is_whitespace() || "\u{feff}。".contains(previous),
            Gemini => previous != '\\',
            Copilot | Untested(_) => !previous.is_ascii_alphanumeric(),
            _ => false,
        };
        // A backtick that quotes an image names no file.
        is_mention && text[at + 1..].starts_with(|next: char| !next.is_whitespace() && next != '`')
    });
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let faults = [
        (text.contains(|it: char| it.is_control() && !"\n\t".contains(it)), "presses a key"),
        (for_shell.starts_with('!'), "runs a shell command"),
        (name.is_some_and(|name| !name.contains('/')), "runs a slash command"),
        (protocol != Codex && ["exit", ":q", ":q!"].contains(&trimmed), "quits"),
        (author == Author::Other && attaches, "attaches a file"),
        (
            route == PromptRoute::Paste && (last_word.ends_with('\\') || last_word.starts_with(['@', '$'])),
            "takes the Enter",
        ),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_is_misread_whatever_an_engine_trims_or_ignores(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 1..7),
        author in prop::sample::select(&[Author::Person, Author::Other][..]),
        route in prop::sample::select(&[PromptRoute::Argument, PromptRoute::Paste][..]),
    ) {
        let text = pieces.concat();
        for protocol in Protocol::named().take(8) {
            let given = protocol.prompt_text(&[(author, text.clone())], route);
            for seen in [given.clone(), given.replace(IGNORED, "")] {
                let fault = misreading(protocol, &seen, route, author);
                prop_assert_eq!(fault, None, "{:?} gets {:?}", protocol, given);
            }
            let letters = |text: &str| text.chars().filter(|it| it.is_alphanumeric()).collect::<String>();
            prop_assert_eq!(letters(&given), letters(&clean(&text)));
        }
    }
}

#[test]
fn an_escape_sequence_goes_whole_and_a_stray_escape_alone() {
    for (text, cleaned) in [
        ("\x1b[1;32mok\x1b(B\x1b[m done\x1b[K\r\n", "ok done\n"),
        ("\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x07 \u{9b}31mred", "link red"),
        ("\x1b!touch \x1b]never ended\nnext", "!touch ]never ended\nnext"),
        ("\u{feff} \u{200b}a\tb 👩\u{200d}💻 ❤\u{fe0f}", " a\tb 👩\u{200d}💻 ❤\u{fe0f}"),
    ] {
        assert_eq!(clean(text), cleaned);
    }
}

#[test]
fn only_what_a_composer_would_misread_is_changed() {
    for (protocol, text, given) in [
        (Protocol::Claude, "mail a@b, then stop!\n", "mail a@b, then stop!"),
        (Protocol::Claude, "\x1b!ls", " !ls"),
        (Protocol::Claude, "/clear", "\\/clear"),
        (Protocol::Claude, "/a/b is missing", " /a/b is missing"),
        (Protocol::Claude, "Delete:\n/a/p.PNG \nthanks", "Delete:\n`/a/p.PNG` \nthanks"),
        (Protocol::Claude, "see /a.png /b.gif", "see `/a.png` `/b.gif`"),
        (Protocol::Claude, "a.png is too large", "a.png is too large"),
        (Protocol::Codex, "/clear", " /clear"),
        (Protocol::Gemini, "/no/such/file", "\\\\/no/such/file"),
        (Protocol::Gemini, "see @dir\\", "see @dir\\  "),
        (Protocol::Pi, "\n !ls", "\\\n !ls"),
        (Protocol::Generic, "!ls @me", "!ls @me"),
    ] {
        assert_eq!(pasted(protocol, Author::Person, text), given);
    }
}

#[test]
fn only_a_persons_paragraph_keeps_its_mentions() {
    let paragraphs = [(Author::Other, "@a, me@b".to_owned()), (Author::Person, "see @c now".to_owned())];
    for (protocol, start) in [
        (Protocol::Claude, "\\@a, me@b"),
        (Protocol::Gemini, "\\@a, me\\@b"),
        (Protocol::Copilot, "@ a, me@b"),
        (Protocol::Codex, "@a, me@b"),
    ] {
        assert_eq!(protocol.prompt_text(&paragraphs, PromptRoute::Paste), format!("{start}\n\nsee @c now"));
    }
}
