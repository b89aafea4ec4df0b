//! A key-value store that Redis clients can talk to: `cargo run --release --example kv [ADDRESS]`.
//!
//! It has one loop, so all clients share one key space, with no lock.

mod commands;
mod resp;
mod store;

use nio_loop::prelude::*;

fn serve(address: &str) -> Result<(), BoxError> {
    let event_loop = NioEventLoop::new()?;
    let server = commands::bootstrap(&event_loop).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:6379".into())) {
        eprintln!("kv: {error}");
        std::process::exit(1);
    }
}
