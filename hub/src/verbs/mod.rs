//! The verbs that the hub has code for, because they span machines or concern its own state. Each is in GROUP/NAME.rs.
//! Every other verb is passed on to a node as it is.

pub(crate) mod coverage;
mod create;
mod delegate;
mod discover;
mod drive;
mod edit;
mod fleet_read;
mod issues;
mod join_replies;
mod lifecycle;
mod prelude;
mod read;
mod routine;
mod split;
mod workitems;
mod worktree;

use futures_util::TryStreamExt;
use rove_proto::rpc::{Outgoing, Router};

use self::prelude::*;
use crate::features::Features;

pub(crate) struct Verbs(Router<Arc<Call>>);

impl Verbs {
    pub(crate) fn new(features: Features) -> Self {
        let Features { budget, drains, landings, mover, remote_workspaces, team, .. } = features;
        let router = Router::default()
            .verb(move |call, request| create::add::add(call, request, remote_workspaces))
            .verb(create::add_batch::add_batch)
            .verb(create::work_edit::work_edit)
            .verb(move |call, request| delegate::budget_status::budget_status(call, request, budget))
            .verb(move |call, request| delegate::consult::consult(call, request, budget))
            .verb(delegate::models_list::models_list)
            .verb(move |call, request| delegate::task_answer::task_answer(call, request, budget))
            .verb(move |call, request| delegate::task_start::task_start(call, request, team))
            .verb(move |call, request| delegate::web_browse::web_browse(call, request, budget))
            .verb(move |call, request| delegate::web_fetch::web_fetch(call, request, budget))
            .verb(move |call, request| delegate::web_search::web_search(call, request, budget))
            .verb(move |call, request| discover::machines::machines(call, request, drains))
            .verb(drive::gates::gates)
            .verb(drive::interrupt::interrupt)
            .verb(drive::note_delete::note_delete)
            .verb(drive::note_list::note_list)
            .verb(drive::report::report)
            .verb(drive::row_token::row_token)
            .encoded_verb(drive::send::send)
            .verb(drive::set_active::set_active)
            .encoded_verb(drive::tab_new::tab_new)
            .verb(edit::github_apply::github_apply)
            .verb(edit::github_sync::github_sync)
            .verb(edit::pr_attach::pr_attach)
            .verb(edit::update::update)
            .verb(issues::issue_create::issue_create)
            .verb(issues::issue_delete::issue_delete)
            .verb(issues::issue_update::issue_update)
            .verb(move |call, request| lifecycle::delete::delete(call, request, landings))
            .verb(move |call, request| lifecycle::land::land(call, request, landings))
            .verb(lifecycle::land_approve::land_approve)
            .verb(lifecycle::land_cancel::land_cancel)
            .verb(lifecycle::land_pull::land_pull)
            .verb(move |call, request| lifecycle::r#move::move_task(call, request, mover))
            .verb(lifecycle::publish::publish)
            .verb(read::agent_turns::agent_turns)
            .verb(read::collect::collect)
            .verb(read::context::context)
            .verb(read::digest::digest)
            .encoded_verb(read::list::list)
            .verb(read::search::search)
            .verb(routine::routine_create::routine_create)
            .verb(routine::routine_delete::routine_delete)
            .verb(routine::routine_update::routine_update)
            .verb(move |call, request| workitems::workitem_start::workitem_start(call, request, remote_workspaces))
            .verb(worktree::adopt::adopt)
            .verb(worktree::discover_adoptable::discover_adoptable)
            .encoded_verb(worktree::remove_worktree::remove_worktree)
            .encoded_verb(worktree::rewind::rewind)
            .verb(worktree::salvage_drop::salvage_drop)
            .verb(worktree::salvage_list::salvage_list)
            .verb(worktree::salvage_restore::salvage_restore)
            .verb(worktree::verify::verify);
        Self(router)
    }

    pub(crate) async fn answer(&self, call: Call) -> Result<Outgoing> {
        let call = Arc::new(call);
        match self.serve(&call).await {
            Err(error) if is_unknown_id(&error) => Err(with_doubt(error, call.unasked_machines().await)),
            outcome => outcome,
        }
    }

    async fn serve(&self, call: &Arc<Call>) -> Result<Outgoing> {
        let outcome = match (call.verb.name, self.0.call(call.verb, call.clone(), call.request.clone())) {
            ("events", _) => return Ok(streamed(read::events::events(call, rpc::decode(&call.request)?).await?)),
            ("watch", _) => {
                let frames = read::watch::watch(call, rpc::decode(&call.request)?).await?;
                let unasked = call.unasked_machines().await;
                return Ok(streamed(frames.map_err(move |error| with_doubt(error, unasked.clone()))));
            }
            (_, Some(handled)) => handled.await,
            (_, None) if coverage::is_fleet_read(call) => fleet_read::joined(call).await,
            (_, None) => pass_on(call).await,
        };
        if outcome.is_ok() {
            coverage::add_notices(call).await;
        }
        call.conclude(outcome).await.map(Outgoing::One)
    }
}

fn is_unknown_id(error: &Error) -> bool {
    matches!(error.code(), Code::TaskNotFound | Code::RoutineNotFound | Code::RunNotFound)
}

/// An id that no mirror has may belong to a task that was made on a machine since it was last seen.
fn with_doubt(mut error: Error, unasked: Vec<String>) -> Error {
    if is_unknown_id(&error) && error.machine.is_none() && !unasked.is_empty() {
        error.message += &format!(", unless it is new on {}, which could not be asked", unasked.join(", "));
        error.unreachable_machines = unasked;
    }
    error
}

fn streamed(frames: impl Stream<Item = Result<impl prost::Message>> + Send + 'static) -> Outgoing {
    Outgoing::Stream(frames.map(|frame| Ok(frame?.encode_to_vec().into())).boxed())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::testing::FakeFleet;

    #[tokio::test]
    async fn the_hub_has_code_for_every_verb_that_says_so() {
        let Verbs(router) = Verbs::new(Features::new(FakeFleet::new(&[]).fleet));
        for verb in rove_proto::table::VERBS {
            let needs_code = verb.routing == pb::Routing::Hub || verb.name == "remove-worktree";
            assert_eq!(router.serves(verb) || verb.streams, needs_code, "{}", verb.name);
            assert_eq!(verb.streams, ["events", "watch"].contains(&verb.name), "{} needs an arm in `serve`", verb.name);
        }
    }
}
