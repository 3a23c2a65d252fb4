use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rove_engines::Conversation;
use rove_engines::history::{Histories, PageError, Position};
use rove_proto::pb::{FallbackReason, ReadOutputReply, ReadOutputRequest, Source, Stage, State};

use crate::api::verbs::prelude::*;
use crate::tasks::view;

const DEFAULT_LIMIT: u32 = 40;
const MAX_MESSAGES: u32 = 50;
const MAX_LINES: u32 = 200;

/// A place in one conversation or one run of a terminal. Callers get it as opaque text.
#[derive(Serialize, Deserialize)]
struct Cursor {
    tab: TabKey,
    /// The conversation's id, or the terminal's generation.
    of: String,
    place: CursorPosition,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum CursorPosition {
    HistoryAfter(u64),
    HistoryBefore(u64),
    TerminalAfter(u64),
}

struct OutputReader {
    core: &'static Core,
    histories: &'static Histories,
    key: TabKey,
    /// The terminal behind `key`.
    shown: TabKey,
    cursor: Option<Cursor>,
    limit: u32,
}

pub(crate) async fn read_output(
    Call { core, .. }: Call,
    request: ReadOutputRequest,
    histories: &'static Histories,
) -> Result<ReadOutputReply> {
    request.tab.as_deref().map(check_tab).transpose()?;
    let id = request.task_id.as_deref().ok_or_else(|| {
        Error::new(Code::MissingTarget, "there is no --task-id, no ROVE_TASK_ID and no active task")
            .next(["api", "list"])
    })?;
    let task = core.store.task(id)?;
    let cursor = request.cursor.as_deref().map(|cursor| Cursor::decode(cursor, id)).transpose()?;
    let named = request.tab.as_deref().map(TabId::from).or(cursor.as_ref().map(|cursor| cursor.tab.tab.clone()));
    let key = TabKey { task: task.id.clone(), tab: named.unwrap_or_else(TabId::first) };
    let shown = match (session::find_terminal(core, &task.id, key.tab.as_str()), &request.tab) {
        (None, Some(named)) => return Err(tab_not_found(&task, named)),
        (shown, _) => shown.unwrap_or_else(|| key.clone()),
    };
    let tab = core.store.tab(&shown).filter(|tab| tab.run.is_some());
    let is_pane = shown.tab.as_str().contains("::");
    let is_engine = !is_pane && tab.as_ref().is_none_or(|tab| tab.kind == TabKind::Engine);
    let source = match (cursor.as_ref().map(Cursor::source), request.source()) {
        (Some(pinned), Source::Auto | Source::Unspecified) => pinned,
        (Some(pinned), asked) if pinned != asked => {
            return Err(source_changed(&key, "the cursor is for the other source"));
        }
        (_, asked) => asked,
    };
    let limit = request.limit.map_or(DEFAULT_LIMIT, i32::cast_unsigned);
    let reader = OutputReader { core, histories, key, shown, cursor, limit };

    let protocol = tab.as_ref().and_then(|tab| tab.run.as_ref()).map_or(task.engine.protocol, |run| run.protocol);
    let conversation = tab.as_ref().and_then(|tab| tab.conversation.clone());
    let page = match source {
        Source::Terminal => reader.terminal(None).await?,
        Source::History if !is_engine => {
            let error = Error::new(Code::HistoryRequired, "only an engine's tab has a conversation");
            return Err(error.next(["api", "read-output", "--task-id", id, "--tab", reader.key.tab.as_str()]));
        }
        _ if !is_engine => reader.terminal(None).await?,
        Source::History if protocol.facts().history.is_none() => {
            return Err(Error::new(Code::HistoryRequired, "this engine keeps no conversation that Rove can read")
                .next(["api", "read-output", "--task-id", id, "--source", "terminal"]));
        }
        Source::History => reader.history(conversation).await?,
        _ if protocol.facts().history.is_none() => reader.terminal(Some(FallbackReason::EngineUnsupported)).await?,
        _ => match reader.history(conversation).await {
            Ok(page) if page.history.as_ref().is_some_and(|history| !history.messages.is_empty()) => page,
            Ok(_) => reader.terminal(Some(FallbackReason::HistoryMissing)).await?,
            Err(_) => reader.terminal(Some(FallbackReason::HistoryUnreadable)).await?,
        },
    };

    let sessions = core.host.inventory([&task.id]).await.ok();
    let failure = tab.and_then(|tab| tab.activity).filter(|now| matches!(now.state, State::Error | State::RateLimited));
    Ok(ReadOutputReply {
        vendor: is_engine.then(|| protocol.name().to_owned()),
        running: view::liveness(core, &task, sessions.as_ref()).await.running,
        task_id: id.to_owned(),
        engine_error: failure.and_then(|failure| failure.note()),
        ..page
    })
}

fn check_tab(name: &str) -> Result<()> {
    let is_pane = |(tab, leaf)| TabId::is_valid(tab) && LeafId::is_valid(leaf);
    if name.split_once("::").map_or(TabId::is_valid(name), is_pane) {
        return Ok(());
    }
    let message = format!("--tab takes an id such as tab-1 or tab-1::leaf-2, not {name:?}");
    Err(Error::usage(Code::BadTab, "read-output", message))
}

impl OutputReader {
    /// The position to continue from. Fails unless the cursor is for the conversation or terminal `of`.
    fn place(&self, of: &str) -> Result<Option<CursorPosition>> {
        match &self.cursor {
            // A cursor that was issued before any conversation existed points at the start of the first one.
            Some(cursor) if cursor.tab != self.key || !(cursor.of == of || cursor.of.is_empty()) => {
                Err(source_changed(&self.key, "the conversation or terminal that the cursor is for has been replaced"))
            }
            cursor => Ok(cursor.as_ref().map(|cursor| cursor.place)),
        }
    }

