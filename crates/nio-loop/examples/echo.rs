//! A TCP echo server: `cargo run --release --example echo [ADDRESS]`.

use nio_loop::prelude::*;

fn serve(address: &str) -> Result<(), BoxError> {
    let group = NioEventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes)).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:7007".into())) {
        eprintln!("echo: {error}");
        std::process::exit(1);
    }
}
