//! Where a sandbox's model requests go, and the key that is added to them on the way.

use rove_proto::masking::Secrets;
use rove_proto::pb::Provider;
use rove_proto::{limits, without_bom};
use rove_runtime::https;
use rove_runtime::settings::Setting;
use url::Url;

use crate::tasks::prelude::*;

/// The prefix of the tokens that `claude setup-token` makes.
const SUBSCRIPTION_TOKEN: &str = "sk-ant-oat";

/// A model provider's server. It does not derive `Debug`, so that the key is never logged.
pub(crate) struct Upstream {
    /// The base URL, without `/v1`.
    pub url: Url,
    pub key: String,
}

impl Upstream {
    pub(crate) async fn of(core: &Core, settings: &Settings, provider: Provider) -> Result<Self> {
        if provider == Provider::Local {
            return Self::local(core, settings).await;
        }
        let name = provider.name();
        let url = settings.get(settings::PROVIDER_URL.of(name))?;
        let url = https::private_url(without_version(&url));
        let unfit =
            || format!("{} has to be an https URL, or an http one on loopback", settings::PROVIDER_URL.of(name));
        let url = url.ok_or_else(|| Error::new(Code::BadSettings, unfit()))?;
        let (file, variable) = (settings::PROVIDER_KEY_FILE, settings::PROVIDER_KEY_ENV);
        let key = key(core, settings, file.of(name), variable.of(name)).await?.map_err(|why| {
            let message = format!(
                "this needs an API key for {name}, and {why}; a subscription login will not do, since only its engine may \
                 use its token, and no token may enter a sandbox" );
            let hint = format!("Name the key's file in {}, or its variable in {}.", file.of(name), variable.of(name));
            Error::model_unavailable(UnavailableReason::NoProviderKey, message).hint(hint)
        })?;
        Ok(Self { url, key })
    }

    /// A local server needs no key. Without one, its URL may be plain `http` on any host.
    async fn local(core: &Core, settings: &Settings) -> Result<Self> {
        let unavailable = |why| Error::model_unavailable(UnavailableReason::NoServer, why);
        let url = settings.get(settings::LOCAL_MODEL_URL)?;
        let url = url.ok_or_else(|| unavailable("the setting models.local.baseUrl names no server".to_owned()))?;
        let (file, variable) = (settings::LOCAL_MODEL_KEY_FILE, settings::LOCAL_MODEL_KEY_ENV);
        let has_key = settings.is_set(settings::LOCAL_MODEL_KEY_FILE) || settings.is_set(settings::LOCAL_MODEL_KEY_ENV);
        let url = without_version(&url);
        let url = if has_key { https::private_url(url) } else { Url::parse(url).ok() };
        let key = if has_key { key(core, settings, file, variable).await? } else { Ok(String::new()) };
        let unfit = "models.local.baseUrl has to be a URL, and with a key an https one or one on loopback";
        Ok(Self { url: url.ok_or_else(|| Error::new(Code::BadSettings, unfit))?, key: key.map_err(unavailable)? })
    }
}

fn without_version(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches("/v1")
}

/// The inner error quotes neither setting, in case one was given the key itself.
pub(crate) async fn key(
    core: &Core,
    settings: &Settings,
    file: Setting<Option<PathBuf>>,
    variable: Setting<Option<String>>,
) -> Result<Result<String, String>> {
    let login = core.login.get(Duration::MAX).await;
    let (of_file, of_variable) = (file.key(), variable.key());
    let saved = match (settings.get(file)?, settings.get(variable)?) {
        (Some(file), _) => {
            let file = file.strip_prefix("~").map_or_else(|_| file.clone(), |rest| login.home().join(rest));
            let read = blocking(move || Ok(limits::read_text(&file, limits::MAX_KEY_BYTES))).await?;
            read.map_err(|cause| format!("the file that {of_file} names cannot be read: {cause}"))
        }
        (None, Some(name)) => {
            // The variable may have been added to the profile a moment ago.
            let login = if login.get(&name).is_some() { login } else { core.login.get(Duration::from_secs(1)).await };
            let value = login.get(&name).map(|value| value.to_string_lossy().into_owned());
            value.ok_or_else(|| format!("the login shell does not set the variable that {of_variable} names"))
        }
        (None, None) => Err("this machine's settings name none".to_owned()),
    };
    Ok(saved.and_then(|saved| match without_bom(&saved).trim() {
        key if key.starts_with(SUBSCRIPTION_TOKEN) => Err("the one in the settings is a subscription's token".into()),
        key if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err("the one in the settings is not one word".into())
        }
        key => Ok(key.to_owned()),
    }))
}

/// The usual shapes of secrets, and this machine's model keys.
pub(crate) async fn secrets(core: &Core) -> Secrets {
    let settings = Settings::read(&core.home).await.unwrap_or_default();
    let mut keys = Vec::new();
    for provider in Provider::ALL {
        keys.extend(Upstream::of(core, &settings, provider).await.map(|upstream| upstream.key));
    }
    Secrets(keys)
}
