use std::path::{Component, Path};

use rove_proto::pb::ui_event::Action;
use rove_proto::pb::{self, PanelView, Surface, Viewer};
use rove_proto::{Code, Error, Result};
use url::Url;

use crate::api::verbs::{Call, target};
use crate::features::front_ends::{FrontEnds, probe};

pub(crate) async fn panel_show(
    Call { core, .. }: Call,
    request: pb::PanelShowRequest,
    front_ends: &'static FrontEnds,
) -> Result<pb::PanelShowReply> {
    let bad = |message: &str| Error::usage(Code::BadFlag, "panel-show", message);
    if if request.view() == PanelView::Browser { request.path.is_some() } else { request.url.is_some() } {
        return Err(bad("--url goes with --view browser, and --path with the other views"));
    }
    if !Path::new(request.path()).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(bad("--path takes a path from the top of the worktree, without `..`"));
    }
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none();
    let parse = |url| {
        Url::parse(url).ok().filter(is_plain).ok_or_else(|| bad("--url takes an http or https address, without a user"))
    };
    let url = request.url.as_deref().map(parse).transpose()?;

    let task = target(core, "panel-show", request.task_id.as_deref())?;
    let is_page = |viewer: &Viewer| viewer.surface() == Surface::Web && !viewer.task_id.is_empty();
    let viewers = front_ends.viewers(|viewer| viewer.task_id == task.id.as_str());
    let verdict = match &url {
        Some(url) => {
            Some(probe::judge(url, !front_ends.viewers(|viewer| is_page(viewer) && !viewer.local).is_empty()).await)
        }
        None => None,
    };
    let request = Some(pb::PanelShowRequest { url: url.map(String::from), ..request });
    let pages = front_ends.cue(Action::Panel(pb::PanelEvent { request, verdict: verdict.clone() }), is_page);
    let shown = pages.iter().filter(|page| page.panel && page.task_id == task.id.as_str()).count() as u32;
    Ok(pb::PanelShowReply { shown, remembered: pages.len() as u32, viewers, url: verdict })
}
