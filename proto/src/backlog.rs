//! Reads a backlog: a Markdown file with a `##` section for each task, whose `After:` lines name other tasks.

mod sections;
#[cfg(test)]
mod tests;
mod titles;

use std::collections::HashSet;
use std::fmt::Display;

use unicase::UniCase;
use unicode_normalization::UnicodeNormalization;

use self::sections::Section;
use self::titles::Titles;
use crate::{Code, Error, Result, user_text};

/// A longer cycle is named by its start.
const MAX_NAMED_IN_CYCLE: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BacklogTask {
    pub title: String,
    pub prompt: String,
    /// The tasks that this one waits for, by their place in the list.
    pub after: Vec<usize>,
    /// The line of its heading, from 1.
    pub line: usize,
}

/// One task that another waits for, and the line that says so.
struct Edge {
    to: usize,
    line: usize,
}

/// The tasks, in the file's order.
pub fn parse(text: &str) -> Result<Vec<BacklogTask>> {
    let text = user_text::clean(text);
    let sections = sections::split(&text)?;
    if sections.is_empty() {
        return Err(refuse(1, "there is no task").hint("Begin each task with a heading, such as: ## Add the helper"));
    }
    let titles = Titles::of(&sections)?;
    let edges = sections.iter().enumerate().map(|(index, section)| edges_of(index, section, &titles));
    let edges = edges.collect::<Result<Vec<_>>>()?;
    refuse_cycle(&sections, &edges)?;
    let task = |(section, edges): (Section<'_>, Vec<Edge>)| BacklogTask {
        prompt: section.prompt(),
        after: edges.iter().map(|edge| edge.to).collect(),
        line: section.line,
        title: section.title,
    };
    Ok(sections.into_iter().zip(edges).map(task).collect())
}

/// The first line with text that is neither a heading nor part of a task.
pub fn line_of_no_task(text: &str) -> Option<usize> {
    sections::line_of_no_task(&user_text::clean(text))
}

/// What titles are compared by. Letter case, Unicode normalisation and runs of white space make no difference.
pub fn title_key(title: &str) -> String {
    let folded = UniCase::unicode(title.nfd().collect::<String>()).to_folded_case();
    folded.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

fn refuse(line: usize, why: impl Display) -> Error {
    Error::new(Code::BadFlag, format!("line {line} of the backlog: {why}"))
}

fn edges_of(own: usize, section: &Section<'_>, titles: &Titles) -> Result<Vec<Edge>> {
    // A bare `After:` is prose, unless titles follow it. To ignore those would start the task too early.
    if let Some((line, _)) = section.below_bare_labels.iter().find(|(_, next)| titles.read(next).is_ok()) {
        return Err(refuse(*line, "the titles have to be on the same line as After:, with commas between them"));
    }
    let (mut edges, mut seen) = (Vec::new(), HashSet::new());
    for &(line, names) in &section.after {
        for to in titles.read(names).map_err(|why| refuse(line, why))? {
            if to == own {
                return Err(refuse(line, format_args!("{:?} is after itself", section.title)));
            }
            edges.extend(seen.insert(to).then_some(Edge { to, line }));
        }
    }
    Ok(edges)
}

/// Searches depth first with a stack of its own, since a chain may be as long as the backlog.
fn refuse_cycle(sections: &[Section<'_>], edges: &[Vec<Edge>]) -> Result<()> {
    let mut unfollowed: Vec<_> = edges.iter().map(|edges| edges.iter()).collect();
    let mut is_on_path = vec![false; edges.len()];
    for start in 0..edges.len() {
        let mut path = vec![start];
        while let Some(&task) = path.last() {
            is_on_path[task] = true;
            match unfollowed[task].next() {
                Some(edge) if is_on_path[edge.to] => {
                    let rest = path.iter().skip_while(|earlier| **earlier != edge.to);
                    let cycle: Vec<_> = [&task].into_iter().chain(rest).map(|task| &*sections[*task].title).collect();
                    return Err(refuse(edge.line, describe_cycle(&cycle)));
                }
                Some(edge) => path.push(edge.to),
                None => {
                    is_on_path[task] = false;
                    path.pop();
                }
            }
        }
    }
    Ok(())
}

/// `titles` ends with the one that it begins with.
fn describe_cycle(titles: &[&str]) -> String {
    let named: Vec<_> = titles.iter().take(MAX_NAMED_IN_CYCLE).map(|title| format!("{title:?}")).collect();
    let rest =
        if named.len() < titles.len() { format!(", and so on through {} tasks", titles.len() - 1) } else { "".into() };
    format!("there is a cycle: {}{rest}", named.join(" is after "))
}
