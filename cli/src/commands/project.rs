use rove_proto::pb::repos_client::ReposClient;
use rove_proto::rpc::Dialled;
use rove_runtime::daemon::Inherit;

use crate::commands::prelude::*;

pub(crate) async fn save(home: &Home, path: &Path) -> Result<()> {
    let reply = NodeClient::new(node(home).await?).save_repo(request(path)?).await.map_err(explain)?.into_inner();
    say(format_args!("{} {}.", if reply.changed { "Saved" } else { "Already saved:" }, reply.root));
    Ok(())
}

pub(crate) async fn forget(home: &Home, path: &Path) -> Result<()> {
    let reply = NodeClient::new(node(home).await?).forget_repo(request(path)?).await.map_err(explain)?.into_inner();
    if !reply.changed {
        return Err(Error::internal(format!("{} is not a saved project", reply.root)));
    }
    say(format_args!("Forgot {}. Its files and tasks stay.", reply.root));
    Ok(())
}

pub(crate) async fn primary(home: &Home, path: Option<&Path>, clear: bool) -> Result<()> {
    let Some(path) = path else {
        let chosen = Settings::read(home).await?.get(settings::PRIMARY_CHECKOUTS)?;
        let rows: Vec<_> = chosen.into_iter().map(|(id, root)| [id, root.display().to_string()]).collect();
        say(if rows.is_empty() { "No checkout has been made primary.".to_owned() } else { columns(&rows) });
        return Ok(());
    };
    let request = pb::PrimaryRequest { path: request(path)?.path, clear };
    let pb::PrimaryReply { id, root } =
        ReposClient::new(node(home).await?).set_primary(request).await.map_err(explain)?.into_inner();
    say(if clear {
        format!("Rove chooses among the checkouts of {id} again.")
    } else {
        format!("{id} now means {root}.")
    });
    Ok(())
}

/// The root of the repository that `path` lies in, as the node spells it.
pub(crate) async fn root(home: &Home, path: &Path) -> Result<String> {
    Ok(NodeClient::new(node(home).await?).find_root(request(path)?).await.map_err(explain)?.into_inner().root)
}

pub(crate) async fn node(home: &Home) -> Result<Channel> {
    let socket = Daemon::Node.reach(home, Inherit::LoginOnly).await?;
    rpc::channel(socket, Dialled::Locally).await
}

fn request(path: &Path) -> Result<pb::RepoRequest> {
    let path = std::path::absolute(path).describe(format_args!("find {}", path.display()))?;
    Ok(pb::RepoRequest { path: path.to_string_lossy().into_owned() })
}
