//! Moves bytes from one socket to another through a pipe, so that they stay in the kernel.

use std::io::{self, PipeReader, PipeWriter, Read};

use channel::transport::Spliced;
use event_loop::LocalLoop;
use nix::sys::signal::{SigSet, Signal};
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size};
use socket2::Socket;

const CAPACITY: usize = 1024 * 1024;

/// One for each loop. It is always left empty, so every relay can share it.
struct Conduit(Option<(PipeReader, PipeWriter)>);

impl Conduit {
    fn open() -> Self {
        // `splice` has no flag against `SIGPIPE`.
        let masked = SigSet::from(Signal::SIGPIPE).thread_block();
        // Without a pipe, or with a small one, relays still work.
        Self(
            masked
                .ok()
                .and(io::pipe().ok())
                .inspect(|(pipe, _)| _ = fcntl_setpipe_size(pipe, CAPACITY)),
        )
    }
}

pub(crate) fn splice(
    event_loop: &LocalLoop,
    from: &Socket,
    to: &Socket,
) -> io::Result<Option<Spliced>> {
    let conduit = event_loop.storage(Conduit::open);
    let Some((reader, writer)) = &conduit.0 else { return Ok(None) };
    let read = match rustix::pipe::splice(from, None, writer, None, CAPACITY, SpliceFlags::NONBLOCK)
    {
        // An ordinary read can tell the end of input from urgent data, which may also look like it.
        Ok(0) | Err(Errno::INTR | Errno::INVAL | Errno::NOSYS) => return Ok(None),
        read => read?,
    };
    // If this fails, the ordinary write that follows fails too, on the channel that it concerns.
    let (sent, may_hide_reset) =
        match rustix::pipe::splice(reader, None, to, None, read, SpliceFlags::NONBLOCK) {
            // The kernel sends in pieces, and drops the error of any but the first.
            Ok(sent) => (sent, sent < read),
            Err(error) => (0, ![Errno::AGAIN, Errno::PIPE].contains(&error)),
        };
    let mut unsent = vec![0; read - sent];
    { reader }.read_exact(&mut unsent)?;
    Ok(Some(Spliced { sent, unsent, may_hide_reset }))
}
