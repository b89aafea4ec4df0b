//! A TCP proxy: `cargo run --release --example proxy [ADDRESS [BACKEND]]`.

use nio_loop::prelude::*;

fn serve(address: &str, backend: &str) -> Result<(), BoxError> {
    let (group, backend) = (NioEventLoopGroup::new()?, backend.parse::<Address>()?);
    let server =
        ServerBootstrap::new(&group).on_active(move |cx| cx.relay_to(&backend)).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    let argument = |index, default: &str| std::env::args().nth(index).unwrap_or(default.into());
    if let Err(error) = serve(&argument(1, "127.0.0.1:7008"), &argument(2, "127.0.0.1:7007")) {
        eprintln!("proxy: {error}");
        std::process::exit(1);
    }
}
