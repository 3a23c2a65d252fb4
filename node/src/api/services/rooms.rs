//! Tells a hub how much queued work this machine would start.

use crate::api::services::prelude::*;
use crate::tasks::session::room;

#[tonic::async_trait]
impl pb::rooms_server::Rooms for Server {
    type FollowRoomStream = Replies<pb::Room>;

    async fn follow_room(&self, _: Request<pb::FollowRoomRequest>) -> Reply<Self::FollowRoomStream> {
        self.admit(Class::Discover).await?;
        replies(self.guard(Class::Discover, room::follow(self.core)))
    }
}
