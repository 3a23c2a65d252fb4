use async_stream::try_stream;
use futures_util::TryStreamExt;
use futures_util::stream::{self, BoxStream};
use rove_proto::pb::logs_client::LogsClient;
use rove_proto::pb::{LogLine, LogLines, LogsRequest};
use rove_runtime::logs;

use crate::commands::prelude::*;

const LOCAL: &str = "local";
const REOPEN_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print that machine's logs.
    #[arg(long, value_name = "ALIAS")]
    machine: Option<String>,
    /// Print only the lines of one call: its --idempotency-key, or the `request` of any of its lines. Without --machine,
    /// they are gathered from every machine.
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Keep printing new lines.
    #[arg(short, long)]
    follow: bool,
}

type Lines = BoxStream<'static, Result<LogLines>>;

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    let mut machines = vec![args.machine.clone().unwrap_or_else(|| LOCAL.to_owned())];
    if args.machine.is_none() && args.request.is_some() {
        machines.extend(rove_hub::aliases(&Settings::read(home).await?)?);
    }
    let request = |machine: &String| LogsRequest {
        machine: machine.clone(),
        request_id: args.request.clone(),
        follow: args.follow,
    };
    let opened = join_all(machines.iter().map(|machine| backlog(home, request(machine)))).await;

    let (mut earlier, mut later, mut failure) = (Vec::new(), Vec::new(), None);
    for (machine, outcome) in machines.iter().zip(opened) {
        match outcome {
            Ok((lines, rest)) => {
                let last = lines.last().map(|line| logs::time_of(line).to_owned()).unwrap_or_default();
                earlier.extend(lines.into_iter().map(|line| (machine, line)));
                later.push(follow(home, request(machine), rest, last).map_ok(move |lines| (machine, lines)).boxed());
            }
            Err(cause) if machines.len() == 1 => return Err(cause),
            Err(cause) => {
                warn(format_args!("rove: {}", printable(&cause.message)));
                failure = Some(Error::new(cause.code(), "the call may have more lines on the machines named above"));
            }
        }
    }
    earlier.sort_by(|(_, one), (_, other)| logs::time_of(one).cmp(logs::time_of(other)));
    if !earlier.iter().all(|(machine, line)| print(machine, line)) {
        return Ok(());
    }
    let mut later = stream::select_all(later);
    while let Some((machine, lines)) = later.try_next().await? {
        if !lines.iter().all(|line| print(machine, line)) {
            return Ok(());
        }
    }
    match (failure, &args.request) {
        (Some(failure), _) => Err(failure),
        (None, Some(id)) if earlier.is_empty() => Err(Error::internal(format!("no log mentions the request {id}"))
            .hint("`rove daemon logs` shows each call's request. A read that succeeds is logged only with an --idempotency-key.")),
        _ => Ok(()),
    }
}

/// The lines that a machine's logs have now, and the stream of those to come.
async fn backlog(home: &Home, request: LogsRequest) -> Result<(Vec<LogLine>, Lines)> {
    // This machine's files are read directly, since a daemon that will not start is the best reason to look.
    let mut stream: Lines = if request.machine == LOCAL {
        logs::read(home, request).boxed()
    } else {
        let opened = LogsClient::new(hub::reach(home).await?).read(request).await;
        opened.map_err(hub::explain)?.into_inner().map_err(hub::explain).boxed()
    };
    let mut lines = Vec::new();
    while let Some(more) = stream.try_next().await?.filter(|more| !more.ends_backlog) {
        lines.extend(more.lines);
    }
    Ok((lines, stream))
}

/// The lines that come after the time `last`. When a link or the hub comes back, so does the stream.
fn follow(
    home: &Home,
    request: LogsRequest,
    mut rest: Lines,
    mut last: String,
) -> impl Stream<Item = Result<Vec<LogLine>>> {
    try_stream! {
        while let Some(more) = rest.next().await {
            let lines = match more {
                Ok(more) => more.lines,
                Err(cause) => {
                    warn(format_args!("rove: the log of {} broke off, and is read again when it is back", request.machine));
                    let mut missed;
                    (missed, rest) = reopen(home, &request, cause).await?;
                    missed.retain(|line| logs::time_of(line) > last.as_str());
                    missed
                }
            };
            last = lines.last().map_or(last, |line| logs::time_of(line).to_owned());
            yield lines;
        }
    }
}

async fn reopen(home: &Home, request: &LogsRequest, mut cause: Error) -> Result<(Vec<LogLine>, Lines)> {
    while matches!(cause.code(), Code::MachineUnreachable | Code::BadDaemon) {
        sleep(REOPEN_PAUSE).await;
        if !hub::comes_back(home).await {
            break;
        }
        match backlog(home, request.clone()).await {
            Ok(opened) => return Ok(opened),
            Err(next) => cause = next,
        }
    }
    Err(cause)
}

/// Returns false if nobody is reading.
fn print(machine: &str, line: &LogLine) -> bool {
    say(printable(&format!("{machine}/{:4} {}", line.daemon, line.text)))
}
