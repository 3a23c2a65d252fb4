//! Reaching a node through the system's ssh, so that the user's config, agent and jump hosts apply.

use openssh::{Session, Stdio};
use rove_runtime::prelude::*;
use tokio::process::{Child, Command};

use super::failure::{DialFailure, DialStage};
use super::process_group::ProcessGroup;
use super::route::SshTarget;
use super::stderr_tail::StderrTail;
use super::{DialOptions, Pipe, bootstrap};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);
const PERSON_TIMEOUT: Duration = Duration::from_secs(300);

/// These undo what a config for interactive use may set and a link cannot have. Host keys are left to the
/// config.
const OVERRIDES: [&str; 8] = [
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "Tunnel=no",
    // Errors quote ssh, so it must be neither quiet nor verbose.
    "LogLevel=INFO",
];
/// Overrides that OpenSSH before 8.7 would refuse.
const NEWER_OVERRIDES: [&str; 3] = ["SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no"];

pub(super) async fn open(home: &Home, target: &SshTarget, options: &DialOptions) -> Result<Pipe, DialFailure> {
    target.check().map_err(DialFailure::BadRoute)?;
    let control = home.socket(&control_name());
    let group = ProcessGroup::new(Some(&control))?;
    let stderr = StderrTail::default();
    let ssh = Ssh { home, target, options };

    let time_limit = if options.askpass_ticket.is_some() { PERSON_TIMEOUT } else { LOGIN_TIMEOUT };
    let Ok(master) = timeout(time_limit, ssh.log_in(&group, &control, &stderr)).await else {
        let said = stderr.last().await;
        return Err(DialFailure::Stopped { stage: DialStage::Login, waited: Some(time_limit), said });
    };
    let master = master?;
    let mut proxy =
        Arc::new(Session::resume_mux(control.into(), None)).arc_raw_command(bootstrap::command_line(&options.script()));
    proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut proxy = match timeout(LOGIN_TIMEOUT, proxy.spawn()).await {
        Ok(Ok(proxy)) => proxy,
        failed => {
            let waited = failed.is_err().then_some(LOGIN_TIMEOUT);
            return Err(DialFailure::Stopped { stage: DialStage::Proxy, waited, said: stderr.last().await });
        }
    };
    stderr.listen(proxy.stderr().take());
    Pipe::open(proxy.stdout().take(), proxy.stdin().take(), stderr, (group, master, proxy)).await
}

/// The name is short enough for any home, and differs from that of an earlier master which is still exiting.
fn control_name() -> String {
    let random_end: String = ids::fresh::<String>().chars().rev().take(8).collect();
    format!("ssh-{random_end}")
}

struct Ssh<'a> {
    home: &'a Home,
    target: &'a SshTarget,
    options: &'a DialOptions,
}

