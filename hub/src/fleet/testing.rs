//! A fleet of scripted nodes that speak gRPC in memory, for tests with a paused clock.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use rove_proto::rpc::{self, Dialled};
use rove_proto::{Code, Error, Result, pb};
use rove_runtime::Home;
use serde_json::json;
use tokio::io::{copy_bidirectional, duplex};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status};

use super::{Connection, Fleet, LOCAL, Link};
use crate::store::Store;

pub(crate) struct FakeFleet {
    pub fleet: &'static Fleet,
    nodes: BTreeMap<String, Arc<FakeNode>>,
    _home: tempfile::TempDir,
}

impl FakeFleet {
    /// Registers these machines beside the local one.
    pub(crate) fn new(aliases: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let machines: BTreeMap<_, _> = aliases.iter().map(|alias| (alias, json!({"via": alias}))).collect();
        rove_runtime::save_json(&home.settings_file(), &json!({"machines": machines})).unwrap();
        let nodes: BTreeMap<_, Arc<FakeNode>> =
            aliases.iter().chain(&[LOCAL]).map(|alias| (alias.to_string(), Arc::default())).collect();
        let dialled = nodes.clone();
        let dial = move |link: &Link| dialled[&link.alias].clone().accept(link.alias.clone()).map(|it| Ok(it?)).boxed();
        let fleet = Box::leak(Box::new(Fleet::with_dialer(home, Store::in_memory(), Box::new(dial))));
        Self { fleet, nodes, _home: folder }
    }

    pub(crate) fn node(&self, alias: &str) -> &FakeNode {
        &self.nodes[alias]
    }

    pub(crate) async fn link(&self, alias: &str) -> Arc<Link> {
        let link = self.fleet.machine(alias).await.unwrap();
        link.first_attempt().await;
        link
    }
}

/// What a node does with one call.
pub(crate) enum Step {
    Reply(Bytes),
    Refuse(Code),
    /// The connection drops before any answer.
    Drop,
    /// The connection drops, and the machine stays down.
    Crash,
}

impl Step {
    pub(crate) fn reply(message: impl Message) -> Self {
        Self::Reply(message.encode_to_vec().into())
    }
}

/// Answers with an empty message wherever it has no script.
#[derive(Default)]
pub(crate) struct FakeNode {
    pub tasks: Mutex<Vec<pb::Task>>,
    pub dials: Mutex<Vec<Instant>>,
    is_down: AtomicBool,
    script: Mutex<HashMap<String, VecDeque<Step>>>,
    paths: Mutex<Vec<String>>,
    connection: Mutex<CancellationToken>,
}

impl FakeNode {
    /// Sets what the next calls of a method get.
    pub(crate) fn script(&self, method: &str, steps: impl IntoIterator<Item = Step>) {
        self.script.lock().insert(method.to_owned(), steps.into_iter().collect());
    }

    /// The methods of a service that have been called, in order.
    pub(crate) fn calls(&self, service: &str) -> Vec<String> {
        let prefix = format!("/rove.v1.{service}/");
        self.paths.lock().iter().filter_map(|path| Some(path.strip_prefix(&prefix)?.to_owned())).collect()
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::Relaxed);
        if is_down {
            self.connection.lock().cancel();
        }
    }

    async fn accept(self: Arc<Self>, node_id: String) -> Result<Connection> {
        self.dials.lock().push(Instant::now());
        if self.is_down.load(Ordering::Relaxed) {
            return Err(Error::new(Code::MachineUnreachable, "it is down"));
        }
        let ((hub_end, mut near), (mut far, node_end)) = (duplex(1 << 16), duplex(1 << 16));
        let cut = CancellationToken::new();
        *self.connection.lock() = cut.clone();
        let closed = cut.clone().cancelled_owned().map(|()| "it was cut".to_owned()).boxed().shared();
        tokio::spawn(cut.run_until_cancelled_owned(async move { copy_bidirectional(&mut near, &mut far).await }));
        let service = tower::service_fn(move |request: hyper::Request<tonic::body::Body>| {
            let (node, path) = (self.clone(), request.uri().path().to_owned());
            let answer = tower::service_fn(move |_: tonic::Request<Bytes>| std::future::ready(node.answer(&path)));
            async move {
                Ok::<_, Infallible>(tonic::server::Grpc::new(rpc::Verbatim).server_streaming(answer, request).await)
            }
        });
        let incoming = stream::iter([Ok::<_, Infallible>(node_end)]).chain(stream::pending());
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        let channel = rpc::channel(hub_end, Dialled::Locally).await?;
        Ok(Connection { channel, hello: pb::HelloReply { node_id, ..Default::default() }, closed })
    }

    fn answer(&self, path: &str) -> Result<Response<BoxStream<'static, Result<Bytes, Status>>>, Status> {
        self.paths.lock().push(path.to_owned());
        let method = path.rsplit('/').next().unwrap();
        let replies = match self.script.lock().get_mut(method).and_then(VecDeque::pop_front) {
            Some(Step::Reply(reply)) => stream::iter([Ok(reply)]).boxed(),
            Some(Step::Refuse(code)) => return Err(Error::new(code, "refused").into()),
            Some(step @ (Step::Drop | Step::Crash)) => {
                self.set_down(true);
                self.set_down(matches!(step, Step::Crash));
                stream::pending().boxed()
            }
            None if method == "FollowTasks" => {
                let all = pb::TaskChanges { complete: true, tasks: self.tasks.lock().clone(), ..Default::default() };
                stream::iter([Ok(all.encode_to_vec().into())]).chain(stream::pending()).boxed()
            }
            None => stream::iter([Ok(Bytes::new())]).boxed(),
        };
        Ok(Response::new(replies))
    }
}
