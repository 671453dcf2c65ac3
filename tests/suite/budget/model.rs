//! Guarantees 1 to 3 over the life of a queue: random edits and work, beside a plain model.

use std::collections::{BTreeMap, VecDeque};

use serde_json::json;

use super::rig::Rig;

const ORGS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[derive(Default)]
struct Model {
    default: usize,
    listed: BTreeMap<&'static str, usize>,
    queried: Option<BTreeMap<&'static str, usize>>,
    /// The payloads that wait or run, by org and group.
    groups: BTreeMap<(String, String), VecDeque<u32>>,
    leases: BTreeMap<i64, (String, String)>,
    last_lease: i64,
}

impl Model {
    fn limit(&self, org: &str) -> usize {
        let queried = self.queried.as_ref().and_then(|limits| limits.get(org));
        self.listed.get(org).or(queried).copied().unwrap_or(self.default)
    }

    fn used(&self, org: &str) -> usize {
        self.leases.values().filter(|(it, _)| it == org).count()
    }

    fn claimable(&self) -> usize {
        let of_org = |org: &str| {
            let groups = self.groups.keys().filter(|(it, _)| it == org).count();
            groups.min(self.limit(org)).saturating_sub(self.used(org))
        };
        ORGS.into_iter().map(of_org).sum()
    }
}

struct Trial {
    rig: Rig,
    model: Model,
    random: fastrand::Rng,
}

impl Trial {
    fn some_limits(&mut self) -> BTreeMap<&'static str, usize> {
        let random = &mut self.random;
        let chosen: Vec<_> = ORGS.into_iter().filter(|_| random.u8(..4) == 0).collect();
        chosen.into_iter().map(|org| (org, random.usize(..4))).collect()
    }

    async fn edit(&mut self) {
        match self.random.u8(..4) {
            0 => self.model.default = self.random.usize(..5),
            1 => self.model.listed = self.some_limits(),
            2 => self.model.queried = Some(self.some_limits()),
            _ => self.model.queried = None,
        }
        self.apply().await;
    }

    async fn apply(&mut self) {
        let Model { default, listed, queried, .. } = &self.model;
        let orgs = listed.iter().map(|(name, limit)| json!({"name": name, "limit": limit}));
        let mut budget = json!({"default": default, "orgs": Vec::from_iter(orgs)});
        if let Some(limits) = queried {
            budget["query"] = format!("select * from json_each_text('{}')", json!(limits)).into();
        }
        self.rig.budget.set(json!({"budget": budget}));
        self.rig.budget.once().await.success();
    }

    async fn enqueue(&mut self, payload: u32) {
        // Orgs get their first jobs one after another, so edits also meet those that have had none.
        let org = self.random.choice(&ORGS[..ORGS.len().min(1 + payload as usize / 25)]).unwrap();
        let group = format!("g{}", self.random.u8(..6));
        self.rig
            .postgres
            .execute(&format!("select weir.enqueue('a', '{org}', '{group}', '{payload}')"))
            .await;
        self.model.groups.entry((org.to_string(), group)).or_default().push_back(payload);
    }

    async fn claim(&mut self) {
        let (wanted, model) = (self.random.usize(1..12), &mut self.model);
        let claim = format!(
            "select json_build_array(lease, org, group_key, jobs -> 0 -> 'payload') from weir.claim('a', {wanted}) order by lease"
        );
        let claimed = self.rig.postgres.column(&claim).await;
        assert_eq!(claimed.len(), wanted.min(model.claimable()), "{claimed:?}");
        for row in claimed {
            let (lease, org, group, payload): (i64, String, String, u32) =
                serde_json::from_str(&row).unwrap();
            assert!(model.used(&org) < model.limit(&org), "{org} is over its limit");
            let key = (org, group);
            assert!(!model.leases.values().any(|it| *it == key), "{key:?} runs twice");
            assert!(lease > model.last_lease && model.groups[&key][0] == payload, "{row}");
            model.last_lease = lease;
            model.leases.insert(lease, key);
        }
    }

    async fn settle(&mut self) {
        let Some(lease) = self.random.choice(Vec::from_iter(self.model.leases.keys().copied()))
        else {
            return;
        };
        let key = self.model.leases.remove(&lease).unwrap();
        let call = match self.random.u8(..4) {
            0 => format!("release({lease})"),
            // With one attempt and SkipJob, a failed job leaves its group as a completed one does.
            ending => {
                self.model.groups.get_mut(&key).unwrap().pop_front();
                self.model.groups.retain(|_, jobs| !jobs.is_empty());
                if ending == 1 {
                    format!("fail({lease}, 'no')")
                } else {
                    format!("complete({lease})")
                }
            }
        };
        self.rig.postgres.execute(&format!("select weir.{call}")).await;
    }
}

#[tokio::test]
async fn random_edits_and_work_agree_with_a_plain_model() {
    for seed in 1..=3 {
        println!("seed {seed}");
        let retry = json!({"maxAttempts": 1, "onExhausted": "SkipJob"});
        let rig = Rig::start(json!({"leaseDuration": "1h", "retry": retry})).await;
        let model = Model { default: 2, ..Model::default() };
        let mut trial = Trial { rig, model, random: fastrand::Rng::with_seed(seed) };
        for step in 0..200 {
            match trial.random.u8(..10) {
                0 => trial.edit().await,
                1..=5 => trial.enqueue(step).await,
                6 | 7 => trial.claim().await,
                _ => trial.settle().await,
            }
        }
        assert!(trial.model.last_lease > 0);
    }
}

#[tokio::test]
async fn org_that_is_added_before_its_first_job_gets_its_own_limit() {
    let first = json!({"name": "first", "limit": 1});
    let mut rig = Rig::start(json!({"budget": {"default": 8, "orgs": [first]}})).await;
    let orgs = json!([first, {"name": "second", "limit": 1}, {"name": "paused", "limit": 0}]);
    rig.budget
        .set(json!({"budget": {"default": 8, "orgs": orgs, "query": "values ('queried', 2)"}}));
    rig.budget.once().await.success();
    for org in ["second", "paused", "queried"] {
        rig.fill(org, 20, 1).await;
    }
    let claimed = rig.postgres.column("select org from weir.claim('a', 60) order by 1").await;
    assert_eq!(claimed, ["queried", "queried", "second"]);
}
