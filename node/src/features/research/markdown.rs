//! Turns HTML into Markdown in a process of its own, since a page can be nested deeply enough to overflow any stack.

use htmd::HtmlToMarkdown;
use htmd::element_handler::Handlers;
use htmd::options::Options;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::fetch::NoPage;
use crate::features::prelude::*;

/// The first argument of the conversion process.
pub const ROLE: &str = "html-to-markdown";
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_TITLE_CHARS: usize = 300;
const HIDDEN_TAGS: [&str; 5] = ["script", "style", "svg", "template", "iframe"];

#[derive(Serialize, Deserialize)]
pub(super) struct PageText {
    pub title: Option<String>,
    pub content: String,
}

pub(super) async fn of_html(core: &Core, html: String, scripts_ran: bool) -> Result<Result<PageText, NoPage>> {
    let mut command = Command::new(core.home.bin().join("rove"));
    command.arg(ROLE).args(scripts_ran.then_some("scripts-have-run")).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().describe("start the conversion to Markdown")?;
    let converted = async {
        child.stdin.take()?.write_all(html.as_bytes()).await.ok()?;
        serde_json::from_slice(&child.wait_with_output().await.ok()?.stdout).ok()
    };
    let text = timeout(TIMEOUT, converted).await.ok().flatten();
    Ok(text.ok_or_else(|| NoPage::unknown("its HTML is too tangled to be read")))
}

/// Converts the HTML on stdin, and writes the result to stdout.
pub fn convert(scripts_ran: bool) -> io::Result<()> {
    let html = io::read_to_string(io::stdin())?;
    let title = Arc::new(Mutex::new(None));
    let found = title.clone();
    let keep_title = move |handlers: &dyn Handlers, element: &htmd::Element<'_>| {
        let words = handlers.walk_children_content(element.node, element.context);
        found.lock().get_or_insert_with(|| words.trim().chars().take(MAX_TITLE_CHARS).collect());
        None
    };
    // Only an image's description is kept, since its URL can hold the whole picture.
    let describe =
        |_: &dyn Handlers, image: &htmd::Element<'_>| image.node.attr("alt").map(|alt| alt.to_string().into());
    let hidden = HIDDEN_TAGS.into_iter().chain(scripts_ran.then_some("noscript")).collect();
    // Padding would make every row of a table as long as its longest.
    let options = Options { bare_pre_as_code_block: true, pad_table_cells: false, ..Options::default() };
    let converter = HtmlToMarkdown::builder().options(options).scripting_enabled(scripts_ran).skip_tags(hidden);
    let converter = converter.add_handler(vec!["img"], describe).add_handler(vec!["title"], keep_title);
    let content = converter.build().convert(html.as_str())?;
    let title = title.lock().take();
    Ok(serde_json::to_writer(io::BufWriter::new(io::stdout()), &PageText { title, content })?)
}
