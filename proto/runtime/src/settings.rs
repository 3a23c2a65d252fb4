//! The user's settings: one flat JSON object with dotted keys.

mod derived;
mod help;
mod keys;
mod kind;
mod setting;
mod table;
mod values;
mod zone;

use rove_proto::{limits, without_bom};

use crate::basics::*;
use crate::plugin::{Command, Manifest, Plugin, Registry};
use crate::save_json;

pub use help::{describe, page};
pub use kind::Kind;
pub use setting::{Family, Setting};
pub use table::*;
pub use values::{DraftFallback, Instance, SearchProvider};

/// The file is read for every call, so its size is limited.
const MAX_BYTES: usize = 16 << 20;

/// The settings as they were when read. Daemons read them afresh for each call, so an edit needs no restart.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    file: PathBuf,
    values: Map<String, Value>,
    /// What is wrong with each faulty entry, by key.
    faults: BTreeMap<String, String>,
    plugins: Vec<Plugin>,
}

impl Settings {
    pub async fn read(home: &Home) -> Result<Self> {
        let file = home.settings_file();
        blocking(move || Self::load(file)).await
    }

    /// Changes the file under a lock. A file that does not parse is left as it is.
    pub async fn edit<T: Send + 'static>(
        home: &Home,
        change: impl FnOnce(&mut Settings) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = home.settings_file();
        blocking(move || {
            let folder = file.parent().unwrap_or(Path::new("/"));
            let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
            let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
            let _lock = lock.describe(format_args!("lock {}", folder.display()))?;

            let mut settings = Self::load(file)?;
            let before = settings.values.clone();
            let outcome = change(&mut settings)?;
            if settings.values != before {
                settings.check_size()?;
                save_json(&settings.file, &settings.values)
                    .describe(format_args!("write {}", settings.file.display()))?;
            }
            Ok(outcome)
        })
        .await
    }

    /// A file that could not be read again would stop every call, `config unset` too.
    fn check_size(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.values).describe("write the settings")?;
        if text.len() < MAX_BYTES {
            return Ok(());
        }
        let message = format!("the settings would be over the limit of {}", limits::size(MAX_BYTES));
        Err(Error::new(Code::BadSettings, message))
    }

    fn load(file: PathBuf) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::new(Code::BadSettings, format!("cannot read the settings in {}: {cause}", file.display()))
                .hint("Mend the file or move it away. Rove has not changed it.")
        };
        let text =
            limits::read_text(&file, MAX_BYTES).if_found().map_err(|cause| unusable(&cause))?.unwrap_or_default();
        let values = match without_bom(&text) {
            blank if blank.trim().is_empty() => Map::new(),
            text => serde_json::from_str(text).map_err(|cause| unusable(&cause))?,
        };
        let faults = values.iter().filter_map(|(key, value)| Some((key.clone(), keys::fault(key, value)?))).collect();
        let settings = Self { file, values, faults, plugins: Vec::new() };
        // A plugin that is broken must hold up no call. `rove plugin list` says what is wrong with it.
        let enabled = settings.get(PLUGINS).unwrap_or_default().into_iter().filter(|(_, entry)| entry.enabled);
        Ok(Self { plugins: enabled.filter_map(|(id, entry)| entry.load(&id).ok()).collect(), ..settings })
    }

    /// The plugins that are enabled and whose manifests can be read, by id.
    pub fn plugins(&self) -> &[Plugin] {
        &self.plugins
    }

    /// Finds `PLUGIN.NAME` among one kind of command. A plugin's id may have dots in it too.
    pub fn plugin_command(&self, name: &str, kind: fn(&Manifest) -> &[Command]) -> Option<(&Plugin, &Command)> {
        let (id, own) = name.rsplit_once('.')?;
        let plugin = self.plugins().iter().find(|plugin| plugin.id() == id)?;
        Some((plugin, kind(&plugin.manifest).iter().find(|command| command.id == own)?))
    }

    pub async fn edit_plugins<T: Send + 'static>(
        home: &Home,
        change: impl FnOnce(&mut Registry) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        Self::edit(home, |settings| {
            let mut all = settings.get(PLUGINS)?;
            let outcome = change(&mut all)?;
            settings.set(PLUGINS, &all).map(|()| outcome)
        })
        .await
    }

    /// The setting's value, or else its default. Fails if the file has a value that the setting does not take.
    pub fn get<T: DeserializeOwned>(&self, setting: Setting<T>) -> Result<T> {
        let key = setting.key();
        let mut value = self.values.get(&key).filter(|value| !value.is_null());
        if let Some(fault) = self.faults.get(&key) {
            if !setting.row.is_read_unattended {
                return Err(self.refusal(&key, fault));
            }
            tracing::warn!("the default is used, since {fault}");
            value = None;
        }
        let read = match value {
            Some(value) => T::deserialize(value),
            None => T::deserialize(setting.row.default_of(&setting.member)),
        };
        read.map_err(|cause| self.refusal(&key, cause))
    }

    /// Reads one setting for work that has no caller to refuse. Whatever is wrong with it gives the default.
    pub async fn read_unattended<T: DeserializeOwned + Default>(home: &Home, setting: Setting<T>) -> T {
        let default = setting.row.default_of(&setting.member);
        let read = Self::read(home).await.and_then(|settings| settings.get(setting));
        read.inspect_err(|cause| tracing::warn!("{cause}"))
            .unwrap_or_else(|_| T::deserialize(default).unwrap_or_default())
    }

    pub fn is_set<T>(&self, setting: Setting<T>) -> bool {
        self.values.get(&setting.key()).is_some_and(|value| !value.is_null())
    }

    fn refusal(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        Error::new(Code::BadSettings, format!("the setting {key} in {} is wrong: {cause}", self.file.display()))
            .next(["config", "unset", key])
    }

    /// One sentence for each value of the wrong type and each misspelt key.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.faults.values().map(|fault| format!("in {}, {fault}", self.file.display()))
    }

    /// Whether this build has a use for the key.
    pub fn is_read(key: &str) -> bool {
        keys::is_read(key)
    }

    /// The keys that are set and are like none that this build reads.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        // The original keeps its tabs there, which are state and not settings.
        let keys = self.values.keys().filter(|key| !key.starts_with("terminalTabs."));
        keys.filter(|key| !keys::is_read(key) && !self.faults.contains_key(*key)).map(String::as_str)
    }

    /// Sets a key to what a person has typed, which is JSON or else text. Blocks.
    pub fn set_from_text(&mut self, key: &str, text: &str) -> Result<()> {
        limits::check_depth(text).map_err(|why| Error::new(Code::BadFlag, format!("the value of {key} {why}")))?;
        let json = serde_json::from_str::<Value>(text).ok().filter(|json| json.is_string() || !keys::takes_text(key));
        let value = json.unwrap_or_else(|| text.into());
        match keys::fault(key, &value) {
            Some(fault) => Err(Error::new(Code::BadFlag, fault)),
            None => {
                self.set_json(key, value);
                Ok(())
            }
        }
    }

    pub fn set<T: Serialize>(&mut self, setting: Setting<T>, value: &T) -> Result<()> {
        self.set_json(&setting.key(), serde_json::to_value(value).describe(format_args!("store {setting}"))?);
        Ok(())
    }

    /// Sets a key without checking it, since it may be another build's.
    pub fn set_json(&mut self, key: &str, value: Value) {
        self.values.insert(key.to_owned(), value);
    }

    /// Returns whether the key was set.
    pub fn unset(&mut self, key: &str) -> bool {
        self.values.shift_remove(key).is_some()
    }

    pub fn values(&self) -> &Map<String, Value> {
        &self.values
    }
}
