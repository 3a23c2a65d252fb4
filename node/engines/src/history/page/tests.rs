use std::io::Write;
use std::time::{Duration, Instant};
use std::{fs, thread};

use proptest::prelude::*;
use serde_json::json;
use tempfile::NamedTempFile;

use super::*;
use crate::history::count::COUNTED_AT_ONCE;

static SAYINGS: Format = Format {
    needles: &["say"],
    message: |record| message::new(pb::Role::User, record, message::text(record["say"].as_str()?)),
};

/// A transcript whose messages start with their own index.
struct Fixture {
    file: NamedTempFile,
    histories: Histories,
    said: u64,
}

impl Fixture {
    fn holding(text: &str) -> Self {
        let mut fixture = Self { file: NamedTempFile::new().unwrap(), histories: Histories::default(), said: 0 };
        fixture.write(text);
        fixture
    }

    fn write(&mut self, text: &str) {
        self.file.write_all(text.as_bytes()).unwrap();
    }

    fn say(&mut self, padding: usize, newline: &str) {
        self.write(&format!("{{\"say\":\"{} {}\"}}{newline}", self.said, "é".repeat(padding)));
        self.said += 1;
    }

    fn append(&mut self, entry: &Entry, newline: &str) {
        match entry {
            Entry::Message(padding) => self.say(*padding, newline),
            Entry::Other(line) => self.write(&format!("{line}{newline}")),
        }
    }

    fn try_page(&self, from: Position, limit: usize) -> Result<Page, PageError> {
        self.histories.page(self.file.path(), &SAYINGS, from, limit)
    }

    fn page(&self, from: Position, limit: usize) -> Page {
        self.try_page(from, limit).unwrap()
    }

    /// A page, after checking all that it says about itself.
    fn checked_page(&self, from: Position, limit: usize) -> Page {
        let page = self.page(from, limit);
        let first = page.first_index.unwrap();
        assert_eq!(indexes(&page), Vec::from_iter(first..first + page.messages.len() as u64));
        assert_eq!(page.total, Some(self.said));
        assert_eq!(page.older.is_some(), first > 0);
        assert!(page.messages.len() <= limit - usize::from(page.limited));
        assert!(page.messages.iter().map(message::json_size).sum::<usize>() <= MAX_PAGE_BYTES);
        page
    }
}

fn indexes(page: &Page) -> Vec<u64> {
    page.messages.iter().map(|message| message.blocks[0].text().split(' ').next().unwrap().parse().unwrap()).collect()
}

#[derive(Debug, Clone)]
enum Entry {
    Message(usize),
    Other(&'static str),
}

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    let others = ["", "{\"note\":\"say nothing\"}", "{\"say\":\"cut", "[\"say\"]"];
    let entry = prop_oneof![
        8 => (0..40usize).prop_map(Entry::Message),
        3 => (10_000..20_000usize).prop_map(Entry::Message),
        1 => (65_500..65_560usize).prop_map(Entry::Message),
        6 => prop::sample::select(others.to_vec()).prop_map(Entry::Other),
    ];
    prop::collection::vec(entry, 0..30)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn any_walk_sees_each_message_once(
        earlier in entries(),
        later in entries(),
        limits in prop::collection::vec(1..20usize, 1..4),
        from_windows: bool,
    ) {
        let (bom, newline) = if from_windows { ("\u{feff}", "\r\n") } else { ("", "\n") };
        let mut limits = limits.into_iter().cycle();
        let mut limit = || limits.next().unwrap();
        let mut fixture = Fixture::holding(&format!("{bom}{{}}{newline}"));
        earlier.iter().for_each(|entry| fixture.append(entry, newline));
        let newest = fixture.checked_page(Position::Newest, limit());
        later.iter().for_each(|entry| fixture.append(entry, newline));

        let (mut seen, mut older, mut next) = (indexes(&newest), newest.older, newest.next);
        while let Some(offset) = older {
            let page = fixture.checked_page(Position::Before(offset), limit());
            prop_assert_eq!(indexes(&fixture.page(Position::After(page.next), 1)).pop(), seen.first().copied());
            seen.splice(..0, indexes(&page));
            older = page.older;
        }
        loop {
            let page = fixture.checked_page(Position::After(next), limit());
            if page.messages.is_empty() {
                break;
            }
            seen.extend(indexes(&page));
            next = page.next;
        }
        prop_assert_eq!(seen, Vec::from_iter(0..fixture.said));
    }
}

#[test]
fn a_torn_line_waits_for_the_next_read() {
    let mut fixture = Fixture::holding("\u{feff}{\"say\":\"0\"}\r\n{\"say\":");
    let page = fixture.page(Position::Newest, 9);
    assert_eq!((indexes(&page), page.total), (vec![0], Some(1)));
    fixture.write("\"1\"}\n");
    assert_eq!(indexes(&fixture.page(Position::After(page.next), 9)), [1]);
}

#[test]
fn size_counts_escapes_and_always_leaves_one_message() {
    let line = format!("{}\n", json!({"say": "\u{1}".repeat(16_000)}));
    let page = Fixture::holding(&line.repeat(2)).page(Position::Newest, 9);
    assert_eq!((page.messages.len(), page.limited), (1, true));
}

#[test]
fn only_a_file_without_any_record_is_unreadable() {
    for text in ["not json\n", "not json", "12\n{broken\n{\"say\""] {
        assert!(
            matches!(Fixture::holding(text).try_page(Position::Newest, 9), Err(PageError::Unreadable(_))),
            "{text}"
        );
    }
    for text in ["", "\u{feff}\r\n", "{\"say\":\"half", "not json\n{}\n"] {
        assert_eq!(Fixture::holding(text).page(Position::Newest, 9).total, Some(0), "{text}");
    }
}

#[test]
fn a_stale_offset_or_a_missing_file_is_named() {
    let fixture = Fixture::holding("{\"say\":\"0\"}\n{");
    for from in [Position::After(3), Position::Before(13), Position::After(u64::MAX)] {
        assert_eq!(fixture.try_page(from, 9), Err(PageError::Moved));
    }
    fs::remove_file(fixture.file.path()).unwrap();
    assert_eq!(fixture.try_page(Position::Newest, 9), Err(PageError::Missing));
}

#[test]
fn a_rewritten_file_is_counted_afresh() {
    let fixture = Fixture::holding("{\"say\":\"0\"}\n");
    assert_eq!(fixture.page(Position::Newest, 9).total, Some(1));
    fs::write(fixture.file.path(), "{\"not\":\"0\"}\n{}\n").unwrap();
    assert_eq!(fixture.page(Position::Newest, 9).total, Some(0));
}

#[test]
fn a_large_file_is_paged_before_it_is_counted() {
    let mut fixture = Fixture::holding("");
    for padding in [0, COUNTED_AT_ONCE as usize / 2, 0] {
        fixture.say(padding, "\n");
    }
    let page = fixture.page(Position::Newest, 2);
    assert_eq!((indexes(&page), page.total, page.first_index), (vec![1, 2], None, None));

    let deadline = Instant::now() + Duration::from_secs(60);
    while fixture.page(Position::Newest, 1).total.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(fixture.checked_page(Position::Newest, 1).first_index, Some(2));
}
