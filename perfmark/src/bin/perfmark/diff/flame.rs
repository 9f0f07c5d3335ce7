//! The differential flame graph: widths are those of both sides together, and colours tell the change.

use super::change::Change;
use super::report::{growth, time};
use super::runs::{Key, Side};
use super::sites::Matching;
use perfmark_runtime::command::{folded_name, printable};
use quick_xml::escape::escape;
use std::collections::HashMap;
use std::fmt::Write;
use std::io;
use std::path::Path;

const WIDTH: f64 = 1200.0;
const ROW_HEIGHT: usize = 18;
const HEADER_HEIGHT: usize = 46;
/// Of a letter in the frames' font.
const LETTER_WIDTH: f64 = 7.3;
const NARROWEST: f64 = 0.3;
/// A change of this much gets the strongest colour.
const STRONGEST: f64 = 0.5;

pub struct Output<'a> {
    path: &'a Path,
    write: fn(&[Frame<'_>]) -> String,
}

impl<'a> Output<'a> {
    pub fn of_path(path: &'a Path) -> io::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let write = match &*extension {
            "svg" => svg,
            "html" => page,
            "folded" => folded,
            _ => {
                let why = "a flame graph's name ends in .svg, .html or .folded";
                return Err(io::Error::other(format!("cannot save {}: {why}", path.display())));
            }
        };
        Ok(Self { path, write })
    }

    pub fn save(&self, sides: &[Side; 2], matching: &Matching) -> io::Result<()> {
        std::fs::write(self.path, (self.write)(&frames(sides, matching)))
            .map_err(|cause| io::Error::other(format!("cannot save {}: {cause}", self.path.display())))
    }
}

struct Frame<'a> {
    /// It stands before this one.
    parent: Option<usize>,
    depth: usize,
    name: &'a str,
    /// By side and run, in nanoseconds.
    totals: [Vec<f64>; 2],
    self_times: [Vec<f64>; 2],
}

/// The stacks of all runs in one tree.
fn frames<'a>(sides: &'a [Side; 2], matching: &'a Matching) -> Vec<Frame<'a>> {
    let zeroes = || sides.each_ref().map(|side| vec![0.0; side.runs.len()]);
    let mut frames: Vec<Frame<'_>> = Vec::new();
    let mut known: HashMap<(Option<usize>, &Key), usize> = HashMap::new();
    // The new side first, so that its order is the graph's.
    for (side, Side { runs, .. }) in sides.iter().enumerate().rev() {
        for (run, tree) in runs.iter().map(|run| &run.tree).enumerate() {
            let mut open: Vec<usize> = Vec::new();
            for (key, row) in tree {
                open.truncate(row.depth);
                let (parent, key) = (open.last().copied(), matching.new_key(key));
                let index = *known.entry((parent, key)).or_insert_with(|| {
                    let (depth, name) = (row.depth, matching.title(key));
                    frames.push(Frame { parent, depth, name, totals: zeroes(), self_times: zeroes() });
                    frames.len() - 1
                });
                frames[index].totals[side][run] += row.total.as_nanos() as f64;
                frames[index].self_times[side][run] += row.self_time.as_nanos() as f64;
                open.push(index);
            }
        }
    }
    frames
}

/// Unlike medians, those of a frame's children fit inside its own.
fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// `outer;inner OLD NEW`, as flame graph tools read it.
fn folded(frames: &[Frame<'_>]) -> String {
    let line = |frame: &Frame<'_>| {
        let outwards = std::iter::successors(Some(frame), |frame| Some(&frames[frame.parent?]));
        let mut names: Vec<String> = outwards.map(|frame| folded_name(frame.name)).collect();
        names.reverse();
        format!("{} {:.0} {:.0}\n", names.join(";"), mean(&frame.self_times[0]), mean(&frame.self_times[1]))
    };
    frames.iter().map(line).collect()
}

fn page(frames: &[Frame<'_>]) -> String {
    format!("<!doctype html>\n<meta charset=\"utf-8\">\n<title>perfmark diff</title>\n{}", svg(frames))
}

/// So a stack that has shrunk or gone is still in sight.
fn both_sides(frame: &Frame<'_>) -> f64 {
    mean(&frame.totals[0]) + mean(&frame.totals[1])
}

fn svg(frames: &[Frame<'_>]) -> String {
    let outermost = frames.iter().filter(|frame| frame.parent.is_none());
    let scale = WIDTH / outermost.map(both_sides).sum::<f64>().max(1.0);
    // Where the next child of each frame begins.
    let mut next_left: HashMap<Option<usize>, f64> = HashMap::new();
    let (mut shapes, mut rows) = (String::new(), 0);
    for (index, frame) in frames.iter().enumerate() {
        let width = both_sides(frame) * scale;
        let next = next_left.entry(frame.parent).or_default();
        let left = std::mem::replace(next, *next + width);
        next_left.insert(Some(index), left);
        if width >= NARROWEST {
            rows = rows.max(frame.depth + 1);
            draw(&mut shapes, frame, left, width);
        }
    }
    let height = HEADER_HEIGHT + rows * ROW_HEIGHT;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="4" y="16">Widths are the old and new times together. With all inside it, a red stack got slower and a blue one faster.</text>
<text x="4" y="32">A grey one is within the noise. Point at one for its figures.</text>
{shapes}</svg>
"##
    )
}

fn draw(shapes: &mut String, frame: &Frame<'_>, left: f64, width: f64) {
    let [total, own] = [&frame.totals, &frame.self_times].map(|[old, new]| Change::between(old, new));
    let figures =
        |change: Change| format!("{} -> {} ({})", time(change.old), time(change.new), growth(change));
    let name = printable(frame.name);
    let tooltip = escape(format!("{name}\ntotal {}\nself {}", figures(total), figures(own)));
    let room = ((width - 6.0) / LETTER_WIDTH) as usize;
    // Half a number would be a wrong one.
    let whole = [format!("{name} {}", growth(total)), name.clone()]
        .into_iter()
        .find(|text| text.chars().count() <= room);
    let cut = || if room > 3 { name.chars().take(room - 1).chain(['…']).collect() } else { String::new() };
    let label = escape(whole.unwrap_or_else(cut));
    let (top, height, fill) = (HEADER_HEIGHT + frame.depth * ROW_HEIGHT, ROW_HEIGHT - 1, colour(total));
    // The inner `svg` cuts off letters that are wider than usual.
    _ = writeln!(
        shapes,
        r##"<svg x="{left:.1}" y="{top}" width="{width:.1}" height="{height}"><title>{tooltip}</title><rect width="100%" height="100%" fill="{fill}" stroke="#fff"/><text x="3" y="13">{label}</text></svg>"##
    );
}

fn colour(change: Change) -> String {
    if change.is_real == Some(false) || change.growth() == 0.0 {
        return "#e2e2e2".to_owned();
    }
    let pale = (215.0 - 110.0 * (change.growth().abs() / STRONGEST).min(1.0)) as u8;
    match change.growth() > 0.0 {
        true => format!("rgb(255,{pale},{pale})"),
        false => format!("rgb({pale},{},255)", pale / 2 + 112),
    }
}
