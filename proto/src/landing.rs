//! What a dry run of `land` has found, in words for a person.

use crate::pb::LandProbe;
use crate::states::{Readiness, variant};

impl LandProbe {
    /// One of the reasons that `engine_kept` gives.
    pub const WORK_IS_LEFT: &str = "its worktree has work that would not land";

    /// The sentences of `summary`.
    pub fn summarize(&self, removes_worktree: bool) -> Vec<String> {
        if self.refusal.is_some() {
            return self.message.iter().chain(&self.hint).chain(&self.warnings).map(|it| sentence(it)).collect();
        }
        let ready = self.repos.iter().filter(|repo| variant(&repo.status) == Some(Readiness::Ready));
        let merges: Vec<_> = if self.repos.is_empty() { vec![self] } else { ready.flat_map(|it| &it.probe).collect() };
        let mut lines: Vec<_> = merges.iter().map(|probe| probe.merge_line()).collect();
        let unverified = merges.iter().find_map(|probe| probe.unverified.as_ref());
        lines.extend(unverified.map(|why| format!("Not verified: {why}")));
        lines.extend(self.warnings.iter().cloned());
        lines.extend(removes_worktree.then(|| self.clearing_line()));
        lines.iter().map(|line| sentence(line)).collect()
    }

    fn clearing_line(&self) -> String {
        match (&self.engine_kept, &self.busy) {
            (Some(why), _) => format!("Its engine then stays: {why}"),
            (None, Some(_)) => {
                "Its engine then ends and its worktree goes, unless it has unsent text or unsaved work".into()
            }
            (None, None) => "Its engine then ends, and its worktree goes unless it has unsaved work".into(),
        }
    }

    fn merge_line(&self) -> String {
        let Self { branch, landed_on, base_dir, .. } = self;
        let mut line = format!("Merge {branch} at {:.8} into {landed_on} in {base_dir}", self.tip());
        if let Some((commits, diff)) = self.ahead.zip(self.diff) {
            let (commits, files) = (counted(commits, "commit"), counted(diff.files, "file"));
            line += &format!(": {commits}, {files}, +{} -{}", diff.insertions, diff.deletions);
        }
        line
    }
}

fn counted(count: u32, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// The first letter stays as it is, since it may be that of a branch or a file.
fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}
