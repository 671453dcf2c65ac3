//! The usual design at its best settings: write the whole new version, scan both sets into memory
//! as one partition, and pipeline the reverse writes. It has no lease, no fence and no recovery.

use std::{collections::HashSet, path::Path};

use futures::{StreamExt, stream};
use redis::{AsyncCommands, Cmd, aio::MultiplexedConnection, cmd};
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use crate::support::Redis;

const BATCH: usize = 1000;
const PAGE: usize = 5000;
const IN_FLIGHT: usize = 8;

type Members = HashSet<Vec<u8>, Xxh3DefaultBuilder>;

/// Brings the indexes of `cohort` under the resource name `name` up to date with the file.
pub async fn refresh(redis: &Redis, name: &str, cohort: &str, file: &Path) {
    let text = std::fs::read(file).unwrap();
    let lines: Vec<_> = text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).collect();
    publish(
        &[redis.connect().await, redis.connect().await, redis.connect().await],
        name,
        cohort,
        &lines,
    )
    .await;
}

/// The same with `lines`, on connections that are open already.
pub async fn publish(
    connections: &[MultiplexedConnection; 3],
    name: &str,
    cohort: &str,
    lines: &[&[u8]],
) {
    let (live, next) = (format!("{name}:cohort:{cohort}"), format!("{name}:next:{cohort}"));
    let [mut connection, for_old, for_new] = connections.clone();
    send(
        &connection,
        lines.chunks(BATCH).map(|members| vec![cmd("SADD").arg(&next).arg(members).take()]),
    )
    .await;

    // A task and a connection each, so that Redis serves one scan while the other's page is read.
    let old = tokio::spawn(scan(for_old, live.clone()));
    let new = tokio::spawn(scan(for_new, next.clone()));
    let (mut removed, new) = (old.await.unwrap(), new.await.unwrap());
    let added: Vec<_> = new.iter().filter(|member| !removed.remove(*member)).collect();

    let prefix = format!("{name}:member:");
    for (verb, members) in [("SADD", added), ("SREM", removed.iter().collect())] {
        let write = |member: &&Vec<u8>| {
            cmd(verb).arg([prefix.as_bytes(), member].concat()).arg(cohort).take()
        };
        send(&connection, members.chunks(BATCH).map(|members| members.iter().map(write).collect()))
            .await;
    }
    redis::pipe()
        .atomic()
        .unlink(&live)
        .rename(&next, &live)
        .exec_async(&mut connection)
        .await
        .unwrap();
    // Freeing millions of strings is no part of the design.
    tokio::task::spawn_blocking(move || drop(new));
}

/// One pass over `set` that keeps nothing.
pub async fn bare_scan(redis: &Redis, set: &str) {
    let (mut connection, mut cursor) = (redis.connect().await, 0);
    loop {
        let mut page = cmd("SSCAN");
        page.arg(set).arg(cursor).arg("COUNT").arg(PAGE);
        (cursor, _) = page.query_async::<(u64, redis::Value)>(&mut connection).await.unwrap();
        if cursor == 0 {
            return;
        }
    }
}

async fn send(connection: &MultiplexedConnection, batches: impl Iterator<Item = Vec<Cmd>>) {
    let sent = stream::iter(batches).for_each_concurrent(IN_FLIGHT, async |commands| {
        let mut pipeline = redis::Pipeline::with_capacity(commands.len());
        for command in commands {
            pipeline.add_command(command).ignore();
        }
        pipeline.exec_async(&mut connection.clone()).await.unwrap();
    });
    sent.await;
}

async fn scan(mut connection: MultiplexedConnection, set: String) -> Members {
    let size = connection.scard(&set).await.unwrap();
    let mut members = Members::with_capacity_and_hasher(size, Xxh3DefaultBuilder);
    let ask = |cursor: u64| {
        let (mut connection, command) =
            (connection.clone(), cmd("SSCAN").arg(&set).arg(cursor).arg("COUNT").arg(PAGE).take());
        tokio::spawn(
            async move { command.query_async::<(u64, Vec<Vec<u8>>)>(&mut connection).await },
        )
    };
    let mut asked = Some(ask(0));
    while let Some(reply) = asked {
        let (cursor, page) = reply.await.unwrap().unwrap();
        asked = (cursor != 0).then(|| ask(cursor));
        members.extend(page);
    }
    members
}
