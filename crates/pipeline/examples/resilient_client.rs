//! A line client that reconnects: `cargo run --example resilient_client [ADDRESS]`.
//!
//! Each line of standard input goes out as `NUMBER TEXT`, and its reply starts with the same
//! number. Number 0 is a heartbeat. The `echo` example will do as the server.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nio_loop::prelude::*;
use pipeline::prelude::*;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum RequestError {
    // A request that reaches no handler is dropped, which fails its promise with a `Failure`.
    #[error("not connected")]
    NotConnected(#[from] Failure),
    #[error("no reply within {TIMEOUT:?}")]
    TimedOut,
    #[error("connection lost: {0}")]
    CutOff(CloseReason),
}

type Reply = Completer<String, RequestError>;

struct Client {
    event_loop: NioEventLoop,
    address: Address,
    channel: Mutex<Option<Channel>>,
    backoff: Mutex<Duration>,
}

impl Client {
    fn connect(self: Arc<Self>) -> ChannelPromise {
        let (client, connected) = (self.clone(), self.clone());
        let attempt = Bootstrap::new(&self.event_loop)
            .connect_timeout(MAX_BACKOFF)
            .handler(move || {
                let connection =
                    Connection { client: client.clone(), last: 0, pending: HashMap::new() };
                Pipeline::new(Lines::new())
                    .stage(Utf8)
                    .idle_timeout(Idle::Reader, HEARTBEAT)
                    .handler(connection)
            })
            .connect(&self.address)
            // Not in `on_active`, which can run after a waiter on this promise has woken.
            .map(move |channel| {
                eprintln!("connected");
                *connected.channel.lock().unwrap() = Some(channel.unowned());
            });
        attempt.add_listener(move |outcome| {
            if let Err(error) = outcome {
                self.retry(&error);
            }
        });
        attempt
    }

    fn retry(self: Arc<Self>, why: &dyn std::fmt::Display) {
        if self.event_loop.is_shutting_down() {
            return;
        }
        let mut backoff = self.backoff.lock().unwrap();
        eprintln!("{why}; next attempt in {backoff:?}");
        let client = self.clone();
        self.event_loop.schedule(*backoff, move || client.connect());
        *backoff = MAX_BACKOFF.min(*backoff * 2);
    }

    fn request(&self, text: String) -> Promise<String, RequestError> {
        let (reply, promise) = Promise::pending();
        if let Some(channel) = &*self.channel.lock().unwrap() {
            channel.fire_event((text, reply));
        }
        promise
    }
}

struct Connection {
    client: Arc<Client>,
    last: u64,
    pending: HashMap<u64, (Reply, ChannelTimer)>,
}

impl MessageHandler<Text> for Connection {
    fn on_event(&mut self, cx: &mut MessageContext<Text>, event: Box<dyn Any + Send>) {
        let (text, reply) = *event.downcast::<(String, Reply)>().expect("only requests are fired");
        self.last += 1;
        cx.write(&format!("{} {text}", self.last));
        self.pending.insert(self.last, (reply, cx.schedule(TIMEOUT)));
    }

    fn on_message(&mut self, cx: &mut MessageContext<Text>, line: &str) {
        let Some((Ok(number), text)) =
            line.split_once(' ').map(|(number, text)| (number.parse(), text))
        else {
            return cx.fail("a reply has no number");
        };
        // Only a reply shows that it works: the kernel accepts connections for a stopped server too.
        *self.client.backoff.lock().unwrap() = MIN_BACKOFF;
        if let Some((reply, timer)) = self.pending.remove(&number) {
            cx.cancel_timer(timer);
            reply.succeed(text.to_owned());
        }
    }

    fn on_timer(&mut self, _: &mut MessageContext<Text>, timer: ChannelTimer) {
        for (_, (reply, _)) in self.pending.extract_if(|_, (_, due)| *due == timer) {
            reply.fail(RequestError::TimedOut);
        }
    }

    fn on_idle(&mut self, cx: &mut MessageContext<Text>, event: IdleEvent) {
        if event.first {
            cx.write("0 ping");
        } else {
            // `fail` would wait for the silent peer to close its side.
            cx.channel().abort_with("no answer to a heartbeat");
        }
    }

    fn on_inactive(&mut self, _: &mut MessageContext<Text>, reason: &CloseReason) {
        for (_, (reply, _)) in self.pending.drain() {
            reply.fail(RequestError::CutOff(reason.clone()));
        }
        self.client.clone().retry(reason);
    }
}

fn main() -> Result<(), BoxError> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7007".into()).parse()?;
    let event_loop = NioEventLoop::new()?;
    let client =
        Arc::new(Client { event_loop, address, channel: None.into(), backoff: MIN_BACKOFF.into() });
    // Piped input would otherwise fail before the first attempt had ended.
    let _ = client.clone().connect().wait();

    let (replies, in_order) = mpsc::sync_channel::<Promise<_, _>>(1024);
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
