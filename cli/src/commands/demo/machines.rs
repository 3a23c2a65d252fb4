//! The demo's throw-away machines, and the running of commands on them.

use rove_runtime::daemon::is_marker;
use tempfile::TempDir;
use tokio::process::Command;

use crate::commands::prelude::*;

/// The first is where the commands are typed.
pub(super) const MACHINES: [&str; 3] = ["laptop", "build1", "build2"];

const GIT_SETTINGS: [&str; 4] = [
    "config user.name Demo",
    "config user.email demo@example.invalid",
    "config commit.gpgSign false",
    "config core.hooksPath .git/hooks",
];

const CHECK: &str = "for script in *.sh; do sh \"$script\" world | grep -q Hello || exit 1; done\n";

/// Time for a daemon that has just been started to take its lock.
const STARTING_TIME: Duration = Duration::from_millis(200);

pub(super) struct DemoFleet {
    folder: TempDir,
    rove: PathBuf,
}

impl DemoFleet {
    pub(super) fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("rove-demo-").tempdir().describe("make a scratch folder")?;
        Ok(Self { folder, rove: std::env::current_exe().describe("find this executable")? })
    }

    pub(super) fn home(&self, machine: &str) -> Home {
        Home::at(self.folder.path().join(machine))
    }

    pub(super) fn repo(&self, machine: &str) -> PathBuf {
        self.home(machine).root().join("greeter")
    }

    /// The `--via` command that reaches a machine.
    pub(super) fn via(&self, machine: &str) -> String {
        let home = format!("ROVE_HOME_DIR={}", self.home(machine).root().display());
        command_line(&["env", &home, &self.rove.to_string_lossy(), "node", "proxy"])
    }

    /// Gives each machine the settings, and a checkout of a repository with a check and one typo.
    pub(super) async fn set_up(&self) -> Result<()> {
        let agent = self.folder.path().join("agent.sh");
        tokio::fs::write(&agent, include_str!("agent.sh")).await.describe("write the script")?;
        let settings = json!({
            "customEngineIds": ["script"],
            "engineCommand.script": command_line(&["sh", &agent.to_string_lossy()]),
            // Nobody attends these agents, so they may edit and commit without asking.
            "engineCommand.claude": "claude --permission-mode acceptEdits --allowedTools 'Bash(git:*)'",
            "codex.allowGitWrites": true,
        });
        for machine in MACHINES {
            let (mut settings, repo) = (settings.as_object().cloned().unwrap_or_default(), self.repo(machine));
            settings.insert("savedRepos".into(), json!([repo]));
            Settings::edit(&self.home(machine), move |file| {
                for (key, value) in settings {
                    file.set_json(&key, value);
                }
                Ok(())
            })
            .await?;
            let steps: &[&str] = if machine == MACHINES[0] {
                tokio::fs::create_dir_all(repo.join(".rove")).await.describe("make the repository")?;
                for (file, text) in [("greet.sh", "echo \"Helo, $1\"\n"), (".rove/check.sh", CHECK)] {
                    tokio::fs::write(repo.join(file), text).await.describe("make the repository")?;
                }
                self.run(Path::new("git"), &["init", "--initial-branch=main"], &repo).await?;
                &["add --force greet.sh .rove", "commit --message Greet"]
            } else {
                let original = self.repo(MACHINES[0]).to_string_lossy().into_owned();
                self.run(Path::new("git"), &["clone", "--", &original], self.home(machine).root()).await?;
                &[]
            };
            for step in GIT_SETTINGS.iter().chain(steps) {
                self.run(Path::new("git"), &step.split(' ').collect::<Vec<_>>(), &repo).await?;
            }
        }
        Ok(())
    }

    /// Shows a `rove` command, runs it, and returns what it printed.
    pub(super) async fn rove(&self, args: &[&str]) -> Result<String> {
        say(format_args!("$ rove {}", command_line(args)));
        self.run(&self.rove, args, &self.repo(MACHINES[0])).await
    }

    /// Shows a `rove api` command and its output, and returns the last line as JSON.
    pub(super) async fn api(&self, args: &[&str]) -> Result<Value> {
        let printed = self.rove(&[&["api"], args].concat()).await?;
        say(printed.lines().map(shorten).collect::<Vec<_>>().join("\n"));
        serde_json::from_str(printed.lines().last().unwrap_or_default()).describe("read the reply")
    }

    pub(super) async fn git(&self, args: &[&str]) -> Result<String> {
        say(format_args!("$ git {}", command_line(args)));
        self.run(Path::new("git"), args, &self.repo(MACHINES[0])).await
    }

    async fn run(&self, program: &Path, args: &[&str], folder: &Path) -> Result<String> {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !is_marker(name)));
        command.env("ROVE_HOME_DIR", self.home(MACHINES[0]).root()).args(args).current_dir(folder).stdin(Stdio::null());
        let output = command.kill_on_drop(true).output().await.describe(format_args!("run {}", program.display()))?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).trim_end().to_owned());
        if !output.status.success() {
            return Err(Error::internal(format!("that failed: {stdout}{stderr}")));
        }
        if program == self.rove && !stderr.is_empty() {
            say(&stderr);
        }
        Ok(stdout)
    }

    /// Ends every process of the demo and removes its files.
    pub(super) async fn clear(self) -> Result<()> {
        // An engine's last report can start the daemons again, so this repeats until none is running.
        let mut found_any = true;
        while std::mem::take(&mut found_any) {
            for machine in MACHINES {
                found_any |= crate::commands::daemon::stop(&self.home(machine), true).await?;
            }
            sleep(if found_any { STARTING_TIME } else { Duration::ZERO }).await;
        }
        for machine in MACHINES {
            // A long home keeps its sockets elsewhere.
            let _ = tokio::fs::remove_dir_all(self.home(machine).socket("")).await;
        }
        self.folder.close().describe("remove the scratch folder")
    }
}

fn shorten(line: &str) -> String {
    const SHOWN: usize = 330;
    line.char_indices().nth(SHOWN).map_or_else(|| line.to_owned(), |(cut, _)| format!("{} …", &line[..cut]))
}
