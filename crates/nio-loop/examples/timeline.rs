//! Prints what a real loop does, from its own `tracing` events: `cargo run --example timeline`.

use std::fmt::{self, Write as _};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use nio_loop::prelude::*;
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::layer::{self, Layer};
use tracing_subscriber::prelude::*;

/// An event's message, its phase, and what it means.
const NOTES: [(&str, &str, &str); 12] = [
    ("started", "start", "the first task has started the thread"),
    ("wake-up", "wake-up", "another thread found the loop asleep, and signals it"),
    ("sleeping", "select", "no task waits, so the select may block"),
    ("selected", "select", "a wake-up and the timerfd are events too"),
    ("processed I/O", "I/O", "each ready channel has had its turn"),
    ("channel active", "I/O", "an accepted connection has joined the loop"),
    ("timers came due", "timers", "they join the task queue"),
    ("ran tasks", "tasks", "for a time in proportion to the I/O"),
    ("ran tail tasks", "tail", "after the ordinary ones"),
    ("shutting down", "shutdown", "tasks are still taken"),
    ("shutdown pass", "shutdown", "the loop ends once it is quiet and has no channel"),
    ("terminated", "shutdown", "the last tasks have run"),
];

struct Timeline(Instant);

impl<S: Subscriber> Layer<S> for Timeline {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            "executor" | "grace" | "peer" => {}
            name => _ = write!(text, " {name}={value:?}"),
        });
        if let Some((_, phase, note)) = NOTES.iter().find(|(message, ..)| text.starts_with(message))
        {
            println!("{:>7} µs  {phase:<9} {text:<46} # {note}", self.0.elapsed().as_micros());
        }
    }
}

/// Lets the loop fall asleep, so that the next scene shows it waking.
fn scene(title: &str) {
    thread::sleep(Duration::from_millis(20));
    println!("\n{title}");
}

fn main() -> Result<(), BoxError> {
    tracing_subscriber::registry().with(Timeline(Instant::now())).init();
    let event_loop = NioEventLoop::new()?;

    scene("A server starts listening");
    let server = ServerBootstrap::new(&event_loop)
        .on_read(|cx, bytes| cx.write(bytes))
        .bind("127.0.0.1:0")?;

    scene("Another thread submits a task, which adds a tail task");
    event_loop.execute(|| {
        let here = LocalLoop::current().expect("this runs on the loop");
        here.event_loop().execute_after_iteration(|| ()).expect("the loop is running");
    })?;

    scene("A timer is set for 5 ms");
    event_loop.schedule(Duration::from_millis(5), || ()).wait()?;

    scene("A client connects");
    let mut client = TcpStream::connect(server.local_addr())?;

    scene("It sends four bytes, and gets them back");
    client.write_all(b"ping")?;
    client.read_exact(&mut [0; 4])?;

    scene("The loop is shut down, and waits for the client to close too");
    let termination = event_loop.shutdown_with(Grace::NO_QUIET_PERIOD);
    client.read_to_end(&mut Vec::new())?;
    drop(client);
    Ok(termination.wait()?)
}
