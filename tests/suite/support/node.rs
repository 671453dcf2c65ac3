//! The one-node cluster of `dev/cluster.sh`, with the chart installed from the binary under test.
//!
//! Tests share the cluster and the operator, each in a namespace of its own. Every namespace, the
//! operator's too, enforces restricted Pod Security.

use std::{env, net::IpAddr, ops::Deref, path::PathBuf, process::Command, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell, RwLock};

use super::{
    ApiWrite, AuditLog, Exports, Kubectl, Process, Redis, RedisOptions, ensure, eventually,
    process::tethered, repository, tool,
};

const IMAGE: &str = "localhost/weir";
const OPERATOR_NAMESPACE: &str = "weir-system";

static TURN: RwLock<()> = RwLock::const_new(());
static IMAGE_LOADED: OnceCell<()> = OnceCell::const_new();
/// Whether the release is known to be installed with its usual values.
static INSTALLED: Mutex<bool> = Mutex::const_new(false);

/// A test's place on the cluster. Dereferences to a [`Kubectl`] in the test's namespace.
pub struct Node {
    kubectl: Kubectl,
    namespace: String,
    _turn: Box<dyn Send + Sync>,
}

impl Node {
    /// For a test that leaves the operator alone.
    pub async fn shared(namespace: &str) -> Self {
        Self::enter(namespace, Box::new(TURN.read().await)).await
    }

    /// For a test that stops or reconfigures the operator. The next test finds it restored.
    pub async fn exclusive(namespace: &str) -> Self {
        let node = Self::enter(namespace, Box::new(TURN.write().await)).await;
        *INSTALLED.lock().await = false;
        node
    }

    async fn enter(namespace: &str, _turn: Box<dyn Send + Sync>) -> Self {
        let kubectl = Kubectl::new(folder().join("kubeconfig")).in_namespace(namespace);
        let node = Self { kubectl, namespace: namespace.to_owned(), _turn };
        IMAGE_LOADED.get_or_init(async || node.load_image(&format!("{IMAGE}:test")).await).await;
        let mut installed = INSTALLED.lock().await;
        if !*installed {
            node.apply(&restricted_namespace(OPERATOR_NAMESPACE)).await;
            node.install(&[]).await;
            *installed = true;
        }
        node.apply(&restricted_namespace(namespace)).await;
        node
    }

    /// The address at which pods reach a server that a test runs.
    pub fn address(&self) -> IpAddr {
        setting("WEIR_NODE_IP").parse().unwrap()
    }

    pub fn redis(&self) -> RedisOptions {
        Redis::options().address(self.address())
    }

    pub async fn exports(&self) -> Exports {
        Exports::start_on(self.address()).await
    }

