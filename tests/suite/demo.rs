//! `dev/demo` shows the examples working, and cleans up after itself.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Port, Process, Signal, ensure, eventually, http_client, repository, tethered, tool,
};

/// The names of the processes that work in a folder under `scratch`, as all that the demo starts do.
fn processes(scratch: &Path) -> Vec<String> {
    let within = |process: &Path| {
        fs::read_link(process.join("cwd")).is_ok_and(|folder| folder.starts_with(scratch))
    };
    let all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let names = all.filter(|process| within(process)).map(|process| process.join("comm"));
    names.filter_map(|name| Some(fs::read_to_string(name).ok()?.trim().to_owned())).collect()
}

/// Has a real Prometheus scrape `address`, and runs every query of the chart's alerts and dashboard.
async fn monitoring_queries_work(address: &str) {
    let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
    let [alerts, dashboard] =
        ["alerts.yaml", "dashboard.json"].map(|name| repository("charts/weir/files").join(name));
    let scrape = json!({"job_name": "weir", "scrape_interval": "1s", "static_configs": [{"targets": [address]}]});
    fs::write(
        folder.path().join("prometheus.yml"),
        json!({"rule_files": [alerts], "scrape_configs": [scrape]}).to_string(),
    )
    .unwrap();
    let mut command = tethered(tool("prometheus"));
    command.current_dir(&folder).arg(format!("--web.listen-address=127.0.0.1:{}", port.number()));
    let _prometheus = Process::spawn("prometheus", &mut command);
    let series = async |query: &str| {
        let request = http_client()
            .get(format!("http://127.0.0.1:{}/api/v1/query", port.number()))
            .query(&[("query", query)]);
        let answer: Value = request.send().await.ok()?.json().await.ok()?;
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        Some(answer["data"]["result"].as_array()?.len())
    };

    let [alerts, dashboard]: [Value; 2] = [alerts, dashboard]
        .map(|path| serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap());
    let rules: Vec<_> = alerts["groups"][0]["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["expr"].as_str().unwrap())
        .collect();
    let names = regex::Regex::new(r"weir_\w+").unwrap();
    let names = rules.iter().flat_map(|rule| names.find_iter(rule)).map(|name| name.as_str());
    let panels = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|panel| panel["targets"][0]["expr"].as_str().unwrap());
    for query in panels.chain(names).map(|query| query.replace("$namespace", "default")) {
        eventually(&query, async || ensure(series(&query).await > Some(0), "no series")).await;
    }
    for rule in rules {
        assert!(series(rule).await.is_some(), "{rule}");
    }
}

async fn shows_a_membership_and_ends_cleanly_on(signal: Signal) {
    // Fails here, with advice, rather than have the demo download programs during a test.
    for name in ["kube-apiserver", "postgres", "redis-server"] {
        tool(name);
    }
    let (scratch, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    // Under root, Postgres runs as nobody.
    fs::set_permissions(&scratch, fs::Permissions::from_mode(0o711)).unwrap();
    let kubeconfig = home.path().join("kubeconfig");
    fs::write(&kubeconfig, "not for the demo").unwrap();
    let mut command = tethered(repository("dev/demo"));
    command.args(["--binary", env!("CARGO_BIN_EXE_weir")]);
    command.env("TMPDIR", scratch.path()).env("HOME", home.path()).env("KUBECONFIG", &kubeconfig);
    let mut demo = Process::spawn("dev/demo", &mut command);

    demo.wait_for_output("Press Ctrl-C").await;
    let output = demo.output();
    assert!(output.contains("audiences:member:user-90\nchurn-risk\npremium\n"), "{output}");
    assert!(output.contains("project-0|500\nproject-1|500\n"), "{output}");
    assert!(
        output.contains("acme|8\nglobex|8\n") && output.contains("may not be turned on"),
        "{output}"
    );
    let running = processes(scratch.path());
    for name in ["etcd", "kube-apiserver", "redis-server", "postgres", "weir"] {
        assert!(running.iter().any(|each| each == name), "{name} is not among {running:?}");
    }

    if signal == Signal::INT {
        monitoring_queries_work(
            output.split("Metrics are at http://").nth(1).unwrap().split('/').next().unwrap(),
        )
        .await;
    }
    demo.signal(signal);
    demo.wait().await.success();

    assert_eq!(processes(scratch.path()), [""; 0]);
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0, "files are left");
    assert_eq!(fs::read_to_string(&kubeconfig).unwrap(), "not for the demo");
    assert!(!home.path().join(".kube").exists());
}

#[tokio::test]
async fn ctrl_c_leaves_nothing_behind() {
    shows_a_membership_and_ends_cleanly_on(Signal::INT).await;
}

#[tokio::test]
async fn sigterm_leaves_nothing_behind() {
    shows_a_membership_and_ends_cleanly_on(Signal::TERM).await;
}
