//! Links to the machines beyond a queue's machine. That machine dials them, and passes the bytes on.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream};
use rove_proto::rpc::Dialled;
use rove_runtime::prelude::*;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::{Status, Streaming};

use super::{Connection, Fleet, LINK_TIMEOUT, Link};
use crate::dial::{DialOptions, LinkError, dial};

const CHUNK_BYTES: usize = 64 << 10;
/// How soon a machine that was registered there is linked here too.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);

fn chunks(reader: impl AsyncRead) -> impl Stream<Item = pb::PassageBytes> {
    let read = ReaderStream::with_capacity(reader, CHUNK_BYTES);
    rpc::until_error(read).map(|data: Bytes| pb::PassageBytes { alias: None, data: data.into() })
}

/// Returns why it has ended.
async fn pour(mut chunks: Streaming<pb::PassageBytes>, mut writer: impl AsyncWrite + Unpin) -> String {
    loop {
        match chunks.message().await {
            Ok(Some(chunk)) if writer.write_all(&chunk.data).await.is_ok() => {}
            Ok(_) => return "the connection closed".to_owned(),
            Err(status) => return status.message().to_owned(),
        }
    }
}

impl Fleet {
    /// Connects to the machine that `through` knows as `alias`.
    pub(super) async fn dial_beyond(&'static self, through: &str, alias: &str) -> Result<Connection, LinkError> {
        let failed = |cause: Error| {
            let message = format!("{alias} cannot be reached through {through}: {}", cause.message);
            Error::new(Code::MachineUnreachable, message)
                .hint("Register it here with `rove machine add`, to reach it directly.")
        };
        let near = self.machine(through).await?.connection(None, LINK_TIMEOUT).await.map_err(failed)?;
        let (own_end, far_end) = tokio::io::duplex(CHUNK_BYTES);
        let (reader, writer) = tokio::io::split(far_end);
        let first = pb::PassageBytes { alias: Some(alias.to_owned()), ..Default::default() };
        let opened = near.passage().open_passage(stream::iter([first]).chain(chunks(reader))).await;
        let poured = tokio::spawn(pour(opened.map_err(|status| failed(status.into()))?.into_inner(), writer));
        let closed = poured.map(Result::unwrap_or_default).boxed();
        Connection::greet(rpc::channel(own_end, Dialled::Remotely).await, closed, Code::MachineUnreachable).await
    }

    /// The other end of [`Self::dial_beyond`].
    pub(crate) async fn pass_bytes(
        &'static self,
        mut sent: Streaming<pb::PassageBytes>,
    ) -> Result<BoxStream<'static, pb::PassageBytes>> {
        let link = self.machine(sent.message().await?.unwrap_or_default().alias()).await?;
        let unknown = || Error::new(Code::UnknownMachine, format!("{} is not registered there", link.alias));
        let route = link.route.as_ref().filter(|_| !link.is_beyond()).ok_or_else(unknown)?;
        let options = DialOptions { alias: Some(link.alias.clone()), ..Default::default() };
        let (reader, writer) = tokio::io::split(dial(&self.home, route, options).await?);
        // Writing goes on in a task of its own, or a caller that reads nothing would stall it.
        Ok(chunks(reader).take_until(tokio::spawn(pour(sent, writer))).boxed())
    }

    /// Links the machines that `queue` has registered, now and from now on, and waits a little for them.
    pub(crate) async fn look_beyond(&'static self, queue: &Link) -> Result<()> {
        let asked = queue.rpc(pb::ListNeighboursRequest {}, async |to, it| to.passage().list_neighbours(it).await);
        self.save_beyond(&queue.alias, asked.await?.machines).await?;
        self.opened_remotes().await.map(drop)
    }

    /// Subscribes to a link, and never returns.
    pub(crate) async fn keep_looking_beyond(&'static self, link: Arc<Link>) -> Status {
        while link.route.is_some() && !link.is_beyond() {
            link.until_other_than(None).await;
            if self.looks_beyond(&link.alias).await
                && let Err(cause) = self.look_beyond(&link).await
            {
                tracing::debug!(machine = link.alias, "does not name its machines: {cause}");
            }
            sleep(REFRESH_PERIOD).await;
        }
        std::future::pending().await
    }
}
