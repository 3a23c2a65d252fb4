//! One open connection to a node. This is the only place where a local node and a remote one differ.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, pending};
use rove_proto::pb::forge_client::ForgeClient;
use rove_proto::pb::node_client::NodeClient;
use rove_proto::pb::repos_client::ReposClient;
use rove_proto::rpc::Dialled;
use rove_proto::table::Verb;
use rove_proto::wire;
use rove_runtime::daemon::{Daemon, Inherit};
use rove_runtime::prelude::*;
use tonic::transport::Channel;

use crate::dial::{DialOptions, LinkError, Route, dial};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    pub channel: Channel,
    pub hello: pb::HelloReply,
    /// Resolves with the cause when a remote connection closes.
    pub closed: Shared<BoxFuture<'static, String>>,
}

impl Connection {
    /// `route` is `None` for this machine.
    pub(crate) async fn open(home: &Home, route: Option<&Route>, options: DialOptions) -> Result<Self, LinkError> {
        let (channel, closed, code) = match route {
            None => {
                let socket = Daemon::Node.reach(home, Inherit::LoginOnly).await?;
                (rpc::channel(socket, Dialled::Locally).await, pending().boxed(), Code::BadDaemon)
            }
            Some(route) => {
                let pipe = dial(home, route, options).await?;
                let closed = pipe.closed().boxed();
                (rpc::channel(pipe, Dialled::Remotely).await, closed, Code::MachineUnreachable)
            }
        };
        Self::greet(channel, closed, code).await
    }

    /// `code` is that of the error if the node stays silent.
    pub(super) async fn greet(
        channel: Result<Channel>,
        closed: BoxFuture<'static, String>,
        code: Code,
    ) -> Result<Self, LinkError> {
        let silent = |cause: &str| Error::new(code, format!("the node did not answer: {cause}"));
        let channel = channel.map_err(|error| silent(&error.message))?;
        let hello = timeout(HELLO_TIMEOUT, NodeClient::new(channel.clone()).hello(pb::HelloRequest {})).await;
        let hello = hello.map_err(|_| silent("it may be frozen"))?.map_err(|status| silent(status.message()))?;
        Ok(Self { channel, hello: hello.into_inner(), closed: closed.shared() })
    }

    pub(crate) fn node(&self) -> NodeClient<Channel> {
        NodeClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn github(&self) -> ForgeClient<Channel> {
        ForgeClient::new(self.channel.clone())
    }

    pub(crate) fn github_relay(&self) -> pb::courier_client::CourierClient<Channel> {
        pb::courier_client::CourierClient::new(self.channel.clone())
    }

    pub(crate) fn move_steps(&self) -> pb::handover_client::HandoverClient<Channel> {
        pb::handover_client::HandoverClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(super) fn passage(&self) -> pb::passage_client::PassageClient<Channel> {
        pb::passage_client::PassageClient::new(self.channel.clone())
    }

    pub(crate) fn queues(&self) -> pb::queue_steps_client::QueueStepsClient<Channel> {
        pb::queue_steps_client::QueueStepsClient::new(self.channel.clone())
            .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES)
    }

    pub(crate) fn rooms(&self) -> pb::rooms_client::RoomsClient<Channel> {
        pb::rooms_client::RoomsClient::new(self.channel.clone())
    }

    pub(crate) fn repos(&self) -> ReposClient<Channel> {
        ReposClient::new(self.channel.clone())
    }

    /// Names the verb or flag that this node's build lacks, if any. Protobuf would silently drop such a flag.
    pub(crate) fn lacks(&self, verb: &Verb, request: &[u8]) -> Option<String> {
        let Some(served) = self.hello.verbs.iter().find(|served| served.name == verb.name) else {
            return Some(format!("the verb {}", verb.name));
        };
        let mut given = verb.fields().filter(|(tag, _)| wire::fields(request).any(|(set, _)| set == *tag));
        let (_, unknown) = given.find(|(_, name)| !served.flags.iter().any(|known| known == name))?;
        Some(format!("{} --{unknown}", verb.name))
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use rove_proto::table::Call;

    use super::*;

    #[tokio::test]
    async fn an_older_node_is_caught_lacking_a_verb_or_a_flag_that_is_given() {
        let verbs = vec![pb::ServedVerb { name: "delete".into(), flags: vec!["task-id".into()] }];
        let channel = Daemon::Node.lazy_channel(&Home::at("/nonexistent"));
        let older = Connection {
            channel,
            hello: pb::HelloReply { verbs, ..Default::default() },
            closed: pending().boxed().shared(),
        };
        let delete =
            |force| pb::DeleteRequest { task_id: Some("t".into()), force, ..Default::default() }.encode_to_vec();

        assert_eq!(older.lacks(pb::DeleteRequest::verb(), &delete(false)), None);
        assert_eq!(older.lacks(pb::DeleteRequest::verb(), &delete(true)).as_deref(), Some("delete --force"));
        assert_eq!(older.lacks(pb::LandRequest::verb(), &[]).as_deref(), Some("the verb land"));
    }
}
