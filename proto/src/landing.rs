//! What a dry run of `land` has found, in words for a person.

use crate::pb::LandProbe;

impl LandProbe {
    /// The sentences of `summary`.
    pub fn summarize(&self, removes_worktree: bool) -> Vec<String> {
        if self.refusal.is_some() {
            return self.message.iter().chain(&self.hint).chain(&self.warnings).map(|it| sentence(it)).collect();
        }
        let ready = self.repos.iter().filter(|repo| repo.status == "ready").filter_map(|repo| repo.probe.as_ref());
        let merges: Vec<_> = if self.repos.is_empty() { vec![self] } else { ready.collect() };
        let mut lines: Vec<_> = merges.iter().map(|probe| probe.merge_line()).collect();
        lines.extend(
            merges.iter().find_map(|probe| probe.unverified.as_ref()).map(|why| format!("Not verified: {why}")),
        );
        lines.extend(self.warnings.iter().cloned());
        lines.extend(
            removes_worktree
                .then(|| "Its engine then ends, and its worktree goes unless it has unsaved work".to_owned()),
        );
        lines.iter().map(|line| sentence(line)).collect()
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
