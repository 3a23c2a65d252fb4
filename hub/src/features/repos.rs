//! Finding one repository on several machines, and moving commits between them.

use std::sync::Arc;

use futures_util::StreamExt;
use rove_proto::pb::locate_frame::Frame;
use rove_proto::pb::locate_request::Repo;
use rove_proto::pb::{self, LocateRequest, Located};
use rove_proto::{Code, Error, Result};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::Hub;
use crate::call::Call;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend::{LINK_TIMEOUT, from_machine};

const TRANSFER_ATTEMPTS: usize = 3;

/// A checkout on some machine.
#[derive(Clone)]
pub(crate) struct Checkout {
    pub link: Arc<Link>,
    pub path: String,
}

/// What a `--repo` value stands for, as seen from this machine.
pub(crate) struct Source {
    given: String,
    /// Without an identity it is no checkout here, and is taken for a path on the other machine.
    pub here: Located,
}

impl Source {
    /// `questions` are asked of the checkout here.
    pub(crate) async fn read(call: &Call, given: &str, questions: LocateRequest) -> Result<Self> {
        let request = LocateRequest { repo: Some(Repo::Given(given.to_owned())), ..questions };
        let here = match call.locate(call.hub.local(), request).await {
            Err(error) if error.code() == Code::NotARepo && is_rooted(given) => Located::default(),
            here => here?,
        };
        Ok(Self { given: given.to_owned(), here })
    }

    /// Asks `questions` of a machine's checkout, which has to exist.
    pub(crate) async fn find_on(&self, call: &Call, link: &Link, questions: LocateRequest) -> Result<Located> {
        let (repo, prefer) = match self.here.identity.clone() {
            Some(identity) if !(link.is_local() && self.here.path.is_some()) => {
                (Repo::Identity(identity), is_rooted(&self.given).then(|| self.given.clone()))
            }
            _ => (Repo::Given(self.given.clone()), None),
        };
        let approved_init_script =
            self.here.init_script_digest.clone().filter(|_| call.verb.name == "add" && !link.is_local());
        let located =
            call.locate(link, LocateRequest { repo: Some(repo), prefer, approved_init_script, ..questions }).await?;
        if located.path.is_none() { Err(no_checkout(call, link, &located)) } else { Ok(located) }
    }
}

fn is_rooted(path: &str) -> bool {
    path.starts_with(['/', '~'])
}

pub(crate) fn is_missing_checkout(error: &Error) -> bool {
    matches!(error.code(), Code::NoLocalCheckout | Code::NoRemoteCheckout | Code::ForkMatch)
}

pub(crate) fn no_checkout(call: &Call, link: &Link, located: &Located) -> Error {
    let identity = located.identity.clone().unwrap_or_default();
    let (id, place) = (identity.id().unwrap_or_default(), if link.is_local() { "this machine" } else { &link.alias });
    let (code, message, remedy) = match &located.fork {
        Some(fork) if call.verb.flag("allow-fork").is_some() => {
            (Code::ForkMatch, format!("{place} has only a fork of {id}, at {fork}"), "allow-fork")
        }
        _ if link.is_local() => (Code::NoLocalCheckout, format!("{place} has no checkout of {id}"), "clone"),
        _ => (Code::NoRemoteCheckout, format!("{place} has no checkout of {id}"), "clone"),
    };
    let error = Error::new(code, message).with(|error| error.machine = (!link.is_local()).then(|| link.alias.clone()));
    let save = format!("If it has one that Rove does not know, run `rove add PATH` on {place}.");
    match call.again_with(remedy).filter(|_| code == Code::ForkMatch || identity.url.is_some()) {
        Some(again) => error.hint(format!("Pass --{remedy}. {save}")).next(again),
        None if identity.url.is_none() => error
            .hint(format!("It has no origin that --clone could use. {save}"))
            .next(["api", "repo-list", "--machine", &link.alias]),
        None => error.hint(save).next(["api", "repo-list", "--machine", &link.alias]),
    }
}

impl Hub {
    pub(crate) async fn local_node_id(&'static self) -> Result<String> {
        Ok(self.local().connection(None, LINK_TIMEOUT).await?.hello.node_id.clone())
    }
}

impl Call {
    /// The repository that a `--repo` value stands for here.
    pub(crate) async fn identify(&self, given: &str) -> Option<pb::RepoIdentity> {
        Source::read(self, given, LocateRequest::default()).await.ok()?.here.identity
    }

