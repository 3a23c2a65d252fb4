//! Reads the user's Codex settings. Rove never writes them.

use toml::Table;

use crate::adapters::prelude::*;

const INSTRUCTIONS: &str = "developer_instructions";
/// The kernel takes 128 KiB in one argument.
const MAX_SETTING_BYTES: usize = 120_000;

pub(super) fn home(environment: &Environment) -> PathBuf {
    super::HOME.in_environment(environment)
}

fn text(folder: &Path, key: &str) -> Result<Option<String>, String> {
    let file = folder.join("config.toml");
    let config: Table = match rove_os::sandbox::open(&file).and_then(std::io::read_to_string) {
        Ok(text) => text.parse().map_err(|_| format!("{} does not parse", file.display()))?,
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        Err(cause) => return Err(format!("{}: {cause}", file.display())),
    };
    Ok(config.get(key).and_then(toml::Value::as_str).map(str::to_owned))
}

/// Whether the user has set a model provider other than OpenAI. Codex then needs no sign-in.
pub(super) fn has_own_provider(environment: &Environment) -> bool {
    text(&home(environment), "model_provider").is_ok_and(|provider| provider.is_some_and(|name| name != "openai"))
}

/// The `-c` setting that adds `added` to the user's own instructions, which it would otherwise replace.
pub(super) fn instructions_setting(spec: &LaunchSpec, added: &str) -> Result<String, String> {
    if spec.command.mentions(&[INSTRUCTIONS, "--profile", "-p"]) {
        return Err(format!("that would replace any {INSTRUCTIONS} of its command line or profile"));
    }
    let own = text(&spec.folder.join(".codex"), INSTRUCTIONS)?.or(text(&home(&spec.environment), INSTRUCTIONS)?);
    let whole = own.map_or_else(|| added.to_owned(), |own| format!("{own}\n\n{added}"));
    // A JSON string is also a TOML string, unless it contains DEL.
    let setting = format!("{INSTRUCTIONS}={}", json!(whole.replace('\x7f', "")));
    match setting.len() {
        ..=MAX_SETTING_BYTES => Ok(setting),
        _ => Err(format!("the text is over the {MAX_SETTING_BYTES} bytes that fit in an argument")),
    }
}
