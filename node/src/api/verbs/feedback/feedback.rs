use std::env;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rove_git::github::issues::{self, IssueError};
use rove_os::environment::LoginEnvironment;
use rove_proto::VERSION;

use crate::api::verbs::prelude::*;

/// GitHub refuses a much longer address.
const MAX_URL_BYTES: usize = 8_000;

pub(crate) async fn feedback(home: Home, request: pb::FeedbackRequest) -> Result<pb::FeedbackReply> {
    let settings = Settings::read(&home).await?;
    let repo = repository(&settings)?;
    let title = title::flatten(&request.title).filter(|_| !is_blank(&request.body));
    let title = title.ok_or_else(|| Error::usage(Code::BadFlag, "feedback", "--title or --body is blank"))?;
    let label = match request.kind() {
        pb::FeedbackKind::Idea => "enhancement",
        pb::FeedbackKind::Question => "question",
        pb::FeedbackKind::Bug | pb::FeedbackKind::Unspecified => "bug",
    };
    let body = format!("{}\n\n{}", request.body.trim_end(), environment_block(&settings));
    let gh = Gh::in_repo(LoginEnvironment::default().get(Duration::ZERO).await, "/".as_ref());
    let remedy = match issues::file(&gh, &repo, &title, &body, label).await {
        Ok((url, number)) => return Ok(pb::FeedbackReply { ok: true, filed: true, url, number, hint: None }),
        Err(IssueError::GhMissing) => "install gh and run `gh auth login`",
        Err(IssueError::SignedOut) => "run `gh auth login`",
        Err(trouble) => {
            let failure = Error::internal(format!("cannot file an issue in {repo}: {}", Error::from(trouble)));
            return Err(failure.hint("If GitHub only failed to answer, it may be there all the same."));
        }
    };
    let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let form = format!("https://github.com/{repo}/issues/new?labels={label}&title={}", encoded(&title));
    let (url, rest) = match format!("{form}&body={}", encoded(&body)) {
        whole if whole.len() <= MAX_URL_BYTES => (whole, ""),
        _ => (form, " and paste the text, which is too long for a link"),
    };
    let hint = Some(format!("Nothing was filed. Open the link{rest}, or {remedy} and call again."));
    Ok(pb::FeedbackReply { ok: true, filed: false, url, number: None, hint })
}

fn repository(settings: &Settings) -> Result<String> {
    let is_name = |part: &str| {
        !part.trim_matches('.').is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let why = match settings.get(settings::FEEDBACK_REPO)? {
        Some(repo) if repo.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) => {
            return Ok(repo);
        }
        Some(other) => format!("the setting feedback.repo is {other:?}, which is not OWNER/NAME"),
        None => "the setting feedback.repo is not set, so there is nowhere to file feedback".to_owned(),
    };
    Err(Error::new(Code::BadSettings, why).hint("Run: rove config set feedback.repo OWNER/NAME"))
}

/// Includes no path and no command line, since the issue may be public.
fn environment_block(settings: &Settings) -> String {
    let executable = env::current_exe().unwrap_or_default();
    let kinds = [("/.cargo/bin/", "cargo"), ("/usr/bin/", "package"), ("/target/", "source")];
    let install = kinds.into_iter().find(|(part, _)| executable.to_string_lossy().contains(part));
    let engine = Catalog(settings).default_for("/".as_ref()).map_or("unknown", |it| it.protocol.facts().id);
    let os = env::consts::OS;
    let arch = env::consts::ARCH;
    let install = install.map_or("executable", |(_, kind)| kind);
    format!(
        "---\n\n- Version: {VERSION}\n- System: {os} {arch}\n- Installed as: {install}\n- Default engine: {engine}\n"
    )
}
