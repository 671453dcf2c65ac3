//! What keeps a flag from being turned on or off.

use super::{Facts, least_version};
use crate::{
    api::flag_rollout::{Flag, FlagStatus},
    operator::rollout::Reading::{self, Off, On},
};

impl Facts<'_> {
    /// Whether a permitted change has reached a first template. The rollout that it starts there must
    /// not take the permit from the other targets, in the middle of one `helm upgrade`. And
    /// while any pod still has the flag on, turning it back on adds nothing new.
    fn has_begun(&self, index: usize, to: Reading) -> bool {
        let flag = &self.spec.flags[index];
        self.last(flag)
            .is_some_and(|last| if to == On { last.may_turn_on } else { last.may_turn_off })
            && self
                .readings(index)
                .any(|(witness, reading)| reading == to && (to == On || !witness.is_pod()))
    }

    /// Why the flag at `index` may not be turned on, given the statuses of the flags before it.
    pub(super) fn keeps_off(&self, index: usize, earlier: &[FlagStatus]) -> Option<String> {
        let (flag, strict) = (&self.spec.flags[index], !self.has_begun(index, On));
        let version = least_version(flag).and_then(|least| {
            (self.absent(None, strict).or_else(|| self.below(&least, false)))
                .or_else(|| self.unsettled(None).filter(|_| strict))
        });
        let prerequisite = |(other, required): (usize, &Flag)| {
            let off = self.absent(Some(required), strict).or_else(|| self.against(other, On));
            let soaking = self
                .soak_left(required, &earlier[other])
                .map(|_| format!("{} has not soaked", required.name));
            off.or_else(|| {
                self.unready(required)
                    .or_else(|| self.unsettled(Some(required)))
                    .or(soaking)
                    .filter(|_| strict)
            })
        };
        self.absent(Some(flag), strict)
            .or(version)
            .or_else(|| self.prerequisites(index).find_map(prerequisite))
    }

    /// The flags that the one at `index` requires, directly or not.
    pub(super) fn prerequisites(&self, index: usize) -> impl Iterator<Item = (usize, &Flag)> {
        let mut needed = vec![index];
        for (other, flag) in self.spec.flags[..index].iter().enumerate().rev() {
            if needed.iter().any(|later| self.spec.flags[*later].needs(flag)) {
                needed.push(other);
            }
        }
        self.flags().filter(move |(other, _)| needed[1..].contains(other))
    }

    /// Why the flag at `index` may not be turned off.
    pub(super) fn keeps_on(&self, index: usize) -> Option<String> {
        let strict = !self.has_begun(index, Off);
        let mut dependants =
            self.flags().filter(|(other, _)| self.prerequisites(*other).any(|it| it.0 == index));
        dependants.find_map(|(other, dependant)| {
            let enabled = dependant
                .enabled
                .then(|| format!("{} requires it, and is enabled", dependant.name));
            let recent = (!self.spec_is_settled).then(|| "the spec has only just changed".into());
            (enabled
                .or_else(|| self.absent(Some(dependant), strict))
                .or_else(|| self.against(other, Off)))
            .or_else(|| self.uncleared(dependant).or(recent.filter(|_| strict)))
        })
    }

    /// A target that may still make a pod with `flag` on, from an older template. A rollout that began
    /// after the flag was cleared does not count, so that a bad one can be taken back.
    pub(super) fn uncleared(&self, flag: &Flag) -> Option<String> {
        self.unsettled(Some(flag)).filter(|_| !self.last(flag).is_some_and(|last| last.is_cleared))
    }
}
