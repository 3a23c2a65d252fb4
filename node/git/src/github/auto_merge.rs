//! Leaves the merge of a pull request to GitHub's auto-merge or merge queue.

use backon::BackoffBuilder;
use rove_os::Environment;
use rove_proto::pb::Strategy;
use rove_proto::pull_request::HEAD_PAUSES;
use rove_proto::pull_url::PullUrl;
use rove_runtime::prelude::*;

use super::api;
use super::gh::{CHANGE_TIMEOUT, Gh, GhError, GhOutput};
use super::remotes::GithubRepo;

const QUERY: &str = "query RoveMergeState($owner: String!, $name: String!, $number: Int!) { \
                     repository(owner: $owner, name: $name) { mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed \
                     pullRequest(number: $number) { state headRefOid } } }";
/// The flag of each method, and the field that says whether a repository allows it.
const METHODS: [(&str, &str); 3] =
    [("--merge", "mergeCommitAllowed"), ("--squash", "squashMergeAllowed"), ("--rebase", "rebaseMergeAllowed")];

/// Turns auto-merge on, joins the merge queue, or merges if nothing is left to wait for. Safe to repeat.
pub async fn merge_when_ready(environment: Environment, url: &PullUrl, head: &str, strategy: Strategy) -> Result<()> {
    let gh = Gh::in_repo(environment, "/".as_ref());
    let Some(repo) = read_unless_merged(&gh, url, head).await? else { return Ok(()) };
    let allowed = METHODS.iter().filter(|(_, field)| repo[field] != false).map(|(flag, _)| *flag);
    let mut methods = match strategy {
        Strategy::Merge => vec!["--merge"],
        Strategy::Squash => vec!["--squash"],
        Strategy::Unspecified => allowed.collect(),
    }
    .into_iter();
    let (address, at_head) = (url.to_string(), format!("--match-head-commit={head}"));
    let (mut method, mut may_repeat) = (methods.next(), true);
    loop {
        let args: Vec<_> = ["pr", "merge", &address, "--auto", &at_head].into_iter().chain(method).collect();
        let Err(refusal) = gh.run(&args, "", CHANGE_TIMEOUT).await.and_then(GhOutput::text) else { return Ok(()) };
        // GitHub may have merged it meanwhile, or only the answer may have been lost.
        if read_unless_merged(&gh, url, head).await?.is_none() {
            return Ok(());
        }
        let words = refusal.to_string().to_lowercase();
        if (words.contains("merge method") || words.contains("merge commits")) && methods.len() > 0 {
            // A branch's rules may allow fewer methods than its repository.
            method = methods.next();
        } else if !(is_ready_by_now(&words) && std::mem::take(&mut may_repeat)) {
            return Err(explain(refusal, url));
        }
    }
}

/// Whether auto-merge was refused because the last check ended after gh had looked. Asked again, gh merges.
fn is_ready_by_now(refusal: &str) -> bool {
    refusal.contains("clean status") || refusal.contains("unstable status")
}

fn explain(refusal: GhError, url: &PullUrl) -> Error {
    let is_turned_off = refusal.to_string().to_lowercase().contains("auto merge is not allowed");
    let code = if refusal.is_signed_out() { Code::GithubSignedOut } else { Code::MergeBlocked };
    let error = refusal.into_error(code, &format!("GitHub will not merge {url}"));
    if is_turned_off { error.hint("Turn on \"Allow auto-merge\" in the repository's settings.") } else { error }
}

/// The answer to [`QUERY`], or `None` if `head` has been merged. Refuses a closed pull request, and another head.
async fn read_unless_merged(gh: &Gh, url: &PullUrl, head: &str) -> Result<Option<Value>> {
    let (repo, number) =
        GithubRepo::of_any_pull(url).ok_or_else(|| Error::internal(format!("{url} is not on GitHub")))?;
    let mut pauses = HEAD_PAUSES.build();
    loop {
        let found = api::query(gh, &repo, QUERY, json!({"number": number})).await?["repository"].take();
        let (state, now) = (api::text(&found["pullRequest"]["state"]), api::text(&found["pullRequest"]["headRefOid"]));
        match (state.as_str(), pauses.next()) {
            ("", _) => return Err(Error::new(Code::GithubRejected, format!("GitHub has no pull request {url}"))),
            ("CLOSED", _) => return Err(Error::new(Code::WrongState, format!("{url} has been closed"))),
            _ if now == head => return Ok((state != "MERGED").then_some(found)),
            ("OPEN", Some(pause)) => sleep(pause).await,
            _ => return Err(Error::new(Code::HeadMoved, format!("{url} is at {now}, and not at {head}"))),
        }
    }
}
