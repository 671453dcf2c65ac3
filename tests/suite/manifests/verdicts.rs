//! `weir check` and `kubectl apply` give the same verdict, and both name the field at fault.

use serde_json::json;

use super::{VALID, check};
use crate::support::{ControlPlane, Finished};

fn edit(from: &str, to: &str) -> String {
    assert!(VALID.contains(from), "{from:?} is not in the manifest");
    VALID.replacen(from, to, 1)
}

fn spec(line: &str) -> String {
    format!("{VALID}  {line}\n")
}

fn secret(line: &str) -> String {
    format!("{VALID}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{line}\n")
}

async fn both(plane: &ControlPlane, manifest: &str) -> [(&'static str, Finished); 2] {
    let apply = plane.attempt(&["apply", "--dry-run=server", "-f", "-"], manifest);
    let (applied, checked) = tokio::join!(apply, check(manifest));
    [("kubectl apply", applied), ("weir check", checked)]
}

#[tokio::test]
async fn bad_manifests_are_refused_alike_with_the_field_named() {
    let second = "    - {id: vip, file: {path: a, format: Lines}}\n";
    let cases = [
        (spec("intervall: 2m"), "spec.intervall"),
        (spec("interval: 2 minutes"), "spec.interval"),
        (spec("interval: 500ms"), "spec.interval"),
        (spec("interval: 120"), "spec.interval"),
        (spec("leaseDuration: 1s"), "spec.leaseDuration"),
        (spec("suspend: 'true'"), "spec.suspend"),
        (spec("publish: atomic"), "spec.publish"),
        (spec("removalLimit: {percent: 101}"), "spec.removalLimit.percent"),
        (spec("removalLimit: {}"), "spec.removalLimit.percent"),
        (spec("diff: {memory: 192MB}"), "spec.diff.memory"),
        (spec("diff: {memory: 4Ki}"), "spec.diff.memory"),
        (spec("diff: {memory: 192}"), "spec.diff.memory"),
        (spec("diff: {scanCount: 1.5}"), "spec.diff.scanCount"),
        (spec("keyTemplates: {members: fixed}"), "spec.keyTemplates.members"),
        (spec("workers: {replicas: -1}"), "spec.workers.replicas"),
        (spec("workers: {nodeSelector: {ssd: true}}"), "spec.workers.nodeSelector.ssd"),
        (spec("workers: {tolerations: [null]}"), "spec.workers.tolerations[0]"),
        (spec("workers: {resources: {limits: {cpu: 0.5}}}"), "spec.workers.resources.limits.cpu"),
        (edit("{url: 'redis://127.0.0.1:1'}", "{}"), "spec.redis"),
        (edit("{url: 'redis://127.0.0.1:1'}", "null"), "spec.redis"),
        (edit("{url: 'redis://127.0.0.1:1'}", "{url: null}"), "spec.redis"),
        (edit("redis://", "redis://me:sesame@"), "spec.redis.url"),
        (edit("redis://", "http://"), "spec.redis.url"),
        (edit("1'}", "1', tls: {secretName: My_CA}}"), "spec.redis.tls.secretName"),
        (edit("1'}", "1', seeds: ['a:1']}"), "spec.redis.seeds"),
        (edit("id: vip", "id: ''"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 123"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 007"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 089"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 1_000"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 1e3"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: 0x1f"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: no"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: y"), "spec.cohorts[0].id"),
        (edit("id: vip", "id: Off"), "spec.cohorts[0].id"),
        (edit("http: {", "# {"), "spec.cohorts[0]"),
        (edit("Lines", "CSV"), "spec.cohorts[0].http.column"),
        (edit("url: 'http://127.0.0.1:1/vip', ", ""), "spec.cohorts[0].http"),
        (edit("http: {", "file: {path: a, format: Lines, column: a} #"), "file.column"),
        (edit("http: {", "objectStore: {url: 's3://a/b', format: CSV} #"), "objectStore.column"),
        (format!("{VALID}{second}"), "spec.cohorts[1]"),
        (edit("audiences", "Audiences"), "metadata.name"),
        (edit("audiences", &"a".repeat(64)), "metadata.name"),
        (edit("audiences", "a\n  label: {team: a}"), "metadata.label"),
        (edit("audiences", "a\n  labels: {team: a b}"), "metadata.labels"),
        (edit("audiences", "a\n  annotations: {weir.dev/sync: 1}"), "annotations"),
        (edit("v1alpha1", "v1"), "weir.dev/v1"),
        (edit("CohortSync", "CohortSink"), "CohortSink"),
        (secret("stringData: {password: 1234}"), "stringData"),
        (secret("data: {password: 'not base64'}"), "base64"),
    ];
    let plane = ControlPlane::with_crds().await;
    let mut wrong = Vec::new();
    for (manifest, field) in cases {
        for (judge, outcome) in both(&plane, &manifest).await {
            if outcome.status.success() || !outcome.stderr.contains(field) {
                wrong.push(format!("{judge} on {field} in\n{manifest}{}", outcome.output()));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn good_manifests_are_accepted_by_both() {
    let many = (1..1000).map(|n| format!("    - {{id: c{n}, file: {{path: a, format: Lines}}}}\n"));
    let cases = [
        VALID.to_owned(),
        VALID.to_owned() + &many.collect::<String>(),
        spec("interval: 1h30m"),
        spec("interval: null"),
        spec("workers:"),
        spec("suspend: yes"),
        spec("diff: {memory: 1.5Gi, scanCount: 1e3}"),
        spec("diff: {memory: 268435456}"),
        spec("workers: {scratch: {}, resources: {limits: {cpu: 1, memory: 1Gi}}}"),
        spec("prune: true\n  prune: false"),
        edit("1'}", "1', urlSecretRef: null}"),
        edit("id: vip", "id: 'no'"),
        edit("id: vip", "id: 2026-01-31"),
        edit("id: vip", "id: 12:30"),
        edit("id: vip", "id: 1.2.3"),
        edit("id: vip", "id: nan"),
        edit("id: vip", "id: infinity"),
        edit("id: vip", "id: größe"),
        edit("http: {", "http: &web {") + "    - {id: b, http: {<<: *web, username: me}}\n",
        edit("audiences", "a.b\n  labels: {app.kubernetes.io/name: a, empty: ''}"),
        format!("---\n# nothing\n---\n{VALID}status: {{}}\n---\n"),
        secret("data: {password: c2VzYW1l}\nstringData: {user: me}\ntype: Opaque"),
    ];
    let plane = ControlPlane::with_crds().await;
    let mut wrong = Vec::new();
    for manifest in cases {
        for (judge, outcome) in both(&plane, &manifest).await {
            if !outcome.status.success() {
                wrong.push(format!("{judge} on\n{manifest:.600}{}", outcome.stderr));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn key_templates_cannot_be_added_changed_or_removed() {
    let plane = ControlPlane::with_crds().await;
    let templated = spec("keyTemplates: {members: 'a:<cohort>'}").replace("audiences", "templated");
    plane.apply(&format!("{VALID}---\n{templated}")).await;

    for (name, templates) in [
        ("audiences", json!({"members": "a:<cohort>"})),
        ("templated", json!({"members": "b:<cohort>"})),
        ("templated", json!(null)),
    ] {
        let patch = json!({"spec": {"keyTemplates": templates}}).to_string();
        let args = ["patch", "cohortsync", name, "--type=merge", "--patch", &patch];
        let refusal = plane.attempt(&args, "").await.failure();
        assert!(refusal.contains("keyTemplates names stored data"), "{refusal}");
    }
    plane.patch("cohortsync/templated", json!({"spec": {"interval": "5m"}})).await;
}
