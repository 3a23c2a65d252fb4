//! The features built on tasks. Each owns its state, and they never import each other in a cycle.

pub(crate) mod delegation;
pub(crate) mod front_ends;
pub(crate) mod import;
pub(crate) mod jobs;
pub(crate) mod landing_queue;
pub(crate) mod moving;
pub(crate) mod plugins;
mod prelude;
pub(crate) mod proxy;
pub(crate) mod pull_requests;
pub(crate) mod remote_command;
pub(crate) mod research;
pub(crate) mod routines;
pub(crate) mod row_tokens;
pub(crate) mod sandbox_limits;
pub(crate) mod work_queue;

use rove_git::github::DeviceFlow;

use self::delegation::Delegations;
use self::front_ends::FrontEnds;
use self::landing_queue::LandingQueues;
use self::plugins::Plugins;
use self::routines::Routines;
use self::row_tokens::RowTokens;
use crate::tasks::Core;

/// The state of every feature. Only start-up holds this, and hands each verb and service the parts that it uses.
pub(crate) struct Features {
    pub delegations: Delegations,
    pub device_flow: DeviceFlow,
    pub front_ends: FrontEnds,
    pub landing_queues: LandingQueues,
    pub plugins: Plugins,
    pub routines: Routines,
    pub row_tokens: RowTokens,
}

impl Features {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self {
            delegations: Delegations::new(core),
            device_flow: DeviceFlow::default(),
            front_ends: FrontEnds::default(),
            landing_queues: LandingQueues::new(core),
            plugins: Plugins::new(core),
            routines: Routines::new(core),
            row_tokens: RowTokens::default(),
        }
    }
}
