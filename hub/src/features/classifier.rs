//! Asks the user's classifier which tier a prompt needs.

use std::net::IpAddr;

use rove_proto::pb::Tier;
use rove_runtime::prelude::*;
use ureq::http::{HeaderValue, Uri};

const PROMPT_CHARS: usize = 1200;
const MAX_TIMEOUT_MS: u64 = 60_000;
const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// Why there is no tier, for the caller to read. It quotes neither the URL nor the answer, which may hold the token.
type WhyNoTier = String;

pub(crate) struct Classification {
    pub tier: Tier,
    pub confidence: f64,
}

/// This is not `Debug`, because it holds a token.
struct Classifier {
    url: Uri,
    authorization: Option<HeaderValue>,
    timeout: Duration,
    threshold: f64,
}

#[derive(Deserialize)]
struct ClassifierResponse {
    tier: String,
    confidence: f64,
}

pub(crate) async fn classify(home: &Home, caller: &pb::Caller, prompt: &str) -> Result<Classification, WhyNoTier> {
    let settings = Settings::read(home).await.map_err(|cause| cause.message.clone())?;
    let classifier = Classifier::configured(&settings, caller)?;
    let text: String = prompt.chars().take(PROMPT_CHARS).collect();
    tokio::task::spawn_blocking(move || classifier.ask(&text)).await.map_err(|_| "the call to the classifier failed")?
}

fn setting<T: DeserializeOwned>(settings: &Settings, setting: settings::Setting<T>) -> Result<T, WhyNoTier> {
    settings.get(setting).map_err(|cause| cause.message.clone())
}

impl Classifier {
    fn configured(settings: &Settings, caller: &pb::Caller) -> Result<Self, WhyNoTier> {
        let url = match setting(settings, settings::CLASSIFIER)?.trim() {
            "" | "off" => return Err("the classifier is off; see autoRouting.classifier".into()),
            "jev" => return Err("the jev classifier is not available; give autoRouting.classifier a URL".into()),
            url => endpoint(url)?,
        };
        let variable = setting(settings, settings::CLASSIFIER_KEY_ENV)?.filter(|name| !name.is_empty());
        let timeout_ms = setting(settings, settings::CLASSIFIER_TIMEOUT_MS)?;
        Ok(Self {
            url,
            authorization: variable.map(|name| bearer(&name, caller)).transpose()?,
            timeout: Duration::from_millis(timeout_ms.min(MAX_TIMEOUT_MS)),
            threshold: setting(settings, settings::CLASSIFIER_THRESHOLD)?,
        })
    }

    fn ask(self, text: &str) -> Result<Classification, WhyNoTier> {
        let mut request =
            rove_runtime::https::direct(self.timeout).new_agent().post(self.url).content_type("application/json");
        if let Some(authorization) = self.authorization {
            request = request.header("authorization", authorization);
        }
        let failed = |cause: ureq::Error| match cause {
            ureq::Error::Timeout(_) => format!("the classifier did not answer in {} ms", self.timeout.as_millis()),
            ureq::Error::Io(cause) => format!("the classifier could not be asked: {cause}"),
            ureq::Error::HostNotFound => "the classifier's host was not found".to_owned(),
            _ => "the classifier gave no readable answer".to_owned(),
        };
        let mut response = request.send(serde_json::json!({"text": text}).to_string()).map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("the classifier answered with status {}", response.status().as_u16()));
        }
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
        let classification =
            read(&body).ok_or("the classifier's answer is not a tier with a confidence from 0 to 1")?;
        if classification.confidence < self.threshold {
            let (tier, confidence, threshold) = (classification.tier.name(), classification.confidence, self.threshold);
            return Err(format!("the classifier chose {tier} with confidence {confidence}, below {threshold}"));
        }
        Ok(classification)
    }
}

fn read(body: &[u8]) -> Option<Classification> {
    let ClassifierResponse { tier, confidence } = serde_json::from_slice(body).ok()?;
    let tier = Tier::ROUTED.into_iter().find(|known| known.name() == tier)?;
    (0.0..=1.0).contains(&confidence).then_some(Classification { tier, confidence })
}

fn endpoint(url: &str) -> Result<Uri, WhyNoTier> {
    let url: Uri = url.parse().map_err(|_| "autoRouting.classifier is not a URL")?;
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    match url.scheme_str() {
        Some("https") => Ok(url),
        Some("http") if is_loopback => Ok(url),
        _ => Err("autoRouting.classifier has to be an https URL, or an http one on loopback".into()),
    }
}

/// Reads the token from the caller's environment, or else from the hub's own.
fn bearer(variable: &str, caller: &pb::Caller) -> Result<HeaderValue, WhyNoTier> {
    let given = caller.env.iter().find(|it| it.name == variable.as_bytes()).map(|it| it.value.clone());
    let token = given.or_else(|| Some(std::env::var_os(variable)?.into_encoded_bytes())).unwrap_or_default();
    // The setting is not quoted, in case it was given the token itself.
    let unusable = "the variable that autoRouting.classifierCustomKeyEnv names holds no token";
    let header = HeaderValue::from_bytes(&[b"Bearer ", token.trim_ascii()].concat()).ok();
    let mut header = header.filter(|_| !token.trim_ascii().is_empty()).ok_or(unusable)?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for url in ["http://127.0.0.1:1/a", "http://localhost", "http://[::1]:1", "https://a.invalid"] {
            assert!(endpoint(url).is_ok(), "{url}");
        }
        for url in ["http://a.invalid", "http://127.0.0.1.a.invalid", "http://localhost@a.invalid", "localhost", "a b"]
        {
            assert!(endpoint(url).is_err(), "{url}");
        }
    }
}
