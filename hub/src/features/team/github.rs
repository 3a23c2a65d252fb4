//! Calls GitHub's API with a member's token: their identity, team membership, repositories and pull requests.

use rove_proto::VERSION;
use rove_proto::pull_request::{Answer, Api, PullRequest};
use rove_runtime::https;
use rove_runtime::prelude::*;
use tokio::time::Instant;
use ureq::http::Request;

use super::config::{self, Config};
use super::{Team, credentials};
use crate::store::{Account, Member, MemberTask};

const TIMEOUT: Duration = Duration::from_secs(30);
const MEMBERSHIP_LIFE: Duration = Duration::from_mins(5);

/// This is not `Debug`, because it holds a token.
#[derive(Clone)]
pub(crate) struct Github {
    pub config: Config,
    pub token: String,
    _in_use: Arc<()>,
}

#[derive(Deserialize)]
pub(crate) struct Repo {
    pub id: u64,
    pub full_name: String,
    pub default_branch: String,
    pub permissions: Option<Permissions>,
}

#[derive(Deserialize)]
pub(crate) struct Permissions {
    pub push: bool,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::GithubUnavailable, format!("GitHub gave no usable answer: {cause}"))
}

fn outsider(account: Account) -> Error {
    Error::new(Code::MemberForbidden, format!("the GitHub user {} may not use this Rove", account.0))
}

/// The settings, unless the task's member may no longer use this Rove.
pub(crate) async fn admit_owner(team: &'static Team, task: &MemberTask) -> Result<Config> {
    let account = task.member.account;
    if config::excludes(&team.fleet.home, account).await? {
        return Err(outsider(account));
    }
    let config = Config::read(&team.fleet.home).await?;
    admit(team, &config, account, None).await.map(|()| config)
}

/// Refuses a member who is neither on the list nor in the team.
pub(crate) async fn admit(team: &'static Team, config: &Config, account: Account, token: Option<&str>) -> Result<()> {
    if config.allowed_ids.contains(&account.0) {
        return Ok(());
    }
    let known = (account, config.allowed_team.clone().ok_or_else(|| outsider(account))?);
    if team.memberships.lock().get(&known).is_some_and(|at| at.elapsed() < MEMBERSHIP_LIFE) {
        return Ok(());
    }
    let github = match token {
        Some(token) => Github::with_token(config, token),
        None => Github::of(team, config, account).await?,
    };
    let path = known.1.replace('/', "/teams/");
    let login = github.user().await?.login;
    let answer = github.ask("GET", &format!("orgs/{path}/memberships/{login}"), None).await?;
    if answer.status == 404 || answer.accepted()?["state"] != "active" {
        return Err(outsider(account));
    }
    team.memberships.lock().insert(known, Instant::now());
    Ok(())
}

impl Github {
    pub(crate) async fn of(team: &'static Team, config: &Config, account: Account) -> Result<Self> {
        let (token, in_use) = credentials::token(team, config, account).await?;
        Ok(Self { token, config: config.clone(), _in_use: in_use })
    }

    /// For a token that has not been stored yet.
    pub(crate) fn with_token(config: &Config, token: &str) -> Self {
        Self { token: token.into(), config: config.clone(), _in_use: Arc::default() }
    }

    async fn ask(&self, method: &'static str, path: &str, body: Option<Value>) -> Result<Answer> {
        self.send(method, format!("{}/{path}", self.config.api), body).await
    }

