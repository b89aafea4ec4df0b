//! The `kv` example's parser.
#![no_main]

#[allow(dead_code, reason = "no reply is made here")]
#[path = "../../crates/pipeline/examples/kv/resp.rs"]
mod resp;

libfuzzer_sys::fuzz_target!(|case: ([u8; 3], &[u8])| {
    let show = |words: resp::Words<'_>| format!("{:?}", words.collect::<Vec<_>>()).into_bytes();
    netloop_fuzz::decode_either_way(resp::Resp::default, show, case.1, &case.0);
});
