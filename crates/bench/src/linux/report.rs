//! Medians, ratios and their printed forms. In every row, less is better.

use std::io::{self, IsTerminal};

use serde_json::{Value, json};

use super::Outcome;
use super::rows::{self, Row};

pub(super) type Samples = Vec<f64>;

pub(super) struct Figures {
    pub(super) row: &'static Row,
    medians: Vec<(&'static str, f64)>,
    /// The range of the middle half of netloop's samples, as a share of their median.
    spread: f64,
}

impl Figures {
    /// netloop's samples come first.
    pub(super) fn new(row: &'static Row, samples: Vec<(&'static str, Samples)>) -> Self {
        let ours = |share| quantile(samples[0].1.clone(), share);
        let spread = (ours(0.75) - ours(0.25)) / ours(0.5);
        let medians = samples.into_iter().map(|(name, it)| (name, quantile(it, 0.5))).collect();
        Self { row, medians, spread }
    }

    pub(super) fn from_json(line: &str) -> Outcome<Self> {
        let object: Value = serde_json::from_str(line)?;
        let row = rows::find(object["row"].as_str().unwrap_or_default())?;
        let median =
            |(name, _): &(&'static str, _)| Some((*name, object["results"][name].as_f64()?));
        let spread = object["spread"].as_f64().ok_or("a row has no spread")?;
        Ok(Self { row, medians: row.contestants.iter().filter_map(median).collect(), spread })
    }

    pub(super) fn to_json(&self) -> String {
        let results: Value = self.medians.iter().copied().collect();
        let Row { name, unit, .. } = self.row;
        json!({ "row": name, "unit": unit, "results": results, "spread": self.spread }).to_string()
    }

    pub(super) fn to_line(&self) -> String {
        columns(self.cells().each_ref().map(String::as_str))
    }

    /// The best figure among the peers whose names start with `family`, over netloop's.
    pub(super) fn ratio_to(&self, family: &str) -> Option<f64> {
        let peers = self.medians.iter().filter(|(name, _)| {
            name.starts_with(family) && !name.starts_with("netloop") && *name != "limit"
        });
        Some(peers.map(|(_, median)| *median).min_by(f64::total_cmp)? / self.of("netloop")?)
    }

    fn of(&self, wanted: &str) -> Option<f64> {
        Some(self.medians.iter().find(|(name, _)| *name == wanted)?.1)
    }

    fn cells(&self) -> [String; 7] {
        let others = self.medians.iter().filter(|(name, _)| !["netloop", "limit"].contains(name));
        let others: Vec<_> = others.map(|(name, it)| format!("{name} {}", figure(*it))).collect();
        [
            self.row.name.into(),
            self.row.unit.into(),
            self.of("netloop").map_or("-".into(), figure),
            self.of("limit").map_or("-".into(), figure),
            self.ratio_to("").map_or("-".into(), |ratio| format!("{ratio:.2}x")),
            format!("{:.0}%", self.spread * 100.0),
            others.join(", "),
        ]
    }
}

pub(super) fn header() -> String {
    columns(["row", "unit", "netloop", "limit", "vs best", "spread", "others"])
}

pub(super) fn markdown(rows: &[Figures]) -> String {
    let line = |figures: &Figures| {
        let ([row, unit, ours, limit, ratio, spread, others], Row { workload, .. }) =
            (figures.cells(), figures.row);
        format!(
            "| `{row}` | {workload} | {unit} | {ours} | {others} | {limit} | {ratio} | {spread} |\n"
        )
    };
    let header = "| Row | Workload | Unit | netloop | Others | Limit | Ratio | Spread |\n";
    [header.into(), "|---".repeat(8) + "|\n"].into_iter().chain(rows.iter().map(line)).collect()
}

/// All the progress that a log gets.
pub(super) fn begin(row: &Row) {
    if !io::stderr().is_terminal() {
        eprintln!("measuring {}", row.name);
    }
}

pub(super) fn progress(step: &str) {
    if io::stderr().is_terminal() {
        eprint!("\r\x1b[K{step}");
    }
}

pub(super) fn quantile(mut samples: Samples, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

fn columns([row, unit, ours, limit, ratio, spread, others]: [&str; 7]) -> String {
    format!("{row:<15} {unit:<6} {ours:>8} {limit:>8} {ratio:>8} {spread:>7}  {others}")
}

fn figure(value: f64) -> String {
    format!("{value:.0$}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
}
