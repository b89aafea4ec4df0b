//! Processes, cores, CPU time and memory.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getrlimit, kill_process, set_parent_process_death_signal,
    setrlimit,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::Scale;

pub(super) const SERVER_CORE: usize = 0;
pub(super) const LOAD_CORE: usize = 1;

/// The cores that this process was allowed when it first asked.
static ALLOWED: LazyLock<CpuSet> =
    LazyLock::new(|| sched_getaffinity(None).expect("a thread can read its own affinity"));

/// The system's number for one of the two cores. With only one, both are it.
pub(super) fn core_number(core: usize) -> usize {
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| ALLOWED.is_set(cpu)).collect();
    cores[core % cores.len()]
}

/// Keeps this thread, and those that it starts, on one core.
pub(super) fn pin(core: usize) {
    let mut set = CpuSet::new();
    set.set(core_number(core));
    sched_setaffinity(None, &set).expect("a thread can narrow its own affinity");
}

pub(super) fn unpin() {
    sched_setaffinity(None, &ALLOWED).expect("a thread can restore its own affinity");
}

pub(super) fn on_load_core<R>(load: impl FnOnce() -> R) -> R {
    pin(LOAD_CORE);
    let outcome = load();
    unpin();
    outcome
}

pub(super) fn raise_descriptor_limit() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// Makes a worker end with the benchmark, however that ends.
pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

pub(super) fn own_cpu() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)
        .try_into()
        .expect("CPU time is not negative")
}

/// Resident bytes that are not mapped from a file.
pub(super) fn resident(process: impl std::fmt::Display) -> io::Result<f64> {
    let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup"))?;
    let kilobytes = rollup.lines().find_map(|line| {
        line.strip_prefix("Anonymous:")?.trim_end_matches("kB").trim().parse::<f64>().ok()
    });
    Ok(kilobytes.ok_or(io::ErrorKind::InvalidData)? * 1024.0)
}

/// A contestant's process. Dropping this ends it.
pub(super) struct Worker {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// Its first line: a figure, or a server's address.
    pub(super) announcement: String,
    pub(super) is_java: bool,
}

impl Worker {
    pub(super) fn start(row: &str, contestant: &str, scale: Scale) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--worker", row, contestant]).args(scale.is_smoke.then_some("--smoke"));
        command.env(super::protocols::IDENTITY_VARIABLE, &*super::protocols::IDENTITY);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let is_java = contestant == "netty";
        let mut worker = Self { child, output, announcement: String::new(), is_java };
        worker.announcement = worker.next_line()?;
        Ok(worker)
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.announcement.parse().map_err(io::Error::other)
    }

    /// The time that its threads have run for, in the kernel too. Those that have ended count.
    pub(super) fn cpu(&self) -> io::Result<Duration> {
        let process = nix::unistd::Pid::from_raw(self.child.id().cast_signed());
        Ok(nix::time::clock_getcpuclockid(process)?.now()?.into())
    }

    /// Java's resident size depends on its collector, so it is asked for its live heap.
    pub(super) fn memory(&mut self) -> io::Result<f64> {
        if !self.is_java {
            return resident(self.child.id());
        }
        self.child.stdin.as_mut().expect("it is piped").write_all(b"\n")?;
        self.next_line()?.parse().map_err(io::Error::other)
    }

    /// Stops it, once it has had a moment to close its last connections.
    pub(super) fn suspend(self) -> io::Result<Self> {
        thread::sleep(Duration::from_millis(3));
        self.signal(Signal::STOP)
    }

    pub(super) fn resume(self) -> io::Result<Self> {
        self.signal(Signal::CONT)
    }

    fn signal(self, signal: Signal) -> io::Result<Self> {
        kill_process(Pid::from_child(&self.child), signal)?;
        Ok(self)
    }

    fn next_line(&mut self) -> io::Result<String> {
        self.output.next().unwrap_or_else(|| Err(io::Error::other("it ended without a result")))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
