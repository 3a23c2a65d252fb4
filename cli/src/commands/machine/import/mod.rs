//! `rove machine import`: keeps the registered machines in step with the nodes that a scheduler runs.

pub(crate) mod client;
pub(crate) mod kubernetes;
pub(crate) mod nomad;

use futures_util::stream;
use rove_hub::{PipedMachine, piped_machines};
use rove_proto::pb::connect_frame::Frame;

use crate::commands::prelude::*;

const LINKS_AT_ONCE: usize = 8;
/// The task or container to enter, where there are several.
const OURS: &str = "rove";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scheduler").required(true))]
pub(crate) struct Args {
    /// Each allocation of this Nomad job, as JOB-GROUP-INDEX.
    #[arg(long, value_name = "JOB", group = "scheduler", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    nomad: Option<String>,
    /// Each pod with these labels, such as `app=rove`, under its own name.
    #[arg(long, value_name = "SELECTOR", group = "scheduler", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    kubernetes: Option<String>,
    /// The scheduler's namespace. Default: the one that `nomad` or `kubectl` would use.
    #[arg(long)]
    namespace: Option<String>,
    /// Put this before each alias, to tell two clusters apart.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Forget the machines that the scheduler no longer has.
    #[arg(long)]
    prune: bool,
    /// Copy this executable to each new one that has no Rove.
    #[arg(long)]
    install: bool,
}

/// What a scheduler lists.
struct Listing {
    /// The cluster, the namespace and the job. Saved with each machine, so that an import touches only its own.
    source: String,
    workers: Vec<Worker>,
    /// The hint to show if a worker cannot be linked.
    advice: &'static str,
}

struct Worker {
    /// Stays the same when the worker is rescheduled.
    name: String,
    state: WorkerState,
}

enum WorkerState {
    /// The worker runs, and this command enters it.
    Running(Vec<String>),
    /// The scheduler's reason why the worker cannot be entered yet.
    Waiting(String),
    Unusable(String),
}

pub(crate) async fn import(home: &Home, mut client: HubClient<Channel>, args: Args) -> Result<()> {
    let namespace = args.namespace.as_deref();
    let Listing { source, workers, advice } = match &args.nomad {
        Some(job) => nomad::list(job, namespace).await?,
        None => kubernetes::list(args.kubernetes.as_deref().unwrap_or_default(), namespace).await?,
    };
    let workers = by_alias(workers, &args.prefix);
    let known = piped_machines(&Settings::read(home).await?)?;
    let is_gone =
        |alias: &&String| known[*alias].imported_from.as_ref() == Some(&source) && !workers.contains_key(*alias);
    let gone: Vec<_> = known.keys().filter(is_gone).collect();
    if workers.is_empty() && gone.is_empty() {
        return Err(Error::new(Code::NoMachineAvailable, format!("nothing runs in {source}")));
    }

    // Pruning comes first, since forgetting a machine frees its node for another alias.
    for alias in gone {
        if args.prune {
            client.remove_machine(pb::RemoveMachineRequest { alias: alias.clone() }).await.map_err(explain)?;
        }
        say(format_args!("{alias}: gone, and {}", if args.prune { "forgotten" } else { "kept; --prune forgets it" }));
    }

    let install = args.install.then(super::upgrade::this_executable).transpose()?;
    let importer = Importer { home, client, source, known, install };
    let outcomes = workers.iter().map(async |(alias, state)| (alias, importer.import_one(alias, state).await));
    let (mut outcomes, mut failed) = (stream::iter(outcomes).buffered(LINKS_AT_ONCE), Vec::new());
    let mut summary = Error::new(Code::MachineUnreachable, "");
    while let Some((alias, outcome)) = outcomes.next().await {
        match outcome {
            Ok(result) => _ = say(format_args!("{alias}: {result}")),
            Err(error) => {
                warn(format_args!("{alias}: {error}"));
                failed.push(alias.as_str());
                summary = match error.code() {
                    Code::MachineExists => {
                        summary.hint("--prefix gives other aliases, and `rove machine remove` frees one.")
                    }
                    Code::MachineUnreachable => summary.hint(advice),
                    _ => summary.with(|summary| summary.hint = error.hint.clone().or(summary.hint.take())),
                };
            }
        }
    }
    if failed.is_empty() {
        return Ok(());
    }
    Err(summary.with(|summary| summary.message = format!("not linked: {}", failed.join(", "))))
}

fn by_alias(workers: Vec<Worker>, prefix: &str) -> BTreeMap<String, WorkerState> {
    let mut states = BTreeMap::new();
    for Worker { name, state } in workers {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        let alias = format!("{prefix}{name}").replace(|letter| !is_plain(letter), "-");
        let alias = alias.trim_start_matches(['.', '_', '-']).to_owned();
        let state = match state {
            _ if states.contains_key(&alias) => {
                WorkerState::Unusable("several names come to this one alias".to_owned())
            }
            WorkerState::Running(words) if words.iter().any(|word| word.contains(char::is_control)) => {
                WorkerState::Unusable("one of its names has a control character".to_owned())
            }
            state => state,
        };
        states.insert(alias, state);
    }
    states
}

/// The task or container that runs the node.
fn choose<'a>(kind: &str, names: &[&'a str]) -> Result<&'a str, String> {
    match names {
        [only] => Ok(only),
        _ if names.contains(&OURS) => Ok(OURS),
        _ => Err(format!("none of its {kind} {names:?} is called {OURS}")),
    }
}

struct Importer<'a> {
    home: &'a Home,
    client: HubClient<Channel>,
    source: String,
    known: BTreeMap<String, PipedMachine>,
    install: Option<pb::Executable>,
}

impl Importer<'_> {
    /// Returns a few words on what happened to the machine.
    async fn import_one(&self, alias: &str, state: &WorkerState) -> Result<String> {
        let via = match state {
            WorkerState::Running(words) => command_line(words),
            WorkerState::Waiting(why) => {
                return Ok(format!("not running ({}); import again later", why.escape_debug()));
            }
            WorkerState::Unusable(why) => return Err(Error::new(Code::BadFlag, why)),
        };
        let before = self.known.get(alias);
        let request = pb::ConnectRequest { alias: Some(alias.to_owned()), ..Default::default() };
        if before.is_some_and(|before| before.via == via) {
            return self.connect(request).await.map(|()| "unchanged".to_owned());
        }
        let new = pb::NewMachine { via: Some(via), imported_from: Some(self.source.clone()), ..Default::default() };
        self.connect(pb::ConnectRequest { new: Some(new), install: self.install.clone(), ..request }).await?;
        let Some(before) = before else { return Ok("added".to_owned()) };
        let now = piped_machines(&Settings::read(self.home).await?)?;
        Ok(match now.get(alias).is_some_and(|now| now.node_id == before.node_id) {
            true => "updated; it has kept its tasks".to_owned(),
            false => "updated; it has a new store, without the tasks of the old one".to_owned(),
        })
    }

    async fn connect(&self, request: pb::ConnectRequest) -> Result<()> {
        let mut frames = self.client.clone().connect(request).await.map_err(explain)?.into_inner();
        while let Some(frame) = frames.message().await.map_err(explain)? {
            if let Some(Frame::Connected(_)) = frame.frame {
                return Ok(());
            }
        }
        Err(Error::internal("the hub stopped before the machine was linked"))
    }
}
