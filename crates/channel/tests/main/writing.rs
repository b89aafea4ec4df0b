use std::assert_matches;
use std::thread;

use channel::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use test_support::{MIB, done, pattern, secs};

use crate::stages::Cipher;
use crate::{echo, error_of, recorded};

#[test]
fn a_write_from_another_thread_is_not_overtaken_by_a_later_local_one() {
    let on_read = |cx: &mut Context<'_>, _: &[u8]| {
        cx.write("0");
        let handle = cx.channel();
        thread::spawn(move || handle.write("A").unwrap()).join().unwrap();
        cx.write("B");
    };
    let mut channel = EmbeddedChannel::builder().on_read(on_read).build().unwrap();
    channel.write_inbound("x");
    assert_eq!(channel.read_outbound(), b"0AB");
}

#[test]
fn writes_of_any_size_count_before_the_loop_has_seen_them() {
    type Write = fn(&Channel);
    let writes: [Write; 4] = [
        |channel| channel.write_shared(vec![0; MIB].into()).unwrap(),
        |channel| channel.write([0]).unwrap(),
        |channel| channel.write_shared(Bytes::from_static(&[0])).unwrap(),
        // An empty write takes no memory, but its promise does.
        |channel| drop((channel.write([]), channel.flushed())),
    ];
    for write in writes {
        let mut channel = echo().build().unwrap();
        channel.set_peer_window(0);
        let handle = channel.channel().clone();
        handle.write([0]).unwrap();
        assert!(
            (0..70_000)
                .take_while(|_| handle.is_writable())
                .map(|_| write(&handle))
                .fold(0, |n, ()| n + 1)
                <= 65_536
        );
        let writable = handle.writable();
        channel.run_pending_tasks();
        assert!(!handle.is_writable() && !writable.is_done());
        channel.set_peer_window(usize::MAX);
        done(writable).unwrap();
        assert!(handle.is_writable());
    }
}

#[test]
fn past_the_hard_cap_a_write_is_handed_back_and_a_stalled_peer_is_dropped() {
    let mut channel = echo().hard_cap(MIB).build().unwrap();
    channel.set_peer_window(0);
    let handle = channel.channel().clone();
    handle.write_shared(pattern(8 * MIB).into()).unwrap();
    let refused = handle.write_shared(Bytes::from_static(b"more")).unwrap_err();
    assert!(matches!(refused.cause, ChannelError::Full { cap: MIB }) && refused.bytes == "more");

    channel.set_peer_window(1000);
    for _ in 0..5 {
        channel.advance(secs(29));
        assert_eq!(channel.read_outbound().len(), 1000);
    }
    assert!(handle.is_open());
    channel.advance(secs(30));
    assert_matches!(error_of(&channel), ChannelError::Stalled { unsent, .. } if unsent == 8 * MIB - 6000);
    channel.read_outbound();
    assert!(!channel.output_ended(), "a cut stream must not look whole");
}

#[test]
fn a_handler_that_writes_until_unwritable_hears_when_to_go_on() {
    struct Source(usize);
    impl ChannelHandler for Source {
        fn on_read(&mut self, cx: &mut Context<'_>, _: &[u8]) {
            self.on_writability_changed(cx, true);
        }

        fn on_writability_changed(&mut self, cx: &mut Context<'_>, _: bool) {
            while cx.is_writable() && self.0 < 250 {
                cx.write(vec![self.0 as u8; 10_000 + self.0 % 2 * 30_000]);
                self.0 += 1;
            }
        }
    }
    for window in [50_000, usize::MAX] {
        let mut channel = EmbeddedChannel::new(Source(0));
        channel.set_peer_window(window);
        channel.write_inbound("go");
        let sent: Vec<_> =
            std::iter::from_fn(|| Some(channel.read_outbound()).filter(|it| !it.is_empty()))
                .collect();
        assert!(
            sent.concat()
                == (0..250)
                    .map(|n| vec![n as u8; 10_000 + n % 2 * 30_000])
                    .collect::<Vec<_>>()
                    .concat()
        );
    }
}

#[test]
fn a_failed_write_runs_no_listener_inside_the_handler() {
    let (mut channel, trace) = recorded(EmbeddedChannel::builder().start_paused(), |_, _| ());
    channel.reset();
    channel.with_context(|cx| {
        let listener = trace.task("listener");
        cx.write("a");
        cx.flushed().on_complete(|_| listener());
        cx.write(vec![0; 20_000]);
        trace.log("returns");
    });
    assert_eq!(trace.lines()[1..3], ["returns", "listener"]);
}

#[test]
fn a_promise_completes_when_its_bytes_have_gone_and_not_before() {
    let (mut channel, _) = recorded(EmbeddedChannel::builder(), |_, _| ());
    channel.set_peer_window(4);
    let handle = channel.channel().clone();
    let promises =
        ["1234", "5"].map(|bytes| handle.write(bytes).map(|()| handle.flushed()).unwrap());
    channel.run_pending_tasks();
    assert_eq!(promises.each_ref().map(Promise::is_done), [true, false]);
    channel.read_outbound();
    assert!(promises.iter().all(|promise| promise.result().unwrap().is_ok()));
}

#[test]
fn a_flush_that_uses_up_its_budget_goes_on_without_a_new_event() {
    let (mut channel, data) = (echo().build().unwrap(), Bytes::from(pattern(8 * MIB)));
    channel.with_context(|cx| data.chunks(2048).for_each(|it| cx.write_shared(data.slice_ref(it))));
    assert!(channel.read_outbound() == data);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_mix_of_writes_arrives_whole_and_in_order(
        steps in prop::collection::vec((0..6u8, prop_oneof![0..8usize, 2000..2100usize, 16_000..40_000usize]), 0..60),
        is_encrypted: bool,
    ) {
        let bootstrap = EmbeddedChannel::builder();
        let mut channel = if is_encrypted { bootstrap.stage(|| Ok(Cipher::new(7))) } else { bootstrap }.build().unwrap();
        let (source, handle) = (Bytes::from(pattern(3 * MIB)), channel.channel().clone());
        let (mut written, mut received, mut promises) = (0, Vec::new(), Vec::new());
        for (kind, len) in steps {
            let bytes = source.slice(written..written + len);
            written += if kind < 4 { len } else { 0 };
            match kind {
                0 => handle.write(bytes).unwrap(),
                1 => handle.write_shared(bytes).unwrap(),
                2 => channel.with_context(|cx| cx.write(bytes)).unwrap(),
                3 => channel.with_context(|cx| cx.write_shared(bytes)).unwrap(),
                4 => promises.push(handle.flushed()),
                _ => {
                    channel.set_peer_window(len);
                    received.extend(channel.read_outbound());
                }
            }
        }
        handle.close();
        channel.set_peer_window(usize::MAX);
        received.extend(channel.read_outbound());
        if is_encrypted {
            prop_assert_eq!(received.pop(), Some(b'.'));
            received = Cipher::apply(7, &received);
        }
        prop_assert!(received == source[..written] && channel.output_ended());
        prop_assert!(promises.iter().all(|promise| matches!(promise.result(), Some(Ok(())))));
    }
}
