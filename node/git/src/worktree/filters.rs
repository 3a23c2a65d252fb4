//! The clean filters that may drop bytes. They are the user's own programs, and may be slow.

use crate::worktree::prelude::*;

/// These filters store a file elsewhere without loss, and their files are large.
pub(super) const LOSSLESS: [&str; 2] = ["lfs", "annex"];

#[derive(Clone)]
pub(super) struct Filters(Vec<Filter>);

#[derive(Clone)]
struct Filter {
    /// `filter.NAME`.
    section: String,
    /// `clean` or `process`.
    key: String,
    script: String,
}

impl Filters {
    pub(super) async fn of(repo: &Repo) -> Result<Self> {
        let asked = repo.read("config").args(["-z", "--get-regexp", r"^filter\..*\.(clean|process)$"]);
        let listed = asked.optional_text().await?.unwrap_or_default();
        let parse = |record| {
            let (name, script) = str::from_utf8(record).ok()?.split_once('\n')?;
            let (section, key) = name.rsplit_once('.')?;
            let may_lose = !LOSSLESS.contains(&section.strip_prefix("filter.")?);
            may_lose.then(|| Filter { section: section.into(), key: key.into(), script: script.into() })
        };
        Ok(Self(nul_separated(listed.as_bytes()).filter_map(parse).collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Turns the filters off. A filtered file that was merely touched then reads as changed.
    pub(super) fn switch_off(&self, command: Command) -> Command {
        self.0.iter().fold(command, |command, Filter { section, key, .. }| {
            command.config(&format!("{section}.{key}=")).config(&format!("{section}.required=false"))
        })
    }

    /// Makes the filters run in `checkout` for a command that works elsewhere, because a filter may be a script in the
    /// checkout.
    pub(super) fn run_in(&self, checkout: &Repo, command: Command) -> Command {
        let command = command.env("ROVE_FILTER_FOLDER", checkout.root());
        self.0.iter().fold(command, |command, Filter { section, key, script }| {
            let enter =
                if script.is_empty() { "" } else { r#"cd "$ROVE_FILTER_FOLDER" || exit; unset GIT_WORK_TREE; "# };
            command.config(&format!("{section}.{key}={enter}{script}"))
        })
    }
}
