//! A line client with reconnects, heartbeats and time-outs:
//! `cargo run --example resilient_client [ADDRESS]`.
//!
//! Each line of standard input goes out as `NUMBER TEXT`, and its reply starts with the same
//! number. Number 0 is a heartbeat. The `echo` example will do as the server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nio_loop::prelude::*;
use pipeline::prelude::*;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(8);

struct Client {
    event_loop: NioEventLoop,
    address: Address,
    channel: Mutex<Option<Channel>>,
    backoff: Mutex<Duration>,
}

impl Client {
    /// Promises the end of this attempt. Whatever ends it, or its connection, brings the next.
    fn connect(self: Arc<Self>) -> ChannelPromise {
        let (for_handler, connected) = (self.clone(), self.clone());
        let bootstrap =
            Bootstrap::new(&self.event_loop).connect_timeout(TIMEOUT).handler(move || {
                let connection =
                    Connection { client: for_handler.clone(), last: 0, pending: BTreeMap::new() };
                Pipeline::new(Lines::new())
                    .stage(Utf8)
                    .idle_timeout(Idle::Reader, HEARTBEAT)
                    .handler(connection)
            });
        let attempt = bootstrap.connect(&self.address).map(move |channel| {
            *connected.channel.lock().unwrap() = Some(channel.unowned());
            eprintln!("connected");
            channel.closed()
        });
        attempt.clone().and_then(|closed| closed).on_complete(|end| self.retry(end));
        attempt.map(drop)
    }

    fn retry(self: Arc<Self>, end: Result<(), ChannelError>) {
        if !self.event_loop.is_shutting_down() {
            let (mut backoff, client) = (self.backoff.lock().unwrap(), self.clone());
            eprintln!("{}; next attempt in {backoff:?}", end.err().unwrap_or(ChannelError::Closed));
            self.event_loop.schedule(*backoff, || client.connect());
            *backoff = MAX_BACKOFF.min(*backoff * 2);
        }
    }

    fn request(&self, text: String) -> ChannelPromise<String> {
        let Some(channel) = self.channel.lock().unwrap().clone() else {
            return Promise::failed(ChannelError::other("not connected"));
        };
        let sent = channel.with_handler(move |it: &mut Connection, cx| it.send(cx, &text));
        self.event_loop.timeout(TIMEOUT, sent.and_then(|reply| reply))
    }
}

struct Connection {
    client: Arc<Client>,
    last: u64,
    pending: BTreeMap<u64, Completer<String, ChannelError>>,
}

impl Connection {
    fn send(&mut self, cx: &mut MessageContext<Text>, text: &str) -> ChannelPromise<String> {
        // A time-out cancels its request, and the oldest time out first.
        while let Some(oldest) = self.pending.first_entry().filter(|it| it.get().is_cancelled()) {
            oldest.remove();
        }
        let (completer, reply) = Promise::pending();
        self.last += 1;
        self.pending.insert(self.last, completer);
        cx.write(&format!("{} {text}", self.last));
        reply
    }
}

impl MessageHandler<Text> for Connection {
    fn on_message(&mut self, cx: &mut MessageContext<Text>, line: &str) {
        let Some((Ok(number), text)) =
            line.split_once(' ').map(|(number, text)| (number.parse(), text))
        else {
            return cx.fail("a reply has no number");
        };
        // Only a reply shows that it works: the kernel accepts connections for a stopped server too.
        *self.client.backoff.lock().unwrap() = MIN_BACKOFF;
        if let Some(request) = self.pending.remove(&number) {
            request.succeed(text.into());
        }
    }

    fn on_idle(&mut self, cx: &mut MessageContext<Text>, event: IdleEvent) {
        if event.first { cx.write("0 ping") } else { cx.abort_with("no answer to a heartbeat") }
    }

    fn on_inactive(&mut self, _: &mut MessageContext<Text>, reason: &CloseReason) {
        self.pending
            .values()
            .for_each(|request| _ = request.fail(ChannelError::other(reason.clone())));
    }
}

fn run(address: &str) -> Result<(), BoxError> {
    let (event_loop, address) = (NioEventLoop::new()?, address.parse()?);
    let client =
        Arc::new(Client { event_loop, address, channel: None.into(), backoff: MIN_BACKOFF.into() });
    // Piped input would otherwise fail before the first attempt had ended.
    let _ = client.clone().connect().wait();

    let (replies, in_order) = mpsc::sync_channel::<ChannelPromise<String>>(1024);
    let printer = std::thread::spawn(move || {
        for reply in in_order {
            println!("{}", reply.wait().unwrap_or_else(|error| format!("error: {error}")));
        }
    });
    let input =
        std::io::stdin().lines().try_for_each(|line| Ok(replies.send(client.request(line?))?));
    drop(replies);
    printer.join().expect("standard output is open");
    client.event_loop.shutdown_with(Grace::NO_QUIET_PERIOD).wait()?;
    input
}

fn main() {
    if let Err(error) = run(&std::env::args().nth(1).unwrap_or("127.0.0.1:7007".into())) {
        eprintln!("resilient_client: {error}");
        std::process::exit(1);
    }
}
