use crate::api::ask;
use crate::commands::attach;
use crate::commands::prelude::*;

pub(crate) async fn open(home: &Home, args: &[OsString]) -> Result<()> {
    let path = match args {
        [path] => path.to_str().filter(|path| Path::new(path).is_dir()),
        _ => None,
    };
    let Some(path) = path else {
        let given = args.iter().map(|arg| arg.to_string_lossy()).collect::<Vec<_>>().join(" ");
        return Err(Error::new(Code::BadVerb, format!("{given:?} is neither a command nor a folder")).next(["--help"]));
    };
    let task_id = ask(home, pb::OpenDirRequest { path: Some(path.to_owned()), scratch: false }).await?.task_id;
    say(&task_id);
    // A terminal that showed itself would echo without end.
    let is_inside = std::env::var("ROVE_TASK_ID").is_ok_and(|own| own == task_id);
    if is_inside || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(());
    }
    open_first_tab(home, &task_id).await?.iter().for_each(warn);
    attach::run(home, &task_id, None).await
}

/// Returns the warnings of the engine's start.
async fn open_first_tab(home: &Home, task_id: &str) -> Result<Vec<String>> {
    let revive =
        pb::TabReviveRequest { task_id: task_id.into(), tab: TabId::first().to_string(), restart_exited: false };
    match ask(home, revive).await {
        Err(error) if error.code() == Code::TabNotFound => {
            let kind = pb::NewTabKind::Engine.into();
            Ok(ask(home, pb::TabNewRequest { task_id: task_id.into(), kind, ..Default::default() }).await?.warnings)
        }
        revived => Ok(revived?.warnings),
    }
}
