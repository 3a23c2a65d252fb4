//! Prints a streaming verb. If the hub is restarted under it, the call goes on from the last place that it was given.

use bytes::Bytes;
use rove_proto::invocation::Invocation;
use rove_proto::rpc::{Context, Dialled, Frame};
use rove_runtime::prelude::*;
use tonic::Status;
use tonic::transport::Channel;

use super::print::Printer;
use crate::support::hub;
use crate::support::output::{Exit, warn};

/// A hub that breaks off this many calls in a row before their first frame is frozen, or dies of them.
const MAX_EMPTY_CALLS: usize = 2;

struct StreamCall<'a> {
    printer: &'a Printer,
    invocation: &'a Invocation,
    context: &'a Context,
    request: Bytes,
    empty_calls: usize,
    /// The stream has been resumed, and the caller has not been told yet.
    is_resumed: bool,
}

pub(super) async fn print(home: &Home, printer: &Printer, invocation: &Invocation, context: &Context) -> Result<Exit> {
    let request = invocation.request.clone();
    let mut call = StreamCall { printer, invocation, context, request, empty_calls: 0, is_resumed: false };
    // `Remotely` turns keep-alives on, so that a frozen hub is noticed too.
    let mut channel = hub::reach_as(home, Dialled::Remotely).await?;
    loop {
        call.empty_calls += 1;
        match follow(channel, &mut call).await {
            Ok(exit) => return Ok(exit),
            Err(status) if !hub::has_broken(&status) => return Err(hub::explain(status)),
            Err(_) => {}
        }
        let gone = || {
            Error::new(Code::DaemonGone, format!("the hub stopped during the {} call", invocation.verb.name))
                .hint("Later changes were not printed. Call again, from the last cursor if there is one.")
        };
        if call.empty_calls >= MAX_EMPTY_CALLS || !hub::comes_back(home).await {
            return Err(gone());
        }
        channel = hub::reach_as(home, Dialled::Remotely).await.map_err(|_| gone())?;
        call.is_resumed = true;
    }
}

async fn follow(channel: Channel, call: &mut StreamCall<'_>) -> Result<Exit, Status> {
    let StreamCall { printer, invocation, context, .. } = *call;
    let mut frames = rpc::open(channel, invocation.verb, call.request.clone(), context).await?.into_inner();
    while let Some(frame) = frames.message().await? {
        call.empty_calls = 0;
        if std::mem::take(&mut call.is_resumed) {
            warn("rove: the hub was restarted; this goes on where it left off");
        }
        match Frame::of(&frame) {
            Some(Frame::Result) => return Ok(printer.reply(invocation, &frame)),
            Some(Frame::Notice(notice)) => warn(format_args!("rove: {notice}")),
            // The reader has what it wanted, as `head -1` does.
            Some(Frame::Item) if !printer.line(invocation, &frame) => return Ok(Exit::Success),
            Some(Frame::Item) | None => {}
        }
        if let Some(request) = Frame::resume(&frame) {
            call.request = frame.slice_ref(request);
        }
    }
    Err(Status::unavailable("the stream ended without a result"))
}
