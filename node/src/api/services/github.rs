//! The GitHub sign-in and lookup calls that a hub makes besides the verbs. No reply contains a credential.

use rove_git::github::{DeviceFlow, Gh, account};

use crate::api::services::prelude::*;
use crate::tasks::publishing;

pub(super) struct GithubService {
    pub server: Server,
    pub device_flow: &'static DeviceFlow,
}

#[tonic::async_trait]
impl pb::forge_server::Forge for GithubService {
    async fn check_account(&self, _: Request<pb::CheckAccountRequest>) -> Reply<pb::AccountCheck> {
        self.server.admit(Class::Credentials).await?;
        let gh = Gh::for_account(self.server.core.environment(&[]).await);
        Ok(Response::new(pb::AccountCheck { signed_out: account::is_signed_out(&gh).await? }))
    }

    async fn locate_gh(&self, caller: Request<pb::Caller>) -> Reply<pb::GhSetup> {
        self.server.require_local()?;
        Ok(Response::new(Gh::for_account(self.server.core.environment(&caller.get_ref().env).await).setup()))
    }

    async fn await_sign_in(&self, _: Request<pb::AwaitSignInRequest>) -> Reply<pb::GhSetup> {
        self.server.require_local()?;
        Ok(Response::new(self.device_flow.ready_to_share().await))
    }

    async fn finish_sign_in(&self, _: Request<pb::FinishSignInRequest>) -> Reply<pb::SignInFinished> {
        self.server.require_local()?;
        self.device_flow.finish_sharing();
        Ok(Response::new(pb::SignInFinished {}))
    }

    async fn find_pull(&self, request: Request<pb::FindPullRequest>) -> Reply<pb::PullRequest> {
        self.server.require_local()?;
        let pb::FindPullRequest { number, caller } = request.into_inner();
        let pb::Caller { cwd, env, .. } = caller.unwrap_or_default();
        let cwd = cwd.ok_or_else(|| Error::new(Code::BadFlag, "a number needs a folder to be looked up in"))?;
        let url = publishing::look_up(self.server.core.environment(&env).await, cwd.as_ref(), number).await?;
        Ok(Response::new(pb::PullRequest { url: url.to_string() }))
    }
}
