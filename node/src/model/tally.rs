//! Adds up a transcript's records into turns and token counts. The totals are stored, so no line is read twice.

use rove_engines::CountedRecord;
use rove_proto::pb::TokenUsage;
use rove_runtime::prelude::*;

/// The records of one answer lie close together, so few answers have to be remembered.
const ANSWERS_REMEMBERED: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// How many bytes of the transcript have been read.
    pub offset: u64,
    /// The total, including failed and interrupted turns.
    pub usage: TokenUsage,
    /// The size of the last request.
    pub context_tokens: Option<u64>,
    open: Option<OpenTurn>,
    /// The usage that has been counted for each of the latest answers, by id.
    answers: VecDeque<(String, TokenUsage)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenTurn {
    pub started_at: i64,
    pub model: Option<String>,
    pub usage: Option<TokenUsage>,
}

pub(crate) struct CompletedTurn {
    pub id: Option<String>,
    pub ended_at: i64,
    pub progress: OpenTurn,
}

impl Tally {
    pub(crate) fn take(&mut self, mark: CountedRecord) -> Option<CompletedTurn> {
        match mark {
            CountedRecord::Began { at } => self.open = Some(OpenTurn { started_at: at, model: None, usage: None }),
            CountedRecord::Answered { id, model, usage } => {
                let fresh = self.uncounted(id, usage);
                self.usage = self.usage.plus(fresh);
                self.context_tokens = Some(usage.context_tokens());
                let open = self.open.as_mut()?;
                open.usage = Some(open.usage.unwrap_or_default().plus(fresh));
                open.model = model.or(open.model.take());
            }
            CountedRecord::Completed { id, at } => {
                return Some(CompletedTurn { id, ended_at: at, progress: self.open.take()? });
            }
        }
        None
    }

    /// Returns the part of `usage` that is new. A later record of an answer repeats its usage, or has a greater one.
    fn uncounted(&mut self, id: String, usage: TokenUsage) -> TokenUsage {
        let earlier = self.answers.iter().position(|(known, _)| *known == id).and_then(|at| self.answers.remove(at));
        let counted = earlier.map(|(_, counted)| counted).unwrap_or_default();
        let fresh = usage.beyond(counted);
        self.answers.push_front((id, counted.plus(fresh)));
        self.answers.truncate(ANSWERS_REMEMBERED);
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(id: &str, output_tokens: u64) -> CountedRecord {
        let usage = TokenUsage { input_tokens: 10, output_tokens, ..Default::default() };
        CountedRecord::Answered { id: id.into(), model: Some("m".into()), usage }
    }

    #[test]
    fn an_answer_counts_once_and_an_abandoned_turn_only_in_the_sums() {
        let end = || CountedRecord::Completed { id: None, at: 9 };
        let abandoned = [CountedRecord::Began { at: 1 }, answer("lost", 1)];
        let whole = [CountedRecord::Began { at: 2 }, answer("a", 1), answer("b", 5), answer("a", 3), end(), end()];
        let mut tally = Tally::default();

        let turns: Vec<_> = abandoned.into_iter().chain(whole).filter_map(|mark| tally.take(mark)).collect();

        let [CompletedTurn { progress, .. }] = &turns[..] else { panic!("{} turns", turns.len()) };
        let usage = TokenUsage { input_tokens: 20, output_tokens: 8, ..Default::default() };
        assert_eq!((progress.started_at, progress.usage), (2, Some(usage)));
        assert_eq!((tally.usage.input_tokens, tally.usage.output_tokens, tally.context_tokens), (30, 9, Some(10)));
    }
}
