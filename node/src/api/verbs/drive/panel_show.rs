use rove_proto::pb::ui_event::Action;
use url::Url;

use crate::api::verbs::prelude::*;
use crate::features::front_ends::probe;

pub(crate) async fn panel_show(
    Call { core, .. }: Call,
    request: pb::PanelShowRequest,
    front_ends: &FrontEnds,
) -> Result<pb::PanelShowReply> {
    let bad = |message: &str| Error::usage(Code::BadFlag, "panel-show", message);
    let misplaced = if request.view() == pb::PanelView::Browser { &request.path } else { &request.url };
    if misplaced.is_some() {
        return Err(bad("--url goes with --view browser, and --path with the other views"));
    }
    if !stays_inside(request.path()) {
        return Err(bad("--path takes a path from the top of the worktree, without `..`"));
    }
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none();
    let parse = |url| {
        Url::parse(url).ok().filter(is_plain).ok_or_else(|| bad("--url takes an http or https address, without a user"))
    };
    let url = request.url.as_deref().map(parse).transpose()?;

    let task = target_task(core, "panel-show", request.task_id.as_deref())?;
    let is_page = |viewer: &pb::Viewer| viewer.surface() == pb::Surface::Web && !viewer.task_id.is_empty();
    let viewers = front_ends.viewers(|viewer| viewer.task_id == task.id.as_str());
    let has_remote_page = !front_ends.viewers(|viewer| is_page(viewer) && !viewer.local).is_empty();
    let verdict = if let Some(url) = &url { Some(probe::check(url, has_remote_page).await) } else { None };
    let request = Some(pb::PanelShowRequest { url: url.map(String::from), ..request });
    let pages = front_ends.send_action(Action::Panel(pb::PanelEvent { request, verdict: verdict.clone() }), is_page);
    let shown = pages.iter().filter(|page| page.panel && page.task_id == task.id.as_str()).count() as u32;
    Ok(pb::PanelShowReply { shown, remembered: pages.len() as u32, viewers, url: verdict })
}
