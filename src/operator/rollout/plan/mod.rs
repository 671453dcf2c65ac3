//! The plan: a pure function of the spec, what was observed, the last status and the time.

mod evidence;
mod gates;
#[cfg(test)]
mod simulation;

use std::time::Duration;

pub(super) use evidence::title;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Reading::{self, Off, On},
    TargetView, Version,
    probe::{UNANSWERED, UNCONFIRMED},
};
use crate::api::flag_rollout::{Flag, FlagRolloutSpec, FlagState, FlagStatus, Mode};

/// Everything that a plan rests on.
pub struct Facts<'a> {
    /// The spec.
    pub spec: &'a FlagRolloutSpec,
    /// One for each of its targets.
    pub views: &'a [TargetView],
    /// The flags in the last status, which may be lost.
    pub previous: &'a [FlagStatus],
    /// The recorded version floor.
    pub floor: Option<Version>,
    /// Whether every change that was admitted under an earlier spec has had time to show.
    pub spec_is_settled: bool,
    /// The time.
    pub now: Timestamp,
}

/// What to say, to permit and to do.
#[derive(Debug, Default)]
pub struct Plan {
    /// One for each flag.
    pub flags: Vec<FlagStatus>,
    /// It must be recorded before anything else here takes effect.
    pub floor: Option<Version>,
    /// The changes that Manage makes.
    pub steps: Vec<Step>,
    /// What is out of order.
    pub violation: Option<String>,
    /// The first flag that is neither as the spec says nor the user's to set.
    pub pending: Option<usize>,
    /// When the soonest soak ends.
    pub soak_ends_in: Option<Duration>,
}

/// Setting one flag in one target, by their indexes, to what the spec says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The target.
    pub target: usize,
    /// The flag.
    pub flag: usize,
}

/// Plans.
pub fn plan(facts: &Facts) -> Plan {
    let mut plan = Plan { floor: facts.floor.clone(), ..Plan::default() };
    let mut is_users_turn = Vec::new();
    for (index, flag) in facts.spec.flags.iter().enumerate() {
        let (least, goal) = (least_version(flag), if flag.enabled { On } else { Off });
        let obstacle = match flag.enabled {
            true => facts.keeps_off(index, &plan.flags),
            false => facts.keeps_on(index),
        };
        let mut status = facts.observe(index);
        status.may_turn_on = flag.enabled && obstacle.is_none();
        status.may_turn_off =
            if flag.enabled { facts.keeps_on(index).is_none() } else { obstacle.is_none() };
        status.is_cleared = !status.may_turn_on
            && facts
                .absent(Some(flag), false)
                .or_else(|| facts.against(index, Off))
                .or_else(|| facts.uncleared(flag))
                .is_none();
        let may_linger = facts.absent(Some(flag), false).is_some()
            && facts.last(flag).is_some_and(|last| last.holds_version);
        status.holds_version =
            status.may_turn_on || may_linger || facts.may_be_on(index, least.as_ref());
        if flag.irreversible && status.holds_version {
            plan.floor = plan.floor.max(least);
        }

        let to_set =
            facts.spec.targets.iter().zip(facts.views).enumerate().filter(|(_, (target, view))| {
                let shown = view.workload.as_ref().map(|it| it.template.readings[index]);
                let pods_agree = target.probe.is_some()
                    && view.pods.iter().all(|pod| pod.build.readings[index] == goal);
                flag.is_in(target)
                    && shown.is_some_and(|it| {
                        it != goal && !(pods_agree && matches!(it, Reading::Unknown(_)))
                    })
            });
        let mut yours = None;
        for (number, (target, view)) in to_set.filter(|_| obstacle.is_none()) {
            match (facts.spec.mode, view.workload.as_ref().and_then(|it| it.unwritable[index])) {
                (Mode::Manage, None) => plan.steps.push(Step { target: number, flag: index }),
                (Mode::Manage, Some(why)) => {
                    yours = Some(format!("Weir cannot set it: {} {why}", title(target)))
                }
                (Mode::Guard, _) => {
                    yours =
                        Some(format!("you may now turn it {} in {}", goal.name(), title(target)))
                }
            }
        }
        let soak_left = facts.soak_left(flag, &status);
        plan.soak_ends_in = plan.soak_ends_in.into_iter().chain(soak_left).min();
        let is_yours = yours.is_some() && facts.spec.mode == Mode::Guard;
        (status.state, status.waiting_for) = facts.state(index, &status, obstacle, yours);
        is_users_turn.push(is_yours && status.state != FlagState::Unknown);
        // A target that joins a fleet which has the flag off is the first to turn it on.
        let is_ripe = flag.enabled
            && facts
                .prerequisites(index)
                .all(|(other, it)| facts.soak_left(it, &plan.flags[other]).is_none());
        if !is_ripe && facts.showing(index, Off).is_some() {
            status.may_start_on = false;
        }
        plan.flags.push(status);
    }
    plan.pending = facts.first_pending(&plan.flags, is_users_turn);
    plan.violation = facts.violation(plan.floor.as_ref().filter(|_| facts.floor.is_some()));
    plan
}

fn least_version(flag: &Flag) -> Option<Version> {
    flag.min_version.as_deref().and_then(Version::parse)
}