    fn cursor(&self, of: &str, place: CursorPosition) -> Option<String> {
        let cursor = serde_json::to_vec(&Cursor { tab: self.key.clone(), of: of.to_owned(), place });
        cursor.ok().map(|cursor| BASE64_URL_SAFE_NO_PAD.encode(cursor))
    }

    async fn history(&self, conversation: Option<Conversation>) -> Result<ReadOutputReply> {
        let session_id = conversation.as_ref().map(|conversation| conversation.id.clone());
        let of = session_id.clone().unwrap_or_default();
        let from = match self.place(&of)? {
            Some(CursorPosition::HistoryAfter(offset)) => Position::After(offset),
            Some(CursorPosition::HistoryBefore(offset)) => Position::Before(offset),
            _ => Position::Newest,
        };
        let histories = self.histories;
        let limit = self.limit.min(MAX_MESSAGES) as usize;
        let file = conversation.and_then(|known| known.transcript.zip(known.protocol.facts().history));
        let read = move || {
            Ok(file.map_or(Err(PageError::Missing), |(file, format)| histories.page(&file, format, from, limit)))
        };
        let (mut history, next, older) = match blocking(read).await? {
            Ok(page) => {
                let history = pb::HistoryPage {
                    session_id,
                    returned_message_count: page.messages.len() as u32,
                    messages: page.messages,
                    total_messages: page.total,
                    limited: page.limited,
                    first_index: page.first_index,
                };
                (history, page.next, page.older)
            }
            Err(PageError::Missing) if matches!(from, Position::Newest | Position::After(0)) => {
                let empty = pb::HistoryPage { total_messages: Some(0), first_index: Some(0), ..Default::default() };
                (pb::HistoryPage { session_id, ..empty }, 0, None)
            }
            Err(PageError::Missing | PageError::Moved) => {
                return Err(source_changed(&self.key, "the transcript has been rewritten"));
            }
            Err(PageError::Unreadable(cause)) => {
                return Err(Error::new(Code::HistoryUnreadable, cause).task(&self.key.task));
            }
        };
        history.messages.iter_mut().for_each(|message| message.session_id = of.clone());
        Ok(ReadOutputReply {
            source: Source::History.into(),
            history: Some(history),
            cursor: self.cursor(&of, CursorPosition::HistoryAfter(next)),
            older_cursor: older.and_then(|offset| self.cursor(&of, CursorPosition::HistoryBefore(offset))),
            ..Default::default()
        })
    }

