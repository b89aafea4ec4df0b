//! hyper on these loops, with HTTP/1.1 and cleartext HTTP/2 on one port:
//! `cargo run --release --example http [ADDRESS]`.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;

use async_bridge::HyperRuntime;
use async_bridge::futures_lite::FutureExt;
use async_bridge::prelude::*;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::server::conn::auto;
use nio_loop::prelude::*;

async fn respond(request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
    match request.uri().path() {
        "/" => Response::builder().body("Hello from netloop\n".into()),
        "/slow" => {
            sleep(Duration::from_millis(300)).await;
            Response::builder().body("Sorry for the wait\n".into())
        }
        _ => Response::builder().status(StatusCode::NOT_FOUND).body("Not found\n".into()),
    }
}

async fn connection(stream: ChannelStream) -> Result<(), BoxError> {
    let mut http = auto::Builder::new(HyperRuntime);
    http.http1().timer(HyperRuntime).half_close(true);
    http.http2().timer(HyperRuntime);

    let shutdown = stream.shutting_down();
    let mut connection = pin!(http.serve_connection(stream, service_fn(respond)));
    let finished = async { Some(connection.as_mut().await) };
    if let Some(outcome) = finished.or(async { shutdown.await.ok().and(None) }).await {
        return outcome;
    }
    // hyper tells the client to send no more requests, and answers those that it has.
    connection.as_mut().graceful_shutdown();
    connection.await.or_else(|error| match error.downcast_ref::<io::Error>() {
        // The client had not begun its first request.
        Some(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
        _ => Err(error),
    })
}

fn serve(address: &str) -> Result<(), BoxError> {
    let group = NioEventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group).serve(connection).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into())) {
        eprintln!("http: {error}");
        std::process::exit(1);
    }
}
