//! The ratios as an SVG bar chart, on a logarithmic scale around 1.

use crate::results::{Row, short};

const ROW: usize = 26;
/// Where a ratio of 1 stands, and how far a factor of ten reaches.
const PARITY: f64 = 520.0;
const DECADE: f64 = 150.0;

fn x(ratio: f64) -> f64 {
    (PARITY + DECADE * ratio.log10().clamp(-2.0, 1.2)).round()
}

pub fn draw(rows: &[Row]) -> String {
    let rows = Vec::from_iter(rows.iter().filter(|row| row.target.is_finite()));
    let height = 60 + ROW * rows.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" font-family="sans-serif" font-size="13">
<rect width="760" height="{height}" fill="#fff"/>
<text x="10" y="20">Berth divided by its peer: left is better. A tick marks the target; an orange bar misses it.</text>
"##
    );
    for ratio in [0.01, 0.1, 1.0, 10.0] {
        let (x, bottom) = (x(ratio), height - 20);
        svg += &format!("<path d=\"M{x} 32V{bottom}\" stroke=\"#bbb\"/>");
        svg += &format!(
            "<text x=\"{x}\" y=\"{}\" text-anchor=\"middle\">{ratio}</text>\n",
            height - 6
        );
    }
    for (at, Row { id, ratio, target, .. }) in rows.iter().enumerate() {
        let (middle, colour) = (48 + at * ROW, if ratio <= target { "#2a7ab0" } else { "#d9822b" });
        let (baseline, top) = (middle + 4, middle - 11);
        svg += &format!("<text x=\"10\" y=\"{baseline}\">{id}</text>");
        svg += &format!(
            "<text x=\"205\" y=\"{baseline}\" text-anchor=\"end\">{}</text>",
            short(*ratio)
        );
        svg += &format!(
            "<path d=\"M{PARITY} {middle}H{}\" stroke=\"{colour}\" stroke-width=\"14\"/>",
            x(*ratio)
        );
        svg +=
            &format!("<path d=\"M{} {top}v22\" stroke=\"#000\" stroke-width=\"2\"/>\n", x(*target));
    }
    svg + "</svg>\n"
}
