//! Compiles and runs the Rust in the README and the manual.

macro_rules! pages {
    ($($module:ident = $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!($path)]
            mod $module {}
        )*
    };
}

pages! {
    readme = "../README.md",
    async_page = "../docs/async.md",
    channels = "../docs/channels.md",
    executors = "../docs/executors.md",
    monitoring = "../docs/monitoring.md",
    pipelines = "../docs/pipelines.md",
    tls_page = "../docs/tls.md",
    transports = "../docs/transports.md",
    guide_01 = "../docs/guide/01-executors.md",
    guide_02 = "../docs/guide/02-timers.md",
    guide_03 = "../docs/guide/03-single-thread.md",
    guide_04 = "../docs/guide/04-event-loop.md",
    guide_05 = "../docs/guide/05-thread-per-channel.md",
    guide_06 = "../docs/guide/06-nio-loop.md",
    guide_07 = "../docs/guide/07-building.md",
    guide_08 = "../docs/guide/08-iteration.md",
    guide_09 = "../docs/guide/09-wake-up.md",
    guide_10 = "../docs/guide/10-empty-poll.md",
    guide_11 = "../docs/guide/11-shutdown.md",
    guide_12 = "../docs/guide/12-channels.md",
}
