//! The operator and the CLI on a real API server.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
    runtime::watcher::watch_object,
};
use serde_json::{Value, from_value, json};

use crate::{
    measure::{self, p99, timed},
    scaled,
    support::{
        ControlPlane, Exports, Redis, condition, ensure, eventually, eventually_within, workload,
    },
    table::{
        Figure::{Bytes, Count, Time},
        Row, Table,
    },
};

pub async fn run(table: &mut Table) {
    if table.wants("operator") {
        crowded(table).await;
        hung_store(table).await;
    }
}

fn api(
    client: &Client,
    namespace: &str,
    group: &str,
    version: &str,
    kind: &str,
) -> Api<DynamicObject> {
    Api::namespaced_with(
        client.clone(),
        namespace,
        &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
    )
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn cohort_sync(name: &str, redis: &str, export: &str) -> Value {
    resource(
        "CohortSync",
        name,
        json!({"redis": {"url": redis}, "cohorts": [{"id": "c", "http": {"url": export, "format": "Lines"}}]}),
    )
}

pub async fn create_all(api: &Api<DynamicObject>, objects: impl Iterator<Item = Value>) {
    let create = async |object| {
        drop(api.create(&Default::default(), &from_value(object).unwrap()).await.unwrap())
    };
    stream::iter(objects).for_each_concurrent(16, create).await;
}

pub async fn until(api: &Api<DynamicObject>, name: &str, holds: impl Fn(&DynamicObject) -> bool) {
    let mut versions = std::pin::pin!(watch_object(api.clone(), name));
    while !versions.try_next().await.unwrap().unwrap().is_some_and(|object| holds(&object)) {}
}

pub fn is_ready(object: &DynamicObject) -> bool {
    condition(&object.data, "Ready")["status"] == "True"
}

/// There is no node, so each resource's pod is made from its Deployment and marked ready here.
async fn crowded(table: &mut Table) {
    let (plane, count, unrelated) = (ControlPlane::with_crds().await, scaled(1000), scaled(10_000));
    let client = plane.client().await;
    let api = |group, version, kind| api(&client, "default", group, version, kind);
    let (syncs, pods) = (api("weir.dev", "v1alpha1", "CohortSync"), api("", "v1", "Pod"));
    plane.run(&["create", "serviceaccount", "default"]).await;
    let pod = |name: String, mut template: Value| {
        (template["apiVersion"], template["kind"], template["metadata"]["name"]) =
            ("v1".into(), "Pod".into(), name.into());
        template
    };
    create_all(
        &pods,
        (0..unrelated).map(|n| {
            pod(
                format!("other{n}"),
                workload("Deployment", "other", 1, &[])["spec"]["template"].take(),
            )
        }),
    )
    .await;
    let secret = |n| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("other{n}")}, "stringData": {"k": "x".repeat(1000)}});
    create_all(&api("", "v1", "Secret"), (0..unrelated).map(secret)).await;

    let start = || plane.weir(&["operator", "--worker-image=weir"]).spawn();
    let (operator, deployments) = (start(), api("apps", "v1", "Deployment"));
    create_all(
        &syncs,
        (0..count).map(|n| cohort_sync(&format!("r{n}"), "redis://redis", "http://exports/c")),
    )
    .await;
    let made = eventually_within(Duration::from_secs(300), "every Deployment", async || {
        let made = deployments.list(&Default::default()).await.unwrap().items;
        ensure(made.len() as u64 == count, made.len()).map(|()| made)
    });
    let reports = api("weir.dev", "v1alpha1", "WorkerReport");
    let start_worker = async |mut deployment: DynamicObject| {
        let name = deployment.metadata.name.unwrap();
        create_all(
            &pods,
            [pod(name.clone(), deployment.data["spec"]["template"].take())].into_iter(),
        )
        .await;
        let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        pods.patch_status(&name, &Default::default(), &Patch::Merge(running)).await.unwrap();
        let report = json!({"generation": 1, "role": "Active", "safety": "Safe", "summary": "1 cohort is in sync"}).to_string();
        reports
            .patch(
                &name,
                &Default::default(),
                &Patch::Merge(json!({"spec": {"reports": {&name: report}}})),
            )
            .await
            .unwrap();
    };
    stream::iter(made.await).for_each_concurrent(8, start_worker).await;
    eventually("every resource to be Ready", async || {
        ensure(syncs.list(&Default::default()).await.unwrap().iter().all(is_ready), "some are not")
    })
    .await;

    let mut waits = Vec::new();
    for name in (0..count.min(200)).map(|n| format!("r{n}")) {
        let started = Instant::now();
        syncs
            .patch(&name, &Default::default(), &Patch::Merge(json!({"spec": {"interval": "3m"}})))
            .await
            .unwrap();
        until(&syncs, &name, |object| object.data["status"]["observedGeneration"] == 2).await;
        waits.push(started.elapsed());
    }
    table.add(
        Row::new(format!("An edit shows in status, p99, {count} resources"), Time(p99(waits)))
            .needs_within(Time(Duration::from_secs(1))),
    );
    table.add(
        Row::new("The operator's peak RSS", Bytes(operator.peak_rss()))
            .needs_within(Bytes(64 << 20)),
    );

    tokio::time::sleep(Duration::from_secs(1)).await;
    drop(operator);
    let (writes, operator) = (plane.writes().len(), start());
    tokio::time::sleep(Duration::from_secs(35)).await;
    table.add(
        Row::new("The same after a restart", Bytes(operator.peak_rss()))
            .needs_within(Bytes(64 << 20)),
    );
    table.add(
        Row::new("Its writes in those 35 s", Count((plane.writes().len() - writes) as u64))
            .needs_within(Count(0)),
    );
    commands(table, &plane, count).await;
}