    async fn send(&self, method: &'static str, url: String, body: Option<Value>) -> Result<Answer> {
        let request = (Request::builder().method(method).uri(url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("accept", "application/vnd.github+json")
            .header("content-type", "application/json")
            .header("user-agent", format!("Rove/{VERSION}"));
        blocking(move || {
            let agent = https::direct(TIMEOUT).new_agent();
            let sent = match body {
                Some(body) => agent.run(request.body(body.to_string()).map_err(Error::internal)?),
                None => agent.run(request.body(()).map_err(Error::internal)?),
            };
            let mut response = sent.map_err(unavailable)?;
            if response.status() == 401 {
                return Err(credentials::signed_out());
            }
            let body = serde_json::from_slice(&response.body_mut().read_to_vec().map_err(unavailable)?);
            Ok(Answer { status: response.status().as_u16(), body: body.unwrap_or_default() })
        })
        .await
    }

    pub(crate) async fn user(&self) -> Result<Member> {
        let user = self.ask("GET", "user", None).await?.accepted()?;
        let id = user["id"].as_i64().filter(|id| *id > 0);
        let (id, login) = id.zip(user["login"].as_str()).ok_or_else(|| unavailable("no user"))?;
        Ok(Member { account: Account(id), login: login.into() })
    }

    /// `None` for one that the member may not see, or that goes by another name now.
    pub(crate) async fn repo(&self, name: &str) -> Result<Option<Repo>> {
        self.repo_at(&format!("repos/{name}")).await
    }

    async fn repo_at(&self, path: &str) -> Result<Option<Repo>> {
        match self.ask("GET", path, None).await?.accepted() {
            // This includes a 403, such as that of an organization's single sign-on.
            Err(refusal) if refusal.code() == Code::GithubRejected => Ok(None),
            answer => serde_json::from_value(answer?).map_err(unavailable),
        }
    }

    /// The task's repository as it is now, if the member may see it. Its old name may belong to another by
    /// now.
    pub(crate) async fn repo_of(&self, task: &MemberTask) -> Result<Option<Repo>> {
        match self.repo(&task.repo).await?.filter(|repo| repo.id == task.copy.repo) {
            None => self.repo_at(&format!("repositories/{}", task.copy.repo)).await,
            found => Ok(found),
        }
    }

    pub(crate) async fn in_repo_of(self, task: &MemberTask) -> Result<GithubRepoApi> {
        let unseen = || Error::new(Code::MemberForbidden, format!("GitHub no longer shows you {}", task.repo));
        let Repo { full_name, permissions, .. } = self.repo_of(task).await?.ok_or_else(unseen)?;
        Ok(GithubRepoApi { repo: full_name, is_read_only: permissions.is_some_and(|it| !it.push), github: self })
    }
}

pub(crate) struct GithubRepoApi {
    pub github: Github,
    /// `OWNER/NAME`.
    pub repo: String,
    pub is_read_only: bool,
}

impl GithubRepoApi {
    /// The address of the pull request from the task's branch, whether that is open or not.
    async fn find_pull(&self, task: &MemberTask) -> Result<Option<String>> {
        let owner = self.repo.split('/').next().unwrap_or_default();
        let path = format!("pulls?state=all&head={owner}:{}", task.branch);
        Ok(self.call("GET", &path, None).await?.accepted()?[0]["html_url"].as_str().map(Into::into))
    }

    /// Opens the pull request unless it exists, and returns its address.
    pub(crate) async fn open_pull(&self, task: &MemberTask, pull: &pb::OpenPull) -> Result<String> {
        if let Some(url) = self.find_pull(task).await? {
            return Ok(url);
        }
        let fields = json!({
            "head": task.branch, "base": task.base_branch, "title": pull.title, "body": pull.body, "draft": pull.is_draft,
        });
        let opened = self.call("POST", "pulls", Some(fields)).await?.accepted()?;
        opened["html_url"].as_str().map(Into::into).ok_or_else(|| unavailable("no pull request"))
    }

    /// The pull request is found by its branch, so that no node can use the token on another.
    pub(crate) async fn pull_of(self, task: &MemberTask) -> Result<PullRequest<Self>> {
        let url = self.find_pull(task).await?.unwrap_or_default();
        let number = url.rsplit('/').next().and_then(|number| number.parse().ok());
        let number = number.ok_or_else(|| Error::new(Code::WrongState, "the task has no pull request"))?;
        Ok(PullRequest { api: self, url, number })
    }
}

impl Api for GithubRepoApi {
    async fn call(&self, method: &'static str, path: &str, body: Option<Value>) -> Result<Answer> {
        self.github.ask(method, &format!("repos/{}/{path}", self.repo), body).await
    }

    async fn graphql(&self, query: &str, mut variables: Value) -> Result<Value> {
        let (owner, name) = self.repo.split_once('/').unwrap_or_default();
        (variables["owner"], variables["name"]) = (json!(owner), json!(name));
        let url = format!("{}/graphql", self.github.config.api.trim_end_matches("/v3"));
        let answer = self.github.send("POST", url, Some(json!({"query": query, "variables": variables}))).await?;
        let answer = answer.accepted()?;
        match answer["errors"][0]["message"].as_str() {
            Some(words) => Err(Error::new(Code::GithubRejected, format!("GitHub refused: {words:.500}"))
                .caused_by(rove_proto::pb::Cause::in_github_answer(words))),
            None => Ok(answer["data"].clone()),
        }
    }
}
