//! Futures and streams on loops, and Tokio beside them.

use std::assert_matches;
use std::future::pending;
use std::io::{ErrorKind, Read, Write};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use async_bridge::futures_lite::future::{poll_fn, yield_now};
use async_bridge::prelude::*;
use nio_loop::prelude::*;
use test_support::{
    Counter, HOUR, MIB, Trace, at_rest, connect, done, eventually, fail, ms, ok, pattern, ping,
    secs,
};

/// A future that waits to be woken once, after leaving its waker in `wakers`.
async fn park(wakers: Arc<Mutex<Vec<Waker>>>) {
    let mut is_parked = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut is_parked, true) {
            return Poll::Ready(());
        }
        wakers.lock().unwrap().push(cx.waker().clone());
        Poll::Pending
    })
    .await;
}

#[test]
fn a_future_need_not_be_send_and_a_panic_fails_only_its_promise() {
    let event_loop = DefaultEventLoop::new();
    assert_matches!(done(event_loop.spawn(async || fail("x"))), Err::<(), _>(Failure::Panicked(_)));
    let sum = event_loop.spawn(async || {
        let shared = Rc::new(20);
        let copy = shared.clone();
        spawn_local(async move { *copy + 2 }).await.unwrap() + *shared
    });
    assert_eq!(ok(sum), 42);
    assert!(
        done(spawn_local(async {})).unwrap_err().to_string().contains("on a running event loop")
    );
}

#[test]
fn sleep_and_timeout_follow_the_loops_clock_and_leave_no_timer() {
    let (clock, trace) = (ManualClock::new(), Trace::default());
    let event_loop = DefaultEventLoop::builder().clock(clock.clone()).build().unwrap();
    let mut runner = event_loop.runner().unwrap();
    event_loop.spawn(trace.with(async |trace| {
        trace.log(format!("{:?}", timeout(HOUR, sleep(secs(1))).await));
        trace.log(timeout(secs(1), pending::<()>()).await.unwrap_err().to_string());
    }));
    for (step, lines) in [(ms(999), 0), (ms(1), 1), (secs(1), 2)] {
        runner.run_until_idle();
        clock.advance(step);
        runner.run_until_idle();
        assert_eq!(trace.lines().len(), lines);
    }
    trace.assert_is("Ok(()); timed out after 1s");
    assert_eq!(runner.enter(|local| local.len()), 0);
}

#[test]
fn cancelling_drops_the_future() {
    let (event_loop, dropped, started) =
        (DefaultEventLoop::new(), Counter::default(), Counter::default());
    let (value, mut start) = (dropped.on_drop(), started.task());
    let running = event_loop.spawn(async move || {
        let _value = value;
        start();
        pending::<()>().await;
    });
    eventually(|| started.get() == 1);
    assert!(running.cancel());
    eventually(|| dropped.get() == 1);
}

#[test]
fn far_more_woken_futures_than_one_iteration_runs_are_all_polled() {
    const FUTURES: usize = 50_000;
    let (event_loop, wakers, finished) =
        (NioEventLoop::new().unwrap(), Arc::new(Mutex::default()), Counter::default());
    for _ in 0..FUTURES {
        let (wakers, mut finish) = (Arc::clone(&wakers), finished.task());
        event_loop.spawn(async move || {
            park(wakers).await;
            finish();
        });
    }
    eventually(|| wakers.lock().unwrap().len() == FUTURES);
    event_loop.execute(move || wakers.lock().unwrap().drain(..).for_each(Waker::wake)).unwrap();
    eventually(|| finished.get() == FUTURES);
}

#[test]
fn a_shutdown_drops_futures_whose_destructors_lock_wake_and_panic() {
    struct WakesAll<T>(Arc<Mutex<Vec<Waker>>>, T);
    impl<T> Drop for WakesAll<T> {
        fn drop(&mut self) {
            self.0.lock().unwrap().iter().for_each(Waker::wake_by_ref);
            assert!(spawn_local(async {}).is_done());
            fail("destructor");
        }
    }
    let (event_loop, wakers, dropped) =
        (DefaultEventLoop::new(), Arc::new(Mutex::default()), Counter::default());
    let futures = [(); 10].map(|()| {
        let (wakers, value) = (Arc::clone(&wakers), dropped.on_drop());
        event_loop.spawn(async move || {
            let _guard = WakesAll(wakers.clone(), value);
            park(wakers).await;
            sleep(HOUR).await;
        })
    });
    eventually(|| wakers.lock().unwrap().len() == 10);
    let termination = event_loop.shutdown_with(Grace::within(ms(10)));
    eventually(|| {
        wakers.lock().unwrap().iter().for_each(Waker::wake_by_ref);
        termination.is_done()
    });
    assert_eq!(dropped.get(), 10);
    assert!(futures.into_iter().all(|future| matches!(done(future), Err(Failure::Cancelled))));
}

fn echo(event_loop: &NioEventLoop) -> Server {
    let echo = async |stream: ChannelStream| {
        let (reader, writer) = async_bridge::futures_lite::io::split(stream);
        async_bridge::futures_lite::io::copy(reader, writer).await?;
        Ok(())
    };
    ServerBootstrap::new(event_loop).serve(echo).bind("127.0.0.1:0").unwrap()
}

