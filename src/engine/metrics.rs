//! Prometheus metrics. A series exists for as long as the engine that made it keeps it.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{LazyLock, OnceLock},
};

use parking_lot::Mutex;
pub use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use prometheus_client::{
    encoding::{EncodeMetric, text},
    metrics::{TypedMetric, family::Family},
    registry::Registry,
};

use super::ResourceId;

/// How many holders each series has. A task that replaces another may start before that one has ended.
static HOLDERS: LazyLock<Mutex<HashMap<(&str, Labels), usize>>> = LazyLock::new(Mutex::default);
static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Registry::with_prefix("weir").into());

type Labels = Vec<(&'static str, String)>;

/// What a [`Metric`] can measure with.
pub trait Instrument:
    TypedMetric + EncodeMetric + Clone + Default + std::fmt::Debug + Send + Sync + 'static
{
}

impl Instrument for Counter {}
impl Instrument for Gauge {}

/// A name and its meaning.
pub struct Metric<I> {
    name: &'static str,
    help: &'static str,
    family: OnceLock<Family<Labels, I>>,
}

impl<I: Instrument> Metric<I> {
    /// A metric named `weir_NAME`. It appears with its first series.
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, family: OnceLock::new() }
    }

    /// The series of one resource.
    pub fn of(&self, id: &ResourceId) -> Series<I> {
        self.labelled(id, None)
    }

    /// One of several series of a resource. The label's values must come from its spec.
    pub fn labelled<'a>(
        &self,
        id: &'a ResourceId,
        label: impl IntoIterator<Item = (&'static str, &'a str)>,
    ) -> Series<I> {
        let family = self.family.get_or_init(|| {
            let family = Family::default();
            REGISTRY.lock().register(self.name, self.help, family.clone());
            family
        });
        let labels = [("namespace", &*id.namespace), ("name", &id.name)].into_iter().chain(label);
        // The library writes values as they are.
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels: Labels = labels.map(|(name, value)| (name, escape(value))).collect();
        let mut holders = HOLDERS.lock();
        *holders.entry((self.name, labels.clone())).or_default() += 1;
        Series {
            instrument: family.get_or_create_owned(&labels),
            family: family.clone(),
            key: (self.name, labels),
        }
    }
}

/// One series of a metric. Dropping it removes the series.
pub struct Series<I: Instrument> {
    instrument: I,
    family: Family<Labels, I>,
    key: (&'static str, Labels),
}

impl<I: Instrument> Deref for Series<I> {
    type Target = I;

    fn deref(&self) -> &I {
        &self.instrument
    }
}

impl<I: Instrument> Drop for Series<I> {
    fn drop(&mut self) {
        let mut holders = HOLDERS.lock();
        match holders.get_mut(&self.key) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                holders.remove(&self.key);
                self.family.remove(&self.key.1);
            }
        }
    }
}

/// Gauges whose series exist only while their figures are known.
#[derive(Default)]
pub struct Gauges(Vec<Series<Gauge>>);

impl Gauges {
    /// Sets each metric's series to its figure. Every call must name the same metrics, in one order.
    pub fn show(
        &mut self,
        id: &ResourceId,
        label: Option<(&'static str, &str)>,
        figures: &[(&Metric<Gauge>, i64)],
    ) {
        if self.0.is_empty() {
            self.0 = figures.iter().map(|(metric, _)| metric.labelled(id, label)).collect();
        }
        for (series, (_, figure)) in self.0.iter().zip(figures) {
            series.set(*figure);
        }
    }

    /// Removes the series.
    pub fn hide(&mut self) {
        self.0.clear();
    }
}

/// Every series, in the OpenMetrics text format.
pub fn exposition() -> String {
    let mut exposition = String::new();
    text::encode(&mut exposition, &REGISTRY.lock()).expect("a string takes any write");
    exposition
}