    /// For a call that names a task as well as `repo`, which means nothing on another machine and so is applied here.
    /// Returns whether the task can be in it.
    pub(crate) async fn narrow_by_repo(&self, link: &Link, task: &str, repo: &mut Option<String>) -> bool {
        let Some(given) = repo.as_deref().filter(|_| !link.is_local()) else { return true };
        let (Some(wanted), Some(own)) = tokio::join!(self.identify(given), link.repo_of_task(task)) else {
            return true;
        };
        *repo = None;
        wanted.matches(&own)
    }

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
        crate::fleet::resend::read(link, ask).await
    }

    /// The machine for a verb that takes `--repo`, and that flag's value there.
    pub(crate) async fn machine_with_repo(&self, given: Option<&str>) -> Result<(Arc<Link>, Option<String>)> {
        let Some(given) =
            given.filter(|_| self.machine.as_deref().is_some_and(|machine| machine != crate::fleet::link::LOCAL))
        else {
            return Ok((self.named_machine().await?, given.map(str::to_owned)));
        };
        let source = Source::read(self, given, LocateRequest::default()).await?;
        let link = self.machine_for(Some(&source.here).filter(|here| here.identity.is_some())).await?;
        let path = source.find_on(self, &link, LocateRequest::default()).await?.path;
        Ok((link, path))
    }

    /// The same for a change, whose retry has to go where the first call went.
    pub(crate) async fn place_in_repo(&self, given: Option<&str>) -> Result<(Arc<Link>, Option<String>)> {
        self.place(self.machine_with_repo(given)).await
    }

    /// The same, on the machine of a task.
    pub(crate) async fn place_beside(&self, task: &str, given: Option<&str>) -> Result<(Arc<Link>, Option<String>)> {
        let find = async {
            let link = self.machine_of(Some(task)).await?;
            let Some(given) = given.filter(|_| !link.is_local()) else { return Ok((link, given.map(str::to_owned))) };
            let source = Source::read(self, given, LocateRequest::default()).await?;
            source.find_on(self, &link, LocateRequest::default()).await.map(|located| (link, located.path))
        };
        self.place(find).await
    }

    async fn place(
        &self,
        find: impl Future<Output = Result<(Arc<Link>, Option<String>)>>,
    ) -> Result<(Arc<Link>, Option<String>)> {
        let (alias, repo): (String, _) =
            self.plan(async { find.await.map(|(link, repo)| (link.alias.clone(), repo)) }).await?;
        Ok((self.hub.machine(&alias).await?, repo))
    }

    pub(crate) async fn send_if_missing(&self, from: &Checkout, to: &Checkout, commit: &str) -> Result<()> {
        let (repo, wanted) = (Some(Repo::Given(to.path.clone())), Some(commit.to_owned()));
        match self.locate(&to.link, LocateRequest { repo, wanted, ..Default::default() }).await?.lacking {
            Some(haves) => self.transfer(from, to, commit, haves).await,
            None => Ok(()),
        }
    }

    /// Sends the history of `commit` that `to` lacks. Storing a pack twice does no harm, so a cut link starts it again.
    pub(crate) async fn transfer(&self, from: &Checkout, to: &Checkout, commit: &str, haves: pb::Haves) -> Result<()> {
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
            tokio::time::sleep(crate::fleet::resend::NOTICE_PAUSE).await;
        }
        Err(Error::new(
            Code::TransferFailed,
            format!("cannot move {commit} from {} to {}: {cause}", from.link.alias, to.link.alias),
        ))
    }

    /// A chunk at a time, at the pace of the slower side. A failure comes with the machine that it was on.
    async fn pipe_pack<'a>(
        &self,
        from: &'a Checkout,
        to: &'a Checkout,
        commit: &str,
        haves: pb::Haves,
    ) -> Result<Result<(), (&'a Link, Status)>> {
        let (sender, receiver) =
            tokio::try_join!(from.link.connection(None, LINK_TIMEOUT), to.link.connection(None, LINK_TIMEOUT))?;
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
        // A pack that was cut short also fails where it arrives, so the sender's word comes first.
        let (read, written) = tokio::join!(read, write);
        Ok(read.map_err(|status| (&*from.link, status)).and(written.map_err(|status| (&*to.link, status))))
    }
}
