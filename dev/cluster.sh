#!/usr/bin/env bash
# Runs a command beside a real one-node Kubernetes cluster, with no Docker and no registry.
#
#   cluster.sh run COMMAND...              start the cluster, run COMMAND, and remove the cluster
#   cluster.sh load IMAGE ROOTFS PROGRAM   from within COMMAND: import the folder ROOTFS as IMAGE
#
# The cluster has its own network, mount and process namespaces, so it reaches no other host and
# ends with this script. COMMAND shares its network, and is given KUBECONFIG, WEIR_CLUSTER_DIR and
# WEIR_NODE_IP: pods can reach a server that listens on that address.
#
# Needs root, `dev/install control-plane node`, and the Debian packages that dev/test installs.
set -euo pipefail

self=$(realpath "$0")
root=${self%/dev/*}
export PATH=$root/.tools/bin:$PATH:/usr/sbin:/sbin

# Ranges reserved for documentation and benchmarks.
node_ip=198.51.100.1
pod_range=203.0.113.0/24
service_range=198.18.0.0/24
pause_image=localhost/pause:dev
dir=${WEIR_CLUSTER_DIR:-}

daemon() { "$@" >"$dir/log/$1" 2>&1 & }
# For a daemon that a test kills, so that it comes back.
respawning() { while :; do "$@" || sleep 1; done >"$dir/log/$1" 2>&1 & }
on_node() { nsenter --net --target "$namespaces" "$@"; }
kubectl() { on_node kubectl --cache-dir "$dir/cache" "$@"; }

wait_for() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || [[ ! -e /proc/$namespaces ]]; then
      tail -n 15 "$dir"/log/* >&2
      echo "error: the cluster did not start: gave up waiting for $*" >&2
      exit 1
    fi
    sleep 0.25
  done
}

write_config() {
  local token openssl=$root/.tools/envs/control-plane/bin/openssl
  token=$("$openssl" rand -hex 16)
  "$openssl" genrsa -out service-accounts.key 2048
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters:
  - name: weir
    cluster: {server: "https://$node_ip:6443", certificate-authority: $dir/certs/apiserver.crt}
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: weir, context: {cluster: weir, user: admin}}]
current-context: weir
END
  chmod 600 kubeconfig
  cat >cni/10-pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
root = "$dir/containerd"
grpc.address = "$dir/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause_image"
restrict_oom_score_adj = true # root in a container may lack CAP_SYS_RESOURCE
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni" }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
syncFrequency: 2s # how soon a pod sees a changed Secret
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
featureGates: {KubeletInUserNamespace: true} # carry on where an OOM score cannot be set
END
  cat >Corefile <<END
.:53 {
  bind $node_ip
  kubernetes cluster.local {
    kubeconfig $dir/kubeconfig weir
  }
}
END
}

isolate() {
  local knob path
  # The kubelet retunes the whole kernel and writes to fixed paths: give it private copies of both.
  for knob in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [[ -e /proc/sys/$knob ]] || continue
    cat "/proc/sys/$knob" >"sysctl-${knob##*/}"
    mount --bind "sysctl-${knob##*/}" "/proc/sys/$knob"
  done
  for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
  ip link set lo up
  ip link add node0 type bridge
  ip addr add "$node_ip/24" dev node0
  ip link set node0 up
  ip route add default dev node0
}

# Runs as process 1 of the namespaces.
boot() {
  [[ $$ == 1 ]] || usage
  namespaces=1
  cd "$dir"
  isolate
  daemon etcd --data-dir etcd --unsafe-no-fsync
  respawning kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
    --advertise-address "$node_ip" --service-cluster-ip-range "$service_range" \
    --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-key-file service-accounts.key \
    --service-account-signing-key-file service-accounts.key \
    --service-account-issuer https://kubernetes.default.svc \
    --kubelet-preferred-address-types InternalIP \
    --audit-policy-file "$root/dev/audit-policy.yaml" --audit-log-path audit.log
  daemon containerd --config containerd.toml
  wait_for kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --service-account-private-key-file service-accounts.key --root-ca-file certs/apiserver.crt \
    --flex-volume-plugin-dir "$dir/volume-plugins"
  daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  daemon kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$dir/kubelet" \
    --volume-plugin-dir "$dir/volume-plugins" --node-ip "$node_ip" --hostname-override node
  daemon kube-proxy --kubeconfig kubeconfig --hostname-override node --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  daemon coredns -conf Corefile
  wait
}

# The image runs as the same user as the one that the Dockerfile builds.
load() {
  local image=$1 rootfs=$2 program=$3 work digest architecture
  work=$(mktemp -d -p "${dir:?load works only within cluster.sh run}")
  tar -C "$rootfs" --mode a+rX -cf "$work/layer.tar" .
  digest=$(sha256sum "$work/layer.tar" | cut -c1-64)
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  cat >"$work/config.json" <<END
{"architecture": "$architecture", "os": "linux",
 "config": {"Entrypoint": ["$program"], "User": "65532:65532"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
  cat >"$work/manifest.json" <<END
[{"Config": "config.json", "RepoTags": ["$image"], "Layers": ["layer.tar"]}]
END
  tar -C "$work" -c manifest.json config.json layer.tar |
    ctr --address "$dir/containerd.sock" --namespace k8s.io images import - >/dev/null
  rm -r "$work"
}

load_pause() {
  local applet
  mkdir -p "$dir/pause/bin"
  cp /bin/busybox "$dir/pause/bin/"
  for applet in $(/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$dir/pause/bin/$applet"
  done
  printf '#!/bin/sh\nexec sleep 2147483647\n' >"$dir/pause/pause"
  chmod +x "$dir/pause/pause"
  load "$pause_image" "$dir/pause" /pause
}

up() {
  mkdir "$dir/cni" "$dir/log"
  (cd "$dir" && write_config)
  # In a session of its own, so that after Ctrl-C containerd is still there to list its containers.
  setsid setpriv --pdeathsig KILL unshare --net --mount --pid --mount-proc --kill-child \
    "$self" boot </dev/null >"$dir/log/boot" 2>&1 &
  namespaces=$!
  wait_for test -S "$dir/containerd.sock"
  load_pause
  wait_for kubectl wait node/node --for condition=Ready --timeout 1s
  wait_for kubectl get serviceaccount default
}

down() {
  local init containers container
  trap '' INT TERM HUP
  set +e
  if [[ -n ${namespaces:-} ]] && init=$(pgrep --parent "$namespaces"); then
    containers=$(ctr --address "$dir/containerd.sock" --namespace k8s.io containers list --quiet)
    kill -KILL "$init"
    wait "$namespaces" 2>/dev/null
    # Control groups are the one thing that the namespaces do not take with them.
    for container in $containers; do
      rmdir /sys/fs/cgroup/{,*/}k8s.io/"$container" 2>/dev/null
    done
    rmdir /sys/fs/cgroup/{,*/}k8s.io 2>/dev/null
  fi
  rm -rf "$dir"
}

run() {
  [[ $EUID == 0 ]] || { echo "error: a cluster with real pods needs root" >&2 && exit 1; }
  dir=$(mktemp -d -t weir-cluster-XXXXXX)
  export KUBECONFIG=$dir/kubeconfig WEIR_CLUSTER_DIR=$dir WEIR_NODE_IP=$node_ip
  trap down EXIT
  up
  on_node "$@"
}

usage() {
  sed -n '2,/^set /s/^# \?//p' "$self" >&2
  exit 2
}

case ${1:-}:$# in
  run:1) usage ;;
  run:* | load:4 | boot:1) "$@" ;;
  *) usage ;;
esac
