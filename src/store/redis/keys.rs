//! Names of keys that Weir derives from users' keys.

use redis::cluster_routing::Slot;

/// The name of Weir's own key for `purpose` that shares a Cluster slot with the user's `key`.
pub fn sibling_key(key: &str, purpose: &str) -> String {
    if !key.contains('}') {
        return format!("weir:{{{key}}}:{purpose}");
    }
    let own_tag =
        key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    let tag = match own_tag {
        Some(tag) if !tag.is_empty() => tag.to_owned(),
        // The whole key is hashed, but cannot stand inside braces. Some small number hashes alike.
        _ => (0u32..)
            .map(|number| number.to_string())
            .find(|number| Slot::for_key(number) == Slot::for_key(key))
            .expect("decimal numbers reach every slot"),
    };
    format!("weir:{{{tag}}}:{key}:{purpose}")
}

/// A `MATCH` pattern that matches `text` alone.
pub fn glob_literal(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[]".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_shares_the_slot_whatever_braces_the_key_has() {
        for key in ["plain", "a:{tag}:b", "{}", "a}b", "a{b", "}{x}", "{}{x}", "{{x}}"] {
            assert_eq!(Slot::for_key(sibling_key(key, "state")), Slot::for_key(key), "{key}");
        }
    }
}
