//! Setting one flag in a container, and nothing else.

use k8s_openapi::api::core::v1::{Container, EnvVar};

use super::reading::{Reading, last_mention, runs_script, words};
use crate::api::flag_rollout::Flag;

/// Sets `flag`, or says why that cannot be done safely.
pub fn set(flag: &Flag, on: bool, container: &mut Container) -> Result<(), &'static str> {
    let value = if on { &flag.on_value } else { &flag.off_value };
    if let Some(name) = &flag.env {
        let env = container.env.get_or_insert_default();
        match env.iter_mut().rfind(|variable| variable.name == *name) {
            Some(variable) if variable.value_from.is_some() => {
                return Err("takes it from valueFrom");
            }
            Some(variable) => variable.value = Some(value.clone()),
            None => env.push(EnvVar {
                name: name.clone(),
                value: Some(value.clone()),
                value_from: None,
            }),
        }
        return Ok(());
    }
    let arg = flag.arg.as_ref().ok_or("shows it only to a probe")?;
    if runs_script(container) {
        return Err("runs a shell script, where an argument does nothing");
    } else if words(container).is_empty() {
        return Err("has no command or args, so an argument would replace the image's own");
    }
    let args = container.args.get_or_insert_default();
    let place = match last_mention(arg, &args.iter().map(String::as_str).collect::<Vec<_>>()) {
        // A word after a bare flag that is not one of its values is some other argument.
        Some((at, Some(old))) if matches!(Reading::of(flag, old), Reading::Unknown(_)) => {
            at.start..at.start + 1
        }
        Some((at, Some(_))) => at,
        _ if args.iter().any(|word| word == "--") => {
            return Err("has -- among its args, so the flag's place is unclear");
        }
        _ => args.len()..args.len(),
    };
    args.splice(place, [format!("{arg}={value}")]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn turned_on(container: Value) -> Result<Vec<String>, &'static str> {
        let flag = from_value(json!({"name": "f", "arg": "--f", "enabled": true})).unwrap();
        let mut container: Container = from_value(container).unwrap();
        set(&flag, true, &mut container).map(|()| container.args.unwrap())
    }

    #[test]
    fn other_arguments_stay_and_a_script_or_the_images_own_command_is_left_alone() {
        assert_eq!(
            turned_on(json!({"args": ["--f", "false", "--fg", "x"]})).unwrap(),
            ["--f=true", "--fg", "x"]
        );
        assert_eq!(turned_on(json!({"args": ["--nof", "serve"]})).unwrap(), ["--f=true", "serve"]);
        assert_eq!(turned_on(json!({"args": ["--f", "serve"]})).unwrap(), ["--f=true", "serve"]);
        assert_eq!(
            turned_on(json!({"args": ["--nof", "--flagfile=x"]})).unwrap(),
            ["--nof", "--flagfile=x", "--f=true"]
        );
        assert!(turned_on(json!({"command": ["/bin/bash", "-ec"], "args": ["run"]})).is_err());
        assert!(turned_on(json!({})).is_err());
    }
}
