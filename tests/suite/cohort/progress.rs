//! The progress bar of `weir run`, which only a terminal gets.

use super::rig::{Rig, touches_reverse_index};
use crate::support::members;

#[tokio::test]
async fn a_terminal_shows_how_much_is_written_and_a_pipe_shows_no_bar() {
    let mut rig = Rig::start().await;
    rig.sync.put("vip", &members(0..5000));
    let trap = rig.proxy.hold(touches_reverse_index);
    let mut weir = rig.sync.command("run").arg("--once").spawn_on_terminal();
    let write = trap.caught().await;
    weir.wait_for_output("/5,000").await;
    write.release().await;
    weir.wait().await.success();

    rig.sync.put("vip", &members(0..6000));
    assert_eq!(rig.sync.once().await.stderr, "");
}
