//! The tier of an `add`. It is chosen once, before placement, so that all machines and every retry get the same.

use rove_proto::pb::{AddRequest, Tier};
use rove_proto::table::Named;
use rove_proto::{Code, Result};
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::features::add_plan::{self, Part};
use crate::features::classifier::{Verdict, classify};
use crate::features::placement::Booking;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub tier: Option<Tier>,
    /// With `--tier auto`: how it came about.
    pub account: Option<String>,
}

pub(crate) async fn choose(call: &Call, request: &AddRequest) -> Choice {
    if request.tier() != Tier::Auto {
        return Choice { tier: request.tier.map(|_| request.tier()), account: None };
    }
    let (tier, account) = match classify(&call.hub.home, &call.caller, request.prompt()).await {
        Ok(Verdict { tier, confidence }) => {
            (Some(tier), format!("{}: the classifier chose it with confidence {confidence}", tier.name()))
        }
        Err(excuse) => (None, format!("defaults: {excuse}")),
    };
    Choice { tier, account: Some(account) }
}

impl Choice {
    /// Places the attempts on machines that can start the tier. If a classifier's fits nowhere, all go without.
    pub(crate) async fn spread(&mut self, call: &Call, request: &AddRequest) -> Result<(Vec<Part>, Vec<Booking>)> {
        let Some(tier) = self.tier else { return add_plan::by_load(call, request).await };
        let selector = tier.selector();
        match add_plan::by_load(call, &AddRequest { command: Some(selector.clone()), ..request.clone() }).await {
            Err(cause) if cause.code() == Code::NoMachineAvailable && cause.message.contains(&selector) => {
                if self.account.is_none() {
                    return Err(cause.with(|error| error.set_code(Code::TierUnavailable)));
                }
                *self = Self { tier: None, account: Some(tier.passed_over(&cause)) };
                add_plan::by_load(call, request).await
            }
            placed => placed,
        }
    }
}
