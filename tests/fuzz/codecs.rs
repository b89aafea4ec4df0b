//! The frame codecs, with any settings.
#![no_main]

use netloop_fuzz::decode_either_way;
use pipeline::TooLong;
use pipeline::prelude::*;

type Case<'a> = ([u8; 8], [u8; 3], Vec<&'a [u8]>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|case: Case<'_>| {
    let ([kind, flags, max, policy, width, offset, adjustment, strip], cuts, delimiters, input) =
        case;
    let (has, max) = (|bit: u8| flags >> bit & 1 == 1, usize::from(max));
    let policy =
        [TooLong::Close, TooLong::ReportThenSkip, TooLong::SkipThenReport][usize::from(policy % 3)];
    match kind % 4 {
        0 => {
            let lines = Lines::new().max_length(max).too_long(policy);
            check(
                if has(0) { lines.keep_delimiter() } else { lines.crlf() },
                !has(0),
                input,
                &cuts,
            );
        }
        1 => {
            let Ok(codec) = Delimited::by(delimiters) else { return };
            let codec = codec.max_length(max).too_long(policy);
            check(if has(0) { codec.keep_delimiter() } else { codec }, !has(0), input, &cuts);
        }
        2 => {
            let width =
                [Width::U8, Width::U16, Width::U24, Width::U32, Width::U64][usize::from(width % 5)];
            let extreme = if has(3) { i64::MIN } else { i64::MAX };
            let mut codec = LengthField::new(width).offset(u32::from(offset % 8)).too_long(policy);
            codec =
                codec.adjustment(if has(2) { extreme } else { adjustment.cast_signed().into() });
            codec = if has(0) { codec.little_endian() } else { codec };
            codec = if has(1) { codec.strip(usize::from(strip % 16)) } else { codec };
            check(if has(4) { codec.max_length(max) } else { codec }, true, input, &cuts);
        }
        _ => FixedLength::new(max).into_iter().for_each(|codec| check(codec, true, input, &cuts)),
    }
});

/// If `round_trips`, a frame that can be encoded must also decode to itself.
fn check(
    codec: impl Codec<In = Frame, Out = Frame> + Clone,
    round_trips: bool,
    input: &[u8],
    cuts: &[u8],
) {
    let decode =
        |input: &[u8]| decode_either_way(|| codec.clone(), |frame| frame.to_vec(), input, cuts);
    if let (true, Some(frame)) = (round_trips, decode(input).into_iter().flatten().last()) {
        let mut encoded = Vec::new();
        if codec.clone().encode(&frame, &mut encoded).is_ok() {
            assert_eq!(decode(&encoded), [Ok(frame)]);
        }
    }
}
