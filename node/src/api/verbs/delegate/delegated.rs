//! The verbs about a delegated task, once a hub has started it.

use prost::Message;
use rove_proto::Result;

use crate::store::Tx;

/// The reply is stored with the change, or a retry after a crash would make it again.
pub(crate) fn settle<R: Message>(tx: &mut Tx<'_>, request: &crate::store::Request, reply: R) -> Result<R> {
    tx.settle(request, &Ok(reply.encode_to_vec().into())).map(|()| reply)
}
