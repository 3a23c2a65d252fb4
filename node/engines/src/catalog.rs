//! Lists and looks up engines: those that Rove knows by name, the user's presets, and plugins' engines.

use rove_os::Environment;
use rove_runtime::plugin::{self, Plugin};
use rove_runtime::prelude::*;

use super::{CommandLine, EnginePin, Protocol};

pub struct Catalog<'a>(pub &'a Settings);

/// An engine id or a command line, looked up.
#[derive(Debug, Clone)]
pub struct Engine {
    /// The id or command line that the caller gave.
    pub selector: String,
    pub protocol: Protocol,
    pub command: CommandLine,
    /// The plugin that declares the engine, and the declaration.
    pub plugin: Option<Box<(Plugin, plugin::Engine)>>,
}

impl Catalog<'_> {
    pub fn max_live(&self) -> Result<Option<u32>> {
        Ok(u32::try_from(self.0.get(settings::MAX_LIVE_SESSIONS)?).ok().filter(|limit| *limit > 0))
    }

    fn plugin_engines(&self) -> impl Iterator<Item = (&Plugin, &plugin::Engine)> {
        self.0.plugins().iter().flat_map(|plugin| plugin.manifest.engines.iter().map(move |engine| (plugin, engine)))
    }

    /// No plugin can take the id of an engine that Rove knows.
    fn plugin_engine(&self, id: &str) -> Option<(&Plugin, &plugin::Engine)> {
        self.plugin_engines().find(|(_, engine)| engine.id == id && named(id).is_none())
    }

    /// The built-in engines, then the user's and the plugins', then the contrib engines.
    pub fn ids(&self) -> Result<Vec<String>> {
        let named = |built_in| {
            let protocols = Protocol::named().filter(move |protocol| protocol.is_built_in() == built_in);
            protocols.map(|protocol| protocol.name().to_owned())
        };
        let mut ids = Vec::new();
        let declared = self.plugin_engines().map(|(_, engine)| engine.id.clone());
        for id in named(true).chain(self.0.get(settings::CUSTOM_ENGINE_IDS)?).chain(declared).chain(named(false)) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    pub fn enabled_ids(&self) -> Result<Vec<String>> {
        let disabled = self.0.get(settings::DISABLED_ENGINE_IDS)?;
        Ok(self.ids()?.into_iter().filter(|id| !disabled.contains(id)).collect())
    }

    /// The engines to offer. A contrib engine is offered only if `environment` has its program. Blocks.
    pub fn entries(&self, environment: &Environment) -> Result<Vec<(pb::EngineEntry, Engine)>> {
        let custom = self.0.get(settings::CUSTOM_ENGINE_IDS)?;
        let mut entries = Vec::new();
        for id in self.enabled_ids()? {
            let engine = self.resolve(&id)?;
            let known = named(&id);
            let builtin = known.is_some_and(Protocol::is_built_in);
            if known.is_some() && !builtin && !custom.contains(&id) && engine.is_installed(environment) == Some(false) {
                continue;
            }
            let name = engine.plugin.as_ref().map_or(id.as_str(), |found| &found.1.name);
            let name = known.map_or(name, |protocol| protocol.facts().display_name);
            let models = engine.protocol.facts().models;
            let entry = pb::EngineEntry {
                builtin,
                name: self.0.text(settings::ENGINE_NAME.of(&id))?.unwrap_or_else(|| name.to_owned()),
                command: engine.command.text().to_owned(),
                protocol: engine.protocol.name().to_owned(),
                models: models.map(|models| pb::Names { names: models.iter().map(ToString::to_string).collect() }),
                status: None,
                id,
            };
            entries.push((entry, engine));
        }
        Ok(entries)
    }

    /// Takes an id or a whole command line.
    pub fn resolve(&self, selector: &str) -> Result<Engine> {
        let selector = selector.trim();
        let ids = self.ids()?;
        let line_of = |id: &str| {
            let argv = self.plugin_engine(id).map(|(plugin, engine)| plugin.argv(&engine.command));
            let declared = argv.and_then(|argv| shlex::try_join(argv.iter().map(String::as_str)).ok());
            let usual = || named(id).map_or(id, |protocol| protocol.adapter().command()).to_owned();
            Ok::<_, Error>(self.0.text(settings::ENGINE_COMMAND.of(id))?.or(declared).unwrap_or_else(usual))
        };
        // A preset's line, copied from `engine-list`, is still that preset.
        let preset = ids.iter().find(|id| *id == selector);
        let preset = preset.or_else(|| ids.iter().find(|id| line_of(id).is_ok_and(|line| line.trim() == selector)));
        let (command, declared) = match preset {
            Some(id) => {
                let declared: Option<Protocol> = self.0.get(settings::ENGINE_PROTOCOL.of(id).read_as())?;
                (CommandLine::parse(&line_of(id)?)?, declared.or(named(id)))
            }
            None => (CommandLine::parse(selector)?, None),
        };
        let protocol = declared.or_else(|| Protocol::of_program(command.program())).unwrap_or(Protocol::Generic);
        let plugin = preset.and_then(|id| self.plugin_engine(id));
        let plugin = plugin.map(|(plugin, engine)| Box::new((plugin.clone(), engine.clone())));
        Ok(Engine { selector: selector.to_owned(), protocol, command, plugin })
    }

    pub fn resolve_id(&self, id: &str) -> Result<Engine> {
        let ids = self.ids()?;
        if !ids.iter().any(|known| known == id) {
            let message = format!("there is no engine {id:?}; the ids are {}", ids.join(", "));
            return Err(Error::new(Code::BadFlag, message).next(["api", "engine-list"]));
        }
        self.resolve(id)
    }

    pub fn default_for(&self, repo: &Path) -> Result<Engine> {
        let enabled = self.enabled_ids()?;
        let (default, ids) = (self.0.text(settings::DEFAULT_VENDOR)?, self.ids()?);
        if let Some(unknown) = default.as_ref().filter(|id| !ids.contains(id)) {
            let message = format!("the setting defaultVendor is {unknown:?}, but the engines are {}", ids.join(", "));
            return Err(Error::new(Code::BadSettings, message).next(["api", "engine-list"]));
        }
        let preferred = [self.0.text(settings::LAST_ACTIVE_VENDOR.of(repo.display()))?, default];
        let chosen = preferred.iter().flatten().find(|id| enabled.contains(id)).or(enabled.first());
        self.resolve(chosen.ok_or_else(|| Error::new(Code::BadSettings, "disabledEngineIds leaves no default engine"))?)
    }
}