#[test]
fn a_reader_that_catches_up_does_not_undo_a_pause() {
    let ((start, started), read) = (Promise::<()>::pending(), Counter::default());
    let count = read.clone();
    let serve = move |mut stream: ChannelStream| {
        let (started, count) = (started.clone(), count.clone());
        async move {
            started.await?;
            while let len @ 1.. = stream.read(&mut [0; 4096]).await? {
                count.add(len);
            }
            Ok(())
        }
    };
    let mut channel = EmbeddedChannel::builder().serve(serve).build().unwrap();
    channel.write_inbound(vec![0; MIB]);
    channel.with_context(|cx| cx.pause());
    start.succeed(());
    channel.run_pending_tasks();
    assert!((1..MIB).contains(&read.get()), "{}", read.get());
    channel.with_context(|cx| cx.resume());
    assert_eq!(read.get(), MIB);
}

#[test]
fn a_stream_pushes_back_and_loses_nothing_beside_a_future_that_never_rests() {
    let (event_loop, data, sent) =
        (NioEventLoop::new().unwrap(), pattern(48 * MIB), Counter::default());
    event_loop.spawn(async || {
        loop {
            yield_now().await
        }
    });
    let server = echo(&event_loop);
    let mut client = connect(server.local_addr());
    let mut sender = client.try_clone().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            data.chunks(MIB)
                .for_each(|chunk| sender.write_all(chunk).map(|()| _ = sent.add(1)).unwrap());
            sender.shutdown(std::net::Shutdown::Write).unwrap();
        });
        assert!(at_rest(|| sent.get()) < 48);
        ping(&mut connect(server.local_addr()));
        assert!(test_support::read_all(&mut client) == data);
    });
}

#[test]
fn a_reset_reads_as_an_error_and_a_futures_error_is_the_channels_reason() {
    let trace = Trace::default();
    let log = trace.clone();
    let reads = EmbeddedChannel::builder().serve(move |mut stream| {
        let log = log.clone();
        async move {
            let mut bytes = Vec::new();
            let end = stream.read_to_end(&mut bytes).await;
            log.log(format!("{} {:?}", bytes.escape_ascii(), end.map_err(|it| it.kind())));
            Err("gave up".into())
        }
    });
    let (mut reset, mut ended) = (reads.build().unwrap(), reads.build().unwrap());
    reset.write_inbound("part");
    reset.reset();
    ended.close_input();
    assert_eq!(
        trace.lines(),
        [format!("part Err({:?})", ErrorKind::ConnectionReset), " Ok(0)".into()]
    );
    assert_eq!(ended.close_reason().unwrap().to_string(), "gave up");
}

#[test]
fn a_handler_asks_a_tokio_only_library_and_gets_the_answer_on_its_loop() {
    async fn tokio_only(question: Vec<u8>) -> Vec<u8> {
        tokio::time::sleep(ms(1)).await;
        question.to_ascii_uppercase()
    }
    let side = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    let (event_loop, tokio) =
        (NioEventLoop::builder().name("home").build().unwrap(), side.handle().clone());
    let server = ServerBootstrap::new(&event_loop).on_read(move |cx, bytes| {
        // A Tokio `JoinHandle` is an ordinary future, so the loop can await it.
        let (asked, channel) = (tokio.spawn(tokio_only(bytes.into())), cx.channel());
        spawn_local(async move {
            let answer = asked.await.unwrap();
            channel
                .write([&answer, current_executor().unwrap().name().as_bytes()].join(&b' '))
                .unwrap();
        });
    });
    let (mut client, mut reply) =
        (connect(server.bind("127.0.0.1:0").unwrap().local_addr()), [0; 7]);
    client.write_all(b"hi").and_then(|()| client.read_exact(&mut reply)).unwrap();
    assert_eq!(&reply, b"HI home");
}

#[test]
fn tokio_code_awaits_a_promise() {
    let (event_loop, side) = (
        DefaultEventLoop::new(),
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap(),
    );
    let promise = event_loop.schedule(ms(1), || 7);
    assert_eq!(ok(side.spawn(async { promise.await.unwrap() * 6 })), 42);
}

#[test]
fn a_future_that_asks_to_hear_of_a_shutdown_can_finish_its_reply() {
    let (event_loop, (answer, answered)) = (NioEventLoop::new().unwrap(), Promise::<()>::pending());
    let server = ServerBootstrap::new(&event_loop).serve(move |mut stream| {
        let (shutdown, answered) = (stream.shutting_down(), answered.clone());
        async move {
            stream.write_all(b"1").await?;
            shutdown.await?;
            stream.write_all(b"2").await?;
            answered.await?;
            Ok(stream.write_all(b"3").await?)
        }
    });
    let mut client = test_support::connect(server.bind("127.0.0.1:0").unwrap().local_addr());
    assert_eq!(test_support::read(&mut client, 1), b"1");
    event_loop.shutdown_with(Grace::within(HOUR));
    assert_eq!(test_support::read(&mut client, 1), b"2");
    answer.succeed(());
    assert_eq!(test_support::read_all(&mut client), b"3");
}
