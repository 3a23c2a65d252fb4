use rove_node::export::{COLUMNS, rows};

use crate::commands::prelude::*;
use crate::support::output::{columns, json, say};

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct Args {
    /// The default is `json`.
    #[arg(long)]
    format: Option<Format>,
    /// Short for `--format json`.
    #[arg(long)]
    json: bool,
    /// Short for `--format csv`.
    #[arg(long)]
    csv: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Csv,
    Table,
}

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    let rows = rows(home).await?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let lines = [COLUMNS.map(String::from)].into_iter().chain(rows.iter().map(|row| row.each_ref().map(text)));
    say(match args.format.unwrap_or(if args.csv { Format::Csv } else { Format::Json }) {
        Format::Json => {
            let object =
                |row: &[Value; COLUMNS.len()]| Map::from_iter(COLUMNS.map(String::from).into_iter().zip(row.clone()));
            json(&rows.iter().map(object).collect::<Vec<_>>(), true)
        }
        Format::Csv => lines.map(|line| line.map(csv_cell).join(",")).collect::<Vec<_>>().join("\n"),
        Format::Table => columns(&lines.collect::<Vec<_>>()),
    });
    Ok(())
}

fn csv_cell(text: String) -> String {
    // An agent chooses its title, and a spreadsheet would run one that looks like a formula.
    let text = if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text };
    if text.contains([',', '"', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
