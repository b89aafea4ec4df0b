//! The echo server with a thread for each connection: `cargo run --release --example oio_echo [ADDRESS]`.

use oio_loop::prelude::*;

fn serve(address: &str) -> Result<(), BoxError> {
    let group = ThreadPerChannelEventLoopGroup::new();
    let server = ServerBootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes)).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:7007".into())) {
        eprintln!("oio_echo: {error}");
        std::process::exit(1);
    }
}
