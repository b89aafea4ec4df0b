//! Starts the examples as processes.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::{fs, thread};

use test_support::DEADLINE;

/// A PEM file with a certificate for `localhost`, and its key.
pub(crate) fn identity() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.pem", std::process::id()));
        fs::write(&path, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
        path
    });
    &FILE
}

pub(crate) fn example(name: &str) -> Command {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut build = Command::new(env!("CARGO"));
        build
            .args(["build", "--quiet", "--workspace", "--examples"])
            .args((!cfg!(debug_assertions)).then_some("--release"));
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        assert!(build.arg("--target-dir").arg(target).status().unwrap().success());
        target.join(if cfg!(debug_assertions) { "debug" } else { "release" }).join("examples")
    });
    Command::new(DIRECTORY.join(name))
}

pub(crate) struct Running {
    pub(crate) child: Child,
    pub(crate) address: String,
}

impl Running {
    pub(crate) fn command(name: &str, address: &str) -> Command {
        let mut command = example(name);
        command
            .arg(address)
            .args((name == "tls_echo").then(|| [identity(), identity()]).into_iter().flatten());
        command
    }

    pub(crate) fn start(name: &str) -> Self {
        Self::spawn(&mut Self::command(name, "127.0.0.1:0"), "listening on ")
    }

    /// Waits for the line that gives the address after `announcement`.
    pub(crate) fn spawn(command: &mut Command, announcement: &'static str) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, line)) =
            (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            output.lines().map_while(Result::ok).for_each(|line| {
                _ = line.strip_prefix(announcement).map(|it| sender.send(it.to_owned()))
            })
        });
        let mut running = Self { child, address: String::new() };
        running.address = line.recv_timeout(DEADLINE).unwrap();
        running
    }

    pub(crate) fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
    }

    /// The nanoseconds that each thread has run for.
    pub(crate) fn cpu(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        threads
            .map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap())
            .collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
