//! The day-two commands, and what other tools make of status.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::{RESOURCE, World};
use crate::support::{
    Port, Process, Weir, ensure, eventually, http_client, repository, tethered, tool,
};

#[tokio::test]
async fn suspend_resume_sync_and_approve_wait_for_their_effect_and_argo_cd_reads_each_state() {
    let world = World::start().await;
    let weir = async |args: &[&str]| world.plane.weir(args).run().await;
    let config: Value = serde_saphyr::from_str(
        &fs::read_to_string(repository("examples/argocd/argocd-cm.yaml")).unwrap(),
    )
    .unwrap();
    let checks: Value =
        serde_saphyr::from_str(config["data"]["resource.customizations"].as_str().unwrap())
            .unwrap();
    // Redis has the same Lua as Argo CD.
    let lua = format!(
        "local obj = cjson.decode(ARGV[1]) return (function() {} end)().status",
        checks["weir.dev/*"]["health.lua"].as_str().unwrap()
    );
    let health = async || {
        world
            .redis
            .query::<String>(&["EVAL", &lua, "0", &world.plane.get(RESOURCE).await.to_string()])
            .await
    };
    world.apply().await;
    world.edit(json!({"interval": "1h"})).await;
    assert_eq!(health().await, "Progressing");
    assert!(weir(&["status", RESOURCE]).await.success().contains("Check that it runs"));

    let _operator = world.in_process_operator();
    weir(&["suspend", RESOURCE]).await.success();
    assert_eq!(health().await, "Suspended");
    assert!(weir(&["sync", RESOURCE]).await.failure().contains("weir resume"));
    weir(&["resume", RESOURCE, "-n", "default", "--context", "weir"]).await.success();
    assert_eq!(health().await, "Healthy");

    let syncs = [(); 3].map(|()| weir(&["sync", RESOURCE]));
    for sync in futures::future::join_all(syncs).await {
        sync.success();
    }

    world.exports.put("/vip", "");
    let held = weir(&["sync", RESOURCE]).await.failure();
    assert_eq!(health().await, "Degraded");
    assert!(weir(&["approve", RESOURCE, "abc"]).await.failure().contains("nothing waits"));
    weir(&["approve", RESOURCE, held.rsplit('=').next().unwrap().trim()]).await.success();
    assert_eq!(world.indexes().count().await, 0);
}

#[tokio::test]
async fn status_works_as_a_kubectl_plugin_and_has_colour_only_on_a_terminal() {
    let (world, folder) = (World::start().await, tempfile::TempDir::new().unwrap());
    let _operator = world.in_process_operator();
    let mut watch = world.plane.weir(&["status", "--watch"]).spawn_on_terminal();
    watch.wait_for_output("no Weir resources").await;
    world.apply().await;
    watch.wait_for_output("\x1b[32mTrue").await;

    symlink(env!("CARGO_BIN_EXE_weir"), folder.path().join("kubectl-weir")).unwrap();
    let mut kubectl = tethered(tool("kubectl"));
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    kubectl
        .args(["weir", "status", "-A"])
        .env("PATH", path)
        .env("KUBECONFIG", world.plane.kubeconfig());
    let listed = Process::spawn("kubectl", &mut kubectl).wait().await.success();
    assert!(listed.contains(RESOURCE) && !listed.contains('\x1b'), "{listed}");
    let json = world.plane.weir(&["status", "-o", "json"]).run().await.success();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()[0]["kind"], "CohortSync");
    assert!(Weir::new(["completions", "bash"]).run().await.success().contains("dead-letters"));
}

#[tokio::test]
async fn metrics_go_with_their_resource() {
    let (world, port) = (World::start().await, Port::reserve());
    let address = format!("127.0.0.1:{}", port.number());
    let _operator =
        world.plane.weir(&["operator", "--workers", "in-process", "--listen", &address]).spawn();
    let has_series = async |count: usize| {
        eventually(&format!("{count} series"), async || {
            let text = http_client()
                .get(format!("http://{address}/metrics"))
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap();
            ensure(text.matches(r#"name="audiences""#).count() == count, text)
        })
        .await;
    };
    world.apply().await;
    world.ready("True").await;
    has_series(8).await;
    world.plane.run(&["delete", RESOURCE]).await;
    has_series(0).await;
}

#[tokio::test]
async fn broken_kubeconfig_is_named_by_its_line_and_never_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: a\n  user:\n    token: planted\n   bad: [\n").unwrap();
    let status = || crate::support::Weir::new(["status"]);
    for weir in [status().kubeconfig(file.path()), status().arg("--kubeconfig").arg(file.path())] {
        let said = weir.run().await.failure();
        assert!(said.contains("line 5") && !said.contains("planted"), "{said}");
    }
}

#[tokio::test]
async fn commands_that_cannot_work_say_why_at_once() {
    let plane = crate::support::ControlPlane::start().await;
    for (command, cause) in [
        ("status", "lacks Weir's CRDs"),
        ("status --context=other", "check --kubeconfig and --context"),
        ("status bufferflush/", "KIND/NAME"),
        ("dead-letters list flagrollout/r", "no such command"),
    ] {
        let said = plane.weir(&Vec::from_iter(command.split(' '))).run().await.failure();
        assert!(said.contains(cause), "{command}: {said}");
    }
}
