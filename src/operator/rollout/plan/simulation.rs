//! The planner against a model of two workloads, under random pod, spec and crash events.

use serde_json::json;

use super::*;
use crate::operator::rollout::{Build, PodView, Workload};

const REPLICAS: usize = 2;

#[derive(Clone)]
struct Pod {
    build: Build,
    ready: bool,
    terminating: bool,
}

struct Target {
    template: Build,
    /// What replaces an old pod that dies while the rollout is paused.
    old: Option<Build>,
    pods: Vec<Pod>,
    paused: bool,
}

struct World {
    spec: FlagRolloutSpec,
    targets: [Target; 2],
    status: Vec<FlagStatus>,
    floor: Option<Version>,
    seconds: i64,
    ran_irreversible: bool,
}

fn version(number: u8) -> Option<Version> {
    Version::parse(&number.to_string())
}

impl Target {
    fn new() -> Self {
        let template = Build { readings: vec![Off; 3], version: version(1) };
        let pod = Pod { build: template.clone(), ready: true, terminating: false };
        Self { template, old: None, pods: vec![pod; REPLICAS], paused: false }
    }

    fn change(&mut self, change: impl FnOnce(&mut Build)) {
        self.old.get_or_insert(self.template.clone());
        change(&mut self.template);
    }

    /// One move of the workload's controller or of a kubelet.
    fn advance(&mut self, random: &mut fastrand::Rng) {
        let running = self.pods.iter().filter(|pod| !pod.terminating).count();
        let outdated =
            self.pods.iter().position(|pod| !pod.terminating && pod.build != self.template);
        match random.u8(..4) {
            0 if running < REPLICAS => {
                let build =
                    self.old.clone().filter(|_| self.paused).unwrap_or(self.template.clone());
                self.pods.push(Pod { build, ready: false, terminating: false });
            }
            1 if !self.paused => match outdated {
                Some(index) => self.pods[index].terminating = true,
                None => self.old = None,
            },
            2 => self.pods.iter_mut().for_each(|pod| pod.ready = true),
            3 => self.pods.retain(|pod| !pod.terminating || random.bool()),
            _ => {}
        }
    }

    fn view(&self) -> TargetView {
        let pod = |pod: &Pod| PodView {
            name: "pod".into(),
            build: pod.build.clone(),
            unready: (!pod.ready || pod.terminating).then_some("is not ready"),
            ip: None,
            incarnation: String::new(),
        };
        let unsettled = (self.paused || self.old.is_some()).then_some("is rolling");
        let workload =
            Workload { template: self.template.clone(), unsettled, unwritable: vec![None; 3] };
        TargetView { workload: Some(workload), pods: self.pods.iter().map(pod).collect() }
    }
}

impl World {
    fn new() -> Self {
        let spec = json!({
            "mode": "Manage",
            "targets": [{"kind": "Deployment", "name": "x"}, {"kind": "StatefulSet", "name": "y"}],
            "flags": [
                {"name": "a", "env": "A", "enabled": false, "minVersion": "2", "irreversible": true, "soak": "5s"},
                {"name": "b", "env": "B", "enabled": false, "requires": ["a"], "minVersion": "3"},
                {"name": "c", "env": "C", "enabled": false, "requires": ["b"]},
            ],
        });
        let (spec, targets) =
            (serde_json::from_value(spec).unwrap(), [Target::new(), Target::new()]);
        Self { spec, targets, status: Vec::new(), floor: None, seconds: 0, ran_irreversible: false }
    }

