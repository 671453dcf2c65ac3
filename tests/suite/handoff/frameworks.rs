//! Real clients at their own settings. `dev/bench consumers` runs four more frameworks.

use serde_json::json;

use super::rig::Rig;
use crate::support::{
    Process,
    frameworks::{CELERY, HUEY},
    repository, tethered, tool,
};

#[tokio::test]
async fn celery_loses_no_job_that_it_would_not_lose_without_the_gateway() {
    let (direct, through) = tokio::join!(CELERY.run(false), CELERY.run(true));
    assert!(through.lost.iter().all(|job| direct.lost.contains(job)), "{through:?} {direct:?}");
    assert!(through.lost.len() <= 1, "{through:?}");
}

#[tokio::test]
async fn huey_gets_back_the_job_that_its_consumer_died_with() {
    let (direct, through) = tokio::join!(HUEY.run(false), HUEY.run(true));
    assert_eq!((direct.lost, through.lost), (vec![10], vec![]));
}

fn node(rig: &Rig, script: &str) -> Process {
    let mut node = tethered(tool("node"));
    node.args(["-e", script, &rig.gateway.url()])
        .env("NODE_PATH", repository(".tools/peers/node_modules"));
    Process::spawn("node", &mut node)
}

#[tokio::test]
async fn ioredis_loses_nothing_through_the_pops_that_it_gives_up() {
    for timeout in [0, 30] {
        let rig = Rig::standalone(json!({"ack": "NextPop"})).await;
        let script = format!(
            "const jobs = new (require('ioredis'))(process.argv[1], {{commandTimeout: 300}});
            (async () => {{ for (let missed = 0;;) console.log(await jobs.blpop('q0', {timeout}).then(
                (popped) => 'got ' + popped[1], () => 'gave up ' + ++missed)); }})()"
        );
        let mut consumer = node(&rig, &script);
        consumer.wait_for_output("gave up 3").await;
        rig.run::<()>("RPUSH q0 a b c").await;
        consumer.wait_for_output("got a\ngot b\ngot c\n").await;
        rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
    }
}

#[tokio::test]
async fn loops_that_share_a_connection_of_node_redis_get_every_element() {
    for (ack, after) in
        [("NextPop", ""), ("Explicit", "await jobs.sendCommand(['ACK', 'q0', popped.element]);")]
    {
        let rig = Rig::standalone(json!({"ack": ack})).await;
        rig.run::<()>(&format!(
            "RPUSH q0 {}",
            Vec::from_iter((0..200).map(|n| n.to_string())).join(" ")
        ))
        .await;
        let script = format!(
            "const [jobs, seen] = [require('redis').createClient({{url: process.argv[1]}}), new Set()];
            const loop = async () => {{ for (;;) {{
                const popped = await jobs.blPop('q0', 0.2);
                if (popped) {{ {after} console.log('seen', String(seen.add(popped.element).size)); }}
            }} }};
            jobs.connect().then(() => [1, 2, 3, 4].map(loop))"
        );
        let mut consumer = node(&rig, &script);
        consumer.wait_for_output("seen 200").await;
        rig.wait_until("EXISTS q0 weir:{q0}:holds", "0").await;
        assert!(!rig.gateway.process.output().contains("ConsumerRefused"));
    }
}

#[tokio::test]
async fn threads_that_share_the_default_pool_of_redis_py_settle_all_that_they_take() {
    let rig = Rig::standalone(json!({})).await;
    rig.run::<()>(&format!(
        "RPUSH q0 {}",
        Vec::from_iter((0..400).map(|n| (n % 150).to_string())).join(" ")
    ))
    .await;
    let script = "import redis, sys, time, concurrent.futures as futures
jobs = redis.Redis.from_url(sys.argv[1])
def work(_):
    key, element = jobs.blpop('q0', 2)
    time.sleep(0.002)
    jobs.execute_command('EXTEND', key, element)
    return jobs.execute_command('ACK', key, element)
print(len(list(futures.ThreadPoolExecutor(8).map(work, range(400)))))";
    let mut python = tethered(repository(".tools/venv/bin/python"));
    python.args(["-c", script, &rig.gateway.url()]);
    assert_eq!(Process::spawn("redis-py", &mut python).wait().await.success(), "400\n");
    assert_eq!(rig.run::<u8>("EXISTS q0 weir:{q0}:holds").await, 0);
}
