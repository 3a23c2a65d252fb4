//! What a `report` says, whether by flags or as JSON. A hub reads it to find the delivery, and a node to file it.

use serde::Deserialize;

use crate::pb::{ReportRequest, TurnOutcome, TurnReport};
use crate::{Code, Error, Result, time};

const MAX_SUMMARY_CHARS: usize = 32_000;
const MAX_EVIDENCE: usize = 50;
const MAX_EVIDENCE_CHARS: usize = 2_000;
const MAX_NEXT_CHARS: usize = 4_000;

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReportFlags {
    delivery: Option<String>,
    outcome: Option<TurnOutcome>,
    summary: Option<String>,
    evidence: Option<Vec<String>>,
    next: Option<String>,
}

impl Error {
    /// `again` is the refused call, with `--allow-empty`.
    pub fn empty_success(task: &str, branch: &str, again: Option<Vec<String>>) -> Self {
        Error::new(Code::EmptySuccessReport, format!("this claims success, but {branch} has no commit of its own"))
            .task(task)
            .with(|error| error.branch = Some(branch.to_owned()))
            .hint("Commit the work first. If there was nothing to commit, pass --allow-empty.")
            .next(again.unwrap_or_default())
    }
}

impl ReportRequest {
    /// The delivery's id, and the report.
    pub fn read(&self) -> Result<(String, TurnReport)> {
        let bad = |message: String| Error::usage(Code::BadFlag, "report", message);
        let flags = ReportFlags {
            delivery: self.delivery.clone(),
            outcome: self.outcome.map(|_| self.outcome()),
            summary: self.summary.clone(),
            evidence: Some(self.evidence.clone()).filter(|evidence| !evidence.is_empty()),
            next: self.next.clone(),
        };
        let given = match &self.json {
            None => flags,
            Some(_) if flags != ReportFlags::default() => {
                return Err(bad("--json takes the place of the other flags".into()));
            }
            Some(json) => serde_json::from_str(json).map_err(|cause| bad(format!("--json is no report: {cause}")))?,
        };
        let missing = |name| Error::usage(Code::MissingFlag, "report", format!("report needs --{name}"));
        let delivery = given.delivery.ok_or_else(|| missing("delivery"))?;
        let outcome = given.outcome.filter(|outcome| *outcome != TurnOutcome::Unspecified);
        let outcome = outcome.ok_or_else(|| missing("outcome"))?.into();
        let summary = given.summary.filter(|summary| !crate::is_blank(summary)).ok_or_else(|| missing("summary"))?;
        let (evidence, is_over) = (given.evidence.unwrap_or_default(), crate::is_longer_than);
        if is_over(&summary, MAX_SUMMARY_CHARS) {
            let message = format!("the summary is over {MAX_SUMMARY_CHARS} characters");
            return Err(Error::new(Code::ResponseTooLarge, message).hint("Put the rest in a file, and give its path."));
        }
        if evidence.len() > MAX_EVIDENCE || evidence.iter().any(|item| is_over(item, MAX_EVIDENCE_CHARS)) {
            return Err(bad(format!(
                "--evidence takes {MAX_EVIDENCE} items of {MAX_EVIDENCE_CHARS} characters at most"
            )));
        }
        if given.next.as_ref().is_some_and(|next| is_over(next, MAX_NEXT_CHARS)) {
            return Err(bad(format!("--next is over {MAX_NEXT_CHARS} characters")));
        }
        Ok((delivery, TurnReport { outcome, summary, evidence, next: given.next, at: time::iso(time::now()) }))
    }
}