    /// One reconcile, which dies after `writes` of its writes.
    fn reconcile(&mut self, writes: usize) -> Plan {
        let (views, now) = (
            self.targets.each_ref().map(Target::view),
            Timestamp::from_second(self.seconds).unwrap(),
        );
        let floor = self.floor.clone();
        let plan = plan(&Facts {
            spec: &self.spec,
            views: &views,
            previous: &self.status,
            floor,
            spec_is_settled: true,
            now,
        });
        assert_eq!(plan.violation, None);
        if writes > 0 {
            self.floor = plan.floor.clone();
        }
        if writes > 1 {
            self.status = plan.flags.clone();
        }
        for Step { target, flag } in plan.steps.iter().take(writes.saturating_sub(2)) {
            let reading = if self.spec.flags[*flag].enabled { On } else { Off };
            self.targets[*target].change(|build| build.readings[*flag] = reading);
        }
        plan
    }

    /// A user changes a version, if the admission policy would let them.
    fn set_version(&mut self, target: usize, number: u8) {
        let is_held = |(index, flag): (usize, &Flag)| {
            self.status.get(index).is_none_or(|it| it.holds_version).then(|| least_version(flag))
        };
        let floor = self
            .spec
            .flags
            .iter()
            .enumerate()
            .filter_map(is_held)
            .chain([self.floor.clone()])
            .max()
            .flatten();
        if version(number) >= floor || version(number) > self.targets[target].template.version {
            self.targets[target].change(|build| build.version = version(number));
        }
    }

    fn disturb(&mut self, random: &mut fastrand::Rng) {
        let target = random.usize(..2);
        match random.u8(..120) {
            0 => {
                let count = random.usize(..=3);
                self.spec
                    .flags
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, flag)| flag.enabled = index < count);
            }
            1..4 => self.set_version(target, [1, 2, 3, 3, 3][random.usize(..5)]),
            4 => self.status.clear(),
            5 => self.targets[target].paused = true,
            6..10 => self.targets[target].paused = false,
            10 => self.targets[target].pods.clear(),
            11 => drop(self.targets[target].pods.pop()),
            12 => self.targets[target].pods.iter_mut().for_each(|pod| pod.ready = false),
            _ => {}
        }
    }

    fn tick(&mut self, random: &mut fastrand::Rng) {
        self.seconds += 1;
        self.targets.iter_mut().for_each(|target| target.advance(random));
        let builds: Vec<_> =
            self.targets.iter().flat_map(|it| &it.pods).map(|pod| &pod.build).collect();
        let any_on = |flag: usize| builds.iter().any(|build| build.readings[flag] == On);
        let all_on = |flag: usize| builds.iter().all(|build| build.readings[flag] == On);
        let oldest = builds.iter().map(|build| build.version.clone()).min().unwrap_or(version(9));
        self.ran_irreversible |= any_on(0);
        assert!((!any_on(1) || all_on(0)) && (!any_on(2) || all_on(1)), "out of order: {builds:?}");
        assert!(
            (!self.ran_irreversible || oldest >= version(2))
                && (!any_on(1) || oldest >= version(3)),
            "too old: {builds:?}"
        );
    }
}

#[test]
fn no_state_is_out_of_order_and_every_rollout_ends_once_the_faults_stop() {
    let mut reached_last_flag = 0;
    for seed in 0..60 {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        for _ in 0..1500 {
            world.disturb(&mut random);
            world.reconcile(random.usize(..8));
            world.tick(&mut random);
            reached_last_flag += usize::from(world.targets[0].template.readings[2] == On);
        }
        for target in 0..2 {
            world.targets[target].paused = false;
            world.set_version(target, 3);
        }
        let ended = (0..2000).any(|_| {
            world.tick(&mut random);
            world.reconcile(usize::MAX).pending.is_none()
        });
        assert!(ended, "seed {seed}: {:?}", world.status);
        let goal: Vec<_> =
            world.spec.flags.iter().map(|flag| if flag.enabled { On } else { Off }).collect();
        assert!(
            world.targets.iter().flat_map(|it| &it.pods).all(|pod| pod.build.readings == goal),
            "seed {seed}"
        );
    }
    assert!(
        reached_last_flag > 1000,
        "the faults leave too little time to get anywhere: {reached_last_flag}"
    );
}
