//! `rove-askpass`: what the hub's ssh runs when it has a question. The hub passes it to `rove machine`.

use crate::commands::prelude::*;

pub(crate) async fn run(args: &[OsString]) -> Result<()> {
    // A notice, such as to touch a security key, wants no answer.
    if std::env::var("SSH_ASKPASS_PROMPT").is_ok_and(|kind| kind == "none") {
        return Ok(());
    }
    let question = pb::AskpassPrompt {
        ticket: std::env::var("ROVE_ASKPASS_TICKET").unwrap_or_default(),
        text: args.first().map(|text| text.to_string_lossy().into_owned()).unwrap_or_default(),
    };
    say(HubClient::new(Daemon::Hub.lazy_channel(&Home::from_env()?)).ask(question).await?.into_inner().text);
    Ok(())
}
