//! Why a turn failed, in the same terms for every engine.

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FailureKind {
    RateLimit,
    Auth,
    Billing,
    /// A dropped connection or a server's error, which trying again may cure.
    Transient,
    Other,
}

pub(crate) struct Failure {
    pub kind: FailureKind,
    /// The engine's own words.
    pub note: String,
    /// When a rate limit ends, in epoch milliseconds.
    pub resets_at: Option<i64>,
}

const OUT_OF_CREDIT: [&str; 3] = ["insufficient_quota", "credit balance", "insufficient balance"];
const LIMITED: [&str; 4] = ["rate limit", "usage limit", "too many requests", "resource_exhausted"];
const DROPPED: [&str; 9] =
    ["connect", "econn", "socket", "network", "fetch failed", "timed out", "timeout", "terminated", "overloaded"];

impl Failure {
    /// Classifies by the HTTP status, and then by the note's words. Without a status, looks for one in the note.
    pub(super) fn of(status: Option<u64>, note: &str) -> Self {
        let lower = note.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let kind = match status.or_else(|| status_in(note)) {
            _ if says(&OUT_OF_CREDIT) => FailureKind::Billing,
            Some(402) => FailureKind::Billing,
            Some(429) => FailureKind::RateLimit,
            Some(401 | 403) => FailureKind::Auth,
            Some(408 | 500..) => FailureKind::Transient,
            Some(400..) => FailureKind::Other,
            _ if says(&LIMITED) => FailureKind::RateLimit,
            _ if says(&DROPPED) => FailureKind::Transient,
            _ => FailureKind::Other,
        };
        Self { kind, note: note.to_owned(), resets_at: None }
    }
}

/// The first number, if it could be an error status. Later numbers are ports, sizes and the like.
fn status_in(note: &str) -> Option<u64> {
    let mut numbers = note.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.next()?.parse().ok().filter(|status| (400..600).contains(status) && *status != 443)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_outranks_the_words() {
        for (status, note, kind) in [
            (Some(429), "slow down", "rate_limit"),
            (Some(429), r#"{"code":"insufficient_quota"}"#, "billing"),
            (Some(400), "timeout must be a number", "other"),
            (None, r#"[API Error: {"error":{"code":401}}]"#, "auth"),
            (None, "503 unavailable", "transient"),
            (None, "cannot connect to example.com:443", "transient"),
            (None, "12000 tokens is over the 500 allowed", "other"),
        ] {
            assert_eq!(serde_json::json!(Failure::of(status, note).kind), kind, "{note}");
        }
    }
}
