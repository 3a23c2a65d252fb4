//! The serving side: every verb through one function, beside the generated services, reflection and health.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::UdsConnectInfo;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

use super::codec::Verbatim;
use super::{Answer, CONNECTION_WINDOW, Context, MAX_MESSAGE_BYTES, MAX_METADATA_BYTES, NOTICE, SEQ, STREAM_WINDOW};
use crate::table::{VERBS, Verb};
use crate::{Describe, Result};

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A call of a verb.
pub struct Incoming {
    pub verb: &'static Verb,
    pub request: Bytes,
    pub context: Context,
    /// The process at the other end of the socket.
    pub peer_pid: u32,
}

/// A verb's replies.
pub enum Outgoing {
    One(Answer),
    Stream(BoxStream<'static, Result<Bytes>>),
}

pub fn peer_pid<T>(request: &Request<T>) -> u32 {
    let credentials = request.extensions().get::<UdsConnectInfo>().and_then(|peer| peer.peer_cred);
    credentials.and_then(|credentials| credentials.pid()).map_or(0, i32::cast_unsigned)
}

/// Serves `services`, and gives each verb to `verbs`.
pub async fn serve<F, Reply>(listener: UnixListener, services: Routes, verbs: F) -> Result<()>
where
    F: Fn(Incoming) -> Reply + Clone + Send + Sync + 'static,
    Reply: Future<Output = Result<Outgoing>> + Send + 'static,
{
    let services = services.add_service(tonic_health::server::health_reporter().1).prepare();
    // Decoding the descriptors costs milliseconds and megabytes, so it waits for someone who wants them.
    let reflection = Arc::new(OnceLock::new());
    let dispatch = tower::service_fn(move |request: http::Request<Body>| {
        let (services, reflection, verbs) = (services.clone(), reflection.clone(), verbs.clone());
        async move {
            let path = request.uri().path();
            match VERBS.iter().find(|verb| verb.path == path) {
                Some(verb) => Ok::<_, Infallible>(serve_verb(verb, request, verbs).await),
                None if path.starts_with("/grpc.reflection.") => {
                    reflection.get_or_init(reflection_services).clone().oneshot(request).await
                }
                None => super::trace::traced_step(request, |request| services.oneshot(request)).await,
            }
        }
    });
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_header_list_size(MAX_METADATA_BYTES)
        .serve_with_incoming(dispatch, UnixListenerStream::new(listener))
        .await
        .describe("serve gRPC")
}

async fn serve_verb<F, Reply>(verb: &'static Verb, request: http::Request<Body>, verbs: F) -> http::Response<Body>
where
    F: Fn(Incoming) -> Reply + Send + 'static,
    Reply: Future<Output = Result<Outgoing>> + Send + 'static,
{
    let handler = tower::service_fn(move |request: Request<Bytes>| {
        let (context, peer_pid) = (Context::read(request.metadata()), peer_pid(&request));
        let outgoing = verbs(Incoming { verb, request: request.into_inner(), context, peer_pid });
        async move {
            let (replies, seq, notices) = match outgoing.await? {
                Outgoing::One(Answer { reply, seq, notices }) => (stream::iter([Ok(reply)]).boxed(), seq, notices),
                Outgoing::Stream(replies) => (replies, 0, Vec::new()),
            };
            let mut response = Response::new(replies.map(|reply| reply.map_err(Status::from)));
            response.metadata_mut().insert(SEQ, seq.into());
            for notice in notices {
                let notice = tonic::metadata::MetadataValue::from_bytes(notice.as_bytes());
                response.metadata_mut().append_bin(NOTICE, notice);
            }
            Ok::<_, Status>(response)
        }
    });
    // On the wire, a single reply is a stream of one.
    Grpc::new(Verbatim).max_decoding_message_size(MAX_MESSAGE_BYTES).server_streaming(handler, request).await
}

fn reflection_services() -> Routes {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let built = builder().build_v1().and_then(|v1| Ok(Routes::new(v1).add_service(builder().build_v1alpha()?)));
    built.expect("the build checked the descriptors")
}
