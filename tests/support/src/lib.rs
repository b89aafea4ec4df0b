//! What the tests of every crate share. Every wait here has a deadline.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen at once.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// Longer than any test runs.
pub const HOUR: Duration = Duration::from_secs(3600);
/// One mebibyte.
pub const MIB: usize = 1024 * 1024;

/// Milliseconds.
pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Seconds.
pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Waits for a future, such as a promise.
#[track_caller]
pub fn done<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, deadline) =
        (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now() + DEADLINE);
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(deadline.saturating_duration_since(Instant::now()));
        assert!(Instant::now() < deadline, "the promise never completed");
    }
}

/// Waits for a promise that must succeed.
#[track_caller]
pub fn ok<T, E: std::fmt::Debug>(promise: impl Future<Output = Result<T, E>>) -> T {
    done(promise).unwrap()
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(ms(1));
    }
}

/// Waits until `counter` has stood still for 100 ms, and returns it. One that spins never does.
#[track_caller]
pub fn at_rest<T: PartialEq>(mut counter: impl FnMut() -> T) -> T {
    eventually(|| {
        let before = counter();
        thread::sleep(ms(100));
        counter() == before
    });
    counter()
}

/// Panics with `text`, without a report on standard error.
pub fn fail(text: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(text))
}

/// Lines that any thread can add to.
#[derive(Clone, Debug, Default)]
pub struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    /// Adds a line.
    pub fn log(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    /// A task that adds a line.
    pub fn task(&self, line: impl Into<String>) -> impl FnOnce() + Send + 'static {
        let (trace, line) = (self.clone(), line.into());
        move || trace.log(line)
    }

    /// Gives `task` a clone of this trace.
    pub fn with<R, F: FnOnce(Self) -> R>(&self, task: F) -> impl FnOnce() -> R + use<R, F> {
        let trace = self.clone();
        move || task(trace)
    }

    /// The lines so far.
    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Waits until `line` is there.
    #[track_caller]
    pub fn wait_for(&self, line: &str) {
        self.wait_for_nth(1, line);
    }

    /// Waits until `line` is there `count` times.
    #[track_caller]
    pub fn wait_for_nth(&self, count: usize, line: &str) {
        let deadline = Instant::now() + DEADLINE;
        while self.lines().iter().filter(|it| *it == line).count() < count {
            assert!(Instant::now() < deadline, "no {line:?} in {:#?}", self.lines());
            thread::sleep(ms(1));
        }
    }

    /// Checks the whole trace against lines that are separated by `;` or line breaks.
    #[track_caller]
    pub fn assert_is(&self, expected: &str) {
        let expected: Vec<_> =
            expected.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty()).collect();
        assert_eq!(self.lines(), expected);
    }
}

/// Holds an executor inside a task, until it is opened or dropped.
#[derive(Debug)]
pub struct Gate(mpsc::Sender<()>);

impl Gate {
    /// Gives `submit` the blocking task, and waits until that runs.
    pub fn close<E: std::fmt::Debug>(
        submit: impl FnOnce(Box<dyn FnOnce() + Send>) -> Result<(), E>,
    ) -> Self {
        let ((open, opened), (run, running)) = (mpsc::channel(), mpsc::channel());
        let task = move || {
            run.send(()).unwrap();
            let _ = opened.recv_timeout(DEADLINE);
        };
        submit(Box::new(task)).unwrap();
        running.recv_timeout(DEADLINE).unwrap();
        Self(open)
    }

    /// Lets the task return.
    pub fn open(self) {
        let _ = self.0.send(());
    }
}

/// A number that any thread can add to.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    /// Adds `amount`, and returns the sum.
    pub fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Ordering::SeqCst) + amount
    }

    /// The number.
    pub fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    /// A task that adds one.
    pub fn task(&self) -> impl FnMut() + Send + 'static {
        let counter = self.clone();
        move || _ = counter.add(1)
    }

    /// A value that adds one when it is dropped.
    pub fn on_drop(&self) -> impl Send + Sync + 'static {
        struct Dropped(Counter);
        impl Drop for Dropped {
            fn drop(&mut self) {
                self.0.add(1);
            }
        }
        Dropped(self.clone())
    }
}

/// Bytes with no short period, so that a lost or swapped piece shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for (index, chunk) in bytes.chunks_mut(4096).enumerate() {
        let stamp = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_le_bytes();
        let head = chunk.len().min(stamp.len());
        chunk[..head].copy_from_slice(&stamp[..head]);
        let mut filled = head;
        while filled < chunk.len() {
            let count = filled.min(chunk.len() - filled);
            chunk.copy_within(..count, filled);
            filled += count;
        }
    }
    bytes
}

/// A blocking client whose reads and writes have a deadline.
pub fn connect(address: impl ToSocketAddrs) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.set_write_timeout(Some(DEADLINE)).unwrap();
    stream
}

/// Reads exactly `len` bytes.
#[track_caller]
pub fn read(stream: &mut impl Read, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

/// Reads to the end of the stream.
#[track_caller]
pub fn read_all(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Reads until the stream is reset. A clean end is a failure.
#[track_caller]
pub fn read_to_reset(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    let end = stream.read_to_end(&mut bytes).map_err(|error| error.kind());
    assert_eq!(end, Err(std::io::ErrorKind::ConnectionReset));
    bytes
}

/// Checks that an echo server answers.
#[track_caller]
pub fn ping(stream: &mut (impl Read + Write)) {
    stream.write_all(b"ping").unwrap();
    assert_eq!(read(stream, 4), b"ping");
}

/// How far a long test should go: the number in the variable `name`, if that is set.
pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().expect("the variable is a whole number"))
}
