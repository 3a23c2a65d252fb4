use rove_runtime::plugin;

use crate::api::verbs::prelude::*;

pub(crate) async fn schema(home: Home, request: pb::SchemaRequest) -> Result<pb::SchemaReply> {
    rove_proto::schema::answer(&request, &plugin::read_built_ins(&home).await?)
}
