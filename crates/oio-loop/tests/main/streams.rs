use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use oio_loop::prelude::*;
use test_support::{MIB, done, ms, ok, pattern, read, read_all};

#[cfg(unix)]
#[test]
fn a_childs_pipes_are_a_channel() {
    use std::process::{Command, Stdio};
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let stream =
        BlockingStream::new(cat.stdout.take().unwrap(), cat.stdin.take().unwrap()).unwrap();
    let (group, received) =
        (ThreadPerChannelEventLoopGroup::new(), Arc::new(Mutex::new(Vec::new())));
    let sink = received.clone();
    let bootstrap = Bootstrap::new(&group)
        .on_read(move |_, bytes| sink.lock().unwrap().extend_from_slice(bytes));
    let channel = ok(bootstrap.adopt_stream(stream));
    channel.write(pattern(8 * MIB)).unwrap();
    channel.shutdown_output();
    ok(channel.closed());
    assert!(*received.lock().unwrap() == pattern(8 * MIB) && cat.wait().unwrap().success());
}

#[test]
fn a_close_waits_for_the_writer_but_not_for_a_reader_that_is_blocked() {
    let ((reader, _silent), (mut output, writer)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let bootstrap = Bootstrap::new(&ThreadPerChannelEventLoopGroup::new()).close_linger(ms(0));
    let channel = ok(bootstrap.adopt_stream(BlockingStream::new(reader, writer).unwrap()));
    channel.write(pattern(100_000)).unwrap();
    let closed = channel.close();
    let mut received = read(&mut output, 10);
    assert_eq!(closed.wait_timeout(ms(50)), Ok(false));
    received.extend(read_all(&mut output));
    assert!(received == pattern(100_000));
    ok(closed);
}

#[test]
fn a_slow_device_gets_small_writes_so_that_its_progress_shows() {
    struct Slow(Arc<Mutex<Vec<usize>>>);
    impl Write for Slow {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            std::thread::sleep(ms(25));
            self.0.lock().unwrap().push(bytes.len());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let writes = Arc::new(Mutex::default());
    let bootstrap = Bootstrap::new(&ThreadPerChannelEventLoopGroup::new()).start_paused();
    let channel = ok(bootstrap
        .adopt_stream(BlockingStream::new(io::empty(), Slow(Arc::clone(&writes))).unwrap()));
    channel.write([0; 1024]).unwrap();
    ok(channel.close());
    assert_eq!(*writes.lock().unwrap(), [256; 4]);
}

#[test]
fn an_error_from_either_side_is_the_reason() {
    struct Broken(&'static str);
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other(self.0))
        }
    }
    impl Write for Broken {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::Error::other(self.0))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let echo =
        Bootstrap::new(&ThreadPerChannelEventLoopGroup::new()).on_read(|cx, bytes| cx.write(bytes));
    let reason = |stream: io::Result<BlockingStream>| {
        done(echo.adopt_stream(stream.unwrap()).and_then(|it| it.closed())).unwrap_err().to_string()
    };
    assert_eq!(reason(BlockingStream::new(Broken("unplugged"), io::sink())), "unplugged");
    assert_eq!(reason(BlockingStream::new(&b"input"[..], Broken("disk full"))), "disk full");
}
