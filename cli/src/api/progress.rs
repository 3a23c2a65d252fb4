//! Shows a person how a clone or a transfer is getting on, on one line of the terminal.

use std::io::{IsTerminal, stderr};

use rove_proto::ids::RequestId;
use rove_proto::pb::ProgressRequest;
use rove_proto::pb::hub_client::HubClient;
use tonic::transport::Channel;

use crate::support::progress_line::ProgressLine;

pub(super) async fn shown_during<T>(call: impl Future<Output = T>, hub: Channel, id: Option<&RequestId>) -> T {
    let Some(id) = id.filter(|_| stderr().is_terminal()) else { return call.await };
    let show = async {
        let mut progress = ProgressLine::default();
        let mut lines =
            HubClient::new(hub).follow_progress(ProgressRequest { request_id: id.to_string() }).await.ok()?;
        while let Some(line) = lines.get_mut().message().await.ok()? {
            progress.show(&line.text);
        }
        Some(())
    };
    tokio::select! {
        biased;
        Some(never) = async { show.await.and(None) } => never,
        outcome = call => outcome,
    }
}
