//! Reads the variables and the umask that the user's login shell sets up.

use memchr::memmem;
use rove_runtime::daemon::ON_DEMAND_VARIABLE;
use rove_runtime::prelude::*;
use rove_runtime::ssh_agent::{self, Check};
use rustix::fs::{Mode, RawMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::Environment;

const SHELL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SHELL_OUTPUT: u64 = 4 << 20;
/// Start-up files may print anything, so the shell prints its answer between two of these lines.
const DELIMITER: &str = "--rove-environment--";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
/// The only variables that tasks inherit from the caller that started the node. No profile sets them.
const INHERITED_VARIABLES: [&str; 7] = ["HOME", "USER", "LOGNAME", "SHELL", "LANG", "XDG_RUNTIME_DIR", "ROVE_HOME_DIR"];
/// The node needs these programs on the PATH, wherever they are installed.
const TOOLS: [&str; 3] = ["git", "gh", "bwrap"];
/// The variables that a start-up file checks before it hands the terminal to a multiplexer.
const MULTIPLEXER_VARIABLES: [(&str, &str); 5] = [
    ("TMUX", "/dev/null,0,0"),
    ("STY", "0.rove"),
    ("ZELLIJ", "0"),
    ("TERM", "screen-256color"),
    ("TERM_PROGRAM", "tmux"),
];

/// Reads `.bashrc` with `exec` turned into `exit`, and runs `$0` when the shell exits.
const UNTIL_EXEC: &str = r#"exec() { [ $# = 0 ] || exit; }; trap "$0" EXIT; . ~/.bashrc"#;

/// Cached, because a process can read its umask only by changing it.
static UMASK: parking_lot::Mutex<Option<u32>> = parking_lot::Mutex::new(None);

/// The login shell's umask, once the shell has been asked.
pub fn umask() -> Option<u32> {
    *UMASK.lock()
}

/// Caches the login environment. It is read again now and then, so that a new PATH needs no restart.
#[derive(Default)]
pub struct LoginEnvironment(Mutex<Option<(Instant, Environment)>>);

impl LoginEnvironment {
    /// Uses `environment` for the next hour without asking the shell, so that a unit test reads nobody's profile.
    pub async fn set(&self, environment: Environment) {
        *self.0.lock().await = Some((Instant::now() + Duration::from_hours(1), environment));
    }

    pub async fn get(&self, max_age: Duration) -> Environment {
        let asked = Instant::now();
        let mut cached = self.0.lock().await;
        if let Some((_, environment)) = cached.as_ref().filter(|(at, _)| asked.duration_since(*at) <= max_age) {
            return environment.clone();
        }
        let own = Environment::of(std::env::vars_os());
        let is_started_by_caller = std::env::var_os(ON_DEMAND_VARIABLE).is_some();
        let start = match is_started_by_caller {
            true => own.only(|name| INHERITED_VARIABLES.contains(&name)).with("PATH", SYSTEM_PATH),
            false => own.clone(),
        };
        let environment = match log_in(&start).await {
            Ok(login) if is_started_by_caller => with_tools(login, own).await,
            // A profile may set PATH from scratch, and drop the folders that a service or a container has given.
            Ok(login) => own.overlaid(&login),
            Err(cause) => {
                tracing::warn!("{} did not give its environment: {cause}", own.shell().display());
                start.with_path(own.path())
            }
        };
        cached.insert((Instant::now(), environment)).1.clone()
    }

    /// The login environment, overlaid with a local caller's variables, and with an ssh agent that exists.
    pub async fn under(&self, home: &Home, max_age: Duration, caller: &[pb::Variable], check: Check) -> Environment {
        let login = self.get(max_age).await;
        let environment = login.under(caller);
        let given = caller.iter().find(|variable| variable.name == ssh_agent::VARIABLE.as_bytes());
        let given = given.map(|variable| OsStr::from_bytes(&variable.value));
        // A caller asks for no agent by setting the variable to nothing.
        if given.is_some_and(OsStr::is_empty) {
            return environment;
        }
        match ssh_agent::choose(home, given, login.get(ssh_agent::VARIABLE), check).await {
            Some(socket) => environment.with(ssh_agent::VARIABLE, socket),
            None => environment.without(ssh_agent::VARIABLE),
        }
    }
}

/// Adds the folders of the tools that only the node's own PATH leads to, as in a container.
async fn with_tools(login: Environment, own: Environment) -> Environment {
    let theirs = login.clone();
    let find = move || {
        let place = |tool, environment: &Environment| which::which_in(tool, environment.get("PATH"), "/").ok();
        let missing = TOOLS.into_iter().filter(|tool| place(*tool, &theirs).is_none());
        Ok(missing.filter_map(|tool| place(tool, &own)?.parent().map(PathBuf::from)).collect::<Vec<_>>())
    };
    let folders = rove_proto::blocking(find).await.unwrap_or_default();
    login.clone().with_path(login.path().chain(folders))
}

async fn log_in(start: &Environment) -> io::Result<Environment> {
    let failure = match ask_shell(start, ShellMode::Interactive).await {
        Ok(login) => return Ok(login),
        Err(cause) => cause,
    };
    // A start-up file has put another program in the shell's place, as `exec tmux` does, or has never returned.
    let profile = ask_shell(start, ShellMode::Profile).await;
    if failure.kind() == io::ErrorKind::TimedOut {
        tracing::warn!("the start-up files of {} took too long, so only its profile counts", start.shell().display());
        return profile;
    }
    let inside = profile.as_ref().unwrap_or(start).clone();
    let inside = MULTIPLEXER_VARIABLES.into_iter().fold(inside, |inside, (name, value)| inside.with(name, value));
    let mut login = ask_shell(&inside, ShellMode::Interactive).await;
    if login.as_ref().is_err_and(|cause| cause.kind() != io::ErrorKind::TimedOut) && start.shell().ends_with("bash") {
        login = ask_shell(&inside, ShellMode::BashUntilExec).await;
    }
    login.map(|login| login.without("TERM")).or(profile)
}

#[derive(Clone, Copy)]
enum ShellMode {
    Interactive,
    /// Reads only the login files.
    Profile,
    /// Reads `.bashrc`, and answers at the point where that file would exit or run `exec`.
    BashUntilExec,
}

async fn ask_shell(start: &Environment, shell: ShellMode) -> io::Result<Environment> {
    let print = format!("echo {DELIMITER}; /bin/sh -c umask; /usr/bin/env -0; echo {DELIMITER}");
    let mut command = start.command(start.shell());
    match (start.shell().file_name().and_then(OsStr::to_str), shell) {
        (_, ShellMode::BashUntilExec) => command.args(["--norc", "-ic", UNTIL_EXEC, &print]),
        // The C shells take -l only as their sole argument.
        (Some("tcsh" | "csh"), ShellMode::Interactive) => command.args(["-ic", &print]),
        (Some("tcsh" | "csh"), ShellMode::Profile) => command.arg("-l"),
        // A login bash reads only the profile, and an interactive one only .bashrc.
        (Some("bash"), ShellMode::Interactive) => command.args(["-lc", r#"exec "$BASH" -ic "$0""#, &print]),
        (_, ShellMode::Interactive) => command.args(["-i", "-l", "-c", &print]),
        (_, ShellMode::Profile) => command.args(["-l", "-c", &print]),
    };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: setsid is async-signal-safe. It keeps an interactive shell off the terminal of a foreground node.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A start-up file may replace the shell, as `exec zsh` does. The new shell then reads the command here.
        let _ = input.write_all(format!("{print}\n").as_bytes()).await;
    }
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_SHELL_OUTPUT);

    // Stop at the answer, because a program that a start-up file left running may keep the pipe open.
    let read = async {
        let mut output = Vec::new();
        while stdout.read_buf(&mut output).await? > 0 {
            if let Some(answer) = ShellAnswer::parse(&output) {
                return Ok(answer);
            }
        }
        Err(io::Error::other("it exited first"))
    };
    let answer = timeout(SHELL_TIMEOUT, read).await.inspect_err(|_| {
        if let Some(leader) = child.id() {
            crate::sweep::kill_group(leader);
        }
    })??;
    *UMASK.lock() = Some(answer.umask);
    // Git creates a task's files, and inherits this umask.
    rustix::process::umask(Mode::from_raw_mode(answer.umask as RawMode));
    let login = Environment::of(answer.variables);
    Ok(start.overlaid(&login).with_path(login.path()))
}

struct ShellAnswer {
    umask: u32,
    variables: Vec<(OsString, OsString)>,
}

impl ShellAnswer {
    fn parse(output: &[u8]) -> Option<Self> {
        let delimiter = format!("{DELIMITER}\n");
        let mut delimiters = memmem::find_iter(output, &delimiter);
        let answer = &output[delimiters.next()? + delimiter.len()..delimiters.next()?];
        let (umask, listing) = answer.split_at(memchr::memchr(b'\n', answer)? + 1);
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        // A prompt or a window title may come before the digits.
        let digits = umask.trim_ascii_end().last_chunk::<3>().and_then(|digits| str::from_utf8(digits).ok())?;
        let variables = listing.split(|byte| *byte == 0).filter_map(variable).collect();
        Some(Self { umask: u32::from_str_radix(digits, 8).ok()?, variables })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_found_among_whatever_start_up_files_print() {
        let output = format!("greeting\n{DELIMITER}\n0027\nPATH=/bin\0KEY=two\nlines=\0{DELIMITER}\nbye");
        assert!(ShellAnswer::parse(&output.as_bytes()[..50]).is_none());
        let answer = ShellAnswer::parse(output.as_bytes()).unwrap();
        assert_eq!(answer.umask, 0o027);
        assert_eq!(answer.variables, [("PATH".into(), "/bin".into()), ("KEY".into(), "two\nlines=".into())]);
    }
}
