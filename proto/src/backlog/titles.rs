//! Finds the titles in an `After:` line, where a comma may lie between two titles or within one.

use std::collections::HashMap;

use super::sections::Section;
use super::{refuse, title_key};
use crate::Result;

/// What a person may put around a title that they name.
const DECORATION: [char; 5] = ['*', '_', '`', '"', '.'];
const ROOT: usize = 0;

/// A tree of the titles, with one step for each piece between commas.
#[derive(Default)]
pub(super) struct Titles {
    pieces: HashMap<String, usize>,
    /// From a node, by a piece, to the next node.
    steps: HashMap<(usize, usize), usize>,
    /// The tasks whose title ends at a node. Titles that differ only in the space around a comma share one.
    tasks: HashMap<usize, Vec<usize>>,
}

/// How the pieces up to some comma can be read as titles.
#[derive(Clone, Copy)]
struct Reading {
    last_task: usize,
    last_start: usize,
    is_ambiguous: bool,
}

enum Misreading {
    /// Holds the first piece that no reading gets past.
    Unknown(usize),
    Ambiguous,
}

impl Titles {
    pub(super) fn of(sections: &[Section<'_>]) -> Result<Self> {
        let (mut titles, mut lines) = (Self::default(), HashMap::new());
        for (task, Section { title, line, .. }) in sections.iter().enumerate() {
            if let Some(first) = lines.insert(title_key(title), line) {
                return Err(refuse(*line, format_args!("the title {title:?} is also on line {first}")));
            }
            let mut node = ROOT;
            for piece in title.split(',') {
                let (new_piece, new_node) = (titles.pieces.len(), titles.steps.len() + 1);
                let piece = *titles.pieces.entry(title_key(piece)).or_insert(new_piece);
                node = *titles.steps.entry((node, piece)).or_insert(new_node);
            }
            titles.tasks.entry(node).or_default().push(task);
        }
        Ok(titles)
    }

    /// The tasks that `names` lists, or why it cannot be read.
    pub(super) fn read(&self, names: &str) -> Result<Vec<usize>, String> {
        let written: Vec<_> = names.split(',').map(str::trim).collect();
        let read = self.read_pieces(&written).or_else(|exact| match exact {
            Misreading::Unknown(stuck) => self.read_loosely(&written).map_err(|loose| match loose {
                Misreading::Unknown(other) => Misreading::Unknown(stuck.max(other)),
                Misreading::Ambiguous => loose,
            }),
            Misreading::Ambiguous => Err(exact),
        });
        read.map_err(|misreading| match misreading {
            Misreading::Unknown(piece) => format!("no task has the title \"{:.1000}\"", written[piece]),
            Misreading::Ambiguous => {
                format!("\"{names:.1000}\" is ambiguous, since a title has a comma; give each title an After: line, or reword one")
            }
        })
    }

    /// Allows for a last comma, and for quotes or emphasis around a title.
    fn read_loosely(&self, written: &[&str]) -> Result<Vec<usize>, Misreading> {
        let written = written.strip_suffix(&[""]).filter(|rest| !rest.is_empty()).unwrap_or(written);
        let is_known = |piece: &str| self.pieces.contains_key(&title_key(piece));
        let plain = written.iter().map(|piece| if is_known(piece) { piece } else { piece.trim_matches(DECORATION) });
        self.read_pieces(&plain.collect::<Vec<_>>())
    }

    fn read_pieces(&self, written: &[&str]) -> Result<Vec<usize>, Misreading> {
        let pieces: Vec<_> = written.iter().map(|piece| self.pieces.get(&title_key(piece)).copied()).collect();
        let mut readings: Vec<Option<Reading>> = vec![None; pieces.len() + 1];
        let mut furthest = 0;
        for start in 0..pieces.len() {
            if start > 0 && readings[start].is_none() {
                continue;
            }
            furthest = start;
            let was_ambiguous = readings[start].is_some_and(|reading| reading.is_ambiguous);
            let mut node = ROOT;
            for (piece, reading) in pieces[start..].iter().zip(&mut readings[start + 1..]) {
                let Some(next) = piece.and_then(|piece| self.steps.get(&(node, piece))) else { break };
                node = *next;
                if let Some([task, others @ ..]) = self.tasks.get(&node).map(Vec::as_slice) {
                    let is_ambiguous = was_ambiguous || reading.is_some() || !others.is_empty();
                    *reading = Some(Reading { last_task: *task, last_start: start, is_ambiguous });
                }
            }
        }
        let whole = readings[pieces.len()].ok_or(Misreading::Unknown(furthest))?;
        if whole.is_ambiguous {
            return Err(Misreading::Ambiguous);
        }
        let backwards = std::iter::successors(Some(whole), |reading| readings[reading.last_start]);
        let mut tasks: Vec<_> = backwards.map(|reading| reading.last_task).collect();
        tasks.reverse();
        Ok(tasks)
    }
}
