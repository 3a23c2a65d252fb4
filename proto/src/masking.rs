//! Finds what looks like a credential, by the shapes that its issuers give it. It cannot know every secret.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

const MASK: &str = "[masked]";
const SHAPES: [(&str, &str); 11] = [
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----((?s:.*?)-----END [A-Z ]*-----)?"),
    ("a GitHub token", r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,})"),
    ("a GitLab token", r"\bglpat-[A-Za-z0-9_-]{20,}"),
    ("an Anthropic key", r"\bsk-ant-[A-Za-z0-9_-]{20,}"),
    ("an OpenAI key", r"\bsk-((proj|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{40,})"),
    ("an AWS key", r"\b(AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("a Google key", r"\bAIza[A-Za-z0-9_-]{35}"),
    ("a Slack token", r"\bxox[abprs]-[0-9][A-Za-z0-9-]{10,}"),
    ("a Stripe key", r"\b[rs]k_live_[A-Za-z0-9]{20,}"),
    ("an npm token", r"\bnpm_[A-Za-z0-9]{36}"),
    ("a PyPI token", r"\bpypi-AgE[A-Za-z0-9_-]{40,}"),
];

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let compile = |shape: &str| Regex::new(&shape.replace(r"\b", r"(?-u:\b)")).expect("the shapes are valid");
    SHAPES.iter().map(|(kind, shape)| (*kind, compile(shape))).collect()
});

/// Matches those shapes, and also some known secrets exactly.
#[derive(Clone, Default)]
pub struct Secrets(pub Vec<String>);

impl Secrets {
    /// What kind of secret `text` holds, if any.
    pub fn find(&self, text: &str) -> Option<&'static str> {
        let shaped = || PATTERNS.iter().find(|(_, shape)| shape.is_match(text)).map(|(kind, _)| *kind);
        self.known().any(|secret| text.contains(secret)).then_some("this machine's model key").or_else(shaped)
    }

    pub fn mask(&self, text: &str) -> String {
        let text = self.known().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
        PATTERNS.iter().fold(text, |text, (_, shape)| match shape.replace_all(&text, MASK) {
            Cow::Owned(masked) => masked,
            Cow::Borrowed(_) => text,
        })
    }

    /// A local model server takes any word for a key, and that word is no secret.
    fn known(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|secret| secret.len() >= 12)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_whole_and_their_lookalikes_are_left() {
        let secrets = Secrets(vec!["made-up-model-key".into(), "none".into()]);
        let block = ["-----BEGIN RSA PRIVATE", " KEY-----\n+abc\n+-----END RSA PRIVATE", " KEY-----"].concat();
        for secret in
            [format!("ghp_{}", "a".repeat(36)), format!("AKIA{}", "B".repeat(16)), block, secrets.0[0].clone()]
        {
            assert!(secrets.find(&format!("é={secret};")).is_some(), "{secret}");
            assert_eq!(secrets.mask(&format!("é={secret};")), "é=[masked];");
        }
        let harmless = "none: task-ant-0123456789012345678901234 ghp_short sk-learn";
        assert_eq!((secrets.find(harmless), secrets.mask(harmless).as_str()), (None, harmless));
    }
}
