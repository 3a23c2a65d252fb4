//! What `--tier` makes of an `add`.

use rove_engines::{Engine, EnginePin, tier};
use rove_proto::Result;
use rove_proto::pb::{AddRequest, Tier};
use rove_runtime::Settings;

use super::Call;

#[derive(Default)]
pub(super) struct Routing {
    pub tier: Option<Tier>,
    pub target: Option<(Engine, EnginePin)>,
    /// Why a classifier's choice was not followed.
    pub passed_over: Option<String>,
}

pub(super) async fn find(call: &Call, request: &AddRequest, settings: &Settings) -> Result<Routing> {
    let Some(tier) = request.tier.map(|_| request.tier()) else { return Ok(Routing::default()) };
    let (settings, environment) = (settings.clone(), call.environment().await);
    match tier::route_if_signed_in(tier, settings, environment).await {
        Ok(target) => Ok(Routing { tier: Some(tier), target: Some(target), passed_over: None }),
        Err(cause) if request.tier_is_advice => {
            Ok(Routing { passed_over: Some(tier.passed_over(&cause)), ..Default::default() })
        }
        Err(cause) => Err(cause),
    }
}
