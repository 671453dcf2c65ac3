//! Guarantee 9: under `publish: Atomic`, a reader sees one whole version or the other.

use super::rig::{Rig, SET};
use crate::support::members;

#[tokio::test]
async fn reader_sees_only_the_old_version_and_then_only_the_new() {
    let mut rig = Rig::publishing("Atomic").await;
    rig.load(&members(0..6000)).await;
    let mut connection = rig.redis.connect().await;
    let mut read = redis::pipe();
    read.atomic().scard(SET).smismember(SET, members((0..11_000).step_by(500)));
    let mut look = async || read.query_async::<(usize, Vec<bool>)>(&mut connection).await.unwrap();
    let mut views = vec![look().await];

    rig.sync.put("vip", &members(3000..11_000));
    let mut weir = rig.sync.spawn_once();
    while weir.is_running() {
        views.push(look().await);
    }
    views.push(look().await);

    weir.wait().await.success();
    views.dedup();
    assert_eq!(views.iter().map(|(size, _)| *size).collect::<Vec<_>>(), [6000, 8000]);
    rig.assert_exact(&members(3000..11_000)).await;
}
