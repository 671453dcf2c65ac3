//! Reconciling one FlagRollout: observe, plan, record the floor, write status, and then set flags.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::{
    Client, CustomResourceExt, ResourceExt,
    api::{DynamicObject, PostParams},
};
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    TargetView, Version,
    admission::Admission,
    edit,
    observe::{Subject, Watched},
    plan::{Facts, Plan, Step, plan, title},
    probe::Probes,
    records::{DEADLINE, Records, status_of},
    status::{self, Circumstances, Writes},
    view::{container_index, template_of},
};
use crate::{
    api::{
        ConditionType, Problem, Reason,
        annotation::{SYNC, VERSION_FLOOR},
        flag_rollout::{FlagRollout, FlagRolloutSpec, FlagRolloutStatus, FlagStatus, Mode},
    },
    engine::{Resource, ResourceId},
    operator::{metrics::Conditions, setback::Setback, status_writer::StatusWriter},
    store::Backoff,
};

/// The least time between two plans, so that a burst of pod events costs one.
const PACE: Duration = Duration::from_millis(100);
/// How long a change that was admitted under the last spec is given to show.
const SETTLING: Duration = Duration::from_secs(2);
/// How often one flag is set in one target before that counts as a fight.
const WRITE_LIMIT: i32 = 3;

type Latest = watch::Receiver<Arc<DynamicObject>>;

/// Reconciles the resource in `latest`. It never returns.
pub async fn run(client: Client, mut latest: Latest, begin: CancellationToken) {
    begin.cancelled().await;
    let status_writer = StatusWriter { client, kind: FlagRollout::api_resource() };
    let id = ResourceId::of(&latest.borrow());
    let conditions =
        Arc::new(Conditions::new(&status_writer.kind.kind, &id, &[ConditionType::Enforced]));
    loop {
        let object = latest.borrow_and_update().clone();
        let records = Records {
            rollouts: status_writer.api_for(&object),
            status_writer: status_writer.clone(),
            conditions: conditions.clone(),
        };
        match Resource::of(&object).decode() {
            Ok(spec) => Reconciler::new(records, &object, Arc::new(spec)).follow(&mut latest).await,
            Err(problem) => {
                records.report(&object, problem).await;
                let _ = timeout(DEADLINE, latest.changed()).await;
            }
        }
    }
}

/// The state of one generation.
struct Reconciler {
    records: Records,
    generation: i64,
    spec: Arc<FlagRolloutSpec>,
    began: Instant,
    subjects: Vec<Subject>,
    watched: Vec<Watched>,
    changed: Arc<Notify>,
    probes: Probes,
    admission: Admission,
    writes: Writes,
    sync: Option<String>,
    /// The flags as last planned. Status drops them while the targets cannot be read, so that it
    /// permits nothing, and that must not start a soak again.
    last_flags: Vec<FlagStatus>,
    /// Why the last change to a workload was refused.
    refusal: Option<Problem>,
}

impl Reconciler {
    fn new(records: Records, object: &DynamicObject, spec: Arc<FlagRolloutSpec>) -> Self {
        let subjects = Subject::all(
            &records.status_writer.client,
            &object.namespace().unwrap_or_default(),
            &spec,
        );
        let (changed, last, generation) =
            (Arc::new(Notify::new()), status_of(object), Resource::of(object).generation);
        let counted = last
            .detail
            .targets
            .into_iter()
            .filter(|_| last.common.observed_generation == generation);
        Self {
            watched: subjects.iter().map(|subject| subject.watch(changed.clone())).collect(),
            writes: counted.map(|target| (target.name, target.writes)).collect(),
            sync: last.common.last_handled_sync,
            began: Instant::now(),
            probes: Probes::default(),
            admission: Admission::new(),
            refusal: None,
            last_flags: last.detail.flags,
            records,
            generation,
            spec,
            subjects,
            changed,
        }
    }

