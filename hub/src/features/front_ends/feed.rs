//! All machines' boards as one, which is what a front end shows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_stream::stream;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{self, FleetChanges, TaskSummary, UiChanges};
use tokio_stream::StreamMap;

use crate::fleet::link::{LOCAL, Link};
use crate::{Hub, verbs};

const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// One machine's board, and `None` whenever that can no longer be followed. It carries on when the link is back.
pub(crate) fn board(link: Arc<Link>, since: Option<i64>) -> BoxStream<'static, Option<UiChanges>> {
    let changes = stream! {
        let mut spent = None;
        if link.is_local() {
            link.settled().await;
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
            spent = connection.or(spent);
            let _ = tokio::time::timeout(REFUSAL_PAUSE, link.until_other_than(spent.as_ref())).await;
            link.until_other_than(None).await;
        }
    };
    changes.boxed()
}

/// The first has all of this machine. With `since`, each machine's changes of state from then on come too.
pub(crate) fn follow(hub: &'static Hub, since: Option<i64>) -> impl Stream<Item = FleetChanges> {
    let (mut changed, mut measured) = (hub.changed.subscribe(), hub.measured.subscribe());
    let mut feed = Feed { hub, since, boards: StreamMap::new(), shown: BTreeMap::new(), machines: None };
    stream! {
        let (mut own, mut first) = (board(hub.local().clone(), since), FleetChanges { complete: true, ..Default::default() });
        let news = own.next().await.flatten();
        feed.add(hub.local().clone(), own);
        feed.apply(LOCAL, news, &mut first);
        feed.follow_links(&mut first).await;
        yield first;
        loop {
            let mut changes = FleetChanges::default();
            let board = tokio::select! {
                Some(board) = feed.boards.next() => Some(board),
                _ = changed.changed() => None,
                _ = measured.changed() => None,
            };
            match board {
                Some((alias, news)) => feed.apply(&alias, news, &mut changes),
                None => feed.follow_links(&mut changes).await,
            }
            if changes != FleetChanges::default() {
                yield changes;
            }
        }
    }
}

struct Feed {
    hub: &'static Hub,
    since: Option<i64>,
    boards: StreamMap<String, BoxStream<'static, Option<UiChanges>>>,
    shown: BTreeMap<String, Shown>,
    machines: Option<pb::MachineList>,
}

struct Shown {
    link: Arc<Link>,
    cards: BTreeMap<String, TaskSummary>,
    routine_inbox: Vec<pb::InboxItem>,
}

impl Feed {
    fn add(&mut self, link: Arc<Link>, board: BoxStream<'static, Option<UiChanges>>) {
        self.boards.insert(link.alias.clone(), board);
        self.shown.insert(link.alias.clone(), Shown { link, cards: BTreeMap::new(), routine_inbox: Vec::new() });
    }

    async fn follow_links(&mut self, changes: &mut FleetChanges) {
        let others = self.hub.machines().await.unwrap_or_default();
        let links: Vec<_> = [self.hub.local().clone()].into_iter().chain(others).collect();
        let is_gone = |_: &String, shown: &mut Shown| !links.iter().any(|link| Arc::ptr_eq(link, &shown.link));
        for (alias, gone) in self.shown.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.boards.remove(&alias);
            self.tell_of(gone.cards.into_keys().collect(), changes);
            self.tell_of_routines(changes);
        }
        for link in &links {
            if !self.shown.contains_key(&link.alias) {
                self.add(link.clone(), board(link.clone(), self.since));
            }
        }
        let drained = self.hub.store.drained().await.unwrap_or_default();
        let machines =
            links.iter().map(|link| pb::Machine { drained: drained.contains(&link.alias), ..verbs::glance(link) });
        let machines = Some(pb::MachineList { machines: machines.collect() });
        if machines != self.machines {
            (self.machines, changes.machines) = (machines.clone(), machines);
        }
    }

    fn apply(&mut self, alias: &str, news: Option<UiChanges>, changes: &mut FleetChanges) {
        let Some(shown) = self.shown.get_mut(alias) else { return };
        let (news, machine) =
            (news.unwrap_or_else(|| last_seen(&shown.link)), (alias != LOCAL).then(|| alias.to_owned()));
        let mut touched = BTreeSet::from_iter(news.removed);
        if news.complete {
            touched.extend(shown.cards.keys().cloned());
        }
        shown.cards.retain(|id, _| !touched.contains(id));
        for mut card in news.tasks {
            card.task.iter_mut().for_each(|task| task.machine = machine.clone());
            touched.insert(card.task_id.clone());
            shown.cards.insert(card.task_id.clone(), card);
        }
        if let Some(routines) = news.routines {
            shown.routine_inbox =
                routines.inbox.into_iter().map(|it| pb::InboxItem { machine: machine.clone(), ..it }).collect();
            self.tell_of_routines(changes);
        }
        changes.transitions.extend(news.transitions);
        self.tell_of(touched, changes);
    }

    /// A task has two records while it moves, and when its agent and its files are apart.
    fn tell_of(&self, tasks: BTreeSet<String>, changes: &mut FleetChanges) {
        let claim =
            |card: &&TaskSummary| card.task.as_ref().map(|it| (it.agent_on.is_none(), it.epoch(), it.moving.is_none()));
        for id in tasks {
            match self.shown.values().filter_map(|shown| shown.cards.get(&id)).max_by_key(claim) {
                Some(card) => changes.tasks.push(card.clone()),
                None => changes.removed.push(id),
            }
        }
    }

    fn tell_of_routines(&self, changes: &mut FleetChanges) {
        let inbox = self.shown.values().flat_map(|shown| shown.routine_inbox.clone()).collect();
        changes.routines = Some(pb::RoutineIndex { ids: Vec::new(), inbox });
    }
}

/// The tasks of a machine that cannot be asked, with nothing said of how they are doing.
fn last_seen(link: &Link) -> UiChanges {
    let card = |task: pb::Task| TaskSummary::of(pb::Task { stale: Some(true), ..task }, AttentionGroup::Unknown);
    UiChanges {
        complete: true,
        tasks: link.read_mirror(|mirror| mirror.tasks().map(card).collect()),
        ..Default::default()
    }
}
