use pipeline::TooLong;
use pipeline::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use test_support::{Counter, MIB};

use crate::{end, recorded};

trait Framing: Codec<In = Frame, Out = Frame> + Clone {}
impl<C: Codec<In = Frame, Out = Frame> + Clone> Framing for C {}

fn outcome<'a>(codec: &impl Framing, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut channel, trace) = recorded(Pipeline::new(codec.clone()));
    pieces.into_iter().for_each(|piece| channel.write_inbound(piece));
    trace.log(format!("end: {}", end(&mut channel)));
    trace.lines()
}

#[track_caller]
fn assert_gives(codec: &impl Framing, input: &[u8], expected: &[&str]) {
    let whole = outcome(codec, [input]);
    assert_eq!(whole[..whole.len() - 1], *expected);
    assert_same_for_every_split(codec, input);
}

/// Byte by byte, and every cut into two or three pieces for short input.
fn assert_same_for_every_split(codec: &impl Framing, input: &[u8]) {
    let whole = outcome(codec, [input]);
    assert_eq!(outcome(codec, input.chunks(1)), whole);
    for (first, second) in (0..input.len())
        .flat_map(|first| [first, (first + 2).min(input.len())].map(|second| (first, second)))
    {
        assert_eq!(
            outcome(codec, [&input[..first], &input[first..second], &input[second..]]),
            whole,
            "cut at {first} and {second}"
        );
    }
}

fn encoded(mut codec: impl Framing, frame: &[u8]) -> Result<Vec<u8>, String> {
    let mut output = Vec::new();
    codec.encode(frame, &mut output).map(|()| output).map_err(|error| error.to_string())
}

const TOO_LONG: &str = "a frame is longer than the maximum of 3 bytes";

/// Netty refuses a line of exactly the maximum if its CR and LF arrive apart.
#[test]
fn lines_end_in_lf_or_crlf_which_do_not_count() {
    let lines = Lines::new().max_length(3);
    assert_gives(&lines, b"abc\r\n\nd\re\n", &["[abc]", "[]", r"[d\re]"]);
    assert_gives(&lines.clone().keep_delimiter(), b"a\r\nb\n", &[r"[a\r\n]", r"[b\n]"]);
    assert_gives(&lines, b"a\nabcd\nb\n", &["[a]", TOO_LONG]);
    assert_gives(
        &lines.clone().too_long(TooLong::ReportThenSkip),
        b"abcdefg\r\nb\n",
        &[TOO_LONG, "[b]"],
    );
    assert_gives(&lines, b"a\nbc", &["[a]", "the input ended 2 bytes into a frame"]);
}

#[test]
fn the_earliest_delimiter_wins_and_then_the_first_listed() {
    assert_gives(&Delimited::by(["\r\n", "\r"]).unwrap(), b"a\r\nb\rc\r", &["[a]", "[b]", "[c]"]);
    assert_gives(
        &Delimited::by(["b", "abc"]).unwrap(),
        b"1abc2abd\0b",
        &["[1]", "[2a]", r"[d\x00]"],
    );
    assert!(
        Delimited::by([""]).is_err()
            && Delimited::by([""; 0]).is_err()
            && FixedLength::new(0).is_err()
    );
}

#[test]
fn a_length_field_has_all_of_nettys_parameters() {
    let field = LengthField::new;
    assert_gives(&field(Width::U8), b"\x02hi\x00", &["[hi]", "[]"]);
    assert_gives(&field(Width::U16).strip(0), b"\0\x02hi", &[r"[\x00\x02hi]"]);
    assert_gives(&field(Width::U16).adjustment(-2), b"\0\x04hi", &["[hi]"]);
    assert_gives(&field(Width::U24).offset(2).adjustment(1).strip(5), b"AB\0\0\x02Chi", &["[Chi]"]);
    assert_gives(&field(Width::U64).little_endian(), b"\x02\0\0\0\0\0\0\0hi", &["[hi]"]);
    assert_gives(
        &field(Width::U8).adjustment(-2),
        b"\x01",
        &["a length field gives a frame of 0 bytes, but it must have at least 1"],
    );
    assert_gives(
        &field(Width::U8).strip(3),
        b"\x01x",
        &["a length field gives a frame of 2 bytes, but it must have at least 3"],
    );
    assert_gives(
        &field(Width::U8).max_length(3).too_long(TooLong::SkipThenReport),
        b"\x03abc\x01d",
        &[TOO_LONG, "[d]"],
    );
    assert_gives(&FixedLength::new(2).unwrap(), b"abcd", &["[ab]", "[cd]"]);
}

