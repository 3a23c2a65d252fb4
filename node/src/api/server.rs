//! The node's two sockets. The socket that a call arrives on says whether it comes from another machine.

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use rove_proto::{Error, Result};
use rove_runtime::background;
use tonic::{Response, Status};

use crate::tasks::Core;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    ThisMachine,
    AnotherMachine,
}

#[derive(Clone, Copy)]
pub(crate) struct Server {
    pub core: &'static Core,
    pub origin: Origin,
}

pub(crate) type Reply<T> = Result<Response<T>, Status>;
pub(crate) type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) fn replies<T: 'static>(stream: impl Stream<Item = Result<T>> + Send + 'static) -> Reply<Replies<T>> {
    Ok(Response::new(stream.map_err(Status::from).boxed()))
}

/// Runs `work` to its end even if the caller hangs up.
pub(crate) async fn detached<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    background::detach(work).await.map_err(Error::internal)?
}
