//! Compiles and runs the Rust in the README and the manual.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../docs/executors.md")]
mod executors {}

#[cfg(doctest)]
#[doc = include_str!("../docs/channels.md")]
mod channels {}

#[cfg(doctest)]
#[doc = include_str!("../docs/transports.md")]
mod transports {}

#[cfg(doctest)]
#[doc = include_str!("../docs/pipelines.md")]
mod pipelines_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/tls.md")]
mod tls_page {}

#[cfg(doctest)]
#[doc = include_str!("../docs/async.md")]
mod async_page {}
