use crate::verbs::prelude::*;

/// A task's tabs are on its agent's machine. An editor for files elsewhere is found there, and run from here.
pub(crate) async fn tab_new(call: Arc<Call>, request: pb::TabNewRequest) -> Result<Bytes> {
    if request.kind() != pb::NewTabKind::Editor {
        return pass_on(&call).await;
    }
    let agent = machine_of(&call, Some(&request.task_id)).await?;
    let Some(files) = agent.files_elsewhere(&request.task_id) else { return pass_on(&call).await };
    let variable = |name: &str| {
        let found = call.caller.env.iter().find(|variable| variable.name == name.as_bytes())?;
        String::from_utf8(found.value.clone()).ok()
    };
    let preferred = Settings::read(&call.fleet.home).await?.chosen_editor(variable)?;
    let search = pb::TabNewRequest {
        task_id: files.task.clone(),
        editor_search: Some(pb::EditorSearch { preferred }),
        ..request.clone()
    };
    let found = call.ask_as_step(&*call.fleet.machine_with(&files).await?, "editor", &search).await?;
    Ok(call.ask(&agent, &pb::TabNewRequest { remote_editor: found.editor, ..request }).await?.encode_to_vec().into())
}
