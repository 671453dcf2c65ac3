//! From a plan to status. It is pure.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Reading,
    plan::{Facts, Plan, title},
};
use crate::{
    api::{
        ConditionType, Problem, Reason, Status, Truth,
        annotation::SYNC,
        flag_rollout::{FlagRolloutDetail, FlagRolloutStatus, FlagState, FlagStatus, TargetStatus},
    },
    operator::conditions::Stamp,
};

/// How often Weir has set each flag, by target and flag.
pub type Writes = BTreeMap<String, BTreeMap<String, i32>>;

/// What status says beside the plan.
pub struct Circumstances<'a> {
    pub generation: i64,
    pub previous: &'a FlagRolloutStatus,
    pub sync: Option<String>,
    pub writes: &'a Writes,
    /// Whether changes to targets are gated, if that is known.
    pub is_gated: Option<bool>,
    /// What keeps Weir from carrying the plan out.
    pub hindrance: Option<Problem>,
}

/// The status, and when the same facts will call for another.
pub fn of_plan(
    facts: &Facts,
    plan: &Plan,
    around: Circumstances,
) -> (FlagRolloutStatus, Option<Duration>) {
    let last = &around.previous.detail;
    let progress = |flags: &[FlagStatus]| {
        flags.iter().map(|it| (it.state, it.pods_on, it.waiting_for.clone())).collect::<Vec<_>>()
    };
    let stood_still = around.previous.common.observed_generation == around.generation
        && progress(&last.flags) == progress(&plan.flags);
    let now = Timestamp::from_second(facts.now.as_second()).unwrap_or(facts.now);
    let progressed = last.last_progress_time.clone().filter(|_| stood_still).unwrap_or(Time(now));
    let idle = facts.now.duration_since(progressed.0).try_into().unwrap_or_default();
    let patience = facts.spec.progress_deadline.0.saturating_sub(idle);

    let violation = plan.violation.as_ref().map(|violation| {
        Problem::new(
            Reason::OrderViolated,
            format!("Out of order: {violation}. Turn the later flag off, or supply what it lacks."),
        )
    });
    let pending = plan.pending.map(|index| &plan.flags[index]);
    let waiting = pending.map(|flag| {
        let reason = if patience.is_zero() && flag.state != FlagState::Soaking {
            Reason::RolloutStuck
        } else {
            Reason::RollingOut
        };
        Problem::new(
            reason,
            format!(
                "{} is {:?}: {}.",
                flag.name,
                flag.state,
                flag.waiting_for.as_deref().unwrap_or_default()
            ),
        )
    });
    let ready = match violation.clone().or(around.hindrance).or(waiting) {
        Some(problem) => (Truth::False, problem),
        None => (Truth::True, Problem::new(Reason::FlagsSettled, settled(plan))),
    };
    let safe = match (violation, plan.flags.iter().find(|flag| flag.state == FlagState::Unknown)) {
        (Some(violation), _) => (Truth::False, violation),
        (_, Some(flag)) => (
            Truth::Unknown,
            Problem::new(Reason::NotChecked, format!("The state of {} is unknown.", flag.name)),
        ),
        _ => (Truth::True, Problem::new(Reason::InOrder, "No flag is out of order.")),
    };
    let stamp =
        Stamp { generation: around.generation, previous: &around.previous.common, now: facts.now };
    let (mut common, stalls_in) =
        conditions(&stamp, ready, safe, enforcement(facts, around.is_gated));
    common.last_handled_sync = around.sync;

    let on = plan
        .flags
        .iter()
        .filter(|flag| matches!(flag.state, FlagState::On | FlagState::Soaking))
        .count();
    let detail = FlagRolloutDetail {
        flags: plan.flags.clone(),
        targets: targets(facts, last, around.writes),
        flags_on: Some(format!("{on}/{}", plan.flags.len())),
        version_floor: plan.floor.as_ref().map(ToString::to_string),
        last_progress_time: Some(progressed),
    };
    let stuck_in = pending.and(Some(patience)).filter(|left| !left.is_zero());
    (
        FlagRolloutStatus { common, detail },
        [stalls_in, stuck_in, plan.soak_ends_in].into_iter().flatten().min(),
    )
}

