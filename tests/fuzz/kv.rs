//! The `kv` example's parser.
#![no_main]

#[allow(dead_code, reason = "no reply is made here")]
#[path = "../../crates/pipeline/examples/kv/resp.rs"]
mod resp;

libfuzzer_sys::fuzz_target!(|case: ([u8; 3], &[u8])| {
    netloop_fuzz::decode_either_way::<resp::Resp>(
        Default::default,
        |words| format!("{:?}", words.collect::<Vec<_>>()).into_bytes(),
        case.1,
        &case.0,
    );
});