#[test]
fn default_limits_pass_ordinary_frames_and_refuse_longer_ones_before_buffering_them() {
    let (mut channel, trace) = recorded(Pipeline::new(LengthField::new(Width::U64)));
    channel.write_inbound(u64::MAX.to_be_bytes());
    trace.assert_is("a frame is longer than the maximum of 16778240 bytes");

    let sizes = Counter::default();
    let count = sizes.clone();
    let mut channel = EmbeddedChannel::new(
        Pipeline::new(Lines::new()).on_message(move |_, line| _ = count.add(line.len())),
    );
    channel.write_inbound([vec![b'x'; MIB], b"\r\n".into(), vec![b'x'; MIB + 1]].concat());
    assert!(channel.read_outbound().is_empty() && channel.output_ended());
    assert_eq!(
        (sizes.get(), end(&mut channel).as_str()),
        (MIB, "a frame is longer than the maximum of 1048576 bytes")
    );
}

#[test]
fn what_would_be_read_back_differently_is_not_encoded() {
    assert_eq!(encoded(Lines::new().crlf(), b"hi").unwrap(), b"hi\r\n");
    assert_eq!(
        encoded(LengthField::new(Width::U24).little_endian().adjustment(-3), b"hi").unwrap(),
        b"\x05\0\0hi"
    );
    assert_eq!(
        encoded(LengthField::new(Width::U8).offset(1).strip(0), b"T\x02hi").unwrap(),
        b"T\x02hi"
    );
    for (refused, problem) in [
        (encoded(Lines::new(), b"one\ntwo"), "contains a delimiter"),
        (encoded(Delimited::by(["--"]).unwrap(), b"dash-"), "contains a delimiter"),
        (encoded(LengthField::new(Width::U8), &[0; 256]), "does not fit"),
        (encoded(LengthField::new(Width::U8).strip(0), b"\x05hi"), "says otherwise"),
        (encoded(LengthField::new(Width::U8).offset(1), b"hi"), "cannot be rebuilt"),
        (encoded(FixedLength::new(3).unwrap(), b"hi"), "fixed length"),
    ] {
        assert!(refused.unwrap_err().contains(problem));
    }
}

/// The tail is never copied or offered more than its own length allows, so these end quickly; the
/// bytes that the codec searches are counted beside it.
#[test]
fn a_huge_line_in_small_pieces_and_a_million_short_ones_are_decoded() {
    let (lines, bytes) = (Counter::default(), Counter::default());
    let (count, sum) = (lines.clone(), bytes.clone());
    let pipeline = Pipeline::new(Lines::new().max_length(4 * MIB))
        .on_message(move |_, line| _ = (count.add(1), sum.add(line.len())));
    let mut channel = EmbeddedChannel::new(pipeline);
    (0..4 * MIB / 64).for_each(|_| channel.write_inbound([b'x'; 64]));
    channel.write_inbound("\n".to_owned() + &"ab\n".repeat(1_000_000));
    assert_eq!((lines.get(), bytes.get()), (1_000_001, 4 * MIB + 2_000_000));
}

fn policy() -> impl Strategy<Value = TooLong> {
    prop::sample::select(&[TooLong::Close, TooLong::ReportThenSkip, TooLong::SkipThenReport][..])
}

fn bytes_of(
    alphabet: &'static [u8],
    len: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(alphabet), len)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_do_not_depend_on_the_split(input in bytes_of(b"aa\r\n", 0..24), max in 0..6usize, policy in policy(), keeps: bool) {
        let lines = Lines::new().max_length(max).too_long(policy);
        assert_same_for_every_split(&if keeps { lines.keep_delimiter() } else { lines }, &input);
    }

    #[test]
    fn delimited_frames_do_not_depend_on_the_split(
        input in bytes_of(b"abc", 0..24),
        delimiters in prop::collection::vec(bytes_of(b"abc", 1..4), 1..4),
        max in 0..6usize,
        policy in policy(),
    ) {
        assert_same_for_every_split(&Delimited::by(delimiters).unwrap().max_length(max).too_long(policy), &input);
    }

    #[test]
    fn frames_with_a_length_do_not_depend_on_the_split(
        input in bytes_of(b"\0\0\0\x01\x03\x09", 0..24),
        width in prop::sample::select(&[Width::U8, Width::U16, Width::U24, Width::U32, Width::U64][..]),
        (offset, adjustment, strip, max) in (0..3u32, -2..3i64, 0..4usize, 1..14usize),
        policy in policy(),
    ) {
        let codec = LengthField::new(width).offset(offset).adjustment(adjustment).strip(strip);
        assert_same_for_every_split(&codec.max_length(max).too_long(policy), &input);
        assert_same_for_every_split(&FixedLength::new(max).unwrap(), &input);
    }
}

#[test]
fn input_that_ends_inside_a_frame_that_is_being_skipped_is_an_error() {
    let expected = [TOO_LONG.into(), format!("end: {TOO_LONG}")];
    let lines = Lines::new().max_length(3).too_long(TooLong::SkipThenReport);
    assert_eq!(outcome(&lines, [&b"abcdef"[..]]), expected);
    let counted = LengthField::new(Width::U8).max_length(3).too_long(TooLong::SkipThenReport);
    assert_eq!(outcome(&counted, [&b"\x09abc"[..]]), expected);
}
