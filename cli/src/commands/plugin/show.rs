//! Prints plugins and their logs. A manifest is untrusted text, so control characters are removed.

use rove_proto::BuiltIns;
use rove_runtime::plugin::{self, Entry, Manifest, Plugin};

use super::registry;
use crate::commands::prelude::*;

/// Everything that a manifest can make Rove run.
pub(super) fn commands(manifest: &Manifest) {
    let tables = [
        ("build", &manifest.build),
        ("startup", &manifest.startup),
        ("shutdown", &manifest.shutdown),
        ("on", &manifest.events),
        ("action", &manifest.actions),
        ("pane", &manifest.panes),
    ];
    let row = |kind: &str, name: &str, argv: &[String]| {
        [format!("  {kind} {name}"), command_line(argv)].map(|cell| printable(&cell))
    };
    let mut rows = Vec::new();
    for (kind, table) in tables {
        rows.extend(table.iter().map(|it| row(kind, if kind == "on" { &it.on } else { &it.id }, &it.command)));
    }
    rows.extend(manifest.engines.iter().map(|engine| row("engine", &engine.id, &engine.command)));
    let Manifest { name, id, version, .. } = manifest;
    let name = printable(&format!("{name} ({id} {version})"));
    say(if rows.is_empty() { format!("{name} runs nothing.") } else { format!("{name} runs:\n{}", columns(&rows)) });
    manifest.warnings().iter().for_each(|warning| warn(format_args!("rove: {warning}")));
}

pub(super) async fn list(home: &Home) -> Result<()> {
    let (built_ins, all) = (rove_runtime::plugin::read_built_ins(home).await?, registry::all(home).await?);
    for (id, gives) in BuiltIns::ALL {
        let state = if built_ins.has(id) { "installed" } else { "not installed" };
        say(format_args!("{id}: built in, {state}\n  {gives}"));
    }
    let lines = blocking(move || Ok(all.into_iter().flat_map(|(id, entry)| describe(&id, entry)).collect::<Vec<_>>()));
    lines.await?.iter().for_each(|line| _ = say(printable(line)));
    Ok(())
}

/// Blocks.
fn describe(id: &str, entry: Entry) -> Vec<String> {
    let state = if entry.enabled { "enabled" } else { "disabled" };
    let linked = || format!("linked to {}", entry.root.display());
    let origin = entry.source.as_ref().map_or_else(linked, |source| format!("from {source}"));
    let manifest = match entry.load(id) {
        Ok(found) => found.manifest,
        Err(why) => {
            let head = format!("{id}: broken, {state}, {origin}");
            return [head].into_iter().chain(why.to_string().lines().map(|line| format!("  {line}"))).collect();
        }
    };
    let about = manifest.description.as_ref().unwrap_or(&manifest.name);
    let mut lines = vec![format!("{id}: {}, {state}, {origin}", manifest.version), format!("  {about}")];
    lines.extend(manifest.engines.iter().map(|engine| format!("  engine {}: {}", engine.id, engine.name)));
    for (kind, table) in [("pane", &manifest.panes), ("action", &manifest.actions)] {
        lines
            .extend(table.iter().map(|it| format!("  {kind} {id}.{}: {}", it.id, it.title.as_ref().unwrap_or(&it.id))));
    }
    lines.extend(manifest.warnings().iter().map(|warning| format!("  warning: {warning}")));
    lines
}

pub(super) fn settings(of: &Plugin) {
    let labels = of.manifest.settings.iter().map(|setting| setting.label.clone());
    let row = |((key, value), label): ((&str, Option<String>), Option<String>)| {
        [Some(key.to_owned()), value, label].map(|cell| printable(&cell.unwrap_or_default()))
    };
    let rows: Vec<_> = of.settings().zip(labels).map(row).collect();
    say(if rows.is_empty() { format!("{} has no settings.", of.id()) } else { columns(&rows) });
}

pub(super) async fn log(home: &Home, id: &str, count: usize) -> Result<()> {
    registry::entry(home, id).await?;
    let files = ["log.1", "log"].map(|name| plugin::folder(home, id).join(name));
    let read = |file| fs::read(&file).if_found().map(Option::unwrap_or_default).describe("read the plugin's log");
    let bytes = blocking(move || files.into_iter().map(read).collect::<Result<Vec<_>>>()).await?.concat();
    let text = String::from_utf8_lossy(&bytes);
    text.lines().skip(text.lines().count().saturating_sub(count)).for_each(|line| _ = say(printable(line)));
    Ok(())
}