    /// Reconciles after each change, until there is another generation.
    async fn follow(mut self, latest: &mut Latest) {
        let mut retries = Backoff::new(Duration::from_millis(25), Duration::from_secs(30));
        loop {
            let object = latest.borrow_and_update().clone();
            if object.metadata.generation != Some(self.generation) {
                return;
            }
            let paced = sleep(PACE);
            let outcome =
                timeout(DEADLINE, self.reconcile(&object)).await.unwrap_or(Err(Setback::Stale));
            let next = match outcome {
                Ok(next) => {
                    retries.reset();
                    paced.await;
                    let settling = SETTLING.checked_sub(self.began.elapsed());
                    [next, settling, self.probes.next(), self.admission.next()]
                        .into_iter()
                        .flatten()
                        .min()
                }
                Err(setback) => {
                    if let Some(problem) = setback.problem() {
                        self.records.report(&object, problem.clone()).await;
                    }
                    Some(setback.pause(&mut retries))
                }
            };
            tokio::select! {
                Ok(()) = latest.changed() => {}
                () = self.changed.notified() => {}
                () = sleep(next.unwrap_or(Duration::from_secs(3600))) => {}
            }
        }
    }

    /// Returns when the same facts will call for another reconcile.
    async fn reconcile(&mut self, cached: &DynamicObject) -> Result<Option<Duration>, Setback> {
        let sync = cached.annotations().get(SYNC).cloned();
        if sync != self.sync {
            self.sync = sync;
            self.writes = Writes::new();
            self.admission = Admission::new();
        }
        let (mut object, mut workloads) = (cached.clone(), Vec::new());
        let mut views: Option<Vec<_>> = self.watched.iter().map(Watched::view).collect();
        if let Some(views) = &mut views {
            self.probes.apply(&self.spec, views).await;
        }
        let mut views = match views.filter(|views| !self.advances(&object, views)) {
            Some(views) => views,
            // Caches lag, so nothing is permitted or set on their word alone.
            None => self.read_afresh(&mut object, &mut workloads).await?,
        };
        views.iter_mut().for_each(|view| view.pods.sort_by(|a, b| a.name.cmp(&b.name)));
        let existing = self.subjects.iter().zip(&views).filter(|(_, view)| view.workload.is_some());
        self.admission
            .check(&self.records.rollouts, &object.name_any(), existing.map(|it| it.0).collect())
            .await;

        let mut previous = status_of(&object);
        if previous.detail.flags.is_empty() {
            previous.detail.flags.clone_from(&self.last_flags);
        }
        let facts = self.facts(&object, &previous, &views);
        let plan = plan(&facts);
        let (steps, hindrance) = self.allowed(&plan);
        let is_gated = self.admission.in_force.map(|it| it.gates_targets);
        let around = Circumstances {
            generation: self.generation,
            previous: &previous,
            sync: self.sync.clone(),
            writes: &self.writes,
            is_gated,
            hindrance,
        };
        let (status, next) = status::of_plan(&facts, &plan, around);

        let object = self.records.record_floor(object, plan.floor.as_ref()).await?;
        self.records.write(&object, &status).await?;
        self.last_flags = status.detail.flags;
        self.carry_out(&steps, workloads).await.map(|()| next)
    }

    async fn read_afresh(
        &mut self,
        object: &mut DynamicObject,
        workloads: &mut Vec<Option<DynamicObject>>,
    ) -> Result<Vec<TargetView>, Setback> {
        let failed = |error| Setback::of_request("read the targets", error);
        let mut views: Vec<_>;
        (*workloads, views) = try_join_all(self.subjects.iter().map(Subject::read))
            .await
            .map_err(failed)?
            .into_iter()
            .unzip();
        self.probes = Probes::default();
        self.probes.apply(&self.spec, &mut views).await;
        let fresh = self.records.rollouts.get_opt(&object.name_any()).await.map_err(failed)?;
        let is_same = |fresh: &DynamicObject| {
            fresh.uid() == object.uid() && fresh.metadata.generation == Some(self.generation)
        };
        *object = fresh.filter(is_same).ok_or(Setback::Stale)?;
        Ok(views)
    }

