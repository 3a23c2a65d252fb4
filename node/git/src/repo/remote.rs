//! Pushes to a remote, and reads what is known about its branches.

use rove_proto::pb::Cause;
use rove_proto::repo_id::scrub_urls;
use rove_runtime::prelude::*;

use crate::Repo;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

pub struct PushTarget {
    pub remote: String,
    pub branch: String,
    /// The remote comes from the branch's own settings, where it may be a URL.
    pub is_tracked: bool,
    pub sets_upstream: bool,
}

impl PushTarget {
    pub fn new(remote: &str, branch: &str) -> Self {
        Self { remote: remote.to_owned(), branch: branch.to_owned(), is_tracked: false, sets_upstream: true }
    }

    /// Such as `origin/main`.
    pub fn tracking_name(&self) -> String {
        format!("{}/{}", self.remote, self.branch)
    }
}

impl Repo {
    /// Never forces. A remote that a caller gave must be a configured name, so that no URL gets onto a command line.
    pub async fn push(&self, source: &str, target: &PushTarget) -> Result<()> {
        let PushTarget { remote, branch, is_tracked, sets_upstream } = target;
        let failed = |words: &str| {
            Error::new(Code::PushFailed, scrub_urls(words))
                .caused_by(Cause::in_git_output(words))
                .with(|error| error.branch = Some(branch.to_owned()))
        };
        let remotes = self.read("remote").lines().await?;
        if !is_tracked && !remotes.contains(remote) {
            let hint = match remotes.is_empty() {
                true => "It has none. `land` merges without one; for another machine's task, add --here.".to_owned(),
                false => format!("Choose one with `publish --remote`: {}.", remotes.join(", ")),
            };
            return Err(failed(&format!("the repository has no remote named {remote}")).hint(hint));
        }
        let refspec = format!("{source}:refs/heads/{branch}");
        let push = self.write("push").arg("--quiet").args(sets_upstream.then_some("--set-upstream"));
        push.args(["--", remote, &refspec]).run().await.map_err(|error| failed(&error.message))
    }

    /// The name that remotes have for the branch `name`, which may be given as `main` or `origin/main`. `None` if no
    /// remote has it.
    pub async fn name_on_remotes(&self, name: &str) -> Result<Option<String>> {
        let name = name.strip_prefix("refs/heads/").unwrap_or(name);
        let tracked = self.names_under("refs/remotes/").await?;
        let branch_of = |tracked: &String| {
            let (_, branch) = tracked.split_once('/')?;
            (branch != "HEAD" && (branch == name || tracked == name)).then(|| branch.to_owned())
        };
        Ok(tracked.iter().find_map(branch_of))
    }

    /// Where a branch is pushed: to its upstream, or else under its own name to `origin`.
    pub async fn push_target_of(&self, branch: &str) -> Result<PushTarget> {
        let format = "--format=%(upstream:remotename)%00%(upstream:remoteref)";
        let upstream = self.read("for-each-ref").args([format, "--", &format!("refs/heads/{branch}")]).text().await?;
        let upstream = upstream.split_once("\0refs/heads/").filter(|(remote, _)| *remote != ".");
        let (remote, theirs) = upstream.unwrap_or(("origin", branch));
        if !self.read("remote").lines().await?.iter().any(|known| known == remote) {
            let message = format!("{} has no remote named {} for {branch}", self.root().display(), scrub_urls(remote));
            return Err(Error::new(Code::PushFailed, message));
        }
        Ok(PushTarget { sets_upstream: false, ..PushTarget::new(remote, theirs) })
    }

    /// Brings the copy of a remote's branch up to date, and returns its commit. `None` if the remote lacks the branch.
    pub async fn fetch_branch(&self, target: &PushTarget) -> Result<Option<String>> {
        let (remote, full_name) = (&target.remote, format!("refs/heads/{}", target.branch));
        let failed = |words: &str| Error::new(Code::PushFailed, format!("cannot read {remote}: {}", scrub_urls(words)));
        let listed = self.read("ls-remote").args(["--", remote, &full_name]).lines();
        let listed = timeout(ANSWER_TIMEOUT, listed).await.map_err(|_| failed("it does not answer"))?;
        let listed = listed.map_err(|cause| failed(&cause.message))?;
        let tip = listed.iter().find_map(|line| line.strip_suffix(full_name.as_str())?.strip_suffix('\t'));
        let Some(tip) = tip else { return Ok(None) };
        let copy = format!("refs/remotes/{}", target.tracking_name());
        if self.tip(&copy).await?.as_deref() != Some(tip) {
            let options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
            let fetch = self.write("fetch").args(options).args(["--", remote, &format!("+{full_name}:{copy}")]);
            fetch.run().await.map_err(|cause| failed(&cause.message))?;
        }
        self.tip(&copy).await
    }

    /// Fetches the commits of a remote's ref, and changes no ref here.
    pub(crate) async fn fetch_objects(&self, remote: &str, full_name: &str) -> Result<()> {
        let options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--refmap="];
        self.write("fetch").args(options).args(["--", remote, full_name]).run().await
    }

    /// The messages of the commits that `tip` has and `base` lacks, oldest first.
    pub async fn messages_since(&self, base: &str, tip: &str) -> Result<Vec<String>> {
        let options = ["--reverse", "--max-count=100", "--no-show-signature", "-z", "--format=%B"];
        let log = self.read("log").args(options).args([&format!("{base}..{tip}"), "--"]).bytes().await?;
        Ok(String::from_utf8_lossy(&log).split_terminator('\0').map(|message| message.trim().to_owned()).collect())
    }
}
