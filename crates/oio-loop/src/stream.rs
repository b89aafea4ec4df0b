//! A channel over a reader and a writer that can only block.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use channel::Address;
use channel::transport::{Endpoint, Pipe, Socket, Source};
use event_loop::{LocalLoop, RegisterError};
use executor_core::guard;
use single_thread::Parker;

const CHUNK: usize = 64 * 1024;
const SMALLEST_PIECE: usize = 256;
const QUICK_WRITE: Duration = Duration::from_millis(20);

/// Makes a channel's socket of any blocking reader and writer: a child's pipes, a serial port,
/// standard input and output. Give it to
/// [`Bootstrap::adopt_stream`](channel::Bootstrap::adopt_stream).
///
/// Each gets a thread to block on, so neither holds up the loop. Ending the output drops the
/// writer. Nothing can interrupt a read, so the reader and its thread outlive a closed channel
/// until the read returns.
///
/// ```
/// use oio_loop::prelude::*;
///
/// let group = ThreadPerChannelEventLoopGroup::new();
/// let (mut output, writer) = std::io::pipe()?;
/// let stream = BlockingStream::new(&b"quiet"[..], writer)?;
/// let shout = Bootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes.to_ascii_uppercase()));
/// shout.adopt_stream(stream).wait()?.closed().wait()?;
/// assert_eq!(std::io::read_to_string(&mut output)?, "QUIET");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "OioByteStreamChannel")]
pub struct BlockingStream {
    input: Pipe,
    output: Pipe,
    progress: Arc<Mutex<Progress>>,
}

/// How the writer is getting on, so that a close can wait for it.
#[derive(Default)]
struct Progress {
    unwritten: usize,
    error: Option<io::Error>,
    channel: Option<Waker>,
}

impl BlockingStream {
    /// Starts the two threads. The writer is flushed after each write.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started.
    pub fn new(
        reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
    ) -> io::Result<Self> {
        let pair = || Pipe::pair(Address::Local("stream".into()), CHUNK);
        let ((input, to_channel), (output, from_channel)) = (pair(), pair());
        let progress = Arc::new(Mutex::new(Progress::default()));
        let shared = progress.clone();
        // The writer first: it ends when `output` is dropped, should the reader fail to start.
        thread::Builder::new()
            .name("oio-writer".into())
            .spawn(move || pump_out(from_channel, writer, &shared))?;
        thread::Builder::new().name("oio-reader".into()).spawn(|| pump_in(reader, to_channel))?;
        Ok(Self { input, output, progress })
    }
}

impl Source for BlockingStream {
    fn attach(&mut self, _: &LocalLoop, endpoint: Rc<dyn Endpoint>) -> Result<(), RegisterError> {
        lock(&self.progress).channel = Some(endpoint.waker());
        self.input.set_waker(endpoint.waker());
        self.output.set_waker(endpoint.waker());
        Ok(())
    }

    fn detach(&mut self, event_loop: &LocalLoop) {
        lock(&self.progress).channel = None;
        self.input.detach(event_loop);
        self.output.detach(event_loop);
    }
}

impl Socket for BlockingStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.input.read(buffer) {
            Err(blocked) if blocked.kind() == ErrorKind::WouldBlock => {
                Err(self.take_error().unwrap_or(blocked))
            }
            read => read,
        }
    }

    fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut progress = lock(&self.progress);
        progress.error.take().map_or(Ok(()), Err)?;
        self.output.write(slices).inspect(|count| progress.unwritten += count)
    }

    fn shutdown_output(&mut self) -> io::Result<()> {
        self.output.shutdown_output()
    }

    fn unacknowledged(&self) -> usize {
        lock(&self.progress).unwritten
    }

    fn take_error(&self) -> Option<io::Error> {
        lock(&self.progress).error.take()
    }
}

impl fmt::Debug for BlockingStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingStream").finish_non_exhaustive()
    }
}

fn pump_in(mut reader: impl Read, pipe: Pipe) {
    let mut pipe = Blocking::new(pipe);
    if let Err(error) = guarded(|| io::copy(&mut reader, &mut pipe).map(drop)) {
        pipe.0.fail(error);
    }
}

fn pump_out(pipe: Pipe, mut writer: impl Write, progress: &Mutex<Progress>) {
    let (mut pipe, mut buffer, mut piece) = (Blocking::new(pipe), vec![0; CHUNK], SMALLEST_PIECE);
    while let Ok(count @ 1..) = pipe.retry(|pipe| pipe.read(&mut buffer[..piece])) {
        let started = Instant::now();
        let written = guarded(|| writer.write_all(&buffer[..count]).and_then(|()| writer.flush()));
        // Progress shows only between writes, so a slow device gets small ones or it would look
        // stalled.
        piece = if started.elapsed() < QUICK_WRITE {
            piece.max(2 * count).min(CHUNK)
        } else {
            SMALLEST_PIECE
        };

        let mut progress = lock(progress);
        progress.unwritten -= if written.is_ok() { count } else { 0 };
        progress.error = written.err();
        let has_failed = progress.error.is_some();
        let channel = progress.channel.clone().filter(|_| has_failed || progress.unwritten == 0);
        drop(progress);
        channel.into_iter().for_each(Waker::wake);
        if has_failed {
            return;
        }
    }
}

fn guarded(io: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    guard("a blocking stream", io).map_err(io::Error::other)?
}

/// A pump's end of a pipe, which waits where a channel's would not.
struct Blocking(Pipe, Parker);

impl Blocking {
    fn new(pipe: Pipe) -> Self {
        let parker = Parker::new();
        pipe.set_waker(parker.waker());
        Self(pipe, parker)
    }

    fn retry(
        &mut self,
        mut attempt: impl FnMut(&mut Pipe) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.1.park(None),
                settled => return settled,
            }
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|pipe| pipe.write(&[IoSlice::new(bytes)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().expect("no user code runs under this lock")
}
