//! hyper on these loops, with HTTP/1.1 and cleartext HTTP/2 on one port:
//! `cargo run --release --example http [ADDRESS]`.

use async_bridge::HyperRuntime;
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
        _ => Response::builder().status(StatusCode::NOT_FOUND).body("Not found\n".into()),
    }
}

async fn connection(stream: ChannelStream) -> Result<(), BoxError> {
    let mut http = auto::Builder::new(HyperRuntime);
    http.http1().timer(HyperRuntime).half_close(true);
    http.http2().timer(HyperRuntime);
    http.serve_connection(stream, service_fn(respond)).await
}

fn serve(address: &str) -> Result<(), Box<dyn std::error::Error>> {
    let group = NioEventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group).serve(connection).bind(address)?;

    let listener = server.clone();
    ctrlc::set_handler(move || drop(listener.close()))?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()?;
    Ok(group.shutdown_with(Grace::NO_QUIET_PERIOD).wait()?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into())) {
        eprintln!("http: {error}");
        std::process::exit(1);
    }
}
