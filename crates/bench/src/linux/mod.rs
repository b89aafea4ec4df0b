//! Runs the rows. Every measurement gets a fresh process, and the contestants take turns.

mod kv;
mod load;
mod ping_pong;
mod protocols;
mod report;
mod rows;
mod servers;
mod system;
mod tasks;
mod timers;

use std::error::Error;

use report::Results;
use rows::{Contestant, ROWS, Row};
use system::Worker;

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;

/// How much of each workload to run.
#[derive(Clone, Copy)]
struct Scale {
    is_smoke: bool,
}

impl Scale {
    fn of(self, full: u64) -> u64 {
        if self.is_smoke { (full / 100).max(1) } else { full }
    }
}

pub(crate) fn run(arguments: &[String]) -> Outcome<()> {
    let (flags, words): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|it| it.starts_with("--"));
    if let Some(unknown) =
        flags.iter().find(|flag| !["--json", "--smoke", "--worker"].contains(flag))
    {
        return Err(format!("unknown option {unknown}; the options are --json and --smoke").into());
    }
    let scale = Scale { is_smoke: flags.contains(&"--smoke") };
    system::raise_descriptor_limit()?;
    if let ([row, contestant], true) = (&words[..], flags.contains(&"--worker")) {
        return work(find(row)?, contestant, scale);
    }

    let rows = if words.is_empty() {
        Ok(ROWS.iter().collect())
    } else {
        words.into_iter().map(find).collect::<Outcome<Vec<_>>>()
    }?;
    let is_json = flags.contains(&"--json");
    if !is_json {
        println!("{}", report::header());
    }
    for row in rows {
        let results = measure(row, scale)?;
        println!("{}", if is_json { results.to_json() } else { results.to_line() });
    }
    Ok(())
}

fn find(name: &str) -> Outcome<&'static Row> {
    let names = || ROWS.iter().map(|row| row.name).collect::<Vec<_>>().join(", ");
    Ok(ROWS
        .iter()
        .find(|row| row.name == name)
        .ok_or_else(|| format!("no row {name:?}; the rows are {}", names()))?)
}

fn measure(row: &'static Row, scale: Scale) -> Outcome<Results> {
    let (mut results, rounds) = (Results::new(row), if scale.is_smoke { 1 } else { ROUNDS });
    for round in 0..rounds {
        // Each round starts with another contestant, so that none always follows the same one.
        for (name, contestant) in
            row.contestants.iter().cycle().skip(round).take(row.contestants.len())
        {
            report::progress(&format!("{} {}/{rounds} {name}", row.name, round + 1));
            let mut worker = Worker::start(row.name, name, scale)?;
            let line = worker
                .first_line()
                .map_err(|error| format!("{} on {}: {error}", name, row.name))?;
            if let Some(package) = line.strip_prefix("install ") {
                results.skip(name, package);
                continue;
            }
            results.add(
                name,
                match (contestant, row.load) {
                    (Contestant::Server(_), Some(load)) => {
                        let server = worker.serving(line.parse()?);
                        system::on_load_core(|| load(&server, scale))?
                    }
                    _ => line.parse()?,
                },
            );
        }
    }
    report::progress("");
    Ok(results)
}

/// The other process: prints a figure, or the address of a server that runs until it is killed.
fn work(row: &Row, contestant: &str, scale: Scale) -> Outcome<()> {
    system::die_with_parent()?;
    system::pin(system::SERVER_CORE);
    match row
        .contestants
        .iter()
        .find(|(name, _)| *name == contestant)
        .ok_or("no such contestant")?
        .1
    {
        Contestant::Timed(measure) => println!("{}", measure(scale)),
        Contestant::Server(serve) => serve()?,
    }
    Ok(())
}
