//! Splits a backlog's Markdown into sections, and sets their `After:` lines apart.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

use super::refuse;
use crate::{Result, is_blank, is_longer_than};

const MAX_TASKS: usize = 10_000;
const MAX_TITLE_CHARS: usize = 1_000;
const LABEL: &str = "after";
const EMPHASIS: [char; 2] = ['*', '_'];

#[derive(Default)]
pub(super) struct Section<'t> {
    /// As it is written, since `__init__` or `Vec<T>` would not survive being rendered.
    pub title: String,
    pub line: usize,
    /// The number of each `After:` line, and what follows its label.
    pub after: Vec<(usize, &'t str)>,
    /// The number of each line that has only the label, and the next line with any text.
    pub below_bare_labels: Vec<(usize, &'t str)>,
    body: Vec<&'t str>,
}

impl Section<'_> {
    pub(super) fn prompt(&self) -> String {
        let body: Vec<_> = self.body.iter().copied().skip_while(|line| line.trim().is_empty()).collect();
        format!("{}\n\n{}", self.title, body.join("\n")).trim_end().to_owned()
    }
}

/// Where the parts of the Markdown that matter lie, each list in the file's order.
#[derive(Default)]
struct Outline {
    /// The headings that begin or end a section.
    headings: Vec<(HeadingLevel, Range<usize>)>,
    /// Code, quotes and the like, in which a label is only text.
    literal: Vec<Range<usize>>,
}

impl Outline {
    fn of(text: &str) -> Self {
        let (mut outline, mut depth, start) = (Self::default(), 0_usize, front_matter_end(text));
        for (event, range) in Parser::new(&text[start..]).into_offset_iter() {
            let range = range.start + start..range.end + start;
            match &event {
                Event::Start(Tag::Heading { level, .. }) if depth == 0 && *level <= HeadingLevel::H2 => {
                    outline.headings.push((*level, range));
                }
                Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::HtmlBlock)
                | Event::Code(_)
                | Event::InlineHtml(_) => outline.literal.push(range),
                _ => {}
            }
            match event {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        outline
    }
}

/// The `---` that closes front matter would make a heading of it. Further down, two such lines are only rules.
fn front_matter_end(text: &str) -> usize {
    if !text.starts_with("---\n") || text.starts_with("---\n#") {
        return 0;
    }
    match Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter().next() {
        Some((Event::Start(Tag::MetadataBlock(_)), range)) => range.end,
        _ => 0,
    }
}

fn line_at(text: &str, place: usize) -> usize {
    text[..place].matches('\n').count() + 1
}

pub(super) fn line_of_no_task(text: &str) -> Option<usize> {
    let headings = Outline::of(text).headings;
    let starts = headings.iter().map(|(level, range)| (*level == HeadingLevel::H1).then_some(range.end));
    let ends = headings.iter().map(|(_, range)| range.start).chain([text.len()]);
    let mut gaps = [Some(front_matter_end(text))].into_iter().chain(starts).zip(ends);
    let first_word = |start: usize, end| Some(start + text.get(start..end)?.find(char::is_alphanumeric)?);
    gaps.find_map(|(start, end)| first_word(start?, end)).map(|place| line_at(text, place))
}

/// A fence or a comment that is never closed would swallow the tasks below it.
fn refuse_unclosed(text: &str, last_literal: &Range<usize>) -> Result<()> {
    let block = text[last_literal.clone()].trim();
    let last_line = block.lines().last().unwrap_or_default().trim();
    let is_open = match block.chars().next() {
        Some(mark @ ('`' | '~')) => !last_line.chars().all(|it| it == mark),
        _ => block.starts_with("<!--") && !block.contains("-->"),
    };
    if is_open && block.contains("\n## ") && text[last_literal.end..].trim().is_empty() {
        return Err(refuse(
            line_at(text, last_literal.start),
            "this block is never closed, and hides the tasks below it",
        ));
    }
    Ok(())
}

pub(super) fn split(text: &str) -> Result<Vec<Section<'_>>> {
    let Outline { headings, literal } = Outline::of(text);
    literal.last().map(|last| refuse_unclosed(text, last)).transpose()?;
    let (mut headings, mut literal) = (headings.into_iter().peekable(), literal.into_iter().peekable());
    let mut sections: Vec<Section<'_>> = Vec::new();
    // Text before `body_start` is a heading's, or belongs to no task.
    let (mut end, mut body_start) = (0, usize::MAX);
    let (mut bare_label, mut follows_label) = (None, false);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let start = end;
        end += line.len();
        let line = line.strip_suffix('\n').unwrap_or(line);
        while let Some((level, range)) = headings.next_if(|(_, range)| range.start < end) {
            (body_start, bare_label) = (usize::MAX, None);
            if level == HeadingLevel::H2 {
                if sections.len() == MAX_TASKS {
                    return Err(refuse(number, format_args!("there are over {MAX_TASKS} tasks")));
                }
                body_start = range.end;
                sections.push(Section { title: title_of(&text[range], number)?, line: number, ..Section::default() });
            }
        }
        let Some(section) = sections.last_mut().filter(|_| start >= body_start) else { continue };
        let content = without_bullet(line);
        let place = start + line.len() - content.len();
        while literal.next_if(|range| range.end <= place).is_some() {}
        let is_literal = literal.peek().is_some_and(|range| range.start <= place);
        if !content.is_empty() {
            section.below_bare_labels.extend(bare_label.take().filter(|_| !is_literal).map(|label| (label, content)));
        }
        match after_label(content).filter(|_| !is_literal) {
            Some("") => bare_label = Some(number),
            Some(names) => {
                section.after.push((number, names));
                follows_label = true;
                continue;
            }
            None => {}
        }
        // A paragraph that is left out takes one of the blank lines around it along.
        let is_spare = follows_label && line.is_empty() && section.body.last() == Some(&"");
        section.body.extend((!is_spare).then_some(line));
        follows_label = false;
    }
    Ok(sections)
}

