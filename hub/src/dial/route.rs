//! How a machine is reached, as a person types it and as the settings keep it.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv6Addr};

use rove_runtime::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Route {
    /// A command that stands in for ssh, such as `docker exec -i box`.
    Via {
        via: String,
    },
    Ssh(SshTarget),
    /// The machine that the registered machine `through` knows as `alias`.
    #[serde(skip)]
    Beyond {
        through: String,
        alias: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SshTarget {
    pub(super) host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) port: Option<u16>,
    #[serde(default)]
    pub(super) auth: Auth,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "key", rename_all = "camelCase")]
pub(super) struct Auth {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key_path: Option<String>,
}

impl Route {
    pub(crate) fn parse(new: &pb::NewMachine) -> Result<Self> {
        let route = match &new.via {
            Some(_) if new.port.is_some() || new.identity.is_some() => {
                Err("--port and --identity are for ssh, which --via replaces".to_owned())
            }
            Some(via) => super::via::split(via).map(|_| Self::Via { via: via.clone() }),
            None => SshTarget::parse(new).map(Self::Ssh),
        };
        route.map_err(|problem| Error::new(Code::BadFlag, problem).next(["machine", "add", "--help"]))
    }

    /// The name that the machine goes by, when the route is nothing but a name.
    pub(crate) fn natural_alias(&self) -> Option<String> {
        match self {
            Self::Ssh(SshTarget { host, user: None, port: None, .. }) if !is_address(host) => Some(host.clone()),
            _ => None,
        }
    }
}

impl Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SshTarget { host, user, port, .. } = match self {
            Self::Via { via } => return formatter.write_str(via),
            Self::Beyond { through, alias } => return write!(formatter, "{alias}, through {through}"),
            Self::Ssh(target) => target,
        };
        if let Some(user) = user {
            write!(formatter, "{user}@")?;
        }
        match port {
            Some(port) if is_ipv6(host) => write!(formatter, "[{host}]:{port}"),
            Some(port) => write!(formatter, "{host}:{port}"),
            None => formatter.write_str(host),
        }
    }
}

impl SshTarget {
    fn parse(new: &pb::NewMachine) -> Result<Self, String> {
        let (user, address) = match new.target.rsplit_once('@') {
            Some((user, address)) => (Some(user.to_owned()), address),
            None => (None, new.target.as_str()),
        };
        let (host, port) = split_port(address);
        let flag = new.port.map(|port| parse_port(&port.to_string())).transpose()?;
        let port = match (port.map(parse_port).transpose()?, flag) {
            (Some(port), Some(flag)) if port != flag => {
                return Err(format!("the target says port {port}, but --port says {flag}"));
            }
            (port, flag) => port.or(flag),
        };
        let target = Self { host: host.to_owned(), user, port, auth: Auth { key_path: new.identity.clone() } };
        target.check().map(|()| target)
    }

    /// Refuses what ssh could take for an option, or a `ProxyCommand` for shell syntax.
    pub(super) fn check(&self) -> Result<(), String> {
        if !is_name(&self.host) && !is_ipv6(&self.host) {
            return Err(format!("{:?} is not a host name or an address; expected [user@]host[:port]", self.host));
        }
        // A directory service may give its users names like ada@example.org.
        if let Some(user) = self.user.as_ref().filter(|user| !user.split('@').all(is_name)) {
            return Err(format!("{user:?} is not a user name"));
        }
        match &self.auth.key_path {
            Some(path) if !path.starts_with(['/', '~']) => {
                Err(format!("the identity {path:?} is not an absolute path"))
            }
            _ => Ok(()),
        }
    }
}

fn split_port(address: &str) -> (&str, Option<&str>) {
    let bracketed = address.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    match (bracketed, address.split_once(':')) {
        (Some((host, "")), _) => (host, None),
        (Some((host, rest)), _) => rest.strip_prefix(':').map_or((address, None), |port| (host, Some(port))),
        (None, Some((host, port))) if !port.contains(':') => (host, Some(port)),
        (None, _) => (address, None),
    }
}

fn parse_port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|&port| port > 0).ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && text.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c))
}

fn is_ipv6(host: &str) -> bool {
    let (address, zone) = host.split_once('%').map_or((host, None), |(address, zone)| (address, Some(zone)));
    address.parse::<Ipv6Addr>().is_ok() && zone.is_none_or(is_name)
}

fn is_address(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok() || is_ipv6(host)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn machine(target: &str) -> pb::NewMachine {
        pb::NewMachine { target: target.into(), ..Default::default() }
    }

    fn route(target: &str) -> Route {
        Route::parse(&machine(target)).unwrap()
    }

    #[test]
    fn targets_read_back_as_typed_and_only_a_bare_name_is_an_alias() {
        assert_eq!(route("build-1.lan").natural_alias().as_deref(), Some("build-1.lan"));
        for target in ["ada@box", "box:2222", "a@corp@box", "192.0.2.7", "::1", "fe80::1%eth0", "ada@[2001:db8::1]:22"]
        {
            assert_eq!(route(target).to_string(), target);
            assert_eq!(route(target).natural_alias(), None, "{target}");
        }
        assert_eq!(route("[::1]"), route("::1"));
    }

    #[test]
    fn bad_input_is_a_bad_flag() {
        let targets =
            ["", "-v", "-l@box", "a@-v", "@box", "a b", "a;b", "box:", "box:0", "box:65536", "[::1]22", "a:b:c"];
        let others = [
            pb::NewMachine { port: Some(70_000), ..machine("box") },
            pb::NewMachine { port: Some(23), ..machine("box:22") },
            pb::NewMachine { identity: Some("key".into()), ..machine("box") },
            pb::NewMachine { via: Some(" ".into()), ..machine("") },
            pb::NewMachine { via: Some("run 'box".into()), ..machine("") },
            pb::NewMachine { via: Some("run".into()), port: Some(22), ..machine("") },
        ];
        for new in targets.map(machine).into_iter().chain(others) {
            assert_eq!(Route::parse(&new).unwrap_err().code(), Code::BadFlag, "{new:?}");
        }
    }

    #[test]
    fn routes_keep_the_shape_of_the_settings() {
        let full = pb::NewMachine { port: Some(2222), identity: Some("/keys/a".into()), ..machine("ada@box") };
        let via = pb::NewMachine { via: Some("docker exec -i box".into()), ..machine("") };
        for (new, mut stored) in [
            (machine("box"), json!({"host": "box", "auth": {"kind": "key"}})),
            (full, json!({"host": "box", "user": "ada", "port": 2222, "auth": {"kind": "key", "keyPath": "/keys/a"}})),
            (via, json!({"via": "docker exec -i box"})),
        ] {
            let route = Route::parse(&new).unwrap();
            assert_eq!(json!(route), stored);
            stored["addedAt"] = json!("2030-01-02");
            assert_eq!(serde_json::from_value::<Route>(stored).unwrap(), route);
        }
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_survives_being_shown(target in "[-a1@:%é\\[\\] ]{0,9}") {
            if let Ok(parsed) = Route::parse(&machine(&target)) {
                prop_assert!(!parsed.to_string().starts_with('-'));
                prop_assert_eq!(route(&parsed.to_string()), parsed);
            }
        }
    }
}
