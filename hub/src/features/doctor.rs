//! Checks one machine: its link, its version, and then its node's own checks.

use rove_proto::pb::Finding;
use rove_proto::version;
use rove_runtime::ssh_agent;

use crate::dial::{DialFault, LinkError, Route};
use crate::features::prelude::*;

/// This is long enough for a dial to fail by itself, and so to say why.
const TIMEOUT: Duration = Duration::from_secs(65);

pub(crate) async fn examine(fleet: &'static Fleet, request: pb::ExamineMachineRequest) -> Result<Vec<Finding>> {
    if let Some(socket) = &request.agent_socket {
        ssh_agent::note(&fleet.home, socket.as_ref()).await;
    }
    let link = fleet.machine(&request.alias).await?;
    let transport = match link.route {
        None => "node",
        Some(Route::Ssh(_)) => "ssh",
        Some(Route::Via { .. } | Route::Beyond { .. }) => "link",
    };
    let mut failed = None;
    loop {
        let connection = match link.connection(failed.as_ref(), TIMEOUT).await {
            Ok(connection) => connection,
            Err(error) => return Ok(vec![unlinked(transport, link.status().failure.unwrap_or(error.into()), &link)]),
        };
        let silent =
            |cause: &str| Ok(vec![Finding::wrong("node", cause, "Run `rove daemon restart` on that machine.")]);
        let Ok(answer) = timeout(TIMEOUT, connection.node().examine(pb::ExamineRequest {})).await else {
            return silent("it does not answer");
        };
        let found = match answer {
            Ok(found) => found.into_inner().findings,
            Err(status) => match unexamined(&status) {
                Some(finding) => vec![finding],
                // The link only seemed to be up. A fresh dial says what is wrong with it.
                None if failed.is_none() => {
                    failed = Some(connection);
                    continue;
                }
                None => return silent(&format!("the link to it was lost twice: {}", status.message())),
            },
        };
        let hello = &connection.hello;
        let linked = Finding::fine(transport, format!("answers as {}", hello.hostname));
        let hidden = link.read_mirror(|mirror| mirror.withheld.clone()).map(|refusal| {
            let remedy = "If that is not meant, run `rove machine inbound allow read` on that machine.";
            Finding::note("policy", format!("its tasks cannot be seen: {refusal}"), remedy)
        });
        let ours = [linked, compare(&link, &hello.rove_version, &request.version)];
        return Ok(ours.into_iter().chain(hidden).chain(found).collect());
    }
}

/// Why a node gave no findings. `None` if the failure is the link's.
fn unexamined(status: &Status) -> Option<Finding> {
    let error = Error::carried_by(status)?;
    // A machine may refuse to be examined, and that is not a fault.
    let finding = if error.code() == Code::InboundDenied { Finding::note } else { Finding::wrong };
    Some(finding("node", format!("not examined: {error}"), "Run `rove doctor` on that machine."))
}

fn unlinked(transport: &str, LinkError { error, dial_fault }: LinkError, link: &Link) -> Finding {
    let subject = match dial_fault {
        Some(DialFault::HostKey) => "host key",
        Some(DialFault::RoveNotFound) => "PATH",
        _ => transport,
    };
    let fallback = if link.is_local() { "Run `rove daemon restart`." } else { "Check that the machine is up." };
    Finding::wrong(subject, &error.message, error.hint.as_deref().unwrap_or(fallback))
}

fn compare(link: &Link, theirs: &str, ours: &str) -> Finding {
    if theirs == ours {
        return Finding::fine("version", format!("Rove {theirs}"));
    }
    let is_ahead = !link.is_local() && version::is_older(ours, theirs);
    let command = if link.is_local() { "daemon restart".to_owned() } else { format!("machine upgrade {}", link.alias) };
    let remedy =
        if is_ahead { "Upgrade this machine." } else { &format!("Run `rove {command}`. Engines go on running.") };
    Finding::wrong("version", format!("the node is Rove {theirs}, and this executable is {ours}"), remedy)
}
