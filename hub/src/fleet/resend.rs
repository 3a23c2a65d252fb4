//! Getting one call to one node over a link that may drop, and saying where an error came from.

use std::sync::Arc;
use std::time::Duration;

use rove_proto::{Code, Error, Result};
use tonic::Status;

use super::connection::Connection;
use super::link::Link;

/// How long a call waits for a link that is down, and then for one that dropped under it.
pub(crate) const LINK_TIMEOUT: Duration = Duration::from_secs(15);
const RELINK_TIMEOUT: Duration = Duration::from_secs(6);
/// Time for a link to notice what a call over it has just found out.
pub(crate) const NOTICE_PAUSE: Duration = Duration::from_millis(100);
const MAX_SENDS: usize = 4;

/// For a call that changes nothing.
pub(crate) async fn read<T, Sent>(link: &Link, send: impl Fn(Arc<Connection>) -> Sent) -> Result<T>
where
    Sent: Future<Output = Result<T, Status>>,
{
    resend(link, send).await.map_err(|failure| failure.error)
}

#[derive(PartialEq, Eq)]
pub(crate) enum Reach {
    Unsent,
    /// It was sent, and no answer came.
    Lost,
    Answered,
}

pub(crate) struct Failure {
    pub error: Error,
    pub reach: Reach,
}

/// Repeats a call over each new connection until it is answered. A node runs a request id once.
pub(crate) async fn resend<T, Sent>(link: &Link, send: impl Fn(Arc<Connection>) -> Sent) -> Result<T, Failure>
where
    Sent: Future<Output = Result<T, Status>>,
{
    let (mut spent, mut sends) = (None, 0);
    loop {
        let (time_limit, reach) =
            if sends == 0 { (LINK_TIMEOUT, Reach::Unsent) } else { (RELINK_TIMEOUT, Reach::Lost) };
        let connection = link.connection(spent.as_ref(), time_limit).await.map_err(|error| Failure { error, reach })?;
        let status = match send(connection.clone()).await {
            Ok(answer) => return Ok(answer),
            Err(status) => status,
        };
        if let Some(error) = refusal(link, &connection, &status) {
            return Err(Failure { error, reach: Reach::Answered });
        }
        (spent, sends) = (Some(connection), sends + 1);
        if sends == MAX_SENDS {
            let code = if link.is_local() { Code::BadDaemon } else { Code::MachineUnreachable };
            let error = Error::new(code, format!("the link to {} keeps dropping: {}", link.alias, status.message()));
            return Err(Failure { error: from_machine(link, error), reach: Reach::Lost });
        }
    }
}

/// What the node answered. `None` if the link failed instead.
pub(crate) fn refusal(link: &Link, connection: &Connection, status: &Status) -> Option<Error> {
    let unknown =
        || (status.code() == tonic::Code::Unimplemented).then(|| skew(link, connection, "a call that this needs"));
    Error::carried_by(status).or_else(unknown).map(|error| from_machine(link, error))
}

pub(crate) fn skew(link: &Link, connection: &Connection, lacking: &str) -> Error {
    let message =
        format!("the node of {} runs Rove {}, which lacks {lacking}", link.alias, connection.hello.rove_version);
    match link.is_local() {
        true => Error::new(Code::DaemonVersionSkew, message).next(["daemon", "restart"]),
        false => Error::new(Code::MachineVersionSkew, message).next(["machine", "upgrade", &link.alias]),
    }
}

/// Says where an error comes from, and makes its next command right for a caller who is here.
pub(crate) fn from_machine(link: &Link, mut error: Error) -> Error {
    if link.is_local() {
        return error;
    }
    error.machine = Some(link.alias.clone());
    if error.code() == Code::DaemonVersionSkew {
        error.set_code(Code::MachineVersionSkew);
    }
    let next: Vec<_> = error.next_command_args.iter().map(String::as_str).collect();
    match next[..] {
        []
        | ["machine", "upgrade", _]
        | ["attach", ..]
        | ["api", "list"]
        | ["api", _, "--help"]
        | ["api", _, "--task-id", ..] => {}
        ["api", ..] => error.next_command_args.extend(["--machine".to_owned(), link.alias.clone()]),
        _ => {
            let command = format!("On {}, run: rove {}", link.alias, shlex::try_join(next).unwrap_or_default());
            error.hint = Some(error.hint.iter().chain([&command]).cloned().collect::<Vec<_>>().join(" "));
            error.next_command_args.clear();
        }
    }
    error
}
