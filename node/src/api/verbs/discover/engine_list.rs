use futures_util::future::try_join_all;
use rove_engines::Engine;
use rove_os::environment::LoginEnvironment;

use crate::api::verbs::prelude::*;

pub(crate) async fn engine_list(home: Home, request: pb::EngineListRequest) -> Result<pb::EngineListReply> {
    let settings = Settings::read(&home).await?;
    let environment = LoginEnvironment::default().get(Duration::ZERO).await;
    let searched = environment.clone();
    let entries = blocking(move || Catalog(&settings).entries(&searched)).await?;
    let environment = &environment;
    let complete = |(entry, engine): (pb::EngineEntry, Engine)| async move {
        let status = if request.status { Some(engine.status(environment.clone()).await?) } else { None };
        Ok::<_, Error>(pb::EngineEntry { status, ..entry })
    };
    Ok(pb::EngineListReply { engines: try_join_all(entries.into_iter().map(complete)).await? })
}
