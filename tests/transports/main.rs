//! One suite, written once, for every transport.

mod moving;
mod peer;
mod suite;

use std::sync::atomic::{AtomicUsize, Ordering};

fn unique_name() -> String {
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    format!("netloop-{}-{}", std::process::id(), NAMES.fetch_add(1, Ordering::Relaxed))
}

fn tcp() -> String {
    "127.0.0.1:0".into()
}

#[cfg(unix)]
fn unix() -> String {
    format!("unix:{}", std::env::temp_dir().join(unique_name()).display())
}

fn local() -> String {
    format!("local:{}", unique_name())
}

macro_rules! suite {
    ($module:ident, $group:expr, $address:ident) => {
        suite!($module, $group, $address:
            echo_survives_bulk_and_a_half_close,
            events_come_once_and_in_order,
            a_peer_that_does_not_read_pauses_the_server,
            a_close_delivers_everything_despite_unread_input,
            a_half_closed_channel_is_idle_and_still_writes,
            writes_from_many_threads_keep_their_order,
            a_panic_resets_only_its_channel,
            a_vanished_peer_fails_the_writer,
            a_closed_server_refuses_and_keeps_its_channels,
            a_shutdown_waits_for_closing_channels,
            a_shutdown_ends_by_its_time_out,
            a_move_under_traffic_loses_nothing
        );
    };
    ($module:ident, $group:expr, $address:ident: $($test:ident),*) => {
        mod $module {
            #[allow(unused_imports)]
            use {nio_loop::prelude::*, oio_loop::ThreadPerChannelEventLoopGroup};
            $(
                #[test]
                fn $test() {
                    crate::suite::$test(|| $group, &crate::$address());
                }
            )*
        }
    };
}

suite!(nio_tcp, NioEventLoopGroup::new().unwrap(), tcp);
#[cfg(unix)]
suite!(nio_unix, NioEventLoopGroup::new().unwrap(), unix);
suite!(nio_local, NioEventLoop::new().unwrap(), local);
suite!(oio_tcp, ThreadPerChannelEventLoopGroup::new(), tcp);
#[cfg(unix)]
suite!(oio_unix, ThreadPerChannelEventLoopGroup::new(), unix);
suite!(oio_local, ThreadPerChannelEventLoopGroup::new(), local);
suite!(default_local, DefaultEventLoopGroup::new().unwrap(), local);
