//! The `kv` example, and redis-server. `kv/` links to the example, so that it is packaged too.

mod commands;
mod resp;
mod store;

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::Outcome;
use super::servers::{ANY, netloop_serve};

pub(super) fn netloop() -> Outcome<()> {
    netloop_serve(commands::bootstrap(&nio_loop::NioEventLoop::new()?))
}

pub(super) fn redis() -> Outcome<()> {
    let mut redis = Command::new("redis-server");
    let address = std::net::TcpListener::bind(ANY)?.local_addr()?;
    println!("{address}");
    redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
    Err(redis.stdout(Stdio::null()).exec().into())
}
