//! Processes, cores, CPU time and memory.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::Scale;

pub(super) const SERVER_CORE: usize = 0;
pub(super) const LOAD_CORE: usize = 1;

/// The cores that this process was allowed when it first asked.
static ALLOWED: LazyLock<CpuSet> =
    LazyLock::new(|| sched_getaffinity(None).expect("a thread can read its own affinity"));

/// Keeps this thread, and those that it starts, on one core. With only one, both share it.
pub(super) fn pin(core: usize) {
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| ALLOWED.is_set(cpu)).collect();
    let mut set = CpuSet::new();
    set.set(cores[core % cores.len()]);
    sched_setaffinity(None, &set).expect("a thread can narrow its own affinity");
}

pub(super) fn on_load_core<R>(load: impl FnOnce() -> R) -> R {
    pin(LOAD_CORE);
    let outcome = load();
    sched_setaffinity(None, &ALLOWED).expect("a thread can restore its own affinity");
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

/// A contestant's process. Dropping this stops it.
pub(super) struct Worker(Child);

impl Worker {
    pub(super) fn start(row: &str, contestant: &str, scale: Scale) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--worker", row, contestant]).args(scale.is_smoke.then_some("--smoke"));
        command.env(super::protocols::IDENTITY_VARIABLE, &*super::protocols::IDENTITY);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map(Self)
    }

    pub(super) fn first_line(&mut self) -> io::Result<String> {
        let line = self.0.stdout.as_mut().and_then(|output| BufReader::new(output).lines().next());
        line.unwrap_or_else(|| Err(io::Error::other("it ended without a result")))
    }

    pub(super) fn serving(&self, address: SocketAddr) -> Serving {
        Serving { address, process: self.0.id() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A server under test.
pub(super) struct Serving {
    pub(super) address: SocketAddr,
    pub(super) process: u32,
}

impl Serving {
    /// The time that its threads have run for, in the kernel too.
    pub(super) fn cpu(&self) -> io::Result<Duration> {
        let of_thread = |thread: io::Result<fs::DirEntry>| {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            statistics
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse()
                .map(Duration::from_nanos)
                .map_err(io::Error::other)
        };
        fs::read_dir(format!("/proc/{}/task", self.process))?.map(of_thread).sum()
    }
}
