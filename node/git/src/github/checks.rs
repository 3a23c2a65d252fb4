//! Reads the failed checks of a commit, with their logs. The text is untrusted: anyone who can change a check wrote it.

use regex::Regex;
use rove_proto::pull_request::checks::Checks;
use rove_runtime::prelude::*;
use tokio::io::AsyncReadExt;

use super::api::{self, ApiError};
use super::gh::CHANGE_TIMEOUT;
use super::{Gh, GithubRepo};

const MAX_CHECKS: usize = 5;
/// How much of the end of a log is looked at.
const TAIL_BYTES: usize = 256 << 10;
const MAX_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 300;
const MAX_EXCERPT_BYTES: usize = 4 << 10;
const RAW_FLAG: &str = "--allow-escape-sequences";

/// The name, the URL and each log line are short lines of plain text.
pub struct FailedCheck {
    pub name: String,
    pub url: String,
    pub log: Vec<String>,
}

pub(super) async fn latest(gh: &Gh, repo: &GithubRepo, commit: &str) -> Result<Checks, ApiError> {
    Checks::of(commit, |query, variables| api::query(gh, repo, query, variables)).await
}

/// The first few checks whose latest run failed.
pub async fn failed(gh: &Gh, repo: &GithubRepo, commit: &str) -> Result<Vec<FailedCheck>, ApiError> {
    let Checks(mut checks) = latest(gh, repo, commit).await?;
    let mut failed = Vec::new();
    checks.retain(|check| check.has_failed());
    checks.truncate(MAX_CHECKS);
    for check in checks {
        let log = match check.job {
            Some(job) => job_log(gh, repo, job).await?,
            None => None,
        };
        let log = excerpt(&log.unwrap_or(check.summary));
        failed.push(FailedCheck { name: plain(&check.name), url: plain(&check.url), log });
    }
    Ok(failed)
}

/// The end of a job's log. `None` if GitHub does not have the log, as when it has expired.
async fn job_log(gh: &Gh, repo: &GithubRepo, job: u64) -> Result<Option<String>, ApiError> {
    let path = format!("repos/{}/{}/actions/jobs/{job}/logs", repo.owner, repo.name);
    let host = format!("--hostname={}", repo.host);
    let mut args = vec!["api", &path, &host];
    // A newer gh will not print a log with colours unless it is told to, and an older one lacks the flag.
    args.extend(gh.ask(&["api", "--help"]).await?.stdout.contains(RAW_FLAG).then_some(RAW_FLAG));
    let download = async {
        let mut child = gh.command(&args).spawn()?;
        let mut tail = Vec::new();
        while let Some(stdout) = &mut child.stdout
            && stdout.read_buf(&mut tail).await? > 0
        {
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        }
        child.wait_with_output().await.map(|output| (output, tail))
    };
    let finished =
        timeout(CHANGE_TIMEOUT, download).await.map_err(|_| ApiError::failed("a log took too long to fetch"))?;
    let (output, tail) = finished.map_err(ApiError::failed)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(Some(String::from_utf8_lossy(&tail).into_owned())),
        false if complaint.contains("rate limit") => Err(ApiError::RateLimited(None)),
        false if complaint.contains("HTTP 4") => Ok(None),
        false => Err(ApiError::failed("GitHub did not send a log")),
    }
}

/// The lines that lead up to the last error. The very end of a job's log shows only its clean-up.
fn excerpt(log: &str) -> Vec<String> {
    let lines: Vec<_> = log.lines().collect();
    let end = lines.iter().rposition(|line| line.contains("##[error]")).map_or(lines.len(), |last| last + 1);
    let mut bytes = 0;
    let fits = |line: &String| {
        bytes += line.len();
        bytes <= MAX_EXCERPT_BYTES
    };
    let mut kept: Vec<_> = lines[..end].iter().rev().take(MAX_LINES).map(|line| plain(line)).take_while(fits).collect();
    kept.reverse();
    kept
}

/// Removes the timestamp, escape sequences and anything else that a terminal or a composer would act on.
fn plain(line: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^\x{feff}?[0-9-]{10}T[0-9:.]+Z |\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let is_unseen = |letter: char| letter.is_control() || letter.is_whitespace();
    let kept: String = NOISE.replace_all(line, "").chars().take(MAX_LINE_CHARS).collect();
    // An engine would attach the file that `@path` names.
    kept.replace(is_unseen, " ").replace('@', "(at)")
}
