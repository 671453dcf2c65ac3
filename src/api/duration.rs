//! Durations as manifests write them: `100ms`, `90s`, `1h30m`.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, transform::Transform};
use serde::{Deserialize, Serialize};

use super::rules::{Rule, rule};

const FORM: &str = "self.matches('^([0-9]{1,6}(ms|s|m|h))+$')";

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub std::time::Duration);

impl Duration {
    /// A whole number of seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }

    pub(super) fn at_least(least: &str) -> Rule {
        rule(
            &format!("!{FORM} || duration(self) >= duration('{least}')"),
            &format!("write {least} or more"),
        )
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A manifest has no days, which the library would write.
        let hours = self.0.as_secs() / 3600;
        let rest = self.0 - std::time::Duration::from_secs(hours * 3600);
        if hours > 0 {
            write!(f, "{hours}h")?;
        }
        if hours == 0 || !rest.is_zero() {
            f.write_str(&humantime::format_duration(rest).to_string().replace(' ', ""))?;
        }
        Ok(())
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl TryFrom<String> for Duration {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"type": "string", "maxLength": 16});
        rule(FORM, "write a duration such as 100ms, 90s, 2m or 1h30m").transform(&mut schema);
        schema
    }
}
