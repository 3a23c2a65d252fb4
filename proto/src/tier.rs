//! Tiers, as both sides need them: a hub picks one and places the work, and a node turns it into an engine.

use crate::pb::{AddRequest, Tier};
use crate::table::Named;
use crate::{Code, Error, Result};

impl Tier {
    /// The tiers that stand for an engine, which are all but `auto`.
    pub const ROUTED: [Self; 3] = [Self::Swift, Self::Standard, Self::Deep];

    /// Stands in for an engine's id when a hub asks what a machine can start, since each has its own table.
    pub fn selector(self) -> String {
        format!("of the tier {}", self.name())
    }

    pub fn of_selector(selector: &str) -> Option<Self> {
        Self::ROUTED.into_iter().find(|tier| tier.selector() == selector)
    }

    /// What Claude Code calls the tier's model, unless the settings name another.
    pub fn default_model(self) -> Option<&'static str> {
        match self {
            Self::Swift => Some("sonnet"),
            Self::Standard => Some("opus"),
            Self::Deep => Some("fable"),
            Self::Auto | Self::Unspecified => None,
        }
    }

    /// The `tierAuto` of a create that could not follow the classifier.
    pub fn passed_over(self, cause: &Error) -> String {
        format!("defaults: the classifier chose {}, but {}", self.name(), cause.message)
    }
}

impl AddRequest {
    pub(crate) fn check_tier(&self) -> Result<()> {
        let names_an_engine = [&self.command, &self.model, &self.effort, &self.agents].into_iter().any(Option::is_some);
        if self.tier.is_some() && names_an_engine {
            let message = "--tier chooses the engine, so it excludes --command, --model, --effort and --agents";
            return Err(Error::usage(Code::ConflictingFlags, "add", message));
        }
        if self.tier() == Tier::Auto && self.prompt.is_none() {
            return Err(Error::usage(Code::BadFlag, "add", "--tier auto needs a prompt to classify"));
        }
        Ok(())
    }
}
