//! A GitHub App's sign-in, and what its users' tokens are asked: who they are, their rights, and their pull requests.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{FakeGithub, State};
use crate::mock_site::{Request, Response};

pub(crate) const CLIENT_ID: &str = "Iv1.madeup";
pub(crate) const CLIENT_SECRET: &str = "made-up-client-secret";

#[derive(Default)]
pub(super) struct App {
    /// Who the browser is signed in as.
    visitor: String,
    /// Logins, by code or by refresh token. A code comes with its challenge.
    codes: BTreeMap<String, (String, String)>,
    refresh_tokens: BTreeMap<String, String>,
    issued: Vec<String>,
    token_seconds: Option<u32>,
    /// For each private repository, who may see it, and whether they may push.
    rights: BTreeMap<String, BTreeMap<String, bool>>,
    /// As `ORG/teams/TEAM/memberships/LOGIN`.
    memberships: BTreeSet<String>,
    pushers: Vec<String>,
    /// For a repository that has moved, its old name and its new.
    renamed: Option<(String, String)>,
}

impl FakeGithub {
    /// Where it answers as an Enterprise Server would, over plain HTTP.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn user_id(login: &str) -> u32 {
        login.bytes().map(u32::from).sum()
    }

    pub fn browse_as(&self, login: &str) {
        self.shared.state().app.visitor = login.into();
    }

    /// Also makes the repository private.
    pub fn let_in(&self, repo: &str, login: &str, may_push: bool) {
        self.shared.state().app.rights.entry(repo.into()).or_default().insert(login.into(), may_push);
    }

    pub fn shut_out(&self, repo: &str, login: &str) {
        self.shared.state().app.rights.entry(repo.into()).or_default().remove(login);
    }

    pub fn rename(&self, old: &str, new: &str) {
        let (mut state, folder) = (self.shared.state(), |name| self.repos.path.join(format!("{name}.git")));
        let names = state.pulls.iter_mut().map(|pull| &mut pull["repository"]["nameWithOwner"]);
        names.filter(|name| *name == old).for_each(|name| *name = new.into());
        let app = &mut state.app;
        std::fs::rename(folder(old), folder(new)).expect("the repository is there");
        let rights = app.rights.remove(old).unwrap_or_default();
        app.rights.insert(new.into(), rights);
        app.renamed = Some((old.into(), new.into()));
    }

    pub fn join_team(&self, org: &str, team: &str, login: &str) {
        self.shared.state().app.memberships.insert(format!("{org}/teams/{team}/memberships/{login}"));
    }

    pub fn let_tokens_last(&self, seconds: u32) {
        self.shared.state().app.token_seconds = Some(seconds);
    }

    /// Every token and refresh token that the app has been given.
    pub fn app_tokens(&self) -> Vec<String> {
        self.shared.state().app.issued.clone()
    }

    pub fn revoke_app(&self) {
        let mut state = self.shared.state();
        state.app.refresh_tokens.clear();
        state.accounts.retain(|token, _| !token.starts_with("ghu_"));
    }

    /// Of each push to a private repository.
    pub fn pushers(&self) -> Vec<String> {
        self.shared.state().app.pushers.clone()
    }
}

fn missing() -> Response {
    Response::json(404, &json!({"message": "Not Found"}))
}