/// A warning for each plugin's engine whose id is already taken.
pub fn shadowed_engines(settings: &Settings) -> Vec<String> {
    let catalog = Catalog(settings);
    let shadowed = |(plugin, engine): (&Plugin, &plugin::Engine)| {
        let holder = catalog.plugin_engine(&engine.id).map(|(holder, _)| holder.id());
        let (id, winner) = (&engine.id, holder.unwrap_or("Rove"));
        let line = format!("the engine {id} of {} is not used: {winner} has that id", plugin.id());
        (holder != Some(plugin.id())).then_some(line)
    };
    catalog.plugin_engines().filter_map(shadowed).collect()
}

fn named(id: &str) -> Option<Protocol> {
    Protocol::named().find(|protocol| protocol.name() == id)
}

impl Engine {
    /// Says what would have the engine stop for a person before it can commit, as far as these settings tell.
    pub fn unattended_warning(&self, settings: &Settings) -> Result<Option<String>> {
        let is_confined = self.protocol == Protocol::Codex && crate::adapters::codex::has_usual_sandbox(&self.command);
        let setting = settings::CODEX_ALLOW_GIT_WRITES;
        let warning = format!(
            "Codex will stop to ask before it commits; on each machine that may run it, run: rove config set {} true",
            setting.key()
        );
        Ok((is_confined && !settings.get(setting)?).then_some(warning))
    }

    /// Pins the model and the effort. Fails if the engine does not support them.
    pub fn pin(&self, model: Option<String>, effort: Option<String>) -> Result<EnginePin> {
        let facts = self.protocol.facts();
        let refuse = |code, message| Error::new(code, message).with(|error| error.engine = Some(facts.id.to_owned()));
        if model.is_some() && !facts.takes_model {
            return Err(refuse(Code::BadModel, format!("Rove does not know how to give {} a model", self.selector))
                .hint("Put the engine's own flag into --command."));
        }
        if let Some(effort) = effort.as_deref().filter(|effort| !facts.effort_levels.contains(effort)) {
            let message = match facts.effort_levels {
                [] => format!("{} has no effort levels", self.selector),
                levels => format!("{} has no effort level {effort:?}; it has {}", self.selector, levels.join(", ")),
            };
            let names = facts.effort_levels.iter().map(ToString::to_string).collect();
            return Err(refuse(Code::BadEffort, message).with(|error| error.levels = Some(pb::Names { names })));
        }
        Ok(EnginePin { command: self.selector.clone(), protocol: self.protocol, model, effort })
    }

    pub fn choice(&self, pin: &EnginePin) -> pb::EngineChoice {
        pb::EngineChoice {
            vendor: self.protocol.name().to_owned(),
            command: self.command.text().to_owned(),
            model: pin.model.clone(),
            effort: pin.effort.clone(),
        }
    }
}

impl EnginePin {
    /// This is only a warning, because a gateway can serve any model to any engine.
    pub fn foreign_model_warning(&self) -> Option<String> {
        let facts = self.protocol.facts();
        let model = self.model.as_ref()?;
        let is_foreign = facts.foreign_models.iter().any(|prefix| model.starts_with(prefix));
        is_foreign.then(|| {
            format!("the model {model} looks like another vendor's, which {} may not serve", facts.display_name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_protocol_setting_takes_every_protocol_and_no_other() {
        let mut known: Vec<_> = Protocol::named().chain([Protocol::Generic]).map(Protocol::name).collect();
        let choices = settings::ENGINE_PROTOCOL.row.kind.to_string();
        let mut taken: Vec<_> = choices.split('|').collect();
        known.sort_unstable();
        taken.sort_unstable();
        assert_eq!(taken, known);
    }
}
