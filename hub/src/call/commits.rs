//! Finds a checkout on a machine, and sends commits from one checkout to another.

use rove_proto::pb::locate_frame::Frame;
use rove_proto::pb::locate_request::Repo;
use rove_proto::pb::{Haves, LocateRequest, Located};
use rove_runtime::prelude::*;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Call;
use crate::fleet::resend::from_machine;
use crate::fleet::{Connection, Link};

const TRANSFER_ATTEMPTS: usize = 3;
/// Gives a link time to notice the loss that a transfer has just run into.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A checkout on some machine.
#[derive(Clone)]
pub(crate) struct Checkout {
    pub link: Arc<Link>,
    pub path: String,
}

impl Call {
    pub(crate) async fn locate(&self, link: &Link, mut request: LocateRequest) -> Result<Located> {
        request.caller = link.is_local().then(|| self.caller.clone());
        let ask = |connection: Arc<Connection>| {
            let request = request.clone();
            async move {
                let mut frames = connection.repos().locate(request).await?.into_inner();
                loop {
                    match frames.message().await?.and_then(|frame| frame.frame) {
                        Some(Frame::Progress(line)) => self.report_progress(format!("{}: {line}", link.alias)),
                        Some(Frame::Located(located)) => return Ok(located),
                        None => return Err(Status::unavailable("the node stopped")),
                    }
                }
            }
        };
        Ok(link.resend(ask).await?)
    }

    pub(crate) async fn send_if_missing(&self, from: &Checkout, to: &Checkout, commit: &str) -> Result<()> {
        let (repo, wanted) = (Some(Repo::Given(to.path.clone())), Some(commit.to_owned()));
        let located = self.locate(&to.link, LocateRequest { repo, wanted, ..Default::default() }).await?;
        self.transfer(from, to, commit, located.lacking).await
    }

    /// Sends the history of `commit` that `to` lacks. Storing a pack twice does no harm, so a cut link starts it again.
    /// With no `haves` there is nothing to send, since `to` has the commit.
    pub(crate) async fn transfer(
        &self,
        from: &Checkout,
        to: &Checkout,
        commit: &str,
        haves: Option<Haves>,
    ) -> Result<()> {
        let Some(haves) = haves else { return Ok(()) };
        let mut cause = String::new();
        for _ in 0..TRANSFER_ATTEMPTS {
            let (link, status) = match self.pipe_pack(from, to, commit, haves.clone()).await? {
                Ok(()) => return Ok(()),
                Err(failure) => failure,
            };
            match Error::carried_by(&status) {
                Some(mut refusal) => {
                    if refusal.code() == Code::GitCommandFailed {
                        refusal.set_code(Code::TransferFailed);
                    }
                    return Err(from_machine(link, refusal));
                }
                None => cause = format!("the link to {} dropped: {}", link.alias, status.message()),
            }
            sleep(RETRY_PAUSE).await;
        }
        let (from, to) = (&from.link.alias, &to.link.alias);
        Err(Error::new(Code::TransferFailed, format!("cannot move {commit} from {from} to {to}: {cause}")))
    }

    /// Streams a pack at the pace of the slower side. A failure comes with the machine that it happened on.
    async fn pipe_pack<'a>(
        &self,
        from: &'a Checkout,
        to: &'a Checkout,
        commit: &str,
        haves: Haves,
    ) -> Result<Result<(), (&'a Link, Status)>> {
        let (sender, receiver) = tokio::try_join!(from.link.connect(), to.link.connect())?;
        let request = |checkout: &Checkout, haves| pb::PackRequest {
            repo: checkout.path.clone(),
            commit: commit.to_owned(),
            haves,
        };
        let (chunks, outgoing) = mpsc::channel(2);
        let read = async {
            let chunks = chunks;
            let _ = chunks.send(pb::PackChunk { destination: Some(request(to, None)), data: Vec::new() }).await;
            let (mut pack, mut sent) = (sender.repos().read_pack(request(from, Some(haves))).await?.into_inner(), 0);
            while let Some(chunk) = pack.next().await.transpose()? {
                sent += chunk.data.len();
                if chunks.send(chunk).await.is_err() {
                    break;
                }
                self.report_progress(format!("{} → {}: {} KiB of commits", from.link.alias, to.link.alias, sent >> 10));
            }
            Ok(())
        };
        let write = async { receiver.repos().write_pack(ReceiverStream::new(outgoing)).await.map(drop) };
        // A pack that was cut short also fails where it arrives, so the sender's error is the one to report.
        let (read, written) = tokio::join!(read, write);
        Ok(read.map_err(|status| (&*from.link, status)).and(written.map_err(|status| (&*to.link, status))))
    }
}
