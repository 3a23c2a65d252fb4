//! `rove skill`: prints and installs the instructions that teach an agent to use Rove.

use rove_proto::without_bom;

use crate::commands::prelude::*;

const SKILL: &str = include_str!("SKILL.md");
const MARK: &str = "Written by `rove skill install`";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Put the skill where agents look for skills, or bring it up to date.
    Install(SkillLocations),
    /// Say whether it is installed, and current.
    Status(SkillLocations),
    /// Print it. This is the default.
    Print,
}

#[derive(clap::Args)]
struct SkillLocations {
    /// In your home, for every project. This is the default.
    #[arg(long)]
    global: bool,
    /// In the current folder.
    #[arg(long, conflicts_with = "global")]
    project: bool,
    /// Only for this agent. May be repeated.
    #[arg(long)]
    agent: Vec<Agent>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Agent {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Copilot,
    Gemini,
    Kimi,
    Opencode,
    Pi,
}

enum InstalledSkill {
    Nothing,
    Current,
    Outdated,
    Foreign,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    match args.command.unwrap_or(Command::Print) {
        Command::Print => drop(say(SKILL.trim_end())),
        Command::Status(places) => {
            for file in places.files()? {
                let state = match examine(&file).await? {
                    InstalledSkill::Nothing => "not installed",
                    InstalledSkill::Current => "current",
                    InstalledSkill::Outdated => "differs from this version",
                    InstalledSkill::Foreign => "somebody else's",
                };
                say(format_args!("{}: {state}", file.display()));
            }
        }
        Command::Install(places) => install(&places.files()?).await?,
    }
    Ok(())
}

impl SkillLocations {
    /// Claude Code has a folder of its own, and the others share one.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let root = match self.project {
            true => std::env::current_dir().describe("find the current folder")?,
            false => std::env::home_dir().ok_or_else(|| Error::internal("there is no home folder"))?,
        };
        let moved = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|dir| !self.project && !dir.is_empty());
        let claude = moved.map_or_else(|| root.join(".claude"), PathBuf::from);
        let wants =
            |is_claude| self.agent.is_empty() || self.agent.iter().any(|it| (*it == Agent::Claude) == is_claude);
        let folders = [(true, claude), (false, root.join(".agents"))].into_iter();
        Ok(folders.filter(|(is_claude, _)| wants(*is_claude)).map(|(_, it)| it.join("skills/rove/SKILL.md")).collect())
    }
}

async fn examine(file: &Path) -> Result<InstalledSkill> {
    let saved = tokio::fs::read(file).await.if_found().describe(format_args!("read {}", file.display()))?;
    let Some(saved) = saved else { return Ok(InstalledSkill::Nothing) };
    Ok(match String::from_utf8_lossy(&saved) {
        text if without_bom(&text).lines().eq(SKILL.lines()) => InstalledSkill::Current,
        text if text.contains(MARK) => InstalledSkill::Outdated,
        _ => InstalledSkill::Foreign,
    })
}

async fn install(files: &[PathBuf]) -> Result<()> {
    for file in files {
        if let InstalledSkill::Foreign = examine(file).await? {
            let message = format!("{} was not written by this command, and is left as it is", file.display());
            return Err(Error::new(Code::Unsupported, message).hint("Move it away, and install again."));
        }
    }
    for file in files {
        let write = async {
            tokio::fs::create_dir_all(file.parent().unwrap_or(file)).await?;
            tokio::fs::write(file, SKILL).await
        };
        write.await.describe(format_args!("write {}", file.display()))?;
        say(format_args!("Installed {}", file.display()));
    }
    Ok(())
}
