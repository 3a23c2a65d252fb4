//! Has an engine choose among the attempts of a round that all passed the check.

mod question;
#[cfg(test)]
mod tests;

use rove_engines::{Catalog, Engine, quote_end};

use super::session;
use crate::tasks::prelude::*;

const MAX_REASON_CHARS: usize = 2_000;

pub(crate) struct Contender {
    pub task: TaskId,
    pub diff: String,
}

#[derive(Debug)]
pub(crate) struct Judgement {
    pub winner: TaskId,
    pub reason: String,
}

/// Refuses an engine that is unknown, is not installed, or cannot judge.
pub(crate) async fn require_engine(core: &Core, engine: &str) -> Result<()> {
    find(core, &Settings::read(&core.home).await?, engine).await.map(drop)
}

async fn find(core: &Core, settings: &Settings, selector: &str) -> Result<(Engine, Environment)> {
    let engine = Catalog(settings).resolve(selector)?;
    let of_plugin = engine.plugin.iter().flat_map(|found| found.0.variables(&core.home));
    let environment = session::unattended_environment(core).await.with_all(of_plugin);
    blocking(move || engine.require_answers(&environment).map(|()| (engine, environment))).await
}

/// `prompt` is the one that the attempts were given.
pub(crate) async fn choose(
    core: &'static Core,
    engine: &str,
    prompt: &str,
    contenders: &[Contender],
) -> Result<Judgement> {
    let settings = Settings::read(&core.home).await?;
    let limit = Duration::from_secs(settings.get(settings::JUDGE_SECONDS)?.into());
    let (engine, environment) = find(core, &settings, engine).await?;
    let question = question::write(&engine, prompt, contenders)?;
    // An engine reads instructions from the folders above its own, and anybody may write to the system's scratch folder.
    let parent = core.home.state("judges");
    let make = move || fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent));
    let folder = blocking(move || make().describe("make the judge's folder")).await?;
    let answer = engine.ask(&question, environment, folder.path(), limit).await;
    if let Err(cause) = blocking(move || folder.close().describe("delete the judge's folder")).await {
        tracing::warn!("{cause}");
    }
    read_answer(&answer?, contenders)
}

fn read_answer(output: &str, contenders: &[Contender]) -> Result<Judgement> {
    let lines: Vec<_> = question::without_echo(output).lines().collect();
    let verdict = lines.iter().enumerate().rev().find_map(|(index, line)| Some((index, after_label(line)?)));
    let judgement = verdict.and_then(|(index, named)| {
        let words: Vec<_> = named.split(|letter: char| !letter.is_alphanumeric()).collect();
        let is_named = |it: &&Contender| words.iter().any(|word| word.eq_ignore_ascii_case(it.task.as_str()));
        let [winner] = contenders.iter().filter(is_named).collect::<Vec<_>>()[..] else { return None };
        // Some judges give the reason second.
        let mut around = [&lines[..index], &lines[index + 1..]].into_iter().map(|lines| lines.join("\n"));
        let reason = around.find(|text| !text.trim().is_empty()).unwrap_or_else(|| "The judge gave no reason.".into());
        Some(Judgement { winner: winner.task.clone(), reason: reason.trim().chars().take(MAX_REASON_CHARS).collect() })
    });
    let unclear = || format!("the judge named no single attempt as the winner; its answer ends: {}", quote_end(output));
    judgement.ok_or_else(|| Error::new(Code::SessionFailed, unclear()))
}

/// What follows `WINNER:`, also where a model has put it in bold or in a heading.
fn after_label(line: &str) -> Option<&str> {
    let (label, rest) = line.split_once(':')?;
    label.trim_matches([' ', '\t', '*', '_', '`', '#']).eq_ignore_ascii_case("winner").then_some(rest)
}
