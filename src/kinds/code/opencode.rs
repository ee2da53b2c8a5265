//! Adding orca's plugin to the config that the person may be giving OpenCode in a variable.

use super::{NONE, Parts};
use crate::kinds::{Kind, Launch, Plan, unattended, var};
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

pub const PARTS: Parts = Parts { launch, ..NONE };

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn launch(_: &Kind, launch: &Launch, plan: &mut Plan) -> Result<()> {
    // Kept in its order: among permission rules, the last match wins.
    let own = var(launch.own_env, CONFIG).unwrap_or_else(|| "{}".into());
    let mut config: Map<String, Value> = serde_json::from_reader(json_comments::StripComments::new(own.as_bytes()))
        .with_context(|| format!("{CONFIG} is not a JSON object; correct or unset it"))?;
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    plugins.with_context(|| format!("`plugin` in {CONFIG} is not a list"))?.push(json!(launch.dir.join("opencode.js")));

    // This holds even if the plugin does not load.
    if launch.unattended.is_some() {
        config.insert("shell".into(), json!(unattended::shell_in(launch.dir)));
    }
    plan.env.push((CONFIG.into(), Value::from(config).to_string()));
    Ok(())
}