/// The status when nothing could be observed. It keeps the records, and permits nothing.
pub fn of_problem(
    generation: i64,
    previous: &FlagRolloutStatus,
    problem: Problem,
) -> FlagRolloutStatus {
    let stamp = Stamp { generation, previous: &previous.common, now: Timestamp::now() };
    let unknown =
        || (Truth::Unknown, Problem::new(Reason::NotChecked, "The targets could not be read."));
    let (common, _) = conditions(&stamp, (Truth::False, problem), unknown(), unknown());
    FlagRolloutStatus {
        common,
        detail: FlagRolloutDetail { flags: Vec::new(), flags_on: None, ..previous.detail.clone() },
    }
}

type Finding = (Truth, Problem);

fn conditions(
    stamp: &Stamp,
    ready: Finding,
    safe: Finding,
    enforced: Finding,
) -> (Status, Option<Duration>) {
    let (progress, stalls_in) = stamp.progress(&ready.1);
    let found = [
        (ConditionType::Ready, ready),
        (ConditionType::Safe, safe),
        (ConditionType::Enforced, enforced),
    ];
    let conditions =
        found.iter().map(|(type_, (truth, cause))| stamp.condition(*type_, *truth, cause));
    let conditions = conditions.chain(progress).collect();
    (Status { observed_generation: stamp.generation, conditions, ..Status::default() }, stalls_in)
}

fn settled(plan: &Plan) -> String {
    let yours = plan.flags.iter().filter(|flag| flag.state != FlagState::Blocked);
    let next = yours
        .filter_map(|flag| Some(format!("{}: {}.", flag.name, flag.waiting_for.as_ref()?)))
        .next();
    next.unwrap_or_else(|| "Every flag is as the spec says.".into())
}

fn enforcement(facts: &Facts, is_gated: Option<bool>) -> Finding {
    let hidden = facts.spec.targets.iter().zip(facts.views).find_map(|(target, view)| {
        let readings = facts.spec.flags.iter().zip(&view.workload.as_ref()?.template.readings);
        readings.filter(|(flag, _)| flag.is_in(target)).find_map(|(flag, reading)| match reading {
            Reading::Unknown(why) => {
                Some(format!("Admission cannot see {}: {} {why}.", flag.name, title(target)))
            }
            _ => None,
        })
    });
    match (is_gated, hidden) {
        (None, _) => (
            Truth::Unknown,
            Problem::new(Reason::NotChecked, "No target exists to test admission on."),
        ),
        (Some(false), _) => (Truth::False, admission_missing()),
        (_, Some(hidden)) => (Truth::False, Problem::new(Reason::FlagInvisible, hidden)),
        _ => (
            Truth::True,
            Problem::new(
                Reason::AdmissionActive,
                "The API server refuses changes that are out of order.",
            ),
        ),
    }
}

pub fn admission_missing() -> Problem {
    let message = "Weir's admission policies are not in force. Install the chart with admission.enabled; the API server then takes up to a minute.";
    Problem::new(Reason::AdmissionMissing, message)
}

pub fn conflict(flag: &str, target: &str) -> Problem {
    let message = format!(
        "Something keeps undoing {flag} in {target}, so Weir has stopped setting it. Take the flag out of that manager's manifest and set the annotation {SYNC} to a new value, or use mode: Guard."
    );
    Problem::new(Reason::FlagConflict, message)
}

/// A target that is missing keeps its last record, so that creating it anew is no way around the order.
fn targets(facts: &Facts, last: &FlagRolloutDetail, writes: &Writes) -> Vec<TargetStatus> {
    let record = |(target, view): (&crate::api::flag_rollout::Target, &super::TargetView)| {
        let Some(workload) = &view.workload else {
            return last.targets.iter().find(|it| it.name == target.name).cloned();
        };
        let flags = facts
            .spec
            .flags
            .iter()
            .zip(&workload.template.readings)
            .filter(|(flag, _)| flag.is_in(target));
        Some(TargetStatus {
            name: target.name.clone(),
            version: workload
                .template
                .version
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            flags: flags
                .map(|(flag, reading)| (flag.name.clone(), reading.name().into()))
                .collect(),
            writes: writes.get(&target.name).cloned().unwrap_or_default(),
        })
    };
    facts.spec.targets.iter().zip(facts.views).filter_map(record).collect()
}
