//! The calling side.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status, Streaming};

use super::codec::Verbatim;
use super::{CONNECTION_WINDOW, Context, MAX_METADATA_BYTES, NOTICE, SEQ, STREAM_WINDOW};
use crate::table::Verb;
use crate::{Describe, Result};

/// What a connection runs over, which decides whether silence is worth probing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialled {
    /// A socket on this machine, which closes when its peer dies.
    Locally,
    /// A link that can freeze without closing.
    Remotely,
}

/// The HTTP/2 settings of every connection between Rove's processes.
pub fn endpoint() -> Endpoint {
    Endpoint::from_static("http://rove")
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_header_list_size(MAX_METADATA_BYTES)
}

/// Speaks gRPC over one open stream. The channel fails for good when that stream does.
pub async fn channel<S>(stream: S, dialled: Dialled) -> Result<Channel>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let endpoint = match dialled {
        Dialled::Locally => endpoint(),
        Dialled::Remotely => endpoint()
            .http2_keep_alive_interval(Duration::from_secs(3))
            .keep_alive_timeout(Duration::from_secs(5))
            .keep_alive_while_idle(true),
    };
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or_else(|| io::Error::other("the connection was lost")))
    });
    endpoint.connect_with_connector(once).await.describe("start HTTP/2")
}

/// A verb's encoded reply.
#[derive(Debug, Clone)]
pub struct Answer {
    pub reply: Bytes,
    /// How far the node's event log had got, so that a hub can wait for its mirror to catch up.
    pub seq: u64,
    /// Lines for stderr.
    pub notices: Vec<String>,
}

/// Calls a verb that answers once.
pub async fn call(channel: Channel, verb: &Verb, request: Bytes, context: &Context) -> Result<Answer, Status> {
    let response = open(channel, verb, request, context).await?;
    let seq = response.metadata().get(SEQ).and_then(|seq| seq.to_str().ok()?.parse().ok()).unwrap_or(0);
    let notices = response.metadata().get_all_bin(NOTICE).iter().filter_map(|notice| notice.to_bytes().ok());
    let notices = notices.map(|notice| String::from_utf8_lossy(&notice).into_owned()).collect();
    let reply = response.into_inner().message().await?.ok_or_else(|| Status::unavailable("the reply was cut off"))?;
    Ok(Answer { reply, seq, notices })
}

/// Calls a verb and returns its replies as they come.
pub async fn open(
    channel: Channel,
    verb: &Verb,
    request: Bytes,
    context: &Context,
) -> Result<Response<Streaming<Bytes>>, Status> {
    let mut request = Request::new(request);
    context.write(request.metadata_mut())?;
    let mut client = Grpc::new(channel).max_decoding_message_size(usize::MAX);
    client.ready().await.map_err(|cause| Status::unavailable(cause.to_string()))?;
    client.server_streaming(request, PathAndQuery::from_static(verb.path), Verbatim).await
}
