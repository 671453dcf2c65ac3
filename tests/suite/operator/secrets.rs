//! Trouble with Secrets has its own reasons, shows no secret, and clears by itself.

use super::{RESOURCE, World, message};
use crate::support::{Redis, condition};

#[tokio::test]
async fn missing_secret_and_wrong_password_clear_by_themselves() {
    let world = World::with(Redis::options().password("sesame").start().await).await;
    let operator = world.in_process_operator();
    world.apply_with_password().await;

    let missing = world.plane.wait_for(RESOURCE, "Stalled", "SecretMissing").await;
    assert!(message(&missing, "Ready").contains(r#"Secret "redis""#), "{missing}");
    assert_eq!(condition(&missing, "Safe")["status"], "Unknown");

    world.plane.apply_secret("redis", &[("password", "hunter2")]).await;
    let refused = world.plane.wait_for(RESOURCE, "Stalled", "RedisAuthFailed").await;

    world.plane.apply_secret("redis", &[("password", "sesame")]).await;
    assert!(condition(&world.ready("True").await, "Stalled").is_null());
    let shown = format!("{refused}{}{}", world.plane.get("events").await, operator.output());
    assert!(!shown.contains("hunter2") && !shown.contains("sesame"), "{shown}");
}
