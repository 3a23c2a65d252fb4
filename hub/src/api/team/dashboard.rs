//! The team's dashboard: members' tasks, read-only, and only of repositories that GitHub shows to the reader.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use maud::{Markup, html};
use rove_proto::models::dollars;
use rove_proto::pb::{DelegationPhase as Phase, DelegationStatus as Status};
use rove_runtime::prelude::*;

use super::oauth::OauthError;
use super::pages::{ErrorPage, PageResult, cookie, is_from, page, set_cookie};
use super::server::TeamServer;
use super::sign_in::{AfterSignIn, SESSION_COOKIE, go_to_github};
use super::tools::{self, ask_node};
use crate::features::team::Team;
use crate::features::team::config::Config;
use crate::features::team::github::Github;
use crate::store::{Allowance, Member, MemberTask, TokenKind};

const MAX_TASKS: u32 = 100;
const NODE_TIMEOUT: Duration = Duration::from_secs(5);
const REFRESH_SECONDS: &str = "15";

struct DashboardUser {
    member: Member,
    github: Github,
}

impl DashboardUser {
    /// `None` if they have to sign in.
    async fn of(server: &TeamServer, headers: &HeaderMap) -> Result<Option<Self>> {
        let session = cookie(headers, SESSION_COOKIE);
        let Some(member) = server.member(TokenKind::Session, session.as_deref()).await? else { return Ok(None) };
        let config = Config::read(&server.team.fleet.home).await?;
        Ok(Some(Self { github: Github::of(server.team, &config, member.account).await?, member }))
    }

    /// The number of the task's repository, if they may see it.
    async fn sees(&self, task: &MemberTask) -> Result<Option<u64>> {
        Ok(self.github.repo_of(task).await?.map(|_| task.copy.repo))
    }

    fn page(&self, title: &str, is_live: bool, body: Markup) -> Response {
        let corner = html! {
            span #status { (self.member.login) ", read-only" }
            form method="post" action="/dashboard/sign-out" { button { "Sign out" } }
        };
        let mut page = page(title, corner, body);
        page.headers_mut()
            .extend(is_live.then_some((axum::http::header::REFRESH, HeaderValue::from_static(REFRESH_SECONDS))));
        page
    }
}

/// Sends to GitHub whoever is not signed in, or whose token there is no longer good.
pub(crate) async fn show(
    State(server): State<TeamServer>,
    task: Option<Path<String>>,
    headers: HeaderMap,
    uri: Uri,
) -> PageResult {
    let shown = async {
        let Some(reader) = DashboardUser::of(&server, &headers).await? else { return Ok(None) };
        match task {
            Some(Path(id)) => show_task(server.team, &reader, &id).await.map(Some),
            None => show_overview(server.team, &reader).await.map(Some),
        }
    };
    match shown.await {
        Ok(Some(page)) => Ok(page),
        Err(cause) if cause.code() != Code::GithubSignedOut => Err(cause.into()),
        _ => go_to_github(&server, &headers, AfterSignIn::Dashboard(format!("{:.200}", uri.path()))).await,
    }
}

pub(crate) async fn sign_out(State(server): State<TeamServer>, headers: HeaderMap) -> PageResult {
    let session = cookie(&headers, SESSION_COOKIE).filter(|_| is_from(&server.url, &headers));
    server.team.fleet.store.revoke(&session.ok_or_else(|| ErrorPage::new("You are not signed in."))?).await?;
    let body = html! { p { a href="/dashboard" { "Sign in again" } } };
    Ok((set_cookie(SESSION_COOKIE, String::new(), 0), page("Signed out", html! {}, body)).into_response())
}

fn money(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.1 { format!("${dollars:.4}") } else { format!("${dollars:.2}") }
}

fn moment(iso: &str) -> Markup {
    html! { time datetime=(iso) { (format!("{iso:.19}").replace('T', " ")) " UTC" } }
}

fn badge(status: Option<Status>) -> Markup {
    let tone = match status {
        Some(Status::Completed) => "done",
        Some(Status::InputRequired) => "waiting-on-you",
        Some(Status::Failed | Status::BudgetExceeded) => "error",
        Some(Status::Cancelled) | None => "",
        Some(_) => "running",
    };
    html! { span.tag data-tone=(tone) { (status.map_or("not known", Named::name)) } }
}

/// Removes the markers around untrusted text, which only a model needs.
fn unmarked(text: &str) -> String {
    let is_marker = |line: &&str| line.starts_with("<<<") && line.contains("UNTRUSTED_");
    Vec::from_iter(text.lines().filter(|line| !is_marker(line))).join("\n")
}

