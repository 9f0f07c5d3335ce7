//! What a request costs under perfmark's layers, and under the tracers that services use. Nothing crosses a socket,
//! whose noise would hide that.

mod drive;
mod layers;
mod rivals;
mod shop;

use floors::turns::{Contender, take_turns};

const ROUNDS: usize = 100;

fn main() {
    println!("floors a request; the target for a layer is 15");
    layers::measure("no trigger armed");
    perfmark::on_snapshot(drop);
    layers::measure("triggers armed");

    let mut contenders = [
        Contender::floor(),
        shop::contender("untraced", shop::untraced::app(), || ()),
        shop::contender("perfmark", shop::under_perfmark::app(), || ()),
        shop::contender("fastrace", shop::under_fastrace::app(), rivals::fastrace::start()),
        shop::contender("tracing with OpenTelemetry", shop::under_tracing::app(), rivals::tracing::start()),
    ];
    take_turns(&mut contenders, ROUNDS);
    let [floor, untraced, tracers @ ..] = &contenders;
    let added = |tracer: &Contender<'_>| (tracer.median() - untraced.median()) / floor.median();
    println!(
        "\nthe front end and the back end take {:.0} floors untraced; added to that:",
        untraced.median() / floor.median()
    );
    tracers.iter().for_each(|tracer| println!("{:<44}{:>8.1}", tracer.name, added(tracer)));
    let share = added(&tracers[0]) / added(&tracers[1]).min(added(&tracers[2]));
    println!("perfmark adds {share:.2} of what the best other does; the target is 0.5");

    let requests = (ROUNDS + ROUNDS / 10) * floors::turns::BATCH as usize;
    assert_eq!(
        rivals::SPANS.each_ref().map(|spans| spans.load(std::sync::atomic::Ordering::Relaxed)),
        [requests * shop::SPANS; 2]
    );
    let trace = perfmark::dump();
    let last = trace.named("order").last().and_then(|order| order.parent()).expect("perfmark has recorded");
    assert_eq!(trace.caused_by(last).tasks().count(), shop::SPANS);
}