/// `heading` is the source of a `##` heading, or of one that is underlined.
fn title_of(heading: &str, line: usize) -> Result<String> {
    let title = match heading.trim().rsplit_once('\n') {
        Some((above, _)) if above.contains('\n') || after_label(above).is_some() => {
            let refusal = refuse(line, "the dashes below this text make a heading of it");
            return Err(refusal.hint("Put a blank line before the dashes."));
        }
        Some((above, _)) => above.trim(),
        None => {
            let rest = heading.trim().trim_start_matches('#');
            // Closing hashes count only after a space, so `C#` keeps its own.
            Some(rest.trim_end_matches('#')).filter(|open| open.ends_with([' ', '\t'])).unwrap_or(rest).trim()
        }
    };
    if is_blank(title) {
        return Err(refuse(line, "the title is empty"));
    }
    if is_longer_than(title, MAX_TITLE_CHARS) {
        return Err(refuse(line, format_args!("the title has over {MAX_TITLE_CHARS} characters")));
    }
    Ok(title.to_owned())
}

fn without_bullet(line: &str) -> &str {
    let line = line.trim_start();
    let unnumbered = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let bullets: &[char] = if unnumbered.len() < line.len() { &['.', ')'] } else { &['-', '+', '*'] };
    unnumbered.strip_prefix(bullets).filter(|rest| rest.starts_with([' ', '\t'])).map_or(line, str::trim_start)
}

/// What follows the label, which may be written `After:`, `**After:**`, `**After**:` or `**After: this**`.
fn after_label(line: &str) -> Option<&str> {
    let plain = line.trim_start_matches(EMPHASIS);
    let emphasis = line.len() - plain.len();
    let (_, rest) = plain.split_at_checked(LABEL.len()).filter(|(word, _)| word.eq_ignore_ascii_case(LABEL))?;
    let is_closing = |marks: &str| marks.chars().all(|mark| EMPHASIS.contains(&mark));
    let closed_at_start = |text| str::split_at_checked(text, emphasis).filter(|(marks, _)| is_closing(marks));
    if let Some((_, rest)) = closed_at_start(rest) {
        return rest.trim_start().strip_prefix(':').map(str::trim);
    }
    let names = rest.trim_start().strip_prefix(':')?.trim_end();
    let closed_at_end = names.split_at_checked(names.len().saturating_sub(emphasis)).filter(|it| is_closing(it.1));
    Some(closed_at_start(names).map(|it| it.1).or(closed_at_end.map(|it| it.0)).unwrap_or(names).trim())
}
