//! The client's end, for a test thread to drive on any transport.

use std::sync::{Arc, Mutex};

use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use test_support::{eventually, ok};

pub(crate) struct Peer {
    pub(crate) channel: Channel,
    received: Arc<Mutex<(Vec<u8>, bool)>>,
}

struct Collect(Arc<Mutex<(Vec<u8>, bool)>>);

impl ChannelHandler for Collect {
    fn on_read(&mut self, _: &mut Context<'_>, bytes: &[u8]) {
        self.0.lock().unwrap().0.extend_from_slice(bytes);
    }

    fn on_input_closed(&mut self, cx: &mut Context<'_>, _: &[u8]) {
        self.0.lock().unwrap().1 = true;
        cx.close();
    }
}

impl Peer {
    /// A peer that reads nothing until it is asked for what it has received.
    pub(crate) fn connect(group: &impl Transport, server: &Server) -> Self {
        let received = Arc::new(Mutex::default());
        let shared = received.clone();
        let bootstrap =
            Bootstrap::new(group).start_paused().handler(move || Collect(shared.clone()));
        Self { channel: ok(bootstrap.connect(server.local_addr())), received }
    }

    pub(crate) fn send(&self, bytes: impl AsRef<[u8]>) {
        self.channel.write(bytes).unwrap();
    }

    pub(crate) fn receive(&self, len: usize) -> Vec<u8> {
        self.channel.execute(|cx| cx.resume());
        eventually(|| self.received.lock().unwrap().0.len() >= len);
        self.received.lock().unwrap().0.drain(..len).collect()
    }

    pub(crate) fn receive_all(&self) -> Vec<u8> {
        self.channel.execute(|cx| cx.resume());
        eventually(|| self.received.lock().unwrap().1);
        std::mem::take(&mut self.received.lock().unwrap().0)
    }

    pub(crate) fn ping(&self) {
        self.send("ping");
        assert_eq!(self.receive(4), b"ping");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.channel.abort();
    }
}
