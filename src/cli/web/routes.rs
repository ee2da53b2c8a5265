//! The page, and the JSON that it asks for.

use super::Server;
use crate::cli::actions::{self, Action};
use crate::cli::report;
use crate::model::{ErrorKind, Id, TaskId};
use crate::service::agents::Glimpse;
use crate::service::mail::reading::Shown;
use crate::service::request::{self, Job, explain};
use crate::sys::text;
use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

const PAGE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/style.css");
/// Later ones use what earlier ones define.
const SCRIPTS: [&str; 3] =
    [include_str!("assets/dom.js"), include_str!("assets/views.js"), include_str!("assets/app.js")];

/// Runs the service off the server's thread. An error is answered in words.
pub async fn serve<T: IntoResponse + Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Response {
    let error = match tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(answer) => return answer.into_response(),
        Err(error) => explain(&error),
    };
    let status = match error.kind {
        ErrorKind::Usage => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::Refused => StatusCode::CONFLICT,
        ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string()).into_response()
}

/// One document, since every request needs the token.
pub async fn page() -> impl IntoResponse {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src 'self'; \
         frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    );
    let page = PAGE.replace("{nonce}", &nonce).replace("{style}", STYLE).replace("{script}", &SCRIPTS.concat());
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(page))
}

#[derive(Deserialize)]
pub struct Known {
    #[serde(default)]
    after: u64,
}

pub async fn board(State(server): State<Server>, Query(Known { after }): Query<Known>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], server.feed.after(after).await)
}

/// A task or a message, whole.
pub async fn item(Path((team, id)): Path<(String, Id)>) -> Response {
    serve(move || {
        let mut shown: Shown = actions::caller(&team)?.ask(request::Query::Show { id })?;
        if let Shown::Task(task) = &mut shown {
            task.log = task.log.as_ref().map(|log| text::ending(log, usize::MAX));
        }
        Ok(Json(shown))
    })
    .await
}

pub async fn diff(Path((team, id)): Path<(String, TaskId)>) -> Response {
    serve(move || actions::caller(&team)?.ask::<String>(Job::Diff { id }).map(Json)).await
}

pub async fn screen(Path((team, name)): Path<(String, String)>) -> Response {
    serve(move || Ok(Json(actions::caller(&team)?.ask::<Glimpse>(Job::Look { name, lines: 0 })?.screen.text()))).await
}

pub async fn report(Path(team): Path<String>) -> Response {
    serve(move || {
        let caller = actions::caller(&team)?;
        let (markdown, mut html) =
            (report::markdown(&caller.ask(Job::Report)?, &report::team_option(&caller)), String::new());
        pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(&markdown));
        Ok(Json(serde_json::json!({"markdown": markdown, "html": ammonia::clean(&html)})))
    })
    .await
}

pub async fn act(Path(team): Path<String>, Json(action): Json<Action>) -> Response {
    serve(move || actions::perform(&team, action).map(Json)).await
}
