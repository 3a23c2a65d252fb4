//! `rove demo`: runs Rove's main workflow from start to end, on temporary machines.

mod backlog;
pub(crate) mod machines;

use rove_runtime::daemon::terminated;

use self::machines::{DemoFleet, MACHINES};
use crate::commands::prelude::*;

const PROMPT: &str = "Fix the typo in greet.sh, and commit";
const SCRIPTED: &str = "script:3";
/// Every state in which an agent will do no more by itself.
const AT_REST: &str = "turn_complete,error,rate_limited,permission_needed,dead";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The attempts to make, such as `claude:2`. Real engines use your own sign-in. The backlog is always scripted.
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
    let fleet = DemoFleet::new()?;
    let outcome = tokio::select! {
        biased;
        _ = terminated() => Err(Error::internal("the demo was interrupted")),
        played = play(&fleet, &args) => played,
    };
    fleet.clear().await?;
    outcome.map(|()| heading("The machines are gone, with all their processes and files."))
}

fn heading(text: &str) {
    say(format_args!("\n# {text}"));
}

async fn play(fleet: &DemoFleet, Args { agents, ui }: &Args) -> Result<()> {
    fleet.set_up().await?;
    say("# Three throw-away machines, each with a small repository that has a typo. Long replies are cut short.");
    say("# The engine called `script` is a shell script and no model. `--agents claude:2` uses real ones.");

    heading("Link the other two. Real machines need only: rove machine add HOST");
    for machine in &MACHINES[1..] {
        say(fleet.rove(&["machine", "add", machine, "--via", &fleet.via(machine)]).await?);
    }

    heading("Fan one prompt out. Each attempt goes to the machine with the most room, from the same commit.");
    let round = fleet.api(&["add", "--machine", "auto", "--repo", ".", "--agents", agents, "--prompt", PROMPT]).await?;
    if *ui {
        std::env::set_current_dir(fleet.repo(MACHINES[0])).describe("enter the repository")?;
        return crate::tui::run(&fleet.home(MACHINES[0])).await;
    }
    let group = text(&round["groupId"]);

    heading("Wait for them all. A group or an id finds its machines by itself.");
    fleet.api(&["watch", "--group", group, "--until", AT_REST, "--every"]).await?;
    fleet.api(&["read-output", "--task-id", text(&round["tasks"][0]["taskId"])]).await?;

    heading("Compare the round.");
    let collected = fleet.api(&["collect", "--group", group]).await?;
    let titles = ["MACHINE", "BRANCH", "STATE", "COMMITS", "LINES CHANGED", "UNCOMMITTED FILES"].map(str::to_owned);
    let rows: Vec<_> =
        [titles].into_iter().chain(collected["tasks"].as_array().into_iter().flatten().map(row)).collect();
    say(format_args!("\n{}", columns(&rows)));

    heading("Test each attempt on its own machine. The best comes first: passing, committed, and smallest.");
    let verified = fleet.api(&["verify", "--group", group, "--command", "sh greet.sh | grep Hello"]).await?;

    heading("Land that one, at the commit that was tested. Its commits come over the link.");
    fleet.api(&["land", "--here", "--verified", "--task-id", text(&verified["results"][0]["taskId"])]).await?;
    say(fleet.git(&["log", "--oneline", "--graph"]).await?);

    heading("Delete the round. With --force, what was never committed is kept under a ref.");
    fleet.api(&["delete", "--group", group, "--force", "--wait"]).await?;

    backlog::play(fleet).await
}

/// The cells for one attempt of `collect`.
fn row(attempt: &Value) -> [String; 6] {
    let sum = |paths: &[&str]| paths.iter().filter_map(|it| attempt.pointer(it)?.as_u64()).sum::<u64>().to_string();
    [
        attempt["machine"].as_str().unwrap_or("local").to_owned(),
        text(&attempt["branch"]).to_owned(),
        text(&attempt["activity"]["state"]).to_owned(),
        sum(&["/base/ahead"]),
        sum(&["/base/diff/insertions", "/base/diff/deletions"]),
        sum(&["/changes/added", "/changes/deleted"]),
    ]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