impl Facts<'_> {
    fn flags(&self) -> impl Iterator<Item = (usize, &Flag)> {
        self.spec.flags.iter().enumerate()
    }

    fn last(&self, flag: &Flag) -> Option<&FlagStatus> {
        self.previous.iter().find(|status| status.name == flag.name)
    }

    /// The part of the flag's status that needs no decision.
    fn observe(&self, index: usize) -> FlagStatus {
        let flag = &self.spec.flags[index];
        let pods = || self.readings(index).filter(|(witness, _)| witness.is_pod());
        let is_broken = self.absent(Some(flag), true).is_some()
            || self.readings(index).any(|(_, it)| ![On, UNANSWERED, UNCONFIRMED].contains(&it));
        let is_whole = || {
            self.against(index, On)
                .or_else(|| self.unready(flag))
                .or_else(|| self.unsettled(Some(flag)))
                .is_none()
        };
        // Kubernetes keeps whole seconds, and a soak must not end early.
        let next_second = Timestamp::from_second(self.now.as_second() + 1).unwrap_or(self.now);
        let since = self.last(flag).and_then(|last| last.on_since.clone());
        let too_old = least_version(flag).is_some_and(|least| self.below(&least, true).is_some());
        FlagStatus {
            name: flag.name.clone(),
            pods: pods().count() as i64,
            pods_on: pods().filter(|(_, reading)| *reading == On).count() as i64,
            on_since: since
                .or_else(|| is_whole().then_some(Time(next_second)))
                .filter(|_| !is_broken),
            may_start_on: !too_old
                && self.prerequisites(index).all(|(other, _)| self.showing(other, Off).is_none()),
            may_start_off: self
                .flags()
                .all(|(other, it)| !it.needs(flag) || self.showing(other, On).is_none()),
            ..FlagStatus::default()
        }
    }

    fn soak_left(&self, flag: &Flag, status: &FlagStatus) -> Option<Duration> {
        let soak = flag.soak?.0;
        let Some(since) = &status.on_since else { return Some(soak).filter(|it| !it.is_zero()) };
        let left = self.now.duration_until(since.0.checked_add(soak).ok()?);
        Duration::try_from(left).ok().filter(|left| !left.is_zero())
    }

    fn state(
        &self,
        index: usize,
        status: &FlagStatus,
        obstacle: Option<String>,
        yours: Option<String>,
    ) -> (FlagState, Option<String>) {
        let flag = &self.spec.flags[index];
        let unknown = self.readings(index).find_map(|(witness, reading)| match reading {
            Reading::Unknown(why) => Some(witness.says(why)),
            _ => None,
        });
        if let Some(cause) = self.absent(Some(flag), true).or(unknown) {
            return (FlagState::Unknown, Some(cause));
        }
        let (goal, moving, staying) = match flag.enabled {
            true => (On, FlagState::Enabling, FlagState::Off),
            false => (Off, FlagState::Disabling, FlagState::On),
        };
        let Some(laggard) = self.against(index, goal) else {
            return match (flag.enabled, &status.on_since, self.soak_left(flag, status)) {
                (false, ..) => (FlagState::Off, None),
                (true, None, _) => {
                    (moving, self.unready(flag).or_else(|| self.unsettled(Some(flag))))
                }
                (true, Some(_), Some(_)) => {
                    (FlagState::Soaking, flag.soak.map(|soak| format!("it soaks for {soak}")))
                }
                (true, Some(_), None) => (FlagState::On, None),
            };
        };
        let templates_agree =
            self.readings(index).all(|(witness, reading)| witness.is_pod() || reading == goal);
        match (obstacle, yours) {
            (Some(obstacle), _) if !templates_agree => (FlagState::Blocked, Some(obstacle)),
            (_, Some(yours)) if self.showing(index, goal).is_none() => (staying, Some(yours)),
            (_, yours) => (moving, yours.or(Some(laggard))),
        }
    }

    /// A flag that waits behind one that is the user's to set is no more pending than that one.
    fn first_pending(&self, statuses: &[FlagStatus], is_users_turn: Vec<bool>) -> Option<usize> {
        let is_related =
            |a: usize, b: usize| self.prerequisites(a.max(b)).any(|(other, _)| other == a.min(b));
        let waits_for_user = |index: usize| {
            let behind = |other: usize| {
                is_users_turn[other]
                    && is_related(index, other)
                    && (other < index) == self.spec.flags[index].enabled
            };
            is_users_turn[index]
                || (statuses[index].state == FlagState::Blocked && (0..statuses.len()).any(behind))
        };
        let pending =
            |index: &usize| statuses[*index].waiting_for.is_some() && !waits_for_user(*index);
        // On the way down, the last flag is the one that moves.
        (0..statuses.len())
            .filter(pending)
            .min_by_key(|index| statuses[*index].state == FlagState::Blocked)
    }

    fn violation(&self, floor: Option<&Version>) -> Option<String> {
        let of_flag = |(index, flag): (usize, &Flag)| {
            let on = self.showing(index, On)?;
            let lacking = self.prerequisites(index).find_map(|(other, _)| self.showing(other, Off));
            Some(format!(
                "{on}, while {}",
                lacking.or_else(|| self.below(&least_version(flag)?, true))?
            ))
        };
        let of_floor = || {
            Some(format!("an irreversible flag may have run, and {}", self.below(floor?, true)?))
        };
        self.flags().find_map(of_flag).or_else(of_floor)
    }
}
