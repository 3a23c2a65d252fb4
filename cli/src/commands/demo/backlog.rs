//! The demo's last act: a backlog whose two changes pass alone and fail together.

use super::machines::{DemoFleet, MACHINES};
use super::{heading, text};
use crate::commands::prelude::*;

const BACKLOG: &str = "\
## Rename the greeter
Rename greet.sh to hello.sh, and commit.

## Welcome the team
Add a welcome.sh that runs greet.sh for the team, and commit.";

pub(super) async fn play(fleet: &DemoFleet) -> Result<()> {
    heading("Now hand over a backlog. Each change passes .rove/check.sh alone, and git sees no conflict between them.");
    let file = fleet.home(MACHINES[0]).root().join("backlog.md");
    tokio::fs::write(file, BACKLOG).await.describe("write the backlog")?;
    say(format_args!("$ cat ../backlog.md\n{BACKLOG}"));
    let add = "add-batch --machine auto --repo . --land --command script --file ../backlog.md";
    let added = fleet.api(&add.split(' ').collect::<Vec<_>>()).await?;

    heading("Together they fail, so one lands and the other goes back to its agent, which mends it.");
    let ids: Vec<_> = rows(&added).map(|task| text(&task["taskId"])).collect();
    fleet.api(&["watch", "--task-ids", &ids.join(","), "--until", "landed,stuck", "--every"]).await?;
    say(fleet.git(&["log", "--oneline", "--first-parent"]).await?);

    heading("In the morning, one answer tells the night.");
    let digest = fleet.api(&["digest", "--since", "12h"]).await?;
    let line = |what: &str, task: &Value, more: String| [what.to_owned(), text(&task["title"]).to_owned(), more];
    let landed = rows(&digest["landed"])
        .map(|task| line("landed", task, format!("on {} as {:.7}", text(&task["landedOn"]), text(&task["commit"]))));
    let with_reason = |(what, list)| rows(list).map(move |task| line(what, task, text(&task["reason"]).to_owned()));
    let others = [("sent back", &digest["sentBack"]), ("waits for you", &digest["waiting"]["forPerson"])];
    say(format_args!("\n{}", columns(&landed.chain(others.into_iter().flat_map(with_reason)).collect::<Vec<_>>())));
    Ok(())
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list["tasks"].as_array().into_iter().flatten()
}
