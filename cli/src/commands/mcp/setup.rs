//! `rove mcp setup`: writes the settings that it is given, leaves the others, and says what is still missing.

use rove_proto::invocation::Invocation;
use rove_proto::pb::{Finding, Provider};
use rove_proto::research::WebTool;
use rove_proto::states::UnavailableReason::*;
use rove_proto::{limits, without_bom};
use rove_runtime::https;
use rove_runtime::settings::SearchProvider;

use crate::api;
use crate::commands::doctor;
use crate::commands::prelude::*;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A file with an API key for Anthropic's models.
    #[arg(long, value_name = "FILE", value_parser = secret_file)]
    anthropic_key_file: Option<PathBuf>,
    /// A file with an API key for OpenAI's models.
    #[arg(long, value_name = "FILE", value_parser = secret_file)]
    openai_key_file: Option<PathBuf>,

    /// The model that screens what comes from the web, such as anthropic/claude-haiku-5-5. It turns web_fetch on.
    #[arg(long, value_name = "MODEL", value_parser = model, help_heading = "The web")]
    safety_model: Option<String>,
    /// Search with the SearXNG at this address.
    #[arg(long, value_name = "URL", value_parser = web_address, help_heading = "The web")]
    searxng_url: Option<String>,
    /// Search with Brave's API, whose key is in this file.
    #[arg(long, value_name = "FILE", value_parser = secret_file, conflicts_with = "searxng_url", help_heading = "The web")]
    brave_key_file: Option<PathBuf>,
    /// The Chromium that web_browse is to use. It turns that tool on.
    #[arg(long, value_name = "PROGRAM", value_parser = chromium, help_heading = "The web")]
    browser: Option<PathBuf>,

    /// Where members reach `rove mcp serve`, such as https://rove.example.com.
    #[arg(long, value_name = "URL", value_parser = origin, help_heading = "A team")]
    public_url: Option<String>,
    /// The client id of your GitHub App.
    #[arg(long, value_name = "ID", help_heading = "A team")]
    github_client_id: Option<String>,
    /// A file with that app's client secret.
    #[arg(long, value_name = "FILE", value_parser = secret_file, help_heading = "A team")]
    github_client_secret_file: Option<PathBuf>,
    /// The address of a GitHub Enterprise Server.
    #[arg(long, value_name = "URL", value_parser = origin, help_heading = "A team")]
    github_url: Option<String>,
    /// Also let this user in, by the number that `gh api users/LOGIN --jq .id` prints. It can be repeated.
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(i64).range(1..), help_heading = "A team")]
    allow_user: Vec<i64>,
    /// Let the members of this team in.
    #[arg(long, value_name = "ORG/TEAM", value_parser = team, help_heading = "A team")]
    allow_team: Option<String>,
}

/// The file is checked first, so that a useless one never replaces one that works. Its path is made absolute,
/// since the daemons run in another folder.
fn secret_file(given: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(given).ok().filter(|path| path.is_file()).ok_or("there is no such file")?;
    let saved = limits::read_text(&path, limits::MAX_KEY_BYTES).map_err(|cause| cause.to_string())?;
    match without_bom(&saved).split_whitespace().count() {
        0 => Err("it is empty".into()),
        1 => Ok(path),
        _ => Err("it has to hold the key and nothing else".into()),
    }
}

fn chromium(given: &str) -> Result<PathBuf, &'static str> {
    let program = which::which(given).map_err(|_| "there is no such program")?;
    let version =
        std::process::Command::new(&program).arg("--version").output().map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&version).contains("Chrom").then_some(program).ok_or("its --version is not Chromium's")
}

fn model(given: &str) -> Result<String, &'static str> {
    Provider::split(given).map(|_| given.into()).ok_or("it has to begin with anthropic/, openai/ or local/")
}

fn web_address(given: &str) -> Result<String, &'static str> {
    rove_proto::research::page_url(given).map(Into::into).map_err(|_| "it has to be an http or https address")
}

fn origin(given: &str) -> Result<String, &'static str> {
    https::private_origin(given).ok_or("it has to be https, or http on loopback, with no path")
}

fn team(given: &str) -> Result<String, &'static str> {
    rove_proto::repo_id::is_pair_of_names(given).then(|| given.into()).ok_or("it has to be ORG/TEAM")
}

impl Args {
    /// Returns the keys that it has changed.
    fn apply(self, settings: &mut Settings) -> Result<Vec<String>> {
        let mut allowed = None;
        if !self.allow_user.is_empty() {
            let mut all = settings.get(settings::TEAM_USER_IDS)?;
            all.extend(self.allow_user);
            allowed = Some(all);
        }
        let brave = self.brave_key_file.is_some().then_some(SearchProvider::Brave);
        let search = self.searxng_url.is_some().then_some(SearchProvider::Searxng).or(brave);
        // The old URL is dropped, or Brave's key would be sent to the SearXNG.
        if search == Some(SearchProvider::Brave) && settings.get(settings::SEARCH_PROVIDER) != Ok(search) {
            settings.unset(&settings::SEARCH_URL.key());
        }
        let given = [
            (settings::PROVIDER_KEY_FILE.of("anthropic").key(), json!(self.anthropic_key_file)),
            (settings::PROVIDER_KEY_FILE.of("openai").key(), json!(self.openai_key_file)),
            (settings::SAFETY_MODEL.key(), json!(self.safety_model)),
            (settings::SEARCH_PROVIDER.key(), json!(search)),
            (settings::SEARCH_URL.key(), json!(self.searxng_url)),
            (settings::SEARCH_KEY_FILE.key(), json!(self.brave_key_file)),
            (settings::BROWSER.key(), json!(self.browser)),
            (settings::TEAM_PUBLIC_URL.key(), json!(self.public_url)),
            (settings::TEAM_CLIENT_ID.key(), json!(self.github_client_id)),
            (settings::TEAM_CLIENT_SECRET_FILE.key(), json!(self.github_client_secret_file)),
            (settings::TEAM_GITHUB_URL.key(), json!(self.github_url)),
            (settings::TEAM_USER_IDS.key(), json!(allowed)),
            (settings::TEAM_ALLOWED_TEAM.key(), json!(self.allow_team)),
        ];
        let mut changed = Vec::new();
        for (key, value) in given {
            if !value.is_null() && settings.values().get(&key) != Some(&value) {
                settings.set_json(&key, value);
                changed.push(key);
            }
        }
        Ok(changed)
    }
}

