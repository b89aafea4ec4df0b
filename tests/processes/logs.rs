//! What reaches a subscriber. A process has only one, so each test has a process.

use std::fs;
use std::io::Write;
use std::sync::mpsc;

use nio_loop::prelude::*;
use test_support::{DEADLINE, Gate, Trace, at_rest, connect, eventually, fail, ms, ok};
use tracing::Level;

use crate::child::{capture_logs, in_child};

const ANY: &str = "127.0.0.1:0";

#[test]
fn the_logging_stage_logs_both_directions_with_each_message_on_one_line() {
    in_child(|| {
        use pipeline::{FixedLength, Logging, Pipeline};
        let logs = capture_logs(Level::DEBUG);
        let logged = Pipeline::new(FixedLength::new(3).unwrap()).stage(Logging::new());
        let mut channel = EmbeddedChannel::new(logged.on_message(|cx, _| cx.write(b"ok\r")));
        channel.write_inbound("a\nb");
        let id = format!("executor=\"embedded\" channel={}", channel.channel().id());
        assert!(
            logs.lines().ends_with(&[format!(r"read a\nb {id}"), format!(r"write ok\r {id}")]),
            "{logs:?}"
        );
    });
}

#[test]
fn life_cycle_and_unhandled_faults_are_logged_with_a_peers_text_kept_on_one_line() {
    in_child(|| {
        let (event_loop, logs) = (NioEventLoop::new().unwrap(), capture_logs(Level::TRACE));
        let server = ServerBootstrap::new(&event_loop)
            .on_read(|cx, bytes| cx.fail(String::from_utf8_lossy(bytes)))
            .bind(ANY)
            .unwrap();
        event_loop.execute(|| fail("task")).unwrap();
        connect(server.local_addr()).write_all(b"one\ntwo").unwrap();
        eventually(|| logs.lines().iter().any(|line| line.starts_with("channel failed")));
        drop((server, event_loop));
        let logs = at_rest(|| logs.lines()).join("\n");
        assert!(logs.lines().all(|line| line.contains(" executor=\"nio-0\"")), "{logs}");
        assert!(
            logs.lines().all(|it| !it.starts_with("channel") || it.contains(" channel=1 ")),
            "{logs}"
        );
        for expected in [
            "started",
            "listening",
            "user code panicked",
            "channel active",
            r#""one\ntwo""#,
            "shutting down",
            "terminated",
        ] {
            assert!(logs.contains(expected), "no {expected} in:\n{logs}");
        }
    });
}

fn wait_for_line(logs: &Trace, parts: &[&str]) {
    eventually(|| logs.lines().iter().any(|line| parts.iter().all(|part| line.contains(part))));
}

#[test]
fn the_watchdog_names_the_closure_or_handler_while_it_still_holds_the_loop() {
    struct Sleepy(mpsc::Receiver<()>);
    impl ChannelHandler for Sleepy {
        fn on_read(&mut self, _: &mut Context<'_>, _: &[u8]) {
            let _ = self.0.recv_timeout(DEADLINE);
            fail("woke up badly");
        }
    }

    in_child(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let (logs, before) = (capture_logs(Level::WARN), threads());
        let builder = NioEventLoopGroup::builder().name("web").threads(2);
        let group = builder.stall_watchdog(ms(20)).build().unwrap();

        let (release, released) = mpsc::channel::<()>();
        let task = group.submit(move || _ = released.recv_timeout(DEADLINE));
        let closure = "while_it_still_holds_the_loop::{{closure}}::{{closure}}\"";
        wait_for_line(&logs, &["the loop is stalled executor=\"web-0\" culprit=", closure]);
        assert!(!task.is_done());
        drop(release);

        let (release, released) = mpsc::channel();
        let released = std::sync::Mutex::new(Some(released));
        let sleepy = move || Sleepy(released.lock().unwrap().take().unwrap());
        let server = ServerBootstrap::new(&group).handler(sleepy).bind(ANY).unwrap();
        connect(server.local_addr()).write_all(b"!").unwrap();
        wait_for_line(&logs, &["the loop is stalled", " channel=1 ", "::Sleepy\""]);
        drop(release);
        wait_for_line(&logs, &["user code panicked", " channel=1 ", "::Sleepy\""]);

        // Loops that sleep are not stalled, and one watchdog serves them all.
        at_rest(|| logs.lines().len());
        assert_eq!(threads(), before + 3);
        drop((server, group));
        eventually(|| threads() == before);
    });
}

#[test]
fn a_stall_is_reported_again_only_when_it_has_doubled() {
    in_child(|| {
        let logs = capture_logs(Level::WARN);
        let executor = DefaultEventExecutor::builder().stall_watchdog(ms(4)).build().unwrap();
        let began = std::time::Instant::now();
        let gate = Gate::close(|task| executor.execute(task));
        eventually(|| logs.lines().len() >= 5);
        assert!(began.elapsed() >= ms(4 << 4));
        gate.open();
        ok(executor.submit(|| ()));
    });
}

#[test]
fn the_error_of_a_future_that_outlives_its_channel_is_logged() {
    in_child(|| {
        use async_bridge::prelude::*;
        let logs = capture_logs(Level::WARN);
        let late = EmbeddedChannel::builder().serve(async |stream| {
            stream.channel().close();
            sleep(ms(1)).await;
            Err("late".into())
        });
        let mut channel = late.build().unwrap();
        channel.close_input();
        channel.advance(ms(1));
        wait_for_line(&logs, &["a future failed", "channel=1", "late"]);
    });
}
