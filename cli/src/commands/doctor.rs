use futures_util::stream::FuturesOrdered;
use rove_proto::pb::{Finding, Severity};
use rove_proto::{VERSION, version};
use tokio::process::Command;

use crate::commands::machine::aliases;
use crate::commands::prelude::*;

const LOCAL: &str = "local";
/// The first OpenSSH whose questions can be passed on to a person.
const OLDEST_SSH: &str = "8.4";

/// Examines this machine, and then the others.
pub(crate) async fn everything(home: &Home) -> Result<()> {
    let mut findings = vec![blocking(|| Ok(path())).await?, ssh().await];
    let client = hub::reach(home).await.map(HubClient::new);
    let examined = match &client {
        Ok(client) => examine(client.clone(), LOCAL).await,
        Err(error) => Err(error.clone()),
    };
    findings.extend(examined.unwrap_or_else(|error| vec![broken_hub(&error)]));
    let mut wrong = show(LOCAL, &findings);
    if let Ok(client) = client {
        wrong += show_others(client).await?;
    }
    conclude(wrong)
}

pub(crate) async fn machines(client: HubClient<Channel>, alias: Option<String>) -> Result<()> {
    conclude(match alias {
        Some(alias) => show(&alias, &examine(client, &alias).await?),
        None => show_others(client).await?,
    })
}

async fn show_others(mut client: HubClient<Channel>) -> Result<usize> {
    let aliases = aliases(&mut client).await?;
    let examine = async |alias| (alias, examine(client.clone(), alias).await);
    let mut examined: FuturesOrdered<_> = aliases.iter().map(String::as_str).map(examine).collect();
    let mut wrong = 0;
    while let Some((alias, findings)) = examined.next().await {
        wrong += show(alias, &findings?);
    }
    Ok(wrong)
}

async fn examine(mut client: HubClient<Channel>, alias: &str) -> Result<Vec<Finding>> {
    let agent_socket = std::env::var("SSH_AUTH_SOCK").ok();
    let request = pb::ExamineMachineRequest { alias: alias.to_owned(), version: VERSION.to_owned(), agent_socket };
    Ok(client.examine_machine(request).await.map_err(explain)?.into_inner().findings)
}

fn broken_hub(error: &Error) -> Finding {
    let next = (!error.next_command_args.is_empty())
        .then(|| format!("Run `rove {}`.", command_line(&error.next_command_args)));
    let remedy = error.hint.clone().or(next).unwrap_or_else(|| "See hub.log in the .rove folder.".to_owned());
    Finding::wrong("hub", &error.message, remedy)
}

/// Whether typing `rove` runs this executable.
fn path() -> Finding {
    let ours = std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default();
    let remedy = format!("Put {} first on the PATH.", ours.parent().unwrap_or(Path::new("/")).display());
    match which::which("rove").ok() {
        Some(found) if found.canonicalize().is_ok_and(|found| found == ours) => {
            Finding::fine("PATH", found.to_string_lossy())
        }
        Some(found) => Finding::wrong("PATH", format!("`rove` is another executable, {}", found.display()), remedy),
        None => Finding::note("PATH", "`rove` is not on it", remedy),
    }
}

async fn ssh() -> Finding {
    let install = format!("Install OpenSSH {OLDEST_SSH} or later.");
    let said = match Command::new("ssh").arg("-V").output().await {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        _ => return Finding::note("ssh", "it is missing or does not run, so only --via can link a machine", install),
    };
    if version::is_older(&said, OLDEST_SSH) {
        return Finding::note("ssh", format!("{said} cannot pass its questions on to you"), install);
    }
    Finding::fine("ssh", said)
}

/// Returns how many things are wrong.
pub(crate) fn show(machine: &str, findings: &[Finding]) -> usize {
    say(machine);
    for finding in findings {
        let verdict = match finding.severity() {
            Severity::Ok => "ok",
            Severity::Note | Severity::Unspecified => "note",
            Severity::Wrong => "WRONG",
        };
        say(printable(&format!("  {verdict:5}  {:8}  {}", finding.subject, finding.text)));
        if let Some(remedy) = &finding.remedy {
            say(printable(&format!("{:19}{remedy}", "")));
        }
    }
    findings.iter().filter(|finding| finding.severity() == Severity::Wrong).count()
}

pub(crate) fn conclude(wrong: usize) -> Result<()> {
    match wrong {
        0 => Ok(()),
        1 => Err(Error::internal("1 thing is wrong")),
        _ => Err(Error::internal(format!("{wrong} things are wrong"))),
    }
}