pub(super) async fn run(home: &Home, args: Args) -> Result<()> {
    let changed = Settings::edit(home, |settings| args.apply(settings)).await?;
    say(if changed.is_empty() { "No setting has changed.".into() } else { format!("Set {}.", changed.join(", ")) });

    let catalog = api::invoke(home, Invocation::of(&pb::ModelsListRequest {})).await?;
    let models = catalog["models"].as_array().cloned().unwrap_or_default();
    let settings = Settings::read(home).await?;
    let has_none = !models.iter().any(|model| model["available"] == true && model["consultOnly"] != true);
    // One provider is enough, so once one has been chosen the others are not at fault.
    let is_chosen = |provider| provider != Provider::Local && is_named_here(provider, &settings);
    let is_needed = |provider| has_none && (is_chosen(provider) || !Provider::ALL.into_iter().any(is_chosen));
    let mut findings: Vec<_> =
        Provider::ALL.into_iter().filter_map(|it| of_provider(it, &models, is_needed(it))).collect();
    findings.extend(WebTool::ALL.map(|tool| of_tool(tool, &settings)));
    findings.extend(of_safety_model(&settings, &models)?);
    let mut client = HubClient::new(hub::reach(home).await?);
    let team = client.examine_team(pb::ExamineTeamRequest {}).await.map_err(hub::explain)?.into_inner().findings;
    let next = if team.is_empty() { "claude mcp add rove -- rove mcp" } else { "rove mcp serve" };
    findings.extend(team);
    doctor::conclude(doctor::show("Delegation", &findings))?;
    say(format_args!("Next: {next}"));
    Ok(())
}

fn of_provider(provider: Provider, all: &[Value], is_needed: bool) -> Option<Finding> {
    let name = provider.name();
    let own: Vec<_> = all.iter().filter(|model| model["provider"] == name).collect();
    let (problem, remedy) = match own.iter().filter(|model| model["available"] == true).count() {
        0 => match own.first()?["unavailableReason"].as_str().and_then(variant) {
            Some(NoProviderKey) => ("no machine has a usable API key", format!("Give --{name}-key-file.")),
            Some(NoEngine) => ("no machine with a key has the engine", "Install Claude Code or Codex there.".into()),
            Some(NoPrice) => ("it has no price", "Give it one in the setting models.prices.".into()),
            Some(NoServer) => ("no machine has a server for it", "See the setting models.local.baseUrl.".into()),
            _ => ("no machine can start a sandbox for it", "Install bubblewrap, and allow user namespaces.".into()),
        },
        count => return Some(Finding::fine("models", format!("{name}: {count} available"))),
    };
    let finding = if is_needed { Finding::wrong } else { Finding::note };
    Some(finding("models", format!("{name}: {problem}"), remedy))
}

fn of_safety_model(settings: &Settings, all: &[Value]) -> Result<Option<Finding>> {
    let Some(id) = settings.get(settings::SAFETY_MODEL)? else { return Ok(None) };
    let wrong = |why, remedy| Some(Finding::wrong("web", format!("every page would be withheld: {id} {why}"), remedy));
    Ok(match (Provider::split(&id), all.iter().any(|model| model["id"] == id)) {
        (None, _) => wrong("names no provider", "Give --safety-model.".to_owned()),
        (Some((provider, _)), _) if !is_named_here(provider, settings) => match provider {
            Provider::Local => wrong("has no server", "See the setting models.local.baseUrl.".into()),
            _ => wrong("has no key on this machine", format!("Give --{}-key-file.", provider.name())),
        },
        (_, false) => Some(Finding::note("web", format!("Rove knows no model {id}"), "See `rove api models-list`.")),
        (_, true) => None,
    })
}

fn is_named_here(provider: Provider, settings: &Settings) -> bool {
    match provider {
        Provider::Local => settings.is_set(settings::LOCAL_MODEL_URL),
        _ => {
            settings.is_set(settings::PROVIDER_KEY_FILE.of(provider.name()))
                || settings.is_set(settings::PROVIDER_KEY_ENV.of(provider.name()))
        }
    }
}

fn of_tool(tool: WebTool, settings: &Settings) -> Finding {
    let flag = match settings.missing_for(tool) {
        None => return Finding::fine("web", format!("web_{} is on", tool.name())),
        Some("web.search") => "--searxng-url or --brave-key-file",
        Some("web.browser") => "--browser",
        Some(_) => "--safety-model",
    };
    Finding::note("web", format!("web_{} is off", tool.name()), format!("To use it, give {flag}."))
}
