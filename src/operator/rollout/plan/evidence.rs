//! What the targets show of one flag or one version. Each answer names the pod or workload behind it.

use super::Facts;
use crate::{
    api::flag_rollout::{Flag, Target},
    operator::rollout::{Build, Reading, TargetView, Version, probe::UNANSWERED},
};

/// A pod or a template.
pub struct Witness<'a> {
    target: &'a Target,
    pod: Option<&'a str>,
    /// Why it is not ready or not settled.
    state: Option<&'static str>,
    pub build: &'a Build,
}

impl Witness<'_> {
    /// A sentence about it, with any state that explains why it is still so.
    pub fn says(&self, what: &str) -> String {
        let state = self.state.map(|state| format!(", and {state}")).unwrap_or_default();
        match self.pod {
            Some(pod) => format!("pod {pod} {what}{state}"),
            None => format!("{} {what} in its template", title(self.target)),
        }
    }

    pub fn is_pod(&self) -> bool {
        self.pod.is_some()
    }
}

pub fn title(target: &Target) -> String {
    format!("{:?} {}", target.kind, target.name)
}

impl Facts<'_> {
    /// The targets that have `flag`, or all of them.
    pub(super) fn targets(
        &self,
        flag: Option<&Flag>,
    ) -> impl Iterator<Item = (&Target, &TargetView)> {
        self.spec
            .targets
            .iter()
            .zip(self.views)
            .filter(move |(target, _)| flag.is_none_or(|it| it.is_in(target)))
    }

    /// The templates and then the pods of those targets.
    pub(super) fn witnesses(&self, flag: Option<&Flag>) -> impl Iterator<Item = Witness<'_>> {
        self.targets(flag).flat_map(|(target, view)| {
            let held = view.workload.as_ref().and_then(|it| it.unsettled);
            let template = view.workload.iter().map(move |it| Witness {
                target,
                pod: None,
                state: held,
                build: &it.template,
            });
            let pods = view.pods.iter().map(move |it| Witness {
                target,
                pod: Some(&it.name),
                state: it.unready,
                build: &it.build,
            });
            template.chain(pods)
        })
    }

    /// Each witness's reading of the flag at `index`. Where pods are probed, they speak for a template
    /// that does not show it.
    pub(super) fn readings(&self, index: usize) -> impl Iterator<Item = (Witness<'_>, Reading)> {
        let readings = self
            .witnesses(Some(&self.spec.flags[index]))
            .map(move |it| (it.build.readings[index], it));
        readings
            .filter(|(reading, it)| {
                it.is_pod() || it.target.probe.is_none() || !matches!(reading, Reading::Unknown(_))
            })
            .map(|(reading, witness)| (witness, reading))
    }

    /// A witness that does not surely have the flag at `index` as `wanted`.
    pub(super) fn against(&self, index: usize, wanted: Reading) -> Option<String> {
        let (flag, mut others) =
            (&self.spec.flags[index], self.readings(index).filter(|it| it.1 != wanted));
        let (witness, reading) = others.next()?;
        let sentence = match reading {
            Reading::Unknown(why) => format!("{} is unknown: {}", flag.name, witness.says(why)),
            known => witness.says(&format!("has {} {}", flag.name, known.name())),
        };
        Some(self.with_cause(sentence, &witness, others.count()))
    }

    /// A witness that surely has the flag at `index` as `reading`.
    pub(super) fn showing(&self, index: usize, reading: Reading) -> Option<String> {
        let (witness, _) = self.readings(index).find(|it| it.1 == reading)?;
        Some(witness.says(&format!("has {} {}", self.spec.flags[index].name, reading.name())))
    }

    /// Whether the flag at `index` may be on in a version that has it.
    pub(super) fn may_be_on(&self, index: usize, least: Option<&Version>) -> bool {
        self.readings(index).any(|(witness, reading)| {
            let predates =
                witness.build.version.as_ref().is_some_and(|version| Some(version) < least);
            reading == Reading::On
                || (reading != Reading::Off && reading != UNANSWERED && !predates)
        })
    }

    /// A witness whose version is below `least`, or with `surely` false cannot be read.
    pub(super) fn below(&self, least: &Version, surely: bool) -> Option<String> {
        let mut low = self
            .witnesses(None)
            .filter(|it| it.build.version.as_ref().map_or(!surely, |version| version < least));
        let witness = low.next()?;
        let sentence = witness.says(&match &witness.build.version {
            Some(version) => format!("has version {version}, below {least}"),
            None => "has no version in its image tag or its label app.kubernetes.io/version".into(),
        });
        Some(self.with_cause(sentence, &witness, low.count()))
    }

    /// A target that does not exist, or with `needs_pods` has none.
    pub(super) fn absent(&self, flag: Option<&Flag>, needs_pods: bool) -> Option<String> {
        self.targets(flag).find_map(|(target, view)| match view.workload {
            None => Some(format!("{} does not exist", title(target))),
            Some(_) => (needs_pods && view.pods.is_empty())
                .then(|| format!("{} has no pods", title(target))),
        })
    }

    /// A target that may still make a pod from an older template.
    pub(super) fn unsettled(&self, flag: Option<&Flag>) -> Option<String> {
        self.targets(flag).find_map(|(target, view)| {
            Some(format!("{} {}", title(target), view.workload.as_ref()?.unsettled?))
        })
    }

    pub(super) fn unready(&self, flag: &Flag) -> Option<String> {
        self.witnesses(Some(flag)).find_map(|it| Some(format!("pod {} {}", it.pod?, it.state?)))
    }

    /// Adds how many more there are, and what keeps the witness's workload from replacing it.
    fn with_cause(&self, sentence: String, witness: &Witness, more: usize) -> String {
        let more = if more > 0 { format!(" (and {more} more)") } else { String::new() };
        let (target, view) = self
            .targets(None)
            .find(|it| it.0.name == witness.target.name)
            .expect("it is one of them");
        let broken = view
            .pods
            .iter()
            .find(|pod| pod.unready == Some("keeps restarting") && Some(&*pod.name) != witness.pod);
        let cause = match (broken, view.workload.as_ref().and_then(|it| it.unsettled)) {
            (Some(pod), _) => format!("; pod {} keeps restarting", pod.name),
            (_, Some(state)) if witness.is_pod() => format!("; {} {state}", title(target)),
            _ => String::new(),
        };
        format!("{sentence}{more}{cause}")
    }
}
