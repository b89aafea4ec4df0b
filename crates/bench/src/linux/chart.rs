//! Draws each row's ratios as bars, on a logarithmic scale.

use super::report::Figures;

/// The start of a contestant's name, its label and its colour.
const PEERS: [(&str, &str, &str); 4] = [
    ("netty", "Netty", "#0072b2"),
    ("tokio", "Tokio", "#e69f00"),
    ("calloop", "calloop", "#009e73"),
    ("redis", "redis-server", "#cc79a7"),
];
const WIDTH: f64 = 760.0;
const TOP: f64 = 72.0;
const BAR: f64 = 11.0;
const GAP: f64 = 7.0;
const LONGEST: f64 = 32.0;

pub(super) fn svg(rows: &[Figures]) -> String {
    let (mut bars, mut y) = (String::new(), TOP);
    for figures in rows.iter().filter(|figures| figures.ratio_to("").is_some()) {
        let top = y;
        for (family, _, colour) in PEERS {
            let Some(ratio) = figures.ratio_to(family) else { continue };
            let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            bars += &rectangle(left, y, (right - left).max(1.0), BAR - 1.0, colour);
            bars += &text(right + 4.0, y + BAR - 2.0, "font-size='10'", &format!("{ratio:.1}x"));
            y += BAR;
        }
        bars += &text(120.0, (top + y) / 2.0 + 3.0, "text-anchor='end'", figures.row.name);
        y += GAP;
    }

    let title = "The peer's cost over netloop's. 1x is a tie, and further right is better.";
    let mut frame =
        rectangle(0.0, 0.0, WIDTH, y, "white") + &text(10.0, 18.0, "font-size='14'", title);
    for (index, (_, label, colour)) in (0..).zip(PEERS) {
        let left = 10.0 + 90.0 * f64::from(index);
        frame += &(rectangle(left, 30.0, BAR, BAR, colour) + &text(left + 15.0, 40.0, "", label));
    }
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, LONGEST] {
        let colour = if ratio == 1.0 { "#444" } else { "#ddd" };
        frame += &rectangle(x(ratio) - 0.5, TOP - 6.0, 1.0, y - TOP + 6.0, colour);
        frame += &text(x(ratio), TOP - 10.0, "text-anchor='middle'", &format!("{ratio}x"));
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{y}' \
         font-family='sans-serif' font-size='12'>\n{frame}{bars}</svg>\n"
    )
}

fn x(ratio: f64) -> f64 {
    230.0 + 92.0 * ratio.clamp(0.5, LONGEST).log2()
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!("<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{height}' fill='{colour}'/>\n")
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {style}>{words}</text>\n")
}
