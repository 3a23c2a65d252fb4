//! The allocations of a Nomad job.

use rove_runtime::prelude::*;

use super::client::{SchedulerClient, paths, variable};
use super::{Listing, Worker, WorkerState, choose};

const ADVICE: &str = "--install copies Rove to one that has none. The hub needs NOMAD_TOKEN too, if there is one: \
                      `rove daemon restart` gives it this shell's.";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Allocation {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "JobID")]
    job: String,
    #[serde(default)]
    job_type: String,
    /// `JOB.GROUP[INDEX]`, which a replacement inherits.
    name: String,
    #[serde(default)]
    node_name: String,
    task_group: String,
    client_status: String,
    desired_status: String,
    #[serde(default)]
    next_allocation: String,
    #[serde(default, rename = "FollowupEvalID")]
    followup: String,
    create_index: u64,
    task_states: Option<BTreeMap<String, Task>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Task {
    state: String,
}

pub(super) async fn list(job: &str, namespace: Option<&str>) -> Result<Listing> {
    let namespace = namespace.map(str::to_owned).or_else(|| variable("NOMAD_NAMESPACE"));
    let namespace = namespace.as_deref().unwrap_or("default");
    // An address with a password in it is left to the hub's own variables.
    let address = variable("NOMAD_ADDR").filter(|address| !address.contains('@'));
    let place: Vec<_> = [address.clone(), variable("NOMAD_REGION")].into_iter().flatten().collect();
    let place = if place.is_empty() { String::new() } else { format!(" at {}", place.join(" ")) };

    let plain = ["NOMAD_REGION", "NOMAD_TLS_SERVER_NAME"].map(|name| (name, variable(name)));
    let files =
        ["NOMAD_CACERT", "NOMAD_CAPATH", "NOMAD_CLIENT_CERT", "NOMAD_CLIENT_KEY"].map(|name| (name, paths(name)));
    let variables = [("NOMAD_ADDR", address)].into_iter().chain(plain).chain(files);
    let nomad =
        SchedulerClient::find("nomad", variables.filter_map(|(name, value)| Some((name, value?))).collect()).await?;

    let in_namespace = format!("-namespace={namespace}");
    let allocations = match nomad.ask(&["job", "allocs", "-json", &in_namespace, "--", job]).await {
        // A job that was purged has machines to be forgotten.
        Err(error) if error.message.contains("No job(s) with") => Vec::new(),
        listed => listed?,
    };
    let enter = |id: &str, task: &str| {
        let in_task = format!("-task={task}");
        nomad.command(&["alloc", "exec", "-i", "-t=false", "-e=none", &in_namespace, &in_task, "--", id])
    };
    let source = format!("the Nomad job {job:?} of the namespace {namespace:?}{place}");
    Ok(Listing { source, workers: workers(job, allocations, enter), advice: ADVICE })
}

fn workers(job: &str, mut allocations: Vec<Allocation>, enter: impl Fn(&str, &str) -> Vec<String>) -> Vec<Worker> {
    // Nomad takes a prefix for a job's name, and also lists what has ended.
    allocations.retain(|allocation| allocation.job == job && allocation.is_wanted());
    // A canary has the name of the allocation that it may replace, and the older one has the tasks.
    allocations.sort_by_key(|it| (it.stable_name(), it.client_status != "running", it.create_index));
    allocations.dedup_by_key(|allocation| allocation.stable_name());
    allocations.iter().map(|it| Worker { name: it.stable_name(), state: it.state(&enter) }).collect()
}

impl Allocation {
    fn is_wanted(&self) -> bool {
        let has_ended = ["complete", "failed", "lost"].contains(&self.client_status.as_str());
        let awaits_replacement = !self.followup.is_empty() && self.next_allocation.is_empty();
        self.desired_status == "run" && (!has_ended || awaits_replacement)
    }

    fn stable_name(&self) -> String {
        let index = self.name.rsplit('[').next().unwrap_or_default().trim_end_matches(']');
        // A system job has one on each client, and all have the index 0.
        format!("{}-{}-{}", self.job, self.task_group, if self.job_type == "system" { &self.node_name } else { index })
    }

    fn state(&self, enter: impl Fn(&str, &str) -> Vec<String>) -> WorkerState {
        let Some(tasks) = self.task_states.as_ref().filter(|_| self.client_status == "running") else {
            return WorkerState::Waiting(self.client_status.clone());
        };
        match choose("tasks", &tasks.keys().map(String::as_str).collect::<Vec<_>>()) {
            Ok(task) if tasks[task].state == "running" => WorkerState::Running(enter(&self.id, task)),
            Ok(task) => WorkerState::Waiting(tasks[task].state.clone()),
            Err(why) => WorkerState::Unusable(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each allocation is a running one, but for the keys given.
    fn listed(changes: &[Value]) -> Vec<String> {
        let allocation = |(index, change): (usize, &Value)| {
            let mut all = json!({
                "ID": format!("id{index}"), "JobID": "j", "Name": "j.g[0]", "TaskGroup": "g", "CreateIndex": index,
                "ClientStatus": "running", "DesiredStatus": "run", "TaskStates": {"t": {"State": "running"}},
            });
            all.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            serde_json::from_value(all).unwrap()
        };
        let show = |Worker { name, state }| match state {
            WorkerState::Running(words) => format!("{name} {}", words.join(" ")),
            WorkerState::Waiting(why) | WorkerState::Unusable(why) => format!("{name}: {why}"),
        };
        let allocations = changes.iter().enumerate().map(allocation).collect();
        workers("j", allocations, |id, task| vec![id.into(), task.into()]).into_iter().map(show).collect()
    }

    #[test]
    fn a_name_goes_to_the_oldest_allocation_that_runs_and_is_meant_to() {
        let others = [json!({"DesiredStatus": "stop"}), json!({"JobID": "jx"}), json!({"ClientStatus": "unknown"})];
        assert_eq!(listed(&[&others[..], &[json!({}), json!({})]].concat()), ["j-g-0 id3 t"]);
    }

    #[test]
    fn a_failed_allocation_has_gone_unless_it_is_to_be_replaced() {
        assert_eq!(listed(&[json!({"ClientStatus": "failed"})]), [""; 0]);
        assert_eq!(listed(&[json!({"ClientStatus": "failed", "FollowupEvalID": "e"})]), ["j-g-0: failed"]);
        assert_eq!(listed(&[json!({"ClientStatus": "pending", "TaskStates": null})]), ["j-g-0: pending"]);
    }

    #[test]
    fn a_system_job_is_named_by_client() {
        let on = |client| json!({"JobType": "system", "NodeName": client});
        assert_eq!(listed(&[on("b"), on("a")]), ["j-g-a id1 t", "j-g-b id0 t"]);
    }
}
