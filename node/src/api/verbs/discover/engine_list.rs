use std::time::Duration;

use futures_util::future::try_join_all;
use rove_engines::{Catalog, Engine};
use rove_os::environment::Login;
use rove_proto::pb::{EngineEntry, EngineListReply, EngineListRequest};
use rove_proto::{Error, Result, blocking};
use rove_runtime::{Home, Settings};

pub(crate) async fn engine_list(home: Home, request: EngineListRequest) -> Result<EngineListReply> {
    let (settings, environment) = (Settings::read(&home).await?, Login::default().get(Duration::ZERO).await);
    let searched = environment.clone();
    let entries = blocking(move || Catalog(&settings).entries(&searched)).await?;
    let environment = &environment;
    let complete = |(entry, engine): (EngineEntry, Engine)| async move {
        let status = if request.status { Some(engine.status(environment.clone()).await?) } else { None };
        Ok::<_, Error>(EngineEntry { status, ..entry })
    };
    Ok(EngineListReply { engines: try_join_all(entries.into_iter().map(complete)).await? })
}
