//! Asks Linux how much of a socket's output the peer has yet to acknowledge.
//!
//! This is `unsafe` because no safe wrapper has `SIOCOUTQ`. Without it a slow reader looks like a
//! stalled one, since it can take megabytes between two writable events, and a close would cut it
//! off.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

pub(crate) fn unacknowledged(socket: &socket2::Socket) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open while `socket` is borrowed, and this request, which is
    // `SIOCOUTQ` under its older name, writes one `c_int` and nothing else.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    // A failure leaves it at zero: nothing is known to be outstanding.
    let bytes = bytes.try_into().unwrap_or(0);
    // A Unix socket counts what the peer already has and has not read, which is safe.
    if bytes > 0 && socket.domain().is_ok_and(|it| it == socket2::Domain::UNIX) { 0 } else { bytes }
}
