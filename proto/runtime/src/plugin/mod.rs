//! Plugins: folders with a manifest, whose commands Rove runs. The settings say which there are.

mod built_in;
mod manifest;
mod rules;

use std::io::Write;

use crate::basics::*;
use crate::{daemon, log_file};
pub use built_in::{read_built_ins, set_built_in};
pub use manifest::{Command, Delivery, EVENTS, Engine, Manifest, Placement};
pub use rules::{Rule, ScreenState};

const LOG_BYTES: usize = 512 << 10;

/// What the settings hold of one plugin.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub root: PathBuf,
    pub enabled: bool,
    /// The repository that it was cloned from. `None` if the folder is the user's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
}

/// The installed plugins, by id.
pub type Registry = BTreeMap<String, Entry>;

pub fn bad(message: impl Into<String>) -> Error {
    Error::new(Code::BadPlugin, message)
}

/// Holds its `checkout`, `config`, `state` and `log`. The original Rove has `plugins`.
pub fn folder(home: &Home, id: &str) -> PathBuf {
    home.state("plugins.d").join(id)
}

/// Adds an entry to a plugin's log. Blocks.
pub fn log(home: &Home, id: &str, what: &str, output: &str) -> io::Result<()> {
    let folder = folder(home, id);
    fs::create_dir_all(&folder)?;
    // The node's hooks and a person's actions all write here, and any of them may rotate it.
    let turn = File::open(&folder)?;
    turn.lock()?;
    let lines: String = output.lines().map(|line| format!("    {}\n", line.replace(char::is_control, " "))).collect();
    let mut log = log_file::rotating(folder.join("log"), LOG_BYTES);
    log.write_all(format!("{} {what}\n{lines}", time::iso(time::now())).as_bytes())
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plugin {
    pub entry: Entry,
    pub manifest: Manifest,
}

impl Entry {
    /// Blocks.
    pub fn load(self, id: &str) -> Result<Plugin> {
        let manifest = Manifest::read(&self.root)?;
        if manifest.id != id {
            return Err(bad(format!("the manifest in {} now has the id {}", self.root.display(), manifest.id)));
        }
        Ok(Plugin { entry: self, manifest })
    }
}

impl Plugin {
    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    /// A command as it can be run from any folder.
    pub fn argv(&self, command: &[String]) -> Vec<String> {
        let root = self.entry.root.to_string_lossy();
        let word = |word: &String| match word.strip_prefix("./").or(word.strip_prefix("$ROVE_PLUGIN_ROOT/")) {
            Some(file) => format!("{root}/{file}"),
            None => word.clone(),
        };
        command.iter().map(word).collect()
    }

    /// What each of its commands is given.
    pub fn variables(&self, home: &Home) -> Vec<(String, String)> {
        let own = folder(home, self.id());
        let paths = [
            ("ROVE_HOME_DIR", home.root().to_owned()),
            ("ROVE_BIN_PATH", home.bin().join("rove")),
            ("ROVE_SOCKET_PATH", home.socket(daemon::JSON_SOCKET)),
            ("ROVE_PLUGIN_ID", self.id().into()),
            ("ROVE_PLUGIN_ROOT", self.entry.root.clone()),
            ("ROVE_PLUGIN_CONFIG_DIR", own.join("config")),
            ("ROVE_PLUGIN_STATE_DIR", own.join("state")),
        ];
        let settings = self.settings().filter_map(|(key, value)| {
            Some((format!("ROVE_PLUGIN_SETTING_{}", key.to_uppercase().replace(['-', '.'], "_")), value?))
        });
        paths.into_iter().map(|(name, path)| (name.into(), path.to_string_lossy().into())).chain(settings).collect()
    }

    /// Each setting that the plugin declares, with the user's value or else its default.
    pub fn settings(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.manifest.settings.iter().map(|setting| {
            (setting.key.as_str(), self.entry.settings.get(&setting.key).cloned().or_else(|| setting.default()))
        })
    }
}