pub(super) fn answer(state: &mut State, request: &Request, login: Option<&str>) -> Option<Response> {
    let path: Vec<_> = request.path.split('/').skip(1).collect();
    let may_push = |repo: &str| state.app.rights.get(repo).map(|rights| rights.get(login?).copied());
    Some(match (request.method.as_str(), &path[..]) {
        ("GET", ["login", "oauth", "authorize"]) => authorize(&mut state.app, request),
        ("POST", ["login", "oauth", "access_token"]) if request.field("client_id") == CLIENT_ID => {
            issue(state, request)
        }
        (_, [owner, name, ..]) if name.ends_with(".git") => {
            let is_push = [&request.path, &request.query].iter().any(|part| part.ends_with("git-receive-pack"));
            match may_push(&format!("{owner}/{}", name.trim_end_matches(".git")))? {
                Some(may_push) if may_push || !is_push => {
                    state.app.pushers.extend(login.filter(|_| is_push && request.method == "POST").map(Into::into));
                    return None;
                }
                _ => Response::new(403, "text/plain", "Permission denied."),
            }
        }
        ("GET", ["user"]) => Response::json(200, &json!({"login": login?, "id": FakeGithub::user_id(login?)})),
        ("GET", ["orgs", rest @ ..]) if login.is_some() => match state.app.memberships.contains(&rest.join("/")) {
            true => Response::json(200, &json!({"role": "member", "state": "active"})),
            false => missing(),
        },
        (_, ["repos", owner, name, ..])
            if state.app.renamed.as_ref().is_some_and(|it| it.0 == format!("{owner}/{name}")) =>
        {
            Response::json(301, &json!({"message": "Moved Permanently"}))
        }
        ("GET", ["repositories", id]) if login.is_some() => match &state.app.renamed {
            Some((old, new)) if FakeGithub::user_id(old).to_string() == *id && may_push(new).flatten().is_some() => {
                Response::json(
                    200,
                    &json!({"id": FakeGithub::user_id(old), "full_name": new, "default_branch": "main"}),
                )
            }
            _ => Response::json(403, &json!({"message": "Resource protected by organization SAML enforcement"})),
        },
        ("GET", ["repos", owner, name]) if login.is_some() => {
            let repo = format!("{owner}/{name}");
            let Some(push) = may_push(&repo).flatten() else { return Some(missing()) };
            let permissions = json!({"admin": false, "push": push, "pull": true});
            let id = FakeGithub::user_id(&repo);
            Response::json(
                200,
                &json!({"id": id, "full_name": repo, "default_branch": "main", "permissions": permissions}),
            )
        }
        ("GET", ["repos", owner, _, "pulls"]) if login.is_some() => {
            let is_asked = |pull: &&Value| {
                request.field("head") == format!("{owner}:{}", pull["headRefName"].as_str().unwrap_or_default())
            };
            Response::json(
                200,
                &state.pulls.iter().filter(is_asked).map(|pull| json!({"html_url": pull["url"]})).collect(),
            )
        }
        ("POST", ["repos", _, _, "pulls"]) if state.has_no_drafts && request.json()["draft"] == true => {
            let errors =
                [json!({"code": "custom", "message": "Draft pull requests are not supported in this repository."})];
            Response::json(422, &json!({"message": "Validation Failed", "errors": errors}))
        }
        ("POST", ["repos", owner, name, "pulls"]) => {
            let given = request.json();
            let fields = json!({
                "title": given["title"], "body": given["body"], "isDraft": given["draft"], "author": {"login": login?},
                "headRefName": given["head"], "baseRefName": given["base"],
            });
            Response::json(201, &json!({"html_url": state.open_pull(&format!("{owner}/{name}"), owner, fields)["url"]}))
        }
        _ => return None,
    })
}

fn authorize(app: &mut App, request: &Request) -> Response {
    let code = format!("code-{}-{}", app.issued.len(), app.codes.len());
    let answer = if app.visitor.is_empty() { "error=access_denied".to_owned() } else { format!("code={code}") };
    app.codes.insert(code, (app.visitor.clone(), request.field("code_challenge")));
    Response::redirect(&format!("{}?{answer}&state={}", request.field("redirect_uri"), request.field("state")))
}

/// It refuses with 200, and a refresh ends the token before it.
fn issue(state: &mut State, request: &Request) -> Response {
    let (app, refuse) = (&mut state.app, |error| Response::json(200, &json!({"error": error})));
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(request.field("code_verifier")));
    let login = match request.field("refresh_token") {
        _ if request.field("client_secret") != CLIENT_SECRET => return refuse("incorrect_client_credentials"),
        none if none.is_empty() => match app.codes.remove(&request.field("code")).filter(|code| code.1 == challenge) {
            Some((login, _)) => login,
            None => return refuse("bad_verification_code"),
        },
        spent => {
            let Some(login) = app.refresh_tokens.remove(&spent) else { return refuse("bad_refresh_token") };
            state.accounts.remove(&spent.replace("ghr_", "ghu_"));
            login
        }
    };
    let [token, refresh_token] = ["ghu", "ghr"].map(|kind| format!("{kind}_madeup{}x{login}", app.issued.len()));
    app.issued.extend([token.clone(), refresh_token.clone()]);
    app.refresh_tokens.insert(refresh_token.clone(), login.clone());
    state.accounts.insert(token.clone(), login);
    let life = app.token_seconds.unwrap_or(28_800);
    Response::json(
        200,
        &json!({
            "access_token": token, "expires_in": life, "refresh_token": refresh_token, "refresh_token_expires_in": 15_897_600,
            "scope": "", "token_type": "bearer",
        }),
    )
}
