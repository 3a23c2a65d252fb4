use crate::api::verbs::prelude::*;
use crate::features::front_ends::is_tui;

pub(crate) async fn pane_close(
    Call { core, .. }: Call,
    request: pb::PaneCloseRequest,
    front_ends: &FrontEnds,
) -> Result<pb::PaneCloseReply> {
    let (task, _lock) =
        tasks::lock(core, target_task(core, "pane-close", request.task_id.as_deref())?.id.as_str()).await?;
    let tabs = match &request.tab {
        Some(tab) => vec![find_tab(core, &task, tab)?],
        None => core.store.tabs(&task.id),
    };
    let clients = front_ends.viewers(is_tui).len() as u32;
    let title = title::flatten(&request.title);
    let mut closed = 0;
    for tab in tabs.iter().filter(|_| clients > 0 && title.is_some()) {
        let own = |leaf: &LeafId| *leaf == LeafId::own();
        let has_title = |leaf: &LeafId| {
            let label = tab.split.title(leaf).or(tab.title.as_deref().filter(|_| own(leaf)));
            label == title.as_deref() && !(own(leaf) && matches!(tab.kind, TabKind::Engine | TabKind::Viewport { .. }))
        };
        for leaf in tab.split.leaves().into_iter().filter(has_title) {
            session::drop_pane(core, &tab.key, leaf).await?;
            closed += 1;
        }
    }
    Ok(pb::PaneCloseReply { ok: true, task_id: task.id.to_string(), clients, reached: clients > 0, closed })
}
