//! `rove demo`: the main job from start to end, through the executable, on machines that are thrown away afterwards.

pub(crate) mod machines;

use rove_proto::{Describe, Error, Result};
use rove_runtime::daemon::terminated;
use serde_json::Value;

use self::machines::{MACHINES, Stage};
use crate::support::output::{columns, say};

const PROMPT: &str = "Fix the typo in greet.sh, and commit";
const SCRIPTED: &str = "script:3";
/// Every state in which an agent will do no more by itself.
const AT_REST: &str = "turn_complete,error,rate_limited,permission_needed,dead";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The attempts to make, such as `claude:2`. Real engines use your own sign-in.
    #[arg(long, default_value = SCRIPTED)]
    agents: String,
    /// Stop once the round is under way, and open the fleet in the terminal UI. Quitting that removes it.
    #[arg(long)]
    ui: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    if args.ui {
        crate::tui::require_terminal()?;
    }
    let stage = Stage::new()?;
    let outcome = tokio::select! {
        biased;
        _ = terminated() => Err(Error::internal("the demo was interrupted")),
        played = play(&stage, &args) => played,
    };
    stage.clear().await?;
    outcome.map(|()| heading("The machines are gone, with all their processes and files."))
}

fn heading(text: &str) {
    say(format_args!("\n# {text}"));
}

async fn play(stage: &Stage, Args { agents, ui }: &Args) -> Result<()> {
    stage.furnish().await?;
    say("# Three throw-away machines, each with a small repository that has a typo. Long replies are cut short.");
    say("# The engine called `script` is a shell script and no model. `--agents claude:2` uses real ones.");

    heading("Link the other two. Real machines need only: rove machine add HOST");
    for machine in &MACHINES[1..] {
        say(stage.rove(&["machine", "add", machine, "--via", &stage.via(machine)]).await?);
    }

    heading("Fan one prompt out. Each attempt goes to the machine with the most room, from the same commit.");
    let round = stage.api(&["add", "--machine", "auto", "--repo", ".", "--agents", agents, "--prompt", PROMPT]).await?;
    if *ui {
        std::env::set_current_dir(stage.repo(MACHINES[0])).describe("enter the repository")?;
        return crate::tui::run(&stage.home(MACHINES[0])).await;
    }
    let group = text(&round["groupId"]);

    heading("Wait for them all. A group or an id finds its machines by itself.");
    stage.api(&["watch", "--group", group, "--until", AT_REST, "--every"]).await?;
    stage.api(&["read-output", "--task-id", text(&round["tasks"][0]["taskId"])]).await?;

    heading("Compare the round.");
    let collected = stage.api(&["collect", "--group", group]).await?;
    let attempts: Vec<_> = collected["tasks"].as_array().into_iter().flatten().map(Attempt::read).collect();
    let titles = ["MACHINE", "BRANCH", "STATE", "COMMITS", "LINES CHANGED", "UNCOMMITTED FILES"].map(str::to_owned);
    say(format_args!(
        "\n{}",
        columns(&[titles].into_iter().chain(attempts.iter().map(Attempt::row)).collect::<Vec<_>>())
    ));

    heading("Test each attempt on its own machine. The best comes first: passing, committed, and smallest.");
    let verified = stage.api(&["verify", "--group", group, "--command", "sh greet.sh | grep Hello"]).await?;

    heading("Land that one, at the commit that was tested. Its commits come over the link.");
    stage.api(&["land", "--here", "--verified", "--task-id", text(&verified["results"][0]["taskId"])]).await?;
    say(stage.git(&["log", "--oneline", "--graph"]).await?);

    heading("Delete the round. With --force, what was never committed is kept under a ref.");
    stage.api(&["delete", "--group", group, "--force", "--wait"]).await.map(drop)
}

/// A row of `collect`.
struct Attempt<'a> {
    machine: &'a str,
    branch: &'a str,
    state: &'a str,
    commits: u64,
    lines: u64,
    uncommitted: u64,
}

impl<'a> Attempt<'a> {
    fn read(row: &'a Value) -> Self {
        let sum = |paths: &[&str]| paths.iter().filter_map(|path| row.pointer(path)?.as_u64()).sum();
        Self {
            machine: row["machine"].as_str().unwrap_or("local"),
            branch: text(&row["branch"]),
            state: text(&row["activity"]["state"]),
            commits: sum(&["/base/ahead"]),
            lines: sum(&["/base/diff/insertions", "/base/diff/deletions"]),
            uncommitted: sum(&["/changes/added", "/changes/deleted"]),
        }
    }

    fn row(&self) -> [String; 6] {
        let [commits, lines, uncommitted] = [self.commits, self.lines, self.uncommitted].map(|count| count.to_string());
        [self.machine.to_owned(), self.branch.to_owned(), self.state.to_owned(), commits, lines, uncommitted]
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
