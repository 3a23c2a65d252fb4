use rove_proto::pb::{MoveReply, MoveRequest};

use crate::features::drain;
use crate::features::moving::{Mover, prepare};
use crate::verbs::prelude::*;

pub(crate) async fn move_task(call: Arc<Call>, request: MoveRequest, mover: &'static Mover) -> Result<MoveReply> {
    if call.machine.is_some() {
        let message = "move finds the task by its id; give --to, not --machine";
        return Err(Error::usage(Code::ConflictingFlags, "move", message));
    }
    let task = &request.task_id;
    let _lock = mover.locks.lock(task).await;
    if request.to != AUTO {
        call.fleet.machine(&request.to).await?;
    }
    if let Some(reply) = mover.end_earlier(&call, task, &request.to).await? {
        return Ok(reply);
    }
    let from = machine_of(&call, Some(task)).await?;
    let mut booking = None;
    let decide = async {
        if from.alias == request.to && from.read_mirror(|mirror| mirror.holds(task)) {
            return Ok(None);
        }
        let (plan, booked) = prepare(&call, &from, &request, false).await?;
        booking = Some(booked);
        Ok(Some(plan))
    };
    let Some(plan) = call.plan(decide).await? else {
        from.refresh_mirror().await?;
        let epoch = from.task(task).ok_or_else(|| Error::task_not_found(task))?.epoch();
        let salvaged = Some(pb::Names::default());
        return Ok(MoveReply { task_id: task.clone(), to: from.alias.clone(), epoch, salvaged, ..Default::default() });
    };
    let mut reply = mover.carry_out(&call, plan).await?;
    reply.warnings.extend(drain::warning(call.fleet, &reply.to).await);
    if let Some(booking) = booking {
        booking.confirm();
    }
    Ok(reply)
}
