//! Medians, ratios and their two printed forms. In every row, less is better.

use std::io::{self, IsTerminal};

use super::rows::Row;

pub(super) struct Results {
    row: &'static Row,
    samples: Vec<(&'static str, Vec<f64>)>,
}

impl Results {
    pub(super) fn new(row: &'static Row) -> Self {
        Self { row, samples: row.contestants.iter().map(|(name, _)| (*name, Vec::new())).collect() }
    }

    pub(super) fn add(&mut self, contestant: &str, sample: f64) {
        self.samples
            .iter_mut()
            .filter(|(name, _)| *name == contestant)
            .for_each(|(_, samples)| samples.push(sample));
    }

    /// Leaves out a peer that is not installed.
    pub(super) fn skip(&mut self, contestant: &str, package: &str) {
        if let Some(at) = self.samples.iter().position(|(name, _)| *name == contestant) {
            self.samples.remove(at);
            progress("");
            eprintln!("{}: skipped {contestant}; install {package}", self.row.name);
        }
    }

    pub(super) fn to_json(&self) -> String {
        let results: serde_json::Map<_, _> =
            self.medians().map(|(name, median)| (name.into(), median.into())).collect();
        serde_json::json!({ "row": self.row.name, "unit": self.row.unit, "results": results })
            .to_string()
    }

    pub(super) fn to_line(&self) -> String {
        let of =
            |wanted| self.medians().find(|(name, _)| *name == wanted).map(|(_, median)| median);
        let (ours, limit) =
            (of("netloop").unwrap_or(f64::NAN), of("limit").map_or("-".into(), figure));
        let others = || self.medians().filter(|(name, _)| !["netloop", "limit"].contains(name));
        let best = others()
            .filter(|(name, _)| !name.starts_with("netloop"))
            .map(|(_, median)| median)
            .min_by(f64::total_cmp);
        let ratio = best.map_or("-".into(), |best| format!("{:.2}x", best / ours));
        let others: Vec<_> =
            others().map(|(name, median)| format!("{name} {}", figure(median))).collect();
        let own = self.samples[0].1.iter().copied();
        let spread = (own.clone().fold(f64::MIN, f64::max) - own.fold(f64::MAX, f64::min)) / ours;
        columns([
            self.row.name,
            self.row.unit,
            &figure(ours),
            &limit,
            &ratio,
            &format!("{:.0}%", spread * 100.0),
            &others.join(", "),
        ])
    }

    fn medians(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.samples.iter().map(|(name, samples)| (*name, median(samples.clone())))
    }
}

pub(super) fn header() -> String {
    columns(["row", "unit", "netloop", "limit", "vs best", "spread", "peers"])
}

pub(super) fn progress(step: &str) {
    if io::stderr().is_terminal() {
        eprint!("\r\x1b[K{step}");
    }
}

pub(super) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn columns([row, unit, ours, limit, ratio, spread, peers]: [&str; 7]) -> String {
    format!("{row:<15} {unit:<6} {ours:>8} {limit:>8} {ratio:>8} {spread:>7}  {peers}")
}

fn figure(value: f64) -> String {
    format!("{value:.0$}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
}
