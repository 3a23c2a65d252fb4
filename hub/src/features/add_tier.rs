//! Chooses the model tier of an `add` once, before placement, so that all machines and every retry get the same.

use rove_proto::pb::{AddRequest, Tier};

use super::add_plan::{self, AddPart, TierChoice};
use super::classifier::{Classification, classify};
use super::placement::Unplaced;
use crate::features::prelude::*;

pub(crate) async fn choose(call: &Call, request: &AddRequest) -> TierChoice {
    if request.tier() != Tier::Auto {
        return TierChoice { tier: request.tier.map(|_| request.tier()), explanation: None };
    }
    let (tier, explanation) = match classify(&call.fleet.home, &call.caller, request.prompt()).await {
        Ok(Classification { tier, confidence }) => {
            (Some(tier), format!("{}: the classifier chose it with confidence {confidence}", tier.name()))
        }
        Err(why) => (None, format!("defaults: {why}")),
    };
    TierChoice { tier, explanation: Some(explanation) }
}

/// Places the attempts on machines that can start the tier. A tier that the classifier chose is dropped if none can.
pub(crate) async fn place(
    call: &Call,
    request: &AddRequest,
    choice: &mut TierChoice,
) -> Result<(Vec<AddPart>, Vec<Booking>)> {
    if let Some(tier) = choice.tier {
        match add_plan::by_load(call, &AddRequest { command: Some(tier.selector()), ..request.clone() }).await {
            Err(Unplaced { error, lacks_engine: true }) if choice.explanation.is_some() => {
                *choice = TierChoice { tier: None, explanation: Some(tier.passed_over(&error)) };
            }
            Err(Unplaced { error, lacks_engine: true }) => {
                return Err(error.with(|error| error.set_code(Code::TierUnavailable)));
            }
            placed => return Ok(placed?),
        }
    }
    Ok(add_plan::by_load(call, request).await?)
}
