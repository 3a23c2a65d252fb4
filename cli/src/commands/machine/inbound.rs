//! `rove machine inbound`. It edits the settings, which the node reads afresh, so it needs no daemon.

use rove_runtime::inbound::{Class, Policy};

use crate::commands::prelude::*;
use crate::support::output::{columns, json, say, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(requires = "class")]
    rule: Option<Rule>,
    /// One of the classes that are listed, or `all`.
    class: Option<String>,
    /// As JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Rule {
    Allow,
    Deny,
}

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    let policy = match args.rule.zip(args.class) {
        None => Settings::read(home).await?.get(settings::INBOUND_POLICY)?,
        Some((rule, name)) => {
            let classes = named(&name)?;
            Settings::edit(home, move |settings| {
                let mut policy = settings.get(settings::INBOUND_POLICY)?;
                classes.into_iter().for_each(|class| policy.set(class, rule == Rule::Allow));
                settings.set(settings::INBOUND_POLICY, &policy).map(|()| policy)
            })
            .await?
        }
    };
    for name in policy.unknown() {
        warn(format_args!("rove: the settings deny {name:?}, which is not a class of this build"));
    }
    say(if args.json { as_json(&policy) } else { table(&policy) });
    Ok(())
}

fn named(name: &str) -> Result<Vec<Class>> {
    let classes: Vec<_> = Class::all().filter(|class| name == "all" || name == class.name()).collect();
    if classes.is_empty() {
        let names: Vec<_> = Class::all().map(Class::name).collect();
        let hint = format!("Give one of {}, or all.", names.join(", "));
        return Err(Error::new(Code::BadFlag, format!("{name:?} is not a class")).hint(hint));
    }
    Ok(classes)
}

fn as_json(policy: &Policy) -> String {
    let (allow, deny): (Vec<_>, Vec<_>) = Class::all().partition(|class| policy.allows(*class));
    let names = |classes: Vec<Class>| classes.into_iter().map(Class::name).collect::<Vec<_>>();
    json(&json!({"allow": names(allow), "deny": names(deny)}), false)
}

fn table(policy: &Policy) -> String {
    let row = |class: Class| {
        let rule = if policy.allows(class) { "allow" } else { "deny" };
        [class.name(), rule, class.choice().map_or("", |choice| choice.help)]
    };
    let rows = [["CLASS", "RULE", "LETS OTHER MACHINES"]].into_iter().chain(Class::all().map(row));
    columns(&rows.map(|row| row.map(str::to_owned)).collect::<Vec<_>>())
}
