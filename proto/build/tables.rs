//! Writes the Rust source of the verb, flag and shape tables. Their types are in `src/table.rs`.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use heck::{ToKebabCase, ToShoutySnakeCase, ToUpperCamelCase};
use prost_reflect::{
    DescriptorPool, DynamicMessage, EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
    MethodDescriptor, ReflectMessage, Value,
};

const PACKAGE: &str = "rove.v1";

pub(crate) fn generate(pool: &DescriptorPool) -> Result<String> {
    let mut out = String::new();
    for choices in pool.all_enums().filter(|choices| choices.package_name() == PACKAGE) {
        write_choices(&mut out, &choices)?;
    }
    for message in pool.all_messages().filter(|message| message.package_name() == PACKAGE) {
        write_shape(&mut out, &message)?;
    }
    for message in secret_holders(pool) {
        let name = message.name();
        let is_request = |method: MethodDescriptor| method.input() == message;
        ensure!(
            pool.services().any(|service| service.methods().any(is_request)),
            "only a request may hold a secret: {name}"
        );
        writeln!(
            out,
            "impl std::fmt::Debug for pb::{name} {{ fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {{ \
             f.debug_struct({name:?}).finish_non_exhaustive() }} }}"
        )?;
    }

    let mut verbs = Vec::new();
    for method in pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()) {
        if let Some(options) = message_option(&method.options(), "verb") {
            write_verb(&mut out, &method, &options)?;
            verbs.push((field(&options, "group").as_enum_number(), format!("&{}", static_name(method.name(), "VERB"))));
        }
    }
    let groups = pool.get_enum_by_name("rove.v1.Group").context("no Group")?;
    verbs.sort_by_key(|(group, _)| groups.values().position(|listed| Some(listed.number()) == *group));
    let verbs: Vec<_> = verbs.into_iter().map(|(_, name)| name).collect();
    writeln!(out, "pub static VERBS: &[&Verb] = &[{}];", verbs.join(","))?;

    let mut retired = String::new();
    for list in pool.files().filter_map(|file| option(&file.options(), "retired")) {
        for verb in list.as_list().unwrap_or_default().iter().filter_map(Value::as_message) {
            write!(retired, "({:?}, {:?}),", text(verb, "name"), text(verb, "replacement"))?;
        }
    }
    writeln!(out, "pub static RETIRED: &[(&str, &str)] = &[{retired}];")?;
    Ok(out)
}

pub(crate) fn holds_verbs(pool: &DescriptorPool, service: &str) -> bool {
    pool.get_service_by_name(&format!("{PACKAGE}.{service}"))
        .is_some_and(|service| service.methods().any(|method| option(&method.options(), "verb").is_some()))
}

/// The messages whose derived `Debug` would put a secret in a log.
pub(crate) fn secret_holders(pool: &DescriptorPool) -> impl Iterator<Item = MessageDescriptor> {
    pool.all_messages().filter(|message| secret_tags(message).next().is_some())
}

fn secret_tags(message: &MessageDescriptor) -> impl Iterator<Item = u32> {
    message.fields().filter(|field| is_set(&field.options(), "secret")).map(|field| field.number())
}

fn write_choices(out: &mut String, choices: &EnumDescriptor) -> Result<()> {
    let prefix = format!("{}_", choices.name().to_shouty_snake_case());
    let upper_case = is_set(&choices.options(), "upper_case");
    let table = static_name(choices.name(), "CHOICES");
    write!(out, "static {table}: &[Choice] = &[")?;
    for value in choices.values().filter(|value| !value.name().ends_with("_UNSPECIFIED")) {
        let name = value.name().strip_prefix(&prefix).with_context(|| format!("{} lacks {prefix}", value.name()))?;
        write!(
            out,
            "Choice {{ number: {}, name: {:?}, usage: {}, help: {:?} }},",
            value.number(),
            if upper_case { name.to_owned() } else { name.to_lowercase() },
            is_set(&value.options(), "usage"),
            comment(&value.parent_file(), value.path()),
        )?;
    }
    writeln!(out, "];")?;
    writeln!(out, "impl Named for pb::{} {{ fn choices() -> &'static [Choice] {{ {table} }} }}", choices.name())?;
    Ok(())
}

