use rove_proto::pb::{LandPullReply, LandPullRequest, LocateRequest};

use crate::call::Checkout;
use crate::features::repos::{RepoSource, no_checkout};
use crate::verbs::prelude::*;

pub(crate) async fn land_pull(call: Arc<Call>, request: LandPullRequest) -> Result<LandPullReply> {
    let (from, request): (String, Vec<u8>) = call.plan(fetch(&call, &request)).await?;
    let request: LandPullRequest = rpc::decode(&request)?;
    let reply = call.ask(call.fleet.local(), &request).await.map_err(|error| match error.code() {
        Code::BranchDiverged => {
            error.hint(format!("With {} checked out, run `git merge {}`.", request.branch(), request.tip()))
        }
        _ => error,
    })?;
    Ok(LandPullReply { from, ..reply })
}

/// Brings the other machine's branch here. Returns that machine, and the encoded request for this one's node.
async fn fetch(call: &Call, request: &LandPullRequest) -> Result<(String, Vec<u8>)> {
    let link = match (call.machine.as_deref(), &call.fleet.own_machines().await?[1..]) {
        (None, [only]) => only.clone(),
        (Some(alias), _) if alias != LOCAL && alias != AUTO => call.fleet.machine(alias).await?,
        _ => {
            return Err(Error::usage(
                Code::MissingFlag,
                "land-pull",
                "land-pull needs --machine, with another machine's alias",
            ));
        }
    };
    let head = LocateRequest { revision: Some(String::new()), ..Default::default() };
    let source = RepoSource::read(call, request.repo.as_deref().unwrap_or("."), head).await?;
    let path = source.here.path.clone().ok_or_else(|| no_checkout(call, call.fleet.local(), &source.here))?;
    let current = source.here.revision.clone().filter(|head| head.name != head.commit).map(|head| head.name);
    let detached =
        || Error::new(Code::DetachedHead, format!("{path} is not on a branch")).hint("Name one with --branch.");
    let branch = request.branch.clone().or(current).ok_or_else(detached)?;

    let question = LocateRequest { revision: Some(format!("refs/heads/{branch}")), ..Default::default() };
    let there = source.find_on(call, &link, question).await?;
    let missing = || Error::new(Code::MissingRef, format!("{} has no branch {branch} on {}", there.path(), link.alias));
    let tip = there.revision.clone().ok_or_else(missing)?.commit;
    let here = Checkout { link: call.fleet.local().clone(), path: path.clone() };
    call.send_if_missing(&Checkout { link: link.clone(), path: there.path().to_owned() }, &here, &tip).await?;
    Ok((link.alias.clone(), LandPullRequest { repo: Some(path), branch: Some(branch), tip: Some(tip) }.encode_to_vec()))
}
