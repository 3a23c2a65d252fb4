//! End-to-end tests. Each one drives the `rove` executable on a fleet of its own, as a user or an agent would.

// Clippy exempts tests, but not the helpers beside them.
#![allow(clippy::unwrap_used)]

/// Makes each function two tests, one for each build of `gh`.
macro_rules! with_each_gh {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn debian_gh() {
                super::$name(rove_tests::GhBuild::Debian);
            }

            #[test]
            fn current_gh() {
                super::$name(rove_tests::GhBuild::Current);
            }
        }
    )+};
}

mod add;
mod adopt;
mod announcements;
mod attach;
mod auto_merge;
mod bridge;
mod chaos;
mod check_script;
mod checkpoints;
mod collect;
mod context;
mod contract;
mod coordinator;
mod coverage;
mod crashes;
mod daemons;
mod damaged_stores;
mod dashboard;
mod delegation;
mod delete;
mod demo;
mod dispatch;
mod doctor;
mod drain;
mod engines;
mod events;
mod fail_points;
mod filters;
mod folders;
mod front_ends;
mod frozen;
mod full_disk;
mod gates;
mod github;
mod handoff;
mod identity;
mod ignore_rules;
mod import;
mod inbound;
mod inheritance;
mod init_files;
mod insight;
mod interrupt;
mod issues;
mod joining;
mod land;
mod layers;
mod leftovers;
mod limits;
mod list;
mod logs;
mod machines;
mod manual;
mod metrics;
mod more_engines;
mod move_faults;
mod moving;
mod night;
mod notes;
mod nothing_lost;
mod one_answer;
mod origin_branches;
mod packages;
mod panes;
mod placement;
mod plugins;
mod prompts;
mod publish;
mod pulls;
mod queue;
mod queues;
mod quota;
mod read_output;
mod real_engines;
mod recovery;
mod remote;
mod remote_landing;
mod remote_landing_faults;
mod renamed_repos;
mod renewal;
mod reports;
mod repositories;
mod research;
mod rest;
mod room;
mod rounds;
mod routines;
mod salvage;
mod sandbox;
mod schedulers;
mod schedules;
mod send;
mod sessions;
mod settings;
mod several_repos;
mod skew;
mod skill;
mod socket;
mod ssh;
mod stored;
mod tabs;
mod team;
mod text;
mod tiers;
mod todo;
mod transfer;
mod transports;
mod trees;
mod tui;
mod update;
mod upkeep;
mod verify;
mod views;
mod watch;
mod webhooks;
mod workspace_on;

/// Shaped like a task id, and nobody's.
const UNKNOWN_ID: &str = "01ARZ3NDEKTSV4RRFFQ69G5FAV";
