//! Prints results as rows of a Markdown table, as they come.

use std::time::Duration;

/// A measured amount.
#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    /// Things a second.
    Rate(f64),
    /// A share of 1, where more is better.
    Share(f64),
    /// A number, where less is better.
    Count(u64),
}

impl Figure {
    pub fn rate(count: u64, time: Duration) -> Self {
        Self::Rate(count as f64 / time.as_secs_f64())
    }

    pub fn median(figures: impl Iterator<Item = Self>) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        figures[figures.len() / 2]
    }

    /// A number that is lower for the better of two figures.
    fn cost(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(count) | Self::Count(count) => count as f64,
            Self::Rate(amount) | Self::Share(amount) => amount.recip(),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Time(time) if time.as_secs() > 0 => format!("{:.2} s", time.as_secs_f64()),
            Self::Time(time) => format!("{:.1} ms", time.as_secs_f64() * 1e3),
            Self::Bytes(bytes) => format!("{} MiB", bytes >> 20),
            Self::Rate(rate) => format!("{rate:.0}/s"),
            Self::Share(share) => format!("{:.0}%", share * 100.0),
            Self::Count(count) => count.to_string(),
        }
    }
}

/// One line of results.
pub struct Row {
    case: String,
    weir: Figure,
    other: Option<(String, Figure)>,
    target: Option<(String, bool)>,
}

impl Row {
    pub fn new(case: impl Into<String>, weir: Figure) -> Self {
        Self { case: case.into(), weir, other: None, target: None }
    }

    pub fn beside(self, name: &str, other: Figure) -> Self {
        Self { other: Some((name.into(), other)), ..self }
    }

    /// The target is to be `times` as good as the other figure.
    pub fn needs_ratio(self, times: f64) -> Self {
        Self { target: Some((format!("{times}x"), self.ratio().unwrap() >= times)), ..self }
    }

    pub fn needs_within(self, limit: Figure) -> Self {
        Self { target: Some((limit.text(), self.weir.cost() <= limit.cost())), ..self }
    }

    fn ratio(&self) -> Option<f64> {
        self.other.as_ref().map(|(_, other)| other.cost() / self.weir.cost())
    }
}

pub struct Table {
    filters: Vec<String>,
    rows: usize,
    misses: usize,
}

impl Table {
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, rows: 0, misses: 0 }
    }

    /// Whether `group` was asked for. If so, this starts its table.
    pub fn wants(&self, group: &str) -> bool {
        let wanted =
            self.filters.is_empty() || self.filters.iter().any(|part| group.contains(part));
        if wanted {
            println!(
                "\n### {group}\n\n| Case | Weir | Beside | Ratio | Target |\n|---|---|---|---|---|"
            );
        }
        wanted
    }

    pub fn add(&mut self, row: Row) {
        let other = row.other.as_ref().map(|(name, figure)| format!("{name}: {}", figure.text()));
        let ratio = row.ratio().map(|ratio| format!("{ratio:.2}x"));
        let target = row
            .target
            .as_ref()
            .map(|(target, met)| format!("{target}: {}", if *met { "met" } else { "**missed**" }));
        let [other, ratio, target] = [other, ratio, target].map(Option::unwrap_or_default);
        println!("| {} | {} | {other} | {ratio} | {target} |", row.case, row.weir.text());
        self.rows += 1;
        self.misses += usize::from(row.target.is_some_and(|(_, met)| !met));
    }

    pub fn finish(self) {
        assert!(self.rows > 0, "no group's name contains any of {:?}", self.filters);
        println!("\n{} figures, {} targets missed", self.rows, self.misses);
    }
}
