use std::time::Duration;

use rove_proto::Code;
use tokio::time::{sleep, timeout};

use super::*;
use crate::store::RetryNote;
use crate::tasks::testing;

fn request(fingerprint: u8) -> Request {
    Request { id: "key".into(), fingerprint: vec![fingerprint] }
}

async fn slow_reply(text: &'static str) -> Result<Bytes> {
    sleep(Duration::from_secs(60)).await;
    Ok(text.into())
}

#[tokio::test(start_paused = true)]
async fn work_goes_on_without_its_caller_and_a_retry_gets_its_reply() {
    let core = testing::core().await;

    let abandoned = timeout(Duration::from_secs(1), once(core, request(1), slow_reply("first"))).await;
    assert!(abandoned.is_err());

    // One retry comes while the work is under way, and one after it.
    for _ in 0..2 {
        assert_eq!(once(core, request(1), slow_reply("retry")).await, Ok("first".into()));
    }
    let other = once(core, request(2), slow_reply("other")).await;
    assert_eq!(other.unwrap_err().code(), Code::IdempotencyConflict);
}

#[tokio::test(start_paused = true)]
async fn an_error_is_kept_for_retries_only_if_work_had_begun() {
    let core = testing::core().await;
    let refused = Error::new(Code::TaskBusy, "nothing was done");
    let failed = Error::new(Code::SessionFailed, "half was done");
    let failure = failed.clone();
    let begin_and_fail = async move {
        core.store.write(|tx| tx.note_for_retry(&request(1), &RetryNote::Remove)).await?;
        Err(failure)
    };

    assert_eq!(once(core, request(1), std::future::ready(Err(refused.clone()))).await, Err(refused));
    assert_eq!(once(core, request(1), begin_and_fail).await, Err(failed.clone()));
    assert_eq!(once(core, request(1), slow_reply("retry")).await, Err(failed));
}
