//! The calls that a hub makes to a node besides the verbs.

use rove_git::Repo;
use rove_proto::table;
use rove_runtime::daemon;

use crate::api::server::{Origin, detached};
use crate::api::services::prelude::*;
use crate::api::streams::{events, follow, ui_state};
use crate::api::vitals::{self, RepoCache};
use crate::features::front_ends::FrontEnds;
use crate::features::import;
use crate::features::plugins::Plugins;
use crate::features::routines::{self, Routines};
use crate::features::row_tokens::RowTokens;
use crate::model::{Address, TabKey};
use crate::tasks::outbox;
use crate::tasks::repos::{self, project};

pub(super) struct NodeService {
    pub server: Server,
    pub front_ends: &'static FrontEnds,
    pub plugins: &'static Plugins,
    pub routines: &'static Routines,
    pub row_tokens: &'static RowTokens,
    pub known_repos: &'static RepoCache,
}

#[tonic::async_trait]
impl pb::node_server::Node for NodeService {
    type FollowTasksStream = Replies<pb::TaskChanges>;
    type FollowBoardStream = Replies<pb::UiChanges>;
    type PresentStream = Replies<pb::UiEvent>;
    type FollowStatesStream = Replies<pb::StateChanges>;
    type FollowEventsStream = Replies<pb::Events>;
    type FollowOutboxStream = Replies<pb::OutboxMessages>;

    async fn hello(&self, _: Request<pb::HelloRequest>) -> Reply<pb::HelloReply> {
        let served = |verb: &&table::Verb| pb::ServedVerb {
            name: verb.name.to_owned(),
            flags: verb.fields().map(|(_, name)| name.to_owned()).collect(),
        };
        let may_read = self.server.admit(Class::Read).await.is_ok();
        Ok(Response::new(pb::HelloReply {
            node_id: self.server.core.store.node_id().to_string(),
            hostname: daemon::hostname(),
            home_dir: self.server.core.home.root().to_string_lossy().into_owned(),
            rove_version: rove_proto::VERSION.to_owned(),
            pid: std::process::id(),
            task_count: if may_read { self.server.core.store.tasks().len() as u32 } else { 0 },
            verbs: table::VERBS.iter().map(served).collect(),
        }))
    }

    /// Checks the caller's ancestry, since processes keep a tab's variables long after they have left the tab.
    async fn identify(&self, caller: Request<pb::Caller>) -> Reply<pb::Caller> {
        self.server.require_local()?;
        let pb::Caller { claimed, pid, .. } = caller.into_inner();
        let Some(claim) = claimed else {
            let is_marked = rove_proto::blocking(move || rove_os::sweep::is_marked(pid)).await?;
            let warning = "Rove has started the caller, so its text is not a person's, and `@path` attaches no file";
            let identity_warning = is_marked.then(|| warning.to_owned());
            return Ok(Response::new(pb::Caller { identity_warning, ..Default::default() }));
        };
        let tab = TabKey { task: claim.task_id.into(), tab: claim.tab_id.into() };
        let reason = match self.server.core.host.holds(&tab, pid).await {
            Ok(true) => {
                let address = Address { node: self.server.core.store.node_id().clone(), tab };
                return Ok(Response::new(pb::Caller { verified: Some((&address).into()), ..Default::default() }));
            }
            Ok(false) => "this process does not run in it".to_owned(),
            Err(error) => error.message.clone(),
        };
        let session = tab.session();
        let warning =
            format!("the environment names the session {session}, but {reason}; the call counts as from no task");
        Ok(Response::new(pb::Caller { identity_warning: Some(warning), ..Default::default() }))
    }

    async fn get_vitals(&self, _: Request<pb::VitalsRequest>) -> Reply<pb::Vitals> {
        self.server.admit(Class::Discover).await?;
        let refuses_tasks = self.server.admit(Class::Create).await.is_err();
        Ok(Response::new(pb::Vitals { refuses_tasks, ..vitals::vitals(self.server.core, self.known_repos).await? }))
    }

    async fn examine(&self, _: Request<pb::ExamineRequest>) -> Reply<pb::Findings> {
        self.server.admit(Class::Discover).await?;
        Ok(Response::new(crate::api::doctor::examine(self.server.core).await))
    }

    async fn examine_sandbox(&self, request: Request<pb::SandboxRequirements>) -> Reply<pb::SandboxPossible> {
        self.server.admit(Class::Discover).await?;
        crate::tasks::sandbox::examine(self.server.core, request.get_ref()).await?;
        Ok(Response::new(pb::SandboxPossible {}))
    }

    async fn get_position(&self, _: Request<pb::PositionRequest>) -> Reply<pb::Position> {
        Ok(Response::new(pb::Position { seq: self.server.core.store.read(|cache| cache.seq) }))
    }

