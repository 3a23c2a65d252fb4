//! What the user's login shell sets up: its variables and its umask.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use memchr::memmem;
use rove_proto::pb;
use rove_runtime::Home;
use rove_runtime::daemon::ON_DEMAND_VARIABLE;
use rove_runtime::ssh_agent::{self, Check};
use rustix::fs::{Mode, RawMode};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::Environment;

const SHELL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SHELL_OUTPUT: u64 = 4 << 20;
/// Start-up files may print anything, so the answer comes between two of these.
const FENCE: &str = "--rove-environment--";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";
/// What a node that a caller has started keeps of that caller's variables, for tasks. No profile sets them.
const OF_THE_USER: [&str; 7] = ["HOME", "USER", "LOGNAME", "SHELL", "LANG", "XDG_RUNTIME_DIR", "ROVE_HOME_DIR"];
/// The node cannot work without these, wherever they are installed.
const TOOLS: [&str; 3] = ["git", "gh", "bwrap"];
/// What a start-up file looks at before it hands the terminal to a multiplexer.
const IN_A_MULTIPLEXER: [(&str, &str); 5] = [
    ("TMUX", "/dev/null,0,0"),
    ("STY", "0.rove"),
    ("ZELLIJ", "0"),
    ("TERM", "screen-256color"),
    ("TERM_PROGRAM", "tmux"),
];

/// Runs `$0` as the shell ends.
const UNTIL_EXEC: &str = r#"exec() { [ $# = 0 ] || exit; }; trap "$0" EXIT; . ~/.bashrc"#;

/// A process can read its own only by changing it.
static UMASK: parking_lot::Mutex<Option<u32>> = parking_lot::Mutex::new(None);

/// The login shell's, once it has been asked.
pub fn umask() -> Option<u32> {
    *UMASK.lock()
}

/// The shell is asked again now and then, so that a new PATH needs no restart.
#[derive(Default)]
pub struct Login(Mutex<Option<(Instant, Environment)>>);

impl Login {
    pub async fn get(&self, max_age: Duration) -> Environment {
        let asked = Instant::now();
        let mut cached = self.0.lock().await;
        if let Some((_, environment)) = cached.as_ref().filter(|(at, _)| asked.duration_since(*at) <= max_age) {
            return environment.clone();
        }
        let own = Environment::of(std::env::vars_os());
        let is_a_callers = std::env::var_os(ON_DEMAND_VARIABLE).is_some();
        let start = match is_a_callers {
            true => own.only(|name| OF_THE_USER.contains(&name)).with("PATH", SYSTEM_PATH),
            false => own.clone(),
        };
        let environment = match log_in(&start).await {
            Ok(login) if is_a_callers => with_tools(login, own).await,
            // A profile may set PATH from scratch, and drop the folders that a service or a container has given.
            Ok(login) => own.overlaid(&login),
            Err(cause) => {
                tracing::warn!("{} did not give its environment: {cause}", own.shell().display());
                start.with_path(own.path())
            }
        };
        cached.insert((Instant::now(), environment)).1.clone()
    }

