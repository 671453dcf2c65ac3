//! Times Weir beside its baselines on real servers. `dev/bench` installs those and runs this.
//!
//! Arguments pick the groups whose names contain them. `WEIR_BENCH_SCALE` multiplies the large sizes.

#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod budget;
mod cohort;
mod flush;
mod handoff;
mod measure;
mod operator;
mod pods;
mod rollout;
mod table;

use table::Table;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let mut table = Table::new(filters);
    cohort::run(&mut table).await;
    flush::run(&mut table).await;
    budget::run(&mut table).await;
    handoff::run(&mut table).await;
    rollout::run(&mut table).await;
    operator::run(&mut table).await;
    pods::run(&mut table).await;
    table.finish();
}

/// `count`, times `WEIR_BENCH_SCALE`.
fn scaled(count: u64) -> u64 {
    let scale = std::env::var("WEIR_BENCH_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    (count as f64 * scale) as u64
}
