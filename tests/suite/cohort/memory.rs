//! Guarantee 3: the worker's memory does not grow with the cohort.

use serde_json::json;

use super::rig::{Rig, wide_members};
use crate::support::CohortSync;

const WIDTH: usize = 400;

/// The worker's peak RSS in bytes once it has read and compared two versions of `size` members.
/// They share none, so the new one is held and no time goes on writes.
async fn peak_rss(size: usize) -> usize {
    let rig = Rig::start().await;
    for start in (0..size).step_by(5000) {
        rig.add_outside(&wide_members(start..start + 5000, WIDTH)).await;
    }
    let mut sync = CohortSync::new("a", &rig.redis.url());
    sync.set(json!({"diff": {"memory": "2Mi"}}));
    sync.put("vip", &wide_members(size..2 * size, WIDTH));

    let mut worker = sync.serve();
    worker.wait_for_output(&format!("removes {size} of {size} members")).await;

    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[tokio::test]
async fn peak_memory_stays_level_as_the_cohort_grows() {
    let (small, large) = (peak_rss(20_000).await, peak_rss(200_000).await);

    let one_version = 200_000 * WIDTH;
    assert!(large < small + one_version / 4, "from {small} to {large} bytes");
}
