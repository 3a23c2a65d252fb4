//! Gets one call to one node over a link that may drop, and says which machine an error came from.

use bytes::Bytes;
use rove_proto::rpc::{Answer, Context};
use rove_proto::table::{self, Verb};
use rove_runtime::prelude::*;
use tonic::{Request, Response, Status};

use super::{Connection, LINK_TIMEOUT, Link};

/// How long a call waits for a link that dropped under it.
const RELINK_TIMEOUT: Duration = Duration::from_secs(6);
const MAX_SENDS: usize = 4;

/// How far a failed call got.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SendProgress {
    Unsent,
    /// It was sent, and no answer came.
    Lost,
    Answered,
}

#[derive(Debug)]
pub(crate) struct SendFailure {
    pub error: Error,
    pub delivery: SendProgress,
}

impl From<SendFailure> for Error {
    fn from(failure: SendFailure) -> Self {
        failure.error
    }
}

impl Link {
    /// Repeats a call over each new connection until it is answered. A node runs each request id only once.
    pub(crate) async fn resend<T, Sent>(&self, send: impl Fn(Arc<Connection>) -> Sent) -> Result<T, SendFailure>
    where
        Sent: Future<Output = Result<T, Status>>,
    {
        let (mut failed, mut sends) = (None, 0);
        loop {
            let (time_limit, delivery) =
                if sends == 0 { (LINK_TIMEOUT, SendProgress::Unsent) } else { (RELINK_TIMEOUT, SendProgress::Lost) };
            let connection =
                self.connection(failed.as_ref(), time_limit).await.map_err(|error| SendFailure { error, delivery })?;
            let status = match send(connection.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(status) => status,
            };
            if let Some(error) = refusal(self, &connection, &status) {
                return Err(SendFailure { error, delivery: SendProgress::Answered });
            }
            failed = Some(connection);
            sends += 1;
            if sends == MAX_SENDS {
                let message = format!("the link to {} keeps dropping: {}", self.alias, status.message());
                let error = from_machine(self, Error::new(self.code_for_silence(), message));
                return Err(SendFailure { error, delivery: SendProgress::Lost });
            }
        }
    }

    /// Makes a call that is not a verb, and is safe to repeat.
    pub(crate) async fn rpc<Q: Clone, T, Sent>(
        &self,
        request: Q,
        send: impl Fn(Arc<Connection>, Request<Q>) -> Sent,
    ) -> Result<T>
    where
        Sent: Future<Output = Result<Response<T>, Status>>,
    {
        let step = || rpc::as_step(request.clone(), self.remote_alias());
        Ok(self.resend(|connection| send(connection, step())).await?.into_inner())
    }

    /// Sends an encoded verb, unless the node's build lacks the verb or one of the flags given.
    pub(crate) async fn send_verb(
        &self,
        verb: &Verb,
        request: &Bytes,
        id: ids::RequestId,
        caller: pb::Caller,
    ) -> Result<Answer, SendFailure> {
        let context = &Context { machine: self.remote_alias(), request_id: Some(id), caller };
        let send = |connection: Arc<Connection>| async move {
            match connection.lacks(verb, request) {
                Some(lacking) => Err(version_skew(self, &connection, &lacking).into()),
                None => rpc::call(connection.channel.clone(), verb, request.clone(), context).await,
            }
        };
        self.resend(send).await
    }

    /// Calls a verb as the hub itself, under a new request id.
    pub(crate) async fn ask<R: table::Call>(&self, request: &R) -> Result<R::Reply> {
        let request = request.encode_to_vec().into();
        let answer = self.send_verb(R::verb(), &request, rpc::fresh_step_id(), Default::default()).await?;
        if R::verb().mutates {
            self.catch_up(answer.seq).await;
        }
        rpc::decode(&answer.reply)
    }
}

/// The error that the node answered with. `None` if the link failed instead.
pub(crate) fn refusal(link: &Link, connection: &Connection, status: &Status) -> Option<Error> {
    let unknown = || {
        (status.code() == tonic::Code::Unimplemented).then(|| version_skew(link, connection, "a call that this needs"))
    };
    Error::carried_by(status).or_else(unknown).map(|error| from_machine(link, error))
}

pub(crate) fn version_skew(link: &Link, connection: &Connection, lacking: &str) -> Error {
    let message =
        format!("the node of {} runs Rove {}, which lacks {lacking}", link.alias, connection.hello.rove_version);
    match link.is_local() {
        true => Error::new(Code::DaemonVersionSkew, message).next(["daemon", "restart"]),
        false => Error::new(Code::MachineVersionSkew, message).next(["machine", "upgrade", &link.alias]),
    }
}

/// Adds the machine to an error, and adapts its next command for a caller on this machine.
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
