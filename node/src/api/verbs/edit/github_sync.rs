use crate::api::verbs::prelude::*;

pub(crate) async fn github_sync(call: Call, _: pb::GithubSyncRequest) -> Result<pb::GithubStatusReply> {
    Err(match call.origin {
        Origin::ThisMachine => Error::new(Code::Unsupported, "github-sync is a hub's verb, not a node's"),
        Origin::AnotherMachine => {
            Error::new(Code::GithubSyncForwarded, "a machine does not hand its account out at another's request")
                .hint("Run github-sync on the machine that has the account.")
        }
    })
}
