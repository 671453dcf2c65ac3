//! Sizes in bytes, written as Kubernetes quantities: `192Mi`, `1.5Gi`, `500M` or a plain number.

use std::{borrow::Cow, fmt, str::FromStr};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, transform::Transform};
use serde::{Deserialize, Serialize};

use super::rules::{Rule, rule};

/// `string` serves for both numbers and text, because `weir check` has no `type` function.
const FORM: &str = "string(self).matches('^[0-9]{1,13}([.][0-9]{1,3})?([KMGT]i|[kMGT])?$')";
const UNITS: [(&str, u64); 9] = [
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
    ("T", 1_000_000_000_000),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("k", 1_000),
    ("", 1),
];

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Quantity", into = "String")]
pub struct Size(pub u64);

impl Size {
    /// A whole number of mebibytes.
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub(super) fn at_least(least: Size) -> Rule {
        least.bound(">=", "or more")
    }

    pub(super) fn at_most(most: Size) -> Rule {
        most.bound("<=", "or less")
    }

    fn bound(self, comparison: &str, words: &str) -> Rule {
        rule(
            &format!(
                "!{FORM} || quantity(string(self)).compareTo(quantity('{self}')) {comparison} 0"
            ),
            &format!("write {self} {words}"),
        )
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        UNITS
            .iter()
            .find_map(|(unit, bytes)| {
                let count: f64 = text.strip_suffix(unit)?.parse().ok()?;
                (count >= 0.0).then_some(Self((count * *bytes as f64) as u64))
            })
            .ok_or_else(|| format!("{text:?} is not a size such as 192Mi or 1Gi"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole =
            UNITS.iter().find(|(_, bytes)| self.0 >= *bytes && self.0.is_multiple_of(*bytes));
        let (unit, bytes) = whole.unwrap_or(&("", 1));
        write!(f, "{}{unit}", self.0 / bytes)
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

impl TryFrom<Quantity> for Size {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        quantity.0.parse()
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 20});
        rule(FORM, "write a size such as 192Mi or 1Gi").transform(&mut schema);
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_kubernetes_quantities_and_print_back() {
        for (text, bytes) in [("192Mi", 192 << 20), ("500M", 500_000_000), ("1001", 1001)] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string(), text);
        }
        assert_eq!("1.5Gi".parse(), Ok(Size(3 << 29)));
        assert!("192MB".parse::<Size>().is_err());
    }
}
