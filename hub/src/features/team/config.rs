//! The settings `team.*`. They are read for each request, so that taking someone off the list holds at once.

use rove_proto::pb::Finding;
use rove_proto::repo_id::is_pair_of_names;
use rove_proto::{Code, Error, Result, blocking, limits, without_bom};
use rove_runtime::{Home, Settings, https, settings};

use super::credentials;
use crate::features::prelude::*;

const GITHUB: &str = "https://github.com";
const MAX_TOKEN_SECONDS: u32 = 24 * 3_600;

#[derive(Clone)]
pub(crate) struct Config {
    /// This and `api` end in no slash.
    pub github: String,
    pub api: String,
    pub client_id: String,
    secret_file: PathBuf,
    pub key_file: PathBuf,
    pub allowed_ids: std::collections::BTreeSet<i64>,
    /// `ORG/TEAM`.
    pub allowed_team: Option<String>,
    pub token_seconds: u32,
}

fn wrong(key: &str, wanted: &str) -> Error {
    Error::new(Code::BadSettings, format!("the setting {key} has to be {wanted}")).next(["mcp", "setup", "--help"])
}

fn origin(key: &str, url: &str) -> Result<String> {
    https::private_origin(url).ok_or_else(|| wrong(key, "an https URL, or an http one on loopback, with no path"))
}

pub(crate) fn public_url(settings: &Settings) -> Result<Option<String>> {
    settings.get(settings::TEAM_PUBLIC_URL)?.map(|url| origin("team.publicUrl", &url)).transpose()
}

/// Whether the settings exclude this member. Unlike [`Config::read`], this works when they admit nobody at
/// all.
pub(crate) async fn excludes(home: &Home, account: Account) -> Result<bool> {
    let settings = Settings::read(home).await?;
    let is_listed = settings.get(settings::TEAM_USER_IDS)?.contains(&account.0);
    Ok(!is_listed && settings.get(settings::TEAM_ALLOWED_TEAM)?.is_none())
}

impl Config {
    /// Fails if any setting is wrong, so that nobody gets in.
    pub(crate) async fn read(home: &Home) -> Result<Self> {
        let settings = Settings::read(home).await?;
        let github = origin("team.githubUrl", &settings.get(settings::TEAM_GITHUB_URL)?)?;
        let file = |setting: settings::Setting<Option<PathBuf>>| {
            Ok::<_, Error>(settings.get(setting)?.map(|path| from_home(&path)))
        };
        let no_client = || wrong("team.clientId", "a GitHub App's client id");
        let no_secret = || wrong("team.clientSecretFile", "the file with the GitHub App's client secret");
        let usual_key_file = || home.settings_file().with_file_name("team.key");
        let config = Self {
            api: if github == GITHUB { "https://api.github.com".into() } else { format!("{github}/api/v3") },
            github,
            client_id: settings.get(settings::TEAM_CLIENT_ID)?.ok_or_else(no_client)?,
            secret_file: file(settings::TEAM_CLIENT_SECRET_FILE)?.ok_or_else(no_secret)?,
            key_file: file(settings::TEAM_KEY_FILE)?.unwrap_or_else(usual_key_file),
            allowed_ids: settings.get(settings::TEAM_USER_IDS)?,
            allowed_team: settings.get(settings::TEAM_ALLOWED_TEAM)?,
            token_seconds: settings.get(settings::TEAM_TOKEN_SECONDS)?,
        };
        match config.allowed_team.as_deref() {
            Some(team) if !is_pair_of_names(team) => Err(wrong("team.allowedTeam", "ORG/TEAM")),
            None if config.allowed_ids.is_empty() => {
                Err(wrong("team.allowedUserIds", "given, or else team.allowedTeam"))
            }
            _ if !(1..=MAX_TOKEN_SECONDS).contains(&config.token_seconds) => {
                Err(wrong("team.tokenSeconds", &format!("from 1 to {MAX_TOKEN_SECONDS}")))
            }
            _ => Ok(config),
        }
    }

    pub(crate) async fn client_secret(&self) -> Result<String> {
        let file = self.secret_file.clone();
        let saved = blocking(move || Ok(limits::read_text(&file, limits::MAX_KEY_BYTES))).await?;
        // The error does not quote the setting, in case that holds the secret itself.
        let unfit = |why: String| wrong("team.clientSecretFile", &format!("a file with the secret: {why}"));
        match without_bom(&saved.map_err(|cause| unfit(cause.to_string()))?).trim() {
            "" => Err(unfit("it is empty".into())),
            secret => Ok(secret.to_owned()),
        }
    }

    /// Also makes the key, if there is none.
    pub(crate) async fn read_and_check(home: &Home) -> Result<Self> {
        let config = Self::read(home).await?;
        config.client_secret().await?;
        credentials::key(&config).await.map(|_| config)
    }
}

fn from_home(path: &std::path::Path) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}

pub(crate) async fn examine(home: &Home) -> Result<Vec<Finding>> {
    let settings = Settings::read(home).await?;
    if !settings.values().keys().any(|key| key.starts_with("team.")) {
        return Ok(Vec::new());
    }
    let mend = |cause: Error| Finding::wrong("team", &cause.message, "See `rove mcp setup --help`.");
    let who = |config: Config| {
        let all: Vec<_> = config.allowed_ids.iter().map(|id| format!("user {id}")).chain(config.allowed_team).collect();
        Finding::fine("team", format!("{} may sign in", all.join(", ")))
    };
    let address = match public_url(&settings) {
        Ok(Some(url)) => {
            Finding::fine("team", format!("serves {url}/mcp; the GitHub App's callback has to be {url}/callback"))
        }
        Ok(None) => {
            Finding::note("team", "only this machine can reach the server", "Put it behind TLS, and give --public-url.")
        }
        Err(cause) => mend(cause),
    };
    Ok(vec![Config::read_and_check(home).await.map_or_else(mend, who), address])
}
