//! Which reports are worth a write to the API server, and when.

use std::time::Duration;

use futures::Stream;
use serde_json::Map;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::Report;

/// The least time between two reports, so that a burst of changes costs one write.
const VERDICT_GAP: Duration = Duration::from_millis(250);
/// The least time before a report whose only news is its figures.
const FIGURES_GAP: Duration = Duration::from_secs(30);
/// How long a figure must stay at zero, or away from it, for that to be news. Workers read their
/// figures at least every two seconds, so this takes two readings.
const CROSSING_TIME: Duration = Duration::from_millis(2500);

/// The reports worth passing on: the current one, each new verdict, each figure that reaches or
/// leaves zero, and other figures now and then.
pub fn paced(reports: watch::Receiver<Report>) -> impl Stream<Item = Report> + Send {
    futures::stream::unfold((reports, None), |(mut reports, last)| async move {
        if let Some((sent, at)) = last {
            sleep_until(at + VERDICT_GAP).await;
            let mut figures = reports.clone();
            tokio::select! {
                is_open = wait_for(&mut reports, |now| verdict(now) != verdict(&sent)) => is_open?,
                is_open = new_figures(&mut figures, &sent, at + FIGURES_GAP) => is_open?,
            }
        }
        let report = reports.borrow().clone();
        Some((report.clone(), (reports, Some((report, Instant::now())))))
    })
}

/// Waits for a figure to cross zero and stay there, or from `due` on for any change.
async fn new_figures(
    reports: &mut watch::Receiver<Report>,
    sent: &Report,
    due: Instant,
) -> Option<()> {
    let crossing = async {
        loop {
            wait_for(reports, |now| zeros(now) != zeros(sent)).await?;
            match timeout(CROSSING_TIME, wait_for(reports, |now| zeros(now) == zeros(sent))).await {
                Ok(is_open) => is_open?,
                Err(_) => return Some(()),
            }
        }
    };
    match tokio::time::timeout_at(due, crossing).await {
        Ok(is_open) => is_open,
        Err(_) => wait_for(reports, |now| now != sent).await,
    }
}

/// None once there will be no more reports.
async fn wait_for(
    reports: &mut watch::Receiver<Report>,
    is_wanted: impl FnMut(&Report) -> bool,
) -> Option<()> {
    reports.wait_for(is_wanted).await.ok().map(drop)
}

fn verdict(report: &Report) -> Report {
    Report { detail: Map::new(), ..report.clone() }
}

/// Each figure's name, and whether it is zero.
fn zeros(report: &Report) -> Vec<(&String, bool)> {
    report.detail.iter().filter_map(|(name, value)| Some((name, value.as_i64()? == 0))).collect()
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use serde_json::json;
    use tokio::time::sleep;

    use super::*;

    /// Reports a backlog each second, and returns the second and the backlog of those passed on.
    async fn passed_on(backlog_at: fn(u64) -> u64) -> Vec<(u64, u64)> {
        let report =
            |second| Report::default().with_detail(&json!({"backlog": backlog_at(second)}));
        let ((sender, reports), start) = (watch::channel(report(0)), Instant::now());
        let work = async move {
            for second in 1..50 {
                sleep(Duration::from_secs(1)).await;
                sender.send_replace(report(second));
            }
        };
        let seen = paced(reports)
            .map(|it| (start.elapsed().as_secs(), it.detail["backlog"].as_u64().unwrap()));
        tokio::join!(seen.collect(), work).0
    }

    #[tokio::test(start_paused = true)]
    async fn figure_that_leaves_or_reaches_zero_is_passed_on_within_seconds() {
        let seen = passed_on(|second| if (1..10).contains(&second) { 3000 } else { 0 }).await;
        assert_eq!(seen, [(0, 0), (3, 3000), (12, 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn figure_that_moves_or_flickers_waits_and_one_that_stands_is_never_sent_again() {
        assert_eq!(passed_on(|second| 1 + second / 7).await, [(0, 1), (30, 5)]);
        assert_eq!(passed_on(|second| second % 2).await, [(0, 0), (30, 1)]);
        assert_eq!(passed_on(|_| 7).await, [(0, 7)]);
    }
}