fn write_shape(out: &mut String, message: &MessageDescriptor) -> Result<()> {
    let shape = static_name(message.name(), "SHAPE");
    write!(
        out,
        "static {shape}: Shape = Shape {{ name: {:?}, help: {:?}, unwrap: {}, fields: &[",
        message.name(),
        comment(&message.parent_file(), message.path()),
        is_set(&message.options(), "unwrap"),
    )?;
    for member in message.fields().filter(|member| !is_set(&member.options(), "internal")) {
        let options = member.options();
        let kind = match member.kind() {
            Kind::String if is_set(&options, "raw_json") => "RawJson".to_owned(),
            Kind::String => "Text".to_owned(),
            Kind::Bool => "Bool".to_owned(),
            Kind::Int32 | Kind::Int64 => "Signed".to_owned(),
            Kind::Uint32 | Kind::Uint64 => "Unsigned".to_owned(),
            Kind::Double => "Real".to_owned(),
            Kind::Enum(choices) => format!("Choice({})", static_name(choices.name(), "CHOICES")),
            Kind::Message(inner) if is_set(&options, "flatten") => {
                format!("Flattened(&{})", static_name(inner.name(), "SHAPE"))
            }
            Kind::Message(inner) => format!("Object(&{})", static_name(inner.name(), "SHAPE")),
            // Raw bytes travel between daemons and are never printed.
            Kind::Bytes => continue,
            other => bail!("{} has no JSON form: {other:?}", member.full_name()),
        };
        let presence = match () {
            () if is_set(&options, "omit_empty") => "NonEmptyList",
            () if member.is_list() => "List",
            () if is_set(&options, "nullable") => "Nullable",
            () if member.containing_oneof().is_some() => "Optional",
            () => "Always",
        };
        write!(
            out,
            "Field {{ tag: {}, key: {:?}, kind: Kind::{kind}, presence: Presence::{presence}, partial: {}, \
             order: {:?}, total: {}, help: {:?} }},",
            member.number(),
            member.json_name(),
            is_set(&options, "partial"),
            option(&options, "order").as_ref().and_then(Value::as_str),
            is_set(&options, "total"),
            comment(&member.parent_file(), member.path()),
        )?;
    }
    writeln!(out, "] }};")?;
    writeln!(out, "impl Shaped for pb::{} {{ fn shape() -> &'static Shape {{ &{shape} }} }}", message.name())?;
    Ok(())
}

fn write_verb(out: &mut String, method: &MethodDescriptor, options: &DynamicMessage) -> Result<()> {
    let help = comment(&method.parent_file(), method.path());
    ensure!(!help.is_empty(), "{} needs a comment, which is its help", method.full_name());
    let (summary, details) = help.split_once('\n').unwrap_or((&help, ""));
    let aliases = field(options, "aliases");
    let aliases: Vec<_> = aliases.as_list().unwrap_or_default().iter().filter_map(Value::as_str).collect();
    let request = method.input();
    let flags = request.fields().filter(|flag| !is_set(&flag.options(), "internal")).map(flag);
    let internal = request.fields().filter(|field| is_set(&field.options(), "internal"));
    let hello_name = |field: &FieldDescriptor| {
        let given = option(&field.options(), "hello_name").and_then(|name| name.as_str().map(str::to_owned));
        given.unwrap_or_else(|| field.name().to_kebab_case())
    };
    let internal: Vec<_> = internal.map(|field| (field.number(), hello_name(&field))).collect();
    let secrets: Vec<_> = secret_tags(&request).collect();
    let class = Some(text(options, "class")).filter(|class| !class.is_empty());
    let class = class.unwrap_or(variant(options, "group")?.trim_start_matches("pb::Group::").to_lowercase());
    let class = class.to_upper_camel_case();
    let verb = static_name(method.name(), "VERB");
    writeln!(
        out,
        "static {verb}: Verb = Verb {{ name: {:?}, aliases: &{aliases:?}, path: \"/{}/{}\", summary: {summary:?}, \
         details: {details:?}, group: {}, routing: {}, default_task: {}, mutates: {}, offline: {}, identifies: {}, \
         slow: {}, streams: {}, class: pb::InboundClass::{class}, internal: &{internal:?}, secrets: &{secrets:?}, \
         covers: {}, follows_files: {}, destructive: {}, for_person: {}, \
         plugin: {:?}, stdin: {:?}, flags: &[{}], reply: &{} }};",
        text(options, "name"),
        method.parent_service().full_name(),
        method.name(),
        variant(options, "group")?,
        variant(options, "routing")?,
        variant(options, "default_task")?,
        switch(options, "mutates"),
        switch(options, "offline"),
        switch(options, "identifies"),
        switch(options, "slow"),
        method.is_server_streaming(),
        variant(options, "covers")?,
        switch(options, "follows_files"),
        switch(options, "destructive"),
        switch(options, "for_person"),
        Some(text(options, "plugin")).filter(|plugin| !plugin.is_empty()),
        request.get_field_by_name(&text(options, "stdin")).map(|field| field.number()),
        flags.collect::<Result<String>>()?,
        static_name(method.output().name(), "SHAPE"),
    )?;
    writeln!(
        out,
        "impl Call for pb::{} {{ type Reply = pb::{}; fn verb() -> &'static Verb {{ &{verb} }} }}",
        method.input().name(),
        method.output().name(),
    )?;
    Ok(())
}

