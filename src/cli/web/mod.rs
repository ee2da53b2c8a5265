//! `orca web`: the dashboard as one page, on loopback. [`guard`] decides who gets in.

mod feed;
mod frame;
mod guard;
mod routes;

use super::caller::person_only;
use super::output;
use crate::model::Error;
use crate::service::dialogs;
use anyhow::Result;
use axum::Router;
use axum::routing::{get, post};
use guard::Guard;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

const USUAL_PORT: u16 = 6722;

#[derive(Clone)]
struct Server {
    guard: Arc<Guard>,
    feed: feed::Feed,
}

fn listen(port: Option<u16>) -> Result<TcpListener> {
    let on = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    Ok(match (on(port.unwrap_or(USUAL_PORT)), port) {
        (Err(error), None) if error.kind() == ErrorKind::AddrInUse => on(0)?,
        (bound, _) => bound.map_err(|error| {
            Error::failed(format!("cannot listen on that port: {error}"), "give another with --port")
        })?,
    })
}

pub fn run(port: Option<u16>, hosts: Vec<String>) -> Result<()> {
    person_only("open the dashboard")?;
    let (listener, guard) = (listen(port)?, Arc::new(Guard::new(hosts)?));
    let _listening = dialogs::listen_from_afar()?;
    let server = Server { guard: guard.clone(), feed: feed::Feed::start() };
    let routes = Router::new()
        .route("/", get(routes::page))
        .route("/api/board", get(routes::board))
        .route("/api/{team}/item/{id}", get(routes::item))
        .route("/api/{team}/diff/{id}", get(routes::diff))
        .route("/api/{team}/screen/{agent}", get(routes::screen))
        .route("/api/{team}/report", get(routes::report))
        .route("/api/{team}/act", post(routes::act))
        .route("/api/{team}/frame/{id}", get(frame::address))
        .route("/frame/{team}/{id}", get(frame::show).post(frame::answer))
        .layer(axum::middleware::from_fn_with_state(guard.clone(), guard::admit))
        .with_state(server);

    guard.addresses(listener.local_addr()?.port()).try_for_each(output::say)?;
    output::note(match output::is_to_a_file() {
        true => "That address is now in a file. An agent that reads it can act as you; run this in a terminal instead.",
        false => "Whoever has that address can act as you, until Ctrl-C ends this.",
    });
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await?) })
}
