//! Which machines a call covers, by its verb's declaration, and the notices about those that it leaves out.

use rove_proto::pb::{Coverage, InboundClass};

use crate::features::drain;
use crate::fleet::Fleet;
use crate::verbs::prelude::*;

/// Whether the call is a read of every machine, or of the one that `--machine` names.
pub(crate) fn is_fleet_read(call: &Call) -> bool {
    call.verb.covers == Coverage::Fleet && !call.names_tasks()
}

/// Adds the notices to a call that has succeeded.
pub(crate) async fn add_notices(call: &Call) {
    if call.verb.covers == Coverage::LocalPart
        && call.machine.is_none()
        && !call.names_tasks()
        && let Some(notice) = others_left_out(call.fleet).await
    {
        call.notify(notice);
    }
    let machine = call.machine.as_deref().unwrap_or(LOCAL);
    let adds_task = call.verb.class == InboundClass::Create && call.verb.flag("repo").is_some() && call.verb.mutates;
    if adds_task && let Some(warning) = drain::warning(call.fleet, machine).await {
        call.notify(format!("rove: {warning}"));
    }
}

/// `None` if no other machine is registered.
pub(crate) async fn others_left_out(fleet: &'static Fleet) -> Option<String> {
    let others: Vec<_> = fleet.remotes().await.ok()?.iter().map(|link| link.alias.clone()).collect();
    only_this_machine(&others)
}

/// The line for stderr of a call that leaves these machines out. `None` if there are none.
pub fn only_this_machine(others: &[String]) -> Option<String> {
    (!others.is_empty()).then(|| format!("rove: this covers this machine only; --machine asks {}", others.join(" or ")))
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::{DefaultTask, Routing};
    use rove_proto::table::{Flag, Kind, Shape, VERBS, Verb};

    use super::*;

    fn needs_a_task(verb: &Verb) -> bool {
        let names_one = |flag: &Flag| flag.required && (flag.handle || flag.name == "task-id");
        verb.flags.iter().any(names_one) || verb.default_task != DefaultTask::None || verb.name == "watch"
    }

    /// The shapes that print as part of this one's own object.
    fn with_flattened(shape: &'static Shape) -> Vec<&'static Shape> {
        let inner = shape.fields.iter().flat_map(|field| match field.kind {
            Kind::Flattened(inner) => with_flattened(inner),
            _ => Vec::new(),
        });
        inner.chain([shape]).collect()
    }

    #[test]
    fn every_read_that_needs_no_task_and_every_change_to_all_says_what_it_covers() {
        for verb in VERBS {
            let has_to_say = if verb.mutates { verb.flag("all").is_some() } else { !needs_a_task(verb) };
            assert!(!has_to_say || verb.covers != Coverage::Unspecified, "{} needs `covers`", verb.name);
            assert!(!verb.mutates || verb.covers != Coverage::Fleet, "{} would change every machine", verb.name);
        }
    }

    #[test]
    fn every_reply_that_is_joined_by_its_declaration_can_name_its_machines() {
        for verb in VERBS.iter().filter(|verb| verb.covers == Coverage::Fleet && verb.routing != Routing::Hub) {
            let silent = verb.reply.field("unreachable").map(|field| field.kind);
            assert!(matches!(silent, Some(Kind::Object(row)) if row.name == "SilentMachine"), "{}", verb.name);
            for field in verb.reply.fields {
                let Some((list, Kind::Object(row))) =
                    crate::verbs::join_replies::list_in(field).map(|it| (it, it.kind))
                else {
                    continue;
                };
                assert!(row.field("machine").is_some(), "{} of {} needs `machine`", row.name, verb.name);
                let key = list.order.map(|order| order.trim_start_matches('-'));
                assert!(key.is_none_or(|key| row.field(key).is_some()), "{} has no {key:?}", row.name);
            }
        }
    }

    #[test]
    fn every_change_to_several_tasks_exits_3_when_one_fails() {
        let is_batch = |verb: &&&Verb| {
            verb.mutates && ["task-ids", "group", "all", "count"].iter().any(|flag| verb.flag(flag).is_some())
        };
        // `land --queue` takes all of its tasks or none.
        for verb in VERBS.iter().filter(is_batch).filter(|verb| verb.name != "land") {
            let fields: Vec<_> = with_flattened(verb.reply).into_iter().flat_map(|shape| shape.fields).collect();
            let tellers: Vec<_> =
                fields.iter().filter(|field| ["failures", "unreachable"].contains(&field.key)).collect();
            assert!(!tellers.is_empty(), "{} needs `failures`", verb.name);
            assert!(tellers.iter().all(|field| field.partial), "{} needs `(partial)`", verb.name);
        }
    }
}