fn flag(member: FieldDescriptor) -> Result<String> {
    let help = comment(&member.parent_file(), member.path());
    ensure!(!help.is_empty(), "{} needs a comment, which is its help", member.full_name());
    let defaults = member.parent_pool().get_message_by_name("rove.v1.FlagOptions").context("no FlagOptions")?;
    let options = message_option(&member.options(), "flag").unwrap_or_else(|| DynamicMessage::new(defaults));
    let maybe = |name| Some(text(&options, name)).filter(|value| !value.is_empty());
    let arity = match member.is_list() {
        true if switch(&options, "repeatable") => "Repeatable",
        true => "CommaList",
        false => "Single",
    };
    let value = match member.kind() {
        Kind::String if switch(&options, "url") => "Url".to_owned(),
        Kind::String if switch(&options, "tab") => "Tab".to_owned(),
        Kind::String => "Text".to_owned(),
        Kind::Bool => "Bool".to_owned(),
        Kind::Int32 => "Positive".to_owned(),
        Kind::Uint32 => "Natural".to_owned(),
        Kind::Enum(choices) => format!("Choice({})", static_name(choices.name(), "CHOICES")),
        other => bail!("{} cannot be a flag: {other:?}", member.full_name()),
    };
    Ok(format!(
        "Flag {{ tag: {}, name: {:?}, value: FlagValue::{value}, arity: Arity::{arity}, required: {}, placeholder: {:?}, \
         default: {:?}, file_flag: {:?}, from_file: {}, handle: {}, clears: {}, projects: {:?}, absent_keys: {:?}, help: {help:?} }},",
        member.number(),
        member.name().to_kebab_case(),
        switch(&options, "required"),
        maybe("placeholder"),
        maybe("default"),
        maybe("file_flag"),
        switch(&options, "from_file"),
        switch(&options, "handle"),
        switch(&options, "clears"),
        maybe("projects"),
        text(&options, "absent_keys"),
    ))
}

/// The comment above an element, one paragraph a line.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let found =
        locations.filter(|location| location.path == path).find_map(|location| location.leading_comments.clone());
    let paragraphs = found.iter().flat_map(|comment| comment.split("\n\n"));
    paragraphs
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join("\n")
}

fn static_name(name: &str, suffix: &str) -> String {
    format!("{}_{suffix}", name.to_shouty_snake_case())
}

fn option(options: &DynamicMessage, name: &str) -> Option<Value> {
    options.extensions().find(|(extension, _)| extension.name() == name).map(|(_, value)| value.clone())
}

fn message_option(options: &DynamicMessage, name: &str) -> Option<DynamicMessage> {
    option(options, name)?.as_message().cloned()
}

fn is_set(options: &DynamicMessage, name: &str) -> bool {
    option(options, name) == Some(Value::Bool(true))
}

fn field(message: &DynamicMessage, name: &str) -> Value {
    message.get_field_by_name(name).unwrap_or_else(|| panic!("options.proto has no field {name}")).into_owned()
}

fn text(message: &DynamicMessage, name: &str) -> String {
    field(message, name).as_str().unwrap_or_default().to_owned()
}

fn switch(message: &DynamicMessage, name: &str) -> bool {
    field(message, name) == Value::Bool(true)
}

/// The Rust path of an enum field's value.
fn variant(message: &DynamicMessage, name: &str) -> Result<String> {
    let kind = message.descriptor().get_field_by_name(name).context("unknown option")?.kind();
    let choices = kind.as_enum().context("not an enum")?;
    let value =
        field(message, name).as_enum_number().and_then(|number| choices.get_value(number)).context("no value")?;
    let short = &value.name()[choices.name().to_shouty_snake_case().len() + 1..];
    Ok(format!("pb::{}::{}", choices.name(), short.to_upper_camel_case()))
}
