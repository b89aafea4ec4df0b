//! Runs the rows. Every contestant has a process of its own, and they take turns.

mod chart;
mod kv;
mod load;
mod netty;
mod ping_pong;
mod protocols;
mod report;
mod rows;
mod servers;
mod submit;
mod system;
mod tasks;
mod timers;

use std::error::Error;
use std::io;
use std::time::{Duration, Instant};

use report::{Figures, Samples};
use rows::{Contestant, Kind, Load, ROWS, Row};
use system::Worker;

type Outcome<T> = Result<T, Box<dyn Error>>;

const OPTIONS: [&str; 5] = ["--json", "--smoke", "--table", "--chart", "--worker"];
/// A row has as many rounds as fit in this time, after the first, but no fewer than three.
const ROW_TIME: Duration = Duration::from_secs(7);
const FEWEST_ROUNDS: usize = 3;

/// How much of each workload to run.
#[derive(Clone, Copy)]
struct Scale {
    is_smoke: bool,
}

impl Scale {
    fn divisor(self) -> u64 {
        if self.is_smoke { 100 } else { 1 }
    }

    fn of(self, full: u64) -> u64 {
        (full / self.divisor()).max(1)
    }
}

pub(crate) fn run(arguments: &[String]) -> Outcome<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|it| it.starts_with("--"));
    if let Some(unknown) = flags.iter().find(|flag| !OPTIONS.contains(flag)) {
        let known = OPTIONS[..4].join(", ");
        return Err(format!("unknown option {unknown}; the options are {known}").into());
    }
    let (has, scale) =
        (|flag| flags.contains(&flag), Scale { is_smoke: flags.contains(&"--smoke") });
    if has("--table") || has("--chart") {
        let lines = io::stdin().lines().map(|line| Figures::from_json(&line?));
        let draw = if has("--chart") { chart::svg } else { report::markdown };
        print!("{}", draw(&lines.collect::<Outcome<Vec<_>>>()?));
        return Ok(());
    }
    system::raise_descriptor_limit()?;
    if let ([row, contestant], true) = (&words[..], has("--worker")) {
        return work(rows::find(row)?, contestant, scale);
    }

    let chosen = words.into_iter().map(rows::find).collect::<Outcome<Vec<_>>>()?;
    if !has("--json") {
        println!("{}", report::header());
    }
    for row in if chosen.is_empty() { ROWS.iter().collect() } else { chosen } {
        let figures = measure(row, scale).map_err(|error| format!("{}: {error}", row.name))?;
        report::progress("");
        println!("{}", if has("--json") { figures.to_json() } else { figures.to_line() });
    }
    Ok(())
}

fn measure(row: &'static Row, scale: Scale) -> Outcome<Figures> {
    report::begin(row);
    let mut entrants = Vec::new();
    for &(name, contestant) in row.contestants {
        match contestant.missing_package()? {
            Some(package) => eprintln!("{}: skipped {name}; install {package}", row.name),
            None => entrants.push(Entrant { row, name, worker: None, samples: Vec::new() }),
        }
    }
    let mut second_began = None;
    for round in 0.. {
        let has_time =
            round == 0 || second_began.get_or_insert_with(Instant::now).elapsed() < ROW_TIME;
        // An odd number of samples has a middle one.
        if round % 2 == 1 && (scale.is_smoke || round >= FEWEST_ROUNDS && !has_time) {
            break;
        }
        // Each round starts with another contestant, so that none always follows the same one.
        for index in (0..entrants.len()).cycle().skip(round).take(entrants.len()) {
            let name = entrants[index].name;
            report::progress(&format!("{} round {} {name}", row.name, round + 1));
            entrants[index].sample(scale).map_err(|error| format!("{name}: {error}"))?;
        }
    }
    Ok(Figures::new(row, entrants.into_iter().map(|it| (it.name, it.samples)).collect()))
}

struct Entrant {
    row: &'static Row,
    name: &'static str,
    /// A server that is warm, and is stopped while the others have their turns.
    worker: Option<Worker>,
    samples: Samples,
}

impl Entrant {
    fn sample(&mut self, scale: Scale) -> Outcome<()> {
        let start = || Worker::start(self.row.name, self.name, scale);
        let serve = |worker: &mut Worker, load: Load| system::on_load_core(|| load(worker, scale));
        let sample = match self.row.kind {
            Kind::Timed => start()?.announcement.parse()?,
            Kind::ServedAfresh(load) => serve(&mut start()?, load)?,
            Kind::Served(load) => {
                let (is_cold, began) = (self.worker.is_none(), Instant::now());
                let mut worker = self.worker.take().map_or_else(start, Worker::resume)?;
                // Whole samples, so that Java compiles what connects and closes too.
                let warm_up =
                    Duration::from_millis(scale.of(if worker.is_java { 5000 } else { 100 }));
                while is_cold && began.elapsed() < warm_up {
                    serve(&mut worker, load)?;
                }
                let sample = serve(&mut worker, load)?;
                self.worker = Some(worker.suspend()?);
                sample
            }
        };
        self.samples.push(sample);
        Ok(())
    }
}

/// The other process: prints a figure, or the address of a server that runs until it is killed.
fn work(row: &Row, contestant: &str, scale: Scale) -> Outcome<()> {
    system::die_with_parent()?;
    let found = row.contestants.iter().find(|(name, _)| *name == contestant);
    let contestant = found.ok_or("no such contestant")?.1;
    if !matches!(contestant, Contestant::Netty) {
        system::pin(system::SERVER_CORE);
    }
    match contestant {
        Contestant::Timed(measure) => println!("{}", measure(scale)),
        Contestant::Server(serve) => serve()?,
        Contestant::Netty => netty::exec(row.name, scale)?,
        Contestant::Redis => kv::redis()?,
    }
    Ok(())
}
