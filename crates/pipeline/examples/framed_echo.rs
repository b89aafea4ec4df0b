//! Echoes frames that have a 4-byte length: `cargo run --release --example framed_echo [ADDRESS]`.

use nio_loop::prelude::*;
use pipeline::prelude::*;

fn serve(address: &str) -> Result<(), BoxError> {
    let group = NioEventLoopGroup::new()?;
    let echo =
        || Pipeline::new(LengthField::new(Width::U32)).on_message(|cx, frame| cx.write(frame));
    let server = ServerBootstrap::new(&group).handler(echo).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:7009".into())) {
        eprintln!("framed_echo: {error}");
        std::process::exit(1);
    }
}