    async fn terminal(&self, fallback: Option<FallbackReason>) -> Result<ReadOutputReply> {
        let after = match self.cursor {
            Some(Cursor { place: CursorPosition::TerminalAfter(offset), .. }) => Some(offset),
            _ => None,
        };
        let mut reply = ReadOutputReply {
            source: Source::Terminal.into(),
            fallback_reason: fallback.map(Into::into),
            ..Default::default()
        };
        let mut page = pb::TerminalPage::default();
        match self.core.host.tail(&self.shown, after, self.limit.min(MAX_LINES)).await {
            Ok(Some(pb::Lines { lines, truncated, info, next, .. })) => {
                let info = info.unwrap_or_default();
                self.place(&info.generation)?;
                reply.cursor =
                    self.cursor(&info.generation, CursorPosition::TerminalAfter(next.unwrap_or(info.total_bytes)));
                let (live, tab) = (Some(info.stage() != Stage::Ended), Some(self.key.tab.to_string()));
                page = pb::TerminalPage { tail: lines, truncated, live, exit: view::exit(&info), tab };
            }
            Ok(None) if after.is_some() => {
                return Err(source_changed(&self.key, "the terminal that the cursor is for is gone"));
            }
            Ok(None) => {
                page.live = Some(false);
                reply.warnings.push("the task has no terminal".to_owned());
            }
            Err(error) => {
                reply.set_fallback_reason(FallbackReason::PtyHostUnreachable);
                reply.warnings.push(error.message.clone());
                reply.cursor = self.cursor.as_ref().and_then(|cursor| self.cursor(&cursor.of, cursor.place));
            }
        }
        Ok(ReadOutputReply { terminal: Some(page), ..reply })
    }
}

impl Cursor {
    fn decode(text: &str, task: &str) -> Result<Self> {
        let restart = ["api", "read-output", "--task-id", task];
        let cursor: Option<Self> =
            BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let cursor =
            cursor.ok_or_else(|| Error::new(Code::CursorInvalid, "the cursor is not one of Rove's").next(restart))?;
        if cursor.tab.task.as_str() != task {
            let message = format!("the cursor is for the task {}", cursor.tab.task);
            return Err(Error::new(Code::CursorTaskMismatch, message).next(restart));
        }
        Ok(cursor)
    }

    fn source(&self) -> Source {
        if matches!(self.place, CursorPosition::TerminalAfter(_)) { Source::Terminal } else { Source::History }
    }
}

fn source_changed(key: &TabKey, why: &str) -> Error {
    let task = key.task.as_str();
    Error::new(Code::SourceChanged, why).task(task).next(["api", "read-output", "--task-id", task])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_output_cursors() {
        let samples = [r#"{"tab":{"task":"T","tab":"tab-1"},"of":"x","place":{"HistoryAfter":7}}"#];
        let words = ["HistoryBefore", "TerminalAfter", "18446744073709551616", "-", "[", "null", "\\ud800", "\""];
        rove_fuzz::check(&samples, &words, |bytes| {
            // Few inputs would get past the base64 by themselves.
            for text in [String::from_utf8_lossy(bytes).into_owned(), BASE64_URL_SAFE_NO_PAD.encode(bytes)] {
                match Cursor::decode(&text, "T") {
                    Ok(cursor) => {
                        let json = serde_json::to_vec(&cursor).unwrap();
                        let again = Cursor::decode(&BASE64_URL_SAFE_NO_PAD.encode(&json), "T").unwrap();
                        assert_eq!((serde_json::to_vec(&again).unwrap(), again.tab.task.as_str()), (json, "T"));
                    }
                    Err(refusal) => assert!(matches!(refusal.code(), Code::CursorInvalid | Code::CursorTaskMismatch)),
                }
            }
        });
    }
}
