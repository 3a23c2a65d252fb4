//! The environment that engines and git run in: the login environment, overlaid with a local caller's variables.

mod checkouts;
mod login;

use rove_runtime::daemon::is_marker;
use rove_runtime::prelude::*;
use tokio::process::Command;

pub use self::login::{LoginEnvironment, umask};

/// Any of these variables shows that git started the caller, as a hook, an alias or a step of a rebase.
const UNDER_GIT: [&str; 5] = ["GIT_EXEC_PATH", "GIT_PREFIX", "GIT_INDEX_FILE", "GIT_DIR", "GIT_AUTHOR_DATE"];
/// A person may set these on purpose. When git started the caller, they describe the commit that git is making.
const SET_BY_GIT: [&str; 8] = [
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_EDITOR",
    "GIT_SEQUENCE_EDITOR",
    "GIT_MERGE_AUTOEDIT",
    "GIT_EXEC_PATH",
];
/// These variables describe the shell or terminal that they came from, so a new terminal must not get them.
const TERMINAL_VARIABLES: [&str; 9] =
    ["_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "SSH_TTY"];

#[derive(Debug, Clone, Default)]
pub struct Environment {
    variables: Arc<BTreeMap<OsString, OsString>>,
    /// Processes that a command leaves running in this environment end with this task.
    task: Option<TaskId>,
}

impl Environment {
    fn of(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let keep = |name: &OsStr| !is_marker(name) && !TERMINAL_VARIABLES.iter().any(|dropped| name == *dropped);
        Self { variables: Arc::new(variables.into_iter().filter(|(name, _)| keep(name)).collect()), task: None }
    }

    /// Overlays the caller's variables. The caller's PATH goes in front of this environment's.
    pub fn under(&self, caller: &[pb::Variable]) -> Self {
        let text = |bytes| OsStr::from_bytes(bytes).to_owned();
        let mut own = Self::of(caller.iter().map(|variable| (text(&variable.name), text(&variable.value))));
        if caller.iter().any(|variable| UNDER_GIT.iter().any(|name| variable.name == name.as_bytes())) {
            let git_exec_path = own.get("GIT_EXEC_PATH").map(PathBuf::from);
            let path: Vec<_> = own.path().filter(|folder| Some(folder) != git_exec_path.as_ref()).collect();
            own = SET_BY_GIT.into_iter().fold(own.with_path(path.into_iter()), Self::without);
        }
        self.overlaid(&own)
    }

    fn overlaid(&self, top: &Self) -> Self {
        let both = self.variables.iter().chain(top.variables.iter());
        Self::of(both.map(|(name, value)| (name.clone(), value.clone()))).with_path(top.path().chain(self.path()))
    }

    pub fn with(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.variables).insert(name.into(), value.into());
        self
    }

    pub fn without(mut self, name: impl AsRef<OsStr>) -> Self {
        if self.variables.contains_key(name.as_ref()) {
            Arc::make_mut(&mut self.variables).remove(name.as_ref());
        }
        self
    }

    pub fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let kept = self.variables.iter().filter(|(name, _)| name.to_str().is_some_and(&keeps));
        Self { variables: Arc::new(kept.map(|(name, value)| (name.clone(), value.clone())).collect()), ..self.clone() }
    }

    pub fn for_task(self, task: &TaskId) -> Self {
        Self { task: Some(task.clone()), ..self }
    }

    pub fn task(&self) -> Option<&TaskId> {
        self.task.as_ref()
    }

    pub fn with_all(self, variables: impl IntoIterator<Item = (impl Into<OsString>, String)>) -> Self {
        variables.into_iter().fold(self, |all, (name, value)| all.with(name, value))
    }

    pub fn with_path(self, folders: impl Iterator<Item = PathBuf>) -> Self {
        let mut path = Vec::new();
        // An empty entry means the current folder, where a repository could plant a program.
        for folder in folders.filter(|folder| !folder.as_os_str().is_empty()) {
            if !path.contains(&folder) {
                path.push(folder);
            }
        }
        match std::env::join_paths(path) {
            Ok(path) => self.with("PATH", path),
            Err(_) => self,
        }
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self) -> impl Iterator<Item = PathBuf> {
        self.get("PATH").into_iter().flat_map(std::env::split_paths)
    }

    pub fn home(&self) -> PathBuf {
        self.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_else(|| "/".into())
    }

    pub fn shell(&self) -> &Path {
        self.get("SHELL").map(Path::new).filter(|shell| shell.is_absolute()).unwrap_or(Path::new("/bin/sh"))
    }

    pub fn variables(&self) -> Arc<BTreeMap<OsString, OsString>> {
        self.variables.clone()
    }

    /// A command that runs `program` with only these variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter());
        command
    }

    pub fn encode(&self) -> Vec<pb::Variable> {
        let encode = |text: &OsString| text.as_bytes().to_vec();
        self.variables.iter().map(|(name, value)| pb::Variable { name: encode(name), value: encode(value) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(login: &Environment, caller: &[(&str, &str)]) -> Environment {
        let variable = |(name, value): &(&str, &str)| pb::Variable { name: (*name).into(), value: (*value).into() };
        login.under(&Vec::from_iter(caller.iter().map(variable)))
    }

    #[test]
    fn a_caller_overrides_the_login_environment_but_brings_no_agent_markers() {
        let login = Environment::default().with("PATH", "/login:/both").with("KEY", "login").with("ONLY", "login");

        let merged = under(&login, &[("PATH", "/both::/mine"), ("KEY", "own"), ("CLAUDECODE", "1")]);

        let get = |name| merged.get(name).and_then(OsStr::to_str);
        assert_eq!(get("PATH"), Some("/both:/mine:/login"));
        assert_eq!((get("KEY"), get("ONLY"), get("CLAUDECODE")), (Some("own"), Some("login"), None));
    }

    #[test]
    fn an_author_counts_unless_git_has_set_it() {
        let (login, guest) = (Environment::default().with("GIT_AUTHOR_NAME", "Me"), ("GIT_AUTHOR_NAME", "Guest"));
        assert_eq!(under(&login, &[guest]).get("GIT_AUTHOR_NAME").unwrap(), "Guest");

        let hooked = under(&login, &[guest, ("GIT_EXEC_PATH", "/git"), ("PATH", "/git:/bin")]);
        assert_eq!(
            (hooked.get("GIT_AUTHOR_NAME").unwrap(), hooked.get("PATH").unwrap()),
            ("Me".as_ref(), "/bin".as_ref())
        );
    }
}