    /// Puts a Service in front of a test's server, so that pods find it by DNS.
    pub async fn expose(&self, name: &str, port: u16) {
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"ports": [{"port": port}]},
        });
        let endpoints = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4", "ports": [{"name": "", "port": port}],
            "endpoints": [{"addresses": [self.address()]}],
        });
        self.apply(&format!("{service}\n{endpoints}")).await;
    }

    /// Makes an image of the binary under test, laid out as the Dockerfile does it.
    pub async fn load_image(&self, image: &str) {
        let rootfs = TempDir::new().unwrap();
        let mut lay_out = tethered(repository("dev/rootfs.sh"));
        lay_out.arg(super::Weir::program()).arg(rootfs.path());
        Process::spawn("rootfs.sh", &mut lay_out).wait().await.success();
        let mut load = tethered(repository("dev/cluster.sh"));
        load.args(["load", image]).arg(rootfs.path()).arg("/usr/bin/weir");
        Process::spawn("cluster.sh", &mut load).wait().await.success();
    }

    /// Gives the BusyBox image the names `localhost/app:1` and `localhost/app:2`.
    pub async fn load_app(&self) {
        for image in ["localhost/app:1", "localhost/app:2"] {
            let mut tag = tethered("ctr");
            tag.arg("--address").arg(folder().join("containerd.sock"));
            tag.args([
                "--namespace=k8s.io",
                "images",
                "tag",
                "--force",
                "localhost/pause:dev",
                image,
            ]);
            static TAGGED: Mutex<Vec<&str>> = Mutex::const_new(Vec::new());
            let mut tagged = TAGGED.lock().await;
            if !tagged.contains(&image) {
                Process::spawn("ctr", &mut tag).wait().await.success();
                tagged.push(image);
            }
        }
    }

    /// Sends a signal, such as `SIGSTOP`, to a container of this cluster, if it still runs.
    pub async fn signal_container(id: &str, signal: &str) {
        let mut ctr = tethered("ctr");
        ctr.arg("--address").arg(folder().join("containerd.sock"));
        ctr.args([
            "--namespace=k8s.io",
            "tasks",
            "kill",
            "--signal",
            signal,
            id.trim_start_matches("containerd://"),
        ]);
        tokio::process::Command::from(ctr).output().await.unwrap();
    }

    /// The process id of this cluster's own API server, which alone has that name and this folder.
    pub fn api_server(&self) -> rustix::process::Pid {
        let is_it = |process: &PathBuf| {
            std::fs::read_to_string(process.join("comm"))
                .is_ok_and(|name| name == "kube-apiserver\n")
                && std::fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder())
        };
        let found = std::fs::read_dir("/proc")
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(is_it)
            .unwrap();
        rustix::process::Pid::from_raw(
            found.file_name().unwrap().to_str().unwrap().parse().unwrap(),
        )
        .unwrap()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Installs or upgrades the packaged chart with further `NAME=VALUE` settings, and waits for the operator.
    pub async fn install(&self, values: &[&str]) {
        let chart = self.package_chart(&folder()).await;
        let image = format!("image.repository={IMAGE},image.tag=test,image.pullPolicy=Never");
        let mut args = vec!["upgrade", "--install", "weir", &chart, "--set", &image];
        args.extend(["--reset-values", "--force-conflicts", "--wait", "--timeout=90s"]);
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        self.operator().helm(&args).await.success();
    }

    /// A [`Kubectl`] in the operator's namespace.
    pub fn operator(&self) -> Kubectl {
        self.in_namespace(OPERATOR_NAMESPACE)
    }

    /// Scales the operator to nothing, and waits until its pod is gone.
    pub async fn stop_operator(&self) {
        let operator = self.operator();
        operator.run(&["scale", "deployment/weir", "--replicas=0"]).await;
        eventually("the operator's pod to go", async || {
            let pods = operator.run(&["get", "pods", "--output=name"]).await;
            ensure(pods.is_empty(), pods)
        })
        .await;
    }

    pub async fn start_operator(&self) {
        self.operator().run(&["scale", "deployment/weir", "--replicas=1"]).await;
    }

    /// The worker pods of the resource `name`, terminating ones included.
    pub async fn workers(&self, name: &str) -> Vec<Value> {
        let selector = format!("--selector=app.kubernetes.io/managed-by=weir,weir.dev/name={name}");
        let list = self.run(&["get", "pods", &selector, "--output=json"]).await;
        serde_json::from_str::<Value>(&list).unwrap()["items"].as_array().unwrap().clone()
    }

    /// The write requests that the operator and the workers have made in this namespace.
    pub fn writes_by_weir(&self) -> Vec<ApiWrite> {
        let here = format!("/namespaces/{}/", self.namespace);
        let mut writes = AuditLog(folder().join("audit.log")).writes();
        // The cluster's own components all use the administrator's token.
        writes.retain(|write| write.uri.contains(&here) && write.user != "admin");
        writes
    }

    fn blocking_kubectl(&self, namespace: &str, args: &str) -> String {
        let mut kubectl = Command::new(tool("kubectl"));
        kubectl.env("KUBECONFIG", self.kubeconfig()).env("HOME", folder());
        let output = kubectl.args(["--namespace", namespace]).args(args.split(' ')).output();
        output.map_or_else(
            |error| error.to_string(),
            |output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    }
}

impl Deref for Node {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.kubectl
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            for namespace in [OPERATOR_NAMESPACE, &self.namespace] {
                let logs = "logs --selector=app.kubernetes.io/managed-by --prefix --tail=30";
                for args in ["get pods,weir", "events", logs] {
                    eprintln!(
                        "--- {namespace}: {args} ---\n{}",
                        self.blocking_kubectl(namespace, args)
                    );
                }
            }
        }
        let delete = format!("delete namespace {} --wait=false", self.namespace);
        self.blocking_kubectl(&self.namespace, &delete);
    }
}

fn setting(name: &str) -> String {
    env::var(name).expect("this test needs the cluster of dev/cluster.sh: run dev/test as root")
}

fn folder() -> PathBuf {
    setting("WEIR_CLUSTER_DIR").into()
}

fn restricted_namespace(name: &str) -> String {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        .to_string()
}
