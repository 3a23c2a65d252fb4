//! Describes machines as `machines` and the front ends show them.

use rove_proto::pb::{LinkState, Machine, MachineList};

use super::drain::Drains;
use crate::features::prelude::*;
use crate::fleet::VitalsReading;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Asks each machine for fresh vitals.
pub(crate) async fn measure(fleet: &Fleet, drains: &Drains, links: &[Arc<Link>]) -> Result<MachineList> {
    let drained = fleet.store.drained().await?;
    let describe = async |link: &Link| {
        let machine = describe(link).await;
        if !drained.contains(&link.alias) {
            return machine;
        }
        let drain = drains.progress(link, machine.state() == LinkState::Online).await;
        Machine { drained: true, drain: Some(drain), ..machine }
    };
    let rows: Vec<_> = links.iter().map(|link| describe(link)).collect();
    Ok(MachineList { machines: join_all(rows).await })
}

/// Describes a machine without asking it. The load is rounded, so that it seldom changes.
pub(crate) fn last_known(link: &Link) -> Machine {
    let machine = linked(link);
    let Some(reading) = link.vitals().filter(|it| machine.state() == LinkState::Online && it.vitals.cores > 0) else {
        return machine;
    };
    let machine = with_vitals(machine, &reading);
    Machine {
        load: machine.load.map(|load| (load * 10.0).round() / 10.0),
        round_trip_ms: None,
        available_memory_bytes: None,
        ..machine
    }
}

fn linked(link: &Link) -> Machine {
    let status = link.status();
    let with_hint = |error: &Error| error.hint.iter().fold(error.to_string(), |cause, hint| format!("{cause}. {hint}"));
    let mut machine = Machine {
        alias: link.alias.clone(),
        state: if status.failure.is_some() { LinkState::Offline } else { LinkState::Connecting }.into(),
        target: link.route.as_ref().map(ToString::to_string).unwrap_or_default(),
        hostname: link.hostname.clone(),
        task_count: link.read_mirror(|mirror| mirror.count()),
        error: status.failure.map(|failure| with_hint(&failure.error)),
        ..Default::default()
    };
    let Some(connection) = status.connection else { return machine };
    machine.hostname = Some(connection.hello.hostname.clone());
    machine.rove_version = Some(connection.hello.rove_version.clone());
    machine.set_state(LinkState::Online);
    machine.error =
        link.read_mirror(|mirror| Some(format!("it does not show its tasks: {}", mirror.withheld.as_ref()?)));
    machine
}

fn with_vitals(machine: Machine, reading: &VitalsReading) -> Machine {
    Machine {
        load: reading.vitals.load_average.map(|load| round(load / f64::from(reading.vitals.cores.max(1)))),
        cores: Some(reading.vitals.cores),
        round_trip_ms: Some(round(reading.round_trip.as_secs_f64() * 1e3)),
        live_engines: Some(reading.vitals.live_engines),
        max_live_engines: reading.vitals.max_live_engines,
        available_memory_bytes: reading.vitals.available_memory_bytes,
        ..machine
    }
}

async fn describe(link: &Link) -> Machine {
    let (machine, connection) = (linked(link), link.status().connection);
    let Some(connection) = connection else { return machine };
    match timeout(TIMEOUT, link.read_vitals(&connection)).await {
        Ok(Ok(reading)) => with_vitals(machine, &reading),
        Ok(Err(status)) => Machine { error: Some(format!("it reports no load: {}", status.message())), ..machine },
        Err(_) => Machine {
            state: LinkState::Silent.into(),
            error: Some(format!("it is linked, but said nothing for {} s", TIMEOUT.as_secs())),
            ..machine
        },
    }
}

fn round(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}
