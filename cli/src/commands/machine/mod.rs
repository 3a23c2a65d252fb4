pub(crate) mod import;
pub(crate) mod inbound;
pub(crate) mod upgrade;

use std::io::Write;

use rove_proto::pb::connect_frame::Frame;

use crate::commands::prelude::*;
use crate::support::output::message_json;
use crate::support::progress_line::ProgressLine;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Link a machine, and remember it.
    Add {
        /// `[user@]host[:port]`, or a Host of your ssh config. With --via, the alias.
        target: String,
        /// The name for `--machine`. Default: the host's.
        #[arg(long)]
        alias: Option<String>,
        /// The ssh port.
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
        port: Option<u16>,
        /// The ssh private key.
        #[arg(long, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// Use this command in place of ssh, such as `docker exec -i box`.
        #[arg(long, value_name = "COMMAND", conflicts_with_all = ["port", "identity"])]
        via: Option<String>,
        /// Ask nothing, and fail if ssh has a question.
        #[arg(long)]
        yes: bool,
        /// If it has no Rove, copy this executable there.
        #[arg(long)]
        install: bool,
    },
    /// Link the nodes that Nomad or Kubernetes runs. Repeat it whenever they have changed.
    Import(import::Args),
    /// Replace a machine's Rove with this executable. Engines go on running.
    Upgrade(upgrade::Args),
    /// Say what is wrong with a machine, or with each, and how to mend it.
    Doctor {
        /// The machine. Default: every other machine.
        alias: Option<String>,
    },
    /// Link a machine again, answering whatever ssh asks.
    Connect { alias: String },
    /// Show each machine and whether it answers.
    List {
        /// As JSON.
        #[arg(long)]
        json: bool,
    },
    /// Keep `--machine auto` from choosing a machine, and move each of its tasks away as its turn ends.
    Drain {
        /// Its alias, or `local`.
        alias: String,
        /// The same as `undrain`.
        #[arg(long)]
        undo: bool,
    },
    /// Let a drained machine be chosen again, and keep the tasks that it still has.
    Undrain {
        /// Its alias, or `local`.
        alias: String,
    },
    /// Choose the checkout that stands for its repository on this machine. With no path, show the choices.
    Primary {
        path: Option<PathBuf>,
        /// Let Rove choose again.
        #[arg(long, requires = "path")]
        clear: bool,
    },
    /// Show what other machines may do on this one, or allow or deny a class of calls.
    Inbound(inbound::Args),
    /// Forget a machine. Nothing on it is touched.
    Remove { alias: String },
}

pub(crate) async fn run(home: &Home, command: Command) -> Result<()> {
    if let Command::Inbound(args) = command {
        return inbound::run(home, args).await;
    }
    let mut client = HubClient::new(hub::reach(home).await?);
    match command {
        Command::Add { target, alias, port, identity, via, yes, install } => {
            let identity = identity.map(std::path::absolute).transpose().describe("find the key")?;
            let identity = identity.map(|path| path.to_string_lossy().into_owned());
            let alias = alias.or(via.as_ref().map(|_| target.clone()));
            let new = Some(pb::NewMachine { target, port: port.map(u32::from), identity, via, imported_from: None });
            let install = install.then(upgrade::this_executable).transpose()?;
            connect(client, pb::ConnectRequest { alias, new, install, ..Default::default() }, !yes).await
        }
        Command::Import(args) => import::import(home, client, args).await,
        Command::Upgrade(args) => upgrade::run(client, args).await,
        Command::Doctor { alias } => crate::commands::doctor::machines(client, alias).await,
        Command::Connect { alias } => {
            connect(client, pb::ConnectRequest { alias: Some(alias), ..Default::default() }, true).await
        }
        Command::List { json } => {
            let list = client.list_machines(pb::ListMachinesRequest {}).await.map_err(explain)?.into_inner();
            say(if json { message_json(&list, false) } else { table(&list.machines) });
            Ok(())
        }
        Command::Drain { alias, undo } => drain(client, alias, !undo).await,
        Command::Undrain { alias } => drain(client, alias, false).await,
        Command::Primary { path, clear } => crate::commands::project::primary(home, path.as_deref(), clear).await,
        Command::Inbound(_) => Ok(()),
        Command::Remove { alias } => {
            let machine =
                client.remove_machine(pb::RemoveMachineRequest { alias }).await.map_err(explain)?.into_inner();
            say(format_args!("Forgot {}. Whatever runs there goes on.", machine.alias));
            Ok(())
        }
    }
}