async fn show_overview(team: &'static Team, reader: &DashboardUser) -> Result<Response> {
    let account = reader.member.account;
    team.budget.reconcile(None).await?;
    let allowance = Allowance::of(&Settings::read(&team.fleet.home).await?, account)?;
    let totals = team.fleet.store.totals(account).await?;
    let all = team.fleet.store.latest_member_tasks(MAX_TASKS).await?;
    let one_of_each: BTreeMap<_, _> = all.iter().map(|(task, _)| (task.copy.repo, task)).collect();
    let seen = try_join_all(one_of_each.into_values().map(|task| reader.sees(task))).await?;
    let (shown, hidden): (Vec<_>, Vec<_>) = all.iter().partition(|(task, _)| seen.contains(&Some(task.copy.repo)));
    let ask = |task| timeout(NODE_TIMEOUT, tools::status(team, task));
    let statuses = join_all(shown.iter().map(|(task, _)| ask(task))).await;
    let mut by_model = BTreeMap::<&str, u64>::new();
    shown.iter().for_each(|(task, spent)| *by_model.entry(&task.model).or_default() += spent);
    let most = by_model.values().copied().max().unwrap_or(0).max(1);

    let body = html! {
        h2 { "Your budget for " (totals.period) }
        p {
            (money(dollars(totals.spent))) " spent, " (money(dollars(totals.reserved))) " reserved and "
            (money(dollars(allowance.remaining(&totals)))) " left, of " (money(dollars(allowance.monthly))) "."
        }
        h2 { "The team's latest tasks" }
        div.grid {
            @for ((task, spent), status) in shown.iter().zip(statuses) {
                div.card.task {
                    a href={ "/dashboard/tasks/" (task.id) } { (task.title) }
                    div.row { (badge(status.ok().and_then(Result::ok).map(|it| it.status()))) (money(dollars(*spent))) }
                    p.faint { (task.repo) " · " (task.member.login) " · " (moment(&time::iso(task.at))) }
                }
            }
        }
        @if all.is_empty() { p.faint { "There are none yet." } }
        @if !hidden.is_empty() {
            p.faint { (hidden.len()) " more, for " (money(dollars(hidden.iter().map(|(_, spent)| spent).sum()))) ", in repositories that you cannot see." }
        }
        h2 { "Their cost by model" }
        div.chart {
            @for (model, spent) in by_model { span { (money(dollars(spent))) " " (model) } progress value=(spent) max=(most) {} }
        }
    };
    Ok(reader.page("Tasks", true, body))
}

async fn show_task(team: &'static Team, reader: &DashboardUser, id: &str) -> Result<Response> {
    let mut missing = OauthError::new("not_found", "There is no such task, or you may not see its repository.");
    missing.status = StatusCode::NOT_FOUND;
    let task = match team.fleet.store.member_task(id).await? {
        Some(task) if reader.sees(&task).await?.is_some() => task,
        _ => return Ok(ErrorPage(missing).into_response()),
    };
    let status = match tools::status(team, &task).await {
        Err(gone) if gone.code() == Code::TaskNotFound => return Ok(ErrorPage(missing).into_response()),
        status => status?,
    };
    let task_id = task.id.to_string();
    let console = ask_node(team, &task, pb::TaskConsoleRequest { task_id: task_id.clone() }).await?;
    let events =
        ask_node(team, &task, pb::TaskWaitRequest { task_id, cursor: None, timeout_seconds: Some(0) }).await?.events;
    let has_ended = status.status().has_ended();
    let result = if has_ended { tools::result(team, &task, &reader.member).await? } else { Default::default() };
    let reached = console.stopped_phase.unwrap_or(console.phase);
    let tone = |phase: Phase| match i32::from(phase).cmp(&reached) {
        std::cmp::Ordering::Greater => "",
        std::cmp::Ordering::Equal if console.stopped_phase.is_some() => "error",
        std::cmp::Ordering::Equal if !has_ended => "running",
        _ => "done",
    };
    let pull_state = result.pr.as_ref().map(|pull| match (pull.merged, pull.draft) {
        (Some(true), _) => "merged",
        (_, Some(true)) => "a draft",
        (_, Some(false)) => "out of draft",
        _ => "GitHub could not be asked",
    });
    let block = |heading, text: Option<&str>| html! { @if let Some(text) = text { h2 { (heading) } pre.card { (unmarked(text)) } } };
    let body = html! {
        div.row { (badge(Some(status.status()))) (console.now) }
        p.faint { (task.repo) " · " (task.member.login) " · " (status.model) " · " (money(status.cost_usd)) " of " (money(status.budget_usd)) }
        div.row { @for phase in [Phase::Prepare, Phase::Run, Phase::Verify, Phase::Complete] { span.tag data-tone=(tone(phase)) { (phase.name()) } } }
        @if let Some(url) = status.draft_pr_url.as_ref().filter(|url| url.starts_with("https://")) {
            p { a href=(url) rel="noreferrer" { "Pull request" } @if let Some(pull_state) = pull_state { ": " (pull_state) } }
        }
        (block("Question", status.question.as_ref().map(|it| it.text.as_str())))
        (block("Why it stopped", status.error.as_ref().map(|it| it.message.as_str())))
        (block("The agent's summary", result.summary.as_deref()))
        (block("Latest output", console.output.as_ref().map(|it| it.text.as_str())))
        h2 { "Timeline" }
        @for event in &events { p { span.faint { (moment(&event.at)) } " " span.tag { (event.r#type) } " " (unmarked(&event.message)) } }
    };
    Ok(reader.page(&task.title, !has_ended, body))
}
