//! Fails when something that a program or another machine may rely on is removed or changed. Additions pass.

use std::collections::BTreeSet;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};
use rove_proto::pb;
use rove_proto::schema::GLOBAL_FLAGS;
use rove_proto::table::{Choice, FlagValue, Kind, Named, Shape, Shaped, VERBS, Verb};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wire.txt");
const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// One line for each thing that is promised.
#[derive(Default)]
struct Promises(BTreeSet<String>);

impl Promises {
    fn of_this_build() -> Self {
        let mut promises = Self::default();
        let files = FileDescriptorSet::decode(DESCRIPTORS).expect("the build wrote them").file;
        for file in files.iter().filter(|file| file.package() == "rove.v1" && !file.name().ends_with("options.proto")) {
            file.message_type.iter().for_each(|message| promises.message(message.name(), message));
            file.enum_type.iter().for_each(|values| promises.values(values.name(), values));
            for (service, rpc) in file.service.iter().flat_map(|it| it.method.iter().map(move |rpc| (it.name(), rpc))) {
                let side = |streams, name| format!("{}{}", if streams { "stream " } else { "" }, short(name));
                let (takes, gives) =
                    (side(rpc.client_streaming(), rpc.input_type()), side(rpc.server_streaming(), rpc.output_type()));
                promises.add(format!("rpc /rove.v1.{service}/{}: {takes} -> {gives}", rpc.name()));
            }
        }
        VERBS.iter().for_each(|verb| promises.verb(verb));
        for flag in GLOBAL_FLAGS {
            promises.add(format!("flag * --{}: {}", flag.name, flag.placeholder.map_or("Bool", |_| "Text")));
        }
        for code in pb::Code::choices() {
            promises.add(format!("code {}{}", code.name, if code.usage { ": usage" } else { "" }));
        }
        promises.keys(pb::Error::shape());
        promises.keys(pb::DaemonStatus::shape());
        promises.keys(pb::MachineList::shape());
        promises.keys(pb::FleetChanges::shape());
        promises.keys(pb::UiEvent::shape());
        promises
    }

    fn add(&mut self, line: String) -> bool {
        self.0.insert(line)
    }

    fn message(&mut self, name: &str, message: &DescriptorProto) {
        for field in &message.field {
            let label = match (field.label(), field.oneof_index) {
                (prost_types::field_descriptor_proto::Label::Repeated, _) => "repeated ",
                _ if field.proto3_optional() => "optional ",
                (_, Some(_)) => "oneof ",
                _ => "",
            };
            let plain = field.r#type().as_str_name().trim_start_matches("TYPE_").to_lowercase();
            let kind = field.type_name.as_deref().map_or(plain.as_str(), short);
            self.add(format!("field {name}.{} = {}: {label}{kind}", field.name(), field.number()));
        }
        message.nested_type.iter().for_each(|inner| self.message(&format!("{name}.{}", inner.name()), inner));
        message.enum_type.iter().for_each(|inner| self.values(&format!("{name}.{}", inner.name()), inner));
    }

    fn values(&mut self, name: &str, values: &EnumDescriptorProto) {
        self.0.extend(values.value.iter().map(|value| format!("enum {name}.{} = {}", value.name(), value.number())));
    }

    fn verb(&mut self, verb: &Verb) {
        let name = verb.name;
        // In one line, since a new flag that is required breaks every caller.
        let required: String = verb.flags.iter().filter(|it| it.required).map(|it| format!(" --{}", it.name)).collect();
        self.add(format!("verb {name}{required}: {} -> {}, class {}", verb.path, verb.reply.name, verb.class.name()));
        self.0.extend(verb.aliases.iter().map(|alias| format!("alias {alias}: {name}")));
        for flag in verb.flags {
            let value = match flag.value {
                FlagValue::Choice(choices) => self.choices(&format!("{name} --{}", flag.name), choices),
                value => format!("{value:?}"),
            };
            self.add(format!("flag {name} --{} = {}: {:?} {value}", flag.name, flag.tag, flag.arity));
            self.0.extend(flag.file_flag.map(|file| format!("flag {name} --{file}: file of --{}", flag.name)));
        }
        self.keys(verb.reply);
    }

    fn choices(&mut self, of: &str, choices: &[Choice]) -> String {
        // Codes have lines of their own.
        if choices.len() != pb::Code::choices().len() {
            self.0.extend(choices.iter().map(|choice| format!("value {of}: {}", choice.name)));
        }
        "Choice".to_owned()
    }

    fn keys(&mut self, shape: &Shape) {
        if !self.add(format!("result {}{}", shape.name, if shape.unwrap { ": unwrapped" } else { "" })) {
            return;
        }
        for field in shape.fields {
            let place = format!("{}.{}", shape.name, field.key);
            let kind = match field.kind {
                Kind::Choice(choices) => self.choices(&place, choices),
                Kind::Object(inner) => inner.name.to_owned(),
                Kind::Flattened(inner) => format!("keys of {}", inner.name),
                kind => format!("{kind:?}"),
            };
            self.add(format!("key {place}: {:?} {kind}", field.presence));
            if let Kind::Object(inner) | Kind::Flattened(inner) = field.kind {
                self.keys(inner);
            }
        }
    }
}

fn short(name: &str) -> &str {
    name.trim_start_matches(".rove.v1.")
}

#[test]
fn nothing_in_the_snapshot_has_been_removed_or_changed() {
    let Promises(now) = Promises::of_this_build();
    let saved = std::fs::read_to_string(SNAPSHOT).expect("the snapshot is committed");
    let broken: Vec<_> = saved.lines().filter(|line| !now.contains(*line)).collect();
    assert!(broken.is_empty(), "these lines of proto/tests/wire.txt no longer hold:\n{}", broken.join("\n"));
    // After the check, so that a refresh can only add.
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(SNAPSHOT, now.into_iter().map(|line| line + "\n").collect::<String>()).unwrap();
    } else {
        assert!(!saved.is_empty());
    }
}