    fn facts<'a>(
        &'a self,
        object: &DynamicObject,
        previous: &'a FlagRolloutStatus,
        views: &'a [TargetView],
    ) -> Facts<'a> {
        let records =
            [object.annotations().get(VERSION_FLOOR), previous.detail.version_floor.as_ref()];
        Facts {
            spec: &self.spec,
            views,
            previous: &previous.detail.flags,
            floor: records.into_iter().flatten().filter_map(|text| Version::parse(text)).max(),
            spec_is_settled: self.began.elapsed() >= SETTLING,
            now: Timestamp::now(),
        }
    }

    /// Whether `views` call for a step, or for a permit that status does not give yet.
    fn advances(&self, object: &DynamicObject, views: &[TargetView]) -> bool {
        let previous = status_of(object);
        let plan = plan(&self.facts(object, &previous, views));
        let permits_more = plan.flags.iter().zip(&previous.detail.flags).any(|(new, old)| {
            (new.may_turn_on && !old.may_turn_on)
                || (new.may_turn_off && !old.may_turn_off)
                || (old.holds_version && !new.holds_version)
        });
        let is_current = previous.common.observed_generation == self.generation
            && previous.detail.flags.len() == plan.flags.len();
        permits_more || !is_current || !self.allowed(&plan).0.is_empty()
    }

    /// The steps that Weir takes, and what keeps it from the others.
    fn allowed(&self, plan: &Plan) -> (Vec<Step>, Option<Problem>) {
        if self.spec.suspend {
            let message = "Weir changes no workload, and still gates others' changes. Set spec.suspend to false to resume.";
            return (Vec::new(), Some(Problem::new(Reason::Suspended, message)));
        }
        // Without the policy on authors, anyone who may write this resource could change any workload.
        if self.spec.mode == Mode::Manage
            && self.admission.in_force.is_none_or(|it| !it.checks_authors)
        {
            return (Vec::new(), self.admission.in_force.map(|_| status::admission_missing()));
        }
        let names =
            |step: &Step| (&self.spec.targets[step.target], &self.spec.flags[step.flag].name);
        let (steps, contested): (Vec<Step>, Vec<Step>) = plan.steps.iter().partition(|step| {
            let (target, flag) = names(step);
            self.writes.get(&target.name).and_then(|writes| writes.get(flag)) < Some(&WRITE_LIMIT)
        });
        let conflict = contested
            .first()
            .map(names)
            .map(|(target, flag)| status::conflict(flag, &title(target)));
        let refusal = self.refusal.clone().filter(|_| !steps.is_empty());
        (steps, conflict.or(refusal))
    }

    /// Each write is conditional on the workload as it was read for the plan.
    async fn carry_out(
        &mut self,
        steps: &[Step],
        workloads: Vec<Option<DynamicObject>>,
    ) -> Result<(), Setback> {
        if !steps.is_empty() && workloads.is_empty() {
            return Err(Setback::Stale);
        }
        for (index, (subject, workload)) in self.subjects.iter().zip(workloads).enumerate() {
            let flags: Vec<_> = steps
                .iter()
                .filter(|it| it.target == index)
                .map(|it| &self.spec.flags[it.flag])
                .collect();
            let Some(mut workload) = workload.filter(|_| !flags.is_empty()) else { continue };
            let (target, mut containers) =
                (subject.target(), template_of(&workload).spec.unwrap_or_default().containers);
            let Some(at) = container_index(target, &containers) else { continue };
            for flag in &flags {
                edit::set(flag, flag.enabled, &mut containers[at]).map_err(|_| Setback::Stale)?;
                // Only this field is written back, so that fields unknown to Weir stay.
                let (field, value) = if flag.env.is_some() {
                    ("env", json!(containers[at].env))
                } else {
                    ("args", json!(containers[at].args))
                };
                workload.data["spec"]["template"]["spec"]["containers"][at][field] = value;
            }
            let params = PostParams { field_manager: Some("weir".into()), ..Default::default() };
            if let Err(error) = subject.workloads.replace(&target.name, &params, &workload).await {
                // Admission may not have seen the status that permits this yet.
                let is_early = matches!(&error, kube::Error::Api(status) if status.message.contains("FlagRollout"));
                self.refusal = Setback::of_request(&format!("update {}", title(target)), error)
                    .problem()
                    .filter(|_| !is_early)
                    .cloned();
                return Err(Setback::Stale);
            }
            for flag in flags {
                tracing::info!(
                    target = title(target),
                    flag = flag.name,
                    on = flag.enabled,
                    "set a flag"
                );
                *self
                    .writes
                    .entry(target.name.clone())
                    .or_default()
                    .entry(flag.name.clone())
                    .or_default() += 1;
            }
        }
        self.refusal = None;
        Ok(())
    }
}
