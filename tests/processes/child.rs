//! Runs a test again in a process of its own.

use std::process::Command;
use std::{env, fmt, thread};

use test_support::Trace;
use tracing::{Event, Level, Metadata, span};

/// The command that runs the calling test again, or `None` if this is that second run.
pub(crate) fn child() -> Option<Command> {
    env::var_os("NETLOOP_TEST_CHILD").is_none().then(|| {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env("NETLOOP_TEST_CHILD", "1");
        command
    })
}

pub(crate) fn in_child(test: fn()) {
    let Some(mut child) = child() else { return test() };
    let output = child.output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"),
        "{output:?}"
    );
}

/// Records the events at `level` and above, from every thread.
pub(crate) fn capture_logs(level: Level) -> Trace {
    struct Logs(Trace, Level);
    impl tracing::Subscriber for Logs {
        fn enabled(&self, metadata: &Metadata<'_>) -> bool {
            metadata.is_event() && *metadata.level() <= self.1
        }
        fn event(&self, event: &Event<'_>) {
            let mut fields = Vec::new();
            event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
                let name =
                    if field.name() == "message" { String::new() } else { format!("{field}=") };
                fields.push(format!("{name}{value:?}"))
            });
            self.0.log(fields.join(" "));
        }
        fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
            unreachable!("spans are not enabled")
        }
        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }
    let trace = Trace::default();
    tracing::subscriber::set_global_default(Logs(trace.clone(), level)).unwrap();
    trace
}
