//! What the hub does beyond passing a call on. Each feature owns its state.

pub(crate) mod add_plan;
pub(crate) mod add_sending;
pub(crate) mod add_tier;
pub(crate) mod askpass;
pub(crate) mod classifier;
pub(crate) mod delegation;
pub(crate) mod doctor;
pub(crate) mod drain;
pub(crate) mod field_notes;
pub(crate) mod front_ends;
pub(crate) mod github_account;
pub(crate) mod landing;
pub(crate) mod machine_status;
pub(crate) mod mail;
pub(crate) mod moving;
pub(crate) mod placement;
mod prelude;
pub(crate) mod queues;
pub(crate) mod remote_workspace;
pub(crate) mod repos;
pub(crate) mod routing;
pub(crate) mod team;
pub(crate) mod token_file;

use self::delegation::budget::Budget;
use self::drain::Drains;
use self::front_ends::FrontEnds;
use self::landing::Landings;
use self::moving::Mover;
use self::queues::Queues;
use self::remote_workspace::RemoteWorkspaces;
use self::team::Team;
use crate::fleet::Fleet;

/// The state of every feature. Only start-up holds this, and hands each verb and server the parts that it uses.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    pub budget: &'static Budget,
    pub drains: &'static Drains,
    pub front_ends: &'static FrontEnds,
    pub landings: &'static Landings,
    pub mover: &'static Mover,
    pub queues: &'static Queues,
    pub remote_workspaces: &'static RemoteWorkspaces,
    pub team: &'static Team,
}

impl Features {
    pub(crate) fn new(fleet: &'static Fleet) -> Self {
        let (budget, mover) = (leak(Budget::new(fleet)), leak(Mover::new(fleet)));
        Self {
            budget,
            drains: leak(Drains::new(fleet, mover)),
            front_ends: leak(FrontEnds::default()),
            landings: leak(Landings::new(mover)),
            mover,
            queues: leak(Queues::new(fleet)),
            remote_workspaces: leak(RemoteWorkspaces::new(fleet)),
            team: leak(Team::new(fleet, budget)),
        }
    }
}

/// For state that lives as long as the process.
pub(crate) fn leak<T>(state: T) -> &'static T {
    Box::leak(Box::new(state))
}
