//! Guarantee 11: a cohort in trouble delays no other.

use crate::support::{CohortSync, Export, Exports, Indexes, Redis, ensure, eventually, members};

/// Lists `hung` cohorts that never answer, as many that fail, as many that are held, and then sound
/// ones up to 300, and waits for the sound ones.
async fn sound_cohorts_load_behind(hung: usize) {
    let (redis, exports) = (Redis::start().await, Exports::start().await);
    exports.serve("/hung", Export::hang());
    exports.serve("/failing", Export::new("").status(500));
    exports.put("/held", "");
    exports.put("/sound", "user-0\nuser-1\n");
    let mut sync = CohortSync::new("a", &redis.url());
    let sound = 300 - 3 * hung;
    for (kind, count) in [("hung", hung), ("failing", hung), ("held", hung), ("sound", sound)] {
        for number in 0..count {
            let url = exports.url(&format!("/{kind}"));
            sync.list_url(&format!("{kind}-{number}"), &url)["timeout"] = "1h".into();
        }
    }

    let _worker = sync.serve();

    eventually("every sound cohort", async || {
        let loaded: Vec<String> = redis.query(&["KEYS", "a:cohort:*"]).await;
        ensure(loaded.len() == sound, format!("{} of {sound}", loaded.len()))
    })
    .await;
    for number in 0..sound {
        Indexes::new(&redis, "a", &format!("sound-{number}")).assert_equal(&members(0..2)).await;
    }
}

#[tokio::test]
async fn sound_cohorts_load_behind_hung_failing_and_held_ones() {
    sound_cohorts_load_behind(20).await;
}

#[tokio::test]
async fn sound_cohorts_load_behind_more_hung_ones_than_can_refresh_at_once() {
    sound_cohorts_load_behind(70).await;
}
