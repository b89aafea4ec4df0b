//! What each command does.

use std::time::Duration;

use nio_loop::NioEventLoop;
use pipeline::prelude::*;

use super::resp::{Reply, Resp, Words};
use super::store::Store;

type Cx<'a, 'b> = MessageContext<'a, 'b, Reply<'static>>;

const OK: Reply<'static> = Reply::Status("OK");
const NOT_AN_INTEGER: Reply<'static> = Reply::Error("ERR value is not an integer or out of range");
const NAMES: [&str; 10] =
    ["GET", "SET", "PING", "ECHO", "DEL", "INCR", "EXPIRE", "PEXPIRE", "TTL", "QUIT"];

pub(crate) fn bootstrap(event_loop: &NioEventLoop) -> ServerBootstrap {
    // Redis clients may send a whole batch before they read any of its replies.
    ServerBootstrap::new(event_loop)
        .buffer_replies(256 << 20)
        .handler(|| Pipeline::new(Resp::default()).handler(Commands))
}

struct Commands;

impl MessageHandler<Words<'static>, Reply<'static>> for Commands {
    fn on_message(&mut self, cx: &mut Cx<'_, '_>, mut words: Words<'_>) {
        let Some(word) = words.next() else { return };
        match NAMES.into_iter().find(|name| word.eq_ignore_ascii_case(name.as_bytes())) {
            Some(name) => cx.with_state(|cx, store| run(cx, store, name, words)),
            None => cx.write(Reply::Error(&format!(
                "ERR unknown command '{}'",
                word[..word.len().min(64)].escape_ascii()
            ))),
        }
    }

    fn on_error(&mut self, cx: &mut Cx<'_, '_>, error: &BoxError) {
        cx.write(Reply::Error(&format!("ERR Protocol error: {error}")));
    }
}

fn run(cx: &mut Cx<'_, '_>, store: &mut Store, name: &str, mut words: Words<'_>) {
    let timers: &Timers = cx.event_loop().local();
    let (all, first, second, options) = (words.clone(), words.next(), words.next(), words.clone());
    let reply = match (name, first, second, words.next()) {
        ("GET", Some(key), None, _) => {
            Reply::Bulk(store.get(timers, key).map(|entry| &entry.value[..]))
        }
        ("SET", Some(key), Some(value), _) => set(store, timers, key, value, options),
        ("PING", None, ..) => Reply::Status("PONG"),
        ("PING" | "ECHO", Some(text), None, _) => Reply::Bulk(Some(text)),
        ("DEL", Some(_), ..) => {
            Reply::Integer(all.filter(|key| store.remove(timers, key)).count() as i64)
        }
        ("INCR", Some(key), None, _) => increment(store, timers, key),
        ("EXPIRE" | "PEXPIRE", Some(key), Some(time), None) => {
            match duration(time, name == "EXPIRE") {
                Some(after) => Reply::Integer(store.expire(timers, key, after).into()),
                None => NOT_AN_INTEGER,
            }
        }
        ("TTL", Some(key), None, _) => {
            Reply::Integer(match store.get(timers, key).map(|entry| entry.time_to_live(timers)) {
                None => -2,
                Some(left) => left.map_or(-1, |left| left.as_secs_f64().round() as i64),
            })
        }
        ("QUIT", ..) => {
            cx.write(OK);
            return cx.close();
        }
        _ => {
            return cx.write(Reply::Error(&format!(
                "ERR wrong number of arguments for '{}' command",
                name.to_lowercase()
            )));
        }
    };
    cx.write(reply);
}

/// `SET key value [NX | XX] [EX seconds | PX milliseconds]`
fn set(
    store: &mut Store,
    timers: &Timers,
    key: &[u8],
    value: &[u8],
    mut options: Words<'_>,
) -> Reply<'static> {
    let (mut must_exist, mut expiry) = (None, None);
    while let Some(option) = options.next() {
        match &option.to_ascii_uppercase()[..] {
            option @ (b"NX" | b"XX") if must_exist.is_none() => must_exist = Some(option == b"XX"),
            unit @ (b"EX" | b"PX") if expiry.is_none() => {
                match options.next().and_then(|time| duration(time, unit == b"EX")) {
                    Some(Duration::ZERO) | None => {
                        return Reply::Error("ERR invalid expire time in 'set' command");
                    }
                    after => expiry = after,
                }
            }
            _ => return Reply::Error("ERR syntax error"),
        }
    }
    if must_exist.is_some_and(|must| must != store.get(timers, key).is_some()) {
        return Reply::Bulk(None);
    }
    store.set(timers, key, value);
    expiry.into_iter().for_each(|after| _ = store.expire(timers, key, after));
    OK
}

fn increment(store: &mut Store, timers: &Timers, key: &[u8]) -> Reply<'static> {
    let Some(entry) = store.get(timers, key) else {
        store.set(timers, key, b"1");
        return Reply::Integer(1);
    };
    let Some(number) = integer(&entry.value) else { return NOT_AN_INTEGER };
    let Some(number) = number.checked_add(1) else {
        return Reply::Error("ERR increment or decrement would overflow");
    };
    entry.value = number.to_string().into();
    Reply::Integer(number)
}

fn integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// A negative time has passed already.
fn duration(word: &[u8], in_seconds: bool) -> Option<Duration> {
    let count = integer(word)?.max(0).unsigned_abs();
    Some(if in_seconds { Duration::from_secs(count) } else { Duration::from_millis(count) })
}