async fn drain(mut client: HubClient<Channel>, alias: String, drained: bool) -> Result<()> {
    let machine = client.drain(pb::DrainRequest { alias, drained }).await.map_err(explain)?.into_inner();
    let effect = if machine.drained { "now passes over" } else { "may choose" };
    say(format_args!("--machine auto {effect} {}.", machine.alias));
    if let Some(progress) = drain_progress(&machine) {
        say(format_args!("{progress}\nFollow it with: rove api machines --machine {}", machine.alias));
    }
    Ok(())
}

fn drain_progress(machine: &pb::Machine) -> Option<String> {
    let pb::DrainProgress { done, remaining, staying_reasons, .. } = machine.drain.as_ref()?;
    let headline = match done {
        Some(true) => "every task that can move has left".to_owned(),
        Some(false) => format!("draining, with {} to go", remaining.len()),
        None => format!("it cannot be asked, and last had {} to go", remaining.len()),
    };
    let staying = staying_reasons.iter().filter(|task| remaining.iter().all(|other| other.task_id != task.task_id));
    let staying = staying.map(|task| format!("\n  {}: stays, since {}", task.task_id, task.reason));
    let remaining = remaining.iter().map(|task| format!("\n  {}: {}", task.task_id, task.reason));
    Some(format!("{}: {headline}{}", machine.alias, remaining.chain(staying).collect::<String>()))
}

/// The aliases of the registered machines. Prints a hint if there are none.
pub(crate) async fn aliases(client: &mut HubClient<Channel>) -> Result<Vec<String>> {
    let machines = client.list_machines(pb::ListMachinesRequest {}).await.map_err(explain)?.into_inner().machines;
    if machines.is_empty() {
        say("No other machines yet. Add one with: rove machine add HOST --install");
    }
    Ok(machines.into_iter().map(|machine| machine.alias).collect())
}

pub(crate) async fn connect(mut client: HubClient<Channel>, request: pb::ConnectRequest, may_ask: bool) -> Result<()> {
    let interactive = may_ask && io::stdin().is_terminal();
    let agent_socket = std::env::var("SSH_AUTH_SOCK").ok();

    let request = pb::ConnectRequest { interactive, agent_socket, ..request };
    let mut frames = client.connect(request).await.map_err(explain)?.into_inner();
    let mut progress = ProgressLine::default();
    while let Some(frame) = frames.message().await.map_err(explain)?.and_then(|frame| frame.frame) {
        progress.clear();
        match frame {
            Frame::Progress(text) => progress.show(&text),
            Frame::Installed(outcome) => _ = say(outcome),
            Frame::Question(pb::AskpassPrompt { ticket, text }) => {
                let text = blocking(move || ask(&text).describe("read the answer")).await?;
                client.reply(pb::AskpassAnswer { ticket, text }).await.map_err(explain)?;
            }
            Frame::Connected(machine) => {
                let (hostname, version) = (machine.hostname(), machine.rove_version());
                say(format_args!("{} is {}: {hostname}, Rove {version}.", machine.alias, machine.state().name()));
                return Ok(());
            }
        }
    }
    Err(Error::internal("the hub stopped before the machine was linked"))
}

/// Everything but a yes-or-no question may be a secret, and is not echoed.
fn ask(question: &str) -> io::Result<String> {
    if !question.contains("(yes/no") && !question.contains("'yes'") {
        return rpassword::prompt_password(question);
    }
    write!(io::stderr(), "{question}")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

fn table(machines: &[pb::Machine]) -> String {
    if machines.is_empty() {
        return "No machines yet. Add one with: rove machine add HOST --install".to_owned();
    }
    let row = |machine: &pb::Machine| {
        let known = |figure: Option<String>| figure.unwrap_or_else(|| "-".to_owned());
        [
            machine.alias.clone(),
            format!("{}{}", machine.state().name(), if machine.drained { ", drained" } else { "" }),
            known(machine.rove_version.clone()),
            known(machine.load.map(|load| format!("{load:.2}"))),
            known(machine.round_trip_ms.map(|millis| format!("{millis:.1} ms"))),
            known(machine.live_engines.map(|live| live.to_string())),
            machine.task_count.to_string(),
            machine.target.clone(),
        ]
    };
    let heading =
        ["ALIAS", "STATE", "VERSION", "LOAD/CORE", "ROUND TRIP", "ENGINES", "TASKS", "TARGET"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(machines.iter().map(row)).collect();
    let errors =
        machines.iter().filter_map(|machine| Some(format!("\n\n{}: {}", machine.alias, machine.error.as_ref()?)));
    let drains = machines.iter().filter_map(drain_progress).map(|progress| format!("\n\n{progress}"));
    columns(&rows) + &errors.chain(drains).collect::<String>()
}
