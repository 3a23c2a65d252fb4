use crate::features::drain::Drains;
use crate::features::machine_status;
use crate::verbs::prelude::*;

pub(crate) async fn machines(call: Arc<Call>, _: pb::MachinesRequest, drains: &Drains) -> Result<pb::MachineList> {
    let mut links = vec![named_machine(&call).await?];
    links[0].first_attempt().await;
    if call.machine.is_none() {
        links.extend(call.fleet.opened_remotes().await?);
    }
    machine_status::measure(call.fleet, drains, &links).await
}
