//! `rove-plugin.toml`.

use rove_proto::{BuiltIns, limits, version, without_bom};
use serde::de::IgnoredAny;

use super::{Rule, bad};
use crate::basics::*;

const FILE: &str = "rove-plugin.toml";
const MAX_BYTES: usize = 256 << 10;
const MAX_ID_CHARS: usize = 64;
/// `min_rove_version` counts in the original's releases. This is the first that asks for more than is here.
const FIRST_UNSUPPORTED: &str = "0.10";

/// Every event that a hook can be called for.
pub const EVENTS: &str = "task.created task.changed task.deleted task.landed task.pr-changed worktree.created \
    issue.changed note.filed message.delivered automation.dispatched automation.skipped automation.failed \
    quota.exhausted quota.resumed session.start session.end session.exited agent.running agent.idle \
    agent.turn-complete agent.permission-needed agent.rate-limited agent.error turn.started turn.completed turn.failed \
    turn.interrupted tool.pre tool.post tool.failed task.stuck queue.queued queue.started queue.joined \
    queue.sent-back queue.chosen";

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub name: String,
    pub version: String,
    min_rove_version: Option<String>,
    pub description: Option<String>,
    platforms: Option<Vec<String>>,
    #[serde(default)]
    pub build: Vec<Command>,
    #[serde(default)]
    pub startup: Vec<Command>,
    #[serde(default)]
    pub shutdown: Vec<Command>,
    #[serde(default)]
    pub actions: Vec<Command>,
    #[serde(default)]
    pub events: Vec<Command>,
    #[serde(default)]
    pub panes: Vec<Command>,
    #[serde(default)]
    pub engines: Vec<Engine>,
    #[serde(default)]
    pub settings: Vec<Setting>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// Any table that runs a program. Each kind uses some of the keys.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Command {
    pub command: Vec<String>,
    #[serde(default)]
    pub id: String,
    pub title: Option<String>,
    #[serde(default)]
    pub on: String,
    #[serde(default)]
    pub placement: Placement,
    timeout_ms: Option<u32>,
    platforms: Option<Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    #[default]
    Split,
    Tab,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Engine {
    pub id: String,
    pub name: String,
    pub command: Vec<String>,
    #[serde(default)]
    pub first_message_delivery: Delivery,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    #[default]
    Argv,
    Paste,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Setting {
    pub key: String,
    pub label: Option<String>,
    #[serde(default)]
    r#type: String,
    #[serde(default)]
    options: Vec<String>,
    default: Option<Value>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Manifest {
    /// Blocks.
    pub fn read(root: &Path) -> Result<Self> {
        let file = root.join(FILE);
        let text = fs::metadata(&file).and_then(|found| match found.is_file() {
            true => limits::read_text(&file, MAX_BYTES),
            false => Err(io::Error::other("it is not a regular file")),
        });
        let manifest = text.map_err(|cause| cause.to_string()).and_then(|text| Self::parse(&text));
        manifest.map_err(|why| bad(format!("cannot use {}: {}", file.display(), why.trim_end())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut it: Self = toml::from_str(without_bom(text)).map_err(|cause| cause.to_string())?;
        check_id("the id", &it.id, "._-")?;
        if BuiltIns::ALL.iter().any(|(id, _)| *id == it.id) {
            return Err(format!("{} is the id of a built-in plugin", it.id));
        }
        if let Some(least) = it.min_rove_version.as_ref().filter(|it| !version::is_older(it, FIRST_UNSUPPORTED)) {
            return Err(format!("it needs the plugin interface of {least}, and this is that of 0.9"));
        }
        if !runs_here(it.platforms.as_deref()) {
            return Err(format!("it is not for {}", std::env::consts::OS));
        }
        for list in [&mut it.build, &mut it.startup, &mut it.shutdown, &mut it.actions, &mut it.events, &mut it.panes] {
            list.retain(|command| runs_here(command.platforms.as_deref()));
            list.iter().try_for_each(|command| check_argv(&command.command))?;
        }
        it.engines.iter().try_for_each(|engine| check_argv(&engine.command))?;
        check_ids("an action's id", it.actions.iter().map(|action| &action.id), "_-")?;
        check_ids("a pane's id", it.panes.iter().map(|pane| &pane.id), "_-")?;
        check_ids("an engine's id", it.engines.iter().map(|engine| &engine.id), "_-")?;
        check_ids("a setting's key", it.settings.iter().map(|setting| &setting.key), "._-")?;
        if it.events.iter().any(|hook| hook.on.is_empty()) {
            return Err("each of [[events]] needs `on`".to_owned());
        }
        Ok(it)
    }

    /// Warnings about what the manifest asks for and this build does not offer.
    pub fn warnings(&self) -> Vec<String> {
        let idle = self.events.iter().filter(|hook| !EVENTS.split(' ').any(|event| hook.hears(event)));
        let idle = idle.map(|hook| format!("there is no event {:?}, so its hook never runs", hook.on));
        let commands = [&self.build, &self.startup, &self.shutdown, &self.actions, &self.events, &self.panes];
        let tables = commands.into_iter().flatten().map(|it| &it.others).chain([&self.others]);
        let tables =
            tables.chain(self.engines.iter().map(|it| &it.others)).chain(self.settings.iter().map(|it| &it.others));
        let unknown: BTreeSet<_> = tables.flat_map(BTreeMap::keys).collect();
        unknown.into_iter().map(|key| format!("{key:?} is not supported, and has no effect")).chain(idle).collect()
    }
}

impl Command {
    pub fn hears(&self, event: &str) -> bool {
        self.on.strip_suffix('*').map_or(self.on == event, |start| event.starts_with(start))
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_ms.map(|millis| Duration::from_millis(millis.into()))
    }
}

impl Setting {
    pub(super) fn default(&self) -> Option<String> {
        self.default.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    pub fn check(&self, value: &str) -> Result<()> {
        let (fits, wanted) = match self.r#type.as_str() {
            _ if !self.options.is_empty() => (self.options.iter().any(|it| it == value), self.options.join(", ")),
            "boolean" => (value.parse::<bool>().is_ok(), "true or false".to_owned()),
            "number" => (value.parse().is_ok_and(f64::is_finite), "a number".to_owned()),
            _ => return Ok(()),
        };
        if fits { Ok(()) } else { Err(bad(format!("{} cannot be {value:?}; it takes {wanted}", self.key))) }
    }
}

fn runs_here(platforms: Option<&[String]>) -> bool {
    platforms.is_none_or(|platforms| platforms.iter().any(|it| it.replace("darwin", "macos") == std::env::consts::OS))
}

fn check_argv(argv: &[String]) -> Result<(), String> {
    let is_sound = argv.first().is_some_and(|program| !program.is_empty()) && !argv.concat().contains('\0');
    if is_sound { Ok(()) } else { Err(format!("the command {argv:?} names no program, or has a NUL in it")) }
}

/// An id names a folder, so it has to be plain.
fn check_id(what: &str, id: &str, marks: &str) -> Result<(), String> {
    let is_plain = id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.len() <= MAX_ID_CHARS
        && id.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter));
    let why = || format!("{what} is {id:?}, and has to be up to {MAX_ID_CHARS} letters, digits and any of {marks}");
    is_plain.then_some(()).ok_or_else(why)
}

fn check_ids<'a>(what: &str, ids: impl Iterator<Item = &'a String>, marks: &str) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for id in ids {
        check_id(what, id, marks)?;
        if !seen.insert(id) {
            return Err(format!("{what}, {id}, is used twice"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "id = 'a.b'\nname = 'A'\nversion = '1'\n";

    #[test]
    fn a_manifest_reads_the_same_as_windows_saves_it() {
        let text = format!("{HEAD}description = 'Café'\n[[events]]\non = 'task.*'\ncommand = ['./hook']\n");
        let clean = Manifest::parse(&text).unwrap();
        assert_eq!(Manifest::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), Ok(clean.clone()));
        assert!(clean.events[0].hears("task.created") && !clean.events[0].hears("turn.started"));
    }

    #[test]
    fn each_mistake_is_named() {
        let engine = "[[engines]]\nid = 'e'\nname = 'E'\ncommand = ['e']\n[[engines.rules]]\nstate = 'idle'\n";
        for (text, why) in [
            (HEAD.replace("a.b", "../up"), "the id is"),
            (HEAD.replace("a.b", "kanban"), "built-in"),
            (format!("{HEAD}platforms = ['windows']"), "it is not for"),
            (format!("{HEAD}min_rove_version = '1.2.0'"), "interface of 1.2.0"),
            (format!("{HEAD}[[build]]\ncommand = []"), "names no program"),
            (format!("{HEAD}[[build]]\ncommand = 'make'"), "line 5"),
            (format!("{HEAD}[[events]]\ncommand = ['x']"), "needs `on`"),
            (HEAD.to_owned() + &"[[panes]]\nid = 'p'\ncommand = ['x']\n".repeat(2), "used twice"),
            (format!("{HEAD}{engine}"), "needs one of"),
            (format!("{HEAD}{engine}line_regex = '('"), "unclosed group"),
        ] {
            let refusal = Manifest::parse(&text).unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
