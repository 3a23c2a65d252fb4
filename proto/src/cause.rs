//! Reads what git and GitHub print into a [`Cause`], once, so that no other code has to look at their words.

use crate::pb::Cause;

const GIT: [(&str, Cause); 5] = [
    ("No space left", Cause::DiskFull),
    ("rejected]", Cause::RemoteRefused),
    ("denied", Cause::RemoteRefused),
    ("error: 40", Cause::RemoteRefused),
    ("could not read Username", Cause::RemoteRefused),
];

const GITHUB: [(&str, Cause); 2] =
    [("Resource not accessible", Cause::NotPermitted), ("Draft pull requests are not supported", Cause::NoDrafts)];

impl Cause {
    pub fn in_git_output(output: &str) -> Option<Self> {
        first_named(&GIT, output)
    }

    pub fn in_github_answer(answer: &str) -> Option<Self> {
        first_named(&GITHUB, answer)
    }
}

fn first_named(phrases: &[(&str, Cause)], text: &str) -> Option<Cause> {
    phrases.iter().find(|(phrase, _)| text.contains(phrase)).map(|(_, cause)| *cause)
}
