//! An agent's HTML. It is cut down to what can only be looked at and filled in, and then shown in a sandbox
//! that would stop the rest as well.

use super::Server;
use super::routes::serve;
use crate::cli::actions::{self, Action};
use crate::model::{Error, Id, check_html};
use crate::service::home::Home;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use axum::{Form, Json};

const POLICY: &str = "sandbox allow-forms; default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                      form-action 'self'; frame-ancestors 'self'; base-uri 'none'";
const DOCUMENT: &str = include_str!("assets/frame.html");

/// Beside ammonia's own, which are those of text, lists and tables.
const TAGS: &str = "form input button select option optgroup textarea label fieldset legend output progress meter style section \
    main svg g path rect circle ellipse line polyline polygon text tspan title defs marker linearGradient radialGradient stop";
const ATTRIBUTES: &str = "style class id role aria-label for name value type checked selected multiple disabled readonly required placeholder \
    label rows cols min max step size maxlength open width height viewBox d x y x1 y1 x2 y2 cx cy r rx ry dx dy points fill \
    stroke stroke-width stroke-dasharray stroke-linecap opacity transform text-anchor dominant-baseline font-size font-family \
    font-weight offset stop-color marker-end marker-start markerWidth markerHeight refX refY orient";

/// No link, no address but a picture's own data, and each form posts to the frame's address.
fn clean(fragment: &str) -> String {
    ammonia::Builder::default()
        .rm_clean_content_tags(["style"])
        .add_tags(TAGS.split_whitespace())
        .add_generic_attributes(ATTRIBUTES.split_whitespace())
        .rm_tag_attributes("a", ["href"])
        .url_schemes(["data"].into())
        .url_relative(ammonia::UrlRelative::Deny)
        .set_tag_attribute_value("form", "method", "post")
        .clean(fragment)
        .to_string()
}

fn document(body: &str) -> impl IntoResponse + use<> {
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(DOCUMENT.replace("{body}", body)))
}

pub async fn address(State(server): State<Server>, Path((team, id)): Path<(String, Id)>) -> Response {
    serve(move || {
        let name = Home::named(&team)?.name;
        let path = ammonia::Url::parse("http://localhost")?.join(&format!("/frame/{name}/{id}"))?.path().to_owned();
        Ok(Json(format!("{path}?token={}", server.guard.token_for(&path))))
    })
    .await
}

pub async fn show(Path((team, id)): Path<(String, Id)>) -> Response {
    serve(move || {
        let html = actions::caller(&team)?.team()?.store.message(id.as_message())?.html;
        let html =
            html.ok_or_else(|| Error::not_found(format!("#{id} has no HTML"), format!("run `orca show {id}`")))?;
        check_html(&html)?;
        Ok(document(&clean(&html)))
    })
    .await
}

/// A line for each field that the browser sends.
fn words(fields: &[(String, String)]) -> String {
    let lines: Vec<String> =
        fields.iter().map(|(name, value)| format!("{name}: {}", value.replace("\r\n", "\n"))).collect();
    if lines.is_empty() { "(the form was sent with nothing chosen)".into() } else { lines.join("\n") }
}

pub async fn answer(Path((team, id)): Path<(String, Id)>, Form(fields): Form<Vec<(String, String)>>) -> Response {
    serve(move || actions::perform(&team, Action::Reply { id, text: words(&fields) }).map(|_| document("<p>Sent.</p>")))
        .await
}

#[cfg(test)]
mod tests {
    use super::clean;

    #[test]
    fn nothing_that_runs_or_fetches_is_left() {
        let fragment = r#"<script>out()</script><link rel=dns-prefetch href=//out><meta http-equiv=refresh content="0;url=//out">
            <base href=//out><iframe src=//out></iframe><a href="http://out" ping=//out>a</a><img src=http://out srcset=//out onerror=out()>
            <img src=out><form action=//out method=get><button formaction=//out>b</button><input type=image src=//out></form>
            <svg><image href=//out /><a href=//out><text>c</text></a></svg><object data=//out></object><video src=//out></video>"#;
        assert!(!clean(fragment).contains("out"), "{}", clean(fragment));
    }

    #[test]
    fn forms_drawings_and_styles_are_kept() {
        let kept = r#"<style>b > i { color: red }</style><svg viewBox="0 0 9 9"><circle r="4"></circle></svg><img src="data:image/png;base64,AA">"#;
        assert_eq!(clean(kept), kept);
        assert_eq!(
            clean("<form><input name=a type=radio value=1>"),
            r#"<form method="post"><input name="a" type="radio" value="1"></form>"#
        );
    }
}
