//! Sends each line to all the other members: `cargo run --release --example chat [ADDRESS]`.
//!
//! The members may be on any loops. One who stops reading is disconnected.

use nio_loop::prelude::*;
use pipeline::prelude::*;

struct Member(ChannelGroup<Lines>);

impl MessageHandler<Frame> for Member {
    fn on_active(&mut self, cx: &mut MessageContext<'_, '_, Frame>) {
        self.0.add(&cx.channel());
    }

    fn on_message(&mut self, cx: &mut MessageContext<'_, '_, Frame>, line: &[u8]) {
        if let Err(error) = self.0.broadcast_if(line, |member| member != cx.id()) {
            cx.fail(error);
        }
    }
}

fn serve(address: &str) -> Result<(), BoxError> {
    let (group, room) = (NioEventLoopGroup::new()?, ChannelGroup::new(Lines::new()));
    let member = move || Pipeline::new(Lines::new()).handler(Member(room.clone()));
    // What a member is sent is no reply, so being behind on it need not silence them.
    let server = ServerBootstrap::new(&group).back_pressure(false).handler(member).bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    if let Err(error) = serve(&std::env::args().nth(1).unwrap_or("127.0.0.1:7010".into())) {
        eprintln!("chat: {error}");
        std::process::exit(1);
    }
}
