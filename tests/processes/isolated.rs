//! Tests that run themselves again in a child process, to change it or to measure it as a whole.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::{env, thread};

use nio_loop::channel::transport::Transport;
use nio_loop::prelude::*;
use oio_loop::ThreadPerChannelEventLoopGroup;
use test_support::{connect, done, eventually, ok, ping};
use tracing::Level;

use crate::child::{capture_logs, child, in_child};

const ANY: &str = "127.0.0.1:0";

/// Makes `SIGPIPE` end the process, as it would a C program.
#[allow(unsafe_code)]
fn restore_sigpipe() {
    // SAFETY: this restores the default action, and installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

#[test]
fn out_of_descriptors_the_server_neither_spins_nor_forgets_who_is_waiting() {
    let Some(mut command) = child() else {
        let (event_loop, logs) = (NioEventLoop::new().unwrap(), capture_logs(Level::WARN));
        crate::limit_descriptors(Some(64));
        let server = ServerBootstrap::new(&event_loop)
            .on_read(|cx, bytes| cx.write(bytes))
            .bind(ANY)
            .unwrap();
        eprintln!("{}", server.local_addr());
        eventually(|| !logs.lines().is_empty());
        // Each retry is one iteration, and this timer spans several of them.
        let before = event_loop.executor_snapshot().iterations;
        ok(event_loop.schedule(test_support::ms(350), || ()));
        eprintln!(
            "{} {}",
            event_loop.executor_snapshot().iterations - before < 200,
            logs.lines().len()
        );
        return drop(std::io::read_to_string(std::io::stdin()));
    };
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap();
    let mut clients: Vec<_> = (0..100).map(|_| connect(&address)).collect();
    assert_eq!(lines.next().unwrap(), "true 1");
    clients.drain(..60);
    clients.iter_mut().for_each(ping);
    drop(clients);
    assert!(child.wait().unwrap().success());
}

#[test]
fn gathering_writes_to_a_closed_peer_fail_without_sigpipe() {
    fn check(group: &impl Transport) {
        let (socket, peer) = std::os::unix::net::UnixStream::pair().unwrap();
        let channel = ok(Bootstrap::new(group).start_paused().adopt(socket));
        drop(peer);
        channel.execute(|cx| (0..3).for_each(|_| cx.write_shared(vec![0; 4096].into())));
        assert_eq!(
            done(channel.closed()).unwrap_err().io_kind(),
            Some(std::io::ErrorKind::BrokenPipe)
        );
    }
    in_child(|| {
        restore_sigpipe();
        check(&NioEventLoop::new().unwrap());
        check(&ThreadPerChannelEventLoopGroup::new());
    });
}

#[test]
fn a_relay_splices_bulk_data_and_survives_a_closed_peer_without_sigpipe() {
    in_child(|| {
        restore_sigpipe();
        let (event_loop, listener) =
            (NioEventLoop::new().unwrap(), std::net::TcpListener::bind(ANY).unwrap());
        let target = listener.local_addr().unwrap();
        let proxy = ServerBootstrap::new(&event_loop)
            .on_active(move |cx| cx.relay_to(target))
            .bind(ANY)
            .unwrap();
        let (mut client, mut backend) = (connect(proxy.local_addr()), listener.accept().unwrap().0);
        // An end of output first, so that the reset which follows makes writes fail with `EPIPE`.
        backend.shutdown(std::net::Shutdown::Write).unwrap();
        thread::scope(|scope| {
            scope.spawn(move || {
                assert!((0..100_000).any(|_| client.write_all(&[0; 65_536]).is_err()))
            });
            test_support::read(&mut backend, 8 * test_support::MIB);
            drop(backend);
        });
        // Only the first splice blocks the signal, which is bit 13.
        let status =
            ok(event_loop.submit(|| fs::read_to_string("/proc/thread-self/status").unwrap()));
        assert!(status.contains("SigBlk:\t0000000000001000"), "{status}");
    });
}

#[test]
fn a_late_wake_up_never_writes_to_a_reused_descriptor() {
    in_child(|| {
        let event_loop = NioEventLoop::new().unwrap();
        ok(event_loop.shutdown_with(Grace::NO_QUIET_PERIOD));
        let path = env::temp_dir().join(format!("netloop-{}", std::process::id()));
        let _reusers = [(); 8].map(|()| File::create(&path).unwrap());
        assert!(event_loop.execute(|| ()).is_err());
        event_loop.shutdown();
        assert_eq!(fs::read(&path).unwrap(), b"");
        fs::remove_file(path).unwrap();
    });
}

#[test]
fn dropping_the_last_handle_leaves_no_thread_or_descriptor() {
    fn serve(group: impl Transport) {
        let server =
            ServerBootstrap::new(&group).on_read(|cx, bytes| cx.write(bytes)).bind(ANY).unwrap();
        let port = server.local_addr().inet().unwrap().port();
        let resolver = |_: &str, port| Ok(vec![([127, 0, 0, 1], port).into()]);
        ok(Bootstrap::new(&group).resolver(resolver).connect(("name.test", port)))
            .write("left open")
            .unwrap();
        ping(&mut connect(server.local_addr()));
    }
    in_child(|| {
        let count = || {
            ["task", "fd"].map(|kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count())
        };
        let before = count();
        serve(NioEventLoopGroup::new().unwrap());
        serve(ThreadPerChannelEventLoopGroup::new());
        eventually(|| count() == before);
    });
}