    /// The login environment under a local caller's own, with an ssh agent that is there.
    pub async fn under(&self, home: &Home, max_age: Duration, caller: &[pb::Variable], check: Check) -> Environment {
        let login = self.get(max_age).await;
        let environment = login.under(caller);
        let given = caller.iter().find(|variable| variable.name == ssh_agent::VARIABLE.as_bytes());
        let given = given.map(|variable| OsStr::from_bytes(&variable.value));
        // An empty one is how a caller asks for none.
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
    let failure = match ask(start, Shell::Interactive).await {
        Ok(login) => return Ok(login),
        Err(cause) => cause,
    };
    // A start-up file has put another program in the shell's place, as `exec tmux` does, or has never returned.
    let profile = ask(start, Shell::Profile).await;
    if failure.kind() == io::ErrorKind::TimedOut {
        tracing::warn!("the start-up files of {} took too long, so only its profile counts", start.shell().display());
        return profile;
    }
    let inside = profile.as_ref().unwrap_or(start).clone();
    let inside = IN_A_MULTIPLEXER.into_iter().fold(inside, |inside, (name, value)| inside.with(name, value));
    let mut login = ask(&inside, Shell::Interactive).await;
    if login.as_ref().is_err_and(|cause| cause.kind() != io::ErrorKind::TimedOut) && start.shell().ends_with("bash") {
        login = ask(&inside, Shell::BashUntilExec).await;
    }
    login.map(|login| login.without("TERM")).or(profile)
}

#[derive(Clone, Copy)]
enum Shell {
    Interactive,
    /// It reads only the files for a login.
    Profile,
    /// It reads `.bashrc`, and answers where that would exit or run another program in its place.
    BashUntilExec,
}

async fn ask(start: &Environment, shell: Shell) -> io::Result<Environment> {
    let print = format!("echo {FENCE}; /bin/sh -c umask; /usr/bin/env -0; echo {FENCE}");
    let mut command = Command::new(start.shell());
    match (start.shell().file_name().and_then(OsStr::to_str), shell) {
        (_, Shell::BashUntilExec) => command.args(["--norc", "-ic", UNTIL_EXEC, &print]),
        // These take -l only as their sole argument.
        (Some("tcsh" | "csh"), Shell::Interactive) => command.args(["-ic", &print]),
        (Some("tcsh" | "csh"), Shell::Profile) => command.arg("-l"),
        // A login bash reads only the profile, and an interactive one only .bashrc.
        (Some("bash"), Shell::Interactive) => command.args(["-lc", r#"exec "$BASH" -ic "$0""#, &print]),
        (_, Shell::Interactive) => command.args(["-i", "-l", "-c", &print]),
        (_, Shell::Profile) => command.args(["-l", "-c", &print]),
    };
    command.env_clear().envs(start.variables.iter()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: setsid is async-signal-safe. It keeps an interactive shell off the terminal of a foreground node.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // For a shell that a start-up file has put in this one's place, as `exec zsh` does. Most never read it.
        let _ = input.write_all(format!("{print}\n").as_bytes()).await;
    }
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_SHELL_OUTPUT);

    // Not to the end of the pipe: a program that a start-up file left running may hold that open.
    let read = async {
        let mut output = Vec::new();
        while stdout.read_buf(&mut output).await? > 0 {
            if let Some(answer) = Answer::parse(&output) {
                return Ok(answer);
            }
        }
        Err(io::Error::other("it exited first"))
    };
    let answer = timeout(SHELL_TIMEOUT, read).await.inspect_err(|_| {
        let group = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
        let _ = group.map(|group| kill_process_group(group, Signal::KILL));
    })??;
    *UMASK.lock() = Some(answer.umask);
    // Git makes a task's files, and inherits this.
    rustix::process::umask(Mode::from_raw_mode(answer.umask as RawMode));
    let login = Environment::of(answer.variables);
    Ok(start.overlaid(&login).with_path(login.path()))
}

struct Answer {
    umask: u32,
    variables: Vec<(OsString, OsString)>,
}

impl Answer {
    fn parse(output: &[u8]) -> Option<Self> {
        let fence = format!("{FENCE}\n");
        let mut fences = memmem::find_iter(output, &fence);
        let answer = &output[fences.next()? + fence.len()..fences.next()?];
        let (umask, listing) = answer.split_at(memchr::memchr(b'\n', answer)? + 1);
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        // A prompt or a window title may come before it.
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
        let output = format!("greeting\n{FENCE}\n0027\nPATH=/bin\0KEY=two\nlines=\0{FENCE}\nbye");
        assert!(Answer::parse(&output.as_bytes()[..50]).is_none());
        let answer = Answer::parse(output.as_bytes()).unwrap();
        assert_eq!(answer.umask, 0o027);
        assert_eq!(answer.variables, [("PATH".into(), "/bin".into()), ("KEY".into(), "two\nlines=".into())]);
    }
}
