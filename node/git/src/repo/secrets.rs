//! Looks for secrets in the commits that a push would publish.

use rove_proto::masking::Secrets;
use rove_proto::{Code, Error, Result, blocking};

use crate::Repo;

const MAX_SCANNED_BYTES: usize = 128 << 20;
/// With these options, no attribute in the commits can hide a file.
const EVERY_LINE: [&str; 9] = [
    "--patch",
    "--text",
    "--unified=0",
    "--diff-merges=first-parent",
    "--no-textconv",
    "--no-ext-diff",
    "--no-color",
    "--no-show-signature",
    "--no-prefix",
];

impl Repo {
    /// Refuses if any commit that `public` lacks adds a secret, even one that a later commit takes out again.
    pub async fn refuse_secrets(&self, public: &str, tip: &str, secrets: Secrets) -> Result<()> {
        let log = self.read("log").args(EVERY_LINE).arg("--format=%x01%h%n+%an %ae %cn %ce%n%w(0,1,1)%B");
        let log = log.args([tip, "--not", public, "--"]).at_most(MAX_SCANNED_BYTES).await?;
        let refusal = |why: String| Error::new(Code::SecretFound, format!("nothing was pushed: {why}"));
        if log.is_cut {
            let limit = MAX_SCANNED_BYTES >> 20;
            return Err(refusal(format!("the commits are over the {limit} MiB that can be scanned")));
        }
        let scan = move || {
            let text = String::from_utf8_lossy(&log.bytes);
            let mut commit = "";
            let mut file = None;
            for line in text.split('\n') {
                if let Some(id) = line.strip_prefix('\x01') {
                    (commit, file) = (id, None);
                }
                file = line.strip_prefix("+++ ").or(file);
                if line.starts_with(['+', ' '])
                    && let Some(kind) = secrets.find(line)
                {
                    let place = secrets.mask(file.unwrap_or("its message"));
                    return Err(refusal(format!("the commit {commit} seems to have {kind}, in {place:.200}")));
                }
            }
            Ok(())
        };
        blocking(scan).await
    }
}
