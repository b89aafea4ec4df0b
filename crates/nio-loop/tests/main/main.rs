//! The selector loop, on loopback.

mod connecting;
mod fairness;
#[cfg(unix)]
mod nio_tasks;
mod relays;
mod selector;
mod sockets;
mod tasks;
mod udp;

use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use test_support::Gate;

const ANY: &str = "127.0.0.1:0";

fn echo(group: &impl Transport) -> Server {
    ServerBootstrap::new(group).on_read(|cx, bytes| cx.write(bytes)).bind(ANY).unwrap()
}

fn close_gate(event_loop: &NioEventLoop) -> Gate {
    Gate::close(|task| event_loop.execute(task))
}
