//! Versions, compared by their numbers. The admission policy does the same in CEL.

use std::{cmp::Ordering, fmt, sync::LazyLock};

use regex::Regex;

use crate::api::flag_rollout::VERSION;

/// A version such as `v1.10.0`, `2.0.0-rc1` or `2024.1.0.0-b129`.
#[derive(Clone, Debug)]
pub struct Version {
    text: String,
    /// Six numbers, then 3 for a release and less for what precedes one, then the build.
    key: [u32; 8],
}

impl Version {
    /// Reads `text`, if it is a version.
    pub fn parse(text: &str) -> Option<Self> {
        fn regex(pattern: &str) -> Regex {
            Regex::new(pattern).expect("it is a constant")
        }
        static NUMBERS: LazyLock<Regex> = LazyLock::new(|| regex(VERSION));
        static BUILD: LazyLock<Regex> =
            LazyLock::new(|| regex("-(?:b|alpha|beta|rc)[.]?([0-9]{1,9})(?:[-+_.]|$)"));
        let mut key = [0; 8];
        for (place, number) in key.iter_mut().zip(NUMBERS.captures(text)?[1].split('.')) {
            *place = number.parse().ok()?;
        }
        let stages = [("-alpha", 0), ("-beta", 1), ("-rc", 2), ("-pre", 2), ("-dev", 2)];
        key[6] =
            stages.into_iter().find(|(word, _)| text.contains(word)).map_or(3, |(_, rank)| rank);
        key[7] = BUILD.captures(text).and_then(|build| build[1].parse().ok()).unwrap_or(0);
        Some(Self { text: text.into(), key })
    }

    /// The version in `image`'s tag, or else in the pod's label `app.kubernetes.io/version`.
    pub fn of(image: &str, label: Option<&str>) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        name.split_once(':').and_then(|(_, tag)| Self::parse(tag)).or_else(|| Self::parse(label?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Version {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_go_by_their_numbers_and_a_commit_is_none() {
        let rising = [
            "v1.9.9",
            "1.10.0-alpha2",
            "1.10.0-rc.1",
            "v1.10",
            "2024.1.0.0-b99",
            "2024.1.0.0-b129",
        ];
        assert!(rising.map(|text| Version::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(
            Version::of("host:5000/app:2.3-alpine@sha256:00", Some("9")),
            Version::parse("2.3.0")
        );
        assert_eq!(Version::of("host:500/app", Some("9")), Version::parse("9"));
        assert_eq!(
            ["app:latest", "app:1234567", "app:12ab"].map(|it| Version::of(it, None)),
            [None, None, None]
        );
    }
}
