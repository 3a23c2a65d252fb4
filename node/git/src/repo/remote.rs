//! Pushes to a remote, and reads what is known about its branches.

use rove_proto::pb::Cause;
use rove_proto::repo_id::scrub_urls;
use rove_proto::{Code, Error, Result};

use crate::Repo;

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