impl Ssh<'_> {
    /// Starts a master and waits for its control socket, which it opens once it has signed in.
    async fn log_in(&self, group: &ProcessGroup, control: &Path, stderr: &StderrTail) -> Result<Child, DialFailure> {
        // If the config is broken this prints nothing, and the master says why.
        let config = group.spawn(&mut self.command(["-G"]))?.wait_with_output().await;
        let config = config.map(|output| output.stdout).unwrap_or_default();

        let mut master = group.spawn(&mut self.master(control, &String::from_utf8_lossy(&config)))?;
        stderr.listen(master.stdout.take());
        stderr.listen(master.stderr.take());
        while !tokio::fs::try_exists(control).await.unwrap_or(false) {
            if !matches!(master.try_wait(), Ok(None)) {
                return Err(DialFailure::Stopped { stage: DialStage::Login, waited: None, said: stderr.last().await });
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(master)
    }

    /// `config` is what `ssh -G` prints for the target.
    fn master(&self, control: &Path, config: &str) -> Command {
        let has = |key| config.lines().any(|line| line.split(' ').next() == Some(key));
        let attended = self.options.askpass_ticket.is_some();
        let mut settings = OVERRIDES.to_vec();
        if has("sessiontype") {
            settings.extend(NEWER_OVERRIDES);
        }
        settings.push(if attended { "BatchMode=no" } else { "BatchMode=yes" });
        // Behind a jump host, this clock would run while a person answers that host's questions.
        if !(attended && (has("proxyjump") || has("proxycommand"))) {
            settings.push("ConnectTimeout=10");
        }

        let control = control.to_string_lossy().replace('%', "%%");
        let settings = settings.into_iter().flat_map(|setting| ["-o", setting]);
        let mut command = self.command(["-M", "-S", &control, "-T"].into_iter().chain(settings));
        // With a command in place of -N, the server turns off Nagle's algorithm, which stalls small messages by 40 ms.
        command.arg("cat");
        command
    }

    fn command<'f>(&self, flags: impl IntoIterator<Item = &'f str>) -> Command {
        let SshTarget { host, user, port, auth } = self.target;
        let mut command = Command::new("ssh");
        if let Some(file) = &self.options.config_file {
            command.arg("-F").arg(file);
        }
        if let Some(user) = user {
            command.args(["-l", user]);
        }
        if let Some(port) = port {
            command.args(["-p", &port.to_string()]);
        }
        if let Some(key) = &auth.key_path {
            command.args(["-i", key, "-o", "IdentitiesOnly=yes"]);
        }
        command.args(flags).args(["--", host]);

        command.envs(self.options.agent_socket.iter().map(|socket| ("SSH_AUTH_SOCK", socket)));
        command.env("SSH_ASKPASS_REQUIRE", "force");
        match &self.options.askpass_ticket {
            Some(ticket) => command
                .env("SSH_ASKPASS", self.home.bin().join("rove-askpass"))
                .env("ROVE_ASKPASS_TICKET", ticket)
                .env("ROVE_HOME_DIR", self.home.root()),
            // BatchMode does not reach a jump host's ssh, which would open a terminal or a dialog to ask.
            None => command.env("SSH_ASKPASS", "false"),
        };
        command
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use rove_proto::pb;

    use super::*;
    use crate::dial::{Route, dial};

    /// The master's environment and arguments, as one line.
    fn master(ticket: Option<&str>, config: &str) -> String {
        let new = pb::NewMachine { target: "ada@[::1]:2222".into(), ..Default::default() };
        let Ok(Route::Ssh(target)) = Route::parse(&new) else { panic!("not an ssh route") };
        let options = DialOptions { askpass_ticket: ticket.map(Into::into), ..DialOptions::default() };
        let command = Ssh { home: &Home::at("/h"), target: &target, options: &options }.master("/1%".as_ref(), config);
        let variables = command.as_std().get_envs().flat_map(|(name, value)| [name, value.unwrap()]);
        variables.chain(command.as_std().get_args()).map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn unattended_ssh_asks_nobody_and_leaves_host_keys_alone() {
        let line = master(None, "");
        assert!(line.contains("-l ada -p 2222 -M -S /1%% -T") && line.ends_with("-- ::1 cat"), "{line}");
        assert!(line.contains("BatchMode=yes") && line.contains("SSH_ASKPASS false"), "{line}");
        assert!(!line.contains("HostKey") && !line.contains("KnownHosts"), "{line}");
    }

    #[test]
    fn a_person_is_asked_through_askpass_and_not_hurried_by_a_jump_host() {
        let line = master(Some("t1"), "proxyjump gate\n");
        assert!(
            line.contains("ROVE_ASKPASS_TICKET t1 ROVE_HOME_DIR /h SSH_ASKPASS /h/.rove/bin/rove-askpass"),
            "{line}"
        );
        assert!(line.contains("BatchMode=no") && !line.contains("ConnectTimeout"), "{line}");
        assert!(master(Some("t1"), "").contains("ConnectTimeout"));
    }

    #[test]
    fn newer_options_go_only_to_an_ssh_that_knows_them() {
        assert!(master(None, "user ada\nsessiontype none\n").contains("SessionType=default"));
        assert!(!master(None, "user ada\n").contains("SessionType"));
    }

    #[tokio::test]
    async fn a_route_edited_by_hand_is_checked_before_ssh_sees_it() {
        let route: Route = serde_json::from_str(r#"{"host": "-V"}"#).unwrap();
        let outcome = tokio::spawn(async move { dial(&Home::at("/h"), &route, DialOptions::default()).await.err() });
        assert!(outcome.await.unwrap().unwrap().error.message.contains("is not a host name"));
    }
}
