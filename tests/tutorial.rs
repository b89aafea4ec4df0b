//! The program that the tutorial builds. `manual.rs` checks that the page shows the same.

use nio_loop::prelude::*;
use pipeline::prelude::*;

fn adder() -> impl ChannelHandler {
    let mut total = 0i64;
    Pipeline::new(LengthField::new(Width::U32)).stage(Utf8).on_message(move |cx, text| {
        match text.parse().ok().and_then(|number| total.checked_add(number)) {
            Some(sum) => {
                total = sum;
                cx.write(&total.to_string());
            }
            None => {
                cx.write("not a number, or too large");
                cx.close();
            }
        }
    })
}

fn main() -> Result<(), BoxError> {
    let group = NioEventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group).handler(adder).bind("127.0.0.1:7007")?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

#[test]
fn adds_however_the_input_is_split_and_closes_on_nonsense() {
    let mut channel = EmbeddedChannel::new(adder());
    channel.write_inbound(b"\0\0\0\x0240\0\0");
    channel.write_inbound(b"\0\x012");
    assert_eq!(channel.read_outbound(), b"\0\0\0\x0240\0\0\0\x0242");

    channel.write_inbound(b"\0\0\0\x03two");
    assert!(channel.read_outbound().ends_with(b"too large"));
    assert!(channel.output_ended());
}
