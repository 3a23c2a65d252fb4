//! Figures for Prometheus. Only calls are counted as they happen; the rest is read when somebody asks.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use rove_proto::table::{Call, Verb};
use tokio::time::Instant;

use crate::api::prelude::*;

/// The buckets in seconds, from a read of the mirror to a slow checkout.
const BUCKETS: [f64; 14] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0];
const NODE_TIMEOUT: Duration = Duration::from_secs(2);

type Labels<const N: usize> = [(&'static str, &'static str); N];
type FloatGauge = Gauge<f64, AtomicU64>;

/// Every label comes from the verb table, so no caller can make these grow without bound.
pub(crate) struct CallMetrics {
    ended: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
    in_flight: Gauge,
}

impl Default for CallMetrics {
    fn default() -> Self {
        let seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(BUCKETS));
        Self { ended: Family::default(), seconds, in_flight: Gauge::default() }
    }
}

/// Counts when it is dropped, so that a call whose caller has left is counted too.
struct RunningCall<'a> {
    calls: &'a CallMetrics,
    verb: &'static str,
    code: &'static str,
    began: Instant,
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        self.calls.in_flight.dec();
        self.calls.ended.get_or_create(&[("verb", self.verb), ("code", self.code)]).inc();
        self.calls.seconds.get_or_create(&[("verb", self.verb)]).observe(self.began.elapsed().as_secs_f64());
    }
}

impl CallMetrics {
    pub(crate) async fn measure<T>(&self, verb: &Verb, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.in_flight.inc();
        let mut running = RunningCall { calls: self, verb: verb.name, code: "ABANDONED", began: Instant::now() };
        let outcome = call.await;
        running.code = outcome.as_ref().map_or_else(|error| error.code().name(), |_| "OK");
        drop(running);
        outcome
    }
}

pub(crate) async fn text(hub: &'static Hub) -> Result<String> {
    let mut registry = Registry::with_prefix("rove");
    registry.register("calls", "Calls that have ended, by verb and error code", hub.calls.ended.clone());
    registry.register("call_duration_seconds", "The time that the hub took over a call", hub.calls.seconds.clone());
    registry.register("calls_in_flight", "Calls that are waiting for their answer", hub.calls.in_flight.clone());

    let (started, build) = (FloatGauge::default(), Family::<Labels<1>, Gauge>::default());
    started.set(hub.started_at as f64 / 1e3);
    build.get_or_create(&[("version", rove_proto::VERSION)]).set(1);
    registry.register("start_time_seconds", "When the hub started", started);
    registry.register("build_info", "The hub's version", build);

    add_sessions(&mut registry, hub).await;
    let links = hub.fleet.machines().await;
    add_links(&mut registry, &links);
    add_jobs(&mut registry, &links);

    let mut text = String::new();
    encode(&mut text, &registry).describe("write the metrics")?;
    Ok(text)
}

async fn add_sessions(registry: &mut Registry, hub: &'static Hub) {
    let viewers: Gauge = Gauge::default();
    viewers.set(Arc::strong_count(&hub.viewers) as i64 - 1);
    let help = "People in rove attach, and clients of the JSON socket and the bridge";
    registry.register("attached_clients", help, viewers);

    let list = async {
        let channel = hub.fleet.local().connection(None, NODE_TIMEOUT).await.ok()?.channel.clone();
        let answer = rpc::call(channel, pb::PtyListRequest::verb(), Bytes::new(), &Default::default()).await.ok()?;
        rpc::decode::<pb::PtyListReply>(&answer.reply).ok()?.sessions
    };
    let Ok(Some(pb::PtySessions { sessions })) = timeout(NODE_TIMEOUT, list).await else { return };
    let counts = Family::<Labels<1>, Gauge>::default();
    for (state, alive) in [("open", true), ("ended", false)] {
        counts.get_or_create(&[("state", state)]).set(sessions.iter().filter(|it| it.alive == alive).count() as i64);
    }
    registry.register("sessions", "Terminals that this machine's PTY host knows", counts);
}

/// What is not known of a machine is left out, and never shown as 0.
fn add_links(registry: &mut Registry, links: &[Arc<Link>]) {
    let vitals = |link: &Link| link.status().connection.and(link.vitals()).filter(|it| it.vitals.cores > 0);
    let mut gauge = |name, help, read: &dyn Fn(&Link) -> Option<f64>| {
        let family = by_machine(links, |link, gauge: &FloatGauge| read(link).map(|it| _ = gauge.set(it)));
        registry.register(name, help, family);
    };
    gauge("link_up", "1 if the hub is connected to the machine", &|link| Some(f64::from(u8::from(link.is_online()))));
    gauge("link_round_trip_seconds", "As last measured", &|link| Some(vitals(link)?.round_trip.as_secs_f64()));
    gauge("engines", "Running engines, as last reported", &|link| Some(vitals(link)?.vitals.live_engines.into()));
    gauge("tasks", "Tasks, as last seen", &|link| Some(link.read_mirror(|mirror| mirror.count()).into()));

    let mut counter = |name, help, read: fn(&Link) -> u64| {
        let family = by_machine(links, |link, counter: &Counter| Some(_ = counter.inc_by(read(link))));
        registry.register(name, help, family);
    };
    counter("link_drops", "Connections that were lost", |link| link.status().drops);
    counter("link_failures", "Attempts to connect that failed", |link| link.status().failed_attempts);
}

fn add_jobs(registry: &mut Registry, links: &[Arc<Link>]) {
    use pb::JobPhase::{Blocked, Landing, Starting, Stuck, Waiting, Working};

    let family = Family::<[(&'static str, String); 2], Gauge>::default();
    for link in links.iter().filter(|link| !link.is_stale()) {
        let mut jobs: Vec<_> = link.read_mirror(|it| it.jobs().map(|(id, job)| (id.clone(), job.phase())).collect());
        // For a moment, a task that has started elsewhere still has its waiting record.
        let has_started = |id: &str| links.iter().any(|other| other.read_mirror(|mirror| mirror.has_started(id)));
        jobs.retain(|(id, phase)| *phase != Starting || !has_started(id));
        for phase in [Waiting, Blocked, Starting, Working, Landing, Stuck] {
            let labels = [("machine", link.alias.clone()), ("phase", phase.name().to_owned())];
            family.get_or_create(&labels).set(jobs.iter().filter(|(_, own)| *own == phase).count() as i64);
        }
    }
    registry.register("jobs", "Tasks of the work queue and the landing queues, by phase", family);
}

fn by_machine<M: Metric + Default>(
    links: &[Arc<Link>],
    fill: impl Fn(&Link, &M) -> Option<()>,
) -> Family<[(&'static str, String); 1], M> {
    let family = Family::default();
    for link in links {
        let labels = [("machine", link.alias.clone())];
        let filled = fill(link, &family.get_or_create(&labels));
        if filled.is_none() {
            family.remove(&labels);
        }
    }
    family
}
