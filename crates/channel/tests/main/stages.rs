use std::assert_matches;
use std::thread;
use std::time::Duration;

use channel::prelude::*;
use channel::{BoxError, ByteStage, Flow};
use test_support::{MIB, done, fail, ms, secs};

use crate::{echo, error_of, recorded};

/// A toy stream cipher. Its key depends on the position, so a byte that bypassed it, or came out of
/// order, would garble all the rest. It takes 1,000 bytes at a time, and signs off with a dot.
pub(crate) struct Cipher {
    key: u8,
    read: usize,
    written: usize,
}

impl Cipher {
    pub(crate) fn new(key: u8) -> Self {
        Self { key, read: 0, written: 0 }
    }

    pub(crate) fn apply(key: u8, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        Self::new(key).inbound(bytes, &mut out).unwrap();
        out
    }
}

fn xor(key: u8, position: &mut usize, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(
        bytes.iter().zip(*position..).map(|(byte, at)| byte ^ key.wrapping_add((at % 251) as u8)),
    );
    *position += bytes.len();
}

impl ByteStage for Cipher {
    fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
        xor(self.key, &mut self.read, wire, plain);
        Ok(Flow::Open)
    }

    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
        let taken = &plain[..plain.len().min(1000)];
        xor(self.key, &mut self.written, taken, wire);
        Ok(taken.len())
    }

    fn finish(&mut self, wire: &mut Vec<u8>) {
        wire.push(b'.');
    }
}

/// Holds all output until it has read `+`. Then `$` ends the input, `!` is corrupt, and `?` panics.
#[derive(Default)]
struct Guarded {
    is_ready: bool,
    held: Vec<u8>,
}

impl ByteStage for Guarded {
    fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
        for &byte in wire {
            match byte {
                b'+' => self.is_ready = true,
                b'$' => return Ok(Flow::Ended),
                b'!' => return Err("corrupt".into()),
                b'?' => fail("stage"),
                _ => plain.push(byte),
            }
        }
        Ok(Flow::Open)
    }

    fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
        self.held.extend(plain);
        if self.is_ready {
            wire.append(&mut self.held);
        }
        Ok(plain.len())
    }

    fn held(&self) -> usize {
        self.held.len()
    }

    fn input_closed(&mut self) -> Result<(), BoxError> {
        Err("truncated".into())
    }

    fn handshake(&self) -> Option<Duration> {
        (!self.is_ready).then_some(secs(10))
    }
}

fn guarded() -> channel::EmbeddedBootstrap {
    EmbeddedChannel::builder().stage(|| Ok(Guarded::default()))
}

#[test]
fn no_write_from_any_thread_bypasses_a_stage() {
    let mut channel =
        echo().stage(|| Ok(Cipher::new(1))).stage(|| Ok(Cipher::new(9))).build().unwrap();
    let writers = (1..=4).map(|writer| {
        let handle = channel.channel().clone();
        thread::spawn(move || (0..=255).for_each(|number| handle.write([writer, number]).unwrap()))
    });
    let writers: Vec<_> = writers.collect();
    let input = Cipher::apply(
        1,
        &Cipher::apply(9, &(0..=255).flat_map(|number| [0, number]).collect::<Vec<_>>()),
    );
    input.chunks(2).for_each(|pair| channel.write_inbound(pair));
    writers.into_iter().for_each(|writer| writer.join().unwrap());

    let plain = Cipher::apply(9, &Cipher::apply(1, &channel.read_outbound()));
    for writer in 0..=4 {
        assert!(plain.chunks(2).filter(|pair| pair[0] == writer).map(|pair| pair[1]).eq(0..=255));
    }
}

#[test]
fn adding_a_stage_leaves_earlier_bytes_alone_and_decodes_the_tail() {
    let (mut channel, _) =
        recorded(EmbeddedChannel::builder(), |cx, bytes| match cx.stage::<Cipher>() {
            Some(_) => cx.write(bytes),
            None => {
                cx.channel().write("go ").unwrap();
                cx.add_stage(Cipher::new(5));
                cx.unread(bytes.len() - 5);
            }
        });
    channel.set_peer_window(0);
    let secret = Cipher::apply(5, b"secret");
    channel.write_inbound([b"start", &secret[..3]].concat());
    channel.write_inbound(&secret[3..]);
    channel.set_peer_window(100);
    assert_eq!(channel.read_outbound(), [b"go ", &secret[..]].concat());
}

