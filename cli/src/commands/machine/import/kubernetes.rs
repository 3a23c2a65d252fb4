//! The pods that match a Kubernetes selector.

use rove_runtime::prelude::*;

use super::client::{SchedulerClient, paths};
use super::{Listing, Worker, WorkerState, choose};

const ADVICE: &str = "--install copies Rove to one that has none. Entering a pod takes the right to create pods/exec.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    name: String,
    context: Defaults,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Defaults {
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Pods {
    items: Vec<Pod>,
}

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
struct Spec {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

pub(super) async fn list(selector: &str, namespace: Option<&str>) -> Result<Listing> {
    let kubectl =
        SchedulerClient::find("kubectl", paths("KUBECONFIG").map(|files| ("KUBECONFIG", files)).into_iter().collect());
    let kubectl = kubectl.await?;
    // Named in each command, or `kubectl config use-context` would lead the links into another cluster. Inside a pod
    // there is none, and any other trouble shows in the listing.
    let current = kubectl.ask(&["config", "view", "--minify", "--output=jsonpath={.contexts[0]}"]).await;
    let Context { name: context, context: defaults } = current.unwrap_or_default();
    let namespace = namespace.or(defaults.namespace.as_deref());
    let (in_context, matching) = (format!("--context={context}"), format!("--selector={selector}"));
    // To kubectl, an empty one is the default.
    let in_namespace = format!("--namespace={}", namespace.unwrap_or_default());
    let Pods { items } = kubectl.ask(&["get", "pods", &in_context, &in_namespace, &matching, "--output=json"]).await?;

    let worker = |Pod { metadata, spec, status }| {
        let containers: Vec<_> = spec.containers.iter().map(|container| container.name.as_str()).collect();
        let (namespace, pod) = (format!("--namespace={}", metadata.namespace), format!("pod/{}", metadata.name));
        let enter =
            |container: &str| kubectl.command(&["exec", "--stdin", &in_context, &namespace, container, &pod, "--"]);
        let state = match choose("containers", &containers) {
            _ if metadata.deletion_timestamp.is_some() => WorkerState::Waiting("Terminating".to_owned()),
            _ if status.phase != "Running" => WorkerState::Waiting(status.phase),
            Ok(container) => WorkerState::Running(enter(&format!("--container={container}"))),
            Err(why) => WorkerState::Unusable(why),
        };
        Worker { name: metadata.name, state }
    };
    let namespace = namespace.unwrap_or("default");
    let source = format!("the pods {selector:?} of the namespace {namespace:?} in the context {context:?}");
    Ok(Listing { source, workers: items.into_iter().map(worker).collect(), advice: ADVICE })
}
