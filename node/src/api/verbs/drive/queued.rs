use rove_proto::{pb, time};

use crate::model::prompt::without_header;
use crate::model::{HeldPrompt, TabKey};

pub(crate) fn item(key: &TabKey, held: &HeldPrompt) -> pb::QueueItem {
    pb::QueueItem {
        id: held.queue_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        task_id: key.task.to_string(),
        tab_id: key.tab.to_string(),
        text: without_header(&held.prompt.text).to_owned(),
        expect_report: held.prompt.cover.report_request.is_some(),
        at: time::iso(held.at),
        machine: None,
        last_error: None,
    }
}