    async fn follow_tasks(&self, _: Request<pb::FollowTasksRequest>) -> Reply<Self::FollowTasksStream> {
        self.server.admit(Class::Read).await?;
        replies(self.server.guard(Class::Read, follow::tasks(self.server.core)))
    }

    async fn follow_board(&self, request: Request<pb::FollowUiRequest>) -> Reply<Self::FollowBoardStream> {
        self.server.admit(Class::Read).await?;
        let changes = ui_state::follow(self.server.core, self.row_tokens, request.get_ref().since);
        replies(self.server.guard(Class::Read, changes))
    }

    async fn present(&self, presence: Request<Streaming<pb::Presence>>) -> Reply<Self::PresentStream> {
        self.server.admit(Class::Read).await?;
        let is_local = self.server.origin == Origin::ThisMachine;
        let events = self.front_ends.host(rpc::until_error(presence.into_inner()), is_local);
        replies(self.server.guard(Class::Read, events.map(Ok)))
    }

    async fn follow_states(&self, request: Request<pb::FollowStatesRequest>) -> Reply<Self::FollowStatesStream> {
        self.server.admit(Class::Read).await?;
        replies(self.server.guard(Class::Read, follow::states(self.server.core, request.into_inner())?))
    }

    async fn follow_events(&self, request: Request<pb::FollowEventsRequest>) -> Reply<Self::FollowEventsStream> {
        self.server.admit(Class::Read).await?;
        replies(self.server.guard(Class::Read, events::follow(self.server.core, request.into_inner())))
    }

    async fn follow_outbox(&self, _: Request<pb::FollowOutboxRequest>) -> Reply<Self::FollowOutboxStream> {
        self.server.admit(Class::Outbox).await?;
        replies(self.server.guard(Class::Outbox, follow::outbox(self.server.core)))
    }

    async fn receive(&self, message: Request<pb::OutboxMessage>) -> Reply<pb::Receipt> {
        self.server.admit(Class::Drive).await?;
        Ok(Response::new(outbox::receive(self.server.core, message.into_inner()).await))
    }

    async fn acknowledge(&self, receipt: Request<pb::Receipt>) -> Reply<pb::Acknowledged> {
        self.server.admit(Class::Outbox).await?;
        Ok(Response::new(outbox::acknowledge(self.server.core, receipt.into_inner()).await?))
    }

    async fn share_notes(&self, shared: Request<pb::SharedNotes>) -> Reply<pb::NotesShared> {
        self.server.admit(Class::Drive).await?;
        self.server.core.store.memory.shared_notes.replace(shared.into_inner());
        Ok(Response::new(pb::NotesShared {}))
    }

    async fn find_root(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.server.require_local()?;
        let core = self.server.core;
        let repo = repos::discover(core, &core.git(&[]).await, request.get_ref().path.as_ref()).await?;
        Ok(Response::new(pb::RepoReply { root: repo.root().to_string_lossy().into_owned(), changed: false }))
    }

    async fn save_repo(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.server.require_local()?;
        let repo = Repo::discover(&self.server.core.git(&[]).await, request.get_ref().path.as_ref()).await?;
        let root = repo.root().to_string_lossy().into_owned();
        if project::is_scratch(&self.server.core.home, repo.root()) {
            let message = format!("{root} is in a scratch folder, so it cannot be a project");
            Err(Error::new(Code::Unsupported, message).hint("`rove api add --repo` takes it all the same."))?;
        }
        Ok(Response::new(pb::RepoReply { root, changed: project::save(self.server.core, &repo).await? }))
    }

    async fn import(&self, request: Request<pb::ImportRequest>) -> Reply<pb::ImportReply> {
        self.server.require_local()?;
        // Detached, so that a caller that leaves does not interrupt the making of a worktree.
        Ok(Response::new(detached(import::import(self.server.core, request.get_ref().dry_run)).await?))
    }

    async fn take_webhook(&self, webhook: Request<pb::Webhook>) -> Reply<pb::WebhookReply> {
        self.server.admit(Class::Routine).await?;
        // Detached, so that a run that has been stored is also started.
        Ok(Response::new(detached(routines::webhook::take(self.routines, webhook.into_inner())).await?))
    }

    async fn reload_plugins(&self, _: Request<pb::ReloadPluginsRequest>) -> Reply<pb::PluginsReloaded> {
        self.server.require_local()?;
        detached(self.plugins.reload()).await?;
        Ok(Response::new(pb::PluginsReloaded {}))
    }

    async fn forget_repo(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.server.require_local()?;
        let path = PathBuf::from(request.into_inner().path);
        // The folder may be gone, which is the usual reason to forget a project.
        let root =
            Repo::discover(&self.server.core.git(&[]).await, &path).await.map_or(path, |repo| repo.root().to_owned());
        let shown = root.to_string_lossy().into_owned();
        Ok(Response::new(pb::RepoReply { root: shown, changed: project::forget(self.server.core, root).await? }))
    }
}
