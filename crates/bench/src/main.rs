//! netloop beside its peers, and beside a bare loop. `docs/performance.md` has the method.
//!
//! `cargo run --release -p netloop-bench -- [--json] [--smoke] [ROW…]` measures. With `--table` or
//! `--chart`, it reads the JSON of a run from its input, and prints Markdown or SVG.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    let outcome = linux::run(&std::env::args().skip(1).collect::<Vec<_>>());
    #[cfg(not(target_os = "linux"))]
    let outcome: Result<(), String> = Err("the benchmark reads /proc, so it needs Linux".into());
    outcome.map_or_else(
        |error| {
            eprintln!("netloop-bench: {error}");
            1.into()
        },
        |()| 0.into(),
    )
}
