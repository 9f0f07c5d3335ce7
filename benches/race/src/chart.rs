//! The README's bar chart. Its colours suit a light page and a dark one.

use std::fmt::Write;

pub fn svg(mut bars: Vec<(&str, f64)>) -> String {
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (longest, height) = (bars.last().map_or(1.0, |bar| bar.1), 40 + 26 * bars.len());
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"680\" height=\"{height}\" font-family=\"sans-serif\" \
         font-size=\"14\" fill=\"#7a8494\">\n<text y=\"16\">One traced call, in units of two clock reads. Shorter is better.</text>\n"
    );
    for (row, (name, floors)) in bars.into_iter().enumerate() {
        let (y, width) = (32 + 26 * row, floors / longest * 490.0);
        let style = if name == "perfmark" { " fill=\"#2f7bf5\" font-weight=\"bold\"" } else { "" };
        _ = writeln!(
            svg,
            "<g{style} transform=\"translate(130 {y})\"><text x=\"-10\" y=\"14\" text-anchor=\"end\">{name}</text>\
             <rect width=\"{width:.1}\" height=\"18\" rx=\"2\"/><text x=\"{:.1}\" y=\"14\">{floors:.2}</text></g>",
            width + 8.0
        );
    }
    svg + "</svg>\n"
}
