//! Which request gets which answer, and the routes for signing in.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Shared, State, Verdict, git, graphql};
use crate::mock_site::{Request, Response};

const FORM: &str = "application/x-www-form-urlencoded";

pub(super) fn answer(shared: &Shared, request: &Request) -> Response {
    let (mut state, path) = (shared.state(), request.path.as_str());
    state.held_requests += usize::from(state.held_path == Some(path));
    let mut state = shared.released.wait_while(state, |state| state.held_path == Some(path)).expect("none panics");
    let login = token(request).and_then(|token| state.accounts.get(&token).cloned());

    if let Some(answer) =
        super::app::answer(&mut state, request, login.as_deref()).filter(|_| state.broken_path != Some(path))
    {
        return answer;
    }
    match (request.method.as_str(), path, login.as_deref()) {
        _ if state.broken_path == Some(path) => Response::json(500, &json!({"message": "Out of order"})),
        ("POST", "/login/device/code", _) => new_device_code(&mut state),
        ("POST", "/login/oauth/access_token", _) => poll_device_code(&state, request),
        (.., login) if git::serves(path) => git::answer(&shared.repos, request, login),
        (.., None) => Response::json(401, &json!({"message": "Bad credentials"})),
        ("GET", "/", _) => Response::json(200, &json!({})).header("X-OAuth-Scopes", "gist, read:org, repo"),
        ("GET", ..) if path.ends_with("/logs") => super::reviews::job_log(&state, path),
        ("POST", _, Some(login)) if path.ends_with("/issues") => super::issues::create(&mut state, request, login),
        ("POST", "/graphql", Some(login)) => graphql::answer(&mut state, &shared.repos, request, login),
        _ => super::pulls::answer(&mut state, &shared.repos, request).unwrap_or_else(|| {
            Response::json(404, &json!({"message": format!("the fake GitHub has no route for {path}")}))
        }),
    }
}

fn token(request: &Request) -> Option<String> {
    match request.header("authorization").split_once(' ')? {
        ("Basic", pair) => Some(String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?.split_once(':')?.1.into()),
        (_, token) => Some(token.to_owned()),
    }
}

pub(super) fn user_code(index: usize) -> String {
    format!("ROVE-{index:04}")
}

fn new_device_code(state: &mut State) -> Response {
    let index = state.verdicts.len();
    state.verdicts.push(None);
    let rest = "verification_uri=https%3A%2F%2Fgithub.com%2Flogin%2Fdevice&expires_in=600&interval=1";
    Response::new(200, FORM, format!("device_code={index}&user_code={}&{rest}", user_code(index)))
}

fn poll_device_code(state: &State, request: &Request) -> Response {
    let form = String::from_utf8_lossy(&request.body);
    let index = form.split('&').find_map(|field| field.strip_prefix("device_code=")?.parse::<usize>().ok());
    let body = match index.and_then(|index| state.verdicts.get(index)) {
        Some(Some(Verdict::Approved { token })) => format!("access_token={token}&token_type=bearer&scope=repo"),
        Some(Some(Verdict::Denied)) => "error=access_denied".to_owned(),
        Some(None) => "error=authorization_pending".to_owned(),
        None => "error=incorrect_device_code".to_owned(),
    };
    Response::new(200, FORM, body)
}
