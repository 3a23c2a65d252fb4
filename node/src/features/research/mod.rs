//! Asks a model one question, and reads the web for an agent.

mod browser;
mod fetch;
pub mod markdown;
pub(crate) mod model;
mod safety;
mod search;

use rove_proto::pb::PageStatus;
use rove_proto::research::{WebTool, page_url};
use tokio::sync::Semaphore;

use self::fetch::{NoPage, PageBody};
use crate::features::prelude::*;
use crate::tasks::sandbox::allowlist::Allowlist;

pub(crate) use self::safety::Payer;

const MAX_CONTENT_CHARS: usize = 100_000;
const WITHHELD: &str = "(title withheld)";

/// Limits the reads that run at once. Each uses a thread, and perhaps a browser.
static SLOTS: Semaphore = Semaphore::const_new(8);

/// Counts a web call against a delegated task's quota before it is made. A call that fails still counts.
pub(crate) async fn count_for_child(core: &Core, task: &TaskId, tool: WebTool) -> Result<()> {
    if core.store.delegation(task).await?.is_none_or(|it| it.ending().is_some()) {
        let message = "of sandboxes, only that of a running delegated task may read the web";
        return Err(Error::new(Code::InboundDenied, message));
    }
    let settings = Settings::read(&core.home).await?;
    let limit = settings.require(tool).and_then(|()| settings.get(settings::WEB_USES_PER_TASK.of(tool.name())))?;
    let count = move |it: &mut Delegation, _: &mut Tx<'_>| match tool.count_in(&mut it.web_uses) {
        count if *count < limit => {
            *count += 1;
            Ok(())
        }
        _ => Err(Error::new(Code::QuotaExceeded, format!("the task has had its {limit} calls of web-{}", tool.name()))),
    };
    core.store.change_delegation(task, count).await
}

pub(crate) async fn search(
    core: &'static Core,
    payer: &Payer,
    request: &pb::WebSearchRequest,
) -> Result<pb::WebSearchReply> {
    let limit = request.checked_limit()?;
    let settings = Settings::read(&core.home).await?;
    settings.require(WebTool::Search)?;
    let _slot = SLOTS.acquire().await;
    let hits = search::ask(core, &settings, &request.query, limit).await?;
    let all: String = hits.iter().map(|it| format!("{}\n{}\n{}\n\n", it.url, it.title, it.description)).collect();
    let safety = safety::rate(core, &settings, payer, &all).await?;
    let show = |text: &str| safety::lets_through(&safety).then(|| untrusted::mark_web_content(text));
    let result = |hit: &search::SearchHit| pb::WebResult {
        url: hit.url.clone(),
        title: show(&hit.title).unwrap_or(WITHHELD.into()),
        description: show(&hit.description),
    };
    let results = hits.iter().map(result).collect();
    record(core, WebTool::Search, None, Some(&safety)).await;
    Ok(pb::WebSearchReply { results, safety: Some(safety) })
}

pub(crate) async fn read(core: &'static Core, payer: &Payer, tool: WebTool, url: &str) -> Result<pb::WebPage> {
    let mut url = page_url(url)?;
    let settings = Settings::read(&core.home).await?;
    let allowlist = settings.require(tool).and_then(|()| Allowlist::of_web(&settings))?;
    let _slot = SLOTS.acquire().await;
    let (fetched, url) = blocking(move || Ok((fetch::get(&mut url, allowlist), url))).await?;
    let mut page = pb::WebPage { url: url.to_string(), ..Default::default() };
    page.http_status = fetched.as_ref().map_or_else(|failure| failure.http_status, |body| Some(body.http_status));
    let body = match fetched {
        Ok(body) if body.is_html && tool == WebTool::Browse => browser::render(core, &settings, &url, body).await?,
        fetched => fetched,
    };
    let text = match body {
        Ok(PageBody { text, is_html: true, is_cut, .. }) => {
            markdown::of_html(core, text, tool == WebTool::Browse).await?.map(|text| (text, is_cut))
        }
        other => other.map(|PageBody { text, is_cut, .. }| (markdown::PageText { title: None, content: text }, is_cut)),
    };
    let garbled = || NoPage::unknown("it is not text, or not in UTF-8 or the encoding that its server names");
    match text.and_then(|read| if fetch::is_garbled(&read.0.content) { Err(garbled()) } else { Ok(read) }) {
        Ok((text, is_cut)) => {
            let content: String = text.content.chars().take(MAX_CONTENT_CHARS).collect();
            let whole = format!("{}\n\n{content}", text.title.as_deref().unwrap_or_default());
            let safety = safety::rate(core, &settings, payer, &whole).await?;
            if safety::lets_through(&safety) {
                page.title = text.title.as_deref().map(untrusted::mark_web_content);
                page.content = Some(untrusted::mark_web_content(&content));
                page.truncated = is_cut || content.len() < text.content.len();
            }
            (page.status, page.safety) = (PageStatus::Ok.into(), Some(safety));
        }
        Err(NoPage { status, reason, .. }) => (page.status, page.reason) = (status.into(), Some(reason)),
    }
    record(core, tool, Some((&url, &page)), page.safety.as_ref()).await;
    Ok(page)
}

/// Writes to the audit log. A query or a path may hold secrets, so only the host is recorded.
async fn record(core: &Core, tool: WebTool, page: Option<(&url::Url, &pb::WebPage)>, safety: Option<&pb::Safety>) {
    let (host, refusal) = page.map(|(url, page)| (url.host_str(), &page.reason)).unzip();
    let verdict = safety.map(|safety| safety.verdict().name());
    let detail = json!({"tool": tool.name(), "host": host, "reason": refusal, "verdict": verdict});
    audit::record(&core.home, "web_read", detail).await;
}