/// Each command beside what `kubectl` does for the same purpose, after one run to fill its caches.
async fn commands(table: &mut Table, plane: &ControlPlane, count: u64) {
    let folder = tempfile::TempDir::new().unwrap();
    let [one, many] = [1, count].map(|count| {
        let manifest = |n| {
            format!("---\n{}\n", cohort_sync(&format!("c{n}"), "redis://redis", "http://exports/c"))
        };
        let path = folder.path().join(format!("{count}.yaml"));
        std::fs::write(&path, (0..count).map(manifest).collect::<String>()).unwrap();
        format!("-f={}", path.display())
    });
    let dry_run = |file| vec!["create", "--dry-run=server", file];
    for (case, ours, theirs) in [
        (
            "status, 1 resource".into(),
            vec!["status", "cohortsync/r0"],
            vec!["describe", "cohortsync/r0"],
        ),
        (format!("status, {count} resources"), vec!["status"], vec!["get", "weir"]),
        ("check, 1 manifest".into(), vec!["check", &one], dry_run(&one)),
        (format!("check, {count} manifests"), vec!["check", &many], dry_run(&many)),
    ] {
        let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
        let weir = async || measure::weir(ours.iter().chain([&&*kubeconfig])).await.time;
        let kubectl = async || timed(async { drop(plane.run(&theirs).await) }).await;
        let _warm = (weir().await, kubectl().await);
        let row = Row::new(format!("weir {case}"), Time(weir().await));
        table.add(row.beside(&format!("kubectl {}", theirs[0]), Time(kubectl().await)));
    }
}

/// With workers in the operator's own process, the only mode in which it meets a store.
async fn hung_store(table: &mut Table) {
    let (plane, sound, mut hung, exports) =
        tokio::join!(ControlPlane::with_crds(), Redis::start(), Redis::start(), Exports::start());
    let syncs = api(&plane.client().await, "default", "weir.dev", "v1alpha1", "CohortSync");
    let mut operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    operator.wait_for_output("is ready").await;
    exports.put("/c", "a\n");
    let time_to_ready = async |name: &str| {
        let apply =
            create_all(&syncs, [cohort_sync(name, &sound.url(), &exports.url("/c"))].into_iter());
        Time(
            timed(async {
                tokio::join!(apply, until(&syncs, name, is_ready));
            })
            .await,
        )
    };
    // The API server is slow with the first resource of a kind.
    time_to_ready("first").await;
    let alone = time_to_ready("alone").await;
    hung.freeze();
    create_all(
        &syncs,
        (0..20).map(|n| cohort_sync(&format!("hung{n}"), &hung.url(), &exports.url("/c"))),
    )
    .await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    table.add(
        Row::new("Apply to Ready, beside 20 whose store hangs", time_to_ready("beside").await)
            .beside("with none", alone),
    );
}