#[test]
fn a_channel_is_active_after_the_handshake_and_what_a_stage_holds_counts() {
    let (mut channel, trace) = recorded(guarded(), |_, _| ());
    let handle = channel.channel().clone();
    handle.write(vec![0; MIB]).unwrap();
    let flushed = handle.flushed();
    channel.run_pending_tasks();
    assert!(!handle.is_active() && !handle.is_writable() && !flushed.is_done());
    channel.write_inbound("+hello");
    assert_eq!(channel.read_outbound().len(), MIB);
    done(flushed).unwrap();
    channel.advance(secs(100));
    trace.assert_is("active; writable=false; writable=true; read hello");
}

#[test]
fn a_close_waits_for_a_stage_that_still_holds_bytes() {
    let mut channel = guarded().build().unwrap();
    channel.channel().write("early").unwrap();
    channel.channel().close();
    assert!(channel.read_outbound().is_empty() && !channel.output_ended());
    channel.write_inbound("+");
    assert!(channel.read_outbound() == b"early" && channel.output_ended());
}

#[test]
fn a_stage_that_gathers_its_input_is_asked_for_it_at_the_end_of_the_flush() {
    #[derive(Default)]
    struct Gathering(Vec<u8>);
    impl ByteStage for Gathering {
        fn inbound(&mut self, _: &[u8], _: &mut Vec<u8>) -> Result<Flow, BoxError> {
            Ok(Flow::Open)
        }
        fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
            if plain.is_empty() {
                wire.append(&mut self.0)
            } else {
                self.0.extend(plain)
            }
            Ok(plain.len())
        }
        fn held(&self) -> usize {
            self.0.len()
        }
    }
    let mut channel =
        EmbeddedChannel::builder().stage(|| Ok(Gathering::default())).build().unwrap();
    channel.channel().write("hello").unwrap();
    assert_eq!(channel.read_outbound(), b"hello");
}

#[test]
fn a_handshake_has_a_deadline() {
    let (mut channel, trace) = recorded(guarded(), |_, _| ());
    channel.advance(secs(10) - ms(1));
    assert!(channel.close_reason().is_none());
    channel.advance(ms(1));
    assert_matches!(error_of(&channel), ChannelError::HandshakeTimeout(_));
    trace.assert_is("");
}

#[test]
fn a_stage_decides_how_the_input_ended_after_the_data_before_that() {
    for (input, end) in [
        ("+data$", "read data; end []; inactive: closed by the peer"),
        ("+data", "read data; inactive: truncated"),
        ("+data!", "read data; inactive: corrupt"),
    ] {
        let (mut channel, trace) = recorded(guarded(), |cx, bytes| cx.write(bytes));
        channel.write_inbound(input);
        channel.close_input();
        trace.assert_is(&format!("active; {end}"));
        assert_eq!(channel.read_outbound(), b"data");
    }
}

#[test]
fn a_panic_in_a_stage_ends_only_its_channel() {
    let (mut channel, trace) = recorded(guarded(), |_, _| ());
    channel.write_inbound("+");
    channel.write_inbound("?");
    trace.assert_is(r#"active; inactive: panicked: "stage""#);
}

/// A stage can find data and the end of input in one read, as TLS does.
#[test]
fn a_relay_passes_the_end_of_input_on_to_a_channel_that_is_full() {
    struct OneRecord;
    impl ByteStage for OneRecord {
        fn inbound(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> Result<Flow, BoxError> {
            plain.extend(wire);
            Ok(Flow::Ended)
        }

        fn outbound(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> Result<usize, BoxError> {
            wire.extend(plain);
            Ok(plain.len())
        }
    }
    let mut from = EmbeddedChannel::builder().stage(|| Ok(OneRecord)).build().unwrap();
    let mut to = EmbeddedChannel::builder().water_marks(2, 4).hard_cap(4).build().unwrap();
    from.with_context(|cx| cx.relay(to.channel()));
    from.write_inbound("last words");
    assert!(to.read_outbound() == b"last words" && to.output_ended());
    assert!(from.close_reason().is_none());
}
