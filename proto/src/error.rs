//! The one error type: a code to branch on, a message for people, and what to do next.

use std::fmt::{self, Display};
use std::io;
use std::ops::{Deref, DerefMut};

use prost::Message;
use tonic::Status;
use tonic::metadata::{MetadataMap, MetadataValue};

use crate::pb::{self, Code};
use crate::table::Named;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const METADATA_KEY: &str = "rove-error-bin";
/// An error travels in gRPC metadata, so what a hook or a large merge has to say is cut to fit.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;
const MAX_FILES: usize = 200;

/// A refusal or a failure. Dereferences to the [`pb::Error`] that callers see.
#[derive(Debug, Clone, PartialEq)]
pub struct Error(Box<pb::Error>);

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self(Box::new(pb::Error { code: code.into(), message, ..Default::default() }))
    }

    /// A failure that the caller can do nothing specific about.
    pub fn internal(cause: impl Display) -> Self {
        Self::new(Code::RpcError, cause.to_string())
    }

    /// A mistake in how `verb` was called, pointing at its help.
    pub fn usage(code: Code, verb: &str, message: impl Into<String>) -> Self {
        Self::new(code, message).next(["api", verb, "--help"])
    }

    pub fn task_not_found(id: impl Display) -> Self {
        Self::new(Code::TaskNotFound, format!("no task has the id {id}")).next(["api", "list"])
    }

    pub fn group_not_found(id: impl Display) -> Self {
        Self::new(Code::TaskNotFound, format!("no task is in the group {id}")).next(["api", "list"])
    }

    pub fn salvage_not_found(id: impl Display) -> Self {
        Self::new(Code::SalvageNotFound, format!("no salvage has the id or the name {id}"))
            .next(["api", "salvage-list"])
    }

    pub fn salvage_is_ambiguous(name: impl Display) -> Self {
        let message = format!("several repositories or machines have salvage named {name}");
        Self::new(Code::BadFlag, message).hint("Give its id instead.").next(["api", "salvage-list"])
    }

    pub fn apply_is_for_sync() -> Self {
        let message = "github-apply takes a token only from another machine's github-sync";
        Self::usage(Code::GithubApplyForwardedOnly, "github-sync", message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Sets the arguments of the `rove` command to run next.
    pub fn next<S: Into<String>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.0.next_command_args = args.into_iter().map(Into::into).collect();
        self
    }

    pub fn task(mut self, id: impl Display) -> Self {
        self.0.task_id = Some(id.to_string());
        self
    }

    pub fn files(mut self, files: impl IntoIterator<Item = String>) -> Self {
        self.0.files = files.into_iter().take(MAX_FILES).collect();
        self
    }

    pub fn caused_by(mut self, cause: impl Into<Option<pb::Cause>>) -> Self {
        self.0.cause = cause.into().map(Into::into);
        self
    }

    /// Says that the change may or may not have been made.
    pub fn in_doubt(mut self) -> Self {
        self.0.outcome = Some("unknown".to_owned());
        self
    }

    pub fn is_in_doubt(&self) -> bool {
        self.outcome.is_some()
    }

    /// Sets any other field.
    pub fn with(mut self, set: impl FnOnce(&mut pb::Error)) -> Self {
        set(&mut self.0);
        self
    }

    pub fn is_usage(&self) -> bool {
        self.code().choice().is_some_and(|choice| choice.usage)
    }

    /// The error that a peer answered with. `None` means that the peer did not get to answer.
    pub fn carried_by(status: &Status) -> Option<Self> {
        let bytes = status.metadata().get_bin(METADATA_KEY)?.to_bytes().ok()?;
        pb::Error::decode(bytes).ok().map(Self::from)
    }
}

impl Deref for Error {
    type Target = pb::Error;

    fn deref(&self) -> &pb::Error {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut pb::Error {
        &mut self.0
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<pb::Error> for Error {
    fn from(error: pb::Error) -> Self {
        Self(Box::new(error))
    }
}

impl From<Error> for pb::Error {
    fn from(error: Error) -> Self {
        *error.0
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error.code() {
            _ if error.is_usage() => tonic::Code::InvalidArgument,
            Code::TaskNotFound | Code::TabNotFound | Code::UnknownMachine => tonic::Code::NotFound,
            Code::RpcError => tonic::Code::Internal,
            _ => tonic::Code::FailedPrecondition,
        };
        let mut metadata = MetadataMap::new();
        metadata.insert_bin(METADATA_KEY, MetadataValue::from_bytes(&error.encode_to_vec()));
        Status::with_metadata(code, format!("{}: {}", error.code().name(), error.message), metadata)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::carried_by(&status).unwrap_or_else(|| Self::internal(status.message()))
    }
}

/// Turns a low-level failure into an [`Error`] that says what was being done.
pub trait Describe<T> {
    fn describe(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Describe<T> for Result<T, E> {
    fn describe(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::internal(format!("cannot {doing}: {cause}")))
    }
}

/// Turns "no such file" into `None`.
pub trait IfFound<T> {
    fn if_found(self) -> io::Result<Option<T>>;
}

impl<T> IfFound<T> for io::Result<T> {
    fn if_found(self) -> io::Result<Option<T>> {
        self.map(Some).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(cause) })
    }
}

/// Runs work that blocks off the async runtime.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    // Boxed, so that the runtime's task is compiled once and not for each of hundreds of callers.
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let span = tracing::Span::current();
    let boxed: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(span.in_scope(work))));
    tokio::task::spawn_blocking(boxed).await.map_err(Error::internal)?;
    outcome.await.map_err(Error::internal)?
}
