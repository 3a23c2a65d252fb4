//! Joins the UI state of all machines into the one feed that a front end shows.

use async_stream::stream;
use futures_util::stream::BoxStream;
use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{FleetChanges, TaskSummary, UiChanges};
use tokio_stream::StreamMap;

use crate::features::machine_status::last_known;
use crate::features::prelude::*;

const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// Follows one machine's UI state. It yields `None` when the link is lost, and carries on when the link is
/// back.
pub(crate) fn ui_state(link: Arc<Link>, since: Option<i64>) -> BoxStream<'static, Option<UiChanges>> {
    let changes = stream! {
        let mut failed = None;
        if link.is_local() {
            link.first_attempt().await;
        }
        loop {
            let connection = link.status().connection;
            if let Some(connection) = &connection
                && let Ok(mut changes) = connection.node().follow_board(pb::FollowUiRequest { since }).await
            {
                while let Ok(Some(changes)) = changes.get_mut().message().await {
                    yield Some(changes);
                }
            }
            yield None;
            failed = connection.or(failed);
            let _ = timeout(REFUSAL_PAUSE, link.until_other_than(failed.as_ref())).await;
            link.until_other_than(None).await;
        }
    };
    changes.boxed()
}

/// The first item is complete for this machine. With `since`, each machine's state changes from then on are
/// included.
pub(crate) fn follow(fleet: &'static Fleet, since: Option<i64>) -> impl Stream<Item = FleetChanges> {
    let (mut changed, mut measured) = (fleet.changed.subscribe(), fleet.measured.subscribe());
    let mut feed = Feed { fleet, since, ui_states: StreamMap::new(), shown: BTreeMap::new(), machines: None };
    stream! {
        let (mut own, mut first) = (ui_state(fleet.local().clone(), since), FleetChanges { complete: true, ..Default::default() });
        let update = own.next().await.flatten();
        feed.add(fleet.local().clone(), own);
        feed.apply(LOCAL, update, &mut first);
        feed.follow_links(&mut first).await;
        yield first;
        loop {
            let mut changes = FleetChanges::default();
            let ui_state = tokio::select! {
                Some(ui_state) = feed.ui_states.next() => Some(ui_state),
                _ = changed.changed() => None,
                _ = measured.changed() => None,
            };
            match ui_state {
                Some((alias, update)) => feed.apply(&alias, update, &mut changes),
                None => feed.follow_links(&mut changes).await,
            }
            if changes != FleetChanges::default() {
                yield changes;
            }
        }
    }
}

struct Feed {
    fleet: &'static Fleet,
    since: Option<i64>,
    ui_states: StreamMap<String, BoxStream<'static, Option<UiChanges>>>,
    shown: BTreeMap<String, MachineView>,
    machines: Option<pb::MachineList>,
}

struct MachineView {
    link: Arc<Link>,
    summaries: BTreeMap<String, TaskSummary>,
    routine_inbox: Vec<pb::InboxItem>,
}

impl Feed {
    fn add(&mut self, link: Arc<Link>, ui_state: BoxStream<'static, Option<UiChanges>>) {
        self.ui_states.insert(link.alias.clone(), ui_state);
        self.shown
            .insert(link.alias.clone(), MachineView { link, summaries: BTreeMap::new(), routine_inbox: Vec::new() });
    }

    async fn follow_links(&mut self, changes: &mut FleetChanges) {
        let links = self.fleet.machines().await;
        let is_gone = |_: &String, shown: &mut MachineView| !links.iter().any(|link| Arc::ptr_eq(link, &shown.link));
        for (alias, gone) in self.shown.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.ui_states.remove(&alias);
            self.report_tasks(gone.summaries.into_keys().collect(), changes);
            self.report_routines(changes);
        }
        for link in &links {
            if !self.shown.contains_key(&link.alias) {
                self.add(link.clone(), ui_state(link.clone(), self.since));
            }
        }
        let drained = self.fleet.store.drained().await.unwrap_or_default();
        let describe = |link: &Link| pb::Machine { drained: drained.contains(&link.alias), ..last_known(link) };
        let machines = Some(pb::MachineList { machines: links.iter().map(|link| describe(link)).collect() });
        if machines != self.machines {
            (self.machines, changes.machines) = (machines.clone(), machines);
        }
    }

    fn apply(&mut self, alias: &str, update: Option<UiChanges>, changes: &mut FleetChanges) {
        let Some(shown) = self.shown.get_mut(alias) else { return };
        let update = update.unwrap_or_else(|| last_seen(&shown.link));
        let machine = shown.link.remote_alias();
        let mut touched = BTreeSet::from_iter(update.removed);
        if update.complete {
            touched.extend(shown.summaries.keys().cloned());
        }
        shown.summaries.retain(|id, _| !touched.contains(id));
        for mut summary in update.tasks {
            summary.task.iter_mut().for_each(|task| task.machine = machine.clone());
            touched.insert(summary.task_id.clone());
            shown.summaries.insert(summary.task_id.clone(), summary);
        }
        if let Some(routines) = update.routines {
            shown.routine_inbox =
                routines.inbox.into_iter().map(|it| pb::InboxItem { machine: machine.clone(), ..it }).collect();
            self.report_routines(changes);
        }
        changes.transitions.extend(update.transitions);
        self.report_tasks(touched, changes);
    }

    /// A task has two records while it moves, and when its agent and its files are apart.
    fn report_tasks(&self, tasks: BTreeSet<String>, changes: &mut FleetChanges) {
        let claim = |summary: &&TaskSummary| {
            summary.task.as_ref().map(|it| (it.agent_on.is_none(), it.epoch(), it.moving.is_none()))
        };
        for id in tasks {
            match self.shown.values().filter_map(|shown| shown.summaries.get(&id)).max_by_key(claim) {
                Some(summary) => changes.tasks.push(summary.clone()),
                None => changes.removed.push(id),
            }
        }
    }

    fn report_routines(&self, changes: &mut FleetChanges) {
        let inbox = self.shown.values().flat_map(|shown| shown.routine_inbox.clone()).collect();
        changes.routines = Some(pb::RoutineIndex { ids: Vec::new(), inbox });
    }
}

/// The last known tasks of a machine that cannot be asked, with their activity unknown.
fn last_seen(link: &Link) -> UiChanges {
    let summary = |task: pb::Task| TaskSummary::of(pb::Task { stale: Some(true), ..task }, AttentionGroup::Unknown);
    let tasks = link.read_mirror(|mirror| mirror.tasks().map(summary).collect());
    UiChanges { complete: true, tasks, ..Default::default() }
}
